//! Triggers that take old rows for new ones, and raise an error.

use serde_json::json;

use super::shapes::{orgs, round_trips};
use super::triggers::on_insert;
use super::{restorable, undo, undo_skipping};
use crate::shapes::shape::ACME;
use crate::support::World;

fn refusing(table: &str, condition: &str) -> String {
    on_insert(table, "BEFORE", &format!("IF {condition} THEN RAISE 'not %', NEW; END IF"))
}

fn on_update(table: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION in_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER watches BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION in_{table}();"
    )
}

/// Invoices 1 and 3 get the values `closed`, and take no more lines. The third is the neighbour's.
fn invoices(columns: &str, closed: &str, is_closed: &str) -> World {
    let schema = format!(
        "CREATE TYPE stage AS ENUM ('draft', 'closed');
         CREATE TABLE invoices (id int PRIMARY KEY, org_id int REFERENCES orgs, title text DEFAULT 'new', {columns});
         CREATE TABLE lines (id int PRIMARY KEY, org_id int REFERENCES orgs, invoice_id int REFERENCES invoices, amount int);
         CREATE TABLE mails (org_id int, about int);
         INSERT INTO invoices VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'c');
         INSERT INTO lines VALUES (1, 1, 1, 10), (2, 1, 1, 20), (3, 1, 2, 30), (4, 2, 3, 40);
         UPDATE invoices SET {closed} WHERE id <> 2; {}",
        refusing("lines", &format!("(SELECT {is_closed} FROM invoices WHERE id = NEW.invoice_id)"))
    );
    orgs(
        &schema,
        "{ table = ['invoices', 'mails'], role = 'owned' }, { table = 'lines', role = 'owned', crosses = 'invoice_id' }",
    )
}

fn dated_invoices() -> World {
    invoices(
        "status text DEFAULT 'draft', closed_at date",
        "status = 'closed', closed_at = '2020-01-01'",
        "status = 'closed'",
    )
}

#[test]
fn a_closed_invoice_gets_its_lines_back() {
    let tied =
        "status varchar(9) DEFAULT 'draft', closed_at date, CHECK ((status = 'closed') = (closed_at IS NOT NULL))";
    for (columns, closed, is_closed) in [
        (tied, "status = 'closed', closed_at = now()", "status <> 'draft'"),
        ("status stage", "status = 'closed'", "status = 'closed'"),
        ("status varchar(9) CHECK (status IN ('draft', 'closed'))", "status = 'closed'", "status = 'closed'"),
        ("status text CHECK (status IN ('draft', 'closed'))", "status = 'closed'", "status = 'closed'"),
        ("status int DEFAULT 0", "status = 2", "status > 0"),
        ("is_locked bool", "is_locked = true", "is_locked"),
        ("closed_at timestamptz", "closed_at = now()", "closed_at IS NOT NULL"),
    ] {
        let w = invoices(columns, closed, is_closed);
        round_trips(&w);
        assert_eq!(w.receipt(1)["undone"]["written_by_triggers"], json!({}));
    }
}

#[test]
fn it_keeps_its_date_and_its_total_and_no_mail_is_sent() {
    let w = dated_invoices();
    let closes = "IF NEW.status > OLD.status THEN NEW.closed_at = NULL; END IF;
        IF NEW.status < OLD.status THEN NEW.closed_at = now(); INSERT INTO mails VALUES (NEW.org_id, NEW.id); END IF";
    let adds = on_insert("lines", "AFTER", "UPDATE invoices SET total = total + NEW.amount WHERE id = NEW.invoice_id");
    let adds = adds.replace("into_", "add_").replace("reacts", "adds");
    w.sql(&format!("ALTER TABLE invoices ADD total int DEFAULT 30; {adds} {}", on_update("invoices", closes)));
    round_trips(&w);
}

#[test]
fn a_stamp_that_this_renews_is_in_the_receipt() {
    let w = dated_invoices();
    w.sql(&format!("ALTER TABLE invoices ADD touched bool; {}", on_update("invoices", "NEW.touched = true")));
    undo(&w, w.split(ACME)).ok().says("rows written by triggers: 1 in invoices");
    let rows = w.rows("SELECT id, status, touched IS TRUE FROM invoices ORDER BY id");
    assert_eq!(rows, ["1|closed|true", "2|draft|false", "3|closed|false"]);
    assert_eq!(w.ids("lines"), [1, 2, 3, 4]);
}

#[test]
fn one_that_cannot_be_opened_without_a_trace_is_a_conflict() {
    let deferred = on_update("invoices", "INSERT INTO mails VALUES (1, NEW.id)").replace(
        "TRIGGER watches BEFORE UPDATE ON invoices",
        "CONSTRAINT TRIGGER watches AFTER UPDATE ON invoices DEFERRABLE",
    );
    let renames = on_update("invoices", "UPDATE orgs SET name = name || '!' WHERE id = 2");
    let notifies = on_update("invoices", "PERFORM pg_notify('mail', NEW.id::text)");
    let helper = "CREATE FUNCTION send() RETURNS void LANGUAGE sql AS 'NOTIFY mail';";
    let calls = format!("{helper} {}", on_update("invoices", "PERFORM send()"));
    let queues = on_insert("mails", "AFTER", "NOTIFY mail") + &on_update("invoices", "INSERT INTO mails VALUES (1, 1)");
    for trigger in [on_update("invoices", "RAISE 'closed'"), renames, deferred, notifies, calls, queues] {
        let w = dated_invoices();
        let request = w.split(ACME);
        w.sql(&trigger);
        let split = restorable(&w);
        undo(&w, request).exits(1).says("lines      2  a trigger (reacts on lines) refuses it").never_says("(1,1,");
        restorable(&w).assert_same(&split);
        assert_eq!(w.state(request), "done");

        undo_skipping(&w, request).says("skipped: 2 in lines");
        assert_eq!(
            [w.ids("invoices"), w.ids("lines"), w.ids("orgs WHERE name = 'other'")],
            [&[1, 2, 3][..], &[3, 4], &[2]]
        );
    }
}

#[test]
fn a_notice_of_new_invoices_keeps_none_closed() {
    let w = dated_invoices();
    w.sql(&on_insert("invoices", "AFTER", "NOTIFY mail"));
    round_trips(&w);
}

#[test]
fn lines_that_an_open_invoice_takes_together_are_not_tried_one_by_one() {
    let w = dated_invoices();
    w.sql(
        "INSERT INTO lines SELECT n, 1, 2, 0 FROM generate_series(10, 1009) n; UPDATE invoices SET status = 'closed'",
    );
    let request = w.split(ACME);
    w.sql(
        "CREATE SEQUENCE statements;
         CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('statements'); RETURN NULL; END $$;
         CREATE TRIGGER counts AFTER INSERT ON lines EXECUTE FUNCTION count_it()",
    );
    undo(&w, request).ok();
    assert_eq!((w.count("lines"), w.count("statements WHERE last_value < 500")), (1004, 1));
}

#[test]
fn a_neighbours_invoice_is_not_opened() {
    let w = dated_invoices();
    w.sql("UPDATE lines SET invoice_id = 3 WHERE id = 2");
    let version = || w.value("SELECT xmin::text FROM invoices WHERE id = 3");
    let before = version();
    undo_skipping(&w, w.split(ACME)).says("skipped: 1 in lines");
    assert_eq!((w.ids("lines"), version()), (vec![1, 3, 4], before));
}

const IS_OFF: &str = "(SELECT is_off FROM orgs WHERE id = NEW.org_id)";

fn with_flag(w: World) -> World {
    w.sql("ALTER TABLE orgs ADD is_off bool NOT NULL DEFAULT false");
    w.edit_policy("system = '0'", "system = '0', disabled = { column = 'is_off', yes = 'true', no = 'false' }");
    w
}

#[test]
fn a_disabled_tenant_gets_its_rows_back_at_once_or_at_the_commit() {
    let w = with_flag(dated_invoices());
    w.sql(&refusing("invoices", IS_OFF));
    w.sql("CREATE CONSTRAINT TRIGGER later AFTER INSERT ON lines DEFERRABLE FOR EACH ROW EXECUTE FUNCTION into_invoices()");
    round_trips(&w);
    assert_eq!(w.receipt(1)["undone"]["written_by_triggers"], json!({}));
}

#[test]
fn so_it_does_where_a_trigger_watches_the_flag() {
    let w = with_flag(dated_invoices());
    let before = restorable(&w);
    let request = w.split(ACME);
    w.sql(&refusing("invoices", IS_OFF));
    w.sql(&on_update("orgs", "IF NEW.is_off <> OLD.is_off THEN INSERT INTO mails VALUES (1, NEW.is_off::int); END IF"));
    undo(&w, request).ok();
    assert_eq!(w.rows("DELETE FROM mails RETURNING about"), ["0"]);
    restorable(&w).assert_same(&before);
}

#[test]
fn rows_come_in_the_order_that_a_trigger_wants() {
    let schema = format!(
        "CREATE TABLE folders (id int PRIMARY KEY, org_id int, parent_id int REFERENCES folders);
         CREATE TABLE entries (id int PRIMARY KEY, org_id int, amount int);
         INSERT INTO folders VALUES (1, 1, 3), (2, 1, 1), (3, 1, 4), (4, 1, NULL), (5, 2, NULL);
         INSERT INTO entries VALUES (1, 1, -5), (2, 1, 9), (3, 1, -4), (4, 2, 1); {} {}",
        refusing("folders", "NEW.parent_id NOT IN (SELECT id FROM folders)"),
        refusing(
            "entries",
            "NEW.amount + (SELECT coalesce(sum(amount), 0) FROM entries WHERE org_id = NEW.org_id) < 0"
        ),
    );
    let w = orgs(&schema, "{ table = ['folders', 'entries'], role = 'owned' }");
    let before = restorable(&w);
    undo(&w, w.split(ACME)).ok();
    restorable(&w).assert_same(&before);
}

/// Only members can have tasks, which no foreign key says.
fn tasks(members: &str) -> World {
    let schema = format!(
        "CREATE TABLE {members} (org_id int REFERENCES orgs, person int, PRIMARY KEY (org_id, person));
         CREATE TABLE tasks (id int PRIMARY KEY, org_id int REFERENCES orgs, person int);
         INSERT INTO {members} VALUES (1, 7), (1, 8), (2, 9); INSERT INTO tasks VALUES (1, 1, 7), (2, 1, 8), (3, 2, 9); {}",
        refusing("tasks", &format!("(NEW.org_id, NEW.person) NOT IN (SELECT org_id, person FROM {members})"))
    );
    orgs(&schema, &format!("{{ table = ['tasks', '{members}'], role = 'owned' }}"))
}

#[test]
fn a_row_that_a_trigger_looks_for_is_there_whichever_comes_back_first() {
    for members in ["a_members", "z_members"] {
        let w = tasks(members);
        round_trips(&w);
        assert_eq!(w.receipt(1)["undone"]["written_by_triggers"], json!({}));
    }
}

#[test]
fn guards_that_come_one_after_another_are_all_passed() {
    let rules = "{ table = ['z_members', 'projects', 'tasks', 'stocks'], role = 'owned' }, \
                 { table = 'bookings', role = 'follows', parent = 'task_id' }";
    round_trips(&orgs(include_str!("guards.sql"), rules));
}

/// Bookings 1 and 2 lie in the past, where no new one may.
fn bookings(role: &str) -> World {
    let schema = format!(
        "CREATE TABLE bookings (id int PRIMARY KEY, org_id int REFERENCES orgs, day int);
         CREATE TABLE guests (id int PRIMARY KEY, booking_id int NOT NULL REFERENCES bookings);
         INSERT INTO bookings VALUES (1, 1, -1), (2, 1, -1), (3, 1, 1), (4, 2, -1); INSERT INTO guests VALUES (1, 1), (3, 3), (4, 4); {}",
        refusing("bookings", "NEW.day < 0")
    );
    orgs(
        &schema,
        &format!("{{ table = 'bookings', {role} }}, {{ table = 'guests', role = 'follows', parent = 'booking_id' }}"),
    )
}

#[test]
fn what_is_refused_whatever_the_order_is_listed_first_and_its_blocks_stay() {
    let w = bookings("role = 'object', retain = '1y'");
    let request = w.split(ACME);
    let split = restorable(&w);
    undo(&w, request).exits(1).says("2  a trigger (reacts on bookings)").says("guests").says("Nothing was changed");
    restorable(&w).assert_same(&split);

    undo_skipping(&w, request);
    assert_eq!([w.ids("bookings"), w.ids("guests")], [[3, 4], [3, 4]]);
    assert_eq!(w.count("offboard.blocks"), 2);
}

/// The tenant is larger than a transaction, so the refusals lie beyond the rehearsal.
fn stopped_half_way() -> World {
    let w = bookings("role = 'owned'").in_chunks_of(1);
    w.split(ACME);
    w.cleanup();
    undo(&w, 1).exits(1).says("half undone").says("reacts on bookings").says("--skip-conflicts");
    w
}

#[test]
fn a_large_undo_that_a_trigger_stops_is_finished_by_the_daemon_once_that_is_mended() {
    let w = stopped_half_way();
    w.cleanup();
    w.run_once();
    assert!(w.state(1) == "undoing" && w.error(1).contains("bookings"), "{}", w.error(1));

    w.sql("DROP TRIGGER reacts ON bookings");
    w.run_once();
    assert_eq!(w.state(1), "undone");
    restorable(&w).assert_same(&restorable(&bookings("role = 'owned'")));
}

#[test]
fn or_is_carried_on_without_those_rows() {
    let w = stopped_half_way();
    undo(&w, 1).exits(1).says("1  a trigger (reacts on bookings)");
    undo_skipping(&w, 1).says("skipped: 2 in bookings");
    assert_eq!([w.ids("bookings"), w.ids("guests")], [[3, 4], [3, 4]]);
}

#[test]
fn a_broken_trigger_is_no_reason_to_skip_rows() {
    let w = bookings("role = 'owned'");
    let request = w.split(ACME);
    w.sql(&on_insert("guests", "AFTER", "INSERT INTO nowhere VALUES (1)"));
    w.run(&["undo", "1", "--reason", "a mistake", "--skip-conflicts"])
        .exits(1)
        .says("nowhere")
        .says("nothing was changed");
    assert_eq!((w.state(request), w.ids("bookings")), ("done".into(), vec![4]));
}
