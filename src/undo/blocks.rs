//! Takes out of the vault what the split put there, once its rows are back.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Undo;
use super::lines::{self, Lines};
use crate::app::App;
use crate::files::restore::Receiver;
use crate::files::{self, Session};
use crate::journal::Listed;
use crate::vault::{purge, restore};

/// Selects each block's `id`, the rows that it `gained`, and what it was before: its `size` is NULL for a new one.
pub fn select(lines: &Lines) -> String {
    format!(
        "SELECT ob_line, id::bigint, gained::bigint, size::bigint, packs, tenants, needed, dated_at, expires_at, awaits_object \
         FROM (SELECT * FROM {}) ob_l (ob_line, id, gained, size, packs, tenants, needed, dated_at, expires_at, awaits_object)",
        lines.select(1)
    )
}

/// The ids of the pack's blocks that meet `condition`, and are not skipped.
pub fn ids(conn: &mut PgConnection, undo: &Undo, listed: &Listed, condition: &str) -> Result<Vec<i64>> {
    let pack = listed.read(conn, &undo.seal)?;
    let ids =
        |lines: &Lines| lines.query(format!("SELECT id FROM ({}) was WHERE {condition}", select(lines))).column(conn);
    lines::of(listed, &pack)?.iter().map(ids).flatten_ok().collect()
}

pub async fn give_up(app: &App, undo: Undo, listed: Listed) -> Result<()> {
    let (lending, pack) = (undo.clone(), listed.clone());
    let lend = move |app: &App| {
        let joined = app.db.blocking(|conn| ids(conn, &lending, &pack, "size IS NOT NULL"))?;
        files::restore::lend(&Session::new(app, Some(lending.plan.clone())), &joined)
    };
    app.off_thread(lend).await?;
    app.exclusively(move |conn| {
        let (pack, skipped) = (listed.take(conn, &undo.seal)?, lines::skipped(conn, &listed)?.len());
        let mut to = Receiver { tenant: &undo.tenant, is_replayed: false };
        undo.count(conn, |undone| to.is_replayed = undone.is_replayed)?;
        for lines in lines::of(&listed, &pack)? {
            let revert = lines.query(format!(include_str!("revert_blocks.sql"), lines = select(&lines)));
            let (new, joined, all): (Vec<i64>, Vec<i64>, usize) = revert.load(conn)?.remove(0);
            if !joined.is_empty() {
                purge::dates::forget_since(conn, undo.request)?;
            }
            let files = files::restore::queue_joined(conn, &undo.seal, &joined, undo.request, to)?
                + restore::end(conn, &undo.seal, &new, to)?;
            undo.count(conn, |undone| {
                (undone.blocks, undone.files) = (undone.blocks + new.len() as u64, undone.files + files as u64);
                undone.blocks_kept += (all - new.len() + skipped) as u64;
            })?;
        }
        Ok(())
    })
    .await
}
