//! References that only the policy declares, and those whose ON DELETE would reach a neighbour.

use super::shape::{ACME, BETA, Shape, reference, rule};

#[test]
fn a_declared_reference_may_have_several_columns() {
    let s = Shape::new(
        "CREATE TABLE boards (region text, number int, org_id int, PRIMARY KEY (region, number));
         CREATE TABLE cards (id int PRIMARY KEY, region text, board int);
         INSERT INTO boards VALUES ('eu', 1, 1), ('eu', 2, 2), ('us', 1, 2);
         INSERT INTO cards VALUES (1, 'eu', 1), (2, 'eu', 2), (3, 'us', 1), (4, NULL, 1)",
        &[
            rule("boards", "owned", ""),
            rule("cards", "follows", "parent = 'board'"),
            reference("cards(region, board)", "boards(region, number)"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM boards ORDER BY 1, 2"), ["eu|2|2", "us|1|2"]);
    assert_eq!(s.ids("cards"), [2, 3, 4]);
}

#[test]
fn a_polymorphic_row_follows_the_table_that_its_type_names() {
    let s = Shape::new(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int);
         CREATE TABLE comments (id int PRIMARY KEY, subject_type text NOT NULL, subject_id bigint NOT NULL);
         INSERT INTO posts VALUES (1, 1), (2, 2), (3, 1);
         INSERT INTO bills VALUES (1, 2), (2, 1), (3, 1);
         INSERT INTO comments VALUES (1, 'Post', 1), (2, 'Post', 2), (3, 'Bill', 1), (4, 'Bill', 2), (5, 'Other', 1),
                                     (6, 'Bill', 3)",
        &[
            rule("posts", "owned", ""),
            rule("bills", "object", "retain = '1 year'"),
            rule("comments", "follows", "parent = 'subject_id'"),
            reference("comments(subject_id)", "posts(id)") + "where = \"subject_type = 'Post'\"",
            reference("comments(subject_id)", "bills(id)") + "where = \"subject_type = 'Bill'\"",
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("posts"), s.ids("bills"), s.ids("comments")], [vec![2], vec![1], vec![2, 3, 5]]);
    assert_eq!(s.vault(), ["bills 2: bills 2", "bills 2: comments 4", "bills 3: bills 3", "bills 3: comments 6"]);
}

#[test]
fn columns_of_different_types_are_compared_as_text() {
    let s = Shape::new(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int, token uuid UNIQUE);
         CREATE TABLE versions (id int PRIMARY KEY, item varchar);
         CREATE TABLE pins (id int PRIMARY KEY, org_id int, token text);
         INSERT INTO posts VALUES (1, 1, md5('1')::uuid), (2, 1, md5('2')::uuid), (3, 2, NULL);
         INSERT INTO versions VALUES (1, '1'), (2, '2'), (3, '3'), (4, 'not a number');
         INSERT INTO pins VALUES (1, 2, md5('2')::uuid), (2, 2, 'not a uuid')",
        &[
            rule("posts", "owned", ""),
            rule("versions", "follows", "parent = 'item'"),
            rule("pins", "owned", ""),
            reference("versions(item)", "posts(id)"),
            reference("pins(token)", "posts(token)"),
        ]
        .concat(),
    );
    assert_eq!(s.leave(ACME)["tables"]["posts"]["held"], 1);
    assert_eq!([s.ids("posts"), s.ids("versions"), s.ids("pins")], [vec![2, 3], vec![2, 3, 4], vec![1, 2]]);
    s.sql("DELETE FROM pins WHERE id = 1");
    s.cleanup();
    assert_eq!([s.ids("posts"), s.ids("versions"), s.ids("orgs")], [vec![3], vec![3, 4], vec![0, 2, 3]]);
}

#[test]
fn a_cascade_never_takes_a_neighbours_row() {
    let s = Shape::new(
        "CREATE TABLE forms (id int PRIMARY KEY, org_id int REFERENCES orgs ON DELETE CASCADE);
         CREATE TABLE answers (id int PRIMARY KEY, org_id int REFERENCES orgs ON DELETE CASCADE,
             form_id int REFERENCES forms ON DELETE CASCADE, copied_from int REFERENCES forms ON DELETE SET NULL,
             fallback int DEFAULT 5 REFERENCES forms ON DELETE SET DEFAULT);
         INSERT INTO forms VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, 3);
         INSERT INTO answers VALUES (1, 1, 1, 1, 1), (2, 2, 2, 3, 4)",
        &[rule("forms", "owned", ""), rule("answers", "owned", "")].concat(),
    );
    assert_eq!(s.leave(ACME)["tables"]["answers"]["detached"], 1);
    assert_eq!(s.rows("SELECT * FROM answers"), ["2|2|2|NULL|4"]);
    assert_eq!(s.ids("forms"), [2, 4, 5]);
    s.split(BETA);
    s.cleanup();
    assert_eq!([s.ids("forms"), s.ids("answers"), s.ids("orgs")], [vec![5], vec![], vec![0, 3]]);
}

#[test]
fn in_a_list_of_parents_the_first_decides_and_the_other_holds() {
    let s = Shape::new(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int);
         CREATE TABLE pages (id int PRIMARY KEY, org_id int);
         CREATE TABLE likes (id int PRIMARY KEY, post_id int REFERENCES posts, page_id int REFERENCES pages);
         INSERT INTO posts VALUES (1, 1), (2, 2);
         INSERT INTO pages VALUES (1, 1), (2, 2), (3, 1);
         INSERT INTO likes VALUES (1, 1, 2), (2, 2, 1), (3, NULL, 3), (4, NULL, 2)",
        &[
            rule("posts", "owned", ""),
            rule("pages", "owned", ""),
            rule("likes", "follows", "parent = ['post_id', 'page_id']"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("posts"), s.ids("pages"), s.ids("likes")], [vec![2], vec![1, 2], vec![2, 4]]);
}

#[test]
fn only_the_columns_that_set_null_names_are_detached() {
    let w = super::shape::with_orgs(
        "CREATE TABLE docs (id int PRIMARY KEY, kind text, org_id int, UNIQUE (kind, id)); INSERT INTO docs VALUES (1, 'x', 1);
         CREATE TABLE pins (id int PRIMARY KEY, org_id int, kind text, doc_id int); INSERT INTO pins VALUES (1, 2, 'x', 1);",
        &[rule("docs", "owned", ""), rule("pins", "owned", "")].concat(),
    );
    // PostgreSQL 14 has no such list, so there the whole reference is nulled.
    let is_14 = w.value("SELECT current_setting('server_version_num')").starts_with("14");
    let (list, kind) = if is_14 { ("", "NULL") } else { ("(doc_id)", "x") };
    w.sql(&format!(
        "ALTER TABLE pins ADD FOREIGN KEY (kind, doc_id) REFERENCES docs (kind, id) ON DELETE SET NULL {list}"
    ));
    w.split(ACME);
    assert_eq!(w.rows("SELECT kind FROM pins WHERE doc_id IS NULL"), [kind]);
}
