//! The files' half of a restore.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use diesel::connection::SimpleConnection;
use offboard::app::App;
use offboard::files;
use offboard::settings::Settings;

use crate::support::outside::{ONE, ORIGINALS, TEN};
use crate::support::{Output, World};

/// Puts bill 1 back for organisation 10.
fn restore(w: &World) -> anyhow::Result<usize> {
    let app = App::new(Settings::load(Some(&w.path("offboard.toml")))?)?;
    let (seal, stores, blocks) = (w.seal(), app.stores.clone(), w.ids("offboard.blocks"));
    tokio::runtime::Runtime::new()?.block_on(app.db.transaction(move |conn| {
        files::restore::check(&stores, files::blocked_files(conn, &seal, &blocks)?, false)?;
        conn.batch_execute(
            "INSERT INTO bills VALUES (1, '10', 't/1/deep/bill'); DELETE FROM offboard.vault; DELETE FROM offboard.blocks",
        )?;
        files::restore::queue(conn, &seal, &blocks, files::restore::Receiver { tenant: "10", is_replayed: false })
    }))
}

fn world() -> World {
    let w = World::orgs();
    w.add_files("bills", ONE, &["t/1/deep/bill"]);
    w
}

#[test]
fn a_restored_file_is_back_at_its_key_and_never_over_another() {
    let w = world();
    w.split(ONE);
    w.write("store/t/1/deep/bill", "t/1/deep/else");
    assert!(format!("{:#}", restore(&w).unwrap_err()).contains("never overwritten"));
    assert_eq!((w.read("store/t/1/deep/bill").as_str(), w.vault_files().len()), ("t/1/deep/else", 1));

    fs::remove_dir_all(w.store().join("t/1")).unwrap();
    assert_eq!(restore(&w).unwrap(), 1);
    w.run_once();
    w.cleanup();
    assert_eq!(w.all_files(), ["t/1/deep/bill"]);
    assert_eq!(w.read("store/t/1/deep/bill"), "t/1/deep/bill");
}

#[test]
fn a_restore_is_safe_while_the_file_is_on_its_way_to_the_vault() {
    for task in ["copy", ORIGINALS] {
        let w = world();
        let barrier = w.barrier_after(task);
        let request = w.request(ONE);
        let _daemons = [w.daemon(), w.daemon()];
        barrier.wait_for_arrival();
        restore(&w).unwrap();
        barrier.release();

        w.wait_for_state(request, "done");
        w.wait_for_rows("SELECT count(*) FROM offboard.outbox", &["0"]);
        assert_eq!(w.all_files(), ["t/1/deep/bill"], "{task}");
    }
}

fn restore_by_command(w: &World) -> Output {
    w.run(&["blocks", "restore", "bills", "1", "--to", "10", "--reason", "case 1"])
}

/// A restore whose file cannot go back, from a vault of its own. Returns the item.
fn stuck_restore(w: &World) -> String {
    fs::create_dir(w.path("vault")).unwrap();
    w.configure("vault.store = 'vault'\nstores.vault.url = 'file:vault'");
    w.split(ONE);
    w.put_file("t/1");
    restore_by_command(w).exits(1).says("will be retried");
    fs::remove_file(w.store().join("t/1")).unwrap();
    w.value("SELECT id FROM offboard.outbox WHERE task = 'restore'")
}

#[test]
fn a_restore_waits_for_a_vault_that_is_not_mounted_and_cannot_be_dismissed() {
    let w = world();
    let item = stuck_restore(&w);
    let dismiss = || w.run(&["outbox", "dismiss", &item, "--reason", "tired of it"]);
    dismiss().exits(1).says("only copy");

    fs::rename(w.path("vault"), w.path("unmounted")).unwrap();
    fs::create_dir(w.path("vault")).unwrap();
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]).exits(1).says("mount it");
    dismiss().exits(1).says("mount it");

    fs::rename(w.path("unmounted"), w.path("vault")).unwrap();
    w.run(&["outbox", "retry"]).ok();
    w.run_once();
    assert_eq!((w.all_files(), w.outbox().len()), (vec!["t/1/deep/bill".to_owned()], 0));
    assert_eq!(fs::read_dir(w.path("vault/offboard-vault")).unwrap().count(), 0);
}

#[test]
fn a_restore_whose_copy_is_lost_can_be_dismissed() {
    let w = world();
    let item = stuck_restore(&w);
    fs::read_dir(w.path("vault/offboard-vault"))
        .unwrap()
        .for_each(|copy| fs::remove_file(copy.unwrap().path()).unwrap());
    w.run(&["outbox", "dismiss", &item, "--reason", "it is lost"]).ok();
}

#[test]
fn other_work_that_is_stuck_does_not_fail_a_restore() {
    let w = world();
    w.name_file("notes", ONE, "../x");
    w.split_until_stuck(ONE, "plain path");
    w.run(&["outbox", "retry"]).ok();
    restore_by_command(&w).ok();
}

#[test]
fn restored_folders_and_files_take_the_group_of_their_parent() {
    let w = world();
    w.split(ONE);
    // A copy with a second name is streamed back, as from another disk.
    fs::hard_link(w.store().join(&w.all_files()[0]), w.path("second name")).unwrap();
    let parent = w.store().join("t");
    let own = fs::metadata(&parent).unwrap().gid();
    let groups = nix::unistd::getgroups().unwrap().into_iter().map(|group| group.as_raw()).chain([own + 1]);
    // Only root, or a member of a second group, can set this up.
    let Some(group) = groups.filter(|group| *group != own).find(|group| chown(&parent, None, Some(*group)).is_ok())
    else {
        return;
    };
    fs::set_permissions(&parent, fs::Permissions::from_mode(0o770)).unwrap();

    restore_by_command(&w).ok();
    for path in ["1", "1/deep", "1/deep/bill"] {
        assert_eq!(fs::metadata(parent.join(path)).unwrap().gid(), group, "{path}");
    }
}

#[test]
fn a_shared_file_that_has_been_edited_stays_and_the_rows_are_restored() {
    let w = world();
    w.name_file("notes", TEN, "t/1/deep/bill");
    w.split(ONE);
    w.write("store/t/1/deep/bill", "edited");
    restore_by_command(&w).ok();
    assert_eq!((w.ids("bills"), w.all_files()), (vec![1], vec!["t/1/deep/bill".to_owned()]));
    assert_eq!(w.read("store/t/1/deep/bill"), "edited");
}

#[test]
fn a_block_leaves_a_tenant_s_hold_only_under_one_of_its_own() {
    let w = world();
    w.split(ONE);
    w.run(&["hold", "add", "--tenant", "1", "--reason", "court"]).ok();
    restore_by_command(&w).exits(1).says("offboard hold add bills 1");
    assert_eq!(w.blocks(), ["bills 1"]);

    w.run(&["hold", "add", "bills", "1", "--reason", "court"]).ok();
    restore_by_command(&w).ok();
    w.split(TEN);
    w.lapse_all();
    w.cleanup();
    assert_eq!([w.blocks(), w.vault_files()], [["bills 1"], ["t/1/deep/bill"]]);
}
