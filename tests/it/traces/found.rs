//! What a wrong policy leaves in the tables.

use itertools::Itertools;

use super::{DOC, LEAVER, failing, shared, world};
use crate::shapes::{ACME, reference, rule};
use crate::support::{Tenant, World, literal};

#[test]
fn an_address_in_a_shared_log_fails_verify_until_it_is_deleted_or_allowed_and_is_never_shown() {
    let w = world("INSERT INTO log (line) VALUES ('sent to <Ann@First.example>.'), ('sent to bob@second.example')", "");
    w.split(LEAVER);
    let report = w.run(&["verify", LEAVER.0]).exits(1);
    report.says("log.line").says("addresses from users.email").says("allow = [\"trace\"]").never_says("irst.example");
    assert_eq!(failing(&w, LEAVER), ["log.line 1"]);
    assert!(!w.snapshot().without(&["public."]).contains("irst.example"));

    w.edit_policy("table = 'log'", "table = 'log'\nallow = ['trace']");
    w.run(&["verify", LEAVER.0]).ok().says("a trace that the policy allows");
    w.edit_policy("allow = ['trace']", "");
    w.sql("DELETE FROM log WHERE id = 1");
    w.run(&["verify", LEAVER.0]).ok().says("Nothing remains");
}

#[test]
fn each_kind_of_mark_is_found_in_each_type_and_spelling() {
    let (upper, bare) = (DOC.to_uppercase(), DOC.replace('-', ""));
    let cases = [
        ("jsonb", r#"{"org_id": 41}"#),
        ("json", r#"{"job":{"orgId":"41"}}"#),
        ("jsonb", r#"{"args": "{\"current_org_id\": 41}"}"#),
        ("jsonb", r#"{"org": {"id": 41}}"#),
        ("jsonb", r#"{"fair_ids": [20, 10]}"#),
        ("jsonb", r#"[{"_aj_globalid": "gid://app/Fair/10"}]"#),
        ("jsonb", r#"{"subject_type": "Shop::Fair", "subject_id": 10}"#),
        ("json", r#"[{"model": "fairs", "pk": 10}]"#),
        ("text", r#"a:2:{s:4:"page";i:2;s:5:"orgId";i:41;}"#),
        ("text", r#"a:2:{s:4:"tags";a:0:{}s:7:"user_id";s:1:"7";}"#),
        ("json", r#"{"command": "O:1:\"M\":2:{s:5:\"class\";s:15:\"App\\Models\\Fair\";s:2:\"id\";i:10;}"}"#),
        ("text", "org_41_settings"),
        ("text", "orgs.41.plan"),
        ("text", "laravel_cache_org:41:stats"),
        ("text", "feed-user-7"),
        ("text", "Fair#10"),
        ("text", "locked Shop::Fair:10."),
        ("text", "views:fairs:10:count"),
        ("text", "ticket for Zeb Ortiz-Lund"),
        ("jsonb", r#"{"username": "annq"}"#),
        ("json", r#"{"by": "\u00c1nn Quill", "to": "x"}"#),
        ("text", "---\nuser_id: 7\n"),
        ("text", "GET /orgs/41/settings"),
        ("text", "GET /report?a=b&org_id=41&c=d"),
        ("text", "https://northwind-dental.app.example/login"),
        ("text", "Welcome, Northwind Dental!"),
        ("text", "/reset?email=ann%40first.example"),
        ("text", "SMS to +34612345678 failed"),
        ("text", "guest@third.example"),
        ("text", &upper),
        ("text", &bare),
        ("uuid", DOC),
        ("text[]", "{a,ann@first.example}"),
        ("bytea", r"\377\376ANN@FIRST.EXAMPLE\000\303"),
        ("bytea[]", "{ann@first.example}"),
        ("xml", "<org_id>41</org_id>"),
    ];
    let columns = cases.iter().enumerate().map(|(at, (kind, _))| format!("c{at:02} {kind}")).join(", ");
    let values = cases.iter().map(|(_, value)| literal(value)).join(", ");
    let w = world(&format!("CREATE TABLE jobs ({columns}); INSERT INTO jobs VALUES ({values})"), &shared("jobs"));
    w.sql("ALTER TABLE fairs ADD attendee_name text; UPDATE fairs SET attendee_name = 'Zeb Ortiz Lund' WHERE id = 10");
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), (0..cases.len()).map(|at| format!("jobs.c{at:02} 1")).collect_vec());
}

#[test]
fn a_plain_key_is_found_in_a_column_named_like_its_link_or_beside_its_type() {
    let w = world(
        "CREATE TABLE views (\"fairId\" bigint, fair_ids int[], seats int); INSERT INTO views VALUES (10, '{20,10}', 10), (20, '{20}', 41);
         CREATE TABLE versions (item_type text, item_id bigint); INSERT INTO versions VALUES ('Shop::Fair', 10), ('User', 10), ('Org', 41);
         CREATE TABLE audit (table_name text, row_id text); INSERT INTO audit VALUES ('public.fairs', '10'), ('log', '10');
         CREATE TABLE types (id int PRIMARY KEY, app_label text, model text); INSERT INTO types VALUES (1, 'shop', 'stall'), (2, 'other', 'stall');
         CREATE TABLE shop_stall (id int PRIMARY KEY, org_id int); INSERT INTO shop_stall VALUES (5, 41), (6, 2);
         CREATE TABLE admin (content_type_id int REFERENCES types, object_id text); INSERT INTO admin VALUES (1, '5'), (1, '6'), (2, '5');",
        &(["views", "versions", "audit", "types", "admin"].map(shared).concat() + &rule("shop_stall", "owned", "")),
    );
    w.split(LEAVER);
    let expected = ["admin.object_id 1", "audit.row_id 1", "versions.item_id 2", "views.fairId 1", "views.fair_ids 1"];
    assert_eq!(failing(&w, LEAVER), expected);
}

#[test]
fn a_row_of_a_tenant_table_that_leads_to_no_tenant_is_searched_like_a_shared_one() {
    let w = world(
        "CREATE TABLE tags (id int PRIMARY KEY, owner_type text, owner_id int); INSERT INTO tags VALUES (1, 'Fair', 10), (2, 'Fair', 20);
         INSERT INTO fairs VALUES (30, NULL, NULL, 'guest@third.example');",
        &[&rule("tags", "follows", "parent = 'owner_id'"), &reference("tags(owner_id)", "fairs(id)"), "where = \"owner_type = 'fair'\"\n"].concat(),
    );
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), ["fairs.contact 1", "tags.owner_id 1"]);
}

#[test]
fn our_own_record_of_the_tenant_may_name_it_but_not_its_people() {
    let w = world(
        "CREATE TABLE payouts (org_id int, payee text, sent_to text); INSERT INTO payouts VALUES (41, 'Northwind Dental', 'ann@first.example')",
        &shared("payouts"),
    );
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), ["payouts.sent_to 1"]);
}

#[test]
fn a_short_name_counts_under_the_tenants_names_alone_and_each_tenant_has_its_own_traces() {
    let w = world(
        r#"INSERT INTO log (line) VALUES ('the acme of it'), ('{"org": "ACME"}'), ('/orgs/acme/'), ('org=41')"#,
        "",
    );
    w.split(ACME);
    w.split(LEAVER);
    assert_eq!([failing(&w, ACME), failing(&w, LEAVER)], [["log.line 2"], ["log.line 1"]]);
}

#[test]
fn a_rehearsal_foresees_a_trace_and_stores_no_marks() {
    let w = world("", "");
    w.run(&["plan", LEAVER.0, "--rehearse"]).ok();
    w.sql("INSERT INTO log (line) VALUES ('ann@first.example'), ('fair_id=10'), ('fair_id=20')");
    w.run(&["plan", LEAVER.0, "--rehearse"]).exits(1).says("log.line (2 rows)").never_says("first.example");
    assert_eq!((w.ids("fairs"), w.count("offboard.marks")), (vec![10, 20], 0));
}

#[test]
fn a_link_that_spells_its_target_otherwise_is_searched_like_any_text() {
    let w = world(
        "CREATE TABLE mails (id int PRIMARY KEY, sent_to text, copies text[]);
         INSERT INTO mails VALUES (1, 'ann@first.example', NULL), (2, 'Ann@First.example', NULL), (3, 'bob@second.example', NULL),
             (4, NULL, '{bob@second.example, ANN@first.example}')",
        &[
            rule("mails", "follows", "parent = 'sent_to'; detach = 'copies'"),
            reference("mails(sent_to)", "users(email)"),
            reference("mails(copies)", "users(email)"),
        ]
        .concat(),
    );
    w.split(LEAVER);
    assert_eq!(w.ids("mails"), [2, 3, 4]);
    assert_eq!(failing(&w, LEAVER), ["mails.copies 1", "mails.sent_to 1"]);
}

#[test]
fn a_uuid_in_capitals_names_its_tenant_and_text_that_names_none_is_no_live_tenants() {
    let [leaver, neighbour] = [DOC, "b1ffcd00-1d1c-4ef8-bb6d-6bb9bd380b22"];
    let w = World::new(
        &format!(
            "CREATE TABLE orgs (id uuid PRIMARY KEY, name text); INSERT INTO orgs VALUES ('{leaver}', 'one'), ('{neighbour}', 'two');
             CREATE TABLE jobs (id int PRIMARY KEY, org_id text, note text);
             INSERT INTO jobs VALUES (1, '{leaver}', NULL), (2, upper('{leaver}'), NULL), (3, replace('{leaver}', '-', ''), NULL),
                 (4, upper('{neighbour}'), 'met {leaver}')"
        ),
        &format!("[tenant]\ntable = 'orgs'\ncolumn = 'org_id'\nname = 'name'\ndisplay_name = 'name'{}", rule("jobs", "owned", "")),
    );
    let leaver = Tenant(leaver, "one", "one");
    w.split(leaver);
    assert_eq!((w.ids("jobs"), failing(&w, leaver)), (vec![3, 4], vec!["jobs.org_id 1".to_owned()]));
}

#[test]
fn an_address_after_a_prefix_of_several_words_is_one() {
    let lines = "('sign-in-otp-ann@first.example'), ('reset_token_ann@first.example'), ('mary-ann@first.example')";
    let w = world(&format!("INSERT INTO log (line) VALUES {lines}"), "");
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), ["log.line 2"]);
}

#[test]
fn a_row_whose_parent_was_deleted_before_its_tenant_left_is_found_by_a_mark() {
    let w = world(
        "CREATE TABLE notes (id int PRIMARY KEY, fair_id int, body text);
         INSERT INTO notes VALUES (1, 10, NULL), (2, 20, NULL), (3, 11, 'ask ann@first.example'), (4, 21, 'ask bob@second.example')",
        &(rule("notes", "follows", "parent = 'fair_id'") + &reference("notes(fair_id)", "fairs(id)")),
    );
    w.split(LEAVER);
    assert_eq!((failing(&w, LEAVER), w.ids("notes")), (vec!["notes.body 1".to_owned()], vec![2, 3, 4]));
}

#[test]
fn an_id_beside_the_tenant_in_a_key_is_a_mark_unless_it_is_plain_or_a_neighbours_too() {
    for (kind, own, common) in
        [("text", "clx3k9f2a0001qz8h7m4n5b6v", "INV-2026-0001"), ("bigint", "7100000000001", "7100000000002")]
    {
        let w = world(
            &format!(
                "CREATE TABLE pages (org_id int REFERENCES orgs, id {kind}, PRIMARY KEY (org_id, id));
                 INSERT INTO pages VALUES (41, '{own}'), (41, '{common}'), (2, '{common}'), (41, '5');
                 CREATE TABLE search AS SELECT id AS page_id FROM pages"
            ),
            &(rule("pages", "owned", "") + &shared("search")),
        );
        w.split(LEAVER);
        assert_eq!(failing(&w, LEAVER), ["search.page_id 1"]);
        assert_eq!(w.rows("SELECT org_id, id::text FROM pages"), [format!("2|{common}")]);
    }
}

#[test]
fn an_address_that_is_an_element_a_json_string_or_after_a_name_is_a_mark_and_one_in_prose_is_not() {
    let w = world(
        r#"CREATE TABLE contacts (id int PRIMARY KEY, org_id int, emails text[], data jsonb, header text);
           INSERT INTO contacts VALUES
               (1, 41, '{yes1@client.example, yes2@client.example, "Al Ng <yes3@client.example>", "ask no1@client.example"}',
                '{"to": ["yes4@client.example", "Al <yes5@client.example>"], "email": "yes6@client.example",
                  "replyTo": "no2@client.example", "note": "ask no3@client.example, or \"no4@client.example\"",
                  "cc": "no5@client.example"}'::jsonb || jsonb_build_object('a', repeat('long ', 100)),
                '"Long, Eve" <yes7@client.example>'),
               (2, 41, NULL, NULL, 'if it fails again then write to <no6@client.example>'),
               (4, 41, NULL, NULL, ' yes8@client.example '),
               (3, 2, NULL, '{"cc": "no5@client.example"}', NULL);
           CREATE TABLE mails AS SELECT 'yes' || n || '@client.example' AS yes, 'no' || n || '@client.example' AS no
           FROM generate_series(1, 8) n"#,
        &(rule("contacts", "owned", "") + &shared("mails")),
    );
    w.split(LEAVER);
    assert_eq!((failing(&w, LEAVER), w.ids("contacts")), (vec!["mails.yes 8".to_owned()], vec![3]));
}

#[test]
fn a_mark_in_a_view_is_a_trace_once_no_table_has_it() {
    let w = world(
        "INSERT INTO log (line) VALUES ('ann@first.example');
         UPDATE fairs SET note = 'ask guest@third.example' WHERE id = 20;
         CREATE TABLE payouts (org_id int); INSERT INTO payouts VALUES (41);
         CREATE MATERIALIZED VIEW lines AS TABLE log;
         CREATE MATERIALIZED VIEW fresh AS SELECT note, p.org_id FROM fairs, payouts p",
        &[shared("payouts"), rule("lines", "view", ""), rule("fresh", "view", "")].concat(),
    );
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), ["log.line 1"]);
    w.sql("DELETE FROM log");
    w.cleanup();
    assert_eq!((failing(&w, LEAVER), w.count("offboard.marks")), (vec!["lines.line 1".to_owned()], 1));
    w.run(&["verify", LEAVER.0]).says("REFRESH MATERIALIZED VIEW");
    w.sql("REFRESH MATERIALIZED VIEW lines");
    w.run(&["verify", LEAVER.0]).ok().says("a view's copy");
}

#[test]
fn a_view_whose_refresh_failed_has_traces() {
    let w = world(
        "CREATE TABLE pins (user_id int REFERENCES users); INSERT INTO pins VALUES (7); SET app.region = 'eu';
         CREATE MATERIALIZED VIEW people AS SELECT email, current_setting('app.region') FROM users",
        &(shared("pins") + &rule("people", "view", "")),
    );
    w.run(&["plan", LEAVER.0, "--rehearse"]).never_says("people.email");
    w.request(LEAVER);
    w.run(&["run", "--once"]);
    assert_eq!(failing(&w, LEAVER), ["people.email 1"]);
}

#[test]
fn what_a_trigger_saves_in_a_wiped_row_is_a_trace_and_what_the_policy_sets_is_not() {
    let w = world(
        "ALTER TABLE users ADD previous text, ADD label text; UPDATE users SET label = 'Former member' WHERE id = 7;
         CREATE TABLE pins (user_id int REFERENCES users); INSERT INTO pins VALUES (7);
         CREATE FUNCTION save() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.email IS DISTINCT FROM OLD.email THEN NEW.previous = 'org_id=41 ' || OLD.email; END IF; RETURN NEW; END $$;
         CREATE TRIGGER save BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION save()",
        &shared("pins"),
    );
    w.edit_policy("through = 'members'", "through = 'members'\nset = { label = \"'Former member'\" }");
    w.split(LEAVER);
    w.cleanup();
    assert_eq!((failing(&w, LEAVER), w.count("offboard.marks")), (vec!["users.previous 1".to_owned()], 1));
    w.sql("UPDATE users SET previous = NULL");
    w.run(&["approve", "tenant:41", "--yes"]).ok();
    assert_eq!(failing(&w, LEAVER), [""; 0]);
    assert_eq!(w.rows("SELECT id, email IS NULL FROM users ORDER BY id"), ["7|true", "8|false"]);
}
