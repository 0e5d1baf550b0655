//! Migrations while rows are blocked.

use super::shape::{ACME, BETA, Shape, rule};

/// Acme's visit is blocked, and needs its vet, its room and its pet. Beta's visit holds the pet and the room.
fn half_blocked() -> Shape {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int, name text, email text);
         CREATE TABLE rooms (id int PRIMARY KEY, org_id int, code text UNIQUE);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int, pet_id int REFERENCES pets, vet int REFERENCES users,
             room text REFERENCES rooms (code), at date);
         INSERT INTO users VALUES (1, 1, 'Vet 1', 'vet1');
         INSERT INTO rooms VALUES (1, 1, 'a'), (2, 1, 'b');
         INSERT INTO pets VALUES (1, 1);
         INSERT INTO visits VALUES (1, 1, 1, 1, 'a', '2090-01-01'), (2, 2, 1, NULL, 'a', '2090-01-01')",
        &[
            rule("users", "staff", "signature = ['name']"),
            rule("rooms", "owned", ""),
            rule("pets", "object", "retain = '5 years'"),
            rule("visits", "record", "object = 'pet_id'; date = 'at'; signed_by = ['vet']; holds = ['room']"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.vault(), ["pets 1: visits 1"]);
    s
}

fn edit(s: &Shape, from: &str, to: &str) {
    s.each(|w| {
        w.edit_policy(from, to);
        w.run(&["approve", "--yes"]).ok();
    });
}

#[test]
fn a_renamed_table_stops_the_cleanup_until_the_policy_says_what_it_was() {
    let s = half_blocked();
    s.sql("ALTER TABLE pets RENAME TO animals");
    s.each(|w| w.edit_policy("'pets'", "'animals'"));
    s.run(&["check"]).exits(1).says("was = \"pets\"");
    s.run(&["cleanup"]).exits(1).says("`animals` was called `pets`");
    edit(&s, "'animals'", "'animals'\nwas = 'pets'");
    edit(&s, "5 years", "6 years");
    s.split(BETA);
    s.cleanup();
    assert_eq!(s.vault(), ["pets 1: animals 1", "pets 1: visits 1", "pets 1: visits 2", "rooms 1: rooms 1"]);
    assert_eq!(s.expiries(), ["pets 1|2096-01-02 00:00:00", "rooms 1|2096-01-02 00:00:00"]);
    s.a_century_later();
    assert_eq!([s.ids("orgs"), s.ids("users")], [vec![0, 3], vec![]]);
}

#[test]
fn tombstones_and_needed_rows_are_found_under_their_tables_former_names() {
    let s = half_blocked();
    s.sql("ALTER TABLE users RENAME TO vets; ALTER TABLE rooms RENAME TO wards; ALTER TABLE orgs RENAME TO firms; DELETE FROM visits");
    s.each(|w| w.edit_policy("'users'", "'vets'\nwas = 'users'"));
    s.each(|w| w.edit_policy("'orgs'", "'firms'\nwas = 'orgs'"));
    edit(&s, "'rooms'", "'wards'\nwas = 'rooms'");
    s.cleanup();
    assert_eq!(s.rows("SELECT * FROM vets"), ["1|1|Vet 1|NULL"]);
    assert_eq!(s.blocks(), ["pets 1", "wards 1"]);
    s.a_century_later();
    assert_eq!([s.ids("firms"), s.ids("vets")], [vec![0, 2, 3], vec![]]);
}

#[test]
fn a_blocked_row_still_needs_its_rows_after_the_columns_are_renamed() {
    let s = half_blocked();
    s.sql(
        "ALTER TABLE users RENAME id TO user_no; ALTER TABLE rooms RENAME code TO label;
         ALTER TABLE visits RENAME at TO seen_on; DELETE FROM visits",
    );
    edit(&s, "date = 'at'", "date = 'seen_on'");
    s.cleanup();
    assert_eq!(s.rows("SELECT * FROM users"), ["1|1|Vet 1|NULL"]);
    assert_eq!(s.vault(), ["pets 1: pets 1", "pets 1: visits 1", "rooms 1: rooms 1"]);
}

#[test]
fn a_blocked_row_still_needs_its_rows_after_its_table_is_dropped() {
    let s = half_blocked();
    s.sql("DROP TABLE visits");
    s.each(|w| {
        w.set_policy(w.read("policy.toml").rsplit_once("[[rule]]").unwrap().0);
        w.run(&["approve", "--yes"]).ok();
    });
    s.cleanup();
    assert_eq!(s.rows("SELECT * FROM users"), ["1|1|Vet 1|NULL"]);
    assert_eq!(s.vault(), ["pets 1: pets 1", "pets 1: visits 1", "rooms 1: rooms 1"]);
}

#[test]
fn a_renamed_signature_column_is_still_wiped() {
    let s = half_blocked();
    s.sql("ALTER TABLE users RENAME name TO full_name; ALTER TABLE users RENAME email TO mail; UPDATE visits SET room = NULL, pet_id = NULL; ALTER TABLE rooms ADD cleaner int REFERENCES users; INSERT INTO rooms VALUES (3, 2, 'c', 1)");
    edit(&s, "['name']", "['full_name']");
    s.cleanup();
    s.a_century_later();
    assert_eq!(s.rows("SELECT * FROM users"), ["1|1|NULL|NULL"]);
}
