//! The private PostgreSQL that the demo and these tests stand on.

use std::net::TcpStream;

use diesel::{Connection, PgConnection};

use crate::support::{World, private_cluster};

#[test]
fn a_cluster_keeps_its_rows_over_a_restart_and_leaves_nothing_when_dropped() {
    let w = World::clinic_on(private_cluster(&[]));
    let (folder, port, before) = (w.cluster.folder().to_owned(), w.cluster.port(), w.snapshot());
    assert_eq!(w.ids("pets"), [1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(w.files().len(), 19);

    w.cluster.restart().unwrap();
    w.reconnect();
    w.snapshot().assert_same(&before);

    drop(w);
    assert!(!folder.exists());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_cluster_listens_on_loopback_alone_and_asks_for_its_password() {
    let w = World::unmigrated("", "");
    assert_eq!(
        w.value("SELECT current_setting('listen_addresses'), current_setting('unix_socket_directories')"),
        "127.0.0.1|"
    );
    assert!(PgConnection::establish(&w.url().replace(w.cluster.password(), "guess")).is_err());
}
