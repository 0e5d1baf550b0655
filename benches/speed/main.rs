//! `make bench`, or `cargo bench -- CASE…` for some cases. `docs/performance.md` has the method.
//!
//! `OFFBOARD_BENCH_SCALE=0.01` shrinks the data, to try a case out. Its figures then mean nothing.

#[path = "../../tests/support/mod.rs"]
mod support;

mod cleanup;
mod commands;
mod discovery;
mod files;
mod ledger;
mod neighbour;
mod person;
mod results;
mod rig;
mod search;
mod shapes;
mod split;
mod traces;
mod undo;
mod waits;

use results::Figure;
use rig::Rig;

type Case = fn(&Rig) -> Vec<Figure>;

const CASES: &[(&str, Case)] = &[
    ("split", split::large),
    ("undo", undo::million),
    ("counted", shapes::counted),
    ("waits", waits::at_a_million),
    ("tenfold", waits::at_ten_million),
    ("chain", shapes::chain),
    ("queue", split::queue),
    ("tombstones", cleanup::tombstones),
    ("neighbour", neighbour::traffic),
    ("wide", shapes::wide),
    ("heavy", shapes::heavy),
    ("small", split::small),
    ("discovery", discovery::tenfold),
    ("person", person::one),
    ("erasures", person::queue),
    ("purge", cleanup::purge),
    ("search", search::by_value),
    ("ledger", ledger::check),
    ("idle", cleanup::idle),
    ("traces", traces::search),
    ("containers", traces::containers),
    ("files", files::delete_and_block),
    ("commands", commands::tenfold),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| !CASES.iter().any(|(case, _)| case == name)) {
        panic!("there is no case `{unknown}`; there are {:?}", CASES.iter().map(|(name, _)| name).collect::<Vec<_>>());
    }
    let rig = Rig::start();
    let mut figures = Vec::new();
    for (name, case) in CASES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        eprintln!("{name}…");
        let took =
            rig::seconds(|| figures.extend(case(&rig).into_iter().inspect(|figure| eprintln!("{}", figure.row()))));
        eprintln!("{name} took {took:.0} s");
    }
    results::print(&figures);
}
