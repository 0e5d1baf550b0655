//! The console's pages as they are served. `tests/all/console.rs` has them in a browser.

use crate::support::clinic::{NORTH, SOUTH};
use crate::support::{Tenant, World};

#[test]
fn the_console_asks_a_browser_for_a_key_and_only_reads() {
    let w = World::clinic();
    w.split(NORTH);
    let (api, key) = (w.api(), w.create_key(&["viewer", "--read-only"]));
    for path in ["/", "/requests/1"] {
        let refusal = api.send(api.prepare("GET", path)).is(401).says("offboard keys create").never_says("north");
        assert!(refusal.header("www-authenticate").starts_with("Basic "));
        api.send(api.prepare("GET", path).basic_auth("any", Some("guess"))).is(401);
        let page = api.send(api.prepare("GET", path).basic_auth("any", Some(&key))).is(200).says("North Clinic");
        assert!(page.header("content-security-policy").starts_with("default-src 'none'; style-src 'self';"));
        assert_eq!(page.header("cache-control"), "no-store");
        page.never_says("<script").never_says("<form").never_says("//").never_says("style=");
        api.send(api.prepare("POST", path).basic_auth("any", Some(&key))).is(405);
    }
    api.get("/requests/2").is(404);
    api.get("/?before=x").is(400);
}

#[test]
fn the_certificate_says_what_is_kept_until_when_and_shows_none_of_it() {
    let w = World::clinic();
    w.split(NORTH);
    let api = w.api();
    w.wait_for_rows("SELECT outcome FROM offboard.cleanups", &["done"]);
    let expiry =
        w.value("SELECT (expires_at AT TIME ZONE 'UTC')::date FROM offboard.blocks WHERE object_table = 'invoices'");
    let page = api.get("/requests/1").is(200).says("Certificate of decommissioning").says(&expiry);
    let page = page.says("<title>3 blocked</title>").says("containers were not left empty").never_says("legal hold");
    for page in [page, api.get("/").says("January ")] {
        page.never_says("Pet 3").never_says("Report 31").never_says("Vet 2").never_says(".pdf");
    }

    w.sql("INSERT INTO offboard.legal_holds (tenant_id, reason, added_by) SELECT id, 'court', 'test' FROM clinics");
    api.get("/requests/1").says("or longer under a legal hold");
    w.sql("DELETE FROM offboard.legal_holds");
    w.lapse_all();
    w.cleanup();
    api.get("/requests/1").says("No blocks.").never_says(&expiry);
}

#[test]
fn a_request_that_is_not_done_gets_no_certificate_and_dismissed_work_is_owned_up_to() {
    let w = World::clinic();
    std::fs::rename(w.store(), w.path("unmounted")).unwrap();
    w.request(NORTH);
    w.request(Tenant(SOUTH.0, "wrong", SOUTH.2));
    let api = w.api();
    w.wait_for_rows("SELECT count(error) > 0 FROM offboard.outbox WHERE task = 'copy'", &["true"]);
    for path in ["/requests/1", "/requests/2"] {
        api.get(path).is(200).says("not a certificate").never_says("Certificate of");
    }
    api.get("/requests/2").never_says("What is kept");
    api.get("/").says("The outbox is stuck").never_says(".jpg");

    let item = w.value("SELECT min(id) FROM offboard.outbox WHERE task = 'copy' AND error IS NOT NULL");
    w.run(&["outbox", "dismiss", &item, "--reason", "the disk is lost"]).ok();
    api.get("/requests/1").says("Not done: an operator dismissed copy").says("the disk is lost");
}

#[test]
fn requests_are_paged_and_the_chart_counts_what_it_cannot_draw() {
    let w = World::clinic();
    w.split(NORTH);
    w.sql(
        "INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name, state)
         SELECT n, 'n', 'N', 'cancelled' FROM generate_series(2, 26) n;
         UPDATE offboard.blocks SET expires_at = '9999-12-31Z' WHERE object_table = 'pets' AND object_key = '3';
         INSERT INTO offboard.legal_holds (block_id, reason, added_by) SELECT id, 'court', 'test' FROM offboard.blocks",
    );
    let api = w.api();
    let first = api.get("/").is(200).says("/?before=2").never_says("North Clinic");
    first.says("1 block expired earlier").says("1 block will expire in over 15 years");
    api.get("/?before=2").says("North Clinic").never_says("Older requests");
}

#[test]
fn the_certificate_has_the_swept_files_and_the_archive_while_it_is_kept() {
    let w = World::clinic();
    w.configure("export.store = 'default'");
    w.put_file(&crate::support::clinic::key(NORTH, "stray"));
    w.split(NORTH);
    let expiry = w.value("SELECT to_char(expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') FROM offboard.exports");
    let api = w.api();
    let page = api.get("/requests/1").says("1 file deleted from the tenant").says(&format!("to expire at {expiry}"));
    page.says(&format!("until the first cleanup after {expiry}")).never_says("offboard-exports");

    w.sql("UPDATE offboard.exports SET expires_at = now()");
    w.cleanup();
    api.get("/requests/1").says("was written to store default").never_says("until the first cleanup");
}
