//! The console in headless Chromium. The screenshots and the printed certificate are left in `target/tmp/console`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::api::Api;
use crate::support::clinic::NORTH;
use crate::support::{Output, Tenant, World, literal};

/// If it ran, it would leave `ran` as the page's only text.
const SCRIPT: &str = "<script>document.body.innerText='ran'</script>";

fn results() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Loads a page with the key as its password, takes a screenshot, and returns the document that the browser made.
fn photograph(api: &Api, path: &str, name: &str, flags: &[String]) -> Output {
    let picture = results().join(format!("{name}.png"));
    let _ = std::fs::remove_file(&picture);
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars", "--no-pdf-header-footer"])
        // It must reach nothing but the daemon.
        .args(["--no-proxy-server", "--disable-background-networking", "--disable-component-update"])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(["--enable-logging=stderr", "--dump-dom", "--window-size=1120,1000"])
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("--screenshot={}", picture.display()))
        .args(flags)
        .arg(format!("{}{path}", api.url.replace("://", &format!("://any:{}@", api.key))));
    // The browser logs whatever the policy made it refuse.
    let page = Output::of(&mut chromium).ok().never_says("Content Security Policy");
    assert!(std::fs::read(picture).unwrap().starts_with(b"\x89PNG"));
    page
}

#[test]
fn a_tenant_named_as_a_script_stays_text_in_a_browser() {
    let w = World::clinic();
    w.sql(&format!("UPDATE clinics SET slug = {0}, trade_name = {0} WHERE slug = 'north'", literal(SCRIPT)));
    let api = w.api();
    api.call(
        "DELETE",
        serde_json::json!({ "tenantId": NORTH.0, "name": SCRIPT, "displayName": SCRIPT, "reason": SCRIPT }),
    )
    .is(200);
    w.wait_for_state(w.request(Tenant(SCRIPT, "\"><img src=x>", "</title>")), "rejected");

    let as_text = SCRIPT.replace('<', "&lt;").replace('>', "&gt;");
    for (path, name) in
        [("/", "script-overview"), ("/requests/1", "script-certificate"), ("/requests/2", "script-rejected")]
    {
        photograph(&api, path, name, &[]).says(&as_text).never_says("<script").never_says("<img");
    }
}

#[test]
fn the_overview_has_its_chart_and_the_certificate_prints_on_one_page() {
    let w = World::clinic();
    // More pets without an owner, last seen over four years, so that their blocks expire in many months.
    w.sql(&format!(
        "INSERT INTO pets (id, clinic_id, name, created_at)
         SELECT n, '{0}', 'Pet ' || n, now() - interval '8 years' FROM generate_series(100, 899) n;
         INSERT INTO reports (id, clinic_id, pet_id, author_id, written_at, body)
         SELECT id, '{0}', id, 12, now() - power(abs(hashint8(id)) % 1000 / 1000.0, 1.4) * interval '1800 days', 'Report'
         FROM pets WHERE id >= 100",
        NORTH.0
    ));
    let api = w.api();
    api.delete(NORTH).is(200);
    w.sql(
        "INSERT INTO offboard.legal_holds (block_id, reason, added_by)
         SELECT id, 'court', 'test' FROM offboard.blocks WHERE object_key ~ '^1[0-2].$'",
    );
    w.cleanup();

    photograph(&api, "/", "overview", &[])
        .says("All is well")
        .says("30 under a legal hold")
        .says("<rect class=\"on-hold\"");
    let paper = results().join("certificate.pdf");
    photograph(&api, "/requests/1", "certificate", &[format!("--print-to-pdf={}", paper.display())])
        .says("Certificate of decommissioning")
        .says("803 blocked");
    let pdf = String::from_utf8_lossy(&std::fs::read(paper).unwrap()).into_owned();
    assert_eq!(pdf.matches("/Type /Page\n").count(), 1);
}
