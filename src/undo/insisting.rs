//! Gets a statement past triggers that refuse it, since they take old rows for new ones.
//!
//! It is tried with the tenant enabled, then in another order, then with each [`Leeway`] that lets more rows through.
//! What is still refused is a conflict.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::leeway::{self, Alternatives, Leeway};
use super::side_effects::Statement;
use super::sieve::{Sieve, Sifted};
use super::statements::Fitted;
use super::tally::Tally;
use super::triggers::REMEDY;
use super::write::Outcome;
use crate::db;
use crate::plan::{Plan, TableId};
use crate::words::count;

/// How many refused lines a leeway is tried on, before it is on all.
const SAMPLE: usize = 100;

/// Lines that no leeway gets past a trigger.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot put {} of {name} back: {why}; `offboard undo --skip-conflicts` goes on without", count(lines.len() as u64, "row"))]
pub struct Refused {
    pub table: TableId,
    name: String,
    pub why: String,
    pub lines: Vec<i64>,
}

/// Some leeways, and what triggers take with them.
#[derive(Clone)]
struct Way<'a> {
    leeways: Vec<Leeway<'a>>,
    sifted: Sifted,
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
    let mut enabled = Vec::from_iter(Leeway::enabling(undo));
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
    let leeways = leeway::candidates(conn, undo, all, db::table_of(&error))?;
    let ways = tally.aside(conn, |conn| db::rehearse(conn, |conn| search(conn, plan, all, enabled, &leeways)))?;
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

/// Each way has one leeway more than the last, and fewer lines refused. The caller must roll back.
fn search<'a>(
    conn: &mut PgConnection,
    plan: &Plan,
    all: &[Fitted],
    mut leeways: Vec<Leeway<'a>>,
    candidates: &[Alternatives<'a>],
) -> Result<Vec<Way<'a>>> {
    let (sieve, mut candidates, mut ways) = (Sieve::new(conn, plan, all)?, candidates.iter(), Vec::<Way>::new());
    loop {
        let mut next = None;
        let sifted = on_trial(conn, plan, &leeways, &mut |conn| {
            let sifted = sieve.sift(conn, &sieve.lines)?;
            let is_better = ways.last().is_none_or(|best| sifted.refused.len() < best.sifted.refused.len());
            if is_better {
                next = first_that_helps(conn, plan, &sieve, &sifted, &mut candidates)?;
            }
            Ok(is_better.then_some(sifted))
        })?;
        match (sifted.flatten(), ways.pop()) {
            (Some(sifted), best) => ways.extend(best.into_iter().chain([Way { leeways: leeways.clone(), sifted }])),
            // The last one has done more harm than good, so the search goes on from the way before it.
            (None, Some(best)) if best.leeways.len() < leeways.len() => {
                leeways = best.leeways;
                continue;
            }
            (None, best) => ways.extend(best),
        }
        match next {
            Some(leeway) => leeways.push(leeway),
            None => return Ok(ways),
        }
    }
}

fn first_that_helps<'a>(
    conn: &mut PgConnection,
    plan: &Plan,
    sieve: &Sieve,
    Sifted { refused, .. }: &Sifted,
    candidates: &mut std::slice::Iter<Alternatives<'a>>,
) -> Result<Option<Leeway<'a>>> {
    let sample = refused.iter().step_by(refused.len().div_ceil(SAMPLE).max(1)).map(|it| it.line).collect_vec();
    for alternatives in candidates.take_while(|_| !sample.is_empty()) {
        let mut best = (None, sample.len());
        for leeway in alternatives {
            let sift = &mut |conn: &mut PgConnection| sieve.sift(conn, &sample);
            let Some(Sifted { refused, .. }) = on_trial(conn, plan, std::slice::from_ref(leeway), sift)? else {
                continue;
            };
            if refused.len() < best.1 {
                best = (Some(leeway.clone()), refused.len());
            }
            // The feigned ones that follow go less far.
            if refused.is_empty() || leeway.is_feigned() {
                break;
            }
        }
        if best.0.is_some() {
            return Ok(best.0);
        }
    }
    Ok(None)
}

/// Rolls back. `None` if a leeway cannot be had, or `work` fails.
fn on_trial<T>(
    conn: &mut PgConnection,
    plan: &Plan,
    leeways: &[Leeway],
    work: &mut dyn FnMut(&mut PgConnection) -> Result<T>,
) -> Result<Option<T>> {
    match db::rehearse(conn, |conn| leeway::with(conn, plan, leeways, &mut Tally::default(), &mut |conn, _| work(conn)))
    {
        Err(error) if db::is_transient(&error) => Err(error),
        outcome => Ok(outcome.ok()),
    }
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
