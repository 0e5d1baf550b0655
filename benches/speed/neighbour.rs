//! What a live tenant's traffic notices of a split.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::results::Figure;
use crate::rig::{Rig, by_hand, idle_daemon, request_clinics, split};
use crate::support::{Background, World};

struct Noticed {
    p99_ms: f64,
    errors: usize,
    row_waits: usize,
}

pub fn traffic(rig: &Rig) -> Vec<Figure> {
    let million: String = rig.clinics(40_000, 3);
    let ours = |world: &World| {
        let daemon: Background = idle_daemon(world);
        during(world, || _ = split(world, daemon, || request_clinics(world, 1, 1)))
    };
    let theirs = |world: &World| during(world, || _ = by_hand(world));
    let rounds: Vec<(Noticed, Noticed)> = rig.pairs(|| rig.on_copy(&million, ours), || rig.on_copy(&million, theirs));
    let pairs: Vec<(f64, f64)> = rounds.iter().map(|(ours, theirs)| (ours.p99_ms, theirs.p99_ms)).collect();
    let (errors, waits): (usize, usize) =
        rounds.iter().fold((0, 0), |(errors, waits), (ours, _)| (errors + ours.errors, waits + ours.row_waits));
    vec![
        Figure::ratio("A neighbour's p99 latency, against that during `by_hand.sql`", 1.5, &pairs, "ms"),
        Figure {
            case: "Its errors and waits for row locks",
            value: (errors + waits) as f64,
            limit: 0.0,
            unit: "",
            detail: format!("{errors} errors, {waits} waits"),
        },
    ]
}

/// One client, so that any wait for a row is a wait for `work`. It goes on for longer than any split takes.
fn during(world: &World, work: impl FnOnce()) -> Noticed {
    let log_before: usize = fs::read_to_string(world.cluster.log()).unwrap().len();
    let mut command: Command = Command::new(world.cluster.bin().join("pgbench"));
    command.args(["--no-vacuum", "--rate=300", "--time=600", "--log", "--log-prefix=latencies", "--file"]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/neighbour.sql")).arg(world.url());
    command.env("PGOPTIONS", "-c log_lock_waits=on -c deadlock_timeout=1ms").current_dir(world.folder());
    let mut pgbench: Background = Background::start(&mut command);
    std::thread::sleep(Duration::from_secs(1));
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let from: f64 = now();
    work();
    let until: f64 = now();
    // Long enough for pgbench's buffer to reach the file. It stops at its first error.
    std::thread::sleep(Duration::from_secs(1));
    let errors: usize = usize::from(!pgbench.is_running());
    let log: String = world.read(&format!("latencies.{}", pgbench.pid()));

    // Each line: client, number, latency in µs, script, end in seconds, and its µs.
    let lines = log.lines().map(|line| line.split(' ').filter_map(|field| field.parse().ok()).collect::<Vec<f64>>());
    let mut latencies: Vec<f64> = lines
        .filter(|line| line.len() == 7 && (from..=until).contains(&(line[4] + line[5] / 1e6)))
        .map(|line| line[2] / 1e3)
        .collect();
    latencies.sort_by(f64::total_cmp);
    let server_log: String = fs::read_to_string(world.cluster.log()).unwrap().split_off(log_before);
    let row_waits: usize = server_log
        .lines()
        .filter(|line| line.contains("still waiting") && !line.contains("extension of relation"))
        .count();
    Noticed { p99_ms: latencies[latencies.len() * 99 / 100], errors, row_waits }
}
