//! Opens packs, a few at a time, and refuses any that is not as it was sealed.

use std::collections::HashMap;
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use diesel::connection::SimpleConnection;
use diesel::sql_types::{Array, Binary, Integer};
use diesel::{PgConnection, QueryableByName};

use super::{binding, headings};
use crate::db::query;
use crate::seal::Seal;
use crate::vault::cover::{self, Cover};
use crate::vault::pack::{Pack, Rows};

const PAGE_BYTES: usize = 4 << 20;
const REMEDY: &str = "restore it from a backup";

#[derive(Clone, Copy)]
pub enum Which<'a> {
    All,
    /// Each must be whole.
    Blocks(&'a [i64]),
    Shapes(&'a [i64]),
}

#[derive(QueryableByName)]
struct Stored {
    #[diesel(embed)]
    cover: Cover,
    #[diesel(sql_type = Integer)]
    number: i32,
    #[diesel(sql_type = Array<Integer>)]
    shapes: Vec<i32>,
    #[diesel(sql_type = Array<Integer>)]
    counts: Vec<i32>,
    #[diesel(sql_type = Binary)]
    sealed: Vec<u8>,
}

/// Visits the rows, with their block's id and their shape's, in the order of their blocks.
pub fn each(
    conn: &mut PgConnection,
    seal: &Seal,
    which: Which,
    mut visit: impl FnMut(&mut PgConnection, i64, i64, Rows) -> Result<()>,
) -> Result<()> {
    let (wanted, ids) = match which {
        Which::Blocks([]) | Which::Shapes([]) => return Ok(()),
        Which::All => ("true", &[][..]),
        Which::Blocks(ids) => ("block_id = ANY ($1)", ids),
        Which::Shapes(ids) => ("shapes && $1::integer[]", ids),
    };
    if let Which::Blocks(ids) = which {
        require_whole(conn, ids)?;
    }
    let select = format!(include_str!("page.sql"), cover = cover::COLUMNS, wanted = wanted);
    let (mut known, mut after) = (HashMap::new(), (0, -1));
    loop {
        let page = query(&select).about("read the vault").ints(ids).int(after.0).int(after.1).int(PAGE_BYTES as i64);
        let page: Vec<Stored> = page.all(conn)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = (last.cover.id, i64::from(last.number));
        if page.iter().flat_map(|stored| &stored.shapes).any(|shape| !known.contains_key(&i64::from(*shape))) {
            known = headings(conn)?;
        }
        for stored in page {
            let pack = stored.open(seal, &known).with_context(|| stored.cover.refusal())?;
            for (shape, (_, rows)) in stored.shapes.iter().copied().map(i64::from).zip(pack.parts()) {
                if !matches!(which, Which::Shapes(ids) if !ids.contains(&shape)) {
                    visit(conn, stored.cover.id, shape, rows)?;
                }
            }
        }
    }
}

/// Puts the rows in `pg_temp.ob_vault (block_id, shape_id, fields)` until the transaction ends, for SQL to read.
pub fn stage(conn: &mut PgConnection, seal: &Seal, which: Which) -> Result<()> {
    #[derive(Default)]
    struct Batch {
        blocks: Vec<i64>,
        shapes: Vec<i64>,
        rows: Vec<Vec<u8>>,
        bytes: usize,
    }

    conn.batch_execute(
        "DROP TABLE IF EXISTS pg_temp.ob_vault;
         CREATE TEMP TABLE ob_vault (block_id bigint, shape_id integer, fields text[]) ON COMMIT DROP",
    )?;
    let insert = "INSERT INTO pg_temp.ob_vault SELECT block, shape, ARRAY(SELECT json_array_elements_text(line::json)) \
                  FROM unnest($1, $2, $3) part (block, shape, rows), \
                  string_to_table(convert_from(rows, pg_client_encoding()), E'\\n') line WHERE line <> ''";
    let store = |conn: &mut PgConnection, Batch { blocks, shapes, rows, .. }| {
        query(insert).ints(&blocks).ints(&shapes).byte_lists(rows).execute(conn).map(drop)
    };
    let mut batch = Batch::default();
    each(conn, seal, which, |conn, block, shape, rows| {
        batch.blocks.push(block);
        batch.shapes.push(shape);
        batch.rows.push(rows.bytes().to_vec());
        batch.bytes += rows.bytes().len();
        if batch.bytes < PAGE_BYTES { Ok(()) } else { store(conn, mem::take(&mut batch)) }
    })?;
    store(conn, batch)?;
    Ok(conn
        .batch_execute("CREATE INDEX ON pg_temp.ob_vault (block_id); ANALYZE pg_temp.ob_vault (block_id, shape_id)")?)
}

/// A pack that has been removed leaves a gap in the numbers, or too few rows.
fn require_whole(conn: &mut PgConnection, blocks: &[i64]) -> Result<()> {
    let select = format!(
        "SELECT {} FROM offboard.blocks b WHERE id = ANY ($1) AND (\
         SELECT count(*) = max(number) + 1 AND sum((SELECT sum(rows) FROM unnest(counts) rows)) = b.size \
         FROM offboard.vault WHERE block_id = b.id) IS NOT TRUE LIMIT 1",
        cover::COLUMNS
    );
    match query(select).ints(blocks).all::<Cover>(conn)?.pop() {
        Some(cover) => bail!("{}: the vault does not have the rows that it should; {REMEDY}", cover.refusal()),
        None => Ok(()),
    }
}

impl Stored {
    fn open(&self, seal: &Seal, headings: &HashMap<i64, Vec<u8>>) -> Result<Pack> {
        let pack = Pack::from(seal.open(&binding(&self.cover, self.number), &self.sealed)?);
        let said = self.shapes.iter().zip(&self.counts);
        let said = said.map(|(shape, rows)| (headings.get(&i64::from(*shape)).map(Vec::as_slice), *rows as usize));
        ensure!(
            pack.parts().map(|(heading, rows)| (Some(heading), rows.iter().count())).eq(said),
            "what the database says of its tables, columns or counts was altered; {REMEDY}"
        );
        Ok(pack)
    }
}
