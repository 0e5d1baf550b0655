//! `offboard run`, as systemd and a restless database treat it.

use std::os::unix::net::UnixDatagram;
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use crate::support::clinic::NORTH;
use crate::support::{Background, Barrier, World, private_cluster, wait_until};

/// Stops a split of North in its second transaction.
fn barrier_in_the_split(w: &World) -> Barrier {
    w.barrier("SELECT FROM pets WHERE id = 1 FOR UPDATE")
}

fn assert_north_leaves(w: &World, request: i64) {
    w.wait_for_state(request, "done");
    assert_eq!(w.error(request), "");
    assert_eq!(w.ids("pets"), [1, 2, 5, 6]);
    assert_eq!(w.ids("reports"), [11, 21, 22, 52, 61]);
    assert_eq!(w.receipt(request)["tables"]["sessions"]["deleted"], 2);
}

/// Stands in for systemd's end of `sd_notify`.
struct Supervisor(Receiver<String>);

impl Supervisor {
    fn start(w: &World) -> (Supervisor, Background) {
        let socket = UnixDatagram::bind(w.path("notify")).unwrap();
        let (sender, messages) = mpsc::channel();
        // A socket that nobody reads would block the daemon.
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length) = socket.recv(&mut buffer) {
                let _ = sender.send(String::from_utf8_lossy(&buffer[..length]).trim().to_owned());
            }
        });
        let mut command = w.command(&["run"]);
        command.env("NOTIFY_SOCKET", w.path("notify")).env("WATCHDOG_USEC", "400000");
        (Supervisor(messages), Background::start(&mut command))
    }

    fn hears(&self, message: &str) {
        wait_until(message, || self.0.try_iter().any(|heard| heard == message));
    }

    /// Counts only pings sent from now on.
    fn hears_the_watchdog_go_on(&self) {
        self.0.try_iter().for_each(drop);
        (0..3).for_each(|_| self.hears("WATCHDOG=1"));
    }
}

#[test]
fn the_daemon_splits_a_tenant_from_an_inserted_row_and_exits_0_on_sigterm() {
    let w = World::clinic();
    let daemon = w.daemon();
    assert_north_leaves(&w, w.request(NORTH));
    assert_eq!(daemon.terminate().ok().stdout, "");
}

#[test]
fn sigterm_in_the_middle_of_a_split_exits_0_and_the_next_daemon_finishes_it() {
    let w = World::clinic();
    w.configure("worker.lock_timeout = '1 hour'");
    let barrier = barrier_in_the_split(&w);
    let request = w.request(NORTH);
    let daemon = w.daemon();
    barrier.wait_for_arrival();

    daemon.terminate().ok();
    assert_eq!(w.count("pets"), 7);

    barrier.release();
    let _daemon = w.daemon();
    assert_north_leaves(&w, request);
}

#[test]
fn the_daemon_outlives_a_database_restart_in_the_middle_of_a_split() {
    let w = World::clinic_on(private_cluster(&[]));
    w.configure("worker.lock_timeout = '1 hour'");
    let barrier = barrier_in_the_split(&w);
    let request = w.request(NORTH);
    let daemon = w.daemon();
    barrier.wait_for_arrival();

    w.cluster.restart().unwrap();
    w.reconnect();

    assert_north_leaves(&w, request);
    daemon.terminate().ok().never_says(w.cluster.password());
}

#[test]
fn the_daemon_starts_while_the_database_is_down_and_works_when_it_is_back() {
    let w = World::clinic_on(private_cluster(&[]));
    let request = w.request(NORTH);
    w.cluster.stop().unwrap();
    let (supervisor, daemon) = Supervisor::start(&w);
    supervisor.hears("READY=1");
    daemon.wait_for_log("refused");
    supervisor.hears_the_watchdog_go_on();

    w.cluster.start().unwrap();
    w.reconnect();

    assert_north_leaves(&w, request);
    daemon.terminate().ok().never_says(w.cluster.password());
}

#[test]
fn systemd_hears_of_readiness_of_life_during_a_long_split_and_of_the_stop() {
    let w = World::clinic();
    w.configure("worker.lock_timeout = '1 hour'");
    let barrier = barrier_in_the_split(&w);
    let (supervisor, mut daemon) = Supervisor::start(&w);
    supervisor.hears("READY=1");

    w.request(NORTH);
    barrier.wait_for_arrival();
    supervisor.hears_the_watchdog_go_on();
    barrier.release();

    daemon.signal(nix::sys::signal::SIGTERM);
    supervisor.hears("STOPPING=1");
    daemon.wait().ok();
}

#[test]
fn logs_are_plain_lines_or_json_lines_with_no_row_content() {
    for format in ["text", "json"] {
        let w = World::clinic();
        w.configure(&format!("log.format = '{format}'"));
        let daemon = w.daemon();
        assert_north_leaves(&w, w.request(NORTH));
        let output = daemon.terminate().ok().says("request").never_says("\x1b").never_says(w.cluster.password());
        let logs = output.never_says("@example.com").never_says("Vet 1").never_says("hash-").stderr;

        for line in logs.lines() {
            let has_level = serde_json::from_str::<Value>(line).is_ok_and(|event| event["level"].is_string());
            assert_eq!(has_level, format == "json", "{line}");
        }
    }
}

#[test]
fn a_request_waits_and_says_why_while_a_table_has_no_rule() {
    let w = World::clinic();
    let (supervisor, _daemon) = Supervisor::start(&w);
    supervisor.hears("READY=1");
    w.sql("CREATE TABLE reminders (id int PRIMARY KEY, clinic_id uuid NOT NULL REFERENCES clinics)");
    w.sql("INSERT INTO reminders SELECT row_number() OVER (ORDER BY id), id FROM clinics WHERE email IS NOT NULL");
    let before = w.app_snapshot();

    let request = w.request(NORTH);
    wait_until("the reason", || w.error(request).contains("reminders"));
    assert_eq!(w.state(request), "pending");
    w.app_snapshot().assert_same(&before);

    w.set_policy(&format!("{}\n[[rule]]\ntable = 'reminders'\nrole = 'owned'", w.read("policy.toml")));
    assert_north_leaves(&w, request);
    assert_eq!(w.ids("reminders"), [2]);
}

#[test]
fn a_lock_timeout_gives_way_to_the_application_and_is_retried() {
    let w = World::clinic();
    let barrier = barrier_in_the_split(&w);
    let request = w.request(NORTH);
    let _daemon = w.daemon();
    barrier.wait_for_arrival();
    barrier.wait_for_departure();
    barrier.wait_for_arrival();
    assert_eq!(w.count("pets"), 7);

    barrier.release();
    assert_north_leaves(&w, request);
}

#[test]
fn a_deadlock_and_a_lost_connection_are_retried() {
    let w = World::clinic();
    w.sql(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             CASE nextval('public.tries')
                 WHEN 1 THEN RAISE deadlock_detected;
                 WHEN 2 THEN PERFORM pg_terminate_backend(pg_backend_pid());
                 ELSE NULL;
             END CASE;
             RETURN NEW;
         END $$;
         CREATE TRIGGER trouble BEFORE UPDATE ON pets FOR EACH ROW EXECUTE FUNCTION trouble()",
    );
    let _daemon = w.daemon();
    assert_north_leaves(&w, w.request(NORTH));
    assert_eq!(w.value("SELECT last_value FROM tries"), "3");
}
