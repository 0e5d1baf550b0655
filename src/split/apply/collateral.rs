//! Rows that a statement's triggers delete. Those that would go anyway are journaled, and any other refuses the chunk.
//!
//! Only the server's counters tell that there are any, and only afterwards. So the statement is rolled back, and tried
//! again with more [`Care`], until each deleted row is accounted for.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::capture::{self, Outcome};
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
}

struct Attempt<'a> {
    chunk: &'a Chunk<'a>,
    statement: &'a Statement,
    scope: &'a Scope,
    /// The packs that the statement itself writes.
    own: Vec<Placed<'a>>,
    cares: BTreeMap<TableId, Care>,
}

pub fn around(conn: &mut PgConnection, chunk: &Chunk, statement: &Statement, scope: &Scope) -> Result<Outcome> {
    let own = match &statement.capture {
        Capture::Returned { parts, .. } => parts.iter().map(|part| chunk.packs[part.pack]).collect(),
        _ => Vec::new(),
    };
    let mut attempt = Attempt { chunk, statement, scope, own, cares: BTreeMap::new() };
    loop {
        let mut unexplained = Vec::new();
        let outcome = conn.transaction(|conn| {
            let (outcome, tables) = attempt.run(conn)?;
            unexplained = tables;
            ensure!(unexplained.is_empty(), diesel::result::Error::RollbackTransaction);
            Ok(outcome)
        });
        if unexplained.is_empty() {
            return outcome;
        }
        for table in unexplained {
            attempt.cares.entry(table).and_modify(|care| *care = Care::Guard).or_insert(Care::Watch);
        }
    }
}

impl<'a> Attempt<'a> {
    /// Also returns the tables that need more care.
    fn run(&self, conn: &mut PgConnection) -> Result<(Outcome, Vec<TableId>)> {
        let (plan, mut watched, mut guarded) = (self.plan(), Vec::new(), Vec::new());
        for (table, care) in self.cares.iter().map(|(id, care)| (&plan.tables[*id], *care)) {
            if care == Care::Guard {
                guarded.push((table, self.keys_to_keep(conn, table)?));
            }
            for (watch, arrays) in self.watches(table) {
                watched.push((table, watch.read(conn, |sql| self.scope.query(sql).arrays(&arrays))?, watch));
            }
        }
        let before = echoes::writes(conn)?;
        let (mut sent, after) = (capture::send(conn, self.statement, self.scope)?, echoes::writes(conn)?);
        guarded.iter().try_for_each(|(table, keys)| self.require_kept(conn, table, keys))?;

        let own = self.own.iter().zip(&sent.lines).filter(|(pack, _)| Fate::GOING.contains(&pack.fate()));
        let (mut known, mut taken) =
            (own.map(|(pack, lines)| (pack.table.id, *lines)).collect_vec(), Drafts::default());
        for (at, (table, seen, watch)) in watched.into_iter().enumerate() {
            known.push((table.id, watch.note(conn, self.chunk.journal, seen, (&mut taken, at))?));
        }
        // They come back last, in place of any that an INSERT trigger makes anew, unless the statement's rows need them.
        let mut links = self.own.iter().flat_map(|pack| plan.links_of(&pack.table.outgoing));
        let are_needed = links.any(|link| self.cares.contains_key(&link.parent));
        sent.drafts.insert(if are_needed { sent.drafts.len() } else { 0 }, taken);

        let known = known.into_iter().into_grouping_map().sum();
        let is_unexplained = |table: &&Table| {
            let [before, after] =
                [&before, &after].map(|all| all.get(&table.relation.oid).map_or(0, |writes| writes.deleted));
            after > before + known.get(&table.id).unwrap_or(&0) && self.cares.get(&table.id) != Some(&Care::Guard)
        };
        let owned = plan.tables.iter().filter(|table| !table.is_left_alone());
        Ok((sent, owned.filter(is_unexplained).map(|table| table.id).collect()))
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
        let plan = self.plan();
        let is_retained = |rule: &Rule| matches!(rule.role(), Role::Object | Role::Record | Role::Customer);
        let rules = table.rules.iter().filter(|rule| !rule.role().is_left_alone() && rule.role() != Role::Session);
        let of_rule = |rule| {
            let is_needed = plan.is_needed(table, table.columns(), false);
            let has_left = (Rule::role(rule) == Role::Staff).then(|| plan.works_nowhere_else(table, rule));
            let is_spare = sql::all![sql::not(is_needed), has_left];
            plan.belongs_under(table, rule, Tenants::Scope).into_iter().map(move |theirs| sql::all![theirs, &is_spare])
        };
        rules.filter(|rule| !plan.is_or_follows(table, rule, is_retained)).flat_map(of_rule).collect()
    }

    /// True for a row beyond the chunk that a try may have deleted. A rollback leaves its mark in `xmax`, as a multixact
    /// if the row was locked too.
    fn was_hit(&self, table: &Table, binder: &Binder) -> Condition {
        let is_marked = format!("(age({0}) < 0 OR mxid_age({0}) BETWEEN 0 AND 1000000)", table.column("xmax"));
        sql::all![is_marked, is_none_of(binder, table, &self.chunk.of(table, &Fate::GOING))]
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

    fn require_kept(&self, conn: &mut PgConnection, table: &Table, keys: &[String]) -> Result<()> {
        let count = format!("SELECT count(*) FROM {} WHERE {}", table.scan(), Watch::is_seen(table, 1));
        ensure!(
            query(&count).texts(keys).value::<usize>(conn)? >= keys.len(),
            "cannot {}: a trigger ({}) would delete rows of `{}` that are to be kept, or are another tenant's; \
             have it let offboard's role pass",
            self.statement.purpose,
            self.statement.triggers.join("; "),
            table.name()
        );
        Ok(())
    }
}
