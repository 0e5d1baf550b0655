//! Dates blocks again from their rows, once their rules have another `where` or `date`. That can only keep them longer.

use std::sync::Arc;

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;

use crate::app::App;
use crate::db::query;
use crate::plan::{Plan, Rule, Stored, Table};
use crate::settings::Settings;
use crate::vault::rows::{self, Which};
use crate::vault::shapes;
use crate::{seal, sql};

const NOTE: &str = "UPDATE offboard.shapes SET shape = jsonb_set(shape, '{dating}', $2) WHERE id = $1";

/// In short transactions. One that is interrupted starts again, since a block can be dated twice.
pub async fn catch_up(app: &App, plan: &Arc<Plan>) -> Result<()> {
    let mut after = Some(0);
    while let Some(last) = after {
        app.ensure_running()?;
        let (plan, settings) = (plan.clone(), app.settings.clone());
        after = app.exclusively(move |conn| revise_some(conn, &plan, &settings, last)).await?;
    }
    Ok(())
}

/// Takes the next blocks `after` that one. Returns the last of them, or `None` once all are done.
pub fn revise_some(conn: &mut PgConnection, plan: &Plan, settings: &Settings, after: i64) -> Result<Option<i64>> {
    let all = shapes(conn, Some(plan), None)?;
    let behind = all.iter().filter_map(|stored| Some((stored, stored.table?)));
    let behind = behind.filter(|(stored, table)| edited(plan, stored, table).next().is_some()).collect_vec();
    if behind.is_empty() {
        return Ok(None);
    }
    let ids = behind.iter().map(|(stored, _)| stored.id).collect_vec();
    let next = query(include_str!("next_to_date.sql")).ints(&ids).int(after);
    let blocks: Vec<i64> = next.int(i64::from(settings.worker.rows_per_transaction)).column(conn)?;
    let Some(last) = blocks.last() else {
        for (stored, table) in behind {
            query(NOTE).int(stored.id).json(serde_json::to_value(plan.dating(table))?).execute(conn)?;
        }
        return Ok(None);
    };
    let seal = seal::record::check(conn, settings)?;
    rows::stage(conn, &seal, Which::Blocks(&blocks))?;
    for (stored, table) in &behind {
        // Without a subquery, no table of the application's is locked.
        let mut texts = table.rules.iter().flat_map(|rule| rule.spec.filter.iter().chain(&rule.spec.date));
        let others = if texts.any(|text| plan.reads(table, text).reads_other_rows()) { &all[..] } else { &[] };
        let dates = |rule: &Rule| rows::evaluate(others, stored, &rule.date(), &format!(" WHERE {}", rule.condition));
        revise(conn, plan, table, &blocks, dates)?;
    }
    // A held object is still in its table, and only its history is in the block.
    let objects = behind.iter().flat_map(|(stored, table)| edited(plan, stored, table)).unique_by(|table| table.id);
    for table in objects.filter(|table| !plan.records_on(table).is_empty()) {
        let dates = |rule: &Rule| {
            let (date, is_awaited) = (rule.date(), sql::all![table.is_awaited(), &rule.condition]);
            format!(
                "SELECT ob_b.id, ob_value FROM offboard.blocks ob_b, LATERAL (SELECT {date} FROM {} WHERE {is_awaited}) ob_found (ob_value)",
                table.scan()
            )
        };
        revise(conn, plan, table, &blocks, dates)?;
    }
    Ok(Some(*last))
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
            format!("the `date` or `where` of {} fails on its blocked rows, so no block is purged", table.name())
        })?;
    }
    Ok(())
}
