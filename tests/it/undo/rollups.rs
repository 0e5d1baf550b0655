//! Rows that a trigger makes again, after the split has removed them.

use super::shapes::{orgs, round_trips};
use super::triggers::on_insert;
use super::undo;
use crate::shapes::shape::ACME;
use crate::support::World;

/// Each insert and each delete of a document upserts its tenant's row in the table `usage`.
fn counted(usage: &str, key: &str) -> World {
    let schema = format!(
        "CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs, title text);
         CREATE TABLE {usage} ({key}, docs int NOT NULL, label text);
         CREATE FUNCTION roll_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO {usage} AS u (org_id, docs) VALUES (coalesce(NEW.org_id, OLD.org_id), CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END)
             ON CONFLICT (org_id) DO UPDATE SET docs = u.docs + excluded.docs;
             RETURN NULL; END $$;
         CREATE TRIGGER rolls_up AFTER INSERT OR DELETE ON docs FOR EACH ROW EXECUTE FUNCTION roll_up();
         INSERT INTO docs VALUES (1, 1), (2, 1), (3, 1), (4, 2);
         UPDATE {usage} SET label = 'plan ' || org_id"
    );
    orgs(&schema, &format!("{{ table = ['docs', '{usage}'], role = 'owned' }}"))
}

#[test]
fn a_rollup_that_a_delete_upserts_ends_as_it_was_whichever_goes_first() {
    for usage in ["a_usage", "z_usage"] {
        for key in
            ["org_id int PRIMARY KEY REFERENCES orgs", "id serial PRIMARY KEY, org_id int UNIQUE REFERENCES orgs"]
        {
            round_trips(&counted(usage, key));
        }
    }
}

#[test]
fn one_that_has_only_a_serial_number_is_not_doubled() {
    for days in ["a_days", "z_days"] {
        let count = format!(
            "UPDATE {days} SET views = views + 1 WHERE (org_id, day) = (NEW.org_id, NEW.day);
             IF NOT FOUND THEN INSERT INTO {days} (org_id, day, views) VALUES (NEW.org_id, NEW.day, 1); END IF"
        );
        let schema = format!(
            "CREATE TABLE events (id serial PRIMARY KEY, org_id int, day int);
             CREATE TABLE {days} (id serial PRIMARY KEY, org_id int, day int, views int);
             {} INSERT INTO events (org_id, day) VALUES (1, 1), (1, 1), (1, 2), (2, 1)",
            on_insert("events", "AFTER", &count)
        );
        round_trips(&orgs(&schema, &format!("{{ table = ['events', '{days}'], role = 'owned' }}")));
    }
}

#[test]
fn rows_that_only_a_newer_index_sets_against_each_other_are_still_a_conflict() {
    let w = counted("a_usage", "org_id int PRIMARY KEY REFERENCES orgs");
    w.sql("UPDATE docs SET title = 'draft' WHERE org_id = 1");
    let request = w.split(ACME);
    w.sql("CREATE UNIQUE INDEX one_title ON docs (title)");
    let said = undo(&w, request).exits(1).says("another row has taken its value under one_title").text();
    assert!(!said.contains("a_usage"), "{said}");
    assert_eq!((w.ids("docs"), w.rows("SELECT org_id, docs FROM a_usage")), (vec![4], vec!["2|1".to_owned()]));
}
