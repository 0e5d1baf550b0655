//! What a split would meet that deciding cannot know: the database's refusals, its triggers' echoes, and the traces
//! that it would leave.

use std::sync::Arc;

use anyhow::Result;
use diesel::PgConnection;
use serde::Serialize;

use crate::db;
use crate::evidence::doubts::{self, Doubt};
use crate::evidence::marks::stored;
use crate::evidence::search::{self, Findings};
use crate::policy::Role;
use crate::seal::Seal;
use crate::split::decide::work::has_fate;
use crate::split::decide::{Decision, marks};
use crate::split::job::Job;
use crate::split::rehearsal::{self, TooLarge};
use crate::split::{Fate, Goal};

#[derive(Clone)]
pub struct Rehearse {
    pub seal: Arc<Seal>,
    /// It may hold the rows of more than one chunk.
    pub may_lock: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Rehearsal {
    /// What would fail or stall the request.
    pub refusal: Option<String>,
    /// What a search finds in the tables, outside the rows that would go or be wiped.
    pub traces: Findings,
    #[serde(skip)]
    pub echoes: Vec<Doubt>,
}

impl Rehearse {
    pub fn run(self, conn: &mut PgConnection, job: &Job, decision: &mut Decision) -> Result<Rehearsal> {
        let mut found = Rehearsal::default();
        match rehearsal::run(conn, &self.seal, job, decision, self.may_lock) {
            Err(error) if db::is_transient(&error) || error.is::<TooLarge>() => return Err(error),
            Err(error) => match doubts::behind(&error) {
                Some(echoes) => found.echoes = echoes.to_vec(),
                None => found.refusal = Some(db::describe(&error)),
            },
            Ok(()) => {}
        }
        found.traces = self.search(conn, decision)?;
        Ok(found)
    }

    /// After the rollback, so that no row is locked meanwhile.
    fn search(&self, conn: &mut PgConnection, decision: &Decision) -> Result<Findings> {
        let reach = &decision.reach;
        let marks = match reach.goal {
            Goal::Split => marks::take(conn, decision)?,
            _ => stored::of_departed(conn, reach.plan, &self.seal, &decision.scope.tenants[0])?.marks,
        };
        let is_accounted_for = has_fate("ob_x", &[Fate::Block, Fate::Delete, Fate::Anonymise, Fate::Held]);
        search::on(conn, reach.plan, marks, &|table| match reach.lists(table) {
            true => table.is_listed(&*is_accounted_for).into(),
            // The split would refresh it.
            false => table.under(|rule| rule.role() == Role::View),
        })
    }
}
