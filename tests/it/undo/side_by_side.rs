//! Which steps of an undo are taken at once.

use super::shapes::orgs;
use super::{restorable, undo};
use crate::shapes::shape::ACME;
use crate::support::{Proxy, World};

const DOCS: &str = "CREATE TABLE docs (id int PRIMARY KEY, org_id int);
    INSERT INTO docs SELECT n, 1 + n / 10 FROM generate_series(1, 10) n;";
const OWNED: &str = "{ table = 'docs', role = 'owned' }";

fn split_in_chunks() -> World {
    let w = orgs(DOCS, OWNED).in_chunks_of(1);
    w.split(ACME);
    w
}

#[test]
fn a_step_goes_past_one_of_its_level_that_waits() {
    let w = split_in_chunks();
    let proxy = Proxy::to(&w);
    let mut process = proxy.start(&w, &["undo", "1", "--reason", "a mistake"]);
    let waiting = proxy.reach(&mut process, |stop| stop.is_about_to("put rows of docs back"));
    drop(proxy.reach(&mut process, |_| w.count("docs") > 1));
    drop(waiting);
    proxy.finish(process).ok();
    assert_eq!(w.ids("docs"), (1..=10).collect::<Vec<_>>());
}

#[test]
fn none_does_under_a_trigger_that_sees_the_rows_come_back() {
    let w = split_in_chunks();
    // Only those who are alone have the work lock to themselves.
    w.sql(
        "CREATE FUNCTION alone() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM nextval('company') FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory' AND objid = 1 AND mode = 'ShareLock';
             RETURN NULL; END $$;
         CREATE SEQUENCE company;
         CREATE TRIGGER alone AFTER INSERT ON docs FOR EACH ROW EXECUTE FUNCTION alone()",
    );
    undo(&w, 1).ok();
    assert_eq!((w.count("docs"), w.value("SELECT is_called FROM company")), (10, "false".to_owned()));
}

#[test]
fn nor_where_two_chunks_have_changed_one_value() {
    let schema = "CREATE TABLE lists (id int PRIMARY KEY, org_id int, doc_ids int[]);
                  INSERT INTO lists VALUES (1, 2, '{3, 10, 1, 9, 2, 8, 4, 7, 5, 6}')";
    let rules = format!(
        "{OWNED}, {{ table = 'lists', role = 'owned', detach = ['doc_ids'] }}]\n\
         reference = [{{ from = 'lists(doc_ids)', to = 'docs(id)' }}"
    );
    let w = orgs(&format!("{DOCS}{schema}"), &rules).in_chunks_of(1);
    let before = restorable(&w);
    w.split(ACME);
    assert_eq!(w.count("offboard.journal WHERE level IS NOT NULL"), 0);
    undo(&w, 1).ok();
    restorable(&w).assert_same(&before);
}
