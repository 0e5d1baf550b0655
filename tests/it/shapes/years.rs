//! What the years do to blocks: new keys, reloaded dumps, edits of the policy, and records that come at the last moment.

use super::shape::{ACME, reference, rule, with_orgs};
use crate::support::{Output, World};

/// Acme's pet 1 is blocked with a visit that users 1 and 2 have signed, and its bill needs that pet.
fn after_acme() -> World {
    let w = with_orgs(
        "CREATE TABLE users (id int, org_id int NOT NULL REFERENCES orgs, name text, CONSTRAINT the_key PRIMARY KEY (id));
         CREATE TABLE pets (id int PRIMARY KEY, org_id int, owner text, vet text, chip text, born date);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int, pet_id int, by_id int, at date);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, pet_id int NOT NULL REFERENCES pets, at date);
         INSERT INTO users VALUES (1, 1, 'Ann'), (2, 1, 'Bob'), (3, 2, 'Cy');
         INSERT INTO pets VALUES (1, 1, 'Olga', 'Vera', 'c-17', '2001-01-01');
         INSERT INTO visits VALUES (1, 1, 1, 1, now()), (2, 1, 1, 2, now()); INSERT INTO bills VALUES (1, 1, 1, now())",
        &[
            rule("users", "staff", "signature = 'name'"),
            rule("pets", "object", "retain = '5y'; date = 'born'"),
            rule("visits", "record", "object = 'pet_id'; signed_by = 'by_id'; date = 'at'"),
            rule("bills", "object", "retain = '10y'; date = 'at'"),
            reference("visits(pet_id)", "pets(id)"),
            reference("visits(by_id)", "users(id)"),
        ]
        .concat(),
    );
    w.split(ACME);
    w
}

fn on_pet(w: &World, command: &[&str]) -> Output {
    w.run(&[&["blocks", command[0], "pets", "1", "--reason", "asked"], &command[1..]].concat())
}

#[test]
fn a_new_key_stops_all_work_until_what_blocks_need_is_filed_under_it() {
    let keys = [
        "ADD PRIMARY KEY (org_id, id)",
        "ADD n int PRIMARY KEY GENERATED ALWAYS AS (CASE id WHEN 3 THEN 3 ELSE 3 - id END) STORED",
        "ADD uid uuid PRIMARY KEY DEFAULT gen_random_uuid()",
    ];
    for key in keys {
        let w = after_acme();
        w.sql(&format!("ALTER TABLE users DROP CONSTRAINT the_key, ADD UNIQUE (id), {key}"));
        w.edit_policy("signature = 'name'", "signature = 'name'\nkeep = 'id'");
        w.run(&["check"]).exits(1).says("error[changed-key]");
        w.run(&["status"]).says("the key of `users` has changed");
        w.run(&["cleanup"]).exits(1);
        w.run(&["approve", "--yes"]).ok().says("its tombstones and needed rows are carried over");
        w.cleanup();
        assert_eq!(w.rows("SELECT name FROM users ORDER BY id"), ["Ann", "Bob", "Cy"], "{key}");
        w.lapse_all();
        w.cleanup();
        assert_eq!(w.ids("users"), [3], "{key}");
    }
}

#[test]
fn a_key_whose_values_are_gone_says_what_is_lost_and_one_that_is_renamed_or_widened_asks_nothing() {
    let w = after_acme();
    w.sql("ALTER TABLE users ALTER id TYPE bigint; ALTER TABLE users RENAME id TO no");
    w.edit_policy("users(id)", "users(no)");
    w.run(&["check"]).never_says("changed-key");
    w.sql("ALTER TABLE users RENAME no TO id; ALTER TABLE users ALTER id TYPE text USING 'u' || id");
    w.edit_policy("users(no)", "users(id)");
    w.run(&["approve"]).exits(1).says("4 records of tombstones or needed rows would be lost");
}

#[test]
fn a_keys_column_is_known_by_its_place_and_not_by_its_name() {
    let w = after_acme();
    w.sql("ALTER TABLE users RENAME id TO legacy_id");
    w.edit_policy("users(id)", "users(legacy_id)");
    w.edit_policy("signature = 'name'", "signature = 'name'\nkeep = 'legacy_id'");
    w.sql("ALTER TABLE users ADD id uuid NOT NULL DEFAULT gen_random_uuid()");
    w.run(&["check"]).never_says("changed-key");
    w.sql("ALTER TABLE users DROP CONSTRAINT the_key, ADD UNIQUE (legacy_id), ADD PRIMARY KEY (id)");
    w.run(&["approve", "--yes"]).ok().says("are carried over");
    w.cleanup();
    assert_eq!(w.rows("SELECT name FROM users ORDER BY legacy_id"), ["Ann", "Bob", "Cy"]);

    let w = after_acme();
    w.sql("ALTER TABLE users ADD no int; UPDATE users SET no = id + 1000; ALTER TABLE users DROP id, ADD PRIMARY KEY (no)");
    w.edit_policy("users(id)", "users(no)");
    w.run(&["approve"]).exits(1).says("4 records of tombstones or needed rows would be lost");
}

#[test]
fn a_text_key_that_comes_to_ignore_case_keeps_its_needs() {
    let w = after_acme();
    w.sql("CREATE EXTENSION citext; ALTER TABLE users ALTER id TYPE text");
    w.run(&["approve", "--yes"]).ok();
    w.sql("ALTER TABLE users ADD code text; UPDATE users SET code = 'U' || id");
    w.edit_policy("signature = 'name'", "signature = 'name'\nkeep = ['id', 'code']");
    w.sql("ALTER TABLE users DROP CONSTRAINT the_key, ADD UNIQUE (id), ADD PRIMARY KEY (code)");
    w.run(&["approve", "--yes"]).ok();
    w.sql("ALTER TABLE users ALTER code TYPE citext");
    w.run(&["approve", "--yes"]).ok().says("are carried over");
    w.cleanup();
    assert_eq!(w.rows("SELECT name FROM users ORDER BY id"), ["Ann", "Bob", "Cy"]);
}

#[test]
fn the_tenants_cannot_be_renumbered_once_one_has_left() {
    let w = after_acme();
    w.sql(
        "ALTER TABLE orgs DROP CONSTRAINT orgs_pkey CASCADE, ADD UNIQUE (id),
         ADD n int PRIMARY KEY GENERATED ALWAYS AS (CASE id WHEN 1 THEN 2 WHEN 2 THEN 1 ELSE id END) STORED",
    );
    w.edit_policy("system = '0'", "system = '0'\nkeep = 'id'");
    w.run(&["check"]).says("changed-key");
    w.run(&["approve", "--yes"]).exits(1).says("make it the tenant table's key again");
    w.run(&["cleanup"]).exits(1);
    w.sql("ALTER TABLE orgs DROP n, ADD PRIMARY KEY (id); ALTER TABLE users ADD FOREIGN KEY (org_id) REFERENCES orgs");
    w.edit_policy("\nkeep = 'id'", "");
    w.cleanup();
    assert_eq!(w.ids("users"), [1, 2, 3]);
}

#[test]
fn the_tenants_key_may_go_to_a_wider_column_with_the_same_values() {
    let w = after_acme();
    w.sql(
        "ALTER TABLE orgs DROP CONSTRAINT orgs_pkey CASCADE, ADD wide bigint; UPDATE orgs SET wide = id;
         ALTER TABLE orgs RENAME id TO narrow; ALTER TABLE orgs RENAME wide TO id;
         ALTER TABLE orgs ADD PRIMARY KEY (id), ALTER narrow DROP NOT NULL; ALTER TABLE users ADD FOREIGN KEY (org_id) REFERENCES orgs",
    );
    w.run(&["approve", "--yes"]).ok().says("are carried over");
    w.cleanup();
    assert_eq!((w.ids("orgs"), w.ids("users")), (vec![0, 1, 2, 3], vec![1, 2, 3]));
}

#[test]
fn a_restore_asks_about_a_column_that_a_new_one_may_have_replaced() {
    let w = after_acme();
    w.sql(
        "ALTER TABLE pets ADD holder varchar(99), DROP owner;
         ALTER TABLE pets RENAME chip TO old_chip; ALTER TABLE pets ADD chip varchar(99)",
    );
    on_pet(&w, &["restore", "--to", "2"])
        .exits(1)
        .says("--renamed pets.owner=holder")
        .says("--renamed pets.chip=old_chip");
    on_pet(&w, &["restore", "--to", "2", "--renamed", "owner=holder", "--renamed", "chip=chip"]).ok();
    assert_eq!(w.rows("SELECT holder, chip FROM pets"), ["Olga|c-17"]);
}

#[test]
fn a_rename_that_is_given_leaves_a_later_record_its_own_value() {
    let w = after_acme();
    w.sql("ALTER TABLE visits ADD memo text; INSERT INTO visits VALUES (8, 1, 1, NULL, now(), 'old')");
    w.cleanup();
    w.sql("ALTER TABLE visits ADD body text; INSERT INTO visits VALUES (9, 1, 1, NULL, now(), 'stale', 'new')");
    w.sql("INSERT INTO visits VALUES (10, 1, 1, NULL, now(), 'not yet copied', NULL)");
    w.cleanup();
    w.sql("ALTER TABLE visits DROP memo");
    on_pet(&w, &["restore", "--to", "2", "--renamed", "visits.memo=body"]).ok();
    assert_eq!(w.rows("SELECT body FROM visits WHERE id > 2 ORDER BY id"), ["old", "new", "not yet copied"]);
}

#[test]
fn and_so_it_does_where_the_new_column_comes_first() {
    let w = after_acme();
    w.sql("ALTER TABLE pets DROP vet");
    on_pet(&w, &["restore", "--to", "2", "--renamed", "vet=owner"]).ok();
    assert_eq!(w.rows("SELECT owner FROM pets"), ["Olga"]);
}

#[test]
fn a_rebuilt_table_says_that_it_has_taken_the_old_ones_place() {
    let w = after_acme();
    w.sql("CREATE TABLE rebuilt (LIKE visits INCLUDING ALL); ALTER TABLE visits RENAME TO retired; ALTER TABLE rebuilt RENAME TO visits");
    w.set_policy(
        &(w.read("policy.toml")
            + &rule("retired", "shared", "reason = 'an old copy'; unlinked = ['org_id', 'pet_id', 'by_id']")),
    );
    w.run(&["check"]).exits(1).says("if today's `visits` has taken over those rows");
    w.edit_policy("signed_by = 'by_id'", "signed_by = 'by_id'\nwas = 'visits'");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    on_pet(&w, &["restore", "--to", "2"]).ok();
    assert_eq!((w.ids("visits"), w.count("retired")), (vec![1, 2], 0));
}

#[test]
fn the_copy_of_a_signature_in_a_new_column_lasts_as_long_as_the_signature() {
    let w = after_acme();
    w.sql(
        "CREATE TABLE keeps (id int PRIMARY KEY, user_id int REFERENCES users); INSERT INTO keeps VALUES (1, 1);
         ALTER TABLE users ADD first_name text, ADD last_name text, ADD phone text",
    );
    w.set_policy(&(w.read("policy.toml") + &rule("keeps", "shared", "reason = 'a log'; holds = 'user_id'")));
    let first =
        "SELECT coalesce(first_name, '-'), coalesce(last_name, '-'), coalesce(phone, '-') FROM users WHERE id = 1";
    w.sql("UPDATE users SET first_name = name, last_name = name, phone = '555-0100'");
    w.cleanup();
    assert_eq!(w.value(first), "Ann|Ann|-");
    w.edit_policy("signature = 'name'", "signature = ['name', 'last_name']");
    w.run(&["approve", "--yes"]).ok();
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.value(first), "-|-|-");
}

#[test]
fn a_kept_column_that_becomes_the_first_signature_is_wiped_once_nothing_is_signed() {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, name text, phone text);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int); CREATE TABLE log (user_id int REFERENCES users);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int, pet_id int REFERENCES pets, by_id int REFERENCES users);
         INSERT INTO users VALUES (1, 1, 'Ann'), (2, 2, 'Bob'); INSERT INTO log VALUES (1);
         INSERT INTO pets VALUES (1, 2); INSERT INTO visits VALUES (1, 1, 1, 1)",
        &[
            rule("users", "staff", "where = 'id < 9'; keep = 'name'"),
            rule("users", "staff", ""),
            rule("pets", "object", "retain = '5y'"),
            rule("visits", "record", "object = 'pet_id'; signed_by = 'by_id'"),
            rule("log", "shared", "reason = 'a log'; holds = 'user_id'"),
        ]
        .concat(),
    );
    w.split(ACME);
    w.edit_policy("keep = 'name'", "signature = 'name'");
    w.run(&["approve", "--yes"]).ok();
    w.sql("UPDATE users SET phone = '555-0100' WHERE id = 1");
    w.run(&["approve", "tenant:1", "--yes"]).ok();
    w.cleanup();
    assert_eq!(w.rows("SELECT name, phone FROM users ORDER BY id"), ["Ann|NULL", "Bob|NULL"]);
    w.sql("DELETE FROM visits");
    w.cleanup();
    assert_eq!(w.rows("SELECT name FROM users ORDER BY id"), ["NULL", "Bob"]);
    let version = w.value("SELECT xmin FROM users WHERE id = 1");
    w.cleanup();
    assert_eq!(w.value("SELECT xmin FROM users WHERE id = 1"), version);
}

#[test]
fn a_block_outlasts_a_late_record_that_cannot_be_blocked_yet() {
    let w = after_acme();
    w.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE TRIGGER refuse BEFORE DELETE ON visits FOR EACH ROW EXECUTE FUNCTION refuse();
         INSERT INTO visits VALUES (9, 1, 1, NULL, now())",
    );
    w.edit_policy("signed_by = 'by_id'", "signed_by = 'by_id'\ntriggers = 'refuse'");
    w.run(&["approve", "--yes"]).ok();
    w.lapse_all();
    w.run(&["cleanup"]).exits(1).says("split again for tenant 1");
    assert_eq!(w.blocks(), ["bills 1", "pets 1"]);
    w.sql("CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN OLD; END $$");
    w.cleanup();
    assert_eq!((w.blocks(), w.ids("users")), (vec!["pets 1".to_owned()], vec![1, 2, 3]));
}

#[test]
fn a_table_that_has_its_old_oid_after_a_reload_is_matched_by_name() {
    let w = after_acme();
    // The catalog as a dump of the table without `owner` makes it.
    w.sql(
        "ALTER TABLE pets DROP born; ALTER TABLE pets ALTER chip TYPE date USING NULL; ALTER TABLE pets RENAME chip TO born;
         ALTER TABLE pets RENAME vet TO chip; ALTER TABLE pets RENAME owner TO vet",
    );
    on_pet(&w, &["restore", "--to", "2"]).ok().says("pets.owner");
    assert_eq!(w.rows("SELECT vet, chip, born FROM pets"), ["Vera|c-17|2001-01-01"]);
}

#[test]
fn a_hold_keeps_an_object_that_the_held_block_needs() {
    let w = after_acme();
    w.run(&["hold", "add", "bills", "1", "--reason", "court"]).ok();
    w.lapse_all();
    w.cleanup();
    assert_eq!((w.blocks(), w.ids("users")), (vec!["bills 1".to_owned(), "pets 1".into()], vec![1, 2, 3]));
}

#[test]
fn a_record_that_comes_on_a_blocks_last_day_lengthens_its_life() {
    let w = after_acme();
    w.expire_in("object_table = 'pets'", "-1 hour");
    w.sql("INSERT INTO visits VALUES (3, 1, 1, NULL, now())");
    w.cleanup();
    assert_eq!((w.blocks(), w.count("visits")), (vec!["bills 1".to_owned(), "pets 1".into()], 0));
}

#[test]
fn a_column_that_is_called_secret_later_is_not_shown() {
    let w = after_acme();
    on_pet(&w, &["show"]).ok().says("c-17");
    w.edit_policy("date = 'born'", "date = 'born'\nsecret = 'chip'");
    on_pet(&w, &["show"]).ok().says("Olga").never_says("c-17");
}
