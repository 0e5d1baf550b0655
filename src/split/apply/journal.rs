//! Has a chunk's statements hand the journal what they remove and change.

use anyhow::Result;
use diesel::sql_types::Text;
use diesel::{PgConnection, QueryableByName};

use super::detach::points_at;
use crate::journal::{Change, Drafts, Kind, Part, Watch, removed_line};
use crate::plan::model::Detach;
use crate::policy::Role;
use crate::split::Fate;
use crate::split::chunk::Chunk;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Capture, Returned, Statement};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;
use crate::vault::pack;
use crate::vault::wire::{Fields, Line};

/// Collects what the writes in one statement's WITH return.
pub struct Returning<'a> {
    chunk: &'a Chunk<'a>,
    parts: Vec<Returned>,
    selects: Vec<String>,
}

impl<'a> Returning<'a> {
    pub fn new(chunk: &'a Chunk<'a>) -> Returning<'a> {
        Returning { chunk, parts: Vec::new(), selects: Vec::new() }
    }

    /// The DELETE of a pack that is journaled, for the WITH query `name`.
    pub fn delete(&mut self, name: &str, pack: &Placed, binder: &Binder) -> Option<String> {
        let (table, is_blocked) = (pack.table, pack.fate() == Fate::Block);
        if !is_journaled(pack) {
            return None;
        }
        let line = removed_line(table, is_blocked.then_some("ob_w.ob_block"));
        let returned = self.add(name, pack, Part::removed(self.chunk.reach.plan, table), &line)?;
        let rows = match is_blocked {
            true => {
                let is_row = pack.is_in_place().unwrap_or_else(|| table.is_row("ob_w").to_string());
                format!("USING {} WHERE {is_row}", pack.rows(binder, &["ob_place", "ob_block"]))
            }
            false => format!("WHERE {}", pack.has_row(binder)),
        };
        Some(format!("DELETE FROM {} {rows} RETURNING {returned}", table.scan()))
    }

    /// The RETURNING of any other DELETE, if its rows are to be counted.
    pub fn count(&mut self, name: &str, pack: &Placed) -> String {
        format!(" RETURNING {}", self.select_from(name, pack, None, "'{}'::text[]"))
    }

    /// What is added to the RETURNING of an UPDATE, in the WITH query `name`, of the rows that `alias` has the keys of.
    pub fn update(&mut self, name: &str, pack: &Placed, alias: &str, written: impl Iterator<Item = String>) -> String {
        let (table, is_wipe) = (pack.table, pack.fate() == Fate::Anonymise && pack.rule.role().becomes_tombstone());
        let change = Change { is_wipe, ..Change::new(self.chunk.reach.plan, table, written, true) };
        // A subquery sees the row as it was when the statement began.
        let values = change.values(table);
        let line = format!("(SELECT {values} FROM {} WHERE {}) || {values}", table.scan(), table.is_row(alias));
        self.add(name, pack, Part::Changed(change), &line).map(|returned| format!(", {returned}")).unwrap_or_default()
    }

    /// The statement's own SELECT, which also says whether it `is_short` of rows.
    pub fn select(&self, is_short: impl std::fmt::Display) -> String {
        match self.selects.as_slice() {
            [] => format!("SELECT WHERE {is_short}"),
            selects => format!("{} UNION ALL SELECT -1, '{{}}' WHERE {is_short}", selects.join(" UNION ALL ")),
        }
    }

    pub fn capture(self, kind: Kind) -> Capture {
        if self.parts.is_empty() { Capture::Nothing } else { Capture::Returned { kind, parts: self.parts } }
    }

    fn add(&mut self, name: &str, pack: &Placed, part: Part, line: &str) -> Option<String> {
        let request = self.chunk.journal?.of(&pack.pack.tenant)?;
        Some(self.select_from(name, pack, Some((request, part)), line))
    }

    /// Gives what the write must return. A statement that is that write alone needs no WITH around it.
    fn select_from(&mut self, name: &str, pack: &Placed, heading: Option<(i64, Part)>, line: &str) -> String {
        let returned = format!("{}::bigint AS id, {line} AS line", self.parts.len());
        self.selects.push(format!("SELECT id, line FROM {name}"));
        let place = self.chunk.packs.iter().position(|own| std::ptr::eq(own.pack, pack.pack));
        self.parts.extend(place.map(|pack| Returned { pack, heading }));
        returned
    }
}

/// For the rows of the link's child that meet `condition`. They go to the journal of the row that they let go of.
pub fn detaching(chunk: &Chunk, binder: &Binder, detach: &Detach, condition: &Condition) -> Capture {
    let (plan, Some(journal)) = (chunk.reach.plan, chunk.journal) else { return Capture::Nothing };
    let link = &plan.links[detach.link];
    let (child, parent) = chunk.reach.ends(link);
    let otherwise = &chunk.packs.iter().find(|pack| pack.table.id == child.id).unwrap_or(&chunk.packs[0]).pack.tenant;
    let others = chunk
        .of(parent, &Fate::APPLIED)
        .into_iter()
        .filter(|pack| journal.of(&pack.pack.tenant) != journal.of(otherwise));
    let tenant = others.fold(sql::literal(otherwise), |otherwise, pack| {
        let (is_its, tenant) = (points_at(binder, chunk, link, &[pack]), sql::literal(&pack.pack.tenant));
        format!("CASE WHEN {is_its} THEN {tenant} ELSE {otherwise} END")
    });
    let change = Change::new(plan, child, detach.columns.iter().cloned(), false);
    Capture::Watched(Box::new(Watch::for_changes(child, change, &tenant, &format!("WHERE {condition}"))))
}

/// Another tenant's entry says what its own split can no longer tell, so it comes back with the row.
pub fn forgetting(chunk: &Chunk, pack: &Placed, mut delete: Statement) -> Statement {
    let mut returning = Returning::new(chunk);
    let line = pack::row(["to_jsonb(entries.*)".to_owned()]);
    if let Some(returned) = returning.add("ob_gone", pack, Part::Entries, &line) {
        let select = &returning.selects[0];
        delete.sql = format!(
            "WITH ob_gone AS ({} RETURNING tenant_id, {returned}) {select} WHERE tenant_id <> ALL ($1)",
            delete.sql
        );
    }
    delete.capturing(returning.capture(Kind::Rows))
}

/// Call it before the chunk's blocks are recorded.
pub fn note_blocks(conn: &mut PgConnection, chunk: &Chunk, scope: &Scope) -> Result<()> {
    #[derive(QueryableByName)]
    struct Noted {
        #[diesel(sql_type = Text)]
        tenant: String,
        #[diesel(sql_type = Fields)]
        line: Line,
    }

    let (Some(journal), Some(blocks)) = (chunk.journal, chunk.blocks) else { return Ok(()) };
    let (binder, mut drafts) = (Binder::default(), Drafts::default());
    let next = "CASE WHEN b.id IS NOT NULL THEN (SELECT max(number) + 1 FROM offboard.vault WHERE block_id = b.id) END";
    let values =
        ["n.id", "n.size", "b.size", next, "b.tenants", "b.needed", "b.dated_at", "b.expires_at", "b.awaits_object"];
    let sql = format!(
        "SELECT n.tenant, {} AS line FROM (SELECT id, sum(size) AS size, min(tenants[1]) AS tenant, bool_or(is_new) AS is_new \
         FROM ({}) ob_b GROUP BY id) n LEFT JOIN offboard.blocks b ON b.id = n.id AND NOT n.is_new",
        pack::row(values.map(String::from)),
        binder.select(blocks, ["id", "size", "tenants", "is_new"]),
    );
    let push = |Noted { tenant, line }| {
        journal.of(&tenant).into_iter().for_each(|request| drafts.push(request, 0, &Part::Blocks, &line.0));
        Ok(())
    };
    binder.statement("note the blocks for the journal", sql).send(conn, scope, |query, conn| query.each(conn, push))?;
    journal.store(conn, Kind::Blocks, drafts)
}

pub fn is_journaled(pack: &Placed) -> bool {
    pack.rule.role() != Role::Session || pack.fate() == Fate::Block
}
