//! Batches wait while a real standby lags.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;
use std::sync::Arc;

use super::CLEANUP;
use crate::support::clinic::NORTH;
use crate::support::{Background, Cluster, Output, Session, World, private_cluster, wait_until};

fn standby_of(w: &World) -> (Arc<Cluster>, Session) {
    let standby = private_cluster(&["wal_receiver_status_interval = '1s'"]);
    standby.stop().unwrap();
    let (data, conf) = (standby.data(), standby.data().join("postgresql.conf"));
    let (settings, owner) = (fs::read(&conf).unwrap(), fs::metadata(&data).unwrap());
    fs::remove_dir_all(&data).unwrap();
    let options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &w.url(), "--pgdata"];
    Output::of(Command::new(w.cluster.bin().join("pg_basebackup")).args(options).arg(&data)).ok();
    fs::write(conf, settings).unwrap();
    for entry in walkdir::WalkDir::new(data) {
        chown(entry.unwrap().path(), Some(owner.uid()), Some(owner.gid())).unwrap();
    }
    standby.start().unwrap();
    let session = Session::open(&w.url().replace(&format!(":{}/", w.cluster.port()), &format!(":{}/", standby.port())));
    (standby, session)
}

#[test]
fn the_split_and_the_purge_wait_for_a_replica_that_lags() {
    let w = World::clinic_on(private_cluster(&[])).in_batches_of(2);
    w.configure("worker.max_replica_lag = '1s'");
    let (_standby, replica) = standby_of(&w);
    let fall_behind = || {
        replica.sql("SELECT pg_wal_replay_pause()");
        replica.wait_for_rows("SELECT pg_get_wal_replay_pause_state()", &["paused"]);
        w.sql("UPDATE breeds SET name = name");
        w.wait_for_rows("SELECT replay_lag > '1s' FROM pg_stat_replication", &["true"]);
    };

    fall_behind();
    let request = w.request(NORTH);
    w.run_once();
    assert_eq!((w.state(request), w.blocks()), ("finishing".into(), vec![]));
    w.run(&["status", &request.to_string()]).ok().says("batch 1 of").says("worker.max_replica_lag");
    replica.sql("SELECT pg_wal_replay_resume()");
    wait_until("the split to go on", || w.run_once().code == Some(0) && w.state(request) == "done");

    fall_behind();
    let cleanup = Background::start(w.command(CLEANUP).env("RUST_LOG", "offboard=info"));
    cleanup.wait_for_log("the purge waits");
    assert_eq!(w.blocks(), ["invoices 1", "pets 3", "pets 4", "pets 5", "pets 7"]);
    replica.sql("SELECT pg_wal_replay_resume()");
    cleanup.wait().ok();
    assert_eq!(w.blocks(), ["invoices 1", "pets 3", "pets 4", "pets 5"]);

    let (role, url) = w.create_role("worker");
    w.sql(&format!("GRANT pg_read_all_data, pg_write_all_data TO {role}"));
    let check = || Output::of(w.command(&["check"]).env("OFFBOARD_DATABASE__URL", &url));
    check().ok().says("GRANT pg_read_all_stats");
    w.sql(&format!("GRANT pg_read_all_stats TO {role}"));
    check().ok().never_says("replica");
}
