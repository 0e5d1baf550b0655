//! The files' half of a restore, through the library.

use std::fs;

use diesel::connection::SimpleConnection;
use offboard::app::App;
use offboard::jobs::outbox;
use offboard::settings::Settings;

use crate::support::World;
use crate::support::outside::ONE;

/// Puts bill 1 back for organisation 10.
fn restore(w: &World) -> anyhow::Result<usize> {
    let app = App::new(Settings::load(Some(&w.path("offboard.toml")))?)?;
    let (stores, blocks) = (app.stores.clone(), w.ids("offboard.blocks"));
    tokio::runtime::Runtime::new()?.block_on(app.db.transaction(move |conn| {
        conn.batch_execute(
            "INSERT INTO bills VALUES (1, '10', 't/1/deep/bill'); DELETE FROM offboard.vault; DELETE FROM offboard.blocks",
        )?;
        outbox::restore_files(conn, &stores, &blocks, "10")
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
    for task in ["copy", "original"] {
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
