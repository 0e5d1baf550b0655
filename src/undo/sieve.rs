//! Tries a statement's lines one by one, to learn which of them triggers refuse, and in what order they take the rest.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::statements::{Fitted, Work};
use super::write;
use crate::db::query;
use crate::plan::Plan;
use crate::sql;

/// How often a line is tried, on average, before no order is taken to be within reach.
const TRIES: usize = 20;

/// It lasts until the caller rolls back, as it must.
pub struct Sieve<'a> {
    all: &'a [Fitted<'a>],
    pub lines: Vec<i64>,
}

pub struct Sifted {
    /// The lines that were written, in their order.
    pub order: Vec<i64>,
    pub refused: Vec<Failure>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Failure {
    pub line: i64,
    pub state: String,
    table: String,
    /// Empty if there is none.
    pub constraint: String,
    /// A hash of where in the triggers it arose.
    place: i32,
}

impl<'a> Sieve<'a> {
    pub fn new(conn: &mut PgConnection, plan: &Plan, all: &'a [Fitted<'a>]) -> Result<Sieve<'a>> {
        let (mut lines, mut writes) = (Vec::new(), String::new());
        for (at, fitted) in all.iter().enumerate() {
            let name = format!("pg_temp.ob_sieve{at}");
            fitted
                .lines
                .query(format!("CREATE TABLE {name} AS SELECT * FROM {}", fitted.lines.select(1)))
                .execute(conn)?;
            conn.batch_execute(&format!("CREATE UNIQUE INDEX ON {name} (ob_line)"))?;
            lines.extend(query(format!("SELECT ob_line FROM {name} ORDER BY 1")).column::<i64>(conn)?);
            let one = format!("(SELECT * FROM {name} WHERE ob_line = ob_one) ob_l");
            writes += &format!(
                "WHEN ob_one <= {} THEN WITH {} SELECT count(*) > 0 OR {} INTO ob_is_in FROM ob_w{at}; ",
                fitted.lines.numbers.end(),
                write::writing(plan, fitted, at, &one, false).0,
                matches!(fitted.work, Work::Revert(_)),
            );
        }
        conn.batch_execute(&format!(
            "CREATE FUNCTION pg_temp.ob_sift(ob_some bigint[]) \
             RETURNS TABLE (ob_one bigint, ob_state text, ob_table text, ob_constraint text, ob_place int) LANGUAGE plpgsql AS {}",
            sql::literal(&format!(include_str!("sieve.sql"), writes = writes))
        ))?;
        Ok(Sieve { all, lines })
    }

    /// Those that fail are tried again, backwards, for as long as that gets any further.
    pub fn sift(&self, conn: &mut PgConnection, lines: &[i64]) -> Result<Sifted> {
        let select = r#"SELECT * FROM pg_temp.ob_sift($1) failure (line, state, "table", "constraint", place)"#;
        let (mut left, mut order, mut tries) = (lines.to_vec(), Vec::new(), 0);
        loop {
            let mut refused: Vec<Failure> = query(select).about("try rows one by one").ints(&left).rows(conn)?;
            if refused.len() == left.len() {
                refused.retain(|failure| !self.is_for_want_of_others(failure));
                return Ok(Sifted { order, refused });
            }
            tries += left.len();
            ensure!(tries <= TRIES * lines.len().max(1000), "no order is found");
            let failed: HashSet<i64> = refused.iter().map(|failure| failure.line).collect();
            order.extend(left.iter().filter(|line| !failed.contains(line)));
            left = refused.iter().rev().map(|failure| failure.line).collect_vec();
        }
    }

    /// The images have met the tables' own constraints, which only a whole statement may satisfy, as for a cycle.
    fn is_for_want_of_others(&self, failure: &Failure) -> bool {
        let is_own = self.all.iter().any(|fitted| fitted.table.relation.bare_name == failure.table);
        failure.state == "23503" || is_own && failure.state.starts_with("23")
    }
}
