//! SQL steps as data: what to run, when it can be skipped, and what its result means.

use std::ops::RangeInclusive;

use serde::Deserialize;
use strum::Display;

use super::model::{Table, TableId};

/// What happens to a row in a work table. Mirrors the type `offboard.fate`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Move,
    Block,
    Delete,
    Anonymise,
    /// Anonymised by an earlier pass.
    Tombstone,
    /// Would go, but a remaining row refers to it.
    Held,
    /// Stays, and is listed only so that its sessions are found.
    Kept,
}

impl Fate {
    /// The fates of rows that leave their table.
    pub const GOING: [Fate; 2] = [Fate::Block, Fate::Delete];
}

#[derive(Debug)]
pub enum Step {
    Run(Statement),
    /// Runs the statements in rounds, until a round changes nothing. One with gates is run again
    /// only after a table behind one of them has changed.
    Settle(Vec<Statement>),
}

#[derive(Debug)]
pub struct Statement {
    /// Completes "cannot …" in an error.
    pub purpose: String,
    pub sql: String,
    /// It is skipped unless all of these are open.
    pub gates: Vec<Gate>,
    pub effect: Effect,
    /// The planner's switch for a kind of join that it must not use here.
    pub avoids: Option<&'static str>,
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
    /// Changes batch numbers, which no gate sees, so it runs in every round.
    Reschedules,
    /// Its number of rows goes into the receipt.
    Writes(TableId, Counter),
    /// Must delete exactly as many rows as were counted as `Unlisted`.
    RemovesUnlisted(TableId),
    /// Selects a number for the receipt.
    Counts(TableId, Counter),
    /// Any row that it selects fails the pass, for this reason.
    Refuses(String),
    /// Any row that it selects means that the application got in between, and the pass must start again.
    Conflicts(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counter {
    /// The tenants' rows under rules that can leave them in place.
    Theirs,
    /// Those of them that have another fate.
    Listed,
    Detached,
    /// Rows to delete that are in no work table.
    Unlisted,
    /// Rows that go although they refer to a live tenant's.
    Crossing,
}

impl Statement {
    pub fn new(purpose: impl Into<String>, sql: impl Into<String>) -> Statement {
        Statement { purpose: purpose.into(), sql: sql.into(), gates: Vec::new(), effect: Effect::None, avoids: None }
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

    pub fn decides(self, table: &Table) -> Statement {
        self.with(Effect::Decides(table.id))
    }

    /// For joins between work tables. They have no indexes, so a nested loop on a low estimate is quadratic.
    pub fn hash_joins_only(self) -> Statement {
        Statement { avoids: Some("enable_nestloop"), ..self }
    }

    /// For going back to listed rows by their key, where a hash join would read every neighbour's too.
    pub fn look_ups_only(self) -> Statement {
        Statement { avoids: Some("enable_hashjoin"), ..self }
    }
}

impl Step {
    pub fn statements(&self) -> &[Statement] {
        match self {
            Step::Run(statement) => std::slice::from_ref(statement),
            Step::Settle(statements) => statements,
        }
    }
}

/// One step for each statement.
pub fn each(statements: impl IntoIterator<Item = Statement>) -> Vec<Step> {
    statements.into_iter().map(Step::Run).collect()
}
