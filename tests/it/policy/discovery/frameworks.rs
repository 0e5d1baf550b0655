//! The tables that common libraries bring: roles, logs, media and profiles.

use super::{FAIRS, ONE, PEOPLE, answered, rule, ruled, world};

#[test]
fn a_list_with_global_roles_is_no_membership_unless_someone_has_no_other() {
    let w = world(
        &[
            PEOPLE,
            "CREATE TABLE roles (id int PRIMARY KEY, org_id int REFERENCES org); INSERT INTO roles VALUES (1, 1), (9, NULL);
             CREATE TABLE user_roles (role_id int NOT NULL REFERENCES roles, user_id int NOT NULL REFERENCES users);
             INSERT INTO users VALUES (3, 'third@one.example'); INSERT INTO user_roles VALUES (9, 1), (9, 2), (1, 3);",
        ],
        &[],
    );
    assert_eq!(rule(&w.accept_draft(), "users"), "role=staff through=[memberships, user_roles]");
    w.sql("INSERT INTO memberships VALUES (1, 3)");
    w.accept_draft();
    w.split(ONE);
    assert_eq!(w.rows("SELECT email FROM users WHERE email LIKE '%.example'"), ["second@two.example"]);
}

#[test]
fn a_tenant_in_json_says_more_than_who_wrote_the_row() {
    let audit = ruled("audit", "follows", "parent = 'user_id'");
    let w = world(
        &[r#"CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, email text);
             INSERT INTO users VALUES (1, 1, 'a'), (2, 2, 'b');
             CREATE TABLE audit (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, about text);
             INSERT INTO audit VALUES (1, 1, '{"OrgId": 1}'), (2, 2, '{"OrgId": 2}'), (3, 1, '{}');"#],
        &[&ruled("users", "staff", ""), &audit],
    );
    let (policy, draft) = (w.read("policy.toml"), w.run(&["init", "--tenant-table", "org"]).ok().stdout);
    assert!(draft.contains(r#"parent = ["about->>'OrgId'", "user_id"]"#), "{draft}");
    assert_eq!(w.errors(), "");

    w.sql(r#"INSERT INTO audit VALUES (4, 1, '{"OrgId": 2}')"#);
    let lines = w.lines_to_paste("missing-link");
    let (reference, parent) = lines.split_at(lines.find("parent = ").unwrap());
    w.set_policy(&(policy.replace("parent = 'user_id'", &format!("{parent}crosses = ['user_id']")) + reference));
    assert_eq!(w.errors(), "");
    w.split(ONE);
    assert_eq!(w.ids("audit"), [2, 4]);
}

#[test]
fn the_history_of_a_row_that_was_deleted_long_ago_is_not_taken_for_its_authors() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "CREATE TABLE versions (id int PRIMARY KEY, item_type text NOT NULL, item_id int NOT NULL, whodunnit text);
             INSERT INTO versions VALUES (1, 'Fair', 10, '1'), (2, 'Fair', 20, '2'), (3, 'Fair', 11, '1'), (4, 'Fair', 21, '2');
             CREATE TABLE notes (id int PRIMARY KEY, fair_id int NOT NULL, user_id int REFERENCES users);
             INSERT INTO notes SELECT id, item_id, whodunnit::int FROM versions;",
        ],
        &[],
    );
    w.accept_draft();
    w.request(ONE);
    w.run_once();
    w.run(&["approve"]).says("ownerless-holder").says("`versions`").says("`notes`").says("a live tenant's");
    assert_eq!([w.ids("versions"), w.ids("notes")], [[1, 2, 3, 4], [1, 2, 3, 4]]);
}

#[test]
fn a_tenant_in_json_does_not_take_the_row_of_someone_who_has_no_tie_to_it() {
    let w = world(
        &[
            PEOPLE,
            r#"CREATE TABLE searches (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, params jsonb);
               INSERT INTO users VALUES (3, 'both@example.org'); INSERT INTO memberships VALUES (1, 3), (2, 3);
               INSERT INTO searches VALUES (1, 1, '{"org_id": 1}'), (2, 2, '{"org_id": 2}'), (3, 2, '{"org_id": 1}'), (4, 3, '{"org_id": 1}');"#,
        ],
        &[],
    );
    w.accept_draft();
    w.request(ONE);
    w.run_once();
    w.run(&["approve"]).says("crosses").says("`searches`");
    w.sql("UPDATE searches SET params = '{}' WHERE id = 3");
    w.run(&["retry", "1"]);
    w.run_once();
    assert_eq!(w.ids("searches"), [2, 3], "{}", w.error(1));
}

const MEDIA: &str = "CREATE TABLE media (id int PRIMARY KEY, org_id int NOT NULL, file_name text);";

fn files_left(schema: &[&str], files: &[&str]) -> Vec<String> {
    let w = world(schema, &[]);
    files.iter().for_each(|key| w.put_file(key));
    w.accept_draft();
    w.split(ONE);
    w.files()
}

#[test]
fn a_folder_that_is_one_rows_alone_goes_with_it() {
    let media = "INSERT INTO media VALUES (11, 1, 'logo.png'), (110, 2, 'logo.png');
        ALTER TABLE media ADD model_type text DEFAULT 'Fair', ADD model_id int; UPDATE media SET model_id = id;
        CREATE TABLE comments (id int PRIMARY KEY, media_id int NOT NULL REFERENCES media);";
    let files = ["11/logo.png", "11/conversions/logo-thumb.jpg", "110/logo.png"];
    assert_eq!(files_left(&[MEDIA, media], &files), ["110/logo.png"]);
}

#[test]
fn the_file_that_a_columns_default_names_is_nobodys() {
    let stock = "DEFAULT 'logos/none''s.png'";
    for column in [format!("varchar(99) {stock}"), format!("text {stock}::varchar(99)"), "logo".to_owned()] {
        let logos = format!(
            "CREATE DOMAIN logo AS text {stock}; CREATE TABLE sites (id int PRIMARY KEY, org_id int NOT NULL, logo {column});
             INSERT INTO sites VALUES (1, 1, DEFAULT), (2, 1, 'logos/2.png'), (3, 2, 'logos/3.png');"
        );
        let left = files_left(&[&logos], &["logos/none's.png", "logos/2.png", "logos/3.png"]);
        assert_eq!(left, ["logos/3.png", "logos/none's.png"], "{column}");
    }
}

#[test]
fn so_are_the_files_in_a_lists_default() {
    for (column, own) in [
        ("text[] DEFAULT '{stock/$1.png,NULL}'", "ARRAY['stock/$1.png', 'own/2.png']"),
        ("varchar(99)[] DEFAULT ARRAY['stock/$1.png']", "ARRAY['stock/$1.png', 'own/2.png']"),
        (r#"jsonb DEFAULT '["stock/$1.png"]'"#, r#"'["stock/$1.png", "own/2.png"]'"#),
    ] {
        let sites = format!(
            "CREATE TABLE sites (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, pictures {column});
             INSERT INTO sites VALUES (1, 1, DEFAULT), (2, 1, {own}), (3, 2, {});",
            own.replace("stock/$1", "own/3").replace("own/2", "own/4")
        );
        let w = world(&[&sites], &[&ruled("sites", "owned", "files = ['pictures']")]);
        ["own/2.png", "own/3.png", "own/4.png", "stock/$1.png"].into_iter().for_each(|key| w.put_file(key));
        w.split(ONE);
        assert_eq!(w.files(), ["own/3.png", "own/4.png", "stock/$1.png"], "{column}");
    }
}

#[test]
fn attachments_whose_folders_are_not_found_stop_the_request() {
    let w = world(
        &["CREATE TABLE documents (id int PRIMARY KEY, org_id int NOT NULL, scan_file_name text, scan_file_size int);
           INSERT INTO documents VALUES (1, 1, 'a.pdf', 1), (2, 1, 'b.pdf', 1);"],
        &[],
    );
    ["scans/001/original/a.pdf", "scans/002/original/b.pdf"].into_iter().for_each(|key| w.put_file(key));
    w.accept_draft();
    w.request(ONE);
    w.run_once();
    assert!(w.error(1).contains("missing-files"), "{}", w.error(1));
}

#[test]
fn of_a_folder_that_others_may_use_only_the_named_file_goes() {
    let by_tenant = "INSERT INTO media VALUES (1, 3, 'a.png'), (2, 1, 'b.png'), (3, 2, 'c.png');
        CREATE TABLE documents (LIKE media INCLUDING ALL); INSERT INTO documents VALUES (51, 1, 'own.pdf'), (52, 2, 'deal.pdf');";
    let files = ["1/a.png", "2/b.png", "3/c.png", "1/own.pdf", "2/deal.pdf", "2/unlisted.csv"];
    assert_eq!(files_left(&[MEDIA, by_tenant], &files), ["1/a.png", "2/deal.pdf", "2/unlisted.csv", "3/c.png"]);

    let unseen = "INSERT INTO media VALUES (1, 3, 'a.png'), (2, 1, 'b.png'), (3, 2, 'c.png');";
    let files = ["1/a.png", "2/b.png", "3/c.png", "2/invoices/7.pdf"];
    assert_eq!(files_left(&[MEDIA, unseen], &files), ["1/a.png", "2/invoices/7.pdf", "3/c.png"]);

    let alike = "INSERT INTO media VALUES (11, 1, 'shoe.png'), (12, 2, 'hat.png');
        CREATE TABLE documents (LIKE media INCLUDING ALL); INSERT INTO documents VALUES (11, 2, 'a.pdf'), (12, 1, 'b.pdf');";
    let files = ["11/shoe.png", "12/hat.png", "11/a.pdf", "12/b.pdf"];
    assert_eq!(files_left(&[MEDIA, alike], &files), ["11/a.pdf", "12/hat.png"]);

    let by_parent = "CREATE TABLE documents (id int PRIMARY KEY, fair_id int NOT NULL REFERENCES fair, file_name text);
        INSERT INTO documents VALUES (51, 10, 'own.pdf'), (52, 20, 'deal.pdf');";
    assert_eq!(files_left(&[FAIRS, by_parent], &["10/own.pdf", "20/deal.pdf"]), ["20/deal.pdf"]);
}

#[test]
fn a_tenants_folder_is_not_taken_for_that_of_a_row_with_the_same_id() {
    let memos = "INSERT INTO media VALUES (2, 1, 'a.pdf'), (1, 2, 'a.pdf');";
    assert_eq!(files_left(&[MEDIA, memos], &["1/a.pdf", "2/a.pdf"]), ["2/a.pdf"]);

    let themes = "CREATE TABLE themes (id int PRIMARY KEY, fair_id int NOT NULL REFERENCES fair, logo text);
        INSERT INTO themes VALUES (1, 10, 'logo.png'), (2, 20, 'logo.png'), (3, 10, 'dark.png'), (4, 20, 'logo.png');";
    let left = files_left(&[FAIRS, themes], &["1/logo.png", "1/dark.png", "2/logo.png", "3/deal.pdf", "3/logo.png"]);
    assert!(left.ends_with(&["2/logo.png", "3/deal.pdf", "3/logo.png"].map(String::from)), "{left:?}");
}

const PROFILES: &str = "CREATE TABLE users (id int PRIMARY KEY, email text);
    CREATE TABLE profiles (id int PRIMARY KEY REFERENCES users, bio text);
    CREATE TABLE members (org_id int REFERENCES org, user_id int REFERENCES profiles, PRIMARY KEY (org_id, user_id));
    INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO profiles SELECT id FROM users;
    INSERT INTO members VALUES (1, 1), (2, 2), (1, 3), (2, 3);";

#[test]
fn members_that_point_at_profiles_make_the_accounts_staff() {
    let w = world(&[PROFILES], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("users"), w.ids("profiles")], [[2, 3], [2, 3]]);
}

#[test]
fn a_list_of_uploads_is_offered_the_rows_that_name_its_files_before_their_uploader() {
    let w = world(
        &[
            PROFILES,
            "CREATE SCHEMA storage; CREATE TABLE storage.objects (id int PRIMARY KEY, name text, owner int REFERENCES users);
             INSERT INTO storage.objects VALUES (1, 'f/1', 3), (2, 'f/2', 1), (3, 'f/3', 1), (4, 'f/4', 3);
             CREATE TABLE card (org_id int NOT NULL, attachment text); INSERT INTO card VALUES (1, 'f/1'), (2, 'f/2');",
        ],
        &[],
    );
    (1..=4).for_each(|id| w.put_file(&format!("f/{id}")));
    let draft = answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout);
    w.set_policy(&draft);
    w.run(&["check"]).exits(1).says("not with its uploader").never_says("parent = \"owner\"");
    let (before, after) = draft.split_once("role = \"undecided\"\n").unwrap();
    let (offer, after) = after.split_once("\n\n").unwrap();
    let offer = offer[offer.find("# role = ").unwrap()..].replace("# ", "");
    w.set_policy(&format!("{before}crosses = ['owner']\n{offer}\n\n{after}"));
    assert_eq!(w.errors(), "", "{draft}");
    w.split(ONE);
    assert_eq!(w.ids("storage.objects"), [2, 4]);
    assert_eq!(w.files(), ["f/2", "f/4"]);

    // As where row-level security hides the rows.
    let unseen = w.run(&["init", "--tenant-table", "org", "--schema-only"]).ok().stdout;
    assert!(unseen.contains("# to = \"card(attachment)\""), "{unseen}");
}
