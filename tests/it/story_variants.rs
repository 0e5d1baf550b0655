//! The clinic story has the same survivors whatever the tables are called and however the keys are declared.

use serde_json::json;

use crate::support::World;
use crate::support::clinic::{DATA, NORTH, POLICY, SCHEMA, SOUTH, key};

const TABLES_WITH_A_CLINIC: [&str; 6] = ["users", "pets", "services", "appointments", "reports", "invoices"];

#[test]
fn the_story_holds_as_the_example_declares_it() {
    tell(&World::clinic(), "pets");
}

#[test]
fn the_story_holds_when_every_foreign_key_cascades() {
    tell(&clinic_with_keys("ON DELETE CASCADE ON UPDATE CASCADE"), "pets");
}

#[test]
fn the_story_holds_when_every_foreign_key_is_deferred() {
    tell(&clinic_with_keys("DEFERRABLE INITIALLY DEFERRED"), "pets");
}

#[test]
fn the_story_holds_when_the_names_need_quoting() {
    let w = World::clinic();
    for table in TABLES_WITH_A_CLINIC {
        w.sql(&format!(r#"ALTER TABLE {table} RENAME clinic_id TO "orgId""#));
    }
    w.edit_policy(r#""clinic_id""#, r#""orgId""#);
    for (old, new) in [("clinics", "Org"), ("pets", "Case File"), ("reports", "order")] {
        // The view lets this test's own connection go on using the old name.
        w.sql(&format!(r#"ALTER TABLE {old} RENAME TO "{new}"; CREATE TEMP VIEW {old} AS TABLE "{new}""#));
        w.edit_policy(&format!(r#"table = "{old}""#), &format!(r#"table = "{new}""#));
    }
    tell(&w, "Case File");
}

fn clinic_with_keys(clause: &str) -> World {
    let w = World::new(&format!("{}{DATA}", SCHEMA.replace("ON DELETE RESTRICT", clause)), POLICY);
    assert_eq!(w.count("pg_constraint WHERE confdeltype = 'r'"), 0);
    w.put_clinic_files();
    w
}

/// North leaves, a night passes, and then every block lapses. `pets` is that table's name in this world.
pub fn tell(w: &World, pets: &str) {
    let neighbour = rows_of_south(w);
    let blocks = |ids: &[u32]| -> Vec<String> {
        itertools::sorted(ids.iter().map(|id| format!("{pets} {id}")).chain(["invoices 1".to_owned()])).collect()
    };
    let in_north = |paths: &[&str]| -> Vec<String> { paths.iter().map(|path| key(NORTH, path)).collect() };
    let assert_visible = |users: &[i64]| {
        assert_eq!(w.count("clinics"), 4);
        assert_eq!(w.ids("users"), users);
        assert_eq!(w.ids("sessions"), [15, 21, 22]);
        assert_eq!(w.ids("breeds"), [1, 2]);
        assert_eq!(w.ids("pets"), [1, 2, 5, 6]);
        assert_eq!(w.ids("services"), [1, 3]);
        assert_eq!(w.ids("appointments"), [3]);
        assert_eq!(w.ids("reports"), [11, 21, 22, 52, 61]);
        assert_eq!(w.ids("attachments"), [11, 21, 52]);
        assert_eq!(w.ids("invoices"), [2]);
        assert_eq!(rows_of_south(w), neighbour);
        let files = [
            vec!["avatars/15.png".to_owned(), "avatars/21.png".to_owned()],
            in_north(&["pets/1.jpg", "pets/5.jpg", "reports/11.pdf", "reports/21.pdf"]),
            ["invoices/2.pdf", "pets/2.jpg", "pets/6.jpg", "reports/52.pdf"].map(|path| key(SOUTH, path)).to_vec(),
        ];
        assert_eq!(w.files(), files.concat());
    };

    let request = w.split(NORTH);
    assert_visible(&[11, 12, 13, 15, 21, 22]);
    assert_eq!(w.blocks(), blocks(&[3, 4, 5, 7]));
    assert_eq!(w.vault_files().len(), 8);
    let counts = &w.receipt(request)["tables"][pets];
    assert_eq!(json!([counts["moved"], counts["blocked"], counts["held"], counts["deleted"]]), json!([1, 3, 1, 0]));

    w.cleanup();
    assert_visible(&[11, 12, 13, 15, 21, 22]);
    assert_eq!(w.blocks(), blocks(&[3, 4, 5]));
    assert_eq!(
        w.vault_files(),
        in_north(&["invoices/1.pdf", "pets/3.jpg", "pets/4.jpg", "reports/31.pdf", "reports/41.pdf", "reports/51.pdf"])
    );

    w.lapse_all();
    w.cleanup();
    assert_visible(&[11, 13, 15, 21, 22]);
    assert!(w.blocks().is_empty() && w.vault_files().is_empty());
    assert_eq!(w.count("offboard.vault"), 0);
}

fn rows_of_south(w: &World) -> Vec<String> {
    let tables = TABLES_WITH_A_CLINIC.iter().chain(&["clinics"]);
    let rows = |table| w.rows(&format!("SELECT t::text FROM {table} t ORDER BY id"));
    // A row's first two fields are its id and its clinic.
    let is_souths = |row: &String| row.split(',').take(2).any(|field| field.ends_with(SOUTH.0));
    let found: Vec<String> = tables.flat_map(rows).filter(is_souths).collect();
    assert_eq!(found.len(), 11);
    found
}
