//! The split against the baseline, and against itself at other sizes.

use crate::results::Figure;
use crate::rig::{Rig, Split, by_hand, split_first_clinic};

type Pair = (f64, f64);

pub fn large(rig: &Rig) -> Vec<Figure> {
    let (million, tenth): (String, String) = (rig.clinics(40_000, 3), rig.clinics(4_000, 3));
    let split = |template: &str| rig.on_copy(template, split_first_clinic);
    let rounds: Vec<((Split, Split), f64)> =
        rig.pairs(|| (split(&million), split(&tenth)), || rig.on_copy(&million, by_hand));
    let (against_hand, against_tenth): (Vec<Pair>, Vec<Pair>) =
        rounds.iter().map(|((large, small), hand)| ((large.seconds, *hand), (large.seconds, small.seconds))).unzip();
    let (at_million, at_tenth): (f64, f64) = rounds.iter().fold((0.0, 0.0), |(million, tenth), ((large, small), _)| {
        (large.peak_megabytes.max(million), small.peak_megabytes.max(tenth))
    });
    vec![
        Figure::ratio("Split a million-row tenant, against `by_hand.sql`", 1.3, &against_hand, "s"),
        Figure::ratio("Ten times the rows", 12.0, &against_tenth, "s"),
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
    let pairs: Vec<Pair> = rig.pairs(|| time(&many), || time(&few));
    vec![Figure::ratio("A 1,000-row tenant, with ten times the neighbours", 1.5, &pairs, "s")]
}
