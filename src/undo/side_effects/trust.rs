//! Spares a large undo its trials, which take several times as long as the statement.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::evidence::doubts::echoes::Written;
use crate::plan::TableId;
use crate::undo::statements::Fitted;

/// A DELETE trigger may mirror only some rows, so a few prove nothing.
const ENOUGH: u64 = 10_000;

/// The tables of a statement, and those that its triggers update.
pub type Pairing = [Vec<TableId>; 2];

/// For how many rows trials have found nothing to take back. `None` once one has.
#[derive(Default)]
pub struct Mirrored(Mutex<HashMap<Pairing, Option<u64>>>);

/// `None` if triggers do more to a table than update it, or than insert into it.
pub fn pairing(all: &[Fitted], tables: &[Written]) -> Option<Pairing> {
    let updated = tables.iter().filter(|it| it.is_updated);
    let is_plain = tables.iter().all(|it| it.deleted == 0) && updated.clone().all(|it| it.inserted == 0);
    is_plain.then(|| [all.iter().map(|fitted| fitted.table.id).collect(), updated.map(|it| it.table.id).collect()])
}

impl Mirrored {
    pub(super) fn note(&self, pairing: Pairing, rows: Option<u64>) {
        let mut all = self.0.lock().expect("no holder panics");
        let sum = all.entry(pairing).or_insert(Some(0));
        *sum = sum.zip(rows).map(|(sum, rows)| sum + rows);
    }

    pub(super) fn has(&self, pairing: &Pairing) -> bool {
        self.0.lock().expect("no holder panics").get(pairing).is_some_and(|rows| *rows >= Some(ENOUGH))
    }
}
