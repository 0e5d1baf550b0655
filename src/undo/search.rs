//! Looks for the leeways with which triggers refuse the fewest of a statement's lines.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::leeway::{self, Alternatives, Leeway};
use super::side_effects::Statement;
use super::sieve::{Failure, Sieve, Sifted};
use super::tally::Tally;
use super::write;
use crate::db;
use crate::plan::Plan;

/// How many refused lines a leeway is tried on, before it is on all.
const SAMPLE: usize = 100;

/// How many leeways one line may need.
const DEPTH: usize = 4;

/// Some leeways, and what triggers take with them.
pub struct Way<'a> {
    pub leeways: Vec<Leeway<'a>>,
    pub sifted: Sifted,
}

struct Search<'s, 'a> {
    plan: &'s Plan,
    sieve: Sieve<'s>,
    candidates: &'s [Alternatives<'a>],
    /// The candidates that have been tried on all lines.
    spent: BTreeSet<usize>,
}

/// Leeways, each with its place among the candidates.
type Path<'a> = Vec<(usize, Leeway<'a>)>;

/// The first way has the `leeways`, and each next one has more, and fewer lines refused. The caller must roll back.
pub fn ways<'a>(
    conn: &mut PgConnection,
    statement: &Statement,
    mut leeways: Vec<Leeway<'a>>,
    candidates: &[Alternatives<'a>],
) -> Result<Vec<Way<'a>>> {
    let (plan, all) = (&*statement.undo.plan, statement.all);
    let mut search = Search { plan, sieve: Sieve::new(conn, plan, all)?, candidates, spent: BTreeSet::new() };
    let mut ways = Vec::<Way>::new();
    loop {
        let tried = on_trial(conn, plan, &leeways, &mut |conn| {
            // Line by line takes far longer, and the rows that triggers update are locked meanwhile.
            let sifted = match db::rehearse(conn, |conn| write::together(conn, statement, None)) {
                Ok(_) => Sifted { order: Vec::new(), refused: Vec::new() },
                Err(error) if db::is_transient(&error) => return Err(error),
                Err(_) => search.sieve.sift(conn, &search.sieve.lines)?,
            };
            if ways.last().is_some_and(|best| sifted.refused.len() >= best.sifted.refused.len()) {
                return Ok(None);
            }
            let sample = sifted.refused.iter().step_by(sifted.refused.len().div_ceil(SAMPLE).max(1)).collect_vec();
            let (lines, met) = (sample.iter().map(|it| it.line).collect_vec(), sample.into_iter().cloned().collect());
            Ok(Some((search.path(conn, &lines, &met, &[])?, sifted)))
        })?;
        let Some((path, sifted)) = tried.flatten() else {
            // The last path has done more harm than good, so the search goes on from the way before it.
            match ways.pop_if(|best| best.leeways.len() < leeways.len()) {
                Some(best) => leeways = best.leeways,
                None => return Ok(ways),
            }
            continue;
        };
        ways.push(Way { leeways: leeways.clone(), sifted });
        if path.is_empty() {
            return Ok(ways);
        }
        for (at, leeway) in path {
            search.spent.insert(at);
            leeways.push(leeway);
        }
    }
}

impl<'a> Search<'_, 'a> {
    /// One that lets some of the `lines` through, or none. Guards come one after another, so a leeway is followed up
    /// where it leads to a refusal that has not been `met`.
    fn path(
        &self,
        conn: &mut PgConnection,
        lines: &[i64],
        met: &HashSet<Failure>,
        taken: &[usize],
    ) -> Result<Path<'a>> {
        let mut leads = Vec::new();
        for at in
            (0..self.candidates.len()).filter(|at| !lines.is_empty() && !self.spent.contains(at) && !taken.contains(at))
        {
            match self.best_of(conn, &self.candidates[at], lines)? {
                Some((leeway, refused)) if refused.len() < lines.len() => return Ok(vec![(at, leeway)]),
                Some((leeway, refused)) if refused.iter().any(|it| !met.contains(it)) => {
                    leads.push((at, leeway, refused))
                }
                _ => {}
            }
        }
        for (at, leeway, refused) in leads.into_iter().filter(|_| taken.len() + 1 < DEPTH) {
            let (met, taken) = (met.iter().cloned().chain(refused).collect(), [taken, &[at]].concat());
            let rest = on_trial(conn, self.plan, std::slice::from_ref(&leeway), &mut |conn| {
                self.path(conn, lines, &met, &taken)
            })?;
            if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                return Ok([vec![(at, leeway)], rest].concat());
            }
        }
        Ok(Vec::new())
    }

    /// With the lines that are still refused. `None` if none can be had.
    fn best_of(
        &self,
        conn: &mut PgConnection,
        alternatives: &[Leeway<'a>],
        lines: &[i64],
    ) -> Result<Option<(Leeway<'a>, Vec<Failure>)>> {
        let mut tried = Vec::new();
        for leeway in alternatives {
            let sift = &mut |conn: &mut PgConnection| self.sieve.sift(conn, lines);
            if let Some(Sifted { refused, .. }) = on_trial(conn, self.plan, std::slice::from_ref(leeway), sift)? {
                tried.push((leeway.clone(), refused));
                // The feigned ones that follow go less far.
                if leeway.is_feigned() {
                    break;
                }
            }
        }
        Ok(tried.into_iter().min_by_key(|(_, refused)| refused.len()))
    }
}

/// Rolls back. `None` if a leeway cannot be had, or `work` fails.
pub fn on_trial<T>(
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
