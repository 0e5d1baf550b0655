//! Triggers that delete other rows than the one that fires them.

use super::shape::{ACME, Shape, fails_whole, rule, with_orgs};
use crate::support::Proxy;

const DOCS: &str =
    "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (1, 1), (2, 1), (3, 2);";

fn deleting(body: &str) -> String {
    format!(
        "CREATE OR REPLACE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN OLD; END $$;
         CREATE OR REPLACE TRIGGER tidies AFTER DELETE ON docs FOR EACH ROW EXECUTE FUNCTION tidy();"
    )
}

/// With a journal and without, the split stops with all of `notes` in place, and goes on once the trigger is mended.
#[track_caller]
fn stops(schema: &str, policy: &str, rows_per_chunk: u32, survivors: &[i64]) {
    for undo in ["0s", "7d"] {
        let schema = format!("{DOCS}{schema};{}", deleting("DELETE FROM notes WHERE about = OLD.id"));
        let w = with_orgs(&schema, policy);
        w.configure(&format!("worker.undo = '{undo}'\nworker.rows_per_transaction = {rows_per_chunk}"));
        let (before, request) = (w.rows("SELECT id FROM notes WHERE about = 1"), w.request(ACME));
        w.run(&["run", "--once"]);
        assert!(w.error(request).contains("(tidies on docs) would delete rows of `notes`"), "{}", w.error(request));
        assert_eq!((w.rows("SELECT id FROM notes WHERE about = 1"), w.ids("docs")[0]), (before, 1));

        w.sql(&deleting("NULL"));
        if w.state(request) == "failed" {
            w.split(ACME);
        } else {
            w.run(&["retry", &request.to_string()]).ok();
            w.run_once();
        }
        assert_eq!([w.ids("docs"), w.ids("notes")], [&[3], survivors]);
    }
}

#[test]
fn a_trigger_may_not_delete_a_neighbours_row() {
    for key in ["PRIMARY KEY", ""] {
        let notes = format!(
            "CREATE TABLE notes (id int {key}, org_id int, about int); INSERT INTO notes VALUES (1, 2, 1), (2, 2, 3)"
        );
        stops(&notes, &[rule("docs", "owned", ""), rule("notes", "owned", "")].concat(), 20_000, &[1, 2]);
    }
}

#[test]
fn nor_one_that_has_moved_with_its_customer() {
    let notes = "CREATE TABLE clients (id int PRIMARY KEY, org_id int); INSERT INTO clients VALUES (1, 1);
        CREATE TABLE notes (id int PRIMARY KEY, client_id int REFERENCES clients, about int); INSERT INTO notes VALUES (1, 1, 1)";
    let rules =
        [rule("docs", "owned", ""), rule("clients", "customer", ""), rule("notes", "follows", "parent = 'client_id'")];
    for rows_per_chunk in [1, 20_000] {
        stops(notes, &rules.concat(), rows_per_chunk, &[1]);
    }
}

#[test]
fn nor_one_that_a_later_chunk_blocks() {
    let notes = "CREATE TABLE fees (id int PRIMARY KEY, org_id int); INSERT INTO fees VALUES (1, 1), (2, 2);
        CREATE TABLE notes (id int PRIMARY KEY, org_id int, fee_id int REFERENCES fees, about int);
        INSERT INTO notes VALUES (1, 1, 1, 1), (2, 2, 2, 3)";
    let objects =
        [rule("docs", "object", "retain = '1y'\ntriggers = 'tidies'"), rule("fees", "object", "retain = '5y'")];
    stops(notes, &(objects.concat() + &rule("notes", "follows", "parent = 'fee_id'")), 1, &[2]);
}

#[test]
fn it_may_delete_the_leavers_own_rows_and_shared_ones_while_it_updates_a_neighbours() {
    let schema = format!(
        "{DOCS} CREATE TABLE notes (id int PRIMARY KEY, org_id int, about int, seen int DEFAULT 0);
         CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (1), (3);
         INSERT INTO notes VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (4, NULL, 1); {}",
        deleting(
            "DELETE FROM notes WHERE about = OLD.id; DELETE FROM tags WHERE id = OLD.id;
             UPDATE notes SET seen = seen + 1 WHERE org_id = 2"
        )
    );
    let rules = [rule("docs", "owned", ""), rule("notes", "owned", ""), rule("tags", "shared", "reason = 'ours'")];
    Shape::new(&schema, &rules.concat()).each(|w| {
        w.split(ACME);
        assert_eq!([w.ids("docs"), w.ids("tags")], [[3], [3]]);
        assert_eq!(w.rows("SELECT id, seen FROM notes"), ["3|2"]);
    });
}

#[test]
fn a_tombstone_stays_while_its_trigger_would_delete_a_neighbours_row() {
    let schema = format!(
        "{DOCS} CREATE TABLE notes (id int PRIMARY KEY, org_id int, about int); INSERT INTO notes VALUES (1, 2, 1), (2, 1, 1); {}",
        deleting("DELETE FROM notes WHERE about = OLD.id")
    );
    let w = with_orgs(&schema, &[rule("docs", "staff", ""), rule("notes", "owned", "")].concat());
    w.split(ACME);
    w.cleanup();
    assert_eq!([w.ids("docs"), w.ids("notes")], [vec![1, 3], vec![1]]);
    w.run(&["status", "--tombstones"]).says("a trigger");
}

#[test]
fn nor_may_the_trigger_of_a_detach_or_of_a_move() {
    let schema = "CREATE TABLE files (id int PRIMARY KEY, org_id int); INSERT INTO files VALUES (1, 1);
        CREATE TABLE docs (id int PRIMARY KEY, org_id int, file_id int REFERENCES files); INSERT INTO docs VALUES (1, 1, 1);
        CREATE TABLE notes (id int PRIMARY KEY, org_id int, about int); INSERT INTO notes VALUES (1, 2, 1);";
    for column in ["org_id", "file_id"] {
        let trigger = deleting("DELETE FROM notes WHERE about = OLD.id")
            .replace("AFTER DELETE", &format!("AFTER UPDATE OF {column}"));
        let rules =
            [rule("docs", "customer", "detach = 'file_id'"), rule("files", "owned", ""), rule("notes", "owned", "")];
        for undo in ["0s", "7d"] {
            let w = with_orgs(&format!("{schema}{trigger}"), &rules.concat());
            w.configure(&format!("worker.undo = '{undo}'"));
            assert!(fails_whole(&w, ACME).contains("would delete rows of `notes`"));
        }
    }
}

#[test]
fn nor_a_part_that_a_neighbour_has_too() {
    let schema = format!(
        "{DOCS} CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1);
         ALTER TABLE docs ADD note_id int DEFAULT 1 REFERENCES notes ON DELETE SET NULL; {}",
        deleting("DELETE FROM notes WHERE id = OLD.note_id")
    );
    let w = with_orgs(&schema, &[rule("docs", "owned", ""), rule("notes", "part", "of = 'docs(note_id)'")].concat());
    assert!(fails_whole(&w, ACME).contains("would delete rows of `notes`"));
}

#[test]
fn it_may_delete_what_follows_the_staff_of_a_table_that_has_customers_too() {
    let schema = format!(
        "{DOCS} CREATE TABLE users (id int PRIMARY KEY, org_id int); INSERT INTO users VALUES (1, 1), (2, 1);
         CREATE TABLE views (id int PRIMARY KEY, user_id int REFERENCES users, about int); INSERT INTO views VALUES (1, 1, 1), (2, 2, 9); {}",
        deleting("DELETE FROM views WHERE about = OLD.id")
    );
    let people = [rule("users", "customer", "where = 'id = 2'"), rule("users", "staff", "")];
    let rules = people.concat() + &rule("docs", "owned", "") + &rule("views", "follows", "parent = 'user_id'");
    Shape::new(&schema, &rules).each(|w| {
        w.split(ACME);
        assert_eq!([w.ids("docs"), w.ids("views")], [[3], [2]]);
    });
}

#[test]
fn a_row_that_its_own_tenant_deletes_meanwhile_is_not_blamed_on_the_trigger() {
    let schema = format!(
        "{DOCS} CREATE TABLE jobs (id int PRIMARY KEY, org_id int); INSERT INTO jobs VALUES (1, NULL), (8, 2), (9, 2); {}",
        deleting("DELETE FROM jobs WHERE id = OLD.id")
    );
    let w = with_orgs(&schema, &[rule("docs", "owned", ""), rule("jobs", "owned", "")].concat());
    let (request, proxy) = (w.request(ACME), Proxy::to(&w));
    let mut daemon = proxy.start(&w, &["run", "--once"]);
    let guarding = proxy.reach(&mut daemon, |stop| stop.is_about_to("list the rows of jobs that must stay"));
    w.sql("SELECT FROM jobs WHERE id = 8 FOR UPDATE");
    drop(guarding);
    let removing = proxy.reach(&mut daemon, |stop| stop.is_about_to("remove rows from docs"));
    w.sql("DELETE FROM jobs WHERE id = 8");
    drop(removing);
    proxy.finish(daemon).ok();
    assert_eq!((w.state(request).as_str(), w.ids("docs"), w.ids("jobs")), ("done", vec![3], vec![9]));
}

#[test]
fn the_rows_that_it_deletes_ahead_of_their_chunk_are_counted_and_lose_their_files() {
    for table in ["a_uploads", "z_uploads"] {
        let schema = format!(
            "{DOCS} CREATE TABLE {table} (id int PRIMARY KEY, org_id int, about int, file text);
             INSERT INTO {table} SELECT id, org_id, id, 'f/' || id FROM docs; {}",
            deleting(&format!("DELETE FROM {table} WHERE about = OLD.id"))
        );
        let w = with_orgs(&schema, &[rule("docs", "owned", ""), rule(table, "owned", "files = ['file']")].concat());
        w.configure("worker.rows_per_transaction = 1\nworker.undo = '7d'");
        ["f/1", "f/2", "f/3"].iter().for_each(|key| w.put_file(key));
        let request = w.split(ACME);
        assert_eq!((w.ids(table), w.files()), (vec![3], vec!["f/3".to_owned()]));
        assert_eq!(w.receipt(request)["tables"][table]["deleted"], 2);

        w.run(&["undo", "1", "--reason", "a mistake"]).ok();
        assert_eq!((w.ids(table), w.files().len()), (vec![1, 2, 3], 3));
    }
}
