//! The split against the baseline, and against itself at other sizes.

use crate::results::Figure;
use crate::rig::{Rig, Split, by_hand, split_first_clinic};

pub fn large(rig: &Rig) -> Vec<Figure> {
    let (million, tenth): (String, String) = (rig.clinics(40_000, 3), rig.clinics(4_000, 3));
    let rounds: Vec<(Split, f64, Split)> = (0..rig.rounds)
        .map(|_| {
            (
                rig.on_copy(&million, split_first_clinic),
                rig.on_copy(&million, by_hand),
                rig.on_copy(&tenth, split_first_clinic),
            )
        })
        .collect();
    let pairs = |other: fn(&(Split, f64, Split)) -> f64| {
        rounds.iter().map(|round| (round.0.seconds, other(round))).collect::<Vec<(f64, f64)>>()
    };
    let peak = |pick: fn(&(Split, f64, Split)) -> &Split| {
        rounds.iter().map(|round| pick(round).peak_megabytes).fold(0.0, f64::max)
    };
    let (at_million, at_tenth): (f64, f64) = (peak(|round| &round.0), peak(|round| &round.2));
    vec![
        Figure::ratio("Split a million-row tenant, against `by_hand.sql`", 1.3, &pairs(|round| round.1), "s"),
        Figure::ratio("Ten times the rows", 12.0, &pairs(|round| round.2.seconds), "s"),
        Figure {
            case: "The daemon's peak memory",
            value: at_million.max(at_tenth),
            limit: 50.0,
            unit: " MB",
            detail: format!("{at_million:.1} MB at a million rows, {at_tenth:.1} MB at a tenth of that"),
        },
    ]
}

pub fn small(rig: &Rig) -> Vec<Figure> {
    let (many, few): (String, String) = (rig.clinics(40, 3_000), rig.clinics(40, 300));
    let time = |template: &str| rig.on_copy(template, split_first_clinic).seconds;
    let pairs: Vec<(f64, f64)> = (0..rig.rounds).map(|_| (time(&many), time(&few))).collect();
    vec![Figure::ratio("A 1,000-row tenant, with ten times the neighbours", 1.5, &pairs, "s")]
}
