//! How `check` reports: all at once, by line, as text or JSON.

use serde_json::json;

use super::quiet_clinic;

#[test]
fn a_sound_policy_passes_strictly_before_migrate_and_changes_nothing() {
    let w = quiet_clinic("");
    let before = w.snapshot();
    assert_eq!(w.run(&["check", "--strict"]).ok().stdout, "policy.toml: 0 errors, 0 warnings\n");
    w.snapshot().assert_same(&before);
}

#[test]
fn problems_of_every_kind_come_at_once_with_errors_first_and_then_by_line() {
    let w = quiet_clinic("CREATE TABLE notes (id int); DROP INDEX sessions_user_id_idx");
    w.edit_policy("role = 'client'", "rol = 'client'");
    w.edit_policy("\"5 years\"", "\"5\"");
    w.edit_policy("holds =", "hold =");
    w.edit_policy("\"pdf_key\"", "\"pdf\"");
    w.finds(&[
        ("bad-sql", "rol =", "\"rol\""),
        ("bad-value", "retain = \"5\"", "a unit"),
        ("detach-or-holds", "table = \"reports\"", "service_id"),
        ("unknown-key", "hold =", "`holds`"),
        ("unknown-column", "\"pdf\"", "`pdf`"),
        ("no-rule", "", "`notes`"),
        ("missing-index", "table = \"sessions\"", "user_id"),
    ]);
}

#[test]
fn a_problem_is_drawn_under_its_line_and_is_the_same_as_json() {
    let w = quiet_clinic("");
    w.edit_policy("\"photo_key\"", "\"foto_key\"");
    let drawn = r#"error[unknown-column]: `pets` has no column `foto_key`
  --> policy.toml:42:10
   |
42 | files = ["foto_key"]
   |          ^^^^^^^^^^
   |
   = help: did you mean `photo_key`?

policy.toml: 1 error, 0 warnings
"#;
    assert_eq!(w.run(&["check"]).exits(1).stdout, drawn);
    let diagnostic = json!({
        "severity": "error", "code": "unknown-column", "message": "`pets` has no column `foto_key`",
        "help": "did you mean `photo_key`?", "line": 42,
    });
    assert_eq!(
        w.run(&["check", "--json"]).exits(1).json(),
        json!({ "errors": 1, "warnings": 0, "diagnostics": [diagnostic] })
    );
}

#[test]
fn warnings_alone_pass_unless_strict() {
    let w = quiet_clinic("DROP INDEX sessions_user_id_idx");
    w.run(&["check"]).ok().says("0 errors, 1 warning");
    w.run(&["check", "--strict"]).exits(1).says("warning[missing-index]");
}

#[test]
fn schema_only_needs_neither_rows_nor_a_store_and_still_finds_drift() {
    let w = quiet_clinic("DELETE FROM clinics");
    w.write("offboard.toml", &format!("database.url = '{}'", w.url()));
    w.run(&["check"]).exits(1).says("error[store]");
    w.run(&["check", "--schema-only", "--strict"]).ok();
    w.sql("CREATE TABLE notes (id int)");
    w.run(&["check", "--schema-only"]).exits(1).says("error[no-rule]");
}

#[test]
fn a_tables_name_cannot_move_the_terminals_cursor() {
    let w = quiet_clinic("CREATE TABLE \"no\u{1b}[2Jtes\" (id int); ALTER TABLE users ADD \"a\u{1b}ge\" int NOT NULL");
    w.run(&["check"]).exits(1).says("no-rule").says("cannot-wipe").never_says("\u{1b}");
}
