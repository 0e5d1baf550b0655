//! Runs one of a chunk's statements, and journals what it and its triggers remove.

use anyhow::{Result, bail, ensure};
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::journal::is_journaled;
use crate::evidence::doubts::echoes;
use crate::journal::{Drafts, Kind, Watch};
use crate::plan::{Table, Tenants};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::chunk::Chunk;
use crate::split::chunk::objections::is_none_of;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Capture, Effect, Statement};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;
use crate::vault::wire::Sent;

/// As [`Statement::run`]. If its triggers delete rows of the tenants, it is rolled back and run again with those watched.
pub fn run(conn: &mut PgConnection, chunk: &Chunk, statement: &Statement, scope: &Scope) -> Result<u64> {
    let Some(journal) = chunk.journal else { return statement.run(conn, scope) };
    let (kind, own) = match &statement.capture {
        Capture::Returned { kind, packs, .. } => (*kind, packs.iter().map(|at| chunk.packs[*at]).collect()),
        Capture::Nothing => (Kind::Rows, Vec::new()),
        Capture::Watched(watch) => {
            let bind = |sql: &str| scope.query(sql).arrays(&statement.arrays);
            return watch.around(conn, journal, bind, |conn, keys| {
                statement.send(conn, scope, |query, conn| query.texts(keys).execute(conn))
            });
        }
    };
    if !statement.destroys || statement.triggers.is_empty() {
        return send(conn, statement, scope)
            .and_then(|sent| journal.store(conn, kind, sent.drafts).map(|()| sent.rows));
    }
    let (plan, before, mut watches) = (chunk.reach.plan, echoes::writes(conn)?, Vec::new());
    let first = conn.transaction(|conn| {
        let (sent, after) = (send(conn, statement, scope)?, echoes::writes(conn)?);
        for table in &plan.tables {
            let [before, after] =
                [&before, &after].map(|all| all.get(&table.relation.oid).map_or(0, |writes| writes.deleted));
            let removed = own
                .iter()
                .zip(&sent.lines)
                .filter(|(pack, _)| pack.table.id == table.id && Fate::GOING.contains(&pack.fate()));
            if after > before + removed.map(|(_, lines)| lines).sum::<u64>() {
                watches.extend(exposed(chunk, &own, table).into_iter().map(|watch| (table.id, watch)));
            }
        }
        ensure!(watches.is_empty(), diesel::result::Error::RollbackTransaction);
        Ok(sent)
    });
    if watches.is_empty() {
        return first.and_then(|sent| journal.store(conn, kind, sent.drafts).map(|()| sent.rows));
    }
    let seen = watches.iter().map(|(_, (watch, bound))| watch.read(conn, |sql| scope.query(sql).arrays(&bound.arrays)));
    let (seen, mut taken): (Vec<_>, _) = (seen.try_collect()?, Drafts::default());
    let tables = watches.iter().map(|(table, _)| &plan.tables[*table]).unique_by(|table| table.id);
    let sent = sparing_the_retained(conn, chunk, tables, scope, statement)?;
    for (at, ((_, (watch, _)), seen)) in watches.iter().zip(seen).enumerate() {
        watch.note(conn, journal, seen, (&mut taken, at))?;
    }
    // They come back last, in place of any that an INSERT trigger makes anew, unless the statement's rows need them.
    let mut links = own.iter().flat_map(|pack| plan.links_of(&pack.table.outgoing));
    let are_needed = links.any(|link| watches.iter().any(|(table, _)| *table == link.parent));
    let in_order = if are_needed { [sent.drafts, taken] } else { [taken, sent.drafts] };
    in_order.into_iter().try_for_each(|drafts| journal.store(conn, kind, drafts)).map(|()| sent.rows)
}

#[derive(Default)]
struct Outcome {
    rows: u64,
    drafts: Drafts,
    /// How many for each of its parts.
    lines: Vec<u64>,
}

fn send(conn: &mut PgConnection, statement: &Statement, scope: &Scope) -> Result<Outcome> {
    let Capture::Returned { parts, .. } = &statement.capture else {
        return Ok(Outcome { rows: statement.run(conn, scope)?, ..Outcome::default() });
    };
    let (mut drafts, mut lines, mut is_short) = (Drafts::default(), vec![0; parts.len()], false);
    let push = |Sent { id, line }| {
        match usize::try_from(id) {
            Ok(at) => {
                drafts.push(parts[at].0, at, &parts[at].1, &line.0);
                lines[at] += 1;
            }
            Err(_) => is_short = true,
        }
        Ok(())
    };
    statement.send(conn, scope, |query, conn| query.each(conn, push))?;
    match &statement.effect {
        Effect::Refuses(reason) if is_short => bail!("{reason}"),
        _ => Ok(Outcome { rows: 0, drafts, lines }),
    }
}

/// Watches for the rows of `table` that a try has just deleted, but for the statement's `own`. Each has its parameters.
fn exposed(chunk: &Chunk, own: &[Placed], table: &Table) -> Vec<(Watch, Statement)> {
    let (plan, going) = (chunk.reach.plan, chunk.of(table, &Fate::GOING));
    let watch = |pack: &Placed, block: Option<&str>, rows: &dyn Fn(&Binder) -> String| {
        let (binder, tenant) = (Binder::default(), sql::literal(&pack.pack.tenant));
        (Watch::for_removal(plan, table, block, &tenant, &rows(&binder)), binder.statement("", String::new()))
    };
    let others =
        going.iter().filter(|pack| is_journaled(pack) && own.iter().all(|own| !std::ptr::eq(own.pack, pack.pack)));
    let in_chunk = others.map(|pack| {
        let rows = |binder: &Binder| format!("JOIN {} ON {}", pack.rows(binder, &["ob_block"]), table.is_row("ob_w"));
        watch(pack, (pack.fate() == Fate::Block).then_some("ob_w.ob_block"), &rows)
    });
    let is_kept = table.under(|rule| rule.role() != Role::Session);
    let beyond = plan.belongs(table, Tenants::Scope).into_iter().filter(|_| !is_kept.is_never()).map(|is_theirs| {
        let rows =
            |binder: &Binder| format!("WHERE {}", sql::all![&is_theirs, &is_kept, was_hit(chunk, table, binder)]);
        watch(own.first().unwrap_or(&chunk.packs[0]), None, &rows)
    });
    in_chunk.chain(beyond).collect()
}

/// True for a row beyond the chunk that a try may have deleted. A rollback leaves its mark in `xmax`, as a multixact if
/// the row was locked too.
fn was_hit(chunk: &Chunk, table: &Table, binder: &Binder) -> Condition {
    let is_marked = format!("(age({0}) < 0 OR mxid_age({0}) BETWEEN 0 AND 1000000)", table.column("xmax"));
    sql::all![is_marked, is_none_of(binder, table, &chunk.of(table, &Fate::GOING))]
}

/// Sends it, and fails if its triggers delete a row that is to be kept. Only the chunk's own are in the vault by then.
fn sparing_the_retained<'t>(
    conn: &mut PgConnection,
    chunk: &Chunk,
    tables: impl Iterator<Item = &'t Table>,
    scope: &Scope,
    statement: &Statement,
) -> Result<Outcome> {
    let count = |conn: &mut PgConnection, table: &Table| {
        let is_retained = table.under(|rule| matches!(rule.role(), Role::Object | Role::Record | Role::Customer));
        let (binder, is_theirs) = (Binder::default(), sql::any_of(chunk.reach.plan.belongs(table, Tenants::Scope)));
        let rows = sql::all![is_retained, is_theirs, was_hit(chunk, table, &binder)];
        let select = format!("SELECT count(*) FROM {} WHERE {rows}", table.scan());
        let select = binder.statement(format!("count the retained rows of {}", table.name()), select);
        select.send(conn, scope, |query, conn| query.value::<u64>(conn))
    };
    let before: Vec<_> = tables.map(|table| count(conn, table).map(|rows| (table, rows))).try_collect()?;
    let sent = send(conn, statement, scope)?;
    for (table, rows) in before {
        ensure!(
            count(conn, table)? >= rows,
            "cannot {}: a trigger ({}) would delete rows of `{}` that are to be kept; have it let offboard's role pass",
            statement.purpose,
            statement.triggers.join("; "),
            table.name()
        );
    }
    Ok(sent)
}
