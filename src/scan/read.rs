//! Streams the values on some pages, a row at a time, and long ones a piece at a time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Context, Result};
use diesel::PgConnection;
use diesel::connection::LoadConnection;
use diesel::pg::PgRowByRowLoadingMode;
use diesel::row::{Field, Row};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::cell::{Cell, LONGEST_BYTES};
use crate::catalog::Kind;
use crate::db::{Query, query};
use crate::plan::Table;
use crate::tenants::departed::Scope;

/// Stands for a long value. A short one that is just this is only read twice.
const LONG: &str = "\u{1}";
/// What two pieces share: more than the longest file key, encoded.
const OVERLAP: usize = 16 << 10;
/// How far from its edge a piece may be cut at a break between words.
const MARGIN: usize = 1 << 10;

/// Gets a row, the number of one of its cells, and the value or a piece of it. NULLs are left out.
pub type Visit<'a> = &'a mut dyn FnMut(RowId, usize, &[u8]);

/// A row's place, which holds for one snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    partition: u32,
    page: u32,
    item: u16,
}

impl RowId {
    fn tid(&self) -> String {
        format!("({},{})", self.page, self.item)
    }
}

/// A foreign table has no pages, and is read whole.
pub fn pages(conn: &mut PgConnection, table: &Table, cells: &[&Cell], pages: Range<i64>, visit: Visit) -> Result<()> {
    let as_bytes = |cell: &Cell| match cell.is_bytes {
        true => format!("{} || ''::bytea", cell.sql),
        false => format!("textsend({})", cell.sql),
    };
    let is_foreign = table.relation.kind == Kind::Foreign;
    let whole = |cell: &&Cell| {
        let value = &cell.sql;
        let unless_long = |is_long| format!("CASE WHEN {is_long} THEN E'\\x01' ELSE {value} END");
        cell.is_long.as_ref().filter(|_| !is_foreign).map_or(value.clone(), unless_long)
    };
    let (oid, tid, scan) = (table.column("tableoid"), table.column("ctid"), table.scan());
    let (values, first, end) = (cells.iter().map(whole).join(", "), pages.start, pages.end.min(u32::MAX.into()));
    let select = match is_foreign {
        true => format!("SELECT {oid}, '(0,0)'::tid, {values} FROM {scan}"),
        false => {
            format!("SELECT {oid}, {tid}, {values} FROM {scan} WHERE {tid} >= '({first},0)' AND {tid} < '({end},0)'")
        }
    };
    let (purpose, mut long) = (format!("search {}", table.name()), BTreeMap::<usize, Vec<RowId>>::new());
    stream(conn, query(select).about(&purpose), &mut |row, cell, value| match value == LONG.as_bytes() {
        true => long.entry(cell).or_default().push(row),
        false => visit(row, cell, value),
    })?;

    for (cell, mut rows) in long {
        rows.sort_unstable();
        // OFFSET 0 has each value unpacked once. A piece's first byte says whether it is the value's first.
        let select = format!(
            "SELECT ob_oid, ob_tid, decode(CASE WHEN ob_at = 1 THEN '01' ELSE '00' END, 'hex') \
                 || substring(ob_v FROM ob_at FOR {}) \
             FROM (SELECT {oid} AS ob_oid, {tid} AS ob_tid, {} AS ob_v FROM {scan} WHERE {tid} = ANY ($1::tid[]) OFFSET 0) ob_r, \
                  generate_series(1, octet_length(ob_v), {LONGEST_BYTES}) ob_at",
            LONGEST_BYTES + OVERLAP,
            as_bytes(cells[cell]),
        );
        let select = query(select).about(&purpose).texts(&rows.iter().map(RowId::tid).collect_vec());
        stream(conn, select, &mut |row, _, piece| {
            if rows.binary_search(&row).is_ok() {
                visit(row, cell, between_words(&piece[1..], piece[0] == 1));
            }
        })?;
    }
    Ok(())
}

/// Without the words that the piece's edges cut in two, which the next piece has whole.
fn between_words(piece: &[u8], is_first: bool) -> &[u8] {
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || *byte == b',';
    let start = piece.iter().take(if is_first { 0 } else { MARGIN }).position(is_break);
    let is_last = piece.len() < LONGEST_BYTES + OVERLAP;
    let cut = piece.iter().rev().take(if is_last { 0 } else { MARGIN }).position(is_break);
    &piece[start.unwrap_or(0)..piece.len() - cut.unwrap_or(0)]
}

/// For a statement that selects `tableoid`, `ctid` and then the cells. They arrive in binary, and are not copied.
fn stream(conn: &mut PgConnection, select: Query, visit: Visit) -> Result<()> {
    for row in LoadConnection::<PgRowByRowLoadingMode>::load(conn, select.boxed())? {
        let row = row?;
        let (oid, tid) = (row.get(0).context("no tableoid")?, row.get(1).context("no ctid")?);
        let (oid, tid) = (oid.value().context("no tableoid")?, tid.value().context("no ctid")?);
        let (page, item) = tid.as_bytes().split_at_checked(4).context("a ctid is too short")?;
        let id = RowId {
            partition: u32::from_be_bytes(oid.as_bytes().try_into()?),
            page: u32::from_be_bytes(page.try_into()?),
            item: u16::from_be_bytes(item.try_into()?),
        };
        for (cell, field) in (2..row.field_count()).filter_map(|at| row.get(at)).enumerate() {
            if let Some(value) = field.value() {
                visit(id, cell, value.as_bytes());
            }
        }
    }
    Ok(())
}

/// The value of `expression` for each of `rows`, on the snapshot that they were read on.
pub fn select_about<T: DeserializeOwned>(
    conn: &mut PgConnection,
    table: &Table,
    scope: &Scope,
    expression: &str,
    rows: impl Iterator<Item = RowId>,
) -> Result<HashMap<RowId, T>> {
    let tids = rows.dedup().map(|row| row.tid()).collect_vec();
    if tids.is_empty() {
        return Ok(HashMap::new());
    }
    let (oid, tid) = (table.column("tableoid"), table.column("ctid"));
    let select = format!(
        "SELECT json_build_array({oid}::bigint, {tid}, {expression})::text AS json FROM {} WHERE {tid} = ANY ($5::tid[])",
        table.scan()
    );
    let found: Vec<(u32, String, T)> = scope.query(&select).texts(&tids).load(conn)?;
    let identified = found.into_iter().map(|(partition, tid, value)| {
        let (page, item) = tid.trim_matches(['(', ')']).split_once(',').context("a ctid has no comma")?;
        Ok((RowId { partition, page: page.parse()?, item: item.parse()? }, value))
    });
    identified.collect()
}
