//! Rows that their owners point at.

use super::shape::{ACME, BETA, Shape, reference, rule};

/// Blob 1 is acme's post's, 2 is shared with beta's, 3 is acme's bill's, and nobody has 4.
/// Each of the first three has a variant, whose image is the blob ten higher; 11 has one in turn.
fn active_storage() -> Shape {
    let owner = |table: &str, kind: &str| {
        reference("attachments(record_id)", &format!("{table}(id)")) + &format!("where = \"record_type = '{kind}'\"")
    };
    Shape::new(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE blobs (id bigint PRIMARY KEY);
         CREATE TABLE variants (id bigint PRIMARY KEY, blob_id bigint NOT NULL REFERENCES blobs);
         CREATE TABLE attachments (id bigint PRIMARY KEY, record_type text NOT NULL, record_id bigint NOT NULL,
             blob_id bigint NOT NULL REFERENCES blobs);
         INSERT INTO posts VALUES (1, 1), (2, 2);
         INSERT INTO bills VALUES (1, 1);
         INSERT INTO blobs VALUES (1), (2), (3), (4), (11), (12), (13), (21);
         INSERT INTO variants VALUES (1, 1), (2, 2), (3, 3), (11, 11);
         INSERT INTO attachments VALUES (1, 'Post', 1, 1), (2, 'Post', 1, 2), (3, 'Post', 2, 2), (4, 'Bill', 1, 3),
             (11, 'Variant', 1, 11), (12, 'Variant', 2, 12), (13, 'Variant', 3, 13), (21, 'Variant', 11, 21)",
        &[
            rule("posts", "owned", ""),
            rule("bills", "object", "retain = '1 year'"),
            rule("blobs", "part", "of = ['attachments(blob_id)']"),
            rule("variants", "follows", "parent = 'blob_id'"),
            rule("attachments", "follows", "parent = 'record_id'"),
            owner("posts", "Post"),
            owner("bills", "Bill"),
            owner("variants", "Variant"),
        ]
        .concat(),
    )
}

#[test]
fn a_blob_goes_with_its_last_attachment_and_takes_its_variants() {
    let s = active_storage();
    s.leave(ACME);
    assert_eq!([s.ids("blobs"), s.ids("variants"), s.ids("attachments")], [vec![2, 4, 12], vec![2], vec![3, 12]]);
    let vault = [
        "bills 1: attachments 4",
        "bills 1: bills 1",
        "blobs 13: blobs 13",
        "blobs 3: attachments 13",
        "blobs 3: blobs 3",
        "blobs 3: variants 3",
    ];
    assert_eq!(s.vault(), vault);
    assert_eq!(s.count("(SELECT DISTINCT expires_at FROM offboard.blocks) dates"), 1);
    s.leave(BETA);
    assert_eq!([s.ids("blobs"), s.ids("variants"), s.ids("attachments")], [vec![4], vec![], vec![]]);
    s.a_century_later();
    assert_eq!(s.ids("orgs"), [0, 3]);
}

#[test]
fn a_blob_that_a_blocked_row_shares_is_blocked_when_its_last_visible_owner_goes() {
    let s = active_storage();
    s.sql("UPDATE attachments SET record_type = 'Bill' WHERE id = 2");
    s.leave(ACME);
    assert_eq!(s.ids("blobs"), [2, 4, 12]);
    s.leave(BETA);
    assert_eq!(s.ids("blobs"), [4]);
    assert_eq!(s.blocks(), ["bills 1", "blobs 12", "blobs 13", "blobs 2", "blobs 3"]);
    s.a_century_later();
}

fn addresses(nullability: &str) -> Shape {
    Shape::new(
        &format!(
            "CREATE TABLE addresses (id int PRIMARY KEY, street text NOT NULL);
             CREATE TABLE users (id int PRIMARY KEY, org_id int, name text, address_id int {nullability} REFERENCES addresses);
             CREATE TABLE people (id int PRIMARY KEY, org_id int, address_id int REFERENCES addresses);
             CREATE TABLE notes (id int PRIMARY KEY, org_id int, user_id int REFERENCES users, near int REFERENCES addresses);
             INSERT INTO addresses SELECT n, 'Street ' || n FROM generate_series(1, 4) n;
             INSERT INTO users VALUES (1, 1, 'User 1', 1), (2, 1, 'User 2', 2), (3, 1, 'User 3', 3), (4, 2, 'User 4', 4);
             INSERT INTO people VALUES (1, 1, 3);
             INSERT INTO notes VALUES (1, 2, 1, NULL), (2, 2, 3, NULL), (3, 1, NULL, NULL), (4, 1, NULL, NULL)"
        ),
        &[
            rule("addresses", "part", "of = ['users(address_id)', 'people(address_id)']"),
            rule("users", "staff", ""),
            rule("people", "customer", ""),
            rule("notes", "owned", ""),
        ]
        .concat(),
    )
}

#[test]
fn a_tombstone_lets_go_of_its_part_where_it_can() {
    let s = addresses("");
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM addresses ORDER BY id"), ["3|Street 3", "4|Street 4"]);
    assert_eq!(s.rows("SELECT id, address_id FROM users ORDER BY id"), ["1|NULL", "3|NULL", "4|4"]);
}

#[test]
fn a_part_that_a_tombstone_requires_is_wiped_unless_someone_shares_it() {
    let s = addresses("NOT NULL");
    s.leave(ACME);
    assert_eq!([s.ids("addresses"), s.ids("addresses WHERE street LIKE 'Street%'")], [vec![1, 3, 4], vec![3, 4]]);
    s.sql("DELETE FROM notes");
    s.cleanup();
    assert_eq!([s.ids("addresses"), s.ids("users"), s.ids("orgs")], [vec![3, 4], vec![4], vec![0, 2, 3]]);
}

#[test]
fn a_part_that_was_held_when_its_owner_went_is_not_forgotten() {
    let s = addresses("");
    s.sql("UPDATE notes SET near = 2 WHERE id = 1");
    s.leave(ACME);
    assert_eq!(s.ids("addresses"), [2, 3, 4]);
    s.sql("DELETE FROM notes");
    s.cleanup();
    assert_eq!(s.ids("addresses"), [3, 4]);
}
