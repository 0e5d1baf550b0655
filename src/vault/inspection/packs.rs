//! Whether each block has its rows and its large objects, as they were sealed.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::{Inspection, Kind};
use crate::db::{self, query};
use crate::files::record;
use crate::seal::Seal;
use crate::vault::pieces;
use crate::vault::rows::{self, Which};

const BYTES_A_NIGHT: i64 = 256 << 20;
const BLOCKS_AT_ONCE: i64 = 5000;

pub fn inspect(inspection: &mut Inspection) -> Result<()> {
    let (app, seal) = (inspection.app, inspection.app.seal()?);
    let nights = "SELECT 1 + (pg_table_size('offboard.vault') + pg_table_size('offboard.large_object_pieces')) / $1";
    let nights: u64 = app.db.blocking(|conn| query(nights).int(BYTES_A_NIGHT).value(conn))?;
    let mut after = 0;
    loop {
        app.ensure_running()?;
        let next = query(include_str!("next_blocks.sql")).int(after).int(BLOCKS_AT_ONCE);
        let blocks: Vec<(i64, bool)> = app.db.blocking(|conn| next.column(conn))?;
        let Some(&(last, _)) = blocks.last() else { return Ok(()) };
        after = last;
        let due = blocks.into_iter().filter(|(id, adds_up)| !adds_up || inspection.is_due(*id, *id as u64, nights));
        let due = due.map(|(id, _)| id).collect_vec();
        // On one snapshot, so that a block that is purged or restored meanwhile does not seem damaged.
        for (block, why) in app.db.blocking_snapshot(|conn| damaged(conn, &seal, &due))? {
            inspection.note(Kind::Damaged, Some(block), why);
        }
    }
}

/// Halves `blocks` until each that does not open stands alone.
pub fn damaged(conn: &mut PgConnection, seal: &Seal, blocks: &[i64]) -> Result<Vec<(i64, String)>> {
    match (open(conn, seal, blocks), blocks) {
        (Ok(()), _) => Ok(Vec::new()),
        (Err(error), _) if error.is::<diesel::result::Error>() => Err(error),
        (Err(error), [block]) => Ok(vec![(*block, db::describe(&error))]),
        (Err(_), _) => {
            let (first, second) = blocks.split_at(blocks.len() / 2);
            Ok([damaged(conn, seal, first)?, damaged(conn, seal, second)?].concat())
        }
    }
}

fn open(conn: &mut PgConnection, seal: &Seal, blocks: &[i64]) -> Result<()> {
    rows::each(conn, seal, Which::Blocks(blocks), |_, _, _, _| Ok(()))?;
    record::each(conn, seal, record::of_blocks(blocks), |_| Ok(()))?;
    pieces::of_blocks(conn, blocks)?.iter().try_for_each(|object| object.each_piece(conn, seal, |_, _, _| Ok(())))
}
