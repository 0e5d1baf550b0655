//! Gets a statement past triggers that refuse it, since they take old rows for new ones.
//!
//! It is tried with the tenant enabled, then in another order, then with the [`Leeway`]s that let more rows through.
//! What is still refused is a conflict.

use anyhow::Result;
use diesel::PgConnection;

use super::leeway::{self, Leeway};
use super::search::{self, on_trial};
use super::side_effects::Statement;
use super::sieve::Sifted;
use super::statements::Fitted;
use super::tally::Tally;
use super::triggers::REMEDY;
use super::write::Outcome;
use crate::db;
use crate::plan::TableId;
use crate::words::count;

/// Lines that no leeway gets past a trigger.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot put {} of {name} back: {why}; `offboard undo --skip-conflicts` goes on without", count(lines.len() as u64, "row"))]
pub struct Refused {
    pub table: TableId,
    name: String,
    pub why: String,
    pub lines: Vec<i64>,
}

pub fn insist(conn: &mut PgConnection, statement: &Statement, tally: &mut Tally) -> Result<Vec<Outcome>> {
    let Statement { undo, all, triggers, .. } = *statement;
    let plan = &*undo.plan;
    let write = |conn: &mut PgConnection, tally: &mut Tally, leeways: &[Leeway], order: &[i64]| {
        let (feigned, real): (Vec<_>, Vec<_>) = leeways.iter().cloned().partition(Leeway::is_feigned);
        let statement = Statement { feigned: &feigned, order, ..*statement };
        tally.attempt(conn, |conn, tally| {
            leeway::with(conn, plan, &real, tally, &mut |conn, tally| statement.run(conn, tally))
        })
    };
    let mut error = match write(conn, tally, &[], &[])? {
        Err(error) if all.iter().any(|fitted| triggers.are_on(fitted.table)) => error,
        outcome => return outcome,
    };
    let mut enabled = Vec::from_iter(Leeway::enabling(undo, triggers));
    let is_written = all.iter().any(|fitted| fitted.table.id == plan.tenant_table().id);
    if is_written || tally.aside(conn, |conn| on_trial(conn, plan, &enabled, &mut |_| Ok(())))?.is_none() {
        enabled.clear();
    }
    if !enabled.is_empty() {
        match write(conn, tally, &enabled, &[])? {
            Err(next) => error = next,
            outcome => return outcome,
        }
    }
    let leeways = leeway::candidates(conn, statement, db::table_of(&error))?;
    let ways = tally.aside(conn, |conn| db::rehearse(conn, |conn| search::ways(conn, statement, enabled, &leeways)))?;
    let Some(best) = ways.last() else { return Err(error) };
    let mut refused = &best.sifted;
    if refused.refused.is_empty() {
        let outcome = write(conn, tally, &best.leeways, &best.sifted.order)?;
        // Then the stock has really run out.
        let unfeigned = ways.iter().rfind(|way| !way.leeways.iter().any(Leeway::is_feigned));
        match unfeigned.filter(|way| outcome.is_err() && !way.sifted.refused.is_empty()) {
            Some(way) => refused = &way.sifted,
            None => return outcome,
        }
    }
    Err(refusal(statement, refused).map_or(error, Into::into))
}

/// Those of one table and cause. `None` if a trigger lacks a grant or is broken, which is no fault of the rows.
fn refusal(statement: &Statement, Sifted { refused, .. }: &Sifted) -> Option<Refused> {
    let first = refused.first().filter(|_| refused.iter().all(|failure| !failure.state.starts_with("42")))?;
    let Fitted { lines, table, .. } = statement.all.iter().find(|fitted| fitted.lines.numbers.contains(&first.line))?;
    let alike = refused.iter().filter(|it| lines.numbers.contains(&it.line) && it.constraint == first.constraint);
    let under = if first.constraint.is_empty() { String::new() } else { format!(" under {}", first.constraint) };
    Some(Refused {
        table: table.id,
        name: table.name().to_owned(),
        why: format!("a trigger ({}) refuses it{under}; {REMEDY}", statement.triggers.names(table)),
        lines: alike.map(|failure| failure.line).collect(),
    })
}
