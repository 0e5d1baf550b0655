//! The console in headless Chromium. The screenshots and the printed certificate are left in `target/tmp/console`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::clinic::{NORTH, SOUTH};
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
    browse(&format!("{}{path}", api.url.replace("://", &format!("://any:{}@", api.key))), name, flags)
}

fn browse(url: &str, name: &str, flags: &[String]) -> Output {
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
        .arg(url);
    // The browser logs whatever the policy made it refuse.
    let page = Output::of(&mut chromium).ok().never_says("Content Security Policy");
    assert!(std::fs::read(picture).unwrap().starts_with(b"\x89PNG"));
    page
}

/// What `measure.js` finds in the page. The console lets no script run, so this is a copy, in a frame that wide.
fn measure(api: &Api, path: &str, name: &str, width: u32) -> Value {
    let style = format!("<style>{}</style>", api.get("/console.css").text);
    let page = api.get(path).text.replace(r#"<link rel="stylesheet" href="/console.css">"#, &style);
    let (page, script) = (page.replace('&', "&amp;").replace('"', "&quot;"), include_str!("measure.js"));
    let frame = format!(r#"<iframe width="{width}" height="980" frameborder="0" srcdoc="{page}"></iframe>"#);
    let file = results().join(format!("{name}-{width}.html"));
    std::fs::write(&file, format!("<!DOCTYPE html><meta charset=utf-8>{frame}<script>{script}</script>")).unwrap();
    let document = browse(&format!("file://{}", file.display()), &format!("{name}-{width}"), &[]).stdout;
    serde_json::from_str(document.rsplit_once("<output>").unwrap().1.split_once("</output>").unwrap().0).unwrap()
}

#[test]
fn pages_fit_a_phone_a_long_name_is_shortened_and_an_override_stays_inside_its_name() {
    let w = World::clinic();
    // The first character would end an isolation that was only inline.
    let (turned, long) = ("\u{2069}\u{202e}North", "W".repeat(5000));
    w.sql(&format!("UPDATE clinics SET trade_name = '{turned}' WHERE slug = 'north'"));
    w.split(Tenant(NORTH.0, NORTH.1, turned));
    w.run(&["hold", "add", "--tenant", SOUTH.0, "--reason", "case 1"]).ok();
    for tenant in [SOUTH, Tenant(SOUTH.0, &long, &long), Tenant(SOUTH.0, "south", turned)] {
        w.request(tenant);
    }
    w.run_once();
    let api = w.api();
    let pages = [
        ("/", "home", 390),
        ("/", "home", 1100),
        ("/requests", "list", 390),
        ("/requests/1", "done", 390),
        ("/requests/2", "held", 390),
        ("/requests/3", "long", 390),
        ("/requests/4", "turned", 1100),
    ];
    for (path, name, width) in pages {
        let found = measure(&api, path, name, width);
        assert_eq!((&found["cutOff"], &found["reversed"]), (&json!([]), &json!([])), "{path} at {width}");
        assert!(found["tallest"].as_f64().unwrap() < 260.0 && found["texts"].as_u64().unwrap() > 10, "{path}: {found}");
    }
}

#[test]
fn a_tenant_named_as_a_script_stays_text_in_a_browser() {
    let w = World::clinic();
    w.sql(&format!("UPDATE clinics SET slug = {0}, trade_name = {0} WHERE slug = 'north'", literal(SCRIPT)));
    let api = w.api();
    api.call("DELETE", json!({ "tenantId": NORTH.0, "name": SCRIPT, "displayName": SCRIPT, "reason": SCRIPT })).is(200);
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
    w.sql("CREATE TABLE payouts AS SELECT id AS clinic_id FROM clinics");
    w.set_policy(&(w.read("policy.toml") + "\n[[rule]]\ntable = 'payouts'\nrole = 'shared'\nreason = 'our books'"));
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
    w.run(&["hold", "add", "--tenant", SOUTH.0, "--reason", "case 1"]).ok();
    api.delete(SOUTH).is(202);
    photograph(&api, "/", "notice", &[]).says("A legal hold keeps back 1 request");
    let paper = results().join("certificate.pdf");
    photograph(&api, "/requests/1", "certificate", &[format!("--print-to-pdf={}", paper.display())])
        .says("Certificate of decommissioning")
        .says("1 of payouts")
        .says("803 blocked");
    let pdf = String::from_utf8_lossy(&std::fs::read(paper).unwrap()).into_owned();
    assert_eq!(pdf.matches("/Type /Page\n").count(), 1);
}
