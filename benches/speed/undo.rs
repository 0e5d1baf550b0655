//! The million-row split taken back.

use std::thread;
use std::time::Duration;

use crate::results::{Figure, median};
use crate::rig::{self, Rig, seconds, split_first_clinic};
use crate::support::{Background, World};
use crate::waits::longest_writer;

const TABLES: [&str; 7] = ["users", "pets", "services", "appointments", "reports", "attachments", "invoices"];

struct Round {
    split: f64,
    undo: f64,
    longest_transaction: f64,
    peak_megabytes: f64,
    /// The journal, and the rows that left their tables.
    megabytes: (f64, f64),
}

pub fn million(rig: &Rig) -> Vec<Figure> {
    let million = rig.million();
    let rounds: Vec<Round> = (0..rig.rounds).map(|_| rig.on_copy(&million, round)).collect();
    let pairs = |pair: fn(&Round) -> (f64, f64)| rounds.iter().map(pair).collect::<Vec<_>>();
    vec![
        Figure::ratio(
            "Undo the million-row split, against that split",
            2.0,
            &pairs(|round| (round.undo, round.split)),
            "s",
        ),
        Figure::ratio(
            "Its longest writing transaction, against the split",
            0.1,
            &pairs(|round| (round.longest_transaction, round.split)),
            "s",
        ),
        Figure {
            case: "Its peak memory",
            value: median(rounds.iter().map(|round| round.peak_megabytes)),
            limit: 64.0,
            unit: " MB",
            detail: String::new(),
        },
        Figure::ratio(
            "The journal's size, against the rows' in their tables",
            0.5,
            &pairs(|round| round.megabytes),
            "MB",
        ),
    ]
}

fn round(world: &World) -> Round {
    let megabytes = |select: &str| world.value(select).parse::<f64>().unwrap() / 1e6;
    let rows = || {
        TABLES
            .map(|table| megabytes(&format!("SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {table} t")))
            .iter()
            .sum::<f64>()
    };
    let before = rows();
    let split = split_first_clinic(world).seconds;
    let sizes = (megabytes("SELECT pg_total_relation_size('offboard.journal')"), before - rows());

    let (mut longest, mut longest_transaction, mut peak_megabytes) = (longest_writer(world), 0.0_f64, 0.0_f64);
    let undo = seconds(|| {
        let mut process = Background::start(&mut world.command(&["undo", "1", "--reason", "the benchmark"]));
        while process.is_running() {
            peak_megabytes = peak_megabytes.max(rig::peak_megabytes(process.pid()).unwrap_or_default());
            longest_transaction = longest_transaction.max(longest(world));
            thread::sleep(Duration::from_millis(50));
        }
        process.wait().ok();
    });
    Round { split, undo, longest_transaction, peak_megabytes, megabytes: sizes }
}
