//! The record of a blocked row's file. SQL finds it by hashes; its key, its copy's name and its checksum are sealed.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::copy::VaultFile;
use crate::db::{Query, query};
use crate::outbox::Address;
use crate::seal::Seal;
use crate::stores::Checksum;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BlockedFile {
    pub block_id: i64,
    #[serde(skip_serializing)]
    pub tenant_id: String,
    /// The request that has blocked its row, where that is sure. It is only written, for an undo's SQL.
    #[serde(skip)]
    pub request_id: Option<i64>,
    /// Where the application had it.
    pub store: String,
    /// It may be a secret column's value.
    #[serde(skip_serializing)]
    pub key: String,
    pub vault: String,
    /// With this, anyone who can read the store can read the file, so it is never shown.
    #[serde(skip_serializing)]
    pub copy: Uuid,
    /// Of the copy, once it has been read back.
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    /// It was missing when its row was blocked, or archived, or its copy was dismissed.
    pub uncopied: bool,
    pub archived: bool,
    /// Its copy is still to be made.
    pub pending: bool,
    #[serde(skip_serializing)]
    pub shared: bool,
    #[serde(skip_serializing)]
    pub dismissed: bool,
}

#[derive(QueryableByName)]
#[diesel(table_name = crate::db::schema::blocked_files)]
struct Stored {
    block_id: i64,
    tenant_id: String,
    store: String,
    vault: String,
    sealed: Vec<u8>,
    bytes: Option<i64>,
    pending: bool,
    uncopied: bool,
    shared: bool,
    dismissed: bool,
    archived: bool,
}

/// How the records know a file's key, or a prefix.
pub fn key_hash(seal: &Seal, key: &str) -> String {
    seal.name("file key", key.as_bytes())
}

pub fn key_hashes(seal: &Seal, keys: &[String]) -> Vec<String> {
    keys.iter().map(|key| key_hash(seal, key)).collect()
}

/// The id of the record of the copy with that name.
pub fn id_of(copy: Uuid) -> String {
    hex::encode(&Sha256::digest(copy.as_bytes())[..16])
}

/// The records of those blocks, for [`each`] or [`all`].
pub fn of_blocks(blocks: &[i64]) -> Query {
    query("SELECT * FROM offboard.blocked_files WHERE block_id = ANY ($1)").ints(blocks)
}

/// Opens the rows of `offboard.blocked_files` that `select` gives, one at a time.
pub fn each(
    conn: &mut PgConnection,
    seal: &Seal,
    select: Query,
    mut visit: impl FnMut(BlockedFile) -> Result<()>,
) -> Result<()> {
    select.each(conn, |stored: Stored| visit(stored.open(seal)?)).map(drop)
}

pub fn all(conn: &mut PgConnection, seal: &Seal, select: Query) -> Result<Vec<BlockedFile>> {
    select.all::<Stored>(conn)?.into_iter().map(|stored| stored.open(seal)).collect()
}

/// Records each key for its block, with a copy that is still to be made.
///
/// A copy's name comes from what a restored backup has too, so that a split that is repeated finds it. Only where
/// that name is taken, as when an object's key was used again, does it come from the block's number.
pub fn add(
    conn: &mut PgConnection,
    seal: &Seal,
    address: &Address,
    like: BlockedFile,
    files: Vec<(String, i64)>,
) -> Result<Vec<VaultFile>> {
    let names = block_names(conn, &files.iter().map(|(_, block)| *block).unique().collect_vec())?;
    let (tenant_id, store) = (address.tenant_id.clone(), address.target.clone());
    let like = BlockedFile { tenant_id, store, ..like };
    let (mut left, mut added) = (files.into_iter().unique().collect_vec(), Vec::new());
    for tries in 0.. {
        let named = |(key, block_id): (String, i64)| {
            let other = if tries == 0 { String::new() } else { format!("{block_id} {tries}") };
            let file = BlockedFile { key, block_id, ..like.clone() };
            anyhow::Ok(BlockedFile { copy: copy_name(seal, &file, &names, &other)?, ..file })
        };
        let files: Vec<_> = left.drain(..).map(named).try_collect()?;
        let mut inserted = insert(conn, seal, &files)?;
        for BlockedFile { key, block_id: block, copy, .. } in files {
            match inserted.remove(&(id_of(copy), block)) {
                true => added.push(VaultFile { key, block, copy, sha256: None }),
                false => left.push((key, block)),
            }
        }
        if left.is_empty() {
            break;
        }
    }
    Ok(added)
}

/// The name that [`add`] would try first.
pub(super) fn first_name(conn: &mut PgConnection, seal: &Seal, file: &BlockedFile) -> Result<Uuid> {
    copy_name(seal, file, &block_names(conn, &[file.block_id])?, "")
}

fn block_names(conn: &mut PgConnection, blocks: &[i64]) -> Result<HashMap<i64, String>> {
    let select = "SELECT json_build_array(id, object_table || ' ' || CASE object_key WHEN '#' || id THEN '' ELSE object_key END) \
                  FROM offboard.blocks WHERE id = ANY ($1)";
    Ok(query(select).ints(blocks).column(conn)?.into_iter().collect())
}

fn copy_name(seal: &Seal, file: &BlockedFile, blocks: &HashMap<i64, String>, other: &str) -> Result<Uuid> {
    let block = blocks.get(&file.block_id).map_or(other, String::as_str);
    let name = [&file.tenant_id, &file.store, &file.key, block, other].join("\0");
    Ok(seal.name("vault file", name.as_bytes()).parse()?)
}

/// Returns the id and the block of each whose copy's name was free.
pub(super) fn insert(conn: &mut PgConnection, seal: &Seal, files: &[BlockedFile]) -> Result<HashSet<(String, i64)>> {
    let texts = |of: &dyn Fn(&BlockedFile) -> String| files.iter().map(of).collect_vec();
    let flags = |file: &BlockedFile| {
        let BlockedFile { pending, uncopied, shared, dismissed, archived, .. } = *file;
        [pending, uncopied, shared, dismissed, archived].map(|flag| if flag { "t" } else { "f" }).concat()
    };
    let insert = query(include_str!("insert_files.sql")).texts(&texts(&|file| id_of(file.copy)));
    let insert = insert.ints(&files.iter().map(|file| file.block_id).collect_vec());
    let insert = insert.texts(&texts(&|file| file.tenant_id.clone())).texts(&texts(&|file| file.store.clone()));
    let insert = insert.texts(&texts(&|file| key_hash(seal, &file.key))).texts(&texts(&|file| file.vault.clone()));
    let sealed = files.iter().map(|file| close(seal, file.block_id, &file.key, file.copy, None)).try_collect()?;
    let requests = files.iter().map(|file| file.request_id.unwrap_or_default()).collect_vec();
    Ok(insert.byte_lists(sealed).texts(&texts(&flags)).ints(&requests).column(conn)?.into_iter().collect())
}

/// Records that these copies have been made, each with its size and its checksum if it could be read back.
pub fn note_copied(conn: &mut PgConnection, seal: &Seal, files: &[(VaultFile, Option<Checksum>)]) -> Result<()> {
    let (mut ids, mut sizes, mut sealed) = (Vec::new(), Vec::new(), Vec::new());
    for (VaultFile { key, block, copy, .. }, checksum) in files {
        ids.push(id_of(*copy));
        sizes.push(checksum.as_ref().map_or(-1, |checksum| checksum.bytes as i64));
        sealed.push(close(seal, *block, key, *copy, checksum.as_ref().map(|checksum| &*checksum.sha256))?);
    }
    let blocks = files.iter().map(|(file, _)| file.block).collect_vec();
    let update = "UPDATE offboard.blocked_files f SET pending = false, bytes = nullif(given.bytes, -1), sealed = given.sealed \
                  FROM unnest($1, $2, $3, $4) given (id, block_id, bytes, sealed) WHERE (f.id, f.block_id) = (given.id, given.block_id)";
    query(update).texts(&ids).ints(&blocks).ints(&sizes).byte_lists(sealed).execute(conn).map(drop)
}

fn close(seal: &Seal, block: i64, key: &str, copy: Uuid, sha256: Option<&str>) -> Result<Vec<u8>> {
    seal.close(&binding(block), &serde_json::to_vec(&(key, copy, sha256))?)
}

fn binding(block: i64) -> String {
    format!("file\n{block}")
}

impl Stored {
    fn open(self, seal: &Seal) -> Result<BlockedFile> {
        let Stored { block_id, tenant_id, store, vault, pending, uncopied, shared, dismissed, archived, .. } = self;
        let plain = seal.open(&binding(block_id), &self.sealed);
        let plain = plain.with_context(|| format!("cannot open the record of a file of block number {block_id}"))?;
        let ((key, copy, sha256), bytes) = (serde_json::from_slice(&plain)?, self.bytes.map(|bytes| bytes as u64));
        Ok(BlockedFile {
            block_id,
            tenant_id,
            request_id: None,
            store,
            key,
            vault,
            copy,
            bytes,
            sha256,
            uncopied,
            archived,
            pending,
            shared,
            dismissed,
        })
    }
}
