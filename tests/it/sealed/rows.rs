use super::{dump, on_bill, papers, shows};
use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::vault::COVER;

#[test]
fn a_dump_shows_no_blocked_row_and_the_manual_is_enough_to_read_one() {
    let w = papers();
    w.split(ACME);
    let dump = dump(&w, &w.url());
    assert!(shows(&dump, "theirs") && !shows(&dump, "private payer") && !shows(&dump, "private scan"));
    on_bill(&w, &["show"]).ok().says("private payer");

    let rows = w.rows(&format!("SELECT fields::text FROM {} ORDER BY 1", w.open_vault()));
    assert_eq!(rows, [r#"{1,1,"private payer",private/1,901}"#, r#"{2,1,"private other",private/2,NULL}"#]);
    let pieces = w.unsealed(&format!(
        r"SELECT object, {COVER} || format(E'\nlarge object %s %s %s\n%s', object, bytes, start, rights), sealed
          FROM offboard.large_object_pieces JOIN offboard.large_objects USING (block_id, object) JOIN offboard.blocks b ON id = block_id"
    ));
    assert_eq!(pieces, [("901".to_owned(), b"private scan".to_vec())]);
}

#[test]
fn any_change_to_a_block_is_refused_by_name() {
    let w = papers();
    w.split(ACME);
    let before = w.app_snapshot();
    let first = "(SELECT id FROM kept_blocks WHERE object_key = '1')";
    let flip = "sealed = set_byte(sealed, 30, get_byte(sealed, 30) # 1)";
    let tables = ["vault", "blocks", "shapes", "large_objects", "large_object_pieces"];
    tables.iter().for_each(|table| w.sql(&format!("CREATE TEMP TABLE kept_{table} AS TABLE offboard.{table}")));
    for change in [
        format!("UPDATE offboard.vault SET {flip} WHERE block_id = {first}"),
        "UPDATE offboard.vault v SET sealed = o.sealed FROM kept_vault o WHERE o.block_id <> v.block_id".to_owned(),
        "UPDATE offboard.blocks SET object_key = (3 - object_key::int)::text".to_owned(),
        "UPDATE offboard.blocks SET blocked_at = blocked_at - interval '1 day'".to_owned(),
        format!("DELETE FROM offboard.vault WHERE block_id = {first}"),
        "INSERT INTO offboard.vault SELECT block_id, 1, shapes, counts, sealed FROM kept_vault; UPDATE offboard.blocks SET size = 2".to_owned(),
        r#"UPDATE offboard.shapes SET shape = jsonb_set(shape, '{columns,2,name}', '"payee"')"#.to_owned(),
        format!("UPDATE offboard.large_object_pieces SET {flip}"),
        "DELETE FROM offboard.large_object_pieces".to_owned(),
        "UPDATE offboard.large_objects SET bytes = 0".to_owned(),
        "UPDATE offboard.large_objects SET rights = 'DELETE FROM memos'".to_owned(),
    ] {
        w.sql(&change);
        on_bill(&w, &["restore", "--to", "2"]).exits(1).says("cannot open block bills 1").never_says("private");
        for table in tables {
            w.sql(&format!("DELETE FROM offboard.{table}; INSERT INTO offboard.{table} OVERRIDING SYSTEM VALUE TABLE kept_{table}"));
        }
    }
    w.app_snapshot().assert_same(&before);
    on_bill(&w, &["restore", "--to", "2"]).ok();
    assert_eq!(w.rows("SELECT id, payer FROM bills ORDER BY 1"), ["1|private payer", "3|theirs"]);
}

#[test]
fn a_large_block_has_several_packs_and_comes_back_whole() {
    let w = with_orgs(
        r#"CREATE TABLE bills (id int PRIMARY KEY, org_id int); INSERT INTO bills VALUES (1, 1), (2, 2);
           CREATE TABLE pages (id int PRIMARY KEY, bill_id int REFERENCES bills, body text);
           INSERT INTO pages SELECT n, 1, repeat(E'"\\\n{' || n, 50000) FROM generate_series(1, 12) n;
           INSERT INTO pages VALUES (13, 1, E'Say "A\\b"'), (14, 2, 'theirs')"#,
        &(rule("bills", "object", "retain = '5y'") + &*rule("pages", "follows", "parent = 'bill_id'")),
    );
    let pages = || w.rows("SELECT id, md5(body) FROM pages ORDER BY id");
    let before = pages();
    w.split(ACME);
    assert!(w.count("offboard.vault") > 3 && w.ids("pages") == [14]);
    assert_eq!(w.run_json(&["blocks", "list", "--match", r#"body=say "a\B""#])["total"], 1);
    on_bill(&w, &["export", "--to", "bill.zip"]).ok().says("14 rows");
    on_bill(&w, &["restore", "--to", "2"]).ok();
    assert_eq!((pages(), w.count("offboard.vault")), (before, 0));
}

#[test]
fn bytes_that_are_not_text_survive_in_a_database_without_an_encoding() {
    let w = crate::support::World::unmigrated("", "");
    let database = format!("{}_ascii", w.database);
    w.sql(&format!("CREATE DATABASE {database} TEMPLATE template0 ENCODING 'SQL_ASCII'"));
    let (url, policy) = (
        w.cluster.url(&database),
        "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name' }",
    );
    let ascii = crate::support::Session::open(&url);
    ascii.sql(
        r"CREATE TABLE orgs (id int PRIMARY KEY, name text); INSERT INTO orgs VALUES (1, 'one'), (2, 'two');
          CREATE TABLE bills (id int PRIMARY KEY, org_id int, payer text);
          INSERT INTO bills VALUES (1, 1, convert_from('\x5065f161', 'SQL_ASCII'))",
    );
    w.set_policy(&(policy.to_owned() + &*rule("bills", "object", "retain = '5y'")));
    w.configure(&format!("database.url = '{url}'\nworker.undo = '7 days'"));
    for step in
        [&["migrate"][..], &["request", "--id", "1", "--name", "one", "--display-name", "one"], &["run", "--once"]]
    {
        w.run(step).ok();
    }
    on_bill(&w, &["show"]).ok().says("Peña");
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    assert_eq!(ascii.value("SELECT encode(convert_to(payer, 'SQL_ASCII'), 'hex') FROM bills"), "5065f161");
    w.run(&["request", "--id", "1", "--name", "one", "--display-name", "one"]).ok();
    w.run_once();
    on_bill(&w, &["restore", "--to", "2"]).ok();
    assert_eq!(ascii.value("SELECT encode(convert_to(payer, 'SQL_ASCII'), 'hex') FROM bills"), "5065f161");
}
