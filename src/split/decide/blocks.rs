//! Makes a block of each unit that has blocked rows, and dates it.

use itertools::Itertools;

use super::executor::{Step, each};
use super::holds::for_the_vault;
use super::reach::Reach;
use super::spread::{Spread, spread};
use super::work::{has_rule, unit};
use crate::plan::model::key_text;
use crate::plan::work::copied;
use crate::plan::{Rule, Table};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::statement::{Effect, Statement};
use crate::sql;

/// A row that a blocked row needs is blocked instead of deleted, with the rows that follow it.
pub fn block_what_is_needed(reach: &Reach) -> Vec<Step> {
    let needed = Spread { purpose: "block needed rows", fate: Fate::Block, replaces: &[Fate::Delete] };
    each(for_the_vault(reach, Fate::Block).into_iter().chain(spread(reach, &needed)))
}

/// The block of the visible row with that key, which has had only its history blocked so far.
pub fn awaiting(table: &Table, key: &str) -> String {
    format!(
        "FROM offboard.blocks ob_b WHERE ob_b.awaits_object AND ob_b.object_key = {key} COLLATE \"C\" AND {}",
        table.is_named_by("ob_b.object_table")
    )
}

/// Fills `ob_blocks`.
pub fn gather(reach: &Reach) -> Vec<Statement> {
    let tables = reach.tables().filter(|table| reach.removes_from(table)).collect_vec();
    let member = |table: &&Table| {
        format!(
            "SELECT {} AS unit, ob_tenant, ob_date FROM {} ob_w WHERE ob_fate = 'block'",
            unit("ob_w"),
            table.work()
        )
    };
    let members = tables.iter().map(member).join("\n    UNION ALL ");
    let heads = reach.rules().filter_map(|(table, rule)| heads(reach, table, rule)).join("\n    UNION ALL ");
    let gather = [
        Statement::new("date the blocks", format!(include_str!("gather_blocks.sql"), members = members, heads = heads)),
        Statement::new("analyse the blocks", "ANALYZE pg_temp.ob_blocks (unit)").with(Effect::Script),
    ];
    let any_blocked = |statement: Statement| statement.when_any(tables.iter().map(|t| t.id).collect(), &[Fate::Block]);
    tables.iter().flat_map(|table| date_held_objects(reach, table)).chain(gather.map(any_blocked)).collect()
}

/// An object that is held has records that remain, and their dates count too.
fn date_held_objects(reach: &Reach, table: &Table) -> Vec<Statement> {
    let dated = reach.plan.records_on(table).into_iter().filter(|(_, rule, ..)| rule.spec.date.is_some());
    dated
        .map(|(records, rule, link, decides)| {
            let sql = format!(
                "UPDATE {} ob_p SET ob_date = greatest(ob_date, (SELECT max({}) FROM {} WHERE {})) WHERE ob_fate = 'held'",
                table.work(),
                reach.plan.dated_at(records, rule),
                records.scan(),
                sql::all![link.joins(records.columns(), copied("ob_p")), &rule.condition, decides],
            );
            Statement::new(format!("date the held objects of {}", table.name()), sql).when(table, &[Fate::Held])
        })
        .collect()
}

/// A query for the rows under `rule` that can give a block its name.
fn heads(reach: &Reach, table: &Table, rule: &Rule) -> Option<String> {
    let fates = match rule.role() {
        Role::Object => "'block', 'held'",
        Role::Record | Role::Owned | Role::Part | Role::Follows | Role::Session => "'block'",
        _ => return None,
    };
    let key = if table.key.is_empty() { "NULL::text".to_owned() } else { key_text(&table.key, copied("ob_h")) };
    // The records that began its block may no longer be in the policy.
    let awaiting = match table.key.is_empty() {
        true => "NULL::bigint".to_owned(),
        false => format!("(SELECT ob_b.id {} LIMIT 1)", awaiting(table, &key)),
    };
    let retentions = reach.plan.retentions(rule).map(|(retain, year_end)| format!("({retain}, {year_end})")).join(", ");
    let [retain, year_end] = [(1, "interval"), (2, "boolean")].map(|(at, kind)| match retentions.is_empty() {
        true => format!("NULL::{kind}[]"),
        false => format!("ARRAY(SELECT column{at} FROM (VALUES {retentions}) ob_v)"),
    });
    Some(format!(
        "SELECT ob_id AS unit, {}::text AS object_table, {key} COLLATE \"C\" AS object_key, {}::text AS rule, ob_date, \
         {retain} AS retain, {year_end} AS year_end, ob_fate = 'held' AS is_held, {awaiting} AS awaiting FROM {} ob_h WHERE {}",
        sql::literal(table.name()),
        sql::literal(rule.filter_text()),
        table.work(),
        sql::all![
            format!("ob_head IS NULL AND ob_fate IN ({fates})"),
            has_rule("ob_h", table, |other| other.index == rule.index)
        ],
    ))
}
