//! The draft, accepted unread, finds each row's tenant.

use super::{FAIRS, ONE, PEOPLE, rule, world};

#[test]
fn a_row_with_no_tenant_falls_back_on_its_parent_and_then_on_its_person() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "CREATE TABLE wire (id int PRIMARY KEY, org_id int REFERENCES org, fair_id int REFERENCES fair,
                                user_id int REFERENCES users);
             INSERT INTO wire VALUES (1, NULL, 10, 2), (2, NULL, 20, NULL), (3, 1, NULL, NULL), (4, NULL, NULL, 1),
                                     (5, NULL, NULL, 2), (6, NULL, NULL, NULL);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("wire"), w.ids("fair"), w.ids("users")], [vec![2, 5, 6], vec![20], vec![2]]);
}

#[test]
fn falling_back_never_goes_round_a_cycle() {
    let w = world(
        &["CREATE TABLE offer (id int PRIMARY KEY, org_id int REFERENCES org, reply_id int);
           CREATE TABLE reply (id int PRIMARY KEY, org_id int REFERENCES org, offer_id int REFERENCES offer);"],
        &[],
    );
    let draft = w.accept_draft();
    assert_eq!([rule(&draft, "offer"), rule(&draft, "reply")], ["role=owned tenant=[org_id, reply_id]", "role=owned"]);
}

#[test]
fn a_row_is_its_present_holders_and_not_its_first() {
    let w = world(
        &[
            FAIRS,
            "CREATE TABLE animal (id int PRIMARY KEY, registered_org_id int NOT NULL REFERENCES org,
                                  assigned_org_id int REFERENCES org);
             CREATE TABLE stall (id int PRIMARY KEY, first_fair_id int NOT NULL REFERENCES fair, current_fair_id int REFERENCES fair);
             INSERT INTO animal VALUES (1, 1, 2), (2, 1, 1), (3, 1, NULL), (4, 2, NULL);
             INSERT INTO stall VALUES (1, 20, NULL), (2, 10, NULL), (3, 20, 10);",
        ],
        &[],
    );
    let draft = w.accept_draft();
    assert!(draft.contains("Does assigned_org_id say whose a row is, and not registered_org_id?"), "{draft}");
    w.split(ONE);
    assert_eq!([w.ids("animal"), w.ids("stall")], [vec![1, 4], vec![1]]);
}

#[test]
fn each_shared_table_with_a_column_like_a_link_is_asked_about_unless_the_rows_rule_it_out() {
    let w = world(
        &[
            FAIRS,
            "CREATE TABLE ping (probe_id int); CREATE TABLE pong (trace_id text); CREATE TABLE plain (word text);
             CREATE TABLE hook (delivery_id uuid); INSERT INTO hook VALUES (md5('elsewhere')::uuid);",
        ],
        &[],
    );
    let draft = w.accept_draft();
    assert!(draft.contains("rows of ping stay, whatever probe_id") && draft.contains("rows of pong stay"), "{draft}");
    assert!(!draft.contains("delivery_id") && !draft.contains("rows of plain"), "{draft}");
}

#[test]
fn with_schema_only_no_row_is_read() {
    let w = world(&[FAIRS, "CREATE TABLE page (id int, fair_id int); INSERT INTO page VALUES (1, 777);"], &[]);
    w.run(&["init"]).ok().never_says("page(fair_id)");
    w.configure("worker.lock_timeout = '50ms'");
    let other = w.connect();
    other.sql("BEGIN; LOCK page");
    w.run(&["init", "--schema-only"]).ok().says("page(fair_id)").never_says("could not be read");
    w.run(&["init"]).ok().says("page(fair_id)").says("could not be read");
}

#[test]
fn the_lines_that_keep_a_table_can_be_pasted_whatever_its_dates_case() {
    let w = world(&[r#"CREATE TABLE "Invoices" (id int PRIMARY KEY, org_id int NOT NULL, "IssuedOn" date);"#], &[]);
    let draft = w.accept_draft();
    let lines = draft.lines().find_map(|line| line.strip_prefix("# To keep them: ")).unwrap();
    w.edit_policy(r#"role = "owned""#, &lines.replace(", ", "\n"));
    assert_eq!(w.errors(), "");
}
