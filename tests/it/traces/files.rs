//! Marks in the names of files.

use super::{DOC, LEAVER, failing, world};
use crate::shapes::{ACME, rule};
use crate::support::Tenant;

#[test]
fn a_file_with_a_mark_in_its_name_is_a_trace_unless_a_row_names_it_or_it_is_a_neighbours() {
    let w = world(
        "CREATE TABLE scans (id int PRIMARY KEY, org_id int, key text); INSERT INTO scans VALUES (1, 2, 'scans/northwind-dental.pdf')",
        &format!("containers = ['own/{{id}}']{}", rule("scans", "owned", "files = 'key'")),
    );
    let traces = ["orgs/41/logo", "org_41/a", "out/export-ann@first.example.csv", &format!("thumbs/{DOC}_small.jpg")];
    let others =
        ["scans/northwind-dental.pdf", "own/2/northwind-dental.pdf", "orgs/410/logo", "pages/41.html", "acme/a"];
    traces.iter().chain(&others).for_each(|key| w.put_file(key));
    w.split(LEAVER);
    w.run(&["verify", LEAVER.0]).exits(1).says("`containers`").says("another tenant's container").never_says(DOC);
    assert_eq!(failing(&w, LEAVER), ["store default 2", "store default org_{id} 1", "store default orgs/{id} 1"]);
    assert_eq!(w.files().len(), traces.len() + others.len());

    w.split(ACME);
    assert_eq!(failing(&w, ACME), ["store default {name} 1"]);
    w.edit_policy("containers", "allow = ['trace']\ncontainers");
    assert_eq!(failing(&w, LEAVER), [""; 0]);
}

#[test]
fn the_container_that_verify_gives_has_the_cleanup_delete_the_files() {
    let w = world("", "");
    ["media/orgs/41/a/b", "media/orgs/2/a"].iter().for_each(|key| w.put_file(key));
    w.split(LEAVER);
    w.run(&["verify", LEAVER.0]).exits(1).says(r#"add "media/orgs/{id}" to `containers`"#);
    w.edit_policy("system =", "containers = ['media/orgs/{id}']\nsystem =");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    assert_eq!((w.files(), failing(&w, LEAVER).len()), (vec!["media/orgs/2/a".to_owned()], 0));
}

#[test]
fn a_file_that_an_unlisted_column_names_is_a_trace_under_any_folders() {
    let drawn = "0f8e3c6a9b1d4e7f8a2c5b6d7e9f0a1b.png";
    let schema = format!(
        "CREATE TABLE forms (id int PRIMARY KEY, org_id int, paper text);
         INSERT INTO forms VALUES (5, 41, 'My CV 2026.pdf'), (6, 41, '{drawn}'), (7, 41, 'letter.pdf'), (8, 2, 'letter.pdf')"
    );
    let w = world(&schema, &rule("forms", "owned", ""));
    let keys =
        ["priv/forms/5/My CV 2026.pdf", &format!("flat/{drawn}"), "priv/forms/8/letter.pdf", "forms/15/My CV 2026.pdf"];
    keys.iter().for_each(|key| w.put_file(key));
    w.split(LEAVER);
    w.run(&["verify", LEAVER.0]).exits(1).says("files named in forms.paper").says("`files`").never_says("My CV");
    assert_eq!(failing(&w, LEAVER), ["store default 2"]);
}

#[test]
fn so_is_a_thumbnail_of_a_listed_one_and_one_that_a_text_mentions() {
    let schema = r#"CREATE TABLE posts (id int PRIMARY KEY, org_id int, photo text, body text, doc jsonb);
        INSERT INTO posts VALUES (1, 41, 'photos/ann.jpg', repeat('word ', 200) || '<img src="/media/up/03/01/team-day.png">
                <img src="/media/static/logotype.png"><img src="/media/v2/stylesheet.png">', NULL),
            (2, 41, NULL, NULL, '{"src": "https://cdn.example/0f8e3c6a9b1d4e7f8a2c5b6d7e9f0a1b.webp"}'),
            (3, 2, 'photos/bob.jpg', NULL, NULL);
        INSERT INTO log (line) VALUES ('photos/ann.jpg'), ('photos/bob.jpg')"#;
    let w = world(schema, &rule("posts", "owned", "files = 'photo'"));
    let traces = ["photos/ann.jpg.50x50.jpg", "up/03/01/team-day.png", "0f8e3c6a9b1d4e7f8a2c5b6d7e9f0a1b.webp"];
    let others =
        ["photos/ann.jpg", "photos/bob.jpg", "photos/bob.jpg.50x50.jpg", "static/logotype.png", "v2/stylesheet.png"];
    traces.iter().chain(&others).for_each(|key| w.put_file(key));
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), ["log.line 1", "store default 3"]);
}

#[test]
fn a_catalogues_file_with_a_common_or_a_listed_name_under_the_same_number_is_none() {
    let schema = "CREATE TABLE forms (id int PRIMARY KEY, org_id int, paper text); CREATE TABLE cards (LIKE forms INCLUDING ALL);
        INSERT INTO forms VALUES (2, 41, 'image.jpg'); INSERT INTO cards VALUES (2, 41, 'thumbnail.jpg')";
    let cards = rule("cards", "owned", "files = { prefix = \"'cards/' || id\" }");
    let w = world(schema, &(rule("forms", "owned", "") + &cards));
    ["breeds/2/image.jpg", "breeds/2/thumbnail.jpg"].iter().for_each(|key| w.put_file(key));
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), [""; 0]);
}

#[test]
fn nor_is_a_file_that_a_remaining_row_mentions_too() {
    let (image, help) = ("2024/05/welcome-banner.png", "help/3/screenshot.png");
    let schema = format!(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int, body text);
         INSERT INTO posts VALUES (1, 41, '<img src=/media/{image}>'), (3, 41, 'screenshot.png');
         INSERT INTO log (line) VALUES ('<img src=/media/{image}> <a href=/{help}>')"
    );
    let w = world(&schema, &rule("posts", "owned", ""));
    [image, help].iter().for_each(|key| w.put_file(key));
    w.split(LEAVER);
    assert_eq!(failing(&w, LEAVER), [""; 0]);
}

#[test]
fn a_folder_that_is_numbered_by_a_removed_row_is_a_trace() {
    let w = world("INSERT INTO fairs VALUES (2024, 41)", "");
    let others = ["fairs/20/plan.png", "fairs/2024/poster.png", "halls/10/plan.png", "fairs/10"];
    others.iter().chain(&["media/fairs/10/plan.png"]).for_each(|key| w.put_file(key));
    w.split(LEAVER);
    w.run(&["verify", LEAVER.0]).exits(1).says("keys from fairs.id").says("`prefix`");
    assert_eq!(failing(&w, LEAVER), ["store default 1"]);
}

#[test]
fn a_folder_that_has_the_tenants_key_by_chance_is_not_offered_as_a_container() {
    let w = world("INSERT INTO users VALUES (41), (2), (3); INSERT INTO members VALUES (41, 41), (3, 2), (2, 3)", "");
    ["users/2/a.png", "users/3/a.png", "users/41/a.png", "users/41/orgs/41/a.png"]
        .iter()
        .for_each(|key| w.put_file(key));
    w.split(LEAVER);
    w.run(&["verify", LEAVER.0]).exits(1).says("`files` in the rule of `users`").never_says("`containers`");
    assert_eq!(failing(&w, LEAVER), ["store default 2"]);

    w.edit_policy("through = 'members'", "through = 'members'\nfiles = { prefix = \"'users/' || id\" }");
    w.run(&["approve", "--yes"]).ok();
    w.split(Tenant("2", "beta", "beta"));
    assert_eq!(w.files(), ["users/2/a.png", "users/41/a.png", "users/41/orgs/41/a.png"]);
}

#[test]
fn a_container_is_advised_only_if_the_files_are_the_tenants() {
    let w = world("", "");
    w.put_file("acme/logo.png");
    w.split(ACME);
    w.run(&["verify", ACME.0])
        .exits(1)
        .says(r#"If they are the tenant's, and only tenants have such folders, add "{name}""#);
}
