//! Files that rows name by a URL or in a list, and containers that a slug names.

use std::fs::File;

use super::containers::set_age;
use super::hooks::add_hook;
use super::receiver::Receiver;
use crate::support::outside::{ONE, SCHEMA, TEN, policy};
use crate::support::{Tenant, World, literal};

const URL: &str = "{ url = 'file', base = 'https://cdn.example/up' }";

fn with_slugs(own: &str, neighbours: &str) -> World {
    let slugs = format!(
        "ALTER TABLE orgs ADD slug text; UPDATE orgs SET slug = CASE id WHEN '1' THEN {own} ELSE {neighbours} END"
    );
    World::new(&format!("{SCHEMA}{slugs}"), &policy("['up/{slug}']", "['file']"))
}

#[test]
fn a_url_names_a_file_only_under_its_base_and_a_neighbours_keeps_one_however_it_is_spelt() {
    let w = World::new(SCHEMA, &policy("[]", &format!("[{URL}, {{ url = 'file', base = 'file://' }}]")));
    let own = ["my%20%C3%A9.pdf?v=3#top", "100%.pdf", "%ff%00", "shared%2Epdf"]
        .map(|path| format!("https://cdn.example/up/{path}"));
    let elsewhere =
        ["https://cdn.example.org/up/a", "https://cdn.example/upload/a", "https://cdnxexample/up/a", "/up/a", "a"];
    own.iter().map(String::as_str).chain(elsewhere).for_each(|url| w.name_file("notes", ONE, url));
    w.name_file("notes", ONE, "file://pub/b");
    w.put_file("pub/b");
    w.name_file("notes", TEN, "HTTP://CDN.example/up/shared.pdf?w=100");
    ["my é.pdf", "100%.pdf", "%ff%00", "shared.pdf", "a"].iter().for_each(|key| w.put_file(key));
    w.split(ONE);
    assert_eq!(w.files(), ["a", "shared.pdf"]);
}

#[test]
fn each_file_of_a_list_is_exported_and_then_deleted_or_blocked_and_restored() {
    let columns =
        "ALTER TABLE notes ADD sizes text[], ADD more jsonb; ALTER TABLE bills ADD sizes text[], ADD more jsonb;";
    let w = World::new(&format!("{SCHEMA}{columns}"), &policy("[]", "['sizes', { url = 'more', base = '/media/' }]"));
    w.sql(r#"INSERT INTO notes (org_id, sizes, more) VALUES ('1', '{s,"l, x",NULL,both}', '["/media/m", 7, "//media/n"]'), ('10', '{both,n}', '{}');
             INSERT INTO bills (org_id, sizes, more) VALUES ('1', '{b1,b2}', '"/media/b3"')"#);
    ["s", "l, x", "both", "m", "n", "b1", "b2", "b3"].iter().for_each(|key| w.put_file(key));
    w.run(&["export", "1", "--to", "out.zip"]).ok();
    let mut zip = zip::ZipArchive::new(File::open(w.path("out.zip")).unwrap()).unwrap();
    let manifest: serde_json::Value = serde_json::from_reader(zip.by_name("manifest.json").unwrap()).unwrap();
    assert_eq!(manifest["files"].as_array().unwrap().len(), 7);

    let planned = w.run_json(&["plan", "1"])["files"].clone();
    assert_eq!(w.receipt(w.split(ONE))["files"], planned);
    assert_eq!([w.files(), w.vault_files()], [vec!["both", "n"], vec!["b1", "b2", "b3"]]);
    w.run(&["blocks", "restore", "bills", "1", "--to", "10", "--reason", "asked for"]).ok();
    w.run_once();
    assert_eq!(w.files(), ["b1", "b2", "b3", "both", "n"]);
}

#[test]
fn a_slugs_folder_is_swept_after_the_slug_is_wiped_until_another_tenant_takes_it() {
    let w = with_slugs("'one'", "'one-two'");
    ["up/one/logo", "up/one-two/logo", "up/one.txt"].iter().for_each(|key| w.put_file(key));
    w.split(ONE);
    assert_eq!(w.files(), ["up/one-two/logo", "up/one.txt"]);

    w.put_file("up/one/late");
    set_age(&w, "up/one/late", 48);
    w.run(&["verify", "1"]).exits(1);
    w.cleanup();
    assert_eq!(w.files(), ["up/one-two/logo", "up/one.txt"]);

    w.sql("INSERT INTO orgs VALUES ('2', 'Org 2', 'one')");
    w.put_file("up/one/theirs");
    set_age(&w, "up/one/theirs", 48);
    w.cleanup();
    w.run(&["verify", "1"]).ok();
    assert_eq!(w.files(), ["up/one-two/logo", "up/one.txt", "up/one/theirs"]);

    assert_eq!(w.count("offboard.container_values"), 1);
    w.sql("UPDATE offboard.container_values SET kept_at = now() - interval '91 days'");
    w.cleanup();
    assert_eq!(w.count("offboard.container_values"), 0);
}

#[test]
fn a_slug_that_is_no_folder_of_its_own_touches_nothing() {
    for (own, neighbours) in [("", "two"), ("two/a", "three"), ("..", "two"), ("two", "two"), ("two", "two/a")] {
        let w = with_slugs(&literal(own), &literal(neighbours));
        w.put_file("up/two/a/logo");
        w.split_until_stuck(ONE, "not a folder of its own");
        assert_eq!(w.files(), ["up/two/a/logo"], "{own}");
    }
}

#[test]
fn a_tenant_without_a_slug_has_no_container_and_one_added_afterwards_goes_by_the_requests_names() {
    let w = with_slugs("NULL", "'two'");
    w.sql("UPDATE orgs SET name = 'first' WHERE id = '1'");
    ["up/two/logo", "by/first/logo"].iter().for_each(|key| w.put_file(key));
    w.split(Tenant("1", "first", "first"));
    assert_eq!(w.files(), ["by/first/logo", "up/two/logo"]);
    w.edit_policy("'up/{slug}'", "'up/{slug}', 'by/{name}'");
    w.run(&["cleanup"]).exits(1).says("containers");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    assert_eq!(w.files(), ["up/two/logo"]);
}

#[test]
fn a_folder_that_another_tenant_has_taken_is_never_the_first_ones_again() {
    for leaves in [false, true] {
        let w = with_slugs("'one'", "'ten'");
        w.split(ONE);
        w.sql(
            "UPDATE orgs SET slug = 'one' WHERE id = '10'; INSERT INTO notes (org_id, extra) VALUES ('10', 'theirs')",
        );
        w.put_file("up/one/theirs");
        set_age(&w, "up/one/theirs", 48);
        if leaves {
            w.sql("INSERT INTO bills (org_id, extra) VALUES ('10', 'theirs')");
            w.split_until_stuck(TEN, "may refer to them");
        } else {
            w.cleanup();
            w.sql("UPDATE orgs SET slug = 'renamed' WHERE id = '10'");
        }
        w.run(&["cleanup"]);
        assert_eq!(w.files(), ["up/one/theirs"], "{leaves}");
    }
}

#[test]
fn nor_is_it_while_the_first_one_s_request_waits_for_a_hook() {
    let (w, receiver) = (with_slugs("'one'", "'ten'"), Receiver::start());
    add_hook(&w, &receiver, "left", "when = 'after'");
    receiver.answer(503, &[]);
    w.split_until_stuck(ONE, "503");
    w.sql("UPDATE orgs SET slug = 'one' WHERE id = '10'");
    w.put_file("up/one/theirs");
    set_age(&w, "up/one/theirs", 48);
    w.run(&["cleanup"]);
    w.sql("UPDATE orgs SET slug = 'renamed' WHERE id = '10'");
    w.run(&["cleanup"]);
    assert_eq!(w.files(), ["up/one/theirs"]);
}

#[test]
fn a_prefix_whose_own_part_is_empty_names_nothing() {
    for prefix in ["'thumbs/' || file", "format('thumbs/%s/', file)", "concat_ws('/', 'thumbs', file)"] {
        let w = World::new(SCHEMA, &policy("[]", &format!("[{{ prefix = \"{prefix}\" }}]")));
        w.sql(
            "INSERT INTO bills (org_id, file) VALUES ('1', ''), ('1', 'bill');
               INSERT INTO notes (org_id, file) VALUES ('1', ''), ('1', 'note'), ('10', ''), ('10', 'theirs')",
        );
        ["bill/1", "note/1", "theirs/1", "stock"].iter().for_each(|key| w.put_file(&format!("thumbs/{key}")));
        w.run(&["export", "1", "--to", "out.zip"]).ok().says("2 files");
        w.split(ONE);
        w.cleanup();
        assert_eq!([w.files(), w.vault_files()], [vec!["thumbs/stock", "thumbs/theirs/1"], vec!["thumbs/bill/1"]]);
    }
}

#[test]
fn a_plus_is_a_space_in_a_url_of_s3s() {
    let w = World::new(SCHEMA, &policy("['up/{id}']", "[{ url = 'file', base = 'https://app.s3.amazonaws.com/' }]"));
    w.name_file("bills", ONE, "https://app.s3.amazonaws.com/up/1/March+2026%2B.pdf");
    w.name_file("notes", TEN, "https://app.s3.amazonaws.com/up/1/in+use.png");
    ["up/1/March 2026+.pdf", "up/1/in use.png", "up/1/stray"].iter().for_each(|key| w.put_file(key));
    w.split(ONE);
    assert_eq!([w.files(), w.vault_files()], [["up/1/in use.png"], ["up/1/March 2026+.pdf"]]);
}

#[test]
fn elsewhere_a_url_that_may_mean_a_stray_stops_the_sweep() {
    for (path, key) in [("my+photo.png", "1/my photo.png"), ("scan #2.png", "1/scan #2.png")] {
        let w = World::new(SCHEMA, &policy("['{id}']", &format!("[{URL}]")));
        w.name_file("notes", TEN, &format!("https://cdn.example/up/1/{path}"));
        w.put_file(key);
        w.split_until_stuck(ONE, "notes.file may refer to them");
        assert_eq!(w.files(), [key]);
    }
}

#[test]
fn an_expression_that_gives_a_list_is_refused() {
    let w = World::new(SCHEMA, &policy("[]", "['file']"));
    w.edit_policy("'file'", "{ key = 'ARRAY[file, extra]' }");
    w.run(&["check"]).exits(1).says("give one key");
}
