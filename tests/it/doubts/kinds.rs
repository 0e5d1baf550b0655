//! Each kind of doubt, and what looks like it and is none.

use super::{FAIRS, planned, purses, stops_until_accepted, waits};
use crate::shapes::shape::{ACME, reference, rule, with_orgs};
use crate::support::World;
use crate::support::clinic::{NORTH, SOUTH};

pub const PEOPLE: &str = "CREATE TABLE users (id int PRIMARY KEY, email text);
    CREATE TABLE members (org_id int REFERENCES orgs, user_id int NOT NULL REFERENCES users, PRIMARY KEY (org_id, user_id));
    INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO members VALUES (1, 1), (2, 2), (1, 3), (2, 3);";

pub fn people_rules() -> String {
    [rule("users", "staff", "through = 'members'"), rule("members", "owned", "")].concat()
}

#[test]
fn the_clinic_raises_none() {
    let w = World::clinic();
    for clinic in [NORTH, SOUTH] {
        assert_eq!(planned(&w, clinic.0), [""; 0]);
        w.split(clinic);
    }
    w.cleanup();
    assert_eq!(w.count("offboard.doubts"), 0);
}

#[test]
fn a_row_that_goes_refers_to_a_neighbours() {
    let w = purses();
    stops_until_accepted(&w, "crosses entries purse_id 1");
    assert_eq!((w.ids("entries"), w.ids("purses")), (vec![1, 3], vec![1]));
}

#[test]
fn a_list_that_crosses_is_not_offered_as_the_rows_tenant() {
    let w = with_orgs(
        &format!(
            "{FAIRS} CREATE TABLE tours (id int PRIMARY KEY, org_id int, stops int[]); INSERT INTO tours VALUES (1, 1, '{{10,20}}')"
        ),
        &[rule("fairs", "owned", ""), rule("tours", "owned", ""), reference("tours(stops)", "fairs(id)")].concat(),
    );
    w.run(&["plan", "1"]).says("have the application hand it over").never_says("tenant = ");
    stops_until_accepted(&w, "crosses tours stops 1");
}

#[test]
fn a_row_that_goes_names_a_live_tenant_or_reaches_one_through_a_follower_and_a_loose_link() {
    let w = with_orgs(
        &format!(
            "{FAIRS} CREATE TABLE halls (id int PRIMARY KEY, fair_id int REFERENCES fairs);
             CREATE TABLE deals (id int PRIMARY KEY, org_id int, partner int REFERENCES orgs, hall text);
             INSERT INTO halls VALUES (1, 10), (2, 20);
             INSERT INTO deals VALUES (1, 1, 2, NULL), (2, 1, 2, '2'), (3, 1, 1, '1'), (4, 1, 0, 'x'), (5, 2, 3, '2')"
        ),
        &[
            rule("fairs", "owned", ""),
            rule("halls", "follows", "parent = 'fair_id'"),
            rule("deals", "owned", ""),
            reference("deals(hall)", "halls(id)"),
        ]
        .concat(),
    );
    assert_eq!(planned(&w, "1"), ["crosses deals partner 2", "crosses deals hall 1"]);
}

#[test]
fn the_system_tenant_a_protected_one_and_a_shared_account_are_no_neighbours() {
    let w = with_orgs(
        &format!(
            "{PEOPLE} {FAIRS} INSERT INTO fairs VALUES (0, 0), (30, 3);
             CREATE TABLE posts (id int PRIMARY KEY, org_id int, fair_id int REFERENCES fairs, by_id int REFERENCES users);
             INSERT INTO posts VALUES (1, 1, 0, 2), (2, 1, 30, 3), (3, 2, 20, 3)"
        ),
        &["protected = '3'".to_owned(), people_rules(), rule("fairs", "owned", ""), rule("posts", "owned", "")].concat(),
    );
    assert_eq!(planned(&w, "1"), [""; 0]);
}

#[test]
fn a_live_tenant_or_its_row_refers_to_an_account_that_would_be_wiped() {
    let w = with_orgs(
        &format!(
            "{PEOPLE} ALTER TABLE orgs ADD owner_id int REFERENCES users; UPDATE orgs SET owner_id = 1 WHERE id IN (1, 2)"
        ),
        &people_rules(),
    );
    assert_eq!(planned(&w, "1"), ["crosses orgs owner_id 1"]);

    let w = with_orgs(
        &format!(
            "{PEOPLE} CREATE TABLE posts (id int PRIMARY KEY, org_id int, by_id int REFERENCES users); INSERT INTO posts VALUES (1, 1, 1), (2, 2, 1)"
        ),
        &(people_rules() + &rule("posts", "owned", "")),
    );
    stops_until_accepted(&w, "crosses posts by_id 1");
    assert_eq!(
        (w.ids("posts"), w.rows("SELECT email FROM users ORDER BY id")),
        (vec![2], vec!["NULL".into(), "b".into(), "c".into()])
    );
}

#[test]
fn a_row_of_nobody_holds_the_tenants_and_the_help_mends_that() {
    let wires = || {
        with_orgs(
            &format!(
                "{FAIRS} CREATE TABLE wires (id int PRIMARY KEY, org_id int, fair_id int REFERENCES fairs);
                 INSERT INTO wires VALUES (1, NULL, 10), (2, NULL, 20)"
            ),
            &[rule("fairs", "owned", ""), rule("wires", "owned", "")].concat(),
        )
    };
    let w = wires();
    stops_until_accepted(&w, "ownerless-holder wires fair_id 1");
    assert_eq!((w.ids("wires"), w.ids("fairs")), (vec![1, 2], vec![10, 20]));

    let (w, mend) = (wires(), r#"tenant = ["org_id", "fair_id"]"#);
    assert!(super::waits(&w).contains(mend));
    super::add_to_rule(&w, "wires", mend);
    w.run_once();
    assert_eq!((w.ids("wires"), w.ids("fairs")), (vec![2], vec![20]));
}

#[test]
fn a_row_whose_parent_is_nobodys_is_nobodys_and_a_shared_or_a_neighbours_one_is_not() {
    let w = with_orgs(
        &format!(
            "{FAIRS} INSERT INTO fairs VALUES (11, 1), (12, 1);
             CREATE TABLE jobs (id int PRIMARY KEY, org_id int);
             CREATE TABLE steps (id int PRIMARY KEY, job_id int REFERENCES jobs, fair_id int REFERENCES fairs);
             CREATE TABLE news (id int PRIMARY KEY, fair_id int REFERENCES fairs);
             INSERT INTO jobs VALUES (1, NULL), (2, 2); INSERT INTO steps VALUES (1, 1, 10), (2, 2, 11); INSERT INTO news VALUES (1, 12)"
        ),
        &[
            rule("fairs", "owned", ""),
            rule("jobs", "owned", ""),
            rule("steps", "follows", "parent = 'job_id'; holds = 'fair_id'"),
            rule("news", "shared", "reason = 'ours'; holds = 'fair_id'"),
        ]
        .concat(),
    );
    assert_eq!(planned(&w, "1"), ["ownerless-holder steps fair_id 1"]);
}

#[test]
fn a_rule_matches_nothing_and_a_harsher_one_takes_the_rows() {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int, kind text); INSERT INTO users VALUES (1, 1, 'clerk'), (2, 1, 'customer'), (3, 2, 'clerk')",
        &[rule("users", "customer", "where = \"kind = 'client'\""), rule("users", "staff", "")].concat(),
    );
    w.sql("INSERT INTO users VALUES (4, 2, 'client')");
    assert_eq!(planned(&w, "1"), [""; 0]);
    w.sql("DELETE FROM users WHERE id = 4");
    stops_until_accepted(&w, "unmatched-rule users null 2");
    assert_eq!(w.ids("users"), [3]);
}

#[test]
fn rows_would_be_blocked_only_for_following_a_needed_one() {
    let w = with_orgs(
        &format!(
            "{FAIRS} CREATE TABLE seats (id int PRIMARY KEY, fair_id int REFERENCES fairs);
             CREATE TABLE bills (id int PRIMARY KEY, org_id int, seat_id int REFERENCES seats);
             CREATE TABLE lines (id int PRIMARY KEY, bill_id int REFERENCES bills);
             INSERT INTO seats VALUES (1, 10); INSERT INTO bills VALUES (1, 1, 1); INSERT INTO lines VALUES (1, 1)"
        ),
        &[
            rule("fairs", "owned", ""),
            rule("seats", "follows", "parent = 'fair_id'"),
            rule("bills", "object", "retain = '1 year'; holds = 'seat_id'"),
            rule("lines", "follows", "parent = 'bill_id'"),
        ]
        .concat(),
    );
    assert_eq!(planned(&w, "1"), [""; 0]);
    w.sql("INSERT INTO seats VALUES (2, 10), (3, 10), (4, 20)");
    stops_until_accepted(&w, "kept-by-need seats fair_id 2");
    assert_eq!(w.ids("seats"), [4]);
}

#[test]
fn files_are_not_in_the_store() {
    let w = with_orgs(
        "CREATE TABLE memos (id int PRIMARY KEY, org_id int, scan text, copy text);
         INSERT INTO memos SELECT n, 1, 'scans/' || n FROM generate_series(1, 25) n; INSERT INTO memos VALUES (99, 2, 'theirs')",
        &rule("memos", "owned", "files = ['scan', 'copy']"),
    );
    (3..=25).for_each(|n| w.put_file(&format!("scans/{n}")));
    w.put_file("theirs");
    assert_eq!(planned(&w, "1"), [""; 0], "two of 25 are under a tenth");
    w.sql("UPDATE memos SET scan = NULL WHERE id < 3; UPDATE memos SET copy = 'copies/' || id WHERE id < 3");
    stops_until_accepted(&w, "missing-files memos copy 2");
    assert_eq!(w.files(), ["theirs"]);
}

#[test]
fn one_missing_file_in_each_of_two_tables_is_enough() {
    let table = |name: &str| {
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, org_id int, key text); INSERT INTO {name} VALUES (1, 1, '{name}');"
        )
    };
    let w = with_orgs(
        &(table("bills") + &table("memos")),
        &["bills", "memos"].map(|name| rule(name, "owned", "files = 'key'")).concat(),
    );
    w.put_file("unrelated");
    assert_eq!(planned(&w, "1"), ["missing-files bills key 1", "missing-files memos key 1"]);
    w.put_file("bills");
    assert_eq!(planned(&w, "1"), [""; 0]);
}

#[test]
fn a_part_that_a_neighbour_has_too_is_no_crossing() {
    let w = with_orgs(
        "CREATE TABLE blobs (id int PRIMARY KEY); CREATE TABLE uploads (id int PRIMARY KEY, org_id int, blob_id int REFERENCES blobs);
         INSERT INTO blobs VALUES (1); INSERT INTO uploads VALUES (1, 1, 1), (2, 2, 1)",
        &[rule("uploads", "owned", ""), rule("blobs", "part", "of = 'uploads(blob_id)'")].concat(),
    );
    assert_eq!(planned(&w, "1"), [""; 0]);
}

#[test]
fn a_where_under_through_that_no_member_meets_would_leave_every_account() {
    let w = with_orgs(&format!("{PEOPLE} ALTER TABLE members ADD role text DEFAULT 'staff'"), &people_rules());
    w.edit_policy("through = 'members'", "through = { table = 'members', where = \"role = 'Staff'\" }");
    assert_eq!(planned(&w, "1"), ["unmatched-rule users null 2"]);
    assert!(waits(&w).contains("under `through` matches no row of `members`"));
    w.edit_policy("'Staff'", "'staff'");
    w.run_once();
    assert_eq!(w.rows("SELECT email FROM users WHERE email IS NOT NULL ORDER BY id"), ["b", "c"]);
}

fn with_pictures(rows: &str) -> World {
    let schema = format!(
        "CREATE TABLE pets (id serial, org_id int, photo text); INSERT INTO pets (org_id, photo) VALUES {rows}"
    );
    let w = with_orgs(&schema, &rule("pets", "owned", "files = 'photo'"));
    w.rows("SELECT photo FROM pets").iter().for_each(|key| w.put_file(key));
    w
}

#[test]
fn a_stock_picture_that_no_other_row_names_waits_and_the_help_keeps_it() {
    let sized = ["avatars/default-128x128.png", "assets/v2/default@2x.png", "img/defaultAvatar.png"];
    for stock in ["avatars/default.png", "no-photo.jpg", "placeholders/dog.svg"].into_iter().chain(sized) {
        let w = with_pictures(&format!("(1, '{stock}'), (1, '{stock}'), (1, 'rex.png'), (2, 'tom.png')"));
        assert_eq!(planned(&w, "1"), ["stock-file pets photo 2"]);
        let help = waits(&w);
        assert!(!help.contains(stock), "{help}");
        let key = &help[help.find("key = ").unwrap()..help.find("; or, if").unwrap()];
        w.edit_policy("files = 'photo'", &format!("files = {{ {} }}", key.replace("ITS KEY", stock)));
        w.run_once();
        assert_eq!((w.state(1), w.files()), ("done".to_owned(), vec![stock.to_owned(), "tom.png".to_owned()]));
    }
    let w = with_pictures("(1, 'default.png'), (2, 'tom.png')");
    stops_until_accepted(&w, "stock-file pets photo 1");
    assert_eq!(w.files(), ["tom.png"]);
}

#[test]
fn one_that_a_neighbour_keeps_or_that_was_made_for_the_tenant_is_no_doubt() {
    let own = ["pets/7/default.png", "acme/default.png", "blank_form.pdf", "piano.png", "nora.png"];
    let own = [
        own,
        ["logo-no-background.png", "no-parking.jpg", "blank-wall.jpg", "default-17.png", "of_acme/a/default.png"],
    ]
    .concat();
    let w = with_pictures(&format!("(1, 'default.png'), (2, 'default.png'), (1, '{}')", own.join("'), (1, '")));
    w.edit_policy("[tenant]", "[tenant]\ncontainers = ['of_{name}']");
    assert_eq!(planned(&w, "1"), [""; 0]);
    w.split(ACME);
    assert_eq!(w.files(), ["default.png"]);
}
