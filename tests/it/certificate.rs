//! The signed certificate, and the auditors' list of departures.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::outside::hooks::add_hook;
use crate::outside::receiver::Receiver;
use crate::support::backup::{ONE, TWO};
use crate::support::clinic::{NORTH, POLICY};
use crate::support::{Output, Tenant, World, literal, outside};

/// Its JSON, and its page.
fn issue(w: &World, folder: &str) -> (Value, String) {
    w.run(&["certificate", "1", "--to", folder]).ok();
    let json = serde_json::from_str(&w.read(&format!("{folder}/certificate.json"))).unwrap();
    (json, w.read(&format!("{folder}/certificate.html")))
}

#[test]
fn a_stock_tool_verifies_it_and_refuses_an_edit() {
    let w = World::papers();
    w.request(ONE);
    w.run(&["certificate", "1", "--to", "proof"]).exits(1).says("only one that is done");
    w.run_once();
    let (json, html) = issue(&w, "proof");
    assert!(html.contains("Why: a retention period of 6 years."), "{html}");
    assert_eq!(json["html_sha256"], hex::encode(Sha256::digest(html)));
    w.run(&["certificate", "1", "--to", "proof"]).exits(1).says("exists already");

    w.write("signers", &w.run(&["seal", "public"]).ok().stdout);
    w.write("edited", &(w.read("proof/certificate.json") + " "));
    let verify = |file: &str| {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args("-Y verify -f signers -I offboard -n offboard -s proof/certificate.json.sig".split(' '));
        Output::of(keygen.current_dir(w.folder()).stdin(File::open(w.path(file)).unwrap()))
    };
    verify("proof/certificate.json").ok().says(json["signing_key"].as_str().unwrap());
    verify("edited").exits(255);
}

#[test]
fn it_says_what_is_gone_kept_purged_and_restored_as_of_its_date_and_nothing_internal() {
    let w = World::papers();
    w.configure("certificate = { issuer = 'Papers & Co', backups = '35 days' }\nexport.store = 'default'");
    w.edit_policy("retain = '6 years'", "retain = '6 years'\nreason = 'tax law asks for it'");
    w.sql("CREATE TABLE note (id int PRIMARY KEY, org_id int CONSTRAINT inner_link REFERENCES org); INSERT INTO note VALUES (1, 1)");
    w.set_policy(&(w.read("policy.toml") + "\n[[rule]]\ntable = 'note'\nrole = 'owned'"));
    w.sql(
        "INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name, reason, requested_by)
         VALUES ('1', 'one', 'One', 'inner reason', 'inner account')",
    );
    w.run_once();
    let (first, page) = issue(&w, "first");
    let lapse = w.value(
        "SELECT ((finished_at + interval '35 days') AT TIME ZONE 'UTC')::date FROM offboard.decommission_requests",
    );
    let archive = w.all_files().into_iter().find(|key| key.starts_with("offboard-exports/")).unwrap();
    let sum = hex::encode(Sha256::digest(std::fs::read(w.store().join(&archive)).unwrap()));
    for words in
        ["Papers &amp; Co", "departure: 2 records and 1 file.", "tax law asks for it", "The last copy", &lapse, &sum]
    {
        assert!(page.contains(words), "{words} in {page}");
    }
    assert_eq!((&first["export"]["sha256"], &first["purged"]["blocks"]), (&json!(sum), &json!(0)));

    w.run(&["hold", "add", "bill", "4", "--reason", "inner dispute"]).ok();
    w.cleanup();
    w.run(&["blocks", "restore", "bill", "1", "--to", "2", "--reason", "inner request"]).ok();
    let (later, page) = issue(&w, "later");
    assert_eq!((&later["purged"]["blocks"], &later["restored"]["blocks"]), (&json!(1), &json!(1)));
    assert!(page.contains("bill: 1 block with 1 record, kept until the legal hold is lifted."), "{page}");
    assert!(later["search"]["traces"].is_u64() && page.contains("A search for traces"), "{later}");
    for text in [later.to_string(), page.clone()] {
        assert!(!["inner", "private", "_fkey", &archive].iter().any(|words| text.contains(words)), "{text}");
    }

    let shown = w.api().get("/requests/1").is(200).never_says("inner");
    let sentences = later["statements"].as_array().unwrap().iter().flat_map(|it| it["sentences"].as_array().unwrap());
    sentences.map(|it| it.as_str().unwrap().replace('&', "&amp;")).fold(shown, |shown, sentence| {
        assert!(page.contains(&sentence));
        // The daemon may search again meanwhile.
        if sentence.contains("search") { shown } else { shown.says(&sentence) }
    });
}

#[test]
fn it_names_the_successor_the_services_that_confirmed_and_the_copy_for_an_undo() {
    let (w, receiver) = (World::papers(), Receiver::start());
    w.configure("worker.undo = '7 days'");
    add_hook(&w, &receiver, "billing", "when = 'after'");
    add_hook(&w, &receiver, "search", "when = 'final'");
    w.run(&[
        "request",
        "--id",
        "1",
        "--name",
        "one",
        "--display-name",
        "One",
        "--successor",
        "2",
        "--successor-name",
        "two",
    ])
    .ok();
    w.run_once();
    let (first, page) = issue(&w, "first");
    assert!(
        page.contains("remains until") && page.contains("billing confirmed") && !page.contains("search confirmed"),
        "{page}"
    );
    assert_eq!((&first["successor"], &first["final_at"]), (&json!("two"), &Value::Null));

    receiver.answer(503, &[]);
    w.run(&["finalise", "1"]);
    let (unsent, page) = issue(&w, "unsent");
    assert!(page.contains("search has yet to confirm the order to erase"), "{page}");
    assert_eq!(unsent["unconfirmed"], json!(["search"]));

    receiver.answer(200, &[]);
    w.sql("UPDATE offboard.outbox SET due_at = now()");
    w.run_once();
    let page = issue(&w, "later").1;
    assert!(page.contains("The last copy") && page.contains("search confirmed the order to erase"), "{page}");
    assert!(!page.contains("yet to confirm"), "{page}");
}

#[test]
fn a_service_that_was_told_that_the_tenant_stays_has_not_confirmed_its_departure() {
    let (w, receiver) = (World::papers(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'before'");
    add_hook(&w, &receiver, "comeback", "when = 'undone'");
    w.sql("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$");
    w.sql("CREATE TRIGGER refuse BEFORE DELETE ON memo EXECUTE FUNCTION refuse()");
    let request = w.request(ONE);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request), receiver.messages().len()), ("failed".into(), 2));
    w.sql("DROP TRIGGER refuse ON memo");
    w.run(&["retry", "1"]).ok();
    w.finish(request);
    let page = issue(&w, "proof").1;
    assert!(page.contains("billing confirmed") && !page.contains("comeback"), "{page}");
}

#[test]
fn it_counts_and_dates_the_files_that_went_after_the_window_had_closed() {
    let w = World::orgs();
    w.configure("worker.undo = '7 days'");
    w.add_files("notes", outside::ONE, &["t/1/shared"]);
    w.name_file("notes", outside::TEN, "t/1/shared");
    w.name_file("bills", outside::ONE, "");
    w.split(outside::ONE);
    w.lapse_all();
    let page = issue(&w, "first").1;
    assert!(
        page.contains("kept until the departure can no longer be undone") && !page.contains("Deleted since"),
        "{page}"
    );

    w.run(&["finalise", "1"]).ok();
    w.sql("UPDATE offboard.decommission_requests SET final_at = '2001-01-01 12:00'; DELETE FROM notes");
    w.cleanup();
    let (json, page) = issue(&w, "later");
    assert_eq!((w.all_files().len(), &json["deleted_since"]["files"]), (0, &json!(1)));
    assert!(
        page.contains("Deleted since: 1 file") && page.contains("The last copy") && !page.contains("2001-01-"),
        "{page}"
    );
}

#[test]
fn a_purge_that_was_replayed_counts_once() {
    let w = World::papers();
    w.split(ONE);
    let backup = w.dump();
    w.cleanup();
    w.load(&backup);
    w.run(&["certificate", "1", "--to", "proof"]).exits(1).says("offboard replay");
    w.replay();
    assert_eq!(issue(&w, "proof").0["purged"]["blocks"], 2);
}

#[test]
fn the_list_of_leavers_has_each_departure_and_its_text_stays_text() {
    let w = World::papers();
    let (name, title) = ("=1+1", "\t@SUM(A1),\"x\";-2\n<script>");
    w.sql(&format!("UPDATE org SET slug = {}, title = {} WHERE id = 1", literal(name), literal(title)));
    w.split(Tenant("1", name, title));
    w.request(Tenant("3", "wrong", "Three"));
    w.split(TWO);
    let text = w.run(&["status", "--leavers"]).ok().stdout;
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    let starts: Vec<Vec<&str>> = rows.iter().map(|row| row.iter().take(5).collect()).collect();
    assert_eq!(
        starts,
        [["1", "1", "'=1+1", "' @SUM(A1),\"x\";'-2 <script>", "done"], ["3", "2", "two", "Two", "done"]]
    );
    assert!(
        [5, 6, 7, 8, 10, 12].iter().all(|at| chrono::DateTime::parse_from_rfc3339(&rows[0][*at]).is_ok()),
        "{text}"
    );
    assert_eq!((&rows[0][11], &w.run_json(&["status", "--leavers"])[0]["display_name"]), ("3", &json!(title)));
    assert!(!issue(&w, "proof").1.contains("<script"));
}

#[test]
fn it_tells_of_traces_that_the_policy_allows_and_of_wiped_rows_that_were_written_to() {
    let w = World::clinic();
    w.sql("CREATE TABLE mails (id int PRIMARY KEY, rcpt text); INSERT INTO mails VALUES (1, 'user11@example.com')");
    w.set_policy(&format!("{POLICY}\n[[rule]]\ntable = 'mails'\nrole = 'shared'\nreason = 'a log'\nallow = ['trace']"));
    w.split(NORTH);
    w.run(&["verify", NORTH.0]).ok();
    let (_, html) = issue(&w, "first");
    assert!(html.contains("found some, in 1 of the records and files. The issuer has chosen to keep 1"), "{html}");
    assert!(!html.contains("written to again"), "{html}");

    w.sql("UPDATE users SET email = 'back@example.com' WHERE id = 12");
    w.run(&["cleanup"]);
    assert!(issue(&w, "second").1.contains("1 wiped record written to again since"));
}

#[test]
fn it_lists_no_archive_that_was_never_written() {
    let w = World::papers();
    w.split(ONE);
    w.sql("INSERT INTO offboard.exports (key, sealed, request_id, tenant_id, store, expires_at) VALUES ('k', '', 1, '1', 'default', 'tomorrow')");
    assert_eq!(issue(&w, "proof").0["exports_kept_until"], json!([]));
}

#[test]
fn it_counts_the_shared_rows_that_name_the_tenant_or_says_that_it_could_not() {
    let w = World::papers();
    w.sql("CREATE TABLE payouts (org_id int); INSERT INTO payouts VALUES (1), (1), (2)");
    w.set_policy(&(w.read("policy.toml") + "\n[[rule]]\ntable = 'payouts'\nrole = 'shared'\nreason = 'inner books'"));
    w.split(ONE);
    let (json, page) = issue(&w, "first");
    assert_eq!(json["shared"], json!({ "payouts": 2 }));
    assert!(page.contains("id (2 of payouts) remain.") && !page.contains("inner"), "{page}");

    w.set_policy("[");
    assert!(issue(&w, "second").1.contains("id could not be counted."));
}
