//! Finds the old keys at which a different file lies now, which is never overwritten, and the copies that are lost or cut short.

use std::collections::BTreeMap;

use anyhow::Result;
use diesel::PgConnection;
use itertools::{Itertools, izip};

use super::Trial;
use crate::app::App;
use crate::db::query;
use crate::files::restore::{self, Place};
use crate::journal::files::State;
use crate::journal::{self, Kind};
use crate::undo::files::{Wanted, wanted};
use crate::undo::{Undo, blocks, lines};

const TAKEN: &str = "a different file is at its old key now";
const LOST: &str = "its copy is missing from offboard-undo/";
const CUT_SHORT: &str = "its copy in offboard-undo/ is shorter than it was";
/// The undo that is being repeated has used the copies up, and its files may have been deleted since.
const IS_REPLAYED: &str =
    "SELECT EXISTS (SELECT FROM offboard.replays WHERE step ->> 'do' = 'undo' AND (step ->> 'request')::bigint = $1)";

#[derive(Default)]
pub struct Taken {
    pub(super) is_replayed: bool,
    pub(super) blocks: Vec<i64>,
    /// The journal's lines, by store and reason.
    lines: BTreeMap<(String, &'static str), Vec<i64>>,
}

/// It calls the stores, so it comes before the trial's transaction.
pub fn taken(app: &App, undo: &Undo) -> Result<Taken> {
    let is_replayed = app.db.blocking(|conn| query(IS_REPLAYED).int(undo.request).value(conn))?;
    let mut taken = Taken { is_replayed, ..Taken::default() };
    for listed in app.db.blocking(|conn| journal::list(conn, undo.request, &[Kind::Blocks, Kind::Files]))? {
        if listed.kind == Kind::Blocks {
            let ids = app.db.blocking(|conn| blocks::ids(conn, undo, &listed, "true"))?;
            taken.blocks.extend(restore::with_taken_keys(app, &ids)?);
        } else if let Some(Wanted { store, vault, lines, transfers, sizes }) = wanted(app, undo, &listed)? {
            let found = vault.sizes(&transfers.iter().map(|transfer| transfer.from.clone()).collect_vec());
            for ((line, state), place, size, found) in
                izip!(lines, restore::places(vault, store, &transfers), sizes, found)
            {
                let found = found.map_err(|fault| vault.unusable(fault))?;
                let why = match place.map_err(|fault| store.unusable(fault))? {
                    Place::Free if found < size => CUT_SHORT,
                    Place::Taken if state == State::Deleted => TAKEN,
                    Place::Lost if state.is_made() && !is_replayed => LOST,
                    _ => continue,
                };
                taken.lines.entry((store.name.clone(), why)).or_default().push(line);
            }
        }
    }
    Ok(taken)
}

impl Trial<'_> {
    pub(super) fn skip_files(&mut self, conn: &mut PgConnection, taken: &Taken) -> Result<()> {
        for ((store, why), lines) in &taken.lines {
            query(lines::skipping(self.undo.request, "SELECT unnest($1), NULL::text")).ints(lines).execute(conn)?;
            self.note(&format!("store {store}"), why, lines.len() as u64);
        }
        Ok(())
    }
}
