//! Runs the steps of deciding inside the caller's transaction, and keeps count.

use std::collections::HashMap;

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::reach::Reach;
use super::work::{Kind, SERIAL_BITS, unit};
use crate::db::query;
use crate::evidence::doubts::{self, Doubt, Findings, Suspicion};
use crate::plan::{LinkId, Plan, REFUSED_BY_BLOCK, Table, TableId};
use crate::split::receipt::{Counts, Held, Receipt};
use crate::split::statement::{Counter, Effect, Gate, Statement};
use crate::split::{Fate, Goal};
use crate::tenants::departed::Scope;

#[derive(Debug)]
pub enum Step {
    Run(Box<Statement>),
    /// Runs the statements in rounds, until a round changes nothing. One is run again only after a table behind
    /// one of its gates has changed.
    Settle(Vec<Statement>),
}

/// One step for each statement.
pub fn each(statements: impl IntoIterator<Item = Statement>) -> Vec<Step> {
    statements.into_iter().map(Box::new).map(Step::Run).collect()
}

/// What the work tables hold.
pub struct Decision<'a> {
    pub reach: Reach<'a>,
    pub scope: &'a Scope,
    doubts: Vec<Doubt>,
    tallies: HashMap<TableId, Vec<Tally>>,
    /// When each work table last changed, on a clock that counts changes.
    changed_at: HashMap<TableId, u64>,
    clock: u64,
    counters: HashMap<(TableId, Counter), u64>,
}

#[derive(Deserialize)]
pub struct Tally {
    pub fate: Fate,
    pub kind: Kind,
    held_by: Option<LinkId>,
    pub rows: u64,
    pub bytes: u64,
}

impl<'a> Decision<'a> {
    /// Decides. The work tables last until the caller's transaction or savepoint ends.
    pub fn take(conn: &mut PgConnection, plan: &'a Plan, scope: &'a Scope, goal: Goal) -> Result<Decision<'a>> {
        let (doubts, tallies, changed_at, counters) = Default::default();
        let mut decision =
            Decision { reach: Reach::new(plan, goal), scope, doubts, tallies, changed_at, clock: 0, counters };
        decision.run(conn, &super::steps(&decision.reach))?;
        Ok(decision)
    }

    pub fn run(&mut self, conn: &mut PgConnection, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| match step {
            Step::Run(statement) => self.execute(conn, statement).map(drop),
            Step::Settle(statements) => self.settle(conn, statements),
        })
    }

    /// Without the doubts that an operator has approved.
    pub fn look_for_doubts(&mut self, conn: &mut PgConnection, is_first: bool) -> Result<Findings> {
        self.run(conn, &super::doubts::steps(&self.reach, is_first))?;
        if is_first {
            let stock = super::doubts::stock::doubts(conn, self)?;
            self.doubts.extend(stock);
        }
        let files = if is_first { super::samples::of_files(conn, self)? } else { Vec::new() };
        Ok(Findings { doubts: doubts::unaccepted(conn, std::mem::take(&mut self.doubts))?, files })
    }

    pub fn tallies(&self, table: &Table, fates: &[Fate]) -> impl Iterator<Item = &Tally> {
        self.tallies.get(&table.id).into_iter().flatten().filter(|tally| fates.contains(&tally.fate))
    }

    pub fn count(&self, table: &Table, fates: &[Fate]) -> u64 {
        self.tallies(table, fates).map(|tally| tally.rows).sum()
    }

    pub fn counter(&self, table: &Table, counter: Counter) -> u64 {
        self.counters.get(&(table.id, counter)).copied().unwrap_or_default()
    }

    /// The fates decided and the counts taken so far.
    pub fn receipt(&self, conn: &mut PgConnection) -> Result<Receipt> {
        let plan = self.reach.plan;
        let mut receipt = Receipt { successor: plan.successor.clone(), ..Receipt::default() };
        for table in &plan.tables {
            let counts = Counts {
                stayed: self.counter(table, Counter::Theirs).saturating_sub(self.counter(table, Counter::Listed)),
                moved: self.count(table, &[Fate::Move]),
                blocked: self.count(table, &[Fate::Block]),
                deleted: self.count(table, &[Fate::Delete]),
                anonymised: self.count(table, &[Fate::Anonymise]),
                held: self.count(table, &[Fate::Held]),
                detached: self.counter(table, Counter::Detached),
            };
            receipt.tables.insert(table.name().to_owned(), counts);
            let held = self.tallies(table, &[Fate::Held]).map(|tally| (tally.held_by, tally.rows));
            receipt.held.extend(held.into_grouping_map().sum().into_iter().map(|(link, rows)| {
                let by = link.map_or(REFUSED_BY_BLOCK, |link| &plan.links[link].name);
                Held { table: table.name().to_owned(), by: by.to_owned(), rows }
            }));
        }
        receipt.held.sort();
        receipt.blocks =
            query(format!("{} FROM pg_temp.ob_blocks", crate::split::receipt::BLOCKS)).rows(conn)?.remove(0);
        Ok(receipt)
    }

    fn settle(&mut self, conn: &mut PgConnection, statements: &[Statement]) -> Result<()> {
        let mut ran_at = vec![None; statements.len()];
        loop {
            let mut changed = 0;
            for (statement, ran_at) in statements.iter().zip(&mut ran_at) {
                let mut watched = statement.gates.iter().flat_map(|gate| &gate.tables);
                let is_fresh = ran_at
                    .is_some_and(|ran_at| watched.all(|id| self.changed_at.get(id).is_none_or(|at| *at <= ran_at)));
                if !is_fresh {
                    *ran_at = Some(self.clock);
                    changed += self.execute(conn, statement)?;
                }
            }
            if changed == 0 {
                return Ok(());
            }
        }
    }

    /// Returns how many rows it wrote or counted.
    pub fn execute(&mut self, conn: &mut PgConnection, statement: &Statement) -> Result<u64> {
        let tables = &self.reach.plan.tables;
        let is_open =
            |gate: &Gate| gate.rows.contains(&gate.tables.iter().map(|id| self.count(&tables[*id], &gate.fates)).sum());
        if !statement.gates.iter().all(is_open) {
            return Ok(0);
        }
        if let Effect::Doubts(suspicion) = &statement.effect {
            return self.doubt(conn, statement, suspicion).map(|()| 0);
        }
        let rows = statement.run(conn, self.scope)?;
        match statement.effect {
            Effect::Decides(id) if rows > 0 => self.tally(conn, &tables[id])?,
            Effect::Counts(id, counter) => *self.counters.entry((id, counter)).or_default() += rows,
            _ => {}
        }
        Ok(rows)
    }

    fn doubt(&mut self, conn: &mut PgConnection, statement: &Statement, suspicion: &Suspicion) -> Result<()> {
        #[derive(Deserialize)]
        struct Found {
            tenant: Option<String>,
            rows: u64,
        }

        let found: Vec<Found> = statement.send(conn, self.scope, |query, conn| query.rows(conn))?;
        // A row of a tenant that left earlier goes for the sake of one that is in hand.
        let in_hand = |found: &Found| {
            let own = self.scope.tenants.iter().find(|tenant| found.tenant.as_ref() == Some(tenant));
            (own.unwrap_or(&self.scope.tenants[0]), found.rows)
        };
        let by_tenant = found.iter().map(in_hand).into_grouping_map().sum().into_iter().sorted();
        self.doubts.extend(by_tenant.map(|(tenant, rows)| suspicion.raised_by(tenant, rows)));
        Ok(())
    }

    fn tally(&mut self, conn: &mut PgConnection, table: &Table) -> Result<()> {
        conn.batch_execute(&format!("ANALYZE {}", table.work()))?;
        let sql = format!(
            "SELECT ob_fate AS fate, {} >> {SERIAL_BITS} AS kind, ob_by AS held_by, count(*) AS rows, sum(ob_bytes) AS bytes \
             FROM {} ob_w GROUP BY 1, 2, 3",
            unit("ob_w"),
            table.work(),
        );
        let count = Statement::new(format!("count the fates in {}", table.name()), sql);
        self.tallies.insert(table.id, count.send(conn, self.scope, |query, conn| query.rows(conn))?);
        self.clock += 1;
        self.changed_at.insert(table.id, self.clock);
        Ok(())
    }
}
