//! The draft has the links that no foreign key declares.

use super::super::recipes::{DJANGO, RAILS};
use super::{DOCS, FAIRS, ONE, answered, rule, world};
use crate::support::{Tenant, World};

#[test]
fn a_link_is_found_by_its_values_but_never_by_small_numbers_alone() {
    let w = world(
        &[
            FAIRS,
            DOCS,
            "CREATE TABLE box (id uuid PRIMARY KEY, org_id int NOT NULL); INSERT INTO box SELECT md5('box' || id)::uuid, id FROM org;
             CREATE TABLE stamp (id int, about text); INSERT INTO stamp SELECT org_id, id FROM doc;
             CREATE TABLE pin (id int, thing uuid); INSERT INTO pin SELECT org_id, id FROM doc UNION SELECT org_id + 2, id FROM box;
             CREATE TABLE hall (id int PRIMARY KEY, org_id int NOT NULL); INSERT INTO hall VALUES (70010, 1), (70020, 2);
             CREATE TABLE stand (id int, venue_id int); INSERT INTO stand VALUES (1, 70010), (2, 70020);
             CREATE TABLE usage (id int, realm text); INSERT INTO usage SELECT id, slug FROM org;
             
             CREATE TABLE price (id int, amount int, tier_id int); INSERT INTO price VALUES (1, 10, 1), (2, 20, 2);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("stamp"), w.ids("stand"), w.ids("usage")], [[2], [2], [2]]);
    assert_eq!([w.ids("pin"), w.ids("price")], [[2, 4], [1, 2]]);
}

#[test]
fn numbers_that_may_be_one_tables_keys_by_chance_are_asked_about_and_never_drafted() {
    let w = world(
        &[
            FAIRS,
            "CREATE TABLE audit (id int, fair_id int, transaction_id int);
             INSERT INTO audit VALUES (1, 10, 20), (2, 20, 10), (3, NULL, 10);
             CREATE TABLE import (id int, batch_id int); INSERT INTO import VALUES (1, 10), (2, 20);
             CREATE TABLE quiz (org_id int NOT NULL, scores int[]); INSERT INTO quiz VALUES (2, '{10,20}');
             CREATE TABLE sale (id int PRIMARY KEY, org_id int NOT NULL);
             INSERT INTO sale SELECT id, 1 FROM generate_series(19990, 20010) id;
             CREATE TABLE price (id int, cents int); INSERT INTO price VALUES (1, 19999), (2, 20005);",
        ],
        &[],
    );
    let draft = answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout);
    w.set_policy(&draft);
    assert_eq!(w.errors(), "missing-link missing-link missing-link", "{draft}");
    w.run(&["check"]).exits(1).says("perhaps by chance").says("unlinked = [\"transaction_id\"]");
    w.split(ONE);
    assert_eq!([w.ids("audit"), w.ids("import"), w.ids("price")], [[2, 3], [1, 2], [1, 2]]);
    assert_eq!(w.rows("SELECT scores::text FROM quiz"), ["{10,20}"]);
}

#[test]
fn a_tenant_or_a_parent_inside_json_is_found() {
    let w = world(
        &[
            FAIRS,
            DOCS,
            r#"CREATE TABLE job (id int PRIMARY KEY, args jsonb);
               INSERT INTO job VALUES (1, '{"org_id": 1}'), (2, '{"org_id": 2}'), (3, '{"fair": {"id": 10}}'), (4, '{"page": 1}');
               CREATE TABLE task (id int PRIMARY KEY, payload text);
               INSERT INTO task SELECT org_id, json_build_object('args', json_build_array(7, id)) FROM doc;
               CREATE TABLE log (id int PRIMARY KEY, org_id int NOT NULL, data jsonb); INSERT INTO log VALUES (2, 2, '{"fair_id": 10}');"#,
        ],
        &[],
    );
    assert!(!w.accept_draft().contains("log(data"));
    w.split(ONE);
    assert_eq!([w.ids("job"), w.ids("task"), w.ids("log"), w.ids("fair")], [vec![2, 4], vec![2], vec![2], vec![20]]);
}

#[test]
fn a_list_of_ids_loses_those_that_go() {
    let w = world(
        &[
            FAIRS,
            DOCS,
            "CREATE TABLE flag (org_ids int[] NOT NULL, fair_ids jsonb); INSERT INTO flag VALUES ('{1,2}', '[10, 20]');
             ALTER TABLE doc ADD see_also uuid[]; UPDATE doc SET see_also = ARRAY(SELECT id FROM doc) WHERE org_id = 2;",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!(w.rows("SELECT org_ids::text, fair_ids::text FROM flag"), ["{2}|[20]"]);
    assert_eq!(w.rows("SELECT org_id, see_also = ARRAY[id] FROM doc"), ["2|true"]);
}

#[test]
fn the_types_of_rails_and_django_are_read_from_the_rows() {
    let rails = World::new(&[RAILS.schema, RAILS.data].concat(), "");
    rails.rows("SELECT key FROM active_storage_blobs").iter().for_each(|key| rails.put_file(key));
    rails.set_policy(&answered(&rails.run(&["init"]).ok().stdout));
    rails.split(Tenant("1", "one", "Account 1"));
    assert_eq!([rails.ids("active_storage_attachments"), rails.ids("active_storage_blobs")], [[4, 6], [3, 5]]);
    assert_eq!(rails.files(), ["invoice1", "template"]);

    let django = World::unmigrated(&[DJANGO.schema, DJANGO.data].concat(), "");
    let draft = django.run(&["init"]).ok().stdout;
    assert_eq!(rule(&draft, "notes_note"), "parent=object_id role=follows");
    assert!(draft.contains(DJANGO.policy.split_at(DJANGO.policy.rfind("from = ").unwrap()).1), "{draft}");
}

#[test]
fn a_copied_type_is_not_taken_for_several_tables_and_a_tables_name_is() {
    let w = world(
        &[
            FAIRS,
            "ALTER TABLE fair ADD type text DEFAULT 'org';
             CREATE TABLE visit (id int, fair_id int NOT NULL, fair_type text); INSERT INTO visit SELECT org_id, id, type FROM fair;
             CREATE TABLE copy (org_id int NOT NULL, model_type text, model_id int); INSERT INTO copy VALUES (2, 'FAIR', 777);
             CREATE TABLE vote (id int, fair_id int NOT NULL, fair_kind text); INSERT INTO vote SELECT org_id, id, 'open' FROM fair;
             CREATE TABLE audit (id int, table_name text, row_id text);
             INSERT INTO audit VALUES (1, 'fair', '10'), (2, 'fair', '20'), (3, 'org', '1'), (4, 'org', '2');",
        ],
        &[],
    );
    let draft = w.accept_draft();
    assert!(!draft.contains("fair_type") && !draft.contains("fair_kind") && !draft.contains("model_id"), "{draft}");
    w.split(ONE);
    assert_eq!([w.ids("visit"), w.ids("vote"), w.ids("audit")], [vec![2], vec![2], vec![2, 4]]);
}

#[test]
fn a_type_goes_with_its_own_id_and_not_with_every_number_beside_it() {
    let w = world(
        &[
            FAIRS,
            // With a second table that has them, the numbers alone prove nothing.
            "CREATE TABLE stand (id int PRIMARY KEY); INSERT INTO stand VALUES (10), (20);
             CREATE TABLE media (id int, model_type text, model_id int, batch_id int);
             INSERT INTO media VALUES (1, 'Fair', 10, 20), (2, 'Fair', 20, 10);
             CREATE TABLE audit (id int, table_name text, row_id int, transaction_id int);
             INSERT INTO audit VALUES (1, 'fair', 10, 20), (2, 'fair', 20, 10), (3, 'fair', NULL, 10);",
        ],
        &[],
    );
    let draft = w.accept_draft();
    assert!(!draft.contains("(batch_id)") && !draft.contains("(transaction_id)"), "{draft}");
    w.split(ONE);
    assert_eq!([w.ids("media"), w.ids("audit"), w.ids("fair")], [vec![2], vec![2, 3], vec![20]]);
}

#[test]
fn a_parent_is_matched_on_its_whole_key() {
    let w = world(
        &["CREATE TABLE run (id int, at date, org_id int NOT NULL, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
           CREATE TABLE run_all PARTITION OF run DEFAULT; INSERT INTO run VALUES (1, '2020-01-01', 1), (1, '2020-01-02', 2);
           CREATE TABLE step (id int, run_id int NOT NULL, run_at date NOT NULL); INSERT INTO step SELECT org_id, id, at FROM run;
           CREATE TABLE card (org_id int, id int, PRIMARY KEY (org_id, id)); INSERT INTO card VALUES (1, 1), (2, 1);
           CREATE TABLE note (id int, org_id int NOT NULL, card_id int); INSERT INTO note VALUES (1, 1, 1), (2, 2, 1);"],
        &[],
    );
    let draft = w.accept_draft();
    assert!(draft.contains("from = \"note(org_id, card_id)\"\nto = \"card(org_id, id)\""), "{draft}");
    w.split(ONE);
    assert_eq!([w.ids("step"), w.ids("note")], [[2], [2]]);
    assert_eq!(w.rows("SELECT org_id FROM run UNION ALL SELECT org_id FROM card"), ["2", "2"]);
}

#[test]
fn a_name_whose_values_are_no_tenants_keys_is_no_spelling_of_the_tenants_column() {
    let schema = "CREATE TABLE fair (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, tenant_id int);
        CREATE TABLE stall (id int PRIMARY KEY, fair_id int NOT NULL REFERENCES fair, tenant_id int);
        CREATE TABLE event (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, tenant_id int);
        INSERT INTO fair VALUES (10, 1, 701), (20, 2, 702); INSERT INTO stall VALUES (100, 10, 701), (200, 20, 702);";
    let w = world(&[schema], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("fair"), w.ids("stall")], [[20], [200]]);
}
