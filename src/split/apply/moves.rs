//! Moves rows to the system tenant, or to the successor.

use itertools::Itertools;

use super::detach;
use super::journal::Returning;
use crate::journal::Kind;
use crate::plan::{Link, Plan, Tenants, graph};
use crate::split::chunk::Chunk;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, values};
use crate::sql;

pub fn move_rows(chunk: &Chunk) -> Vec<Statement> {
    let plan = chunk.reach.plan;
    let movers =
        chunk.with(&[Fate::Move]).filter(|pack| !plan.moved_columns(pack.table, pack.rule).is_empty()).collect_vec();
    if movers.is_empty() {
        return Vec::new();
    }
    let mut statements = detach::sever(chunk);
    // Tables tied by a composite key move in one statement, since keys are checked at its end.
    let tied = plan.links.iter().filter(|link| plan.is_tied(link));
    let ties = tied.flat_map(|link| [(link.child, link.parent), (link.parent, link.child)]);
    for group in graph::ordered(movers.iter().map(|pack| pack.table.id), ties) {
        let together = movers.iter().filter(|pack| group.tables.contains(&pack.table.id)).collect_vec();
        statements.push(move_together(chunk, &together));
    }
    statements.extend(movers.iter().filter_map(|pack| refuse_astray(plan, pack)));
    statements
}

/// The pack as `ob_w`. A row without a key is known by its place, which detaching it may have changed.
fn rows(binder: &Binder, pack: &Placed, more: &[&str]) -> String {
    match pack.table.key.is_empty() {
        true => format!(
            "(SELECT {} FROM {}) ob_w",
            ["ob_oid", "currtid2(ob_oid::regclass::text, ob_tid) AS ob_tid"].iter().chain(more).join(", "),
            pack.rows(binder, more)
        ),
        false => pack.rows(binder, more),
    }
}

pub fn is_moving(binder: &Binder, pack: &Placed) -> String {
    match pack.table.key.is_empty() {
        // OFFSET 0 has the places found before any row is written.
        true => format!(
            "EXISTS (SELECT FROM (SELECT * FROM {} OFFSET 0) ob_w WHERE {})",
            rows(binder, pack, &[]),
            pack.table.is_row("ob_w")
        ),
        false => pack.has_row(binder),
    }
}

fn move_together(chunk: &Chunk, movers: &[&Placed]) -> Statement {
    let (plan, binder, mut returning) = (chunk.reach.plan, Binder::default(), Returning::new(chunk));
    let (mut updates, mut short) = (Vec::new(), Vec::new());
    for (at, pack) in movers.iter().enumerate() {
        let Placed { table, rule, .. } = **pack;
        let direct = plan.links_of(&rule.tenant).filter(|link| link.names_tenant).map(|link| {
            let column = &link.columns[0];
            (column, sql::all![link.filter(), plan.is_one_of(&table.column(&column.name), column, Tenants::Open)])
        });
        let values = values::of(plan, table, rule, Fate::Move);
        let given = rule.spec.moves.iter().map(|given| {
            let name = given.column.get_ref();
            (name, values::assignment(&values, "ob_w", name, &sql::expression(given.value.get_ref())))
        });
        let to_destination = direct.clone().map(|(column, is_departed)| {
            let name = &table.holder(column).name;
            let key = table.given(column, &table.column(name), &plan.destination_key());
            (name, format!("{} = CASE WHEN {is_departed} THEN {key} ELSE {} END", sql::ident(name), table.column(name)))
        });
        let names = (0..values.len()).map(values::name).collect_vec();
        let written = plan.moved_columns(table, rule).into_iter().map(str::to_owned);
        let line = returning.update(&format!("ob_m{at}"), pack, "ob_w", written);
        updates.push(format!(
            "ob_m{at} AS (UPDATE {} SET {} FROM (SELECT * FROM {} OFFSET 0) ob_w WHERE {} RETURNING {} AS ob_left{line})",
            table.scan(),
            given.chain(to_destination).unique_by(|(name, _)| *name).map(|(_, assignment)| assignment).join(", "),
            rows(&binder, pack, &names.iter().map(String::as_str).collect_vec()),
            table.is_row("ob_w"),
            sql::not(sql::any_of(direct.map(|(_, is_departed)| is_departed))),
        ));
        short.push(format!("(SELECT count(*) FROM ob_m{at} WHERE ob_left) < {}", pack.pack.rows.count));
    }
    let names = movers.iter().map(|pack| pack.table.name()).unique().join(", ");
    let reason = format!("a row of {names} did not move, most likely because an UPDATE trigger or `move` undid it");
    let action = format!("move rows of {}", movers.iter().map(|pack| pack.table.name()).unique().join(" and "));
    let sql = format!("WITH {}\n{}", updates.join(",\n"), returning.select(short.join(" OR ")));
    binder
        .statement(format!("{action} to {}", plan.destination_in_words()), sql)
        .capturing(returning.capture(Kind::Moves))
        .writing_to(movers.iter().map(|pack| pack.table))
        .with(Effect::Refuses(reason))
}

/// A row that has its tenant through another table has only moved if `move` points it at the system tenant's.
fn refuse_astray(plan: &Plan, pack: &Placed) -> Option<Statement> {
    let Placed { table, rule, .. } = *pack;
    let lineage = rule.lineage();
    let is_steered = |link: &Link| !link.names_tenant && (rule.spec.can_move() || rule.repoints(link));
    if !plan.deciding(table, &lineage).any(|(link, _)| is_steered(link)) {
        return None;
    }
    let binder = Binder::showing_size(plan.leads_through_a_tree(rule));
    let has_arrived = sql::any_of(plan.ways(table, &lineage, Tenants::Destination, &[]).iter().map(|way| way.test()));
    let is_astray = sql::not(sql::any![plan.none_set(table, &lineage), has_arrived]);
    let reason = format!(
        "a row of `{}` is still the tenant's after `move`, or another's; point its tenant column at a row of the system tenant",
        table.name()
    );
    let sql = format!("SELECT FROM {} WHERE {} AND {is_astray} LIMIT 1", table.scan(), is_moving(&binder, pack));
    Some(binder.statement(format!("check the move of {}", table.name()), sql).with(Effect::Refuses(reason)))
}
