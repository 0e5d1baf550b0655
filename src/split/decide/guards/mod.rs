//! Refuses a split that would forget a row or reach one that it should not.

mod moves;

use itertools::Itertools;
pub use moves::refuse_carried_moves;

use super::reach::Reach;
use super::work::{has_fate, has_rule};
use crate::plan::tenancy::Way;
use crate::plan::work::copied;
use crate::plan::{Link, LinkId, Rule, Table, Tenants};
use crate::policy::Role;
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, values};
use crate::sql::{self, Condition};

pub fn refuse_unruled_rows(reach: &Reach) -> Vec<Statement> {
    let mut statements = Vec::new();
    for table in reach.plan.tables.iter().filter(|table| reach.is_whole() && !table.is_fully_ruled()) {
        let lineages: Vec<Vec<LinkId>> = table.rules.iter().map(Rule::lineage).unique().collect();
        let ways = lineages.iter().flat_map(|links| reach.plan.ways(table, links, Tenants::Scope, &[]));
        let unlisted = reach.is_not_listed(table, Condition::Always);
        let reason = format!(
            "a row of the tenant in `{}` matches no rule; add a rule without `where` after the others",
            table.name()
        );
        statements.extend(ways.map(|way: Way| {
            let condition = sql::all![way.test(), sql::not(table.under(|_| true)), unlisted.clone()];
            refusal(table, format!("SELECT FROM {} WHERE {condition} LIMIT 1", table.scan()), &reason)
        }));
    }
    statements
}

/// A declared reference may find several rows. If they do not share one fate, whose its source is cannot be told.
pub fn refuse_ambiguous_links(reach: &Reach) -> Vec<Statement> {
    let acts = |link: &&Link| {
        reach.ends(link).0.rules.iter().any(|rule| rule.lineage().contains(&link.id) || rule.detach(link).is_some())
    };
    let loose = reach
        .plan
        .links
        .iter()
        .filter(|link| !reach.plan.finds_one_row(link) && reach.lists(reach.ends(link).1))
        .filter(acts);
    let ending = [Fate::Move, Fate::Block, Fate::Delete, Fate::Anonymise];
    loose
            .map(|link| {
                let parent = reach.ends(link).1;
                let twins = link.targets.iter().map(|target| format!("{} = {}", parent.column(&target.name), copied("ob_p")(target)));
                let others = format!("NOT {}", parent.is_listed("ob_x.ob_fate = ob_p.ob_fate"));
                let condition = sql::all_of(twins.chain([has_fate("ob_p", &ending), others, reach.plan.is_pointed_at(link, Condition::Always)]));
                let reason = format!(
                    "the reference from {} finds several rows of `{}`, not all of which are leaving; add the columns that make it unique",
                    link.name,
                    parent.name(),
                );
                refusal(parent, format!("SELECT FROM {}, {} ob_p WHERE {condition} LIMIT 1", parent.scan(), parent.work()), &reason).when(parent, &ending)
            })
            .collect()
}

/// `move` may point a row at the system tenant, and at no other.
pub fn refuse_other_destinations(reach: &Reach) -> Vec<Statement> {
    let mut statements = Vec::new();
    for (table, rule) in reach.rules().filter(|_| reach.is_whole()) {
        for (at, value) in values::of(reach.plan, table, rule, Fate::Move).iter().enumerate() {
            let mut direct = reach.plan.links_of(&rule.tenant).filter(|link| link.names_tenant);
            let Some(column) = value.target.filter(|column| direct.any(|link| link.has_column(&column.name))) else {
                continue;
            };
            let given = format!("ob_w.ob_values[{}]::{}", at + 1, column.base_type);
            let condition = format!(
                "CASE WHEN ob_w.ob_fate = 'move' AND ob_w.ob_rule = {} THEN NOT ({}) END",
                rule.index,
                reach.plan.is_one_of(&given, column, Tenants::Destination)
            );
            let reason = format!(
                "`move` would give rows of `{}` to a tenant other than the system tenant; take `{}` out of it",
                table.name(),
                column.name
            );
            let sql = format!("SELECT FROM {} ob_w WHERE {condition} LIMIT 1", table.work());
            statements.push(refusal(table, sql, &reason).when(table, &[Fate::Move]));
        }
    }
    statements
}

/// Its token would go on working.
pub fn refuse_held_sessions(reach: &Reach) -> Vec<Statement> {
    let refuse = |link: &Link| {
        let (child, sessions) = reach.ends(link);
        let is_session = has_rule("ob_w", sessions, |rule| rule.role() == Role::Session);
        let sql = format!(
            "SELECT FROM {} ob_w WHERE ob_fate = 'held' AND ob_via IS NULL AND ob_by = {} AND {is_session} LIMIT 1",
            sessions.work(),
            link.id
        );
        let reason = format!(
            "a row of `{}` that remains refers to a session in `{}`, whose user would stay logged in; add detach = [\"{}\"] to its rule",
            child.name(),
            sessions.name(),
            link.columns[0].name,
        );
        refusal(sessions, sql, &reason).when(sessions, &[Fate::Held])
    };
    reach
        .links_at_stake()
        .filter(|link| reach.is_whole() && reach.ends(link).1.has(Role::Session))
        .map(refuse)
        .collect()
}

fn refusal(table: &Table, sql: String, reason: &str) -> Statement {
    Statement::new(format!("check the rows of {}", table.name()), sql).with(Effect::Refuses(reason.to_owned()))
}
