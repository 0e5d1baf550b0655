//! Sorts rows into a pack for each block as they stream in, and seals and stores the packs.

use std::collections::BTreeMap;
use std::mem;

use anyhow::{Context, Result};
use diesel::sql_types::Integer;
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;

use super::binding;
use crate::db::{Query, Shelf, query};
use crate::seal::Seal;
use crate::vault::cover::Cover;
use crate::vault::pack::Pack;

/// A block that is larger has several packs, so that it can be read a part at a time.
const PACK_BYTES: usize = 1 << 20;
/// Past this, all open packs are sealed.
const OPEN_BYTES: usize = 6 << 20;

/// The number of the next pack of the block `b`.
pub const NEXT_NUMBER: &str = "(SELECT coalesce(max(number) + 1, 0) FROM offboard.vault WHERE block_id = b.id)";

/// A pack's block, number, shapes and counts.
type About = (i64, i64, String, String);

pub struct Writer<'a> {
    seal: &'a Seal,
    blocks: BTreeMap<i64, Draft>,
    open_bytes: usize,
    sealed: Shelf<About>,
}

#[derive(QueryableByName)]
struct Next {
    #[diesel(embed)]
    cover: Cover,
    #[diesel(sql_type = Integer)]
    number: i32,
}

struct Draft {
    next: Next,
    pack: Pack,
    /// Each heading's shape, and how many rows it has.
    parts: Vec<(i64, u32)>,
}

impl<'a> Writer<'a> {
    /// For adding to the blocks that a statement selects, each as its [`Cover`] and its [`NEXT_NUMBER`], named `number`.
    /// The caller must keep others from adding to them.
    pub fn new(conn: &mut PgConnection, seal: &'a Seal, blocks: Query) -> Result<Writer<'a>> {
        let mut drafts = BTreeMap::new();
        blocks.each(conn, |next: Next| {
            drafts.insert(next.cover.id, Draft { next, pack: Pack::default(), parts: Vec::new() });
            Ok(())
        })?;
        Ok(Writer { seal, blocks: drafts, open_bytes: 0, sealed: Shelf::default() })
    }

    pub fn push(&mut self, block: i64, shape: i64, heading: &[u8], row: &[u8]) -> Result<()> {
        let draft = self.blocks.get_mut(&block).with_context(|| format!("a row's block, number {block}, is gone"))?;
        let before = draft.pack.bytes().len();
        match draft.parts.last_mut() {
            Some((last, rows)) if *last == shape => *rows += 1,
            _ => {
                draft.pack.push(heading);
                draft.parts.push((shape, 1));
            }
        }
        draft.pack.push(row);
        self.open_bytes += draft.pack.bytes().len() - before;
        if draft.pack.bytes().len() >= PACK_BYTES {
            self.open_bytes -= draft.close(self.seal, &mut self.sealed)?;
        }
        if self.open_bytes >= OPEN_BYTES { self.close_all() } else { Ok(()) }
    }

    pub fn finish(mut self, conn: &mut PgConnection) -> Result<()> {
        self.close_all()?;
        self.sealed.in_batches(|about, sealed| {
            let (blocks, numbers, shapes, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = about.into_iter().multiunzip();
            let insert = "INSERT INTO offboard.vault (block_id, number, shapes, counts, sealed) \
                          SELECT block_id, number, shapes::integer[], counts::integer[], sealed \
                          FROM unnest($1, $2, $3, $4, $5) pack (block_id, number, shapes, counts, sealed)";
            let insert = query(insert).about("store the packs in the vault").ints(&blocks).ints(&numbers);
            insert.texts(&shapes).texts(&counts).byte_lists(sealed).execute(conn).map(drop)
        })
    }

    fn close_all(&mut self) -> Result<()> {
        for draft in self.blocks.values_mut().filter(|draft| !draft.parts.is_empty()) {
            self.open_bytes -= draft.close(self.seal, &mut self.sealed)?;
        }
        Ok(())
    }
}

impl Draft {
    /// Returns how many bytes it had.
    fn close(&mut self, seal: &Seal, shelf: &mut Shelf<About>) -> Result<usize> {
        let (pack, Next { cover, number }) = (mem::take(&mut self.pack), &mut self.next);
        let shapes = format!("{{{}}}", self.parts.iter().map(|(shape, _)| shape).format(","));
        let counts = format!("{{{}}}", self.parts.drain(..).map(|(_, rows)| rows).format(","));
        let sealed = seal.close(&binding(cover, *number), pack.bytes())?;
        shelf.push((cover.id, i64::from(*number), shapes, counts), &sealed)?;
        *number += 1;
        Ok(pack.bytes().len())
    }
}
