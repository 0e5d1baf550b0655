//! Finds the rows that could not move, since a unique index would then see two of a kind.

use itertools::Itertools;

use super::reach::Reach;
use crate::catalog::{Column, Index};
use crate::diagnostic::Code;
use crate::evidence::doubts::Suspicion;
use crate::plan::{Plan, Rule, Table, Tenants};
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, values};
use crate::sql::{self, Condition};

pub fn doubts<'a>(reach: &'a Reach, table: &'a Table) -> impl Iterator<Item = Statement> + 'a {
    of(reach, table).map(move |(index, rows)| {
        let cause = format!("would collide on {} in {}", index.name, reach.plan.destination_in_words());
        let mend = format!(
            "`offboard plan TENANT --rows {}` shows them; merge each with its twin, or change one of the two, and run `offboard retry`",
            table.name()
        );
        let sql = format!("SELECT ob_tenant::text AS tenant, count(*) AS rows FROM {rows} GROUP BY ob_tenant");
        let suspicion = Suspicion::new(Code::MoveCollision, table, Some(&index.name), cause, mend);
        Statement::new(format!("find what collides on {}", index.name), sql).with(Effect::Doubts(suspicion)).when(table, &[Fate::Move])
    })
}

/// Each index that a move changes, with what follows FROM for the identity and `ob_tenant` of the rows that collide.
pub fn of<'a>(reach: &'a Reach, table: &'a Table) -> impl Iterator<Item = (&'a Index, String)> + 'a {
    let movers = table
        .rules
        .iter()
        .filter(move |rule| reach.is_whole() && reach.lists(table) && reach.plan.can_move(table, rule));
    let changed = movers.clone().flat_map(|rule| reach.plan.moved_columns(table, rule));
    let changed = changed.filter_map(|name| Some(table.holder(table.find(name)?).name.as_str())).collect_vec();
    let is_changed = move |index: &&Index| {
        index.unique && index.on_root && index.uses.iter().any(|name| changed.contains(&name.as_str()))
    };
    table.relation.indexes.iter().filter(is_changed).map(move |index| {
        let moved = movers.clone().map(|rule| as_moved(reach.plan, table, rule)).join(" UNION ALL ");
        (index, colliding(table, index, &moved))
    })
}

/// The rows under `rule` as they would be after their move, each with its identity before it.
fn as_moved(plan: &Plan, table: &Table, rule: &Rule) -> String {
    let values = values::of(plan, table, rule, Fate::Move);
    let value = |column: &Column| {
        let (old, given) = (table.column(&column.name), values::place(&values, column));
        let tenant = plan.links_of(&rule.tenant).find(|link| link.names_tenant && link.holders[0] == column.name);
        let new = match (given, tenant.map(|link| &link.columns[0])) {
            (Some(at), _) => format!("ob_w.ob_values[{}]::{}", at + 1, column.base_type),
            (None, Some(tenant)) => format!(
                "CASE WHEN {} THEN {} ELSE {old} END",
                plan.is_one_of(&table.column(&tenant.name), tenant, Tenants::Open),
                table.given(tenant, &old, &plan.destination_key()),
            ),
            (None, None) => old,
        };
        format!("{new} AS {}", sql::ident(&column.name))
    };
    format!(
        "SELECT {}, {}, ob_w.ob_tenant FROM {} JOIN {} ob_w ON {} WHERE ob_w.ob_fate = 'move' AND ob_w.ob_rule = {}",
        table.relation.columns.iter().map(value).join(", "),
        table.identity().iter().map(|part| format!("ob_w.{}", part.copy)).join(", "),
        table.scan(),
        table.work(),
        table.is_row("ob_w"),
        rule.index,
    )
}

/// PostgreSQL gives an index's expressions as one text, so they are named by their place in a select list.
fn colliding(table: &Table, index: &Index, moved: &str) -> String {
    let parts = index.columns.iter().flatten().map(|name| sql::ident(name)).chain(index.expressions.clone()).join(", ");
    let names = (0..index.columns.len()).map(|at| format!("ob_k{at}")).join(", ");
    let (covers, copies) =
        (sql::all![index.predicate.clone()], table.identity().iter().map(|part| &part.copy).join(", "));
    let stays = Condition::from(format!("NOT {}", table.is_listed("ob_x.ob_fate = 'move'")));
    format!(
        "(SELECT {copies}, ob_tenant FROM (SELECT *, count(*) OVER (PARTITION BY {names}) AS ob_alike \
          FROM (SELECT {parts}, {copies}, ob_tenant FROM ({moved}) {} WHERE {covers}) ob_m({names}) WHERE ROW({names}) IS NOT NULL) ob_m \
          WHERE ob_alike > 1 OR EXISTS (SELECT FROM {} WHERE {})) ob_colliding",
        table.alias(),
        table.scan(),
        sql::all![format!("({parts}) = ({names})"), &covers, stays],
    )
}
