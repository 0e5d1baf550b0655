//! TLS to PostgreSQL, by the URL's `sslmode`.

use std::process::Command;

use crate::support::clinic::NORTH;
use crate::support::{Output, World, private_cluster};

/// Writes `NAME.crt` and `NAME.key`, self-signed for 127.0.0.1.
fn make_certificate(w: &World, name: &str) {
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1".split(' '));
    openssl.args(["-subj", "/CN=127.0.0.1", "-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")]);
    Output::of(openssl.current_dir(w.folder())).ok();
}

fn connect_with(w: &World, options: &str) {
    w.configure(&format!("database.url = '{}?{options}'", w.url()));
}

#[test]
fn sslmode_decides_whether_the_server_must_encrypt_and_prove_itself() {
    let w = World::clinic_on(private_cluster(&[]));
    connect_with(&w, "sslmode=require");
    w.run(&["status"]).exits(1).says("does not support SSL");

    make_certificate(&w, "server");
    make_certificate(&w, "stranger");
    for name in ["server.crt", "server.key"] {
        w.cluster.write_private(&format!("data/{name}"), w.read(name).as_bytes()).unwrap();
    }
    w.cluster.write_private("data/pg_hba.conf", b"hostssl all all 127.0.0.1/32 scram-sha-256").unwrap();
    w.sql("ALTER SYSTEM SET ssl = on");
    w.cluster.restart().unwrap();
    w.reconnect();
    w.run(&["status"]).ok();

    connect_with(&w, "sslmode=disable");
    w.run(&["status"]).exits(1).says("no encryption");

    connect_with(&w, &format!("sslmode=verify-full&sslrootcert={}", w.path("stranger.crt").display()));
    w.run(&["status"]).exits(1).says("certificate verify failed").never_says(w.cluster.password());

    connect_with(&w, &format!("sslmode=verify-full&sslrootcert={}", w.path("server.crt").display()));
    w.split(NORTH);
    assert_eq!(w.ids("pets"), [1, 2, 5, 6]);
}
