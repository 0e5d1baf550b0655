//! The cleanup's search, and the life of marks.

use super::{LEAVER, failing, problems, shared, world};
use crate::shapes::{ACME, reference, rule};
use crate::support::World;

fn with_marks(w: &World) -> Vec<String> {
    w.rows("SELECT tenant_id FROM offboard.marks ORDER BY 1")
}

#[test]
fn a_trace_is_a_problem_in_status_and_keeps_the_marks_until_it_is_gone() {
    let w = world("INSERT INTO log (line) VALUES ('ann@first.example')", "");
    w.split(LEAVER);
    w.split(ACME);
    w.cleanup();
    assert!(
        problems(&w).contains("`offboard verify 41`")
            && problems(&w).contains("has left traces")
            && problems(&w).contains("log.line")
    );
    assert_eq!(w.rows("SELECT traces, unread FROM offboard.searches ORDER BY request_id"), ["1|0", "0|0"]);
    assert_eq!(with_marks(&w), ["41"]);

    w.sql("DELETE FROM log");
    w.cleanup();
    assert_eq!((problems(&w).as_str(), with_marks(&w).len()), ("[]", 0));

    // The request still has the tenant's key and names.
    w.sql("INSERT INTO log (line) VALUES ('ann@first.example'), ('northwind-dental')");
    w.run(&["verify", LEAVER.0]).exits(1).says("only its key and names");
    assert_eq!(failing(&w, LEAVER), ["log.line 1"]);
}

#[test]
fn marks_outlast_the_undo_window_and_are_searched_for_once_more_after_it() {
    let w = world("", "");
    w.configure("worker.undo = '7d'");
    let request = w.split(LEAVER);
    w.cleanup();
    let first = w.value("SELECT searched_at FROM offboard.searches");
    w.sql("INSERT INTO log (line) VALUES ('ann@first.example')");
    w.cleanup();
    assert_eq!((w.value("SELECT searched_at FROM offboard.searches"), with_marks(&w).len()), (first, 1));

    w.sql(&format!("UPDATE offboard.decommission_requests SET final_at = now() WHERE id = {request}"));
    w.cleanup();
    assert!(problems(&w).contains("log.line"));
}

#[test]
fn marks_are_destroyed_after_remember_whatever_was_found() {
    let w = world("INSERT INTO log (line) VALUES ('ann@first.example')", "");
    w.split(LEAVER);
    for (days, marks) in [(89, 1), (91, 0)] {
        w.sql(&format!("UPDATE offboard.departed_tenants SET departed_at = now() - interval '{days} days'"));
        w.cleanup();
        assert_eq!((with_marks(&w).len(), w.value("SELECT traces FROM offboard.searches").as_str()), (marks, "1"));
    }
}

#[test]
fn a_search_that_runs_out_of_time_goes_on_where_it_stopped_and_starts_a_rewritten_table_again() {
    // Over two slices' worth of pages, of which the first and the last row have a trace.
    let w = world(
        "ALTER TABLE log SET (fillfactor = 10), ADD filler numeric[];
         INSERT INTO log (line, filler) SELECT CASE WHEN n IN (1, 4200) THEN 'ann@first.example' END, array_fill(1, '{60}')
         FROM generate_series(1, 4200) n",
        "",
    );
    assert_eq!(w.value("SELECT pg_relation_size('log') / 8192 BETWEEN 4097 AND 6144"), "true");
    w.split(LEAVER);
    w.configure("cleanup.search_budget = '0s'");
    // A slice each night: orgs, docs, fairs, and the first of the log.
    for _ in 0..4 {
        w.cleanup();
    }
    assert_eq!([w.count("offboard.search_progress"), w.count("offboard.searches")], [1, 0]);
    // What was read is not read again.
    w.sql("INSERT INTO fairs VALUES (30, NULL, 'ann@first.example')");
    w.sql("VACUUM FULL log");
    w.cleanup();
    w.configure("cleanup.search_budget = '1h'");
    w.cleanup();
    assert_eq!(w.rows("SELECT traces, places::text FROM offboard.searches"), ["2|{log.line}"]);
    assert_eq!(w.count("offboard.search_progress"), 0);
}

#[test]
fn a_tenant_whose_repeat_split_fails_or_is_in_doubt_is_not_cleared_and_keeps_its_marks() {
    let refusing = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'append only'; END $$;
                    CREATE TRIGGER refuse BEFORE DELETE ON audit FOR EACH ROW EXECUTE FUNCTION refuse()";
    let doubtful = "ALTER TABLE audit ADD about int REFERENCES users DEFAULT 8";
    for (schema, mended) in [
        (refusing, rule("audit", "follows", "parent = 'actor'")),
        (doubtful, rule("audit", "owned", "tenant = 'actor'")),
    ] {
        let w = world(
            &format!(
                "CREATE TABLE audit (id int PRIMARY KEY, actor int, line text);
                 INSERT INTO audit VALUES (1, 7, 'ann@first.example'), (2, 8, 'bob@second.example'); {schema}"
            ),
            &shared("audit"),
        );
        w.edit_policy("through = 'members'", "");
        w.sql("ALTER TABLE users ADD org_id int REFERENCES orgs; UPDATE users SET org_id = CASE id WHEN 7 THEN 41 ELSE 2 END");
        w.split(LEAVER);
        w.split(ACME);
        let mended = mended + &reference("audit(actor)", "users(id)");
        w.edit_policy(&shared("audit"), &mended);
        w.run(&["approve", "policy", "--yes"]).ok();
        w.run(&["cleanup"]).exits(1).says("tenant 41");
        assert_eq!(with_marks(&w), ["41"]);
        assert_eq!(w.rows("SELECT request_id, traces FROM offboard.searches"), ["2|0"]);

        w.edit_policy(&mended, &shared("audit"));
        assert_eq!((failing(&w, LEAVER), w.ids("audit")), (vec!["audit.line 1".to_owned()], vec![1, 2]));
    }
}

#[test]
fn verify_records_no_clean_search_while_rows_are_overdue() {
    let w = world("", "");
    w.split(LEAVER);
    w.sql("CREATE TABLE late (id int PRIMARY KEY, org_id int); INSERT INTO late VALUES (1, 41), (2, 2)");
    w.set_policy(&(w.read("policy.toml") + &rule("late", "owned", "")));
    w.run(&["approve", "policy", "--yes"]);
    let recorded = || w.rows("SELECT traces, places::text FROM offboard.searches");
    w.run(&["hold", "add", "--tenant", LEAVER.0, "--reason", "a dispute"]).ok();
    assert_eq!((failing(&w, LEAVER).len(), recorded().len()), (0, 0));
    w.run(&["hold", "lift", "--tenant", LEAVER.0, "--reason", "settled"]).ok();
    assert_eq!([failing(&w, LEAVER), recorded()], [["late 1"], ["1|{late}"]]);
    w.cleanup();
    assert_eq!((recorded(), w.ids("late")), (vec!["0|{}".to_owned()], vec![2]));
}
