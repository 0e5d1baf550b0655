//! The search for traces: one pass over every table and the stores' file names, for the marks of any number of tenants.
//!
//! It takes the policy's word for one thing only: whose a row is. A mark in a row that is nobody's is a trace.

mod columns;
mod files;
mod findings;
mod index;
mod joined;
mod names;
mod pairs;
mod php;
pub mod record;
mod rows;
mod sieve;
mod tally;
mod whose;

use anyhow::Result;
use diesel::PgConnection;
pub use findings::{Finding, Findings};
use serde::{Deserialize, Serialize};

use self::index::Index;
use self::tally::{Tally, Unread};
use super::marks::Marks;
use crate::catalog::Kind;
use crate::db;
use crate::files::Session;
use crate::plan::{Plan, Table};
use crate::scan::{Line, Position};
use crate::sql::Condition;
use crate::tenants::departed::{self, Scope};

const LOCK_NOT_AVAILABLE: &str = "55P03";

/// True for the rows of a table that are to be passed over.
pub type Skipped<'a> = &'a dyn Fn(&Table) -> Condition;

pub struct Search<'a> {
    plan: &'a Plan,
    tenants: Vec<String>,
    index: Index,
    scope: Scope,
    pub progress: Progress,
}

/// With the same marks, a search can go on from this.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    tally: Tally,
    /// The table that is half read.
    within: Option<(String, Position)>,
}

/// Searches the tables, but not the stores, inside the caller's transaction. The tenant need not have left.
pub fn on(conn: &mut PgConnection, plan: &Plan, marks: Marks, skipped: Skipped) -> Result<Findings> {
    let mut line = Line::Open(conn);
    let mut search = Search::new(&mut line, plan, vec![marks])?;
    while search.read_rows(&mut line, skipped)? {}
    Ok(search.findings().remove(0))
}

impl<'a> Search<'a> {
    pub fn new(line: &mut Line, plan: &'a Plan, marks: Vec<Marks>) -> Result<Search<'a>> {
        let tenants: Vec<String> = marks.iter().map(|marks| marks.tenant.clone()).collect();
        let scope = line.look(|conn| departed::among_all(conn, tenants.clone()))?;
        Ok(Search { plan, tenants, index: Index::new(plan, marks), scope, progress: Progress::default() })
    }

    /// Reads one slice of a table, or one store. False once there is nothing left to read.
    pub fn step(&mut self, session: &Session) -> Result<bool> {
        Ok(self.read_rows(&mut Line::Pool(session.app), &|_| Condition::Never)? || self.read_names(session)?)
    }

    fn read_rows(&mut self, line: &mut Line, skipped: Skipped) -> Result<bool> {
        let tables = &self.progress.tally.tables;
        let is_left = |table: &&Table| !tables.get(table.name()).is_some_and(|place| place.is_done);
        let Some(table) = self.plan.tables.iter().find(is_left) else { return Ok(false) };
        let within = self.progress.within.clone().filter(|(name, _)| name == table.name());
        let (next, unread) = if table.relation.kind == Kind::Foreign || table.relation.foreign_partition.is_some() {
            (None, Some(Unread::Never("it is a foreign table".to_owned())))
        } else {
            match self.slice(line, table, &within.map(|(_, position)| position).unwrap_or_default(), skipped(table)) {
                Ok(next) => (next, None),
                Err(error) => (None, Some(failure(error)?)),
            }
        };
        let place = self.progress.tally.tables.entry(table.name().to_owned()).or_default();
        (place.is_done, place.unread) = (next.is_none(), unread);
        self.progress.within = next.map(|position| (table.name().to_owned(), position));
        Ok(true)
    }

    fn read_names(&mut self, session: &Session) -> Result<bool> {
        let stores = &self.progress.tally.stores;
        let Some(name) = session.app.settings.stores.keys().find(|name| !stores.contains_key(*name)) else {
            return Ok(false);
        };
        let mut place = tally::Place::default();
        if session.app.stores.get(name)?.is_account() {
            place.unread =
                Some(Unread::Never("it is a whole account, so only the tenant's buckets are read".to_owned()));
        } else if let Err(error) = self.store(session, name, &mut place) {
            place.unread = Some(failure(error)?);
        }
        self.progress.tally.stores.insert(name.clone(), place);
        Ok(true)
    }
}

/// One table's or store's error does not stop the search, unless it is about the connection or a stop.
fn failure(error: anyhow::Error) -> Result<Unread> {
    match db::is_transient(&error) && db::sqlstate(&error).is_none_or(|code| code != LOCK_NOT_AVAILABLE) {
        true => Err(error),
        false => Ok(Unread::Failed(db::describe(&error))),
    }
}
