//! Takes the rows that go out of their tables, children first.

use itertools::Itertools;

use super::detach::points_at;
use super::journal::Returning;
use crate::journal::Kind;
use crate::plan::work::copied;
use crate::plan::{Link, Table};
use crate::split::chunk::Chunk;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, Goal};
use crate::sql;

pub fn remove(chunk: &Chunk) -> Vec<Statement> {
    let (plan, going) = (chunk.reach.plan, chunk.with(&Fate::GOING).collect_vec());
    let mut statements = Vec::new();
    for group in chunk.reach.removal_order() {
        let packs = going.iter().filter(|pack| group.tables.contains(&pack.table.id)).collect_vec();
        // A cycle goes in one statement, since foreign keys are checked at its end.
        for packs in packs.chunks(if group.is_cycle { packs.len().max(1) } else { 1 }) {
            statements.push(remove_together(chunk, packs));
        }
    }
    statements.extend(going.iter().filter_map(refuse_survivors));
    let links = going.iter().unique_by(|pack| pack.table.id).flat_map(|pack| plan.links_of(&pack.table.incoming));
    statements.extend(links.filter(|link| !link.enforced).map(|link| notice_late_reference(chunk, link)));
    statements
}

/// Not those of a cut, after which the tenant may stay.
pub fn keep_keys(chunk: &Chunk) -> Vec<Statement> {
    let keep = |pack: Placed| {
        let (binder, tenant) = (Binder::default(), sql::literal(&pack.pack.tenant));
        let block = (pack.fate() == Fate::Block).then_some("ob_block");
        let sql = chunk.reach.plan.keeping_keys(
            pack.table,
            &tenant,
            block,
            || pack.rows(&binder, block.as_slice()),
            copied("ob_w"),
        )?;
        Some(binder.statement(format!("keep the removed keys of {}", pack.table.name()), sql))
    };
    chunk.with(&Fate::GOING).filter(|_| chunk.reach.goal != Goal::Cut).filter_map(keep).collect()
}

fn remove_together(chunk: &Chunk, packs: &[&Placed]) -> Statement {
    let (binder, mut returning) = (Binder::default(), Returning::new(chunk));
    let (mut deletes, mut short) = (Vec::new(), Vec::new());
    let has_triggers = packs.iter().any(|pack| !pack.table.relation.triggers.is_empty());
    for (at, pack) in packs.iter().enumerate() {
        // A row with a key may be gone already, by a trigger; one without may only have changed its place.
        let is_counted = pack.table.key.is_empty();
        let name = format!("ob_d{at}");
        let delete = returning.delete(&name, pack, &binder).unwrap_or_else(|| {
            let counted = if is_counted || has_triggers { returning.count(&name, pack) } else { String::new() };
            format!("DELETE FROM {} WHERE {}{counted}", pack.table.scan(), pack.has_row(&binder))
        });
        short.extend(is_counted.then(|| format!("(SELECT count(*) FROM {name}) < {}", pack.pack.rows.count)));
        deletes.push((name, delete));
    }
    let reason = format!(
        "a row of {} that was to go was not removed by offboard: a trigger swallowed the delete, or changed the row first",
        packs.iter().map(|pack| pack.table.name()).unique().join(", ")
    );
    let (sql, effect) = match &deletes[..] {
        // Under a WITH, the server would store each returned row twice.
        [(_, delete)] if short.is_empty() => (delete.clone(), Effect::None),
        _ => {
            let with = deletes.iter().map(|(name, delete)| format!("{name} AS ({delete})")).join(",\n");
            (format!("WITH {with}\n{}", returning.select(sql::any_of(short))), Effect::Refuses(reason))
        }
    };
    let tables = packs.iter().map(|pack| pack.table);
    let action = format!("remove rows from {}", tables.clone().map(Table::name).unique().join(" and "));
    binder
        .statement(action, sql)
        .capturing(returning.capture(if chunk.reach.goal == Goal::Sweep { Kind::Tombstones } else { Kind::Rows }))
        .writing_to(tables)
        .with(effect)
}

fn refuse_survivors(pack: &Placed) -> Option<Statement> {
    let (table, binder) = (pack.table, Binder::default());
    let triggers = &table.relation.delete_triggers;
    (!triggers.is_empty()).then(|| {
        let reason = format!(
            "a row of `{}` that was to go is still there: a trigger ({}) swallowed the delete",
            table.name(),
            triggers.join(", ")
        );
        let sql = format!("SELECT FROM {} WHERE {} LIMIT 1", table.scan(), pack.has_row(&binder));
        binder.statement(format!("check {}", table.name()), sql).with(Effect::Refuses(reason))
    })
}

/// No lock stops the application from using a reference that the database does not check.
fn notice_late_reference(chunk: &Chunk, link: &Link) -> Statement {
    let ((child, parent), binder) = (chunk.reach.ends(link), Binder::showing_size(!chunk.reach.plan.is_indexed(link)));
    // What a trigger has written is the sweep's. `age` settles nearly every row, and far more cheaply.
    let is_by_another = format!("(age({0}) > 0 OR NOT offboard.is_own({0}))", child.column("xmin"));
    let condition =
        sql::all![link.filter(), points_at(&binder, chunk, link, &chunk.of(parent, &Fate::GOING)), is_by_another];
    let statement =
        binder.statement(format!("check {}", link.name), format!("SELECT FROM {} WHERE {condition}", child.scan()));
    statement.with(Effect::Conflicts(format!("the application added a row to `{}` meanwhile", child.name())))
}
