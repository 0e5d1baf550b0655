//! The server, the data and the clocks.

use std::cell::{Cell, OnceCell};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use offboard::cluster::Cluster;

use crate::support::{Background, Output, Session, World, clinic};
use diesel::connection::SimpleConnection;
use offboard::vault::rows::{self, Which};

/// So many pets give a clinic a million rows.
pub const PETS: u32 = 40_000;

/// Durable commits, as in production. Vacuum and checkpoints are kept out of the timed parts.
const SETTINGS: [&str; 6] = [
    "shared_buffers = 1GB",
    "max_wal_size = 16GB",
    "checkpoint_timeout = 1h",
    "log_checkpoints = off",
    "autovacuum = off",
    "maintenance_work_mem = 1GB",
];

pub struct Rig {
    cluster: Arc<Cluster>,
    admin: Session,
    pub rounds: usize,
    scale: f64,
    is_warm: Cell<bool>,
    /// What `by_hand.sql` takes for a million rows, once a case has timed it.
    pub baseline: OnceCell<f64>,
}

pub struct Split {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

impl Rig {
    pub fn start() -> Rig {
        let cluster = Arc::new(Cluster::create(&SETTINGS).unwrap());
        Rig {
            admin: Session::open(&cluster.url("postgres")),
            cluster,
            rounds: std::env::var("OFFBOARD_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap()),
            scale: std::env::var("OFFBOARD_BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap()),
            is_warm: Cell::new(false),
            baseline: OnceCell::new(),
        }
    }

    pub fn scaled(&self, size: u32) -> u32 {
        (f64::from(size) * self.scale).round().max(1.0) as u32
    }

    pub fn world(&self, schema: &str, policy: &str) -> World {
        let world = World::on(self.cluster.clone(), schema, policy);
        world.configure("worker.poll = '25ms'\nworker.max_per_hour = 10000\nworker.undo = '7 days'");
        world.unset("connections");
        world
    }

    pub fn pairs<A, B>(&self, ours: impl Fn() -> A, theirs: impl Fn() -> B) -> Vec<(A, B)> {
        self.pairs_of(self.rounds, ours, theirs)
    }

    /// Both measures, side by side in each round. They take turns to go first. The server's very first measure is
    /// thrown away, since it pays for new WAL files.
    pub fn pairs_of<A, B>(&self, rounds: usize, ours: impl Fn() -> A, theirs: impl Fn() -> B) -> Vec<(A, B)> {
        if !self.is_warm.replace(true) {
            theirs();
        }
        let round = |number: usize| {
            let early = number.is_multiple_of(2).then(&theirs);
            (ours(), early.unwrap_or_else(&theirs))
        };
        (1..=rounds).map(round).collect()
    }

    pub fn million(&self) -> String {
        self.clinics(self.scaled(PETS), 3)
    }

    /// The name of a template database with `load.sql` in it. It is loaded once.
    pub fn clinics(&self, pets: u32, clinics: u32) -> String {
        let name = format!("clinics_{pets}_{clinics}");
        if self.admin.count(&format!("pg_database WHERE datname = '{name}'")) == 0 {
            let world = self.world(clinic::SCHEMA, "");
            load_clinics(&world, pets, clinics);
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

    pub fn discard(&self, database: &str) {
        self.admin.sql(&format!("DROP DATABASE {database} WITH (FORCE)"));
    }

    /// Lets `measure` use a fresh copy of `template`, under the clinic's policy without its files.
    pub fn on_copy<T>(&self, template: &str, measure: impl FnOnce(&World) -> T) -> T {
        measure(&self.copy(template))
    }

    /// The copy is in the server's buffers, if it fits there.
    pub fn copy(&self, template: &str) -> World {
        let is_about_rows = |line: &&str| !line.starts_with("files") && !line.starts_with("containers");
        let world = self.world("", &clinic::POLICY.lines().filter(is_about_rows).join("\n"));
        self.discard(&world.database);
        // It ends with a checkpoint. Before PostgreSQL 15 it was the only way, and had no name.
        let has_strategies = self.admin.value("SELECT current_setting('server_version_num')::int >= 150000") == "true";
        let strategy = if has_strategies { "STRATEGY FILE_COPY" } else { "" };
        self.admin.sql(&format!("CREATE DATABASE {} TEMPLATE {template} {strategy}", world.database));
        world.reconnect();
        // The template's ledger went with its folder.
        world.sql("TRUNCATE offboard.ledger_pages, offboard.marked_stores; UPDATE offboard.ledger SET mirrored = 0");
        world.sql(
            "BEGIN; CREATE EXTENSION pg_prewarm;
             SELECT pg_prewarm(oid) FROM pg_class
             WHERE relkind IN ('r', 'i') AND relnamespace IN ('public'::regnamespace, 'offboard'::regnamespace)
               AND (SELECT pg_database_size(current_database()) < pg_size_bytes(current_setting('shared_buffers')));
             ROLLBACK",
        );
        world
    }
}

pub fn load_clinics(world: &World, pets: u32, clinics: u32) {
    psql(world, "clinic/load.sql", &[format!("pets={pets}"), format!("clinics={clinics}")]);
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
    let daemon = world.daemon();
    daemon.wait_for_log("cleaned up");
    daemon
}

/// From the first inserted row to the last `done`, by the database's clock.
pub fn split(world: &World, daemon: Background, request: impl FnOnce()) -> Split {
    request();
    let mut stalled: Option<Instant> = None;
    while world.count("offboard.decommission_requests WHERE state IN ('pending', 'running', 'finishing')") > 0 {
        let errors = world.rows("SELECT error FROM offboard.decommission_requests WHERE error IS NOT NULL");
        stalled = stalled.or(Some(Instant::now())).filter(|_| !errors.is_empty());
        assert!(stalled.is_none_or(|since| since.elapsed().as_secs() < 60), "the split has stalled: {errors:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(world.rows("SELECT DISTINCT state FROM offboard.decommission_requests"), ["done"], "{}", daemon.logs());
    let peak_megabytes = peak_megabytes(daemon.pid()).expect("peak memory is read from Linux's /proc");
    daemon.terminate().ok();
    Split {
        seconds: world
            .value("SELECT extract(epoch FROM max(finished_at) - min(created_at)) FROM offboard.decommission_requests")
            .parse()
            .unwrap(),
        peak_megabytes,
    }
}

pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches(" kB");
    Some(peak.parse::<f64>().ok()? * 1024.0 / 1e6)
}

pub fn split_first_clinic(world: &World) -> Split {
    split(world, idle_daemon(world), || request_clinics(world, 1, 1))
}

/// Copies the blocked rows to `offboard.in_clear`, as 0.1 stored them.
pub fn keep_in_clear(world: &World) {
    let mut conn = offboard::db::Connector::new(&world.url(), None).unwrap().open().unwrap();
    conn.batch_execute("BEGIN").unwrap();
    rows::stage(&mut conn, &world.seal(), Which::All).unwrap();
    let keep = "CREATE TABLE offboard.in_clear AS TABLE pg_temp.ob_vault; CREATE INDEX ON offboard.in_clear (block_id); COMMIT";
    conn.batch_execute(keep).unwrap();
}

pub fn by_hand(world: &World) -> f64 {
    seconds(|| psql(world, "clinic/by_hand.sql", &[format!("tenant={}", clinic_id(1))]))
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn succeeds(command: &mut Command) -> Output {
    Output::of(command).ok()
}

pub fn psql(world: &World, script: &str, variables: &[String]) {
    let mut psql = Command::new(world.cluster.bin().join("psql"));
    psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"]).arg(format!("{}/benches/{script}", env!("CARGO_MANIFEST_DIR")));
    let output = psql.args(variables.iter().flat_map(|variable| ["-v", variable])).arg(world.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
