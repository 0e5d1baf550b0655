//! SQL as data: what to run, when it can be skipped, and what its result means.

use itertools::Itertools;

use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Result, bail};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;

use super::Fate;
use crate::db::array::Array;
use crate::db::{self, Conflict, Query};
use crate::evidence::doubts::Suspicion;
use crate::journal::{Kind, Part, Watch};
use crate::plan::{Table, TableId};
use crate::sql;
use crate::tenants::departed::Scope;

#[derive(Debug)]
pub struct Statement {
    /// Completes "cannot …" in an error.
    pub purpose: String,
    pub sql: String,
    /// Its parameters from `$5` on. The first four are the sets of tenants.
    pub arrays: Vec<Array>,
    /// While deciding, it is skipped unless all of these are open.
    pub gates: Vec<Gate>,
    pub effect: Effect,
    pub capture: Capture,
    avoids_loops: bool,
    /// Whether what triggers insert during it is an echo.
    pub destroys: bool,
    /// The triggers that it may fire.
    pub triggers: Vec<String>,
}

/// How the journal learns what it removes or changes.
#[derive(Debug)]
pub enum Capture {
    Nothing,
    Returned {
        kind: Kind,
        /// It selects lines, each with its place in this list; or with -1, its refusal.
        parts: Vec<Returned>,
    },
    /// Its last parameter is the keys of the rows that this has read.
    Watched(Box<Watch>),
}

/// The lines of one pack.
#[derive(Debug)]
pub struct Returned {
    /// Its place in the chunk.
    pub pack: usize,
    /// The request whose journal takes them, and under what. With none, they are only counted.
    pub heading: Option<(i64, Part)>,
}

/// Open when the work tables have that many rows with one of the fates.
#[derive(Debug, Clone)]
pub struct Gate {
    pub tables: Vec<TableId>,
    pub fates: Vec<Fate>,
    pub rows: RangeInclusive<u64>,
}

#[derive(Debug, Clone)]
pub enum Effect {
    None,
    /// Several statements without parameters.
    Script,
    /// Changes fates in that work table.
    Decides(TableId),
    /// Nulls references in that table.
    Detaches(TableId),
    /// Selects a number for the receipt.
    Counts(TableId, Counter),
    /// Selects each `tenant` that raises this doubt, and with how many `rows`.
    Doubts(Suspicion),
    /// Any row that it selects is a lasting error, for this reason.
    Refuses(String),
    /// Any row that it selects means that the application got in between, and the transaction must start again.
    Conflicts(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counter {
    /// The tenants' rows under rules that can leave them in place.
    Theirs,
    /// Those of them that have another fate.
    Listed,
    Detached,
}

impl Statement {
    pub fn new(purpose: impl Into<String>, sql: impl Into<String>) -> Statement {
        let (purpose, sql) = (purpose.into(), sql.into());
        Statement {
            purpose,
            sql,
            arrays: Vec::new(),
            gates: Vec::new(),
            effect: Effect::None,
            capture: Capture::Nothing,
            avoids_loops: false,
            destroys: false,
            triggers: Vec::new(),
        }
    }

    pub fn taking(self, arrays: Vec<Array>) -> Statement {
        Statement { arrays, ..self }
    }

    pub fn when(self, table: &Table, fates: &[Fate]) -> Statement {
        self.when_any(vec![table.id], fates)
    }

    pub fn when_any(mut self, tables: Vec<TableId>, fates: &[Fate]) -> Statement {
        self.gates.push(Gate { tables, fates: fates.to_vec(), rows: 1..=u64::MAX });
        self
    }

    /// For a statement that has another form for other numbers of rows.
    pub fn when_there_are(mut self, rows: RangeInclusive<u64>, table: &Table, fates: &[Fate]) -> Statement {
        self.gates.push(Gate { tables: vec![table.id], fates: fates.to_vec(), rows });
        self
    }

    pub fn with(self, effect: Effect) -> Statement {
        Statement { effect, ..self }
    }

    pub fn capturing(self, capture: Capture) -> Statement {
        Statement { capture, ..self }
    }

    pub fn decides(self, table: &Table) -> Statement {
        self.with(Effect::Decides(table.id))
    }

    /// For the error that one of their triggers raises, which says nothing of where it comes from.
    pub fn writing_to<'t>(self, tables: impl IntoIterator<Item = &'t Table>) -> Statement {
        let with_triggers = tables.into_iter().filter(|table| !table.relation.triggers.is_empty());
        let named = with_triggers.map(|table| format!("{} on {}", table.relation.triggers.join(", "), table.name()));
        Statement { triggers: named.unique().collect(), ..self }
    }

    /// For joins between work tables. They have no indexes, so a nested loop on a low estimate is quadratic.
    pub fn hash_joins_only(self) -> Statement {
        Statement { avoids_loops: true, ..self }
    }

    /// Returns how many rows it wrote or counted.
    pub fn run(&self, conn: &mut PgConnection, scope: &Scope) -> Result<u64> {
        let rows = self.send(conn, scope, |query, conn| match self.effect {
            Effect::Script => Ok(conn.batch_execute(&(sql::comment(&self.purpose) + &self.sql)).map(|()| 0)?),
            Effect::Counts(..) => query.value(conn),
            _ => query.execute(conn),
        })?;
        match &self.effect {
            Effect::Refuses(reason) if rows > 0 => bail!("{reason}"),
            Effect::Conflicts(reason) if rows > 0 => Err(Conflict(reason.clone()).into()),
            _ => Ok(rows),
        }
    }

    /// Binds it, and lets `read` run it.
    pub fn send<T>(
        &self,
        conn: &mut PgConnection,
        scope: &Scope,
        read: impl FnOnce(Query, &mut PgConnection) -> Result<T>,
    ) -> Result<T> {
        let started = Instant::now();
        let query = scope.query(&self.sql).about(&self.purpose).arrays(&self.arrays);
        let result =
            if self.avoids_loops { db::without_loops(conn, |conn| read(query, conn)) } else { read(query, conn) };
        let result = result.map_err(|error| match db::is_raised(&error) && !self.triggers.is_empty() {
            true => error.context(format!("cannot {} (triggers: {})", self.purpose, self.triggers.join("; "))),
            false => error.context(format!("cannot {}", self.purpose)),
        })?;
        tracing::debug!(us = started.elapsed().as_micros() as u64, "{}", self.purpose);
        Ok(result)
    }
}
