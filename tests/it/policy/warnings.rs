//! What `check` doubts, and how a policy answers it.

use super::quiet_clinic;

#[test]
fn a_column_named_like_a_link_needs_a_reference_or_unlinked() {
    let w = quiet_clinic("ALTER TABLE pets ADD chip_id text, ADD \"kennelId\" int, ADD stripe_id text");
    w.finds(&[("undeclared-link", "table = \"pets\"", "`chip_id`, `kennelId` may")]);
    w.edit_policy("owner = ", "unlinked = ['chip_id']\nowner = ");
    w.finds(&[("undeclared-link", "table = \"pets\"", "in `pets`, `kennelId` may")]);
}

#[test]
fn a_table_with_several_paths_to_the_tenant_is_doubted_until_allowed() {
    let w = quiet_clinic(
        "CREATE TABLE uses (pet_id bigint UNIQUE REFERENCES pets, service_id bigint UNIQUE REFERENCES services)",
    );
    w.add_to_policy("[[rule]]\ntable = 'uses'\nrole = 'owned'\ntenant = 'service_id'");
    w.finds(&[("several-paths", "'uses'", "from `service_id`, but `pet_id`")]);
    w.add_to_policy("allow = ['several-paths']");
    w.finds(&[]);
}

#[test]
fn an_error_cannot_be_allowed() {
    let w = quiet_clinic("");
    w.add_to_policy("allow = ['no-rule', 'missing-indx']");
    w.finds(&[("bad-value", "allow", "write one of"), ("bad-value", "allow", "did you mean `missing-index`?")]);
}

#[test]
fn the_missing_indexes_are_one_warning_whose_script_mends_it() {
    let w = quiet_clinic(
        "DROP INDEX reports_pet_id_idx, attachments_storage_key_idx; CREATE INDEX ON reports (body, pet_id)",
    );
    w.edit_policy("[\"pdf_key\"]", "[{ key = \"'pdf/' || id::text\" }]");
    w.finds(&[("missing-index", "", "3 indexes are missing")]);
    let script = w.run(&["check", "--indexes"]).ok().stdout;
    assert_eq!(
        script,
        r#"CREATE INDEX CONCURRENTLY ON "public"."reports" ("pet_id");
CREATE INDEX CONCURRENTLY ON "public"."attachments" ("storage_key");
CREATE INDEX CONCURRENTLY ON "public"."invoices" (('pdf/' || id::text));
"#
    );
    script.lines().for_each(|statement| w.sql(statement));
    w.finds(&[]);
}

#[test]
fn a_number_that_is_unique_per_tenant_is_doubted_until_move_mends_it() {
    let w = quiet_clinic("ALTER TABLE pets ADD number text, ADD CONSTRAINT numbers UNIQUE (clinic_id, number)");
    w.finds(&[("move-collision", "table = \"pets\"", "collide on numbers")]);
    w.edit_policy("owner = ", "move = { number = 'id::text' }\nowner = ");
    w.finds(&[]);
}

#[test]
fn sessions_with_content_are_doubted_until_allowed() {
    let w = quiet_clinic("ALTER TABLE sessions ADD transcript text");
    w.finds(&[("not-logins", "table = \"sessions\"", "has `transcript`")]);
    w.edit_policy("role = \"session\"", "role = \"session\"\nallow = ['not-logins']");
    w.finds(&[]);
}

#[test]
fn a_row_that_would_keep_a_session_alive_is_doubted_until_it_lets_go() {
    let w = quiet_clinic("ALTER TABLE invoices ADD session_id bigint UNIQUE REFERENCES sessions");
    w.finds(&[("held-session", "table = \"invoices\"", "would stay logged in")]);
    w.edit_policy("from = ", "detach = ['session_id']\nfrom = ");
    w.finds(&[]);
}
