//! What a split removes or changes, kept as sealed packs for as long as the split can be undone.
//!
//! A row is taken as it is when its own statement reaches it, and an undo goes through the packs backwards. So a
//! trigger that counts rows ends where it began.

pub mod files;
mod part;
pub mod strays;
pub mod tombstones;
mod watch;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
pub use part::{Change, Kind, Part, anchors, identity};
use serde::Deserialize;
pub use watch::Watch;

use crate::db::{Blob, query};
use crate::plan::Table;
use crate::seal::Seal;
use crate::vault::pack::{self, Pack};
use crate::vault::pieces;

/// Giving one back its owner takes a lock, from a table that by default has room for 6,400 in the whole server.
const LARGE_OBJECTS_PER_PACK: usize = 1000;

/// Each tenant's open journal. One of an earlier tenant with the same key does not count.
const OF_TENANTS: &str = "SELECT json_build_array(tenant_id, request_id) FROM offboard.undo_windows w WHERE NOT EXISTS (\
    SELECT FROM offboard.decommission_requests later \
    WHERE later.tenant_key = w.tenant_id AND later.id > w.request_id AND later.state IN ('finishing', 'done'))";

/// The open journals, for one transaction to write to.
pub struct Journal<'a> {
    pub seal: &'a Seal,
    /// All that a request does goes to its own journal, whichever tenant's rows it takes along.
    own: Option<i64>,
    by_tenant: HashMap<String, i64>,
    step: Cell<Option<i64>>,
    level: Option<i64>,
}

/// Packs in the making, one for each request.
#[derive(Default)]
pub struct Drafts(BTreeMap<i64, Draft>);

#[derive(Default)]
struct Draft {
    pack: Pack,
    part: Option<usize>,
    lines: i64,
}

/// A stored pack.
#[derive(Debug, Clone, Deserialize)]
pub struct Listed {
    pub id: i64,
    pub request_id: i64,
    pub step: i64,
    /// Steps that follow each other and share one do not depend on each other.
    pub level: Option<i64>,
    pub kind: Kind,
    pub lines: u64,
}

impl<'a> Journal<'a> {
    /// `request` is `None` for the cleanup and for commands.
    pub fn open(conn: &mut PgConnection, seal: &'a Seal, request: Option<i64>) -> Result<Journal<'a>> {
        let (own, by_tenant) = match request {
            Some(id) => {
                let select = query("SELECT request_id FROM offboard.undo_windows WHERE request_id = $1").int(id);
                (select.column(conn)?.pop(), HashMap::new())
            }
            None => (None, query(OF_TENANTS).column::<(String, i64)>(conn)?.into_iter().collect()),
        };
        Ok(Journal { seal, own, by_tenant, step: Cell::default(), level: None })
    }

    pub fn at_level(self, level: Option<i64>) -> Journal<'a> {
        Journal { level, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_none() && self.by_tenant.is_empty()
    }

    /// The request whose journal takes the tenant's rows.
    pub fn of(&self, tenant: &str) -> Option<i64> {
        self.own.or_else(|| self.by_tenant.get(tenant).copied())
    }

    pub fn store(&self, conn: &mut PgConnection, kind: Kind, drafts: Drafts) -> Result<()> {
        drafts.0.into_iter().try_for_each(|(request, draft)| self.insert(conn, request, kind, &draft).map(drop))
    }

    /// Call it before a trigger can unlink them. They are kept as a block's are, under the negative of a pack's id.
    pub fn keep_large_objects(&self, conn: &mut PgConnection, tenant: &str, oids: &[i64]) -> Result<()> {
        let Some(request) = self.of(tenant) else { return Ok(()) };
        for oids in oids.chunks(LARGE_OBJECTS_PER_PACK) {
            let id = self.insert(conn, request, Kind::Objects, &Draft::default())?;
            pieces::keep(conn, self.seal, &oids.iter().map(|oid| (-id, *oid)).collect_vec())?;
        }
        Ok(())
    }

    pub fn note_echoes(&self, conn: &mut PgConnection, tenants: &[String], table: &Table) -> Result<()> {
        let mut draft = Draft::default();
        draft.pack.push(&pack::heading(&Part::Echoed { table: table.name().to_owned() }));
        let mut requests = tenants.iter().filter_map(|tenant| self.of(tenant)).unique();
        requests.try_for_each(|request| self.insert(conn, request, Kind::Rows, &draft).map(drop))
    }

    fn insert(&self, conn: &mut PgConnection, request: i64, kind: Kind, draft: &Draft) -> Result<i64> {
        let step = self.step.get().map_or_else(|| query("SELECT nextval('offboard.journal_steps')").value(conn), Ok)?;
        self.step.set(Some(step));
        let sealed = self.seal.close(&binding(request, step, kind), draft.pack.bytes())?;
        let insert = "INSERT INTO offboard.journal (request_id, step, kind, lines, sealed, level) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
        let insert = query(insert).about("write the journal").int(request).int(step).text(kind.as_ref());
        insert.int(draft.lines).bytes(sealed).int(self.level).value(conn)
    }
}

impl Drafts {
    /// Adds a line under the heading `part`, whose `number` tells it from the others.
    pub fn push(&mut self, request: i64, number: usize, part: &Part, line: &[u8]) {
        let draft = self.0.entry(request).or_default();
        if draft.part.replace(number) != Some(number) {
            draft.pack.push(&pack::heading(part));
        }
        draft.pack.push(line);
        draft.lines += 1;
    }
}

/// The SQL for a line under [`Part::Removed`].
pub fn removed_line(table: &Table, block: Option<&str>) -> String {
    let values = table.relation.columns.iter().map(|column| pack::field(table, column));
    pack::row(values.chain(block.map(str::to_owned)))
}

/// The request's packs of those kinds, in the order in which they are undone.
pub fn list(conn: &mut PgConnection, request: i64, kinds: &[Kind]) -> Result<Vec<Listed>> {
    let select = "SELECT id, request_id, step, level, kind, lines FROM offboard.journal WHERE request_id = $1 AND kind = ANY ($2) \
                  ORDER BY max(id) OVER (PARTITION BY step) DESC, id DESC";
    query(select).int(request).texts(&kinds.iter().map(|kind| kind.as_ref().to_owned()).collect_vec()).rows(conn)
}

impl Listed {
    /// Empty if it has been taken meanwhile.
    pub fn read(&self, conn: &mut PgConnection, seal: &Seal) -> Result<Pack> {
        self.open(conn, seal, "SELECT id, sealed AS bytes FROM offboard.journal WHERE id = $1")
    }

    /// As `read`, and removes it.
    pub fn take(&self, conn: &mut PgConnection, seal: &Seal) -> Result<Pack> {
        self.open(conn, seal, "DELETE FROM offboard.journal WHERE id = $1 RETURNING id, sealed AS bytes")
    }

    fn open(&self, conn: &mut PgConnection, seal: &Seal, sql: &str) -> Result<Pack> {
        let Some(stored) = query(sql).int(self.id).all::<Blob>(conn)?.pop() else { return Ok(Pack::default()) };
        let opened = seal.open(&binding(self.request_id, self.step, self.kind), &stored.bytes);
        Ok(opened.with_context(|| format!("cannot open the journal of request {}", self.request_id))?.into())
    }
}

fn binding(request: i64, step: i64, kind: Kind) -> String {
    format!("journal\n{request}\n{step}\n{}", kind.as_ref())
}
