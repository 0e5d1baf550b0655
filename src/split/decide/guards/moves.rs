//! Refuses a move after which a reference would dangle, or lead to another row.

use super::refusal;
use crate::catalog::Column;
use crate::plan::work::copied;
use crate::plan::{Link, Mover, Plan, Rule, Table};
use crate::split::decide::forecast::is_left_behind;
use crate::split::decide::reach::Reach;
use crate::split::decide::work::{has_fate, points_at};
use crate::split::statement::Statement;
use crate::split::{Fate, values};
use crate::sql;

/// Either end of a link may move alone, or both may move and be given different values.
pub fn refuse_carried_moves(reach: &Reach) -> Vec<Statement> {
    let plan = reach.plan;
    let mut statements = Vec::new();
    for link in plan.links.iter().filter(|_| reach.is_whole()) {
        let (child, parent) = reach.ends(link);
        statements.extend(plan.is_tied(link).then(|| parent_alone(reach, link)));
        for rule in rules_that_move(reach, child) {
            statements.extend(plan.can_lose_parent(rule, link).then(|| child_alone(reach, rule, link)));
            statements
                .extend(rules_that_move(reach, parent).filter_map(|of_parent| both(reach, rule, of_parent, link)));
        }
    }
    statements
}

/// A row that stays behind would be dragged along, or left dangling.
fn parent_alone(reach: &Reach, link: &Link) -> Statement {
    let (child, parent) = reach.ends(link);
    let holds = sql::not(child.under(|rule| rule.detach(link).is_some()));
    let condition = sql::all![is_left_behind(reach, link), holds];
    let reason = format!(
        "a row of `{}` stays, but {} ties it to a row of `{}` that moves to the system tenant; make it `follows`, or list its column under `detach`",
        child.name(),
        link.name,
        parent.name(),
    );
    refusal(child, format!("SELECT FROM {} WHERE {condition} LIMIT 1", child.scan()), &reason)
        .when(parent, &[Fate::Move])
}

fn child_alone(reach: &Reach, rule: &Rule, link: &Link) -> Statement {
    let (plan, (child, parent)) = (reach.plan, reach.ends(link));
    let row = Mover { rule, old: &child.columns(), given: &given(plan, child, rule, "ob_w") };
    let moves_too =
        reach.lists(parent).then(|| link.points_into(child, &parent.work(), has_fate("ob_p", &[Fate::Move])));
    let condition = sql::all![
        child.is_row("ob_w"),
        moves_under(rule, "ob_w"),
        plan.changes_link(&row, link),
        moves_too.map(|moves_too| format!("NOT {moves_too}")),
    ];
    // A LIMIT would have the planner hope for an early match, and loop over a work table.
    let sql = format!("SELECT FROM {}, {} ob_w WHERE {condition} HAVING count(*) > 0", child.scan(), child.work());
    refusal(child, sql, &plan.loss_of_parent(rule, link)).when(child, &[Fate::Move])
}

fn both(reach: &Reach, rule: &Rule, of_parent: &Rule, link: &Link) -> Option<Statement> {
    let (plan, (child, parent)) = (reach.plan, reach.ends(link));
    let differ = plan.drift_apart(
        &Mover { rule, old: &copied("ob_c"), given: &given(plan, child, rule, "ob_c") },
        &Mover { rule: of_parent, old: &copied("ob_p"), given: &given(plan, parent, of_parent, "ob_p") },
        link,
    );
    (!differ.is_never()).then(|| {
        let condition = sql::all![
            moves_under(rule, "ob_c"),
            moves_under(of_parent, "ob_p"),
            points_at(link, "ob_c", "ob_p"),
            &differ
        ];
        let reason = format!(
            "a row of `{}` and the row of `{}` that it refers to by {} would no longer match once they have moved; \
             give both ends the same values under `move`",
            child.name(),
            parent.name(),
            link.name,
        );
        let sql = format!("SELECT FROM {} ob_c, {} ob_p WHERE {condition} LIMIT 1", child.work(), parent.work());
        refusal(child, sql, &reason).when(child, &[Fate::Move]).when(parent, &[Fate::Move]).hash_joins_only()
    })
}

fn rules_that_move<'a>(reach: &'a Reach, table: &'a Table) -> impl Iterator<Item = &'a Rule> {
    table.rules.iter().filter(move |rule| reach.lists(table) && reach.plan.can_move(table, rule))
}

fn moves_under(rule: &Rule, alias: &str) -> String {
    format!("{} AND {alias}.ob_rule = {}", has_fate(alias, &[Fate::Move]), rule.index)
}

/// Another rule's or another fate's value in the same place may be of another type.
fn given<'a>(plan: &'a Plan, table: &'a Table, rule: &'a Rule, alias: &'a str) -> impl Fn(&Column) -> Option<String> {
    let values = values::of(plan, table, rule, Fate::Move);
    move |column| {
        let at = values::place(&values, column)?;
        Some(format!("CASE WHEN {} THEN {alias}.ob_values[{}] END", moves_under(rule, alias), at + 1))
    }
}
