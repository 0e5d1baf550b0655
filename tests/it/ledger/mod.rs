//! The ledger, and what it does for a database that was restored, copied or moved.

mod aftermath;
mod chain;
mod copies;
mod recovery;
mod replay;
mod truth;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::World;

/// The ledger's files in the store at `folder`, by key: its pages in order, and then the marker.
fn files_in(folder: &Path) -> BTreeMap<String, String> {
    let files = fs::read_dir(folder.join("offboard-ledger")).unwrap().map(|entry| entry.unwrap());
    let read = |file: fs::DirEntry| {
        (format!("offboard-ledger/{}", file.file_name().display()), fs::read_to_string(file.path()).unwrap())
    };
    files.map(read).collect()
}

fn pages(w: &World) -> Vec<String> {
    files_in(&w.store()).into_keys().filter(|key| !key.ends_with("marker")).collect()
}

fn hold(w: &World, what: &[&str]) {
    w.run(&[&["hold", "add", "--reason", "a private dispute"], what].concat()).ok();
}

fn holds(w: &World) -> Vec<String> {
    w.rows(
        "SELECT coalesce(tenant_id, object_table || ' ' || object_key) FROM offboard.legal_holds
         WHERE lifted_at IS NULL ORDER BY 1",
    )
}

/// A request of tenant 2's that is not due.
fn request_for_later(w: &World) -> String {
    let request = ["request", "--id", "2", "--name", "two", "--display-name", "Two", "--not-before", "2200-01-01"];
    w.run_json(&request)["id"].to_string()
}
