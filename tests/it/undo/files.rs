//! The journal's copies of files: shared ones, lost ones, and keys that are used twice.

use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::{assert_nothing_is_kept, undo, undo_skipping, undoable};
use crate::support::World;
use crate::support::clinic::{NORTH, SOUTH, key};
use crate::support::outside::{ONE, TEN};

/// The copies' keys, less the inventories.
fn copies(w: &World) -> impl Iterator<Item = String> {
    w.all_files().into_iter().filter(|key| key.starts_with("offboard-undo/") && !key.ends_with(".keys"))
}

/// What `verify` says of them.
fn reported(w: &World) -> Value {
    let remains = w.run_json(&["verify", "1"])["remains"].clone();
    remains.as_array().unwrap().iter().find(|one| one["place"] == "journal's files").unwrap().clone()
}

#[test]
fn a_shared_file_comes_back_whatever_became_of_it_and_an_edit_is_kept() {
    let w = undoable(World::orgs());
    let keys = ["blocked", "deleted", "edited", "removed"];
    w.add_files("notes", ONE, &keys);
    w.add_files("bills", TEN, &keys[..1]);
    w.add_files("notes", TEN, &keys[1..]);
    w.split(ONE);
    assert_eq!((&w.receipt(1)["files"]["kept"], &reported(&w)["count"]), (&4.into(), &4.into()));
    fs::write(w.store().join("deleted"), "written in place").unwrap();
    w.split(TEN);
    w.run(&["finalise", "2"]).ok();
    w.write("store/edited", "newer");

    undo(&w, 1).ok().says("3 files");
    assert_eq!(keys.map(|key| w.read(&format!("store/{key}"))), ["blocked", "deleted", "newer", "removed"]);
    assert_eq!((copies(&w).count(), w.vault_files()), (0, vec!["blocked".to_owned()]));
}

#[test]
fn a_shared_file_s_copy_goes_with_the_journal() {
    let w = undoable(World::orgs());
    w.add_files("notes", ONE, &["logo"]);
    w.name_file("notes", TEN, "logo");
    w.split(ONE);
    assert!(
        reported(&w)["reason"].as_str().unwrap().starts_with("an unencrypted copy for `offboard undo 1`, kept until")
    );
    w.run(&["finalise", "1"]).ok();
    assert_eq!(w.all_files(), ["logo"]);
}

#[test]
fn a_deleted_row_s_file_comes_back_once_with_its_block_and_also_without() {
    let w = undoable(World::orgs());
    w.add_files("bills", ONE, &["t/1/both"]);
    w.name_file("notes", ONE, "t/1/both");
    w.split(ONE);
    undo(&w, 1).ok().says("1 block, 1 file");
    assert_eq!(w.all_files(), ["t/1/both"]);
    assert_nothing_is_kept(&w);

    let second = w.split(ONE);
    w.run(&["blocks", "restore", "bills", "1", "--to", "10", "--reason", "asked"]).ok();
    w.split(TEN);
    assert!(w.files().is_empty());
    undo_skipping(&w, second);
    assert_eq!((w.ids("notes"), w.read("store/t/1/both")), (vec![1], "t/1/both".to_owned()));
}

#[test]
fn a_neighbour_s_edit_of_a_shared_file_does_not_keep_a_block_away() {
    let w = undoable(World::orgs());
    w.add_files("bills", ONE, &["terms"]);
    w.name_file("notes", TEN, "terms");
    w.split(ONE);
    w.write("store/terms", "edited");
    undo(&w, 1).ok();
    assert_eq!(
        (w.ids("bills"), w.all_files(), w.read("store/terms")),
        (vec![1], vec!["terms".into()], "edited".into())
    );
}

#[test]
fn a_lost_copy_is_a_conflict_and_a_file_that_was_missing_is_none() {
    let w = undoable(World::orgs());
    w.add_files("notes", ONE, &["kept", "lost"]);
    w.name_file("notes", ONE, "missing");
    w.split(ONE);
    assert_eq!(reported(&w)["count"], 2);
    let lost = copies(&w).find(|copy| w.read(&format!("store/{copy}")) == "lost").unwrap();
    fs::remove_file(w.store().join(lost)).unwrap();

    undo(&w, 1).exits(1).says("its copy is missing");
    undo_skipping(&w, 1).says("skipped: 1 in store default");
    assert_eq!((w.ids("notes"), w.all_files()), (vec![1, 2, 3], vec!["kept".to_owned()]));
}

#[test]
fn a_later_stray_does_not_take_the_place_of_a_row_s_file() {
    let w = undoable(World::orgs());
    w.add_files("notes", ONE, &["t/1/a"]);
    w.split(ONE);
    fs::File::open(w.write("store/t/1/a", "placeholder")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    w.cleanup();
    assert_eq!((w.files().len(), &reported(&w)["count"]), (0, &1.into()));
    undo(&w, 1).ok().says("0 blocks, 1 file");
    assert_eq!((w.all_files(), w.read("store/t/1/a")), (vec!["t/1/a".to_owned()], "t/1/a".to_owned()));
}

#[test]
fn a_copy_that_was_cut_short_is_a_conflict() {
    let w = undoable(World::orgs());
    w.add_files("notes", ONE, &["kept", "torn"]);
    w.split(ONE);
    let torn = copies(&w).find(|copy| w.read(&format!("store/{copy}")) == "torn").unwrap();
    fs::write(w.store().join(torn), "t").unwrap();

    undo(&w, 1).exits(1).says("shorter than it was");
    undo_skipping(&w, 1).says("skipped: 1 in store default");
    assert_eq!((w.ids("notes"), w.all_files()), (vec![1, 2], vec!["kept".to_owned()]));
}

#[test]
fn a_file_leaves_a_shared_block_with_its_row() {
    let (w, theirs) = (undoable(World::clinic()), key(SOUTH, "reports/52.pdf"));
    w.split(NORTH);
    let (vault, files) = (w.vault_files(), w.files());
    w.split(SOUTH);
    assert!(w.vault_files().contains(&theirs));
    undo(&w, 2).ok();
    w.run_once();
    assert_eq!((w.vault_files(), w.files()), (vault, files));
    w.run(&["blocks", "show", "pets", "5", "--reason", "a court"]).ok().never_says("52.pdf");

    fs::remove_file(w.store().join(&theirs)).unwrap();
    w.write(&format!("store/{theirs}"), "newer");
    undo(&w, 1).ok();
    assert_eq!(w.read(&format!("store/{theirs}")), "newer");
    assert_nothing_is_kept(&w);
}

#[test]
fn an_earlier_leavers_file_stays_in_it_although_it_was_declared_later() {
    let w = undoable(World::clinic());
    w.sql("ALTER TABLE reports ADD scan text; UPDATE reports SET scan = 'scans/' || id WHERE id IN (51, 52)");
    ["scans/51", "scans/52"].into_iter().for_each(|key| w.put_file(key));
    [NORTH, SOUTH].into_iter().for_each(|tenant| _ = w.split(tenant));
    w.edit_policy(r#"object = "pet_id""#, "object = 'pet_id'\nfiles = ['scan']");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    undo(&w, 2).ok();
    w.run_once();
    assert_eq!(w.files().into_iter().filter(|key| key.starts_with("scans/")).collect::<Vec<_>>(), ["scans/52"]);
    assert!(w.vault_files().contains(&"scans/51".to_owned()));
}

#[test]
fn so_does_one_that_turned_up_during_the_undone_request() {
    let (w, late) = (undoable(World::clinic()), key(SOUTH, "pages/51/late"));
    let files = format!("files = {{ prefix = \"'{}' || id\" }}", key(SOUTH, "pages/"));
    w.edit_policy(r#"object = "pet_id""#, &format!("object = 'pet_id'\n{files}"));
    w.split(NORTH);
    w.put_file(&late);
    w.split(SOUTH);
    assert!(w.vault_files().contains(&late));
    undo(&w, 2).ok();
    w.run_once();
    assert!(w.vault_files().contains(&late) && !w.files().contains(&late));
}

#[test]
fn a_copy_that_still_waits_is_not_made_once_its_row_has_left_the_shared_block() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    let (vault, files) = (w.vault_files(), w.files());
    let [folder, aside] = [w.store().join("offboard-vault"), w.folder().join("aside")];
    fs::rename(&folder, &aside).unwrap();
    fs::write(&folder, "in the way").unwrap();
    w.request(SOUTH);
    w.run(&["run", "--once"]);
    assert_ne!(w.value("SELECT count(*) FROM offboard.outbox WHERE task = 'copy'"), "0");

    fs::remove_file(&folder).unwrap();
    fs::rename(&aside, &folder).unwrap();
    // Copies wait for a sound policy, and so come after the undo has deleted what unfinished ones may have left.
    w.sql("CREATE TABLE unruled (clinic_id uuid REFERENCES clinics)");
    undo(&w, 2).ok();
    assert_eq!(w.rows("SELECT task FROM offboard.outbox"), ["copy", "copy"]);
    w.sql("DROP TABLE unruled");
    w.run_once();
    assert_eq!((w.vault_files(), w.files()), (vault, files));
}
