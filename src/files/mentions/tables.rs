//! Mentions in the application's tables.

use std::ops::Range;

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;

use super::{Search, paths};
use crate::catalog::{Column, Family, Kind};
use crate::files::claims;
use crate::plan::{FileSource, Plan, Table, Tenants};
use crate::policy::Role;
use crate::scan::{self, Cell, Extent, Line, Position, RowId};
use crate::sql::{self, Condition};
use crate::stores::Store;
use crate::tenants::departed::Scope;

/// Each table's share of one slice is its sample, but no less than this.
const FEWEST_PAGES: i64 = 32;
/// A sample is read from so many places, the table's two ends among them.
const STRETCHES: i64 = 4;
/// Between the keys of one row.
const BETWEEN_KEYS: char = '\u{1f}';

/// What is read of a table.
struct Reading<'a> {
    table: &'a Table,
    /// Each with its place, and whether it has declared keys that are not plain paths.
    cells: Vec<(Cell, String, bool)>,
    /// SQL for the keys that a row declares, or NULL if it is neither the tenant's nor the system tenant's.
    own_keys: String,
    /// How any tenant's container begins.
    starts: Vec<&'a str>,
    /// An undeclared column has been seen to hold a path into one.
    has_paths: bool,
}

/// What counts in a sweep, if the row turns out to be the tenant's own.
enum Suspect {
    Container(String),
    RelativeKey,
}

fn may_hold_a_path(column: &&Column) -> bool {
    Cell::has_words(column) && column.family != Family::Bytes && column.base_type != "tsvector"
}

/// Whether the search for mentions of a container reads `table`.
pub fn is_searched(plan: &Plan, table: &Table) -> bool {
    !plan.policy.tenant.containers.is_empty()
        && !table.has(Role::View)
        && table.relation.columns.iter().any(|column| may_hold_a_path(&column))
}

impl<'a> Reading<'a> {
    fn new(plan: &'a Plan, table: &'a Table, sources: &[FileSource], store: &Store) -> Reading<'a> {
        let (folds_backslashes, store) = (store.folds_backslashes(), &*store.name);
        let sources = || sources.iter().filter(|source| source.table.id == table.id);
        let in_store = || sources().filter(|source| source.store == store);
        let keys_where = |source: &FileSource, key: &str, condition: Condition| {
            format!("ARRAY(SELECT {key} COLLATE \"C\" FROM (SELECT) ob_one{} WHERE {condition})", source.each())
        };
        let undeclared = table.relation.columns.iter().filter(may_hold_a_path).filter_map(|column| {
            let is_key = sql::any_of(in_store().filter(|source| source.column == Some(&column.name)).map(|source| {
                // A URL that leads elsewhere declares nothing, and one with these may mean another file than it declares.
                let url = table.column(&column.name);
                let is_url = !source.is_plain() && source.each().is_empty();
                sql::all![
                    &source.rule.condition,
                    is_url.then(|| format!("{} IS NOT NULL AND {url}::text COLLATE \"C\" !~ '^[^?]*[+#]'", source.key))
                ]
            }));
            let cell = Cell::of(table, column).map(|value| format!("CASE WHEN {} THEN {value} END", sql::not(&is_key)));
            (!is_key.is_always()).then(|| (cell, format!("{}.{}", table.name(), column.name), false))
        });
        let bad_keys = in_store().map(|source| {
            let key = claims::key_of(source);
            let is_bad = format!("'/' || {key} COLLATE \"C\" || '/' LIKE ANY (ARRAY['%//%', '%/./%', '%/../%'])");
            let folded = folds_backslashes.then(|| format!("translate({key} COLLATE \"C\", chr(92), '/')"));
            let is_bad = sql::any![is_bad, folded.as_ref().map(|folded| format!("{folded} <> {key}"))];
            let keys = keys_where(
                source,
                folded.as_ref().unwrap_or(&key),
                sql::all![is_bad, claims::protecting_rows(plan, source)],
            );
            let place = match source.column {
                Some(column) => format!("{}.{column}", table.name()),
                None => format!("the `files` of {}", table.name()),
            };
            (Cell::computed(format!("nullif(array_to_string({keys}, '{BETWEEN_KEYS}'), '')")), place, true)
        });
        let declared = sources().map(|source| keys_where(source, &source.key, source.rule.condition.clone()));
        let is_own =
            sql::any_of([Tenants::Scope, Tenants::System].into_iter().flat_map(|whose| plan.belongs(table, whose)));
        let own_keys =
            format!("CASE WHEN {is_own} THEN {} END", declared.chain(["'{}'::text[]".to_owned()]).join(" || "));
        let containers = plan.policy.tenant.containers.iter().map(|one| one.get_ref()).filter(|one| one.store == store);
        let starts =
            containers.map(|one| one.template.split('{').next().filter(|start| !start.is_empty()).unwrap_or("/"));
        let cells = undeclared.chain(bad_keys).collect();
        Reading { table, cells, own_keys, starts: starts.collect(), has_paths: false }
    }

    /// Whether `text` has a path into anybody's container.
    fn shows_a_path(&self, text: &str) -> bool {
        let is_at = |start: &str, at: usize| start == "/" || !text[..at].ends_with(char::is_alphanumeric);
        self.starts.iter().any(|start| text.match_indices(start).any(|(at, _)| is_at(start, at)))
    }
}

impl Search<'_> {
    /// Returns whether an undeclared column was seen to hold paths.
    pub(super) fn tables(&mut self) -> Result<bool> {
        let (plan, mut has_paths) = (self.session.plan()?, false);
        let (sources, store) = (plan.file_sources(), self.session.app.stores.get(&self.address.target)?);
        let names_files = |table: &Table| sources.iter().any(|source| source.table.id == table.id);
        let tables = plan.tables.iter().filter(|table| is_searched(plan, table) || names_files(table)).collect_vec();
        let share = FEWEST_PAGES.max(scan::PAGES_PER_SLICE / tables.len().max(1) as i64);
        for table in tables {
            let mut reading = Reading::new(plan, table, &sources, store);
            if !reading.cells.is_empty() {
                self.table(&mut reading, share).with_context(|| format!("cannot search {}", table.name()))?;
            }
            has_paths |= reading.has_paths;
        }
        Ok(has_paths)
    }

    fn table(&mut self, reading: &mut Reading, share: i64) -> Result<()> {
        let (table, mut line) = (reading.table, Line::Pool(self.session.app));
        // A foreign table has no pages to choose from.
        if !self.is_sweep && table.relation.kind != Kind::Foreign {
            let is_all = line.look(|conn| {
                let extent = Extent::of(conn, table, 0)?;
                let stretches = stretches(extent.pages, extent.affords(share));
                for pages in &stretches {
                    self.read(conn, reading, |conn, cells, visit| {
                        scan::pages(conn, table, cells, pages.clone(), visit)
                    })?;
                }
                Ok(stretches.len() <= 1)
            })?;
            if is_all || !reading.has_paths {
                return Ok(());
            }
        }
        let mut next = Some(Position::default());
        while let Some(from) = next {
            let slice = |conn: &mut PgConnection| {
                self.read(conn, reading, |conn, cells, visit| scan::slice(conn, table, cells, &from, visit))
            };
            next = line.look(slice)?.next;
        }
        Ok(())
    }

    fn read<T>(
        &mut self,
        conn: &mut PgConnection,
        reading: &mut Reading,
        scan: impl FnOnce(&mut PgConnection, &[&Cell], scan::Visit) -> Result<T>,
    ) -> Result<T> {
        let (doomed, tenant, mut has_paths) = (self.doomed, &*self.address.tenant_id, reading.has_paths);
        let minds_own = self.is_sweep && !reading.table.is_left_alone();
        let mut suspects: Vec<(RowId, usize, Suspect)> = Vec::new();
        let cells = reading.cells.iter().map(|(cell, ..)| cell).collect_vec();
        let outcome = scan(conn, &cells, &mut |row, cell, value| {
            let ((_, place, has_bad_keys), text) = (&reading.cells[cell], paths::with_plain_slashes(value));
            has_paths = has_paths || !self.is_sweep && (*has_bad_keys || reading.shows_a_path(&text));
            if *has_bad_keys {
                return text.split(BETWEEN_KEYS).for_each(|key| self.note_bad_key(place, key));
            }
            for tail in doomed.tails(&text) {
                // Any tenant's row counts if it names one of the very files.
                self.note(place, doomed.named_by(tail.text), false);
                if minds_own && tail.starts_a_word && !self.places.contains(place) {
                    suspects.push((row, cell, Suspect::Container(tail.text.to_owned())));
                }
            }
            if minds_own && text != tenant && doomed.named_relatively(&text).next().is_some() {
                suspects.push((row, cell, Suspect::RelativeKey));
            }
        })?;
        reading.has_paths = has_paths;

        let (rows, scope) = (suspects.iter().map(|(row, ..)| *row), Scope::only(tenant));
        let own =
            scan::select_about::<Option<Vec<Option<String>>>>(conn, reading.table, &scope, &reading.own_keys, rows)?;
        for (row, cell, suspect) in suspects {
            let Some(Some(keys)) = own.get(&row) else { continue };
            let is_declared = |tail: &str| {
                let (readings, mut keys) = (paths::readings(tail), keys.iter().flatten());
                keys.any(|key| doomed.holds(key) && readings.iter().any(|reading| reading.starts_with(key)))
            };
            self.note(&reading.cells[cell].1, [], !matches!(suspect, Suspect::Container(tail) if is_declared(&tail)));
        }
        Ok(outcome)
    }
}

/// The ranges that make up a sample of `wanted` pages: one, if that is all of them.
fn stretches(pages: i64, wanted: i64) -> Vec<Range<i64>> {
    let length = (wanted / STRETCHES).max(1);
    let (count, length) = if pages <= length * STRETCHES { (pages.min(1), pages) } else { (STRETCHES, length) };
    (0..count).map(|at| at * (pages - length) / (STRETCHES - 1)).map(|first| first..first + length).collect()
}
