//! Round trips through awkward schemas.

use super::{assert_nothing_is_kept, restorable, undo, undo_skipping, undoable};
use crate::support::{Tenant, World};

const ACME: Tenant = Tenant("1", "acme", "acme");

/// Organisation 0 is the system tenant.
pub(super) fn orgs(schema: &str, rules: &str) -> World {
    let orgs = "CREATE TABLE orgs (id int PRIMARY KEY, name text NOT NULL UNIQUE); \
                INSERT INTO orgs VALUES (0, 'system'), (1, 'acme'), (2, 'other');";
    let tenant = "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name', system = '0' }";
    undoable(World::new(&format!("{orgs}{schema}"), &format!("{tenant}\nrule = [{rules}]")))
}

/// In one chunk, and in the smallest.
#[track_caller]
pub(super) fn round_trips(w: &World) {
    let objects = "SELECT oid::text, md5(lo_get(oid)), lomacl::text FROM pg_largeobject_metadata ORDER BY 1";
    let before = (restorable(w), w.rows(objects));
    for rows in [20_000, 1] {
        w.configure(&format!("worker.rows_per_transaction = {rows}"));
        let request = w.split(ACME);
        w.cleanup();
        assert!(restorable(w) != before.0);
        undo(w, request).ok();
        restorable(w).assert_same(&before.0);
        assert_eq!(w.rows(objects), before.1);
        assert_nothing_is_kept(w);
    }
}

#[test]
fn counters_identities_generated_columns_and_odd_values_end_as_they_began() {
    let w = orgs(
        "CREATE TABLE boards (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, org_id int REFERENCES orgs, cards int NOT NULL DEFAULT 0,
             token text, doc json, n float8, list int[], loud text GENERATED ALWAYS AS (upper(token)) STORED UNIQUE);
         CREATE TABLE cards (id int PRIMARY KEY, board_id int NOT NULL REFERENCES boards ON DELETE CASCADE);
         CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             UPDATE boards SET cards = cards + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END WHERE id = coalesce(NEW.board_id, OLD.board_id);
             RETURN NULL; END $$;
         CREATE TRIGGER tally AFTER INSERT OR DELETE ON cards FOR EACH ROW EXECUTE FUNCTION tally();
         INSERT INTO boards (org_id, token, doc, n, list) VALUES (1, E'a\"\\n\\\\é', ' null ', '-0', '[0:1]={1,NULL}'), (2, 'b', '{}', 0.1, '{}');
         INSERT INTO cards VALUES (1, 1), (2, 1), (3, 2)",
        "{ table = 'boards', role = 'object', retain = '1y', secret = 'token' }, \
         { table = 'cards', role = 'follows', parent = 'board_id', triggers = ['tally'] }",
    );
    round_trips(&w);
    assert_eq!(w.receipt(1)["undone"]["written_by_triggers"], serde_json::json!({ "boards": 2 }));
}

#[test]
fn what_a_trigger_gives_each_new_row_is_not_there_twice() {
    round_trips(&orgs(
        "CREATE TABLE settings (org_id int PRIMARY KEY REFERENCES orgs, theme text); INSERT INTO settings VALUES (1, 'dark'), (2, 'dark');
         CREATE FUNCTION furnish() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO settings VALUES (NEW.id, 'light'); RETURN NULL; END $$;
         CREATE TRIGGER furnish AFTER INSERT ON orgs FOR EACH ROW EXECUTE FUNCTION furnish()",
        "{ table = 'settings', role = 'owned' }",
    ));
}

#[test]
fn references_in_lists_and_in_json_come_back_and_a_successor_keeps_its_new_rows() {
    let w = orgs(
        "CREATE TABLE people (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO people VALUES (1, 1);
         CREATE TABLE cars (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES people); INSERT INTO cars VALUES (1, 1, 1);
         CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs, see int[], meta jsonb);
         INSERT INTO docs VALUES (1, 1, '{}', '{}'), (2, 1, '{}', '{}'), (3, 2, '{2,3,1}', '{\"from\": 1, \"n\": 2}')",
        "{ table = 'people', role = 'customer' }, { table = 'cars', role = 'object', owner = 'owner_id', retain = '1y' }, \
         { table = 'docs', role = 'owned', detach = ['see', \"meta->>'from'\"] }",
    );
    let references =
        "reference = [{ from = 'docs(see)', to = 'docs(id)' }, { from = \"docs(meta->>'from')\", to = 'docs(id)' }]";
    w.set_policy(&format!("{}\n{references}", w.read("policy.toml")));
    round_trips(&w);

    let names = ["--name", "acme", "--display-name", "acme", "--successor", "2", "--successor-name", "other"];
    w.run(&[&["request", "--id", "1"][..], &names].concat()).ok();
    w.run_once();
    w.sql("INSERT INTO cars VALUES (2, 2, 1)");
    undo(&w, 3).ok();
    assert_eq!(w.rows("SELECT id, org_id FROM cars ORDER BY 1"), ["1|1", "2|2"]);
}

#[test]
fn an_object_that_the_successor_gave_to_a_customer_of_its_own_stays_with_it() {
    let w = orgs(
        "CREATE TABLE people (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO people VALUES (1, 1), (2, 2);
         CREATE TABLE cars (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES people);
         INSERT INTO cars VALUES (1, 1, 1), (2, 1, 1)",
        "{ table = 'people', role = 'customer' }, { table = 'cars', role = 'object', owner = 'owner_id', retain = '1y' }",
    );
    let names = ["--name", "acme", "--display-name", "acme", "--successor", "2", "--successor-name", "other"];
    w.run(&[&["request", "--id", "1"][..], &names].concat()).ok();
    w.run_once();
    w.sql("UPDATE cars SET owner_id = 2 WHERE id = 2");
    undo(&w, 1).ok().says("1 in cars");
    assert_eq!(w.rows("SELECT id, org_id, owner_id FROM cars ORDER BY 1"), ["1|1|1", "2|2|2"]);
}

#[test]
fn cycles_partitions_and_tables_without_a_key_come_back() {
    round_trips(&orgs(
        "CREATE TABLE hens (id int PRIMARY KEY, org_id int REFERENCES orgs, egg_id int NOT NULL);
         CREATE TABLE eggs (id int PRIMARY KEY, org_id int REFERENCES orgs, hen_id int NOT NULL REFERENCES hens);
         CREATE TABLE people (id int, org_id int REFERENCES orgs, plan text) PARTITION BY LIST (org_id);
         CREATE TABLE people_0 PARTITION OF people FOR VALUES IN (0); CREATE TABLE people_n PARTITION OF people DEFAULT;
         CREATE TABLE events (org_id int REFERENCES orgs, hen_id int REFERENCES hens, what text);
         INSERT INTO hens VALUES (1, 1, 1), (2, 2, 2); INSERT INTO eggs VALUES (1, 1, 1), (2, 2, 2);
         ALTER TABLE hens ADD FOREIGN KEY (egg_id) REFERENCES eggs;
         INSERT INTO people VALUES (1, 1, 'gold'), (1, 1, 'gold'), (1, 0, 'free'), (2, 2, 'gold');
         INSERT INTO events VALUES (1, 1, 'a'), (1, 1, 'a'), (2, 1, 'b'), (2, 1, 'b'), (2, NULL, 'b')",
        "{ table = 'hens', role = 'owned', holds = 'egg_id' }, { table = 'eggs', role = 'owned', holds = 'hen_id' }, \
         { table = 'people', role = 'customer', move = { plan = \"'free'\" } }, { table = 'events', role = 'owned', detach = 'hen_id' }",
    ));
}

const TIED: [&str; 2] = [
    "CREATE TABLE people (org_id int REFERENCES orgs, id int, PRIMARY KEY (org_id, id));
     CREATE TABLE cars (org_id int REFERENCES orgs, id int, owner_id int, PRIMARY KEY (org_id, id), FOREIGN KEY (org_id, owner_id) REFERENCES people);
     INSERT INTO people VALUES (1, 1), (1, 2), (2, 1); INSERT INTO cars VALUES (1, 1, 1), (1, 2, NULL), (1, 3, 2), (2, 1, 1)",
    "{ table = 'people', role = 'customer' }, { table = 'cars', role = 'object', owner = 'owner_id', retain = '1y' }",
];

#[test]
fn rows_whose_keys_have_the_tenant_move_back_together_or_stay_together() {
    let w = orgs(TIED[0], TIED[1]);
    round_trips(&w);

    let request = w.split(ACME);
    w.sql("INSERT INTO cars VALUES (0, 9, 1)");
    undo(&w, request).exits(1).says("stays where it is");
    undo_skipping(&w, request);
    assert_eq!(w.rows("SELECT * FROM cars ORDER BY 1, 2"), ["0|1|1", "0|9|1", "1|2|NULL", "1|3|2", "2|1|1"]);
}

#[test]
fn large_objects_and_references_to_swept_staff_come_back() {
    let w = orgs(
        "CREATE TABLE staff (id int PRIMARY KEY, org_id int REFERENCES orgs, photo oid);
         CREATE TABLE scans (id int PRIMARY KEY, org_id int REFERENCES orgs, content oid, token oid);
         CREATE TABLE notes (id int PRIMARY KEY, org_id int REFERENCES orgs, content oid, seen_by int REFERENCES staff);
         INSERT INTO staff VALUES (1, 1, lo_from_bytea(0, 'face'));
         INSERT INTO scans VALUES (1, 1, lo_from_bytea(0, 'scan'), lo_from_bytea(0, 'secret'));
         INSERT INTO notes VALUES (1, 1, lo_from_bytea(901, 'note'), 1), (2, 2, lo_from_bytea(0, 'theirs'), 1);
         GRANT SELECT ON LARGE OBJECT 901 TO PUBLIC",
        "{ table = 'staff', role = 'staff' }, { table = 'scans', role = 'object', retain = '1y', secret = 'token' }, \
         { table = 'notes', role = 'owned', detach = 'seen_by', crosses = 'seen_by' }",
    );
    round_trips(&w);
    let request = w.split(ACME);
    assert_eq!((w.count("staff"), w.count("pg_largeobject_metadata")), (0, 1));
    w.run(&["finalise", &request.to_string()]).ok();
    assert_eq!(w.count("offboard.large_object_pieces"), 1);
}

#[test]
fn keyless_rows_with_padded_values_move_back_and_are_attached_again() {
    round_trips(&orgs(
        "CREATE TABLE guests (org_id int REFERENCES orgs, code char(4)); INSERT INTO guests VALUES (1, 'a'), (1, 'a'), (2, 'a');
         CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO docs VALUES (1, 1), (2, 2);
         CREATE TABLE pins (org_id int REFERENCES orgs, doc_id int REFERENCES docs ON DELETE SET NULL, code char(4));
         INSERT INTO pins VALUES (2, 1, 'a'), (2, 2, 'a')",
        "{ table = 'guests', role = 'customer' }, { table = ['docs', 'pins'], role = 'owned' }",
    ));
}

#[test]
fn a_customer_whose_tenant_is_in_a_document_moves_back_with_their_changes_to_it() {
    let w = orgs(
        r#"CREATE TABLE notes (org_id int REFERENCES orgs); CREATE TABLE people (id int PRIMARY KEY, meta jsonb);
           INSERT INTO people VALUES (1, '{"org": 1}'), (2, '{"org": "1"}'), (3, '{"org": 1}'), (4, '{"org": 1}'), (5, '{"org": 0}')"#,
        "{ table = 'notes', role = 'owned' }, { table = 'people', role = 'customer', tenant = \"meta->>'org'\" }",
    );
    w.split(ACME);
    w.sql(r#"UPDATE people SET meta = meta || '{"n": 7}' WHERE id < 3; UPDATE people SET meta = '{"org": 2}' WHERE id = 3"#);
    undo(&w, 1).ok();
    assert_eq!(
        w.rows("SELECT meta::text FROM people ORDER BY id"),
        [r#"{"n": 7, "org": 1}"#, r#"{"n": 7, "org": "1"}"#, r#"{"org": 2}"#, r#"{"org": 1}"#, r#"{"org": 0}"#]
    );
}

#[test]
fn an_overlap_and_a_dropped_partition_are_listed_and_can_be_skipped() {
    let w = orgs(
        "CREATE TABLE stays (id int PRIMARY KEY, org_id int REFERENCES orgs, line int, held bool, EXCLUDE USING gist (int4range(line, line + 2) WITH &&) WHERE (held));
         INSERT INTO stays VALUES (1, 1, 10, true), (2, 1, 20, true), (3, 1, 11, false);
         CREATE TABLE hits (id int, org_id int REFERENCES orgs, day int) PARTITION BY RANGE (day);
         CREATE TABLE early PARTITION OF hits FOR VALUES FROM (0) TO (10);
         CREATE TABLE late PARTITION OF hits FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
         CREATE TABLE late_all PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO hits VALUES (1, 1, 5), (2, 1, 15), (3, 2, 15)",
        "{ table = ['stays', 'hits'], role = 'owned' }",
    );
    w.split(ACME);
    w.sql("INSERT INTO stays VALUES (4, 2, 11, true); DROP TABLE early");
    undo(&w, 1).exits(1).says("stays_int4range_excl").says("no partition takes it");
    assert_eq!(w.state(1), "done");
    undo_skipping(&w, 1);
    assert_eq!((w.ids("stays"), w.ids("hits")), (vec![2, 3, 4], vec![2, 3]));
}

#[test]
fn rows_that_a_trigger_alters_on_their_way_back_are_in_the_receipt() {
    let w = orgs(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int REFERENCES orgs, stamp char(5)); INSERT INTO notes VALUES (1, 1, 'old'), (2, 1, 'new');
         CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.stamp := 'new'; RETURN NEW; END $$;
         CREATE TRIGGER stamp BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION stamp()",
        "{ table = 'notes', role = 'owned' }",
    );
    w.split(ACME);
    undo(&w, 1).ok().says("rows written by triggers: 1 in notes");
}

#[test]
fn a_successor_that_has_left_too_is_undone_first() {
    let w = orgs(
        "CREATE TABLE people (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO people VALUES (1, 1), (2, 2)",
        "{ table = 'people', role = 'customer' }",
    );
    let before = restorable(&w);
    let names = ["--name", "acme", "--display-name", "acme", "--successor", "2", "--successor-name", "other"];
    w.run(&[&["request", "--id", "1"][..], &names].concat()).ok();
    w.run_once();
    w.split(Tenant("2", "other", "other"));
    undo(&w, 1).exits(1).says("undo request 2 first");
    undo(&w, 2).ok();
    undo(&w, 1).ok();
    restorable(&w).assert_same(&before);
}

#[test]
fn keyless_rows_move_back_after_a_change_of_type_and_those_that_are_not_found_are_told() {
    let w = orgs(
        "CREATE TABLE guests (org_id int REFERENCES orgs, owes numeric); INSERT INTO guests VALUES (1, 1.5), (1, 2.125), (2, 1.5)",
        "{ table = 'guests', role = 'customer' }",
    );
    let guests = || w.rows("SELECT org_id, owes::text FROM guests ORDER BY 1, 2");
    w.split(ACME);
    w.sql("ALTER TABLE guests ALTER owes TYPE numeric(5,2)");
    undo(&w, 1).ok().never_says("not put back");
    assert_eq!(guests(), ["1|1.50", "1|2.13", "2|1.50"]);

    w.split(ACME);
    w.sql("UPDATE guests SET owes = 3 WHERE owes > 2");
    undo(&w, 2).ok().says("changed or gone since: 1 in guests");

    w.split(ACME);
    w.sql("ALTER TABLE guests ALTER owes TYPE numeric(7,0) USING owes * 100");
    undo(&w, 3).exits(1).says("`owes` has another type");
    undo_skipping(&w, 3);
    assert_eq!(guests(), ["0|150", "0|300", "2|150"]);
}

#[test]
fn a_list_that_a_neighbour_has_edited_gets_its_elements_back() {
    let w = orgs(
        "CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs, see int[]);
         INSERT INTO docs VALUES (1, 1, '{}'), (2, 2, '{1,3}'), (3, 2, '{2,1}'), (4, 2, '{1}'), (5, 2, '{1,2}')",
        "{ table = 'docs', role = 'owned', detach = 'see' }",
    );
    w.set_policy(&format!("{}\nreference = [{{ from = 'docs(see)', to = 'docs(id)' }}]", w.read("policy.toml")));
    w.split(ACME);
    w.sql("UPDATE docs SET see = CASE id WHEN 2 THEN see || 4 WHEN 3 THEN '{}' END WHERE id < 5");
    undo(&w, 1).ok().says("rows that keep a newer value: 3 in docs");
    assert_eq!(w.rows("SELECT see::text FROM docs ORDER BY id"), ["{}", "{3,4,1}", "{1}", "NULL", "{1,2}"]);
}

#[test]
fn a_partitions_own_constraints_and_a_domains_new_check_are_listed_and_can_be_skipped() {
    let w = orgs(
        "CREATE DOMAIN amount AS int; CREATE DOMAIN price AS amount;
         CREATE TABLE hits (id int PRIMARY KEY, org_id int REFERENCES orgs, code text, value price) PARTITION BY RANGE (id);
         CREATE TABLE early (value price, code text, org_id int, id int NOT NULL); CREATE UNIQUE INDEX early_code ON early (code);
         ALTER TABLE hits ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
         CREATE TABLE late PARTITION OF hits DEFAULT PARTITION BY HASH (id);
         CREATE TABLE late_all PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO hits VALUES (1, 1, 'a', 1), (2, 1, 'b', NULL), (3, 1, 'c', -1), (4, 1, 'd', 1), (11, 1, 'a', 1), (12, 2, 'b', 1), (13, 1, 'd', 1)",
        "{ table = 'hits', role = 'owned' }",
    );
    w.split(ACME);
    w.sql(
        "INSERT INTO hits VALUES (5, 2, 'a', 1); ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0);
         ALTER TABLE late_all ADD CONSTRAINT no_d CHECK (code <> 'd')",
    );
    undo(&w, 1).exits(1).says("early_code").says("positive").says("no_d");
    assert_eq!(w.state(1), "done");
    undo_skipping(&w, 1);
    assert_eq!(w.ids("hits"), [2, 4, 5, 11, 12]);
}

#[test]
fn a_bpchar_without_a_length_keeps_its_trailing_spaces() {
    let w = orgs(
        "CREATE TABLE staff (id int PRIMARY KEY, org_id int REFERENCES orgs, code bpchar); INSERT INTO staff VALUES (1, 1, 'a  ');
         CREATE TABLE scans (id int PRIMARY KEY, org_id int REFERENCES orgs, code bpchar); INSERT INTO scans VALUES (1, 1, 'b '), (2, 1, NULL);
         CREATE TABLE guests (org_id int REFERENCES orgs, code bpchar); INSERT INTO guests VALUES (1, 'c ')",
        "{ table = 'staff', role = 'staff' }, { table = 'scans', role = 'object', retain = '1y' }, { table = 'guests', role = 'customer' }",
    );
    round_trips(&w);
    assert_eq!(w.value("SELECT octet_length(code) FROM staff"), "3");
    w.split(ACME);
    w.run(&["blocks", "restore", "scans", "1", "--to", "2", "--reason", "asked"]).ok();
    assert_eq!(w.value("SELECT octet_length(code) FROM scans"), "2");
}

#[test]
fn a_list_gets_no_element_back_that_a_namesake_has_taken() {
    let w = orgs(
        "CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs, see int[]);
         INSERT INTO docs VALUES (1, 1, '{}'), (2, 1, '{}'), (3, 2, '{1,2}'), (4, 2, '{2}')",
        "{ table = 'docs', role = 'owned', detach = 'see' }",
    );
    w.set_policy(&format!("{}\nreference = [{{ from = 'docs(see)', to = 'docs(id)' }}]", w.read("policy.toml")));
    w.split(ACME);
    w.sql("INSERT INTO docs VALUES (1, 2, '{}')");
    undo_skipping(&w, 1).says("refers to");
    assert_eq!(w.rows("SELECT org_id, see::text FROM docs ORDER BY id"), ["2|{}", "1|{}", "2|{}", "2|{2}"]);
}

#[test]
fn moved_rows_whose_tenant_column_has_been_replaced_are_listed() {
    let w = orgs(
        "CREATE TABLE notes (org_id int REFERENCES orgs);
         CREATE TABLE people (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO people VALUES (1, 1), (2, 2)",
        "{ table = 'notes', role = 'owned' }, { table = 'people', role = 'customer' }",
    );
    w.split(ACME);
    w.sql("ALTER TABLE people ADD home int REFERENCES orgs; UPDATE people SET home = org_id; ALTER TABLE people DROP org_id");
    w.edit_policy("role = 'customer'", "role = 'customer', tenant = 'home'");
    undo(&w, 1).exits(1).says("`org_id`, by which its rows are known, is gone");
    undo_skipping(&w, 1);
    assert_eq!(w.rows("SELECT * FROM people ORDER BY id"), ["1|0", "2|2"]);
}

#[test]
fn every_ascii_character_and_keys_of_any_type_come_back() {
    let types = [
        ("uuid", "md5(n::text)::uuid"),
        ("smallint", "n"),
        ("numeric", "n / 4.0"),
        ("char(6)", "n"),
        ("inet", "'10.0.0.0'::inet + n"),
        ("bytea", "int4send(n)"),
        ("timestamptz", "to_timestamp(n + 0.000001)"),
        ("text", "chr(n) || '{\",} '"),
        ("int[]", "ARRAY[n, 0]"),
    ];
    let table = |(at, (sql_type, key)): (usize, &(&str, &str))| {
        format!(
            "CREATE TABLE t{at} (id {sql_type} PRIMARY KEY, org_id int, body text);
             INSERT INTO t{at} SELECT {key}, n, (SELECT string_agg(chr(c), 'é') FROM generate_series(1, 127) c) FROM generate_series(1, 2) n;"
        )
    };
    let names = (0..types.len()).map(|at| format!("'t{at}'")).collect::<Vec<_>>().join(", ");
    let schema: String = types.iter().enumerate().map(table).collect();
    round_trips(&orgs(&schema, &format!("{{ table = [{names}], role = 'owned' }}")));
}
