//! Suspension, and taking a split back.

mod bystanders;
mod conflicts;
mod crashes;
mod detaching;
mod earlier_leavers;
mod files;
mod flag;
mod holds;
mod refusals;
mod rollups;
mod round_trips;
mod scaling;
mod shapes;
mod side_by_side;
mod stocks;
mod suspension;
mod triggers;
mod warnings;
mod window;

use crate::support::{Output, Snapshot, World};

const REQUESTS: &str = "offboard.decommission_requests";

/// The world with the product's own window.
pub fn undoable(w: World) -> World {
    w.configure("worker.undo = '7 days'");
    w
}

/// As if every request had ended that long ago.
fn age(w: &World, interval: &str) {
    w.sql(&format!("UPDATE {REQUESTS} SET finished_at = now() - interval '{interval}' WHERE finished_at IS NOT NULL"));
}

#[track_caller]
pub fn undo(w: &World, request: i64) -> Output {
    w.run(&["undo", &request.to_string(), "--reason", "a mistake"])
}

#[track_caller]
fn undo_skipping(w: &World, request: i64) -> Output {
    w.run(&["undo", &request.to_string(), "--reason", "a mistake", "--skip-conflicts"]).ok()
}

/// All that an undo must bring back, with no copy left in the store.
fn restorable(w: &World) -> Snapshot {
    w.app_snapshot().without(&["public.sessions"])
}

/// offboard keeps nothing of the tenants but their requests.
#[track_caller]
fn assert_nothing_is_kept(w: &World) {
    let tables = "journal journal_skips blocks vault needs blocked_files large_objects large_object_pieces tombstones \
                  entries pins departed_tenants manifests packs outbox";
    let kept = tables.split(' ').filter(|table| w.count(&format!("offboard.{table}")) > 0);
    assert_eq!(kept.collect::<Vec<_>>(), [""; 0]);
}
