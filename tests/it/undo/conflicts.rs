//! What cannot come back is listed before anything is written.

use super::{restorable, undo, undo_skipping, undoable};
use crate::shapes::shape::{ACME, reference, rule, with_orgs};
use crate::support::World;
use crate::support::clinic::{NORTH, SOUTH, key};
use crate::support::outside::ONE;

fn north_has_left() -> World {
    let w = undoable(World::clinic());
    w.split(NORTH);
    w
}

#[track_caller]
fn assert_conflicts(w: &World, conflicts: &[&str]) {
    let before = w.snapshot();
    let refusal = undo(w, 1).exits(1).says("--skip-conflicts").never_says("example.com");
    conflicts.iter().fold(refusal, |refusal, words| refusal.says(words));
    w.snapshot().assert_same(&before);
}

#[test]
fn a_column_that_a_new_one_may_have_replaced_is_not_left_out_unasked() {
    let w = undoable(World::clinic());
    w.sql("UPDATE appointments SET notes = 'note ' || id");
    let notes = w.rows("SELECT notes FROM appointments ORDER BY id");
    w.split(NORTH);
    w.sql("ALTER TABLE appointments ADD remarks varchar(99); UPDATE appointments SET remarks = notes");
    w.sql("ALTER TABLE appointments RENAME notes TO old_notes; ALTER TABLE appointments RENAME remarks TO notes");
    assert_conflicts(&w, &["`notes` is new, and would stay empty"]);
    w.sql("ALTER TABLE appointments RENAME notes TO remarks; ALTER TABLE appointments DROP old_notes");
    assert_conflicts(&w, &["`notes` is gone; if `remarks` has replaced it"]);

    w.sql("ALTER TABLE appointments ADD notes text");
    undo(&w, 1).ok();
    assert_eq!(w.rows("SELECT coalesce(remarks, notes) FROM appointments ORDER BY id"), notes);
}

/// Ann and Bob worked for Acme alone, and something keeps their tombstones.
fn acme_has_left() -> World {
    let w = undoable(with_orgs(
        "ALTER TABLE orgs ADD plan text DEFAULT 'gold';
         CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, locale text, public_id int);
         CREATE TABLE members (org_id int REFERENCES orgs, user_id int REFERENCES users, PRIMARY KEY (org_id, user_id));
         CREATE TABLE log (user_id int REFERENCES users, org_id int REFERENCES orgs);
         CREATE TABLE buyers (id int PRIMARY KEY, org_id int);
         CREATE TABLE tickets (id int PRIMARY KEY, org_id int, buyer_id int REFERENCES buyers ON DELETE SET NULL);
         CREATE TABLE mails (id int PRIMARY KEY, email text);
         INSERT INTO users VALUES (1, 'ann@acme.test', 'da'), (2, 'bob@acme.test', 'sv'); INSERT INTO members VALUES (1, 1), (1, 2);
         INSERT INTO log VALUES (1, 1), (2, 1); INSERT INTO buyers VALUES (1, 1), (2, 1);
         INSERT INTO tickets VALUES (1, 1, 1), (2, 1, 2); INSERT INTO mails VALUES (1, 'ann@acme.test'), (2, 'bob@acme.test')",
        &[
            rule("users", "staff", "through = 'members'"),
            rule("members", "owned", ""),
            rule("log", "shared", "reason = 'a log'; holds = ['user_id', 'org_id']"),
            rule("buyers", "customer", ""),
            rule("tickets", "owned", ""),
            rule("mails", "follows", "parent = 'email'"),
            reference("mails(email)", "users(email)"),
        ]
        .concat(),
    ));
    w.split(ACME);
    w
}

#[test]
fn a_wiped_row_gets_its_old_values_over_a_jobs_unless_it_is_back_in_use() {
    for cleans_up in [false, true] {
        let w = acme_has_left();
        w.sql("UPDATE orgs SET plan = coalesce(plan, 'free'); UPDATE users SET locale = 'en'; INSERT INTO members VALUES (2, 2)");
        if cleans_up {
            w.run(&["cleanup"]);
        }
        assert_conflicts(&w, &["1  it has changed since it was wiped", "offboard approve tenant:1"]);
        w.run(&["approve", "tenant:1", "--yes"]).ok();
        undo(&w, 1).ok();
        assert_eq!(w.rows("SELECT email, locale FROM users ORDER BY id"), ["ann@acme.test|da", "bob@acme.test|en"]);
        assert_eq!(w.rows("SELECT DISTINCT plan FROM orgs"), ["gold"]);
    }
}

#[test]
fn rows_do_not_come_back_to_whoever_has_taken_their_parents_address() {
    let w = acme_has_left();
    w.sql("INSERT INTO users VALUES (3, 'ann@acme.test'); INSERT INTO members VALUES (2, 3)");
    assert_conflicts(&w, &["users_email_key", "mails"]);
    undo_skipping(&w, 1);
    assert_eq!(w.ids("mails"), [2]);
}

#[test]
fn a_reference_that_would_have_been_nulled_meanwhile_costs_no_row() {
    let w = acme_has_left();
    w.sql("DELETE FROM buyers WHERE id = 2");
    assert_conflicts(&w, &["`buyer_id` would be NULL"]);
    undo_skipping(&w, 1);
    assert_eq!((w.ids("tickets WHERE buyer_id = 1"), w.ids("tickets WHERE buyer_id IS NULL")), (vec![1], vec![2]));
}

#[test]
fn nor_does_one_whose_target_cannot_come_back() {
    let w = undoable(with_orgs(
        "CREATE TABLE tags (id int PRIMARY KEY, org_id int, code text UNIQUE, up int REFERENCES tags ON DELETE SET NULL);
         CREATE TABLE uses (id int PRIMARY KEY, org_id int, tag_id int REFERENCES tags);
         CREATE TABLE notes (id int PRIMARY KEY, org_id int, use_id int REFERENCES uses ON DELETE SET NULL);
         INSERT INTO tags VALUES (1, 1, 'a', NULL), (2, 1, 'b', 1), (3, 1, 'c', 2);
         INSERT INTO uses VALUES (1, 1, 1), (2, 1, 2); INSERT INTO notes VALUES (1, 1, 1), (2, 1, 2)",
        &["tags", "uses", "notes"].map(|table| rule(table, "owned", "")).concat(),
    ));
    w.split(ACME);
    w.sql("INSERT INTO tags VALUES (4, 2, 'a')");
    undo_skipping(&w, 1);
    assert_eq!(w.rows("SELECT id, up FROM tags ORDER BY id"), ["2|NULL", "3|2", "4|NULL"]);
    assert_eq!(w.rows("SELECT id, use_id FROM notes ORDER BY id"), ["1|NULL", "2|2"]);
}

#[test]
fn a_constraint_that_minds_such_a_null_is_asked_beforehand() {
    let w = acme_has_left();
    w.sql("DELETE FROM buyers; CREATE UNIQUE INDEX one_walk_in ON tickets (org_id) WHERE buyer_id IS NULL");
    assert_conflicts(&w, &["one_walk_in"]);
    undo_skipping(&w, 1);
    assert_eq!(w.count("tickets"), 1);
}

#[test]
fn a_wiped_row_keeps_a_backfill_of_what_was_empty_and_all_that_a_changed_account_was_given() {
    let w = acme_has_left();
    w.sql(
        "UPDATE users SET public_id = id * 10; ALTER TABLE users ALTER public_id SET NOT NULL;
         UPDATE users SET email = 'bob@new.test', locale = 'en' WHERE id = 2",
    );
    w.run(&["hold", "add", "--tenant", "1", "--reason", "an audit"]).ok();
    assert_conflicts(&w, &["first lift its legal hold"]);
    w.run(&["hold", "lift", "--tenant", "1", "--reason", "closed"]).ok();
    undo_skipping(&w, 1);
    let users = w.rows("SELECT email, locale, public_id FROM users ORDER BY id");
    assert_eq!(users, ["ann@acme.test|da|10", "bob@new.test|en|20"]);
}

#[test]
fn a_value_that_is_taken_stays_wiped_and_the_rest_of_its_row_comes_back() {
    let w = north_has_left();
    w.sql(&format!(
        "INSERT INTO clinics (id, slug, trade_name, tax_id) VALUES (gen_random_uuid(), 'north', 'New', '-');
         INSERT INTO users (id, clinic_id, role, email, password_hash, full_name) VALUES (30, '{}', 'vet', 'user14@example.com', '-', 'New')",
        SOUTH.0
    ));
    assert_conflicts(&w, &["clinics_slug_key", "users_email_key"]);

    undo_skipping(&w, 1).says("clinics_slug_key");
    assert_eq!(
        w.value("SELECT slug = 'north', email, is_disabled FROM clinics WHERE tax_id = 'TAX-1'"),
        "false|desk@north.example|false"
    );
    assert_eq!(
        w.value("SELECT email LIKE '%@%', password_hash, phone FROM users WHERE id = 14"),
        "false|hash-14|555-0114"
    );
    assert_eq!(w.ids("pets"), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn nothing_is_written_to_or_attached_to_a_row_that_has_taken_a_key() {
    let w = north_has_left();
    w.sql(&format!(
        "INSERT INTO users (id, clinic_id, role, email, password_hash, full_name) VALUES (14, '{0}', 'vet', 'new', '-', 'New');
         INSERT INTO appointments VALUES (1, '{0}', 2, 21, now());
         INSERT INTO pets (id, clinic_id, name, created_at) VALUES (3, '{0}', 'Namesake', now())",
        SOUTH.0
    ));
    assert_conflicts(&w, &["users_pkey", "appointments_pkey", "pets_pkey", "stays in the vault"]);

    undo_skipping(&w, 1);
    assert_eq!(w.value("SELECT email, phone FROM users WHERE id = 14"), "new|NULL");
    assert_eq!(w.ids("reports"), [11, 21, 22, 41, 51, 52, 61, 71]);
    assert_eq!((w.count("reports WHERE appointment_id = 1"), w.ids("appointments")), (0, vec![1, 3]));
    assert_eq!(w.blocks(), ["pets 3"]);
    assert_eq!(w.vault_files(), [key(NORTH, "pets/3.jpg"), key(NORTH, "reports/31.pdf")]);
    w.run(&["blocks", "show", "pets", "3", "--reason", "asked"]).ok().says("Report 32");
}

#[test]
fn a_block_restored_elsewhere_stays_with_its_new_tenant() {
    let w = north_has_left();
    w.run(&["blocks", "restore", "pets", "4", "--to", SOUTH.0, "--reason", "asked"]).ok();
    assert_conflicts(&w, &["restored or purged"]);
    undo_skipping(&w, 1);
    assert_eq!(w.ids(&format!("pets WHERE clinic_id = '{}'", NORTH.0)), [1, 3, 5, 7]);
    assert_eq!(w.ids(&format!("pets WHERE clinic_id = '{}'", SOUTH.0)), [2, 4, 6]);
}

#[test]
fn a_migration_is_followed_and_what_no_longer_fits_is_listed() {
    let w = north_has_left();
    w.sql(
        "ALTER TABLE pets RENAME name TO called; ALTER TABLE pets ADD kind text NOT NULL DEFAULT 'dog';
         ALTER TABLE pets ALTER kind DROP DEFAULT; ALTER TABLE invoices DROP total;
         ALTER TABLE appointments ALTER notes TYPE integer USING 0;
         ALTER TABLE services ADD CONSTRAINT no_grooming CHECK (name <> 'Grooming');
         ALTER TABLE users ALTER phone TYPE varchar(3) USING left(phone, 3)",
    );
    assert_conflicts(&w, &["`notes` no longer takes", "no_grooming", "`phone` no longer takes"]);

    undo_skipping(&w, 1).says("invoices.total");
    assert_eq!(w.value("SELECT called, kind FROM pets WHERE id = 3"), "Pet 3|dog");
    assert_eq!((w.ids("appointments"), w.ids("services"), w.ids("invoices")), (vec![3], vec![1, 3], vec![1, 2]));
    assert_eq!(w.value("SELECT email, phone FROM users WHERE id = 11"), "user11@example.com|NULL");
}

#[test]
fn a_file_at_an_old_key_is_never_overwritten() {
    let w = north_has_left();
    let keys = ["avatars/11.png".to_owned(), key(NORTH, "pets/4.jpg")];
    keys.iter().for_each(|key| drop(w.write(&format!("store/{key}"), "newer")));
    assert_conflicts(&w, &["store default", "one of its old keys"]);
    undo_skipping(&w, 1);
    assert_eq!(keys.map(|key| w.read(&format!("store/{key}"))), ["newer", "newer"]);
    assert_eq!(w.blocks(), ["pets 4"]);
}

#[test]
fn the_earlier_of_two_tenants_leaves_what_the_later_one_must_keep() {
    let w = north_has_left();
    w.split(SOUTH);
    assert_conflicts(&w, &["undo that tenant's request first"]);

    undo_skipping(&w, 1);
    assert_eq!(w.ids(&format!("pets WHERE clinic_id = '{}'", NORTH.0)), [1, 3, 4, 7]);
    assert_eq!(w.blocks(), ["invoices 2", "pets 5", "pets 6"]);
    w.run(&["blocks", "show", "pets", "5", "--reason", "asked"]).ok().says("Report 51").says("Report 52");
    w.run(&["enable", SOUTH.0]).exits(1).says("has left");
}

#[test]
fn an_erased_persons_block_is_not_laid_to_another_tenant() {
    let w = north_has_left();
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "asked"]).ok();
    w.run_once();
    undo(&w, 1).exits(1).says("erased since").never_says("another tenant");
}

#[test]
fn a_tenant_whose_key_is_a_new_tenants_is_not_undone_at_all() {
    let w = undoable(World::orgs());
    w.add_files("notes", ONE, &["t/1/a"]);
    w.split(ONE);
    w.sql("INSERT INTO orgs VALUES ('1', 'A new organisation')");
    let before = restorable(&w);
    w.run(&["undo", "1", "--reason", "a mistake", "--skip-conflicts"]).exits(1).says("own row cannot come back");
    restorable(&w).assert_same(&before);
}

#[test]
fn the_values_in_conflict_are_shown_only_when_asked_for_and_never_a_secret() {
    let w = undoable(with_orgs(
        "CREATE TABLE lands (id int PRIMARY KEY); INSERT INTO lands VALUES (7), (88);
         CREATE TABLE leads (id int PRIMARY KEY, org_id int, email text UNIQUE, pin text UNIQUE, land_id int REFERENCES lands);
         INSERT INTO leads VALUES (1, 1, 'ann@example.com', 'p1', 7), (2, 1, 'bob@example.com', 'hunter2', 7),
                                  (3, 1, 'cy@example.com', 'p3', 88), (4, 1, 'di@example.com', 'p4', 7)",
        &(rule("leads", "owned", "secret = ['pin']") + &rule("lands", "shared", "reason = 'ours'")),
    ));
    w.split(ACME);
    w.sql("INSERT INTO leads VALUES (5, 2, 'ann@example.com', 'hunter2', 7); DELETE FROM lands WHERE id = 88");
    assert_conflicts(&w, &["--show-values"]);
    w.run(&["undo", "1", "--reason", "a mistake", "--json"]).exits(1).never_says("example.com");

    let said = w.run(&["undo", "1", "--reason", "a mistake", "--show-values"]).exits(1);
    said.says("email = ann@example.com")
        .says("land_id = 88")
        .says("pin = (secret)")
        .never_says("hunter2")
        .never_says("di@");
    assert_eq!(
        w.rows("SELECT detail ->> 'values' FROM offboard.audit_log WHERE action = 'journal.values_read'"),
        ["3"]
    );

    undo_skipping(&w, 1).never_says("example.com");
    assert_eq!(w.ids("leads"), [4, 5]);
    assert!(!w.snapshot().without(&["public."]).contains("example.com"));
}
