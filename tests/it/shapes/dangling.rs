//! Rows whose object or owner is not what their rule expects.

use super::shape::{ACME, Shape, reference, rule};

#[test]
fn a_record_on_a_row_that_is_no_object_is_blocked_and_keeps_that_row() {
    let s = Shape::new(
        "CREATE TABLE invoices (id int PRIMARY KEY, org_id int REFERENCES orgs, is_draft boolean);
         CREATE TABLE payments (id int PRIMARY KEY, org_id int REFERENCES orgs, invoice_id int NOT NULL REFERENCES invoices, day date);
         INSERT INTO invoices VALUES (1, 1, true), (2, 1, true), (3, 2, true);
         INSERT INTO payments VALUES (1, 1, 1, '2100-01-01'), (2, 1, 3, NULL), (3, 2, 3, NULL);",
        &[
            rule("invoices", "owned", "where = 'is_draft'"),
            rule("invoices", "object", "retain = '5y'"),
            rule("payments", "record", "object = 'invoice_id'; date = 'day'"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("invoices"), s.ids("payments")], [vec![3], vec![2, 3]]);
    assert_eq!(s.expiries(), ["invoices 1|2105-01-02 00:00:00", "payments 1|2105-01-02 00:00:00"]);
}

#[test]
fn rows_that_dangle_under_a_key_that_is_not_valid_or_only_declared_do_not_stay() {
    let s = Shape::new(
        "CREATE TABLE clients (id int PRIMARY KEY, org_id int); INSERT INTO clients VALUES (1, 1);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int, owner_id int); INSERT INTO pets VALUES (1, 1, 1), (2, 1, 9), (3, 2, 9);
         CREATE TABLE reports (id int PRIMARY KEY, org_id int, pet_id int NOT NULL); INSERT INTO reports VALUES (1, 1, 9), (2, 2, 9);
         ALTER TABLE reports ADD FOREIGN KEY (pet_id) REFERENCES pets NOT VALID;",
        &[
            rule("clients", "customer", ""),
            rule("pets", "object", "owner = 'owner_id'; retain = '5y'"),
            rule("reports", "record", "object = 'pet_id'"),
            reference("pets(owner_id)", "clients(id)"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("pets"), s.ids("reports")], [vec![1, 3], vec![2]]);
    assert_eq!(s.vault(), ["pets 2: pets 2", "reports 1: reports 1"]);
}
