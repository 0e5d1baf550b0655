//! Meets the application's triggers, which no image has, by taking the undo's next steps and rolling them back.
//!
//! That locks real rows, so it goes only as far as one transaction may. A later refusal stops the undo at its step,
//! which is then the next.

use anyhow::Result;
use diesel::{Connection, PgConnection};

use super::Found;
use crate::db;
use crate::journal::{self, Kind};
use crate::undo::insisting::Refused;
use crate::undo::triggers::Triggers;
use crate::undo::{Undo, rows};

/// The first lines that a trigger refuses, once what has been `found` is left out.
pub(super) fn refused(conn: &mut PgConnection, undo: &Undo, found: &Found, most_rows: u32) -> Result<Option<Refused>> {
    let triggers = Triggers::read(conn)?;
    // A trigger may read a row's large object, and those can be too many to hold.
    if !undo.plan.tables.iter().any(|table| triggers.are_on(table))
        || !journal::list(conn, undo.request, &[Kind::Objects])?.is_empty()
    {
        return Ok(None);
    }
    let outcome = db::rehearse(conn, |conn| {
        found.accept(conn, undo)?;
        let mut lines = 0;
        let packs = journal::list(conn, undo.request, &Kind::OF_ROWS)?;
        for (at, step) in packs.chunk_by(|one, next| one.step == next.step).enumerate() {
            lines += step.iter().map(|listed| listed.lines).sum::<u64>();
            if at > 0 && lines > most_rows.into() {
                break;
            }
            match conn.transaction(|conn| rows::put_back(conn, undo, step, false)) {
                Err(error) if !db::is_transient(&error) => rows::put_back(conn, undo, step, true),
                outcome => outcome,
            }?;
        }
        Ok(())
    });
    outcome.err().map(|error| error.downcast()).transpose()
}
