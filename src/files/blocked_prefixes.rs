//! The record of blocked rows' prefixes, which are sealed as their files' keys are.

use std::collections::HashSet;

use anyhow::{Context, Result};
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;
use serde::Deserialize;

use super::prefixes::List;
use super::record::key_hash;
use crate::db::{Query, query};
use crate::outbox;
use crate::seal::Seal;

#[derive(Clone, Deserialize)]
pub struct BlockedPrefix {
    pub block_id: i64,
    pub tenant_id: String,
    pub store: String,
    /// Without a closing slash.
    pub prefix: String,
    pub vault: String,
    pub dismissed: bool,
}

#[derive(QueryableByName)]
#[diesel(table_name = crate::db::schema::blocked_prefixes)]
struct Stored {
    block_id: i64,
    tenant_id: String,
    store: String,
    sealed: Vec<u8>,
    vault: String,
    dismissed: bool,
}

/// Opens the rows of `offboard.blocked_prefixes` that `select` gives, one at a time.
pub fn each(
    conn: &mut PgConnection,
    seal: &Seal,
    select: Query,
    mut visit: impl FnMut(BlockedPrefix) -> Result<()>,
) -> Result<()> {
    let open = |Stored { block_id, tenant_id, store, sealed, vault, dismissed }| {
        let prefix = seal.open(&binding(block_id), &sealed);
        let prefix =
            prefix.with_context(|| format!("cannot open the record of a prefix of block number {block_id}"))?;
        visit(BlockedPrefix { block_id, tenant_id, store, prefix: String::from_utf8(prefix)?, vault, dismissed })
    };
    select.each(conn, open).map(drop)
}

pub fn all(conn: &mut PgConnection, seal: &Seal, select: Query) -> Result<Vec<BlockedPrefix>> {
    let mut all = Vec::new();
    each(conn, seal, select, |prefix| {
        all.push(prefix);
        Ok(())
    })?;
    Ok(all)
}

pub(super) fn insert(
    conn: &mut PgConnection,
    seal: &Seal,
    request: Option<i64>,
    prefixes: &[BlockedPrefix],
) -> Result<()> {
    let texts = |of: &dyn Fn(&BlockedPrefix) -> String| prefixes.iter().map(of).collect_vec();
    let sealed = prefixes.iter().map(|one| seal.close(&binding(one.block_id), one.prefix.as_bytes())).try_collect()?;
    query(
        "INSERT INTO offboard.blocked_prefixes (block_id, tenant_id, store, key_hash, sealed, vault, dismissed, request_id) \
         SELECT *, $8::bigint FROM unnest($1, $2, $3, $4, $5, $6, $7::boolean[])",
    )
    .ints(&prefixes.iter().map(|one| one.block_id).collect_vec())
    .texts(&texts(&|one| one.tenant_id.clone()))
    .texts(&texts(&|one| one.store.clone()))
    .texts(&texts(&|one| key_hash(seal, &one.prefix)))
    .byte_lists(sealed)
    .texts(&texts(&|one| one.vault.clone()))
    .texts(&texts(&|one| one.dismissed.to_string()))
    .int(request)
    .execute(conn)
    .map(drop)
}

/// The blocks that have a prefix which is still to be listed.
pub(super) fn unlisted_blocks(conn: &mut PgConnection, seal: &Seal) -> Result<HashSet<i64>> {
    let mut blocks = HashSet::new();
    outbox::each(conn, seal, outbox::select("data ->> 'to' = 'block'"), |item| {
        blocks.extend(item.open::<List>()?.1.into_iter().filter_map(|prefix| prefix.block));
        Ok(())
    })?;
    Ok(blocks)
}

fn binding(block: i64) -> String {
    format!("prefix\n{block}")
}
