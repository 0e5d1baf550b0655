//! Holds back each row that a remaining row refers to, and in turn what that one refers to.

use itertools::Itertools;

use super::executor::{Step, each};
use super::pins;
use super::reach::Reach;
use super::spread::{Spread, spread};
use super::work::{goes, has_fate, has_rule, points_at};
use crate::plan::needs::has_needs;
use crate::plan::work::copied;
use crate::plan::{Link, Table};
use crate::policy::Role;
use crate::split::statement::Statement;
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

/// Up to this many rows, a look-up for each beats a join.
const FEW_ROWS: u64 = 20_000;

pub fn hold_back(reach: &Reach) -> Vec<Step> {
    let mut statements = reach.links_at_stake().flat_map(|link| hold_for_remaining(reach, link)).collect_vec();
    if matches!(reach.goal, Goal::Repeat | Goal::Sweep) {
        statements.extend(
            reach.tables().filter(|table| reach.removes_from(table)).filter_map(|table| pins::hold(reach, table)),
        );
    }
    if !reach.blocks() {
        statements.extend(for_the_vault(reach, Fate::Held));
    }
    statements.extend(spread(reach, &Spread { purpose: "hold rows", fate: Fate::Held, replaces: &Fate::GOING }));
    each(statements)
}

fn hold_for_remaining(reach: &Reach, link: &Link) -> Vec<Statement> {
    let (child, parent) = reach.ends(link);
    let holds = sql::not(child.under(|rule| reach.detach(rule, link).is_some()));
    let all_follow = child
        .under(|rule| rule.role().follows() && rule.tenant.is_empty() && rule.parents.first() == Some(&link.id))
        .is_always();
    if holds.is_never() || (all_follow && reach.lists(child)) {
        return Vec::new();
    }
    let hold = |condition: Condition| {
        let sql = format!(
            "UPDATE {} ob_p SET ob_fate = 'held', ob_by = {}, ob_is_root = true WHERE {} AND {condition}",
            parent.work(),
            link.id,
            goes("ob_p")
        );
        Statement::new(format!("find what {} holds", link.name), sql).decides(parent)
    };
    let refers = link.joins(child.columns(), copied("ob_p"));
    let remaining = reach.plan.referrers(link, sql::all![link.is_set(child), holds.clone(), reach.keeps_using(link)]);
    let join = link.each().joins(copied("ob_r"), copied("ob_p"));
    let by_join = hold(format!("EXISTS (SELECT FROM {remaining} ob_r WHERE {join})").into());
    if !holds.is_always() || link.filter.is_some() || !reach.plan.is_indexed(link) {
        return vec![by_join.when(parent, &Fate::GOING)];
    }
    vec![
        hold(has_more_referrers_than_let_go(reach, link, &refers).into()).when_there_are(
            1..=FEW_ROWS,
            parent,
            &Fate::GOING,
        ),
        by_join.when_there_are(FEW_ROWS + 1..=u64::MAX, parent, &Fate::GOING),
    ]
}

/// Counting reads the index alone, and never a neighbour's entries, whatever the planner expects of the join.
/// The limits are no constants, for which it would scan the table in the hope of an early match.
fn has_more_referrers_than_let_go(reach: &Reach, link: &Link, refers: &Condition) -> String {
    let (child, parent) = reach.ends(link);
    let at_most = |limit: &str, condition: &Condition| {
        format!("(SELECT count(*) FROM (SELECT FROM {} WHERE {condition} LIMIT {limit}) ob_r)", child.scan())
    };
    if !reach.lists(child) {
        return format!("{} > 0", at_most("(SELECT 1)", &sql::all![refers, reach.keeps_using(link)]));
    }
    let referrers = at_most("coalesce(ob_x.ob_n, 0) + 1", refers);
    let columns = link.columns.iter().map(copied("ob_x")).unique().join(", ");
    format!(
        "ob_p.ctid IN (SELECT ob_p.ctid FROM {} ob_p \
             LEFT JOIN (SELECT {columns}, count(*) AS ob_n FROM {} ob_x WHERE {} GROUP BY {columns}) ob_x ON {} \
             WHERE {} AND {referrers} > coalesce(ob_x.ob_n, 0))",
        parent.work(),
        child.work(),
        reach.lets_go(link),
        points_at(link, "ob_x", "ob_p"),
        goes("ob_p"),
    )
}

/// Gives `fate` to the rows that would be deleted although a row blocked earlier needs them.
pub fn for_the_vault(reach: &Reach, fate: Fate) -> Vec<Statement> {
    let statement = |table: &Table| {
        let needed = reach.plan.is_needed(table, copied("ob_p"), false);
        let sql = format!(
            "UPDATE {} ob_p SET ob_fate = '{fate}', ob_is_root = true WHERE ob_p.ob_fate = 'delete' AND {} AND {needed}",
            table.work(),
            has_needs(table)
        );
        Statement::new(format!("find what blocked rows need of {}", table.name()), sql)
            .when(table, &[Fate::Delete])
            .decides(table)
    };
    reach.tables().filter(|table| reach.removes_from(table)).map(statement).collect()
}

/// A part that only tombstones hold is wiped with them, once.
pub fn wipe_parts_of_tombstones(reach: &Reach) -> Vec<Statement> {
    let tombstone = [Fate::Anonymise, Fate::Tombstone];
    let mut statements = Vec::new();
    for (table, rule) in
        reach.rules().filter(|(_, rule)| reach.is_whole() && rule.role() == Role::Part && !rule.wipes.is_empty())
    {
        let owned = reach.plan.links_of(&rule.of).filter(|link| reach.ends(link).0.has_tombstones());
        let by_tombstone =
            sql::any_of(owned.map(|link| {
                reach.plan.is_pointed_at(link, reach.ends(link).0.is_listed(has_fate("ob_x", &tombstone)))
            }));
        let by_no_other = reach.plan.links_of(&table.incoming).map(|link| {
            let child = reach.ends(link).0;
            let is_spent = sql::any![
                has_fate("ob_x", &[Fate::Anonymise, Fate::Tombstone, Fate::Delete]),
                format!("ob_x.ob_via = {}", link.id),
            ];
            format!("NOT {}", reach.plan.is_pointed_at(link, reach.is_not_listed(child, is_spent)))
        });
        let wiped = table.registered("entries", "id AS ob_entry", "is_wiped");
        let condition = sql::all![
            table.is_row("ob_p"),
            has_fate("ob_p", &[Fate::Held]),
            has_rule("ob_p", table, |other| other.index == rule.index),
            by_tombstone,
            sql::not(reach.plan.is_needed(table, table.columns(), false)),
            format!("NOT EXISTS (SELECT FROM {wiped} ob_t WHERE {})", table.is_row("ob_t")),
        ];
        let sql = format!(
            "UPDATE {} ob_p SET ob_fate = 'anonymise' FROM {} WHERE {}",
            table.work(),
            table.scan(),
            sql::all![condition, by_no_other.collect_vec()]
        );
        statements.push(
            Statement::new(format!("find the tombstones' parts in {}", table.name()), sql)
                .when(table, &[Fate::Held])
                .decides(table),
        );
    }
    statements
}
