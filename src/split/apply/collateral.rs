//! Rows that a statement's triggers delete. Those that would go anyway are journaled, and any other refuses the chunk.
//!
//! Only the server's counters tell that there are any, and only afterwards. So the statement is rolled back, and tried
//! again with more [`Care`], until each deleted row is accounted for.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::capture::{self, Outcome};
use crate::catalog::Kind;
use crate::db::array::Array;
use crate::db::query;
use crate::evidence::doubts::echoes;
use crate::journal::{Drafts, Watch};
use crate::plan::{Plan, Rule, Table, TableId, Tenants};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::chunk::Chunk;
use crate::split::chunk::objections::is_none_of;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Capture, Statement};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// What a try reads of a table before the statement.
#[derive(Clone, Copy, PartialEq)]
enum Care {
    /// The rows that may go.
    Watch,
    /// Those that must stay as well, which takes a scan of the table.
    Guard,
    /// As `Watch`, once the rows that the guard missed have turned out to be another session's deletes.
    Cleared,
}

struct Attempt<'a> {
    chunk: &'a Chunk<'a>,
    statement: &'a Statement,
    scope: &'a Scope,
    /// The packs that the statement itself writes.
    own: Vec<Placed<'a>>,
    cares: BTreeMap<TableId, Care>,
}

/// The tables that need another try, each with the keys of the guarded rows that have gone.
type Unsettled = Vec<(TableId, Vec<String>)>;

pub fn around(conn: &mut PgConnection, chunk: &Chunk, statement: &Statement, scope: &Scope) -> Result<Outcome> {
    let own = match &statement.capture {
        Capture::Returned { parts, .. } => parts.iter().map(|part| chunk.packs[part.pack]).collect(),
        _ => Vec::new(),
    };
    let mut attempt = Attempt { chunk, statement, scope, own, cares: BTreeMap::new() };
    loop {
        let mut unsettled = Unsettled::new();
        let outcome = conn.transaction(|conn| {
            let outcome = attempt.run(conn, &mut unsettled)?;
            ensure!(unsettled.is_empty(), diesel::result::Error::RollbackTransaction);
            Ok(outcome)
        });
        if unsettled.is_empty() {
            return outcome;
        }
        for (id, gone) in unsettled {
            let table = &attempt.plan().tables[id];
            // What the rollback has brought back, the triggers had deleted.
            ensure!(
                missing(conn, table, &gone)? == gone,
                "cannot {}: a trigger ({}) would delete rows of `{}` that are to be kept, or are another tenant's; \
                 have it let offboard's role pass",
                statement.purpose,
                statement.triggers.join("; "),
                table.name()
            );
            let next = |care: &Care| if *care == Care::Watch { Care::Guard } else { Care::Cleared };
            attempt.cares.insert(id, attempt.cares.get(&id).map_or(Care::Watch, next));
        }
    }
}

fn missing(conn: &mut PgConnection, table: &Table, keys: &[String]) -> Result<Vec<String>> {
    if keys.is_empty() { Ok(Vec::new()) } else { query(Watch::select_missing(table)).texts(keys).column(conn) }
}

impl<'a> Attempt<'a> {
    fn run(&self, conn: &mut PgConnection, unsettled: &mut Unsettled) -> Result<Outcome> {
        let (plan, mut watched, mut guarded) = (self.plan(), Vec::new(), BTreeMap::new());
        for (table, care) in self.cares.iter().map(|(id, care)| (&plan.tables[*id], *care)) {
            if care == Care::Guard {
                guarded.insert(table.id, self.keys_to_keep(conn, table)?);
            }
            for (watch, arrays) in self.watches(table) {
                watched.push((table, watch.read(conn, |sql| self.scope.query(sql).arrays(&arrays))?, watch));
            }
        }
        let before = echoes::writes(conn)?;
        let (mut sent, after) = (capture::send(conn, self.chunk, self.statement, self.scope)?, echoes::writes(conn)?);

        let (mut known, mut taken) = (self.own_deletes(&sent), Drafts::default());
        for (at, (table, seen, watch)) in watched.into_iter().enumerate() {
            *known.entry(table.id).or_default() += watch.note(conn, self.chunk.journal, seen, (&mut taken, at))?;
        }
        sent.drafts.insert(if self.needs_what_is_taken() { sent.drafts.len() } else { 0 }, taken);

        for table in plan.tables.iter().filter(|table| !table.is_left_alone()) {
            let [before, after] =
                [&before, &after].map(|all| all.get(&table.relation.oid).map_or(0, |writes| writes.deleted));
            let gone = missing(conn, table, guarded.get(&table.id).map_or(&[], Vec::as_slice))?;
            let is_unsettled = match self.cares.get(&table.id) {
                None | Some(Care::Watch) => after > before + known.get(&table.id).unwrap_or(&0),
                Some(Care::Guard | Care::Cleared) => !gone.is_empty(),
            };
            unsettled.extend(is_unsettled.then_some((table.id, gone)));
        }
        Ok(sent)
    }

    /// By table. To the counters, a move to another partition is a delete too.
    fn own_deletes(&self, sent: &Outcome) -> HashMap<TableId, u64> {
        let removed = self.own.iter().zip(&sent.lines).filter(|(pack, _)| Fate::GOING.contains(&pack.fate()));
        let moved = self.chunk.with(self.moving()).filter(|pack| pack.table.relation.kind != Kind::Table);
        let moved = moved.map(|pack| (pack.table.id, pack.pack.rows.count));
        removed.map(|(pack, lines)| (pack.table.id, *lines)).chain(moved).into_grouping_map().sum()
    }

    /// The fates of the rows whose keys and partitions the statement may change.
    fn moving(&self) -> &'static [Fate] {
        if self.statement.destroys { &[] } else { &[Fate::Move] }
    }

    /// Otherwise that comes back last, in place of any row that an INSERT trigger makes anew.
    fn needs_what_is_taken(&self) -> bool {
        let mut links = self.own.iter().flat_map(|pack| self.plan().links_of(&pack.table.outgoing));
        links.any(|link| self.cares.contains_key(&link.parent))
    }

    fn plan(&self) -> &'a Plan {
        self.chunk.reach.plan
    }

    /// For the rows that may go, but for the statement's own. Each has its parameters.
    fn watches(&self, table: &Table) -> Vec<(Watch, Vec<Array>)> {
        let watch = |pack: &Placed, block: Option<&str>, rows: &dyn Fn(&Binder) -> String| {
            let (binder, tenant) = (Binder::default(), sql::literal(&pack.pack.tenant));
            (Watch::for_removal(self.plan(), table, block, &tenant, &rows(&binder)), binder.into_arrays())
        };
        let is_other = |pack: &Placed| self.own.iter().all(|own| !std::ptr::eq(own.pack, pack.pack));
        let others = self.chunk.of(table, &Fate::GOING).into_iter().filter(is_other);
        let in_chunk = others.filter(super::journal::is_journaled).map(|pack| {
            let rows =
                |binder: &Binder| format!("JOIN {} ON {}", pack.rows(binder, &["ob_block"]), table.is_row("ob_w"));
            watch(&pack, (pack.fate() == Fate::Block).then_some("ob_w.ob_block"), &rows)
        });
        let beyond = self.expendable(table).into_iter().map(|is_expendable| {
            let rows = |binder: &Binder| format!("WHERE {}", sql::all![&is_expendable, self.was_hit(table, binder)]);
            watch(self.own.first().unwrap_or(&self.chunk.packs[0]), None, &rows)
        });
        in_chunk.chain(beyond).collect()
    }

    /// Conditions for the leavers' rows that no block, customer or live tenant can have a use for. Sessions aside.
    fn expendable(&self, table: &Table) -> Vec<Condition> {
        let (plan, mut found) = (self.plan(), Vec::new());
        for rule in table.rules.iter().filter(|rule| !rule.role().is_left_alone() && rule.role() != Role::Session) {
            let is_retained = |rule: &Rule| matches!(rule.role(), Role::Object | Role::Record | Role::Customer);
            let is_spare = sql::all![
                sql::not(plan.is_or_follows_one(table, rule, &is_retained, &[])),
                sql::not(plan.is_needed(table, table.columns(), false)),
                (rule.role() == Role::Staff).then(|| plan.works_nowhere_else(table, rule)),
                sql::not(plan.has_other_owner(rule)),
            ];
            found.extend(plan.belongs_under(table, rule, Tenants::Scope).iter().map(|it| sql::all![it, &is_spare]));
            // The system tenant is the one that erases, so its own rows about the person are no neighbour's.
            if plan.is_erasure() && rule.role() == Role::Owned {
                let is_other = sql::not(sql::any_of(plan.belongs_under(table, rule, Tenants::Scope)));
                let own = plan.belongs_under(table, rule, Tenants::System);
                found.extend(own.iter().map(|it| sql::all![it, &is_spare, &is_other]));
            }
        }
        found.into_iter().filter(|condition| !condition.is_never()).collect()
    }

    /// True for a row beyond the chunk that a try may have deleted. A rollback leaves its mark in `xmax`, as a multixact
    /// if the row was locked too.
    fn was_hit(&self, table: &Table, binder: &Binder) -> Condition {
        let is_marked = format!("(age({0}) < 0 OR mxid_age({0}) BETWEEN 0 AND 1000000)", table.column("xmax"));
        let in_chunk = [self.chunk.of(table, &Fate::GOING), self.chunk.of(table, self.moving())].concat();
        sql::all![is_marked, is_none_of(binder, table, &in_chunk)]
    }

    /// It locks none, since most are a neighbour's.
    fn keys_to_keep(&self, conn: &mut PgConnection, table: &Table) -> Result<Vec<String>> {
        let binder = Binder::default();
        let rows = sql::all![
            self.was_hit(table, &binder),
            sql::any_of(self.plan().belongs(table, Tenants::Any)),
            sql::not(table.under(|rule| rule.role() == Role::Session)),
            sql::not(sql::any_of(self.expendable(table))),
        ];
        let select = format!("SELECT {}::text FROM {} WHERE {rows}", table.key_as_stored(), table.scan());
        let select = binder.statement(format!("list the rows of {} that must stay", table.name()), select);
        select.send(conn, self.scope, |query, conn| query.column(conn))
    }
}
