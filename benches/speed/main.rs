//! `make bench`, or `cargo bench -- CASE…` for some cases. `docs/performance.md` has the method.

#[path = "../../tests/support/mod.rs"]
mod support;

mod cleanup;
mod files;
mod neighbour;
mod results;
mod rig;
mod split;

use results::Figure;
use rig::Rig;

type Case = fn(&Rig) -> Vec<Figure>;

const CASES: [(&str, Case); 6] = [
    ("split", split::large),
    ("small", split::small),
    ("purge", cleanup::purge),
    ("idle", cleanup::idle),
    ("files", files::delete_and_block),
    ("neighbour", neighbour::traffic),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| !CASES.iter().any(|(case, _)| case == name)) {
        panic!("there is no case `{unknown}`; there are {:?}", CASES.map(|(name, _)| name));
    }
    let rig: Rig = Rig::start();
    let mut figures: Vec<Figure> = Vec::new();
    for (name, case) in CASES.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name))
    {
        eprintln!("{name}…");
        figures.extend(case(&rig).into_iter().inspect(|figure| eprintln!("{}", figure.row())));
    }
    results::print(&figures);
}
