//! Dates blocks again from their rows, once their rules have another `where` or `date`. That can only keep them longer.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use crate::app::App;
use crate::db::{self, locks, query};
use crate::plan::{Plan, Rule, Stored, Table};
use crate::settings::Settings;
use crate::vault::rows::{self, Misfit, Which};
use crate::vault::{inspection, shapes};
use crate::{seal, sql};

const NOTE: &str =
    "UPDATE offboard.shapes SET shape = jsonb_set(shape, '{dating}', $2), redated_at = now() WHERE id = $1";

/// What could not be dated, and so must not be purged, each with the reason.
#[derive(Default)]
pub struct Undated {
    shapes: BTreeMap<i64, anyhow::Error>,
    damaged: Damaged,
}

/// By block.
type Damaged = BTreeMap<i64, String>;

impl Undated {
    /// True for a block that waits.
    pub fn condition(&self) -> Option<String> {
        let (shapes, blocks) = (self.shapes.keys().join(","), self.damaged.keys().join(","));
        (!shapes.is_empty() || !blocks.is_empty()).then(|| {
            format!("id IN (SELECT block_id FROM offboard.vault WHERE shapes && '{{{shapes}}}' OR block_id = ANY ('{{{blocks}}}'))")
        })
    }

    /// Fails with the first reason.
    pub fn into_result(self) -> Result<()> {
        let damaged =
            self.damaged.into_values().map(|why| anyhow!("a block waits, since it cannot be dated again: {why}"));
        self.shapes.into_values().chain(damaged).next().map_or(Ok(()), Err)
    }
}

/// In short transactions. One that is interrupted starts again, since a block can be dated twice.
pub fn catch_up(app: &App, plan: &Plan) -> Result<Undated> {
    let behind = app.db.blocking(|conn| behind(conn, plan))?;
    each(behind, |shape, after, damaged| {
        app.ensure_running()?;
        app.db.blocking(|conn| {
            locks::work(conn, app.settings.worker.lock_timeout)?;
            revise_some(conn, plan, &app.settings, shape, after, damaged)
        })
    })
}

/// The same within the caller's transaction.
pub fn foresee(conn: &mut PgConnection, plan: &Plan, settings: &Settings) -> Result<Undated> {
    each(behind(conn, plan)?, |shape, after, damaged| {
        conn.transaction(|conn| revise_some(conn, plan, settings, shape, after, damaged))
    })
}

/// Call it when an undo has given blocks their earlier dates, which may be from before an edit.
pub fn forget_since(conn: &mut PgConnection, request: i64) -> Result<()> {
    let forget = "UPDATE offboard.shapes SET shape = shape - 'dating' \
                  WHERE redated_at > (SELECT split_at FROM offboard.decommission_requests WHERE id = $1)";
    query(forget).int(request).execute(conn).map(drop)
}

fn behind(conn: &mut PgConnection, plan: &Plan) -> Result<Vec<i64>> {
    let is_behind = |stored: &&Stored| stored.table.is_some_and(|table| edited(plan, stored, table).next().is_some());
    Ok(shapes(conn, Some(plan), None)?.iter().filter(is_behind).map(|stored| stored.id).collect())
}

fn each(shapes: Vec<i64>, mut step: impl FnMut(i64, i64, &mut Damaged) -> Result<Option<i64>>) -> Result<Undated> {
    let mut undated = Undated::default();
    for shape in shapes {
        let (mut after, mut damaged) = (Some(0), Damaged::new());
        while let Some(last) = after.take() {
            match step(shape, last, &mut damaged) {
                Err(error) if db::is_transient(&error) => return Err(error),
                Err(error) => drop(undated.shapes.insert(shape, error)),
                Ok(next) => after = next,
            }
        }
        undated.damaged.extend(damaged);
    }
    Ok(undated)
}

/// Takes the next blocks `after` that one which have rows of the shape. Returns the last, or `None` once all are done.
fn revise_some(
    conn: &mut PgConnection,
    plan: &Plan,
    settings: &Settings,
    shape: i64,
    after: i64,
    damaged: &mut Damaged,
) -> Result<Option<i64>> {
    let all = shapes(conn, Some(plan), None)?;
    let Some((stored, table)) = all.iter().find(|stored| stored.id == shape).and_then(|it| Some((it, it.table?)))
    else {
        return Ok(None);
    };
    let next = query(include_str!("next_to_date.sql")).int(shape).int(after);
    let mut blocks: Vec<i64> = next.int(i64::from(settings.worker.rows_per_transaction)).column(conn)?;
    let Some(&last) = blocks.last() else {
        // Otherwise the shape stays behind, so that a block is dated once it has been put back.
        if damaged.is_empty() {
            query(NOTE).int(shape).json(serde_json::to_value(plan.dating(table))?).execute(conn)?;
        }
        return Ok(None);
    };
    let seal = seal::record::check(conn, settings)?;
    let unread = || format!("the blocks with rows of {} wait, since one cannot be dated again", table.name());
    let staged = match rows::stage(conn, &seal, Which::Blocks(&blocks)) {
        Err(error) if !error.is::<diesel::result::Error>() => {
            damaged.extend(inspection::damaged(conn, &seal, &blocks)?);
            blocks.retain(|block| !damaged.contains_key(block));
            rows::stage(conn, &seal, Which::Blocks(&blocks))
        }
        staged => staged,
    };
    staged.with_context(unread)?;
    // Without a subquery, no table of the application's is locked.
    let mut texts = table.rules.iter().flat_map(|rule| rule.spec.filter.iter().chain(&rule.spec.date));
    let others = if texts.any(|text| plan.reads(table, text).reads_other_rows()) { &all[..] } else { &[] };
    revise(conn, plan, table, &blocks, |rule| {
        rows::evaluate(others, stored, &rule.date(), &format!(" WHERE {}", rule.condition), Misfit::IsNull)
    })?;
    // A held object is still in its table, and only its history is in the block.
    for table in edited(plan, stored, table).filter(|table| !plan.records_on(table).is_empty()) {
        revise(conn, plan, table, &blocks, |rule| {
            let (date, is_awaited) = (rule.date(), sql::all![table.is_awaited(), &rule.condition]);
            format!(
                "SELECT ob_b.id, ob_value FROM offboard.blocks ob_b, LATERAL (SELECT {date} FROM {} WHERE {is_awaited}) ob_found (ob_value)",
                table.scan()
            )
        })?;
    }
    Ok(Some(last))
}

/// The tables that date the rows of that shape, and no longer as they did.
fn edited<'a>(plan: &'a Plan, stored: &'a Stored, table: &'a Table) -> impl Iterator<Item = &'a Table> {
    let is_noted =
        |table: &Table| table.names.iter().any(|name| stored.shape.dating.get(name) == Some(&table.dating()));
    plan.dating_tables(table).filter(move |table| !is_noted(table))
}

/// `dates` selects a block's `id` and an `ob_value` for each row under a rule.
fn revise(
    conn: &mut PgConnection,
    plan: &Plan,
    table: &Table,
    blocks: &[i64],
    dates: impl Fn(&Rule) -> String,
) -> Result<()> {
    for rule in table.rules.iter().filter(|rule| rule.spec.date.is_some() || plan.retentions(rule).next().is_some()) {
        let lasts = |(retain, year_end)| format!("offboard.expiry(dated_at, {retain}, {year_end}) >= expires_at");
        let update = format!(
            include_str!("revise_dates.sql"),
            dates = dates(rule),
            takes_rule = sql::all![table.is_named_by("object_table"), sql::any_of(plan.retentions(rule).map(lasts))],
            rule = sql::literal(rule.filter_text()),
        );
        query(update).ints(blocks).execute(conn).with_context(|| {
            format!(
                "the `date` or `where` of {} fails on its blocked rows, so their blocks wait until it is mended",
                table.name()
            )
        })?;
    }
    Ok(())
}
