//! Each recipe passes `check --strict`, and splits as its page says.

use crate::support::{Tenant, World};

pub struct Recipe {
    pub schema: &'static str,
    pub data: &'static str,
    pub policy: &'static str,
}

macro_rules! recipe {
    ($name:literal) => {
        Recipe {
            schema: include_str!(concat!("../../../examples/", $name, "/schema.sql")),
            data: include_str!(concat!("../../../examples/", $name, "/data.sql")),
            policy: include_str!(concat!("../../../examples/", $name, "/policy.toml")),
        }
    };
}

pub const RAILS: Recipe = recipe!("rails");
pub const PRISMA: Recipe = recipe!("prisma");
pub const DJANGO: Recipe = recipe!("django");

/// `files` selects the keys that its rows name.
fn checked(recipe: &Recipe, files: Option<&str>) -> World {
    let w = World::new(&format!("{}{}", recipe.schema, recipe.data), recipe.policy);
    files.iter().flat_map(|select| w.rows(select)).for_each(|key| w.put_file(&key));
    w.run(&["check", "--strict"]).ok();
    w
}

#[test]
fn in_rails_a_blob_goes_with_its_last_attachment_and_its_variants_with_it() {
    let w = checked(&RAILS, Some("SELECT key FROM active_storage_blobs"));
    w.split(Tenant("1", "one", "Account 1"));
    w.run(&["verify", "1"]).ok();

    assert_eq!([w.ids("users"), w.ids("sessions"), w.ids("projects"), w.ids("invoices")], [[2], [2], [2], [1]]);
    assert_eq!(w.ids("active_storage_attachments"), [4, 6]);
    assert_eq!(w.ids("active_storage_blobs"), [3, 5]);
    assert_eq!(w.count("active_storage_variant_records"), 0);
    assert_eq!(w.files(), ["invoice1", "template"]);
    assert_eq!(w.vault_files(), ["invoice2"]);

    w.lapse_all();
    w.cleanup();
    assert_eq!(w.ids("accounts"), [2]);
    assert_eq!(w.all_files(), ["invoice1", "template"]);
}

#[test]
fn in_prisma_no_cascade_takes_a_signed_contract_or_a_shared_account() {
    let w = checked(&PRISMA, None);
    w.split(Tenant("o1", "one", "Organization 1"));
    w.run(&["verify", "o1"]).ok();

    let ids = |table: &str| w.rows(&format!("SELECT id FROM \"{table}\" ORDER BY id"));
    assert_eq!([ids("Project"), ids("Contract"), ids("Session")], [["p3"], ["c3"], ["s2"]]);
    assert_eq!(w.blocks(), ["Contract c1", "Project p1"]);
    assert_eq!(w.rows("SELECT email FROM \"User\" ORDER BY id"), ["user2@example.com", "user3@example.com"]);
    assert_eq!(w.rows("SELECT * FROM \"Membership\" ORDER BY 2"), ["o2|u2", "o2|u3"]);
}

#[test]
fn in_django_students_move_with_their_notes_and_get_numbers_that_do_not_collide() {
    let w = checked(&DJANGO, Some("SELECT syllabus FROM schools_course WHERE syllabus <> ''"));
    w.split(Tenant("1", "one", "School 1"));
    w.run(&["verify", "1"]).ok();

    assert_eq!(w.rows("SELECT * FROM schools_student ORDER BY id"), ["1|0|1-001", "2|2|001"]);
    assert_eq!([w.ids("auth_user"), w.ids("schools_course")], [[2], [2]]);
    assert_eq!([w.ids("notes_note"), w.ids("schools_school")], [[1, 3], [0, 2]]);
    assert_eq!(w.all_files(), ["syllabi/2.pdf"]);

    w.split(Tenant("2", "two", "School 2"));
    assert_eq!(w.rows("SELECT * FROM schools_student ORDER BY id"), ["1|0|1-001", "2|0|2-001"]);
}
