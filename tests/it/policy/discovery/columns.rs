//! Files and secrets are known by their values.

use super::{ONE, TENANT, rule, ruled, world};

const UPLOADS: &str = r#"
    CREATE TABLE memo (org_id int NOT NULL, scan text, link text, sizes text[], meta jsonb, logo text, title text);
    INSERT INTO memo SELECT id, 's/' || id, 'https://cdn.example/media/my%20' || id || '.pdf?v=3', ARRAY[id || '.jpg'],
                            jsonb_build_object('thumb', 't/' || id), 'star', 'notes.txt' FROM org;"#;
const KEYS: &str = "CREATE TABLE login (org_id int NOT NULL, verifier text, config jsonb, body text);
    INSERT INTO login VALUES (1, '$2b$12$' || md5('a'), jsonb_build_object('key', 'whsec_' || md5('b')), 'costs $2 a month');";

#[test]
fn the_draft_has_the_columns_that_name_files_and_not_one_that_only_seems_to() {
    let w = world(&[UPLOADS], &[]);
    ["s/#", "my #.pdf", "#.jpg", "t/#"]
        .iter()
        .flat_map(|key| ["1", "2"].map(|id| key.replace('#', id)))
        .for_each(|key| w.put_file(&key));
    let draft = w.accept_draft();
    assert!(!rule(&draft, "memo").contains("logo") && !rule(&draft, "memo").contains("title"), "{draft}");
    w.split(ONE);
    assert_eq!(w.files(), ["2.jpg", "my 2.pdf", "s/2", "t/2"]);
}

#[test]
fn a_column_of_files_is_an_error_unless_it_is_listed_or_a_container_has_them() {
    let w = world(&[UPLOADS], &[&ruled("memo", "owned", "")]);
    ["s/1", "s/2"].into_iter().for_each(|key| w.put_file(key));
    let lines = w.lines_to_paste("unlisted-files");
    assert_eq!(lines, "files = [\"scan\"]\n");
    let policy = w.read("policy.toml");
    for mended in [format!("{policy}{lines}"), policy.replace("[tenant]", "[tenant]\ncontainers = ['s/{id}']")] {
        w.set_policy(&mended);
        assert_eq!(w.errors(), "");
    }
}

#[test]
fn a_column_that_only_repeats_a_listed_one_is_no_error() {
    let schema = "CREATE TABLE memo (org_id int, scan text, link text); CREATE TABLE log (org_id int, about text);
        INSERT INTO memo VALUES (1, 's/1', 'https://cdn.example/s/1'); INSERT INTO log VALUES (1, 's/1');";
    let w = world(&[schema], &[&ruled("log", "owned", ""), &ruled("memo", "owned", "files = ['scan']")]);
    w.put_file("s/1");
    assert_eq!(w.errors(), "");
}

#[test]
fn paths_that_cannot_be_keys_are_not_drafted_as_keys_and_check_says_how_to_list_them() {
    let schema = "CREATE TABLE card (org_id int NOT NULL, avatar text); INSERT INTO card VALUES (1, '/a/1.png'), (2, '/a/2.png');";
    let w = world(&[schema], &[]);
    let draft = w.accept_draft();
    assert_eq!(rule(&draft, "card"), "role=owned");
    assert!(draft.contains("avatar holds paths or URLs"), "{draft}");

    ["a/1.png", "a/2.png"].into_iter().for_each(|key| w.put_file(key));
    w.set_policy(&format!("{TENANT}{}", ruled("card", "owned", "files = ['avatar']")));
    let entry = r#"{ url = "avatar", base = "/" }"#;
    w.run(&["check"]).says("cannot be keys").says("outbox dismiss").says(entry).never_says("1.png");
    w.edit_policy("'avatar'", entry);
    w.run(&["check"]).ok().never_says("no-files");
    w.split(ONE);
    assert_eq!(w.files(), ["a/2.png"]);
}

#[test]
fn a_secret_is_never_tried_as_a_files_key() {
    let schema = "CREATE TABLE login (org_id int, api_token text); INSERT INTO login VALUES (1, 'ab/cd');";
    let w = world(&[schema], &[&ruled("login", "owned", "")]);
    w.put_file("ab/cd");
    assert_eq!(w.errors(), "");
}

#[test]
fn a_secret_is_known_by_its_form_and_never_shown() {
    let w = world(&[KEYS], &[&ruled("login", "owned", "export = ['config']")]);
    w.run(&["check"]).exits(1).never_says("$2b$");
    assert_eq!(w.lines_to_paste("unlisted-secret"), "secret = [\"verifier\"]\n");
    assert_eq!(rule(&w.accept_draft(), "login"), "role=owned secret=[verifier, config]");
}

#[test]
fn files_in_a_folder_named_after_their_column_and_row_go_with_their_versions() {
    for (table, base) in [("candidates", "uploads/candidate"), ("companies", "company"), ("batches", "uploads/batch")] {
        let schema = format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, org_id int NOT NULL, resume text);
             INSERT INTO {table} VALUES (5, 1, 'cv.pdf'), (50, 2, 'cv.pdf'), (6, 1, NULL);"
        );
        let (w, key) = (world(&[&schema], &[&ruled(table, "owned", "")]), |file| format!("{base}/resume/{file}"));
        ["5/cv.pdf", "5/thumb_cv.png", "50/cv.pdf"].into_iter().for_each(|file| w.put_file(&key(file)));
        assert_eq!(w.errors(), "unlisted-files");
        w.accept_draft();
        w.split(ONE);
        assert_eq!(w.files(), [key("50/cv.pdf")]);
    }
}
