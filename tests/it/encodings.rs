//! A database that cannot hold every character.

use std::fs;

use crate::support::outside::{SCHEMA, policy};
use crate::support::{Session, World};

#[test]
fn a_file_whose_name_the_database_cannot_hold_shares_its_folder_s_fate() {
    let w = World::unmigrated("", &policy("['t/{id}']", "['file', { prefix = 'extra' }]"));
    let database = format!("{}_encoded", w.database);
    w.sql(&format!("CREATE DATABASE {database} TEMPLATE template0 ENCODING 'LATIN1'"));
    let (url, request) =
        (w.cluster.url(&database), ["request", "--id", "1", "--name", "Org 1", "--display-name", "Org 1"]);
    let app = Session::open(&url);
    app.sql(&format!(
        "{SCHEMA} INSERT INTO notes (org_id, file, extra) VALUES ('1', NULL, 't/1/note'), ('10', 't/1/año', NULL);
         INSERT INTO bills (org_id, extra) VALUES ('1', 't/1/bill')"
    ));
    ["t/1/año", "t/1/a–b/c", "t/1/bill/–", "t/1/note/–/a", "t/1/é–", "t/10/Org 1/–/a"]
        .iter()
        .for_each(|key| w.put_file(key));
    let before = w.files();
    fs::create_dir(w.path("archives")).unwrap();
    w.configure(&format!(
        "database.url = '{url}'\nworker.undo = '1 day'\nstores.archives.url = 'file:archives'\nexport.store = 'archives'"
    ));
    w.run(&["migrate"]).ok();
    w.run(&[&request[..], &["--reason", "it’s over"]].concat()).exits(1).says("encoding lacks").says("replace it");

    w.run(&request).ok();
    w.run_once();
    w.run(&["status", "1"]).says("done");
    assert_eq!(w.files(), ["t/1/año", "t/10/Org 1/–/a"]);
    assert_eq!((w.vault_files(), app.ids("notes")), (vec!["t/1/bill/–".to_owned()], vec![2]));
    w.run(&["verify", "1"]).ok();
    w.cleanup();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    assert_eq!((w.files(), app.ids("notes")), (before, vec![1, 2]));
}
