//! What `check` says when the policy and the schema do not fit.

use super::quiet_clinic;

#[test]
fn a_new_table_or_materialized_view_needs_a_rule_and_a_partition_or_view_does_not() {
    let w = quiet_clinic(
        "CREATE SCHEMA audit; CREATE TABLE audit.log (at date) PARTITION BY RANGE (at);
         CREATE TABLE audit.log_all PARTITION OF audit.log DEFAULT;
         CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM pets; CREATE VIEW names AS SELECT name FROM pets",
    );
    w.finds(&[("no-rule", "", "table = \"audit.log\""), ("no-rule", "", "table = \"totals\" and role = \"view\"")]);
    w.add_to_policy("[[rule]]\ntable = 'audit.log'\nrole = 'view'\n[[rule]]\ntable = 'totals'\nrole = 'owned'");
    w.finds(&[("wrong-role", "audit.log", "cannot be refreshed"), ("wrong-role", "totals", "the role `view`")]);
}

#[test]
fn a_rule_for_what_a_migration_dropped_is_reported() {
    let w = quiet_clinic("DROP TABLE attachments; ALTER TABLE pets DROP photo_key");
    w.finds(&[
        ("unknown-column", "photo_key", "`pets` has no column"),
        ("unknown-table", "attachments", "if it was dropped"),
    ]);
}

#[test]
fn a_reference_from_a_row_that_stays_needs_detach_or_holds() {
    let w = quiet_clinic("");
    w.edit_policy("detach = [\"appointment_id\"]", "");
    w.finds(&[("detach-or-holds", "table = \"reports\"", "or detach = [\"appointment_id\"]")]);
    w.sql("ALTER TABLE reports DROP CONSTRAINT reports_appointment_id_fkey, ADD FOREIGN KEY (appointment_id) REFERENCES appointments ON DELETE SET NULL");
    w.finds(&[]);
}

#[test]
fn a_required_column_cannot_be_detached() {
    let w = quiet_clinic("ALTER TABLE reports ALTER appointment_id SET NOT NULL");
    w.finds(&[("cannot-detach", "detach =", "cannot be set to NULL")]);
}

#[test]
fn a_column_with_no_safe_blank_needs_keep_or_set() {
    let w = quiet_clinic(
        "CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE users ADD mood mood NOT NULL, ADD age int NOT NULL",
    );
    w.edit_policy("keep = [\"role\"]", "");
    let line = "table = \"users\"";
    w.finds(&[("cannot-wipe", line, "CHECK"), ("cannot-wipe", line, "enum"), ("cannot-wipe", line, "`users.age`")]);
    w.edit_policy("set = { active = \"false\" }", "keep = ['role', 'mood']\nset = { age = 0 }");
    w.finds(&[]);
}

#[test]
fn a_wipe_that_on_update_would_carry_to_other_rows_is_refused() {
    let w = quiet_clinic("ALTER TABLE services ADD contact text UNIQUE REFERENCES users (email) ON UPDATE CASCADE");
    w.finds(&[("carried-update", "table = \"users\"", "`users.email` cannot be wiped")]);
}

#[test]
fn a_record_tied_to_a_moving_row_is_an_error_under_cascade_and_a_warning_otherwise() {
    let w = quiet_clinic("ALTER TABLE pets ADD UNIQUE (clinic_id, id)");
    let tie = "ALTER TABLE reports ADD CONSTRAINT tie FOREIGN KEY (clinic_id, pet_id) REFERENCES pets (clinic_id, id)";
    w.sql(&format!("{tie} ON UPDATE CASCADE"));
    w.finds(&[("carried-update", "table = \"reports\"", "ON UPDATE on tie")]);
    w.sql(&format!("ALTER TABLE reports DROP CONSTRAINT tie; {tie}"));
    w.finds(&[("tied-record", "table = \"reports\"", "will fail")]);
}

#[test]
fn a_delete_trigger_on_a_table_that_can_be_blocked_must_be_confirmed() {
    let w = quiet_clinic(
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
         CREATE TRIGGER audit_delete AFTER DELETE ON attachments FOR EACH ROW EXECUTE FUNCTION note();
         CREATE TRIGGER harmless AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION note();
         CREATE TRIGGER on_update AFTER UPDATE ON pets FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let unconfirmed = ("unconfirmed-trigger", "table = \"attachments\"", "triggers = [\"audit_delete\"]");
    w.finds(&[unconfirmed]);
    w.edit_policy("parent = \"report_id\"", "parent = \"report_id\"\ntriggers = ['audit_delet']");
    w.finds(&[unconfirmed, ("unconfirmed-trigger", "triggers =", "did you mean `audit_delete`?")]);
    w.edit_policy("audit_delet", "audit_delete");
    w.finds(&[]);
}

#[test]
fn staff_need_a_key() {
    let w = quiet_clinic("CREATE TABLE temps (clinic_id uuid, name text); CREATE INDEX ON temps (clinic_id)");
    w.add_to_policy("[[rule]]\ntable = 'temps'\nrole = 'staff'");
    w.finds(&[("no-key", "'temps'", "no primary key")]);
}

#[test]
fn a_table_that_leads_to_no_tenant_cannot_be_owned() {
    let w = quiet_clinic("CREATE TABLE notes (pet_id bigint PRIMARY KEY REFERENCES pets)");
    w.add_to_policy("[[rule]]\ntable = 'notes'\nrole = 'owned'");
    w.finds(&[("no-tenant", "'notes'", "tenant = \"pet_id\"")]);
}

#[test]
fn a_parent_with_no_reference_is_told_how_to_declare_one() {
    let w = quiet_clinic("CREATE TABLE notes (pet bigint PRIMARY KEY)");
    w.add_to_policy("[[rule]]\ntable = 'notes'\nrole = 'follows'\nparent = 'pet'");
    w.finds(&[("no-reference", "'pet'", "from = \"notes(pet)\"")]);
    w.add_to_policy("[[reference]]\nfrom = 'notes(pet)'\nto = 'pets(id)'");
    w.finds(&[]);
}

#[test]
fn a_way_to_the_tenant_that_goes_round_is_refused() {
    let w = quiet_clinic(
        "CREATE TABLE hens (id int PRIMARY KEY, egg int UNIQUE); CREATE TABLE eggs (id int PRIMARY KEY, hen int UNIQUE REFERENCES hens);
         ALTER TABLE hens ADD FOREIGN KEY (egg) REFERENCES eggs",
    );
    w.add_to_policy("[[rule]]\ntable = 'hens'\nrole = 'owned'\ntenant = 'egg'\n[[rule]]\ntable = 'eggs'\nrole = 'owned'\ntenant = 'hen'");
    w.finds(&[("tenant-cycle", "'hens'", "goes round"), ("tenant-cycle", "'eggs'", "goes round")]);
}

#[test]
fn a_row_cannot_move_while_its_tenant_comes_from_a_parent_that_does_not() {
    let w = quiet_clinic("CREATE TABLE buyers (service_id bigint PRIMARY KEY REFERENCES services)");
    w.add_to_policy("[[rule]]\ntable = 'buyers'\nrole = 'customer'\ntenant = 'service_id'");
    w.finds(&[("cannot-move", "'buyers'", "move = { service_id")]);
}

#[test]
fn a_former_name_that_another_table_has_taken_is_refused() {
    let w = quiet_clinic("");
    w.edit_policy("owner = ", "was = 'breeds'\nowner = ");
    w.finds(&[("renamed-table", "was =", "`breeds` exists")]);
}
