//! What `check` says of a slip in the policy's own text.

use super::quiet_clinic;

#[test]
fn every_line_that_is_not_toml_is_reported_with_its_cause() {
    let w = quiet_clinic("");
    w.edit_policy("\"5 years\"", "“5 years”");
    w.edit_policy("role = \"owned\"", "role = owned");
    w.finds(&[("syntax", "“5 years”", "curly quotes"), ("syntax", "role = owned", "text goes in quotes")]);
}

#[test]
fn a_misspelt_key_or_value_gets_the_nearest_spelling() {
    let w = quiet_clinic("");
    w.edit_policy("signature =", "signatures =");
    w.edit_policy("\"year-end\"", "\"year_end\"");
    w.edit_policy("\"shared\"", "\"shard\"");
    w.finds(&[
        ("unknown-key", "signatures", "did you mean `signature`?"),
        ("bad-value", "year_end", "did you mean `year-end`?"),
        ("bad-value", "shard", "did you mean `shared`?"),
    ]);
}

#[test]
fn a_key_of_another_role_is_refused_rather_than_ignored() {
    let w = quiet_clinic("");
    w.edit_policy("role = \"owned\"", "role = \"owned\"\nretain = \"2 years\"");
    w.finds(&[("unknown-key", "2 years", "the role `owned`")]);
}

#[test]
fn a_missing_key_comes_with_an_example() {
    let w = quiet_clinic("");
    w.edit_policy("retain = \"5 years\"", "");
    w.edit_policy("reason =", "# reason =");
    w.finds(&[("missing-key", "[[rule]]", "retain = \"5 years\""), ("missing-key", "[[rule]]", "`reason`")]);
}

#[test]
fn an_empty_or_absent_policy_is_refused() {
    let w = quiet_clinic("");
    w.set_policy("");
    w.run(&["check"]).exits(1).says("has no `tenant`");
    std::fs::remove_file(w.path("policy.toml")).unwrap();
    w.run(&["check"]).exits(1).says("offboard init");
}

#[test]
fn undecided_is_refused_as_a_role_and_as_a_key_in_any_section() {
    let w = quiet_clinic("");
    w.edit_policy("[tenant]", "undecided = 'Top?'\n[tenant]\nundecided = 'Tenant?'");
    w.edit_policy("role = \"owned\"", "role = \"owned\"\nundecided = ''");
    w.edit_policy("\"shared\"", "\"undecided\"");
    w.add_to_policy("[[reference]]\nfrom = 'pets(breed_id)'\nto = 'breeds(id)'\nundecided = 'Real?'");
    w.finds(&[
        ("undecided", "Top?", "Top?"),
        ("undecided", "Tenant?", "Tenant?"),
        ("undecided", "undecided = ''", "decide"),
        ("undecided", "role = ", "`breeds`"),
        ("undecided", "Real?", "Real?"),
    ]);
}

#[test]
fn a_misspelt_table_or_column_gets_the_nearest_spelling() {
    let w = quiet_clinic("");
    w.edit_policy("\"licence_no\"", "\"license_no\"");
    w.edit_policy("table = \"breeds\"", "table = \"public.breeds\"");
    w.finds(&[
        ("unknown-column", "license_no", "did you mean `licence_no`?"),
        ("unknown-table", "public.breeds", "did you mean `breeds`?"),
        ("no-rule", "", "`breeds`"),
    ]);
}

#[test]
fn a_rule_that_no_row_reaches_is_refused() {
    let w = quiet_clinic("");
    w.add_to_policy("[[rule]]\ntable = 'services'\nwhere = 'id > 5'\nrole = 'shared'\nreason = 'free'");
    w.finds(&[("unreachable-rule", "'services'", "put the rule without `where` last")]);
}

#[test]
fn a_role_that_the_table_cannot_have_is_refused() {
    let w = quiet_clinic("");
    w.edit_policy("object = \"pet_id\"", "object = \"author_id\"");
    w.add_to_policy("[[rule]]\ntable = 'clinics'\nrole = 'owned'");
    w.finds(&[
        ("wrong-role", "object =", "`users` has no rule with that role"),
        ("wrong-role", "'clinics'", "[tenant]"),
    ]);
}

#[test]
fn each_piece_of_sql_that_does_not_compile_is_reported_in_the_servers_words() {
    let w = quiet_clinic("");
    w.edit_policy("closed_at = \"now()\"", "closed_at = \"nwo()\"");
    w.edit_policy("role = 'client'", "role = client");
    w.edit_policy("date = \"created_at\"", "date = \"name\"\nclaimed = \"id\"");
    w.edit_policy("[\"pdf_key\"]", "[{ key = \"pdf_key ||\" }]");
    w.finds(&[
        ("bad-sql", "nwo()", "function nwo() does not exist"),
        ("bad-sql", "role = client", "column \"client\" does not exist"),
        ("bad-sql", "date = ", "`date`"),
        ("bad-sql", "claimed = ", "must be type boolean"),
        ("bad-sql", "pdf_key ||", "syntax error"),
        ("missing-index", "table = \"invoices\"", "pdf_key"),
    ]);
}

#[test]
fn a_parameter_outside_a_hooks_query_is_refused() {
    let w = quiet_clinic("");
    w.edit_policy("role = 'client'", "role = $1");
    w.finds(&[("bad-sql", "role = $1", "parameter")]);
}

#[test]
fn a_system_key_of_the_wrong_type_is_refused() {
    let w = quiet_clinic("");
    w.edit_policy("00000000-0000-0000-0000-000000000001", "system");
    w.finds(&[("bad-sql", "system = ", "a value of the tenant's key")]);
}

#[test]
fn a_store_a_container_and_a_hook_are_held_against_the_settings() {
    let w = quiet_clinic("");
    w.edit_policy("clinics/{id}", "clinics/all");
    w.edit_policy("[\"pdf_key\"]", "[{ key = \"pdf_key\", store = \"defualt\" }]");
    w.add_to_policy("[[hook]]\nname = 'billing'\nwhen = 'after'\nquery = 'SELECT tax_id FROM clinics WHERE id = $1;'");
    w.finds(&[
        ("container", "clinics/all", "put {id} in it"),
        ("store", "defualt", "did you mean `default`?"),
        ("hook", "'billing'", "[hooks.billing]"),
    ]);
}
