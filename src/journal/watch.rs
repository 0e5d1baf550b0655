//! Journals what a statement does to some rows by reading them before it and after, where it cannot return them itself.

use std::collections::HashMap;

use anyhow::Result;
use diesel::sql_types::Text;
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;

use super::{Change, Drafts, Journal, Kind, Part, removed_line};
use crate::db::{Query, query};
use crate::plan::{Plan, Table};
use crate::vault::wire::{Fields, Line, Sent};

#[derive(Debug)]
pub struct Watch {
    part: Part,
    before: String,
    after: String,
}

/// A row as it was.
#[derive(QueryableByName)]
pub struct Seen {
    #[diesel(sql_type = Text)]
    tenant: String,
    #[diesel(sql_type = Text)]
    key: String,
    #[diesel(sql_type = Fields)]
    line: Line,
}

impl Watch {
    /// `rows` follows the table in a FROM, and `tenant` is the SQL for whose journal a row belongs in.
    pub fn for_changes(table: &Table, change: Change, tenant: &str, rows: &str) -> Watch {
        let line = change.values(table);
        Watch::new(table, Part::Changed(change), &line, tenant, rows)
    }

    /// `block` is the SQL for the block that it goes into.
    pub fn for_removal(plan: &Plan, table: &Table, block: Option<&str>, tenant: &str, rows: &str) -> Watch {
        Watch::new(table, Part::removed(plan, table), &removed_line(table, block), tenant, rows)
    }

    fn new(table: &Table, part: Part, line: &str, tenant: &str, rows: &str) -> Watch {
        let (scan, alias, key) = (table.scan(), table.alias(), table.key_as_stored());
        // Of a row that may go, it matters only whether it has.
        let line_after = if matches!(part, Part::Removed { .. }) { "'{}'::text[]" } else { line };
        Watch {
            part,
            before: format!(
                "SELECT {tenant}::text AS tenant, {key}::text AS key, {line} AS line FROM {scan} {rows} FOR NO KEY UPDATE OF {alias}"
            ),
            after: format!(
                "SELECT ob_k.ob_n - 1 AS id, {line_after} AS line FROM {scan} JOIN {} ON {}",
                seen_rows(table, 1),
                table.is_row("ob_k"),
            ),
        }
    }

    /// True for a row of `table` that has been seen, given their keys as that parameter.
    pub fn is_seen(table: &Table, parameter: usize) -> String {
        format!("EXISTS (SELECT FROM {} WHERE {})", seen_rows(table, parameter), table.is_row("ob_k"))
    }

    /// Selects those of the keys in `$1` that no row of `table` has.
    pub fn select_missing(table: &Table) -> String {
        let (keys, scan, is_row) = (seen_rows(table, 1), table.scan(), table.is_row("ob_k"));
        format!("SELECT ($1)[ob_n] FROM {keys} WHERE NOT EXISTS (SELECT FROM {scan} WHERE {is_row}) ORDER BY ob_n")
    }

    /// As [`watching`], for `work` that changes only the watched rows. It gets their keys, and is skipped for none.
    pub fn around(
        &self,
        conn: &mut PgConnection,
        journal: &Journal,
        bind: impl Fn(&str) -> Query,
        work: impl FnOnce(&mut PgConnection, &[String]) -> Result<u64>,
    ) -> Result<u64> {
        let seen = self.read(conn, bind)?;
        let changed = if seen.is_empty() { 0 } else { work(conn, &keys(&seen))? };
        self.compare(conn, journal, Kind::Rows, seen).map(|()| changed)
    }

    pub fn read(&self, conn: &mut PgConnection, bind: impl Fn(&str) -> Query) -> Result<Vec<Seen>> {
        bind(&self.before).about("read rows for the journal").all(conn)
    }

    /// Journals what has become of the rows since they were `seen`.
    fn compare(&self, conn: &mut PgConnection, journal: &Journal, kind: Kind, seen: Vec<Seen>) -> Result<()> {
        let mut drafts = Drafts::default();
        self.note(conn, Some(journal), seen, (&mut drafts, 0))?;
        journal.store(conn, kind, drafts)
    }

    /// Adds that to some drafts, as the part with that number. Returns how many rows have changed or gone.
    pub fn note(
        &self,
        conn: &mut PgConnection,
        journal: Option<&Journal>,
        seen: Vec<Seen>,
        (drafts, number): (&mut Drafts, usize),
    ) -> Result<u64> {
        if seen.is_empty() {
            return Ok(0);
        }
        let now = query(&self.after).about("read rows for the journal").texts(&keys(&seen)).all::<Sent>(conn)?;
        let now: HashMap<_, _> = now.into_iter().map(|row| (row.id as usize, row.line.0)).collect();
        let mut rows = 0;
        for (at, Seen { tenant, line: Line(old), .. }) in seen.iter().enumerate() {
            // A line is a list in JSON, so two are joined at their brackets.
            let line = match (&self.part, now.get(&at)) {
                (Part::Changed(_), Some(new)) if new != old => [&old[..old.len() - 1], b",", &new[1..]].concat(),
                (Part::Removed { .. }, None) => old.clone(),
                _ => continue,
            };
            if let Some(request) = journal.and_then(|journal| journal.of(tenant)) {
                drafts.push(request, number, &self.part, &line);
            }
            rows += 1;
        }
        Ok(rows)
    }
}

fn keys(seen: &[Seen]) -> Vec<String> {
    seen.iter().map(|row| row.key.clone()).collect()
}

/// The keys in that parameter, as `ob_k`. A row without a key is followed to its present place.
fn seen_rows(table: &Table, parameter: usize) -> String {
    let element = |at: usize| match at {
        1 if table.key.is_empty() => "currtid2(key[1]::oid::regclass::text, key[2]::tid)".to_owned(),
        _ => format!("key[{}]", at + 1),
    };
    format!(
        "(SELECT ob_n, {} FROM unnest(${parameter}) WITH ORDINALITY ob_u (text, ob_n), CAST(text AS text[]) key OFFSET 0) ob_k",
        table.restored_key(element)
    )
}

/// Runs `work` on tombstones, and journals what it did to the watched rows, in their order. `bind` gives a watch its parameters.
pub(super) fn watching<T>(
    conn: &mut PgConnection,
    journal: &Journal,
    watches: &[Watch],
    bind: impl Fn(&str) -> Query,
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<T> {
    let seen: Vec<Vec<Seen>> = watches.iter().map(|watch| watch.read(conn, &bind)).try_collect()?;
    let outcome = work(conn)?;
    watches.iter().zip(seen).try_for_each(|(watch, seen)| watch.compare(conn, journal, Kind::Tombstones, seen))?;
    Ok(outcome)
}
