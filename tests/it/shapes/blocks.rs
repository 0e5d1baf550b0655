//! When blocks expire.

use super::retained::billing;
use super::shape::{ACME, BETA, Shape, rule};

fn dated(column_type: &str, dates: &[&str], keys: &str) -> Shape {
    let rows = dates.iter().zip(1..).map(|(date, id)| format!("INSERT INTO bills VALUES ({id}, 1, {date});"));
    let s = Shape::new(
        &format!(
            "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Pacific/Auckland''', current_database()); END $$;
             CREATE DOMAIN day AS date;
             CREATE TABLE bills (id int PRIMARY KEY, org_id int, at {column_type}); {}",
            rows.collect::<String>()
        ),
        &rule("bills", "object", &format!("date = 'at'; retain = '5 years'; {keys}")),
    );
    s.leave(ACME);
    s
}

#[test]
fn a_time_counts_in_utc_whatever_the_databases_zone() {
    assert_eq!(dated("timestamptz", &["'2090-06-01 10:00+02'"], "").expiries(), ["bills 1|2095-06-01 08:00:00"]);
    assert_eq!(dated("timestamp", &["'2090-06-01 10:00'"], "").expiries(), ["bills 1|2095-06-01 10:00:00"]);
}

#[test]
fn a_date_counts_from_the_end_of_its_day() {
    for column_type in ["date", "day"] {
        let s = dated(column_type, &["'2090-06-01'", "'2090-12-31'"], "");
        assert_eq!(s.expiries(), ["bills 1|2095-06-02 00:00:00", "bills 2|2096-01-01 00:00:00"]);
    }
}

#[test]
fn from_the_years_end_the_count_starts_on_the_next_first_of_january() {
    let expected = ["bills 1|2096-01-01 00:00:00", "bills 2|2097-01-01 00:00:00"];
    assert_eq!(dated("date", &["'2090-12-31'", "'2091-01-01'"], "from = 'year-end'").expiries(), expected);
    assert_eq!(
        dated("timestamptz", &["'2091-01-01 00:30+01'", "'2091-01-01Z'"], "from = 'year-end'").expiries(),
        expected
    );
}

#[test]
fn with_no_date_the_count_starts_at_the_split_and_an_endless_one_never_lapses() {
    let s = dated("date", &["NULL", "'infinity'"], "");
    let from_split = "(expires_at AT TIME ZONE 'UTC') = (blocked_at AT TIME ZONE 'UTC') + interval '5 years'";
    assert_eq!(s.rows(&format!("SELECT object_key FROM offboard.blocks WHERE {from_split}")), ["1"]);
    assert_eq!(s.expiries()[1], "bills 2|9999-12-31 00:00:00");
}

#[test]
fn a_block_is_purged_just_after_its_expiry_and_not_just_before() {
    let s = dated("timestamptz", &["'2090-01-01Z'", "'2090-01-01Z'"], "");
    s.each(|w| w.sql("UPDATE offboard.blocks SET dated_at = '2000-01-01Z', expires_at = now() + CASE object_key WHEN '1' THEN interval '-1 s' ELSE '1 hour' END"));
    s.cleanup();
    assert_eq!(s.vault(), ["bills 2: bills 2"]);
}

#[test]
fn rows_that_join_a_block_move_its_expiry_later_and_never_earlier() {
    let s = Shape::new(
        "CREATE TABLE pets (id int PRIMARY KEY, org_id int, at date);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int, pet_id int REFERENCES pets, at timestamptz);
         INSERT INTO pets VALUES (1, 1, '2080-01-01'), (2, 1, '2080-01-01');
         INSERT INTO visits VALUES (1, 1, 1, '2081-01-01Z'), (2, 2, 1, '2085-01-01Z'), (3, 1, 2, '2081-01-01Z'), (4, 2, 2, '2085-01-01Z')",
        &[rule("pets", "object", "date = 'at'; retain = '5 years'"), rule("visits", "record", "object = 'pet_id'; date = 'at'")].concat(),
    );
    s.leave(ACME);
    assert_eq!(s.vault(), ["pets 1: visits 1", "pets 2: visits 3"]);
    assert_eq!(s.expiries(), ["pets 1|2090-01-01 00:00:00", "pets 2|2090-01-01 00:00:00"]);
    s.sql("UPDATE visits SET at = CASE id WHEN 2 THEN timestamptz '2087-01-01Z' ELSE '2082-01-01Z' END");
    s.leave(BETA);
    assert_eq!(
        s.vault(),
        [
            "pets 1: pets 1",
            "pets 1: visits 1",
            "pets 1: visits 2",
            "pets 2: pets 2",
            "pets 2: visits 3",
            "pets 2: visits 4"
        ]
    );
    assert_eq!(s.expiries(), ["pets 1|2092-01-01 00:00:00", "pets 2|2090-01-01 00:00:00"]);
}

#[test]
fn needed_blocks_take_the_latest_expiry_and_grow_with_retain() {
    let s = billing();
    s.leave(ACME);
    let years = || s.expiries().iter().map(|line| line.replace("-01-01 00:00:00", "")).collect::<Vec<_>>();
    assert_eq!(years(), ["buyers 1|2102", "invoices 1|2100", "invoices 2|2102", "plans 1|2102"]);
    s.each(|w| w.edit_policy("10 years", "12 years"));
    s.cleanup();
    assert_eq!(years(), ["buyers 1|2104", "invoices 1|2102", "invoices 2|2104", "plans 1|2104"]);
    s.each(|w| {
        w.edit_policy("12 years", "1 year");
        w.run(&["approve", "--yes"]).ok();
    });
    s.cleanup();
    assert_eq!(years(), ["buyers 1|2104", "invoices 1|2102", "invoices 2|2104", "plans 1|2104"]);
}

#[test]
fn needed_blocks_outlast_a_legal_hold_on_a_block_that_needs_them() {
    let s = billing();
    s.leave(ACME);
    s.sql(
        "INSERT INTO offboard.legal_holds (block_id, reason, added_by)
         SELECT id, 'a dispute', 'a test' FROM offboard.blocks WHERE object_table = 'invoices' AND object_key = '1'",
    );
    s.each(|w| w.lapse_all());
    s.cleanup();
    assert_eq!(s.blocks(), ["buyers 1", "invoices 1", "plans 1"]);
    s.sql("UPDATE offboard.legal_holds SET lifted_at = now()");
    s.a_century_later();
    assert_eq!([s.count("offboard.needs"), s.count("orgs WHERE id = 1")], [0, 0]);
}

#[test]
fn a_follower_that_could_have_had_another_parent_is_restored_to_the_receiver_too() {
    let schema = "CREATE TABLE projects (id int PRIMARY KEY, org_id int REFERENCES orgs); CREATE TABLE deeds (LIKE projects INCLUDING ALL);
        CREATE TABLE notes (id int PRIMARY KEY, org_id int REFERENCES orgs, project_id int REFERENCES projects, deed_id int REFERENCES deeds);
        INSERT INTO projects VALUES (1, 1); INSERT INTO deeds VALUES (1, 1); INSERT INTO notes VALUES (1, 1, NULL, 1), (2, 1, 1, NULL)";
    let notes = rule("notes", "follows", "parent = ['project_id', 'deed_id']");
    let s =
        Shape::new(schema, &[rule("projects", "owned", ""), rule("deeds", "object", "retain = '1y'"), notes].concat());
    s.leave(ACME);
    s.run(&["blocks", "restore", "deeds", "1", "--to", "2", "--reason", "asked"]).ok();
    assert_eq!(s.rows("SELECT id, org_id FROM notes"), ["1|2"]);
}

#[test]
fn a_restored_total_does_not_count_its_lines_again() {
    let s = Shape::new(
        "CREATE TABLE bills (id int PRIMARY KEY, org_id int, total int, detail json, number text);
         CREATE TABLE lines (id int PRIMARY KEY, bill_id int REFERENCES bills, amount int);
         INSERT INTO bills VALUES (1, 1, 30, '{}', 'old'), (2, 2, 5, '{}', 'theirs');
         INSERT INTO lines VALUES (1, 1, 10), (2, 1, 20), (3, 2, 5);
         CREATE FUNCTION add() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN UPDATE bills SET total = total + NEW.amount WHERE id = NEW.bill_id; RETURN NULL; END $$;
         CREATE TRIGGER add AFTER INSERT ON lines FOR EACH ROW EXECUTE FUNCTION add();
         CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.number := 'new'; RETURN NEW; END $$;
         CREATE TRIGGER number BEFORE INSERT ON bills FOR EACH ROW EXECUTE FUNCTION number()",
        &(rule("bills", "object", "retain = '5y'") + &rule("lines", "follows", "parent = 'bill_id'")),
    );
    s.leave(ACME);
    s.run(&["blocks", "restore", "bills", "1", "--to", "2", "--reason", "asked"]).ok();
    assert_eq!(s.rows("SELECT id, org_id, total, number FROM bills ORDER BY 1"), ["1|2|30|new", "2|2|5|theirs"]);
}
