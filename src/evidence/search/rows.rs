//! Searches one slice of a table, and asks whose the rows with marks are.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;

use super::index::{MarkId, Scratch};
use super::whose::{self, Sighting, Whose};
use super::{Search, columns};
use crate::plan::{Table, is_person};
use crate::scan::{self, Line, Position, RowId};
use crate::sql::Condition;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    row: RowId,
    cell: u16,
    mark: MarkId,
    is_whole: bool,
}

impl Search<'_> {
    /// Returns where the next slice starts.
    pub(super) fn slice(
        &mut self,
        line: &mut Line,
        table: &Table,
        from: &Position,
        skipped: Condition,
    ) -> Result<Option<Position>> {
        let (index, columns) = (&self.index, columns::of(self.plan, &self.index, table));
        if columns.is_empty() {
            return Ok(None);
        }
        let cells = columns.iter().map(|column| &column.cell).collect_vec();
        let (slice, hits, owners) = line.look(|conn| {
            let (mut hits, mut scratch, mut here) = (Vec::new(), Scratch::default(), Vec::new());
            let slice = scan::slice(conn, table, &cells, from, &mut |row, cell, value| {
                let meaning = columns[cell].meaning.as_ref();
                index.search(value, meaning, &mut scratch, &mut |mark, is_whole| here.push((mark, is_whole)));
                here.sort_unstable();
                hits.extend(here.drain(..).dedup().map(|(mark, is_whole)| Hit {
                    row,
                    cell: cell as u16,
                    mark,
                    is_whole,
                }));
            })?;
            // A long value's pieces come last, and overlap.
            hits.sort_unstable();
            hits.dedup();
            if hits.is_empty() {
                return Ok((slice, hits, HashMap::new()));
            }
            let has_hits = |at: usize| hits.iter().any(|hit| usize::from(hit.cell) == at);
            let linked =
                columns.iter().enumerate().filter(|(at, column)| !column.finds_target.is_never() && has_hits(*at));
            let about = format!(
                "json_build_array({}, array_remove(ARRAY[{}]::int[], NULL))",
                whose::expression(self.plan, table, skipped.clone()),
                linked.map(|(at, column)| format!("CASE WHEN {} THEN {at} END", column.finds_target)).format(", "),
            );
            let rows = hits.iter().map(|hit| hit.row);
            let owners = scan::select_about::<(Whose, Vec<u16>)>(conn, table, &self.scope, &about, rows)?;
            Ok((slice, hits, owners))
        })?;

        let tally = &mut self.progress.tally;
        let place = tally.tables.entry(table.name().to_owned()).or_default();
        if slice.is_first {
            place.columns.clear();
        }
        for hits in hits.chunk_by(|a, b| (a.row, a.cell) == (b.row, b.cell)) {
            let owner = owners.get(&hits[0].row).filter(|(_, linked)| !linked.contains(&hits[0].cell));
            let Some(&(whose, _)) = owner else { continue };
            let (column, mut counted) = (columns[usize::from(hits[0].cell)].column, Vec::new());
            for hit in hits {
                let origin = index.origin(hit.mark);
                let is_of_a_person = is_person(&self.tenants[origin.tenant]);
                let sighting = Sighting { origin, table, column, whose, is_whole: hit.is_whole, is_of_a_person };
                tally.disproved.extend(sighting.disproves_mark(self.plan).then_some(hit.mark));
                tally.in_tables.extend((whose != Whose::View).then_some(hit.mark));
                counted.extend(sighting.counts_as(self.plan).map(|whose| (whose, hit.mark)));
            }
            for (whose, marks) in counted.into_iter().dedup().into_group_map() {
                place.count(index, &column.name, whose, &marks);
            }
        }
        Ok(slice.next)
    }
}
