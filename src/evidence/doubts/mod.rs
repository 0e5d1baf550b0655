//! Signs in the rows that the policy is wrong. Nothing of a tenant is split while it has one that nobody has accepted.
//!
//! [`crate::split::decide`] looks for most of them. The policy accepts a doubt for good, and is then not asked about
//! it; `approve` accepts it for one departure.

pub mod echoes;
pub mod files;
mod waiting;

use std::fmt;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
pub use waiting::{WAITING, accept, approve, forget_departed, of_request, record, require_none, unaccepted, waiting};

use crate::app::App;
use crate::diagnostic::Code;
use crate::plan::Table;
use crate::policy::Role;
use crate::policy::writing::quoted;
use crate::words::count;

/// It holds names and counts, and no row's content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub code: Code,
    pub tenant: String,
    pub table: String,
    pub column: Option<String>,
    pub rows: u64,
    pub message: String,
    pub help: String,
    /// The line that accepts it, on the table's rule. `None` if it can be neither accepted nor approved.
    pub accepted_by: Option<String>,
}

/// A doubt, before it is known whether any rows raise it.
#[derive(Debug, Clone)]
pub struct Suspicion {
    code: Code,
    table: String,
    /// Where the policy has the table's keys.
    section: String,
    column: Option<String>,
    /// Follows "3 rows of `table`".
    cause: String,
    /// What to do if the policy is wrong.
    mend: String,
}

impl Suspicion {
    pub fn new(code: Code, table: &Table, column: Option<&str>, cause: String, mend: String) -> Suspicion {
        let name = table.name().to_owned();
        let section = if table.has(Role::Tenant) { "[tenant]".to_owned() } else { format!("the rule of `{name}`") };
        Suspicion { code, table: name, section, column: column.map(str::to_owned), cause, mend }
    }

    pub fn raised_by(&self, tenant: &str, rows: u64) -> Doubt {
        let Suspicion { code, table, section, column, cause, mend } = self.clone();
        let accepted_by = match code {
            // The database would refuse it all the same.
            Code::MoveCollision => None,
            Code::Crosses => Some(format!("crosses = [{}]", quoted(column.as_deref().unwrap_or_default()))),
            Code::Echo => Some("echoes = \"keep\"".to_owned()),
            _ => Some(format!("allow = [{}]", quoted(code.into()))),
        };
        let or_accept = accepted_by.as_ref().map(|line| format!("; or, if this is meant, add {line} to {section}"));
        Doubt {
            message: format!("{} of `{table}` {cause}", count(rows, "row")),
            help: mend + &or_accept.unwrap_or_default(),
            code,
            tenant: tenant.to_owned(),
            table,
            column,
            rows,
            accepted_by,
        }
    }
}

impl Doubt {
    /// What an approval names. It stays the same when the count changes.
    pub fn key(&self) -> String {
        [self.code.into(), self.table.as_str()].into_iter().chain(self.column.as_deref()).join(" ")
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "doubt[{}]: {}: {}", <&str>::from(self.code), self.message, self.help)
    }
}

/// What deciding has found, and what is still to be looked for in the stores.
#[derive(Debug, Default)]
pub struct Findings {
    pub doubts: Vec<Doubt>,
    pub files: Vec<files::Sample>,
}

/// The doubts that nobody has accepted. It calls the stores, so it comes after the transaction that decided.
pub async fn settle(app: &App, findings: Findings) -> Result<Vec<Doubt>> {
    let Findings { doubts, files } = findings;
    if doubts.is_empty() && files.is_empty() {
        return Ok(doubts);
    }
    app.off_thread(move |app| match [doubts, files::missing(&app.stores, &files)].concat() {
        doubts if doubts.is_empty() => Ok(doubts),
        doubts => app.db.blocking(|conn| unaccepted(conn, doubts)),
    })
    .await
}

/// Stops the work that has met these doubts.
#[derive(Debug, thiserror::Error)]
pub struct Doubted(pub Vec<Doubt>);

impl fmt::Display for Doubted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let can_pass = self.0.iter().all(|doubt| doubt.accepted_by.is_some());
        let way_on = if can_pass { ". `offboard approve` lets this pass once" } else { "" };
        write!(f, "{}{way_on}", self.0.iter().join(". "))
    }
}

/// The doubts behind an error, if that is what it is.
pub fn behind(error: &anyhow::Error) -> Option<&[Doubt]> {
    error.downcast_ref::<Doubted>().map(|doubted| doubted.0.as_slice())
}
