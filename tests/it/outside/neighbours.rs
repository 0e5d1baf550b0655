//! Rows that name files in another tenant's container.

use serde_json::json;

use crate::support::World;
use crate::support::outside::{ONE, SCHEMA, TEN, policy};

#[test]
fn a_file_in_a_live_neighbour_s_container_stays_until_that_tenant_leaves() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/10/logo", "t/1/own"]);
    w.add_files("bills", ONE, &["t/10/terms"]);
    assert_eq!(w.run_json(&["plan", "1"])["files"], json!({ "blocked": 1, "deleted": 1, "kept": 2 }));
    let request = w.split(ONE);
    w.cleanup();
    assert_eq!(w.receipt(request)["files"], json!({ "blocked": 1, "deleted": 1, "kept": 2, "containers_empty": true }));
    assert_eq!([w.files().join(" "), w.vault_files().join(" ")], ["t/10/logo t/10/terms", "t/10/terms"]);
    w.run(&["verify", "1"]).ok().says("another tenant's container");

    std::fs::write(w.store().join("t/10/terms"), "written in place").unwrap();
    w.split(TEN);
    assert_eq!([w.files().join(" "), w.vault_files().join(" ")], ["", "t/10/terms"]);
}

#[test]
fn a_prefix_inside_a_neighbour_s_container_takes_nothing_away_and_nothing_new() {
    let w = World::new(SCHEMA, &policy("['t/{id}']", "[{ prefix = 'file' }]"));
    w.name_file("notes", ONE, "t/10/brand");
    w.name_file("bills", ONE, "t/10/pages");
    ["t/10/brand/logo", "t/10/pages/a"].iter().for_each(|key| w.put_file(key));
    w.split(ONE);
    w.put_file("t/10/pages/new");
    w.run(&["verify", "1"]).ok();
    w.cleanup();
    assert_eq!(w.vault_files(), ["t/10/pages/a"]);
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.all_files(), ["t/10/brand/logo", "t/10/pages/a", "t/10/pages/new"]);
}

#[test]
fn a_departed_neighbour_s_container_is_spared_while_it_is_held() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/shared"]);
    w.name_file("notes", TEN, "t/1/shared");
    w.split(ONE);
    w.run(&["hold", "add", "--tenant", "1", "--reason", "court"]).ok();
    w.split(TEN);
    assert_eq!(w.files(), ["t/1/shared"]);

    w.run(&["hold", "lift", "--tenant", "1", "--reason", "settled"]).ok();
    w.cleanup();
    assert!(w.all_files().is_empty());
}

#[test]
fn the_system_tenant_s_container_spares_nothing_since_it_is_never_swept() {
    let w = World::orgs();
    w.edit_policy("containers =", "system = '10'\ncontainers =");
    w.add_files("notes", ONE, &["t/10/handed"]);
    w.put_file("t/10/own");
    w.split(ONE);
    assert_eq!(w.all_files(), ["t/10/own"]);
}
