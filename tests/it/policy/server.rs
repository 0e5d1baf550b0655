//! What `check` says of privileges and rows, which `--schema-only` leaves out.

use super::quiet_clinic;
use crate::shapes::{ACME, rule, with_orgs};
use crate::support::{World, clinic, outside};

fn as_new_role(w: &World) -> String {
    let (role, url) = w.create_role("checker");
    w.configure(&format!("database.url = '{url}'"));
    role
}

#[test]
fn the_grants_that_check_prints_are_enough_to_pass_it() {
    let w = quiet_clinic("CREATE SCHEMA crm; CREATE TABLE crm.leads (clinic_id uuid PRIMARY KEY, is_hot boolean)");
    w.sql(&format!("REVOKE TEMPORARY ON DATABASE {} FROM PUBLIC", w.database));
    w.add_to_policy("[[rule]]\ntable = 'crm.leads'\nwhere = 'is_hot'\nrole = 'owned'\n[[rule]]\ntable = 'crm.leads'\nrole = 'owned'");
    as_new_role(&w);
    assert!(
        w.diagnostics(&[]).iter().all(|found| found["code"] == "missing-privilege"),
        "{}",
        w.run(&["check"]).text()
    );
    w.run(&["check"])
        .exits(1)
        .says("GRANT SELECT, UPDATE, DELETE, INSERT ON ")
        .says("\"pets\", ")
        // The clinic has containers, so even a shared table is searched for mentions of them.
        .says("GRANT SELECT ON \"public\".\"breeds\"");
    assert_eq!(w.diagnostics(&[]).len(), 4);
    w.run(&["check", "--schema-only"]).ok();
    w.follow_help();
    w.finds(&[]);
}

#[test]
fn the_grant_is_enough_for_an_undo_where_nothing_is_blocked() {
    let w = World::unmigrated(outside::SCHEMA, &outside::policy("[]", "['file']"));
    w.edit_policy("role = 'object'\nretain = '5 years'", "role = 'owned'");
    as_new_role(&w);
    w.run(&["check"]).exits(1).says("GRANT SELECT, UPDATE, DELETE, INSERT ON ");
}

#[test]
fn a_table_that_only_a_subquery_reads_needs_a_grant_too() {
    let w = quiet_clinic("");
    w.edit_policy("containers = ", "# containers = ");
    w.edit_policy("owner = ", "claimed = 'EXISTS (SELECT FROM breeds WHERE breeds.id = breed_id)'\nowner = ");
    let role = as_new_role(&w);
    w.sql(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; REVOKE ALL ON breeds FROM {role}"));
    w.finds(&[("missing-privilege", "claimed =", "permission denied for table breeds")]);
}

#[test]
fn a_role_that_row_security_could_blind_is_an_error() {
    let w = quiet_clinic("ALTER TABLE reports ENABLE ROW LEVEL SECURITY");
    w.sql(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {}", as_new_role(&w)));
    w.finds(&[("row-security", "table = \"reports\"", "BYPASSRLS")]);
    w.follow_help();
    w.finds(&[]);
}

#[test]
fn a_missing_system_tenant_comes_with_an_insert_that_works() {
    let w = quiet_clinic("DELETE FROM clinics WHERE slug = 'system'");
    w.finds(&[("system-tenant", "system =", "INSERT INTO \"public\".\"clinics\"")]);
    w.run(&["check", "--schema-only"]).ok();
    w.follow_help();
    w.finds(&[]);
}

#[test]
fn the_insert_leaves_a_gap_for_a_row_that_the_system_tenant_must_refer_to() {
    let w = quiet_clinic("DELETE FROM clinics; ALTER TABLE clinics ADD mascot bigint NOT NULL REFERENCES breeds");
    w.run(&["check"]).exits(1).says("migrations:\n").says("'-', <a key of breeds>);");
}

#[test]
fn a_policy_that_moves_rows_must_name_a_system_tenant() {
    let w = quiet_clinic("");
    w.edit_policy("system =", "# system =");
    w.finds(&[("system-tenant", "table = \"clinics\"", "names none")]);
    w.run(&["check", "--schema-only"]).exits(1);
}

#[test]
fn a_system_tenant_with_staff_is_refused() {
    let w = quiet_clinic(&format!(
        "INSERT INTO users VALUES (1, '{}', 'vet', 'vet1@example.com', '-', 'Vet 1')",
        clinic::SYSTEM.0
    ));
    w.finds(&[("system-tenant", "system =", "has staff")]);
}

#[test]
fn a_protected_key_that_no_tenant_has_is_a_warning() {
    let w = quiet_clinic("DELETE FROM clinics WHERE slug = 'platform'");
    w.finds(&[("unknown-protected", "protected =", "protects nobody")]);
}

#[test]
fn a_table_renamed_while_its_rows_are_blocked_needs_was() {
    let w = World::clinic();
    w.split(clinic::NORTH);
    w.sql("ALTER TABLE invoices RENAME TO bills");
    w.edit_policy("\"invoices\"", "\"bills\"");
    w.run(&["check"]).exits(1).says("error[renamed-table]").says("was = \"invoices\"");
    w.edit_policy("\"bills\"", "\"bills\"\nwas = \"invoices\"");
    w.run(&["check"]).ok();
}

#[test]
fn a_partitioned_table_without_a_key_needs_a_grant_on_its_partitions() {
    let w = with_orgs(
        "CREATE TABLE visitors (id int, org_id int) PARTITION BY LIST (id); CREATE SCHEMA parts;
         CREATE TABLE parts.rest PARTITION OF visitors DEFAULT; INSERT INTO visitors VALUES (1, 1), (2, 2);
         CREATE TABLE hits (id int, org_id int) PARTITION BY LIST (id);
         CREATE TABLE parts.hits PARTITION OF hits DEFAULT; INSERT INTO hits VALUES (1, 1), (2, 2)",
        &(rule("visitors", "customer", "allow = ['missing-index']")
            + &rule("hits", "owned", "allow = ['missing-index']")),
    );
    let (role, url) = w.create_role("splitter");
    w.sql(&format!(
        "DROP SCHEMA offboard CASCADE; CREATE SCHEMA offboard AUTHORIZATION {role}; GRANT ALL ON orgs, visitors, hits TO {role}"
    ));
    w.configure(&format!("database.url = '{url}'"));
    w.run(&["migrate"]).ok();
    w.finds(&[("missing-privilege", "'visitors'", "GRANT SELECT ON parts.rest TO")]);
    w.follow_help();
    w.split(ACME);
    assert_eq!([w.rows("TABLE visitors ORDER BY id"), w.rows("TABLE hits")], [vec!["1|0", "2|2"], vec!["2|2"]]);
}
