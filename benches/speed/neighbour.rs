//! What a live tenant's traffic notices of a split.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::results::Figure;
use crate::rig::{PETS, Rig, by_hand, idle_daemon, request_clinics, split};
use crate::support::{Background, World};

struct Noticed {
    latencies: Vec<f64>,
    errors: usize,
    row_waits: usize,
}

/// A p99 rests on a dozen transactions of a round, so this takes twice the rounds and one more.
pub fn traffic(rig: &Rig) -> Vec<Figure> {
    let (million, pets) = (rig.million(), rig.scaled(PETS));
    let ours = |world: &World, settings: &str| {
        world.configure(settings);
        let daemon = idle_daemon(world);
        during(world, pets, || _ = split(world, daemon, || request_clinics(world, 1, 1)))
    };
    let theirs = |world: &World| during(world, pets, || _ = by_hand(world));
    let both = || ["", "worker.connections = 2"].map(|settings| rig.on_copy(&million, |world| ours(world, settings)));
    let rounds = rig.pairs_of(2 * rig.rounds + 1, both, || rig.on_copy(&million, theirs));
    let latency = |case: &'static str, at: usize| {
        let pairs = rounds.iter().map(|(ours, theirs)| (p99(&ours[at].latencies), p99(&theirs.latencies)));
        Figure::ratio(case, 1.0, &pairs.collect::<Vec<_>>(), "ms")
    };
    let all_ours = rounds.iter().flat_map(|(ours, _)| ours);
    let (errors, waits) = all_ours.fold((0, 0), |(errors, waits), ours| (errors + ours.errors, waits + ours.row_waits));
    vec![
        latency("A neighbour's p99 latency, against that during `by_hand.sql`", 0),
        latency("The same with `worker.connections = 2`", 1),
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
fn during(world: &World, pets: u32, work: impl FnOnce()) -> Noticed {
    let log_before = fs::read_to_string(world.cluster.log()).unwrap().len();
    let mut command = Command::new(world.cluster.bin().join("pgbench"));
    command.args(["--no-vacuum", "--rate=300", "--time=600", "--log", "--log-prefix=latencies", "--file"]);
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/neighbour.sql"))
        .arg(format!("--define=pets={pets}"))
        .arg(world.url());
    command.env("PGOPTIONS", "-c log_lock_waits=on -c deadlock_timeout=1ms").current_dir(world.folder());
    let mut pgbench = Background::start(&mut command);
    std::thread::sleep(Duration::from_millis(300));
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let from = now();
    work();
    let until = now();
    // Long enough for pgbench's buffer to reach the file. It stops at its first error.
    std::thread::sleep(Duration::from_secs(1));
    let errors = usize::from(!pgbench.is_running());
    let log = world.read(&format!("latencies.{}", pgbench.pid()));

    // Each line: client, number, latency in µs, script, end in seconds, and its µs.
    let lines = log.lines().map(|line| line.split(' ').filter_map(|field| field.parse().ok()).collect::<Vec<f64>>());
    let latencies = lines
        .filter(|line| line.len() == 7 && (from..=until).contains(&(line[4] + line[5] / 1e6)))
        .map(|line| line[2] / 1e3)
        .collect();
    let server_log = fs::read_to_string(world.cluster.log()).unwrap().split_off(log_before);
    let row_waits = server_log
        .lines()
        .filter(|line| line.contains("still waiting") && !line.contains("extension of relation"))
        .count();
    Noticed { latencies, errors, row_waits }
}

fn p99(latencies: &[f64]) -> f64 {
    let mut sorted = latencies.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * 99 / 100]
}
