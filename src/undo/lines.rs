//! A pack's lines, numbered, as the rows of a query.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use crate::db::array::Array;
use crate::db::{Query, query};
use crate::journal::{Listed, Part};
use crate::sql;
use crate::vault::pack::{self, Pack};
use crate::vault::wire;

/// Among the skips, in place of a column: the wiped row is in use again, and keeps what has been written to it.
pub const IN_USE: &str = "";

/// A trial's own copy of `offboard.journal_skips`. It is long, so like deciding it writes to no lasting table.
pub const TRIAL_SKIPS: &str = "pg_temp.ob_skips";

/// The lines under one heading.
pub struct Lines<'a> {
    pub pack: &'a Listed,
    pub part: Part,
    /// A `text[]` for each of their fields.
    columns: Vec<Array>,
    pub numbers: RangeInclusive<i64>,
    skips: &'static str,
}

/// The number of a pack's line, from 1.
pub fn number(pack: &Listed, place: usize) -> i64 {
    (pack.id << 32) + place as i64
}

pub fn of<'a>(listed: &'a Listed, pack: &Pack) -> Result<Vec<Lines<'a>>> {
    let (mut all, mut count) = (Vec::new(), 0);
    for (heading, rows) in pack.parts() {
        let first = number(listed, count + 1);
        count += rows.iter().count();
        let (part, columns) = (serde_json::from_slice(heading)?, wire::columns(rows)?);
        all.push(Lines {
            pack: listed,
            part,
            columns,
            numbers: first..=number(listed, count),
            skips: "offboard.journal_skips",
        });
    }
    Ok(all)
}

impl Lines<'_> {
    pub fn on_trial(self) -> Self {
        Lines { skips: TRIAL_SKIPS, ..self }
    }

    /// How many fields each has, and so how many parameters [`Lines::select`] takes.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The field at that place, from 1, in [`Lines::select`].
    pub fn field(&self, place: usize) -> String {
        if place <= self.width() { pack::field_name(place) } else { "NULL".to_owned() }
    }

    /// A subquery for `ob_line` and the fields of those that are not skipped. Its parameters start at that number.
    pub fn select(&self, parameter: usize) -> String {
        let field = |at: usize| format!(", unnest((SELECT ${})) AS {}", parameter + at, pack::field_name(at + 1));
        self.numbered(&(0..self.width()).map(field).join(""))
    }

    /// As `select`, with the lines in `order` first.
    pub fn sorted(&self, parameter: usize, order: &[i64]) -> String {
        if order.is_empty() {
            return self.select(parameter);
        }
        let places: HashMap<i64, usize> = order.iter().copied().zip(0..).collect();
        let places = self.numbers.clone().map(|line| places.get(&line).copied().unwrap_or(order.len())).join(",");
        let place = format!("('{{{places}}}'::int[])[ob_line - {} + 1]", self.numbers.start());
        format!("(SELECT * FROM {} ORDER BY {place}) ob_l", self.select(parameter))
    }

    /// The SQL for how many are not skipped.
    pub fn count(&self) -> String {
        format!("(SELECT count(*) FROM {})", self.numbered(""))
    }

    pub fn left(&self, conn: &mut PgConnection) -> Result<u64> {
        query(format!("SELECT {}", self.count())).value(conn)
    }

    /// The subqueries hide how many there are, for which the planner would read a whole table for each pack.
    fn numbered(&self, fields: &str) -> String {
        format!(
            "(SELECT * FROM (SELECT generate_series((SELECT {}::bigint), {}) AS ob_line{fields}) ob_l WHERE NOT {}) ob_l",
            self.numbers.start(),
            self.numbers.end(),
            self.is_skipped(None),
        )
    }

    /// True for a line that is left out, or of which that column is.
    pub fn is_skipped(&self, column: Option<&str>) -> String {
        let column = column.map_or("IS NULL".to_owned(), |name| format!("= {}", sql::literal(name)));
        format!(
            "ob_line IN (SELECT unnest(lines) FROM {} WHERE pack = {} AND column_name {column})",
            self.skips, self.pack.id
        )
    }

    pub fn bind(&self, query: Query) -> Query {
        query.arrays(&self.columns)
    }

    /// For a statement that has them from `$1` on.
    pub fn query(&self, sql: String) -> Query {
        self.bind(query(sql))
    }
}

/// Has the trial leave out the lines, or the columns of them, that `select` gives as `(ob_line, ob_column)`.
pub fn skipping(request: i64, select: &str) -> String {
    format!(
        "INSERT INTO {TRIAL_SKIPS} SELECT {request}, ob_line >> 32, ob_column, array_agg(ob_line) \
         FROM ({select}) ob_s (ob_line, ob_column) GROUP BY 2, 3 RETURNING cardinality(lines)"
    )
}

pub fn skipped(conn: &mut PgConnection, pack: &Listed) -> Result<HashSet<i64>> {
    let select = query("SELECT unnest(lines) FROM offboard.journal_skips WHERE pack = $1").int(pack.id);
    Ok(select.column(conn)?.into_iter().collect())
}
