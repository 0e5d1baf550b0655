//! The server, the data and the clocks.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use offboard::cluster::Cluster;

use crate::support::{Background, Output, Session, World, clinic};

/// Durable commits, as in production. Vacuum and checkpoints are kept out of the timed parts.
const SETTINGS: [&str; 4] =
    ["shared_buffers = 1GB", "max_wal_size = 16GB", "checkpoint_timeout = 1h", "autovacuum = off"];

pub struct Rig {
    cluster: Arc<Cluster>,
    admin: Session,
    rounds: usize,
}

pub struct Split {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

impl Rig {
    pub fn start() -> Rig {
        let cluster: Arc<Cluster> = Arc::new(Cluster::create(&SETTINGS).unwrap());
        let rounds: usize = std::env::var("OFFBOARD_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
        Rig { admin: Session::open(&cluster.url("postgres")), cluster, rounds }
    }

    pub fn world(&self, schema: &str, policy: &str) -> World {
        let world: World = World::on(self.cluster.clone(), schema, policy);
        world.configure("worker.poll = '25ms'\nworker.max_per_hour = 10000");
        world
    }

    /// Both measures, side by side in each round. They take turns to go first, and a first round is thrown away,
    /// since it pays for new WAL files and cold caches.
    pub fn pairs<A, B>(&self, ours: impl Fn() -> A, theirs: impl Fn() -> B) -> Vec<(A, B)> {
        let round = |number: usize| {
            let early: Option<B> = number.is_multiple_of(2).then(&theirs);
            (ours(), early.unwrap_or_else(&theirs))
        };
        (0..=self.rounds).map(round).collect::<Vec<(A, B)>>().split_off(1)
    }

    /// The name of a template database with `load.sql` in it. It is loaded once.
    pub fn clinics(&self, pets: u32, clinics: u32) -> String {
        let name: String = format!("clinics_{pets}_{clinics}");
        if self.admin.count(&format!("pg_database WHERE datname = '{name}'")) == 0 {
            let world: World = self.world(clinic::SCHEMA, "");
            psql(&world, "load.sql", &[format!("pets={pets}"), format!("clinics={clinics}")]);
            self.keep_as(world, &name);
        }
        name
    }

    pub fn keep_as(&self, world: World, template: &str) {
        self.admin.sql(&format!(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{}'",
            world.database
        ));
        self.admin.sql(&format!("ALTER DATABASE {} RENAME TO {template}", world.database));
    }

    /// Lets `measure` use a fresh copy of `template`, under the clinic's policy without its files.
    pub fn on_copy<T>(&self, template: &str, measure: impl FnOnce(&World) -> T) -> T {
        let world: World = self.copy(template);
        let measured: T = measure(&world);
        self.drop(&world);
        measured
    }

    pub fn copy(&self, template: &str) -> World {
        let rows_only =
            clinic::POLICY.lines().filter(|line| !line.starts_with("files") && !line.starts_with("containers"));
        let world: World = self.world("", &rows_only.collect::<Vec<&str>>().join("\n"));
        self.drop(&world);
        self.admin.sql(&format!("CREATE DATABASE {} TEMPLATE {template}", world.database));
        self.admin.sql("CHECKPOINT");
        world.reconnect();
        world
    }

    fn drop(&self, world: &World) {
        self.admin.sql(&format!("DROP DATABASE {} WITH (FORCE)", world.database));
    }
}

pub fn clinic_id(number: u32) -> String {
    format!("10000000-0000-0000-0000-{number:012}")
}

pub fn request_clinics(world: &World, first: u32, last: u32) {
    world.sql(&format!(
        "INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name)
         SELECT id, slug, trade_name FROM clinics WHERE id BETWEEN '{}' AND '{}' ORDER BY id",
        clinic_id(first),
        clinic_id(last),
    ));
}

/// A daemon that has done its first cleanup, and has nothing else to do.
pub fn idle_daemon(world: &World) -> Background {
    let daemon: Background = world.daemon();
    daemon.wait_for_log("cleaned up");
    daemon
}

/// From the inserted row to `done`, by the database's clock.
pub fn split(world: &World, daemon: Background, request: impl FnOnce()) -> Split {
    request();
    while world.count("offboard.decommission_requests WHERE state IN ('pending', 'running', 'finishing')") > 0 {
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(world.rows("SELECT state FROM offboard.decommission_requests"), ["done"], "{}", daemon.logs());
    let status: String = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid()))
        .expect("peak memory is read from Linux's /proc");
    let peak: &str =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().trim_end_matches(" kB");
    daemon.terminate().ok();
    Split {
        seconds: world
            .value("SELECT extract(epoch FROM finished_at - created_at) FROM offboard.decommission_requests")
            .parse()
            .unwrap(),
        peak_megabytes: peak.parse::<f64>().unwrap() * 1024.0 / 1e6,
    }
}

pub fn split_first_clinic(world: &World) -> Split {
    split(world, idle_daemon(world), || request_clinics(world, 1, 1))
}

pub fn by_hand(world: &World) -> f64 {
    seconds(|| psql(world, "by_hand.sql", &[format!("tenant={}", clinic_id(1))]))
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started: Instant = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn succeeds(command: &mut Command) -> Output {
    Output::of(command).ok()
}

fn psql(world: &World, script: &str, variables: &[String]) {
    let mut psql: Command = Command::new(world.cluster.bin().join("psql"));
    psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"])
        .arg(format!("{}/benches/clinic/{script}", env!("CARGO_MANIFEST_DIR")));
    succeeds(psql.args(variables.iter().flat_map(|variable| ["-v", variable])).arg(world.url()));
}
