//! Writes a chunk whose rows are locked and checked.

mod anonymise;
mod capture;
mod collateral;
mod detach;
mod files;
mod journal;
mod large_objects;
mod moves;
mod remove;
pub mod vanished;
mod vault;

use anyhow::Result;
pub use detach::points_at;
use diesel::PgConnection;
use itertools::Itertools;
pub use vault::copying;

use super::chunk::Chunk;
use super::manifest::pack::Placed;
use super::manifest::rows::Binder;
use super::receipt::{BLOCKS, Receipt};
use super::statement::{Effect, Statement};
use super::{Fate, Goal, entries};
use crate::evidence::doubts::echoes;
use crate::plan::TableId;
use crate::policy::Role;
use crate::seal::Seal;
use crate::sql;
use crate::tenants::departed::Scope;

pub fn run(conn: &mut PgConnection, seal: &Seal, chunk: &Chunk, scope: &Scope) -> Result<Receipt> {
    let (plan, mut changes) = (chunk.reach.plan, counts(chunk));
    let mut with_entries = entries::tables(conn, plan)?.iter().map(|table| table.id).collect_vec();
    // A row that others go ahead of may be in their chunk after all.
    if chunk.packs.iter().any(|pack| pack.pack.rows.has("ob_ahead")) {
        with_entries.extend(chunk.packs.iter().map(|pack| pack.table.id));
    }
    journal::note_blocks(conn, chunk, scope)?;
    // Before anything is written, since a trigger may change the rows.
    vault::copy(conn, seal, chunk, scope)?;
    let released = large_objects::set_aside(conn, seal, chunk, scope)?;
    // Logging the staff out waits for no answer.
    let asked = if chunk.reach.goal == Goal::Cut { &Scope::none() } else { scope };
    for run in statements(chunk, &with_entries).chunk_by(|one, next| one.destroys == next.destroys) {
        let mut execute = |conn: &mut PgConnection| {
            run.iter().try_for_each(|statement| {
                let rows = capture::run(conn, chunk, statement, scope)?;
                if let Effect::Detaches(id) = statement.effect {
                    changes.tables.entry(plan.tables[id].name().to_owned()).or_default().detached += rows;
                }
                Ok(())
            })
        };
        let ((), echoed) =
            if run[0].destroys { echoes::around(conn, plan, asked, execute)? } else { (execute(conn)?, Vec::new()) };
        for (journal, table) in chunk.journal.iter().cartesian_product(echoed) {
            journal.note_echoes(conn, &scope.tenants, table)?;
        }
    }
    crate::vault::large_objects::release(conn, plan, &released)?;
    if let Some(blocks) = chunk.blocks {
        let binder = Binder::default();
        let sql = format!("{BLOCKS} FROM ({}) ob_b", binder.select(blocks, ["expires_at", "needed"]));
        changes.blocks =
            binder.statement("count the blocks", sql).send(conn, scope, |query, conn| query.rows(conn))?.remove(0);
    }
    Ok(changes)
}

pub fn counts(chunk: &Chunk) -> Receipt {
    let mut receipt = Receipt::default();
    for pack in chunk.with(&Fate::APPLIED) {
        let counts = receipt.tables.entry(pack.table.name().to_owned()).or_default();
        *match pack.fate() {
            Fate::Move => &mut counts.moved,
            Fate::Block => &mut counts.blocked,
            Fate::Delete => &mut counts.deleted,
            _ => &mut counts.anonymised,
        } += pack.pack.rows.count;
    }
    receipt
}

/// Those that follow [`copying`].
pub fn statements(chunk: &Chunk, with_entries: &[TableId]) -> Vec<Statement> {
    let (early, late) = match chunk.reach.plan.moves_last() {
        true => (Vec::new(), moves::move_rows(chunk)),
        false => (moves::move_rows(chunk), Vec::new()),
    };
    // A constraint trigger, such as one that balances a ledger, must see the chunk's writes together.
    let constraints = |mode: &str| {
        let set = Statement::new("meet the deferred constraints", format!("SET CONSTRAINTS ALL {mode}"));
        let deferring = chunk.packs.iter().map(|pack| pack.table).filter(|table| table.relation.has_deferred_triggers);
        vec![set.writing_to(deferring).with(Effect::Script)]
    };
    let destroying = |statements: Vec<Statement>| {
        let destroys = chunk.with(&Fate::LOSING_FILES).next().is_some();
        statements.into_iter().update(|statement| statement.destroys = destroys).collect_vec()
    };
    let groups = [
        files::list(chunk, with_entries),
        vault::settle_needs(chunk),
        constraints("DEFERRED"),
        detach::from_going(chunk),
        destroying(anonymise::wipe(chunk)),
        early,
        destroying(remove::remove(chunk)),
        late,
        destroying(constraints("IMMEDIATE")),
        anonymise::note_tombstones(chunk),
        remove::keep_keys(chunk),
        chunk.with(&[Fate::Delete, Fate::Block]).filter_map(|pack| note_going_ahead(&pack)).collect(),
        chunk.with(&Fate::APPLIED).filter_map(|pack| update_entries(chunk, &pack, with_entries)).collect(),
    ];
    groups.into_iter().flatten().collect()
}

fn update_entries(chunk: &Chunk, pack: &Placed, with_entries: &[TableId]) -> Option<Statement> {
    match (pack.fate(), &pack.pack.memory) {
        (Fate::Anonymise, _) if pack.rule.role() == Role::Part => entries::keeping(pack.pack, true),
        // A later chunk may delete what claims it.
        (Fate::Move, Some(memory)) if memory.is_claimed => entries::keeping(pack.pack, false),
        _ => with_entries
            .contains(&pack.table.id)
            .then(|| journal::forgetting(chunk, pack, entries::forgetting(pack.table, pack.pack))),
    }
}

fn note_going_ahead(pack: &Placed) -> Option<Statement> {
    pack.pack.rows.has("ob_ahead").then(|| {
        let binder = Binder::default();
        let sql = format!(
            "INSERT INTO offboard.entries AS ob_e (table_name, key, tenant_id, went_ahead) \
             SELECT (ob_ahead::text[])[1], (ob_ahead::text[])[2:], {}, count(*) FROM ({}) ob_w WHERE ob_ahead IS NOT NULL \
             GROUP BY ob_w.ob_ahead ORDER BY ob_w.ob_ahead \
             ON CONFLICT (table_name, key, tenant_id) DO UPDATE SET went_ahead = ob_e.went_ahead + excluded.went_ahead",
            sql::literal(&pack.pack.tenant),
            binder.select(&pack.pack.rows, ["ob_ahead"]),
        );
        binder.statement(format!("note what goes ahead in {}", pack.table.name()), sql)
    })
}
