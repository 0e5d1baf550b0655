//! Undoes one step of the journal in one transaction, statement by statement, the last first.

use anyhow::{Context, Result, bail};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::insisting::insist;
use super::leeway::{self, Leeway};
use super::lines::{self, Lines};
use super::resetting::Version;
use super::side_effects::Statement;
use super::statements::{self, Fitted, Work};
use super::tally::{Counts, Tally, add};
use super::triggers::Triggers;
use super::write::Outcome;
use super::{Undo, unwiped};
use crate::db::query;
use crate::journal::{Kind, Listed, Part};
use crate::plan::TableId;
use crate::split::views;
use crate::vault::{pieces, restore};

/// Once the database `has_refused` the step, it is made easier on triggers: swept rows return with the values from before
/// their wipe, and each statement is [insisted](insist) on.
pub fn put_back(conn: &mut PgConnection, undo: &Undo, step: &[Listed], has_refused: bool) -> Result<()> {
    let (mut tally, refilled, triggers) = (Tally::begin(conn)?, refilled(conn, undo)?, Triggers::read(conn)?);
    let (mut written, mut dropped, mut earlier) = (Vec::new(), Vec::new(), Vec::<Version>::new());
    let has_deferred = undo.plan.tables.iter().any(|table| table.relation.has_deferred_triggers);
    let [mut back, mut not_found, mut newer] = [(); 3].map(|()| Counts::new());
    conn.batch_execute("SET CONSTRAINTS ALL DEFERRED")?;
    for listed in step {
        let parts = lines::of(listed, &listed.take(conn, &undo.seal)?)?;
        let mut all = fit(conn, undo, &parts, has_refused)?;
        for fitted in &all {
            dropped.extend(fitted.stored.dropped().map(|column| format!("{}.{}", fitted.stored.name, column.name)));
        }
        all.retain(|fitted| !matches!(&fitted.work, Work::Revert(revert) if revert.written().next().is_none()));
        let others =
            refilled.iter().copied().filter(|id| all.iter().all(|fitted| fitted.table.id != *id)).collect_vec();
        let statement = Statement {
            undo,
            all: &all,
            triggers: &triggers,
            refilled: &others,
            back: &earlier,
            feigned: &[],
            order: &[],
        };
        let outcomes =
            if has_refused { insist(conn, &statement, &mut tally) } else { statement.run(conn, &mut tally) }?;
        for (fitted, Outcome { lines, rows, differing, .. }) in all.iter().zip(outcomes) {
            let (name, table) = (fitted.table.name(), &undo.plan.tables[fitted.table.id]);
            written.push(table);
            if has_deferred && Version::in_journal(fitted).is_some() {
                if earlier.iter().all(|rows| rows.table.id != table.id) {
                    earlier.push(Version::empty(conn, table, "back")?);
                }
                earlier
                    .iter()
                    .filter(|rows| rows.table.id == table.id)
                    .try_for_each(|rows| rows.add(conn, fitted).map(drop))?;
            }
            tally.discount(name, rows);
            // A tombstone counts when its first wipe is undone.
            if listed.kind != Kind::Tombstones || !fitted.table.has_tombstones() {
                add(&mut back, name, rows);
            }
            add(&mut not_found, name, lines.saturating_sub(rows));
            match fitted.work {
                Work::Insert(_) => tally.note_altered(name, differing),
                Work::Revert(_) => add(&mut newer, name, differing),
            }
        }
    }
    meet_deferred(conn, undo, &mut tally, Leeway::enabling(undo, &triggers).filter(|_| has_refused))
        .map_err(|error| triggers.blame(error, written.into_iter(), true))
        .context("cannot meet the deferred constraints")?;
    let rewritten = tally.by_triggers(conn)?;
    views::mark_stale(conn, &undo.plan)?;
    undo.plan.catalog.require_current(conn)?;
    undo.count(conn, |undone| {
        for (total, counts) in [
            (&mut undone.written_by_triggers, rewritten),
            (&mut undone.writes, back),
            (&mut undone.not_found, not_found),
            (&mut undone.newer_values, newer),
        ] {
            counts.iter().for_each(|(table, rows)| add(total, table, *rows));
        }
        undone.dropped_columns.extend(dropped);
    })
}

/// The parts that are rows. offboard's own entries go back at once.
fn fit<'a>(conn: &mut PgConnection, undo: &'a Undo, parts: &'a [Lines], has_refused: bool) -> Result<Vec<Fitted<'a>>> {
    let mut all = Vec::new();
    for lines in parts {
        match statements::fit(conn, undo, lines)? {
            Some(Ok(fitted)) if has_refused => all.push(unwiped::with_old_values(conn, undo, fitted)?),
            Some(Ok(fitted)) => all.push(fitted),
            Some(Err((table, why))) if lines.left(conn)? > 0 => bail!("cannot put rows of {table} back: {why}"),
            None if matches!(lines.part, Part::Entries) => remember(conn, undo, lines)?,
            _ => {}
        }
    }
    Ok(all)
}

fn meet_deferred(conn: &mut PgConnection, undo: &Undo, tally: &mut Tally, enabling: Option<Leeway>) -> Result<()> {
    let mut meet = |conn: &mut PgConnection, _: &mut Tally| Ok(conn.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?);
    if let Some(enabling) = enabling
        && tally.attempt(conn, |conn, tally| leeway::with(conn, &undo.plan, &[enabling], tally, &mut meet))?.is_ok()
    {
        return Ok(());
    }
    meet(conn, tally)
}

/// The tables that get rows back.
fn refilled(conn: &mut PgConnection, undo: &Undo) -> Result<Vec<TableId>> {
    let select = "SELECT jsonb_array_elements_text(receipt -> 'undone' -> 'refilled') FROM offboard.decommission_requests WHERE id = $1";
    let names: Vec<String> = query(select).int(undo.request).column(conn)?;
    Ok(names.iter().filter_map(|name| Some(undo.plan.table(name)?.id)).collect())
}

fn remember(conn: &mut PgConnection, undo: &Undo, lines: &Lines) -> Result<()> {
    let insert = format!(
        "INSERT INTO offboard.entries OVERRIDING SYSTEM VALUE SELECT entry.* \
         FROM {}, jsonb_populate_record(NULL::offboard.entries, {}::jsonb) entry WHERE tenant_id <> $2 \
         AND tenant_id IN (SELECT tenant_id FROM offboard.departed_tenants UNION SELECT tenant_id FROM offboard.splitting_requests) \
         ON CONFLICT DO NOTHING",
        lines.select(1),
        lines.field(1)
    );
    lines.query(insert).text(&*undo.tenant).execute(conn).map(drop)
}

pub fn put_back_large_objects(conn: &mut PgConnection, undo: &Undo, listed: &Listed) -> Result<()> {
    let kept = [-listed.id];
    let spare = "DELETE FROM offboard.released_large_objects WHERE object IN (SELECT object FROM offboard.large_objects WHERE block_id = $1)";
    query(spare).int(kept[0]).execute(conn)?;
    // One that is there and differs was spared for a remaining row, and has been written to since.
    for (_, needless) in restore::large_objects::put_back(conn, &undo.seal, &kept)? {
        query("SELECT lo_unlink($1::oid)").int(needless).execute(conn)?;
    }
    pieces::destroy(conn, &kept)?;
    listed.take(conn, &undo.seal).map(drop)
}
