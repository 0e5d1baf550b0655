//! Reads blocked rows' files.

use anyhow::{Result, ensure};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};

use super::copy::copy_key;
use crate::db::query;
use crate::stores::{Download, Stores};

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockedFile {
    pub block_id: i64,
    /// Where the application had it.
    pub store: String,
    pub key: String,
    pub vault: String,
    /// With this, anyone who can read the store can read the file, so it is never shown.
    #[serde(skip_serializing)]
    pub(super) copy: String,
    /// It was missing when its row was blocked, or its copy was dismissed.
    pub uncopied: bool,
    /// Its copy is still to be made.
    pub pending: bool,
}

impl BlockedFile {
    /// `None` if there was no file to block. A copy that has been lost is an error.
    pub fn open(&self, stores: &Stores) -> Result<Option<Download>> {
        if (self.uncopied || self.pending)
            && let Some(original) = stores.get(&self.store)?.read(&self.key).ok().flatten()
        {
            return Ok(Some(original));
        }
        let copy: Option<Download> = stores.get(&self.vault)?.read(&copy_key(&self.copy))?;
        ensure!(
            copy.is_some() || self.uncopied || self.pending,
            "a file's copy is missing from store `{}`",
            self.vault
        );
        Ok(copy)
    }
}

/// The files of `blocks`, by store and key. A key that was blocked more than once is listed for each copy.
pub fn blocked_files(conn: &mut PgConnection, blocks: &[i64]) -> Result<Vec<BlockedFile>> {
    let unlisted: &str = "SELECT EXISTS (SELECT FROM offboard.outbox, unnest(blocks) block
                                         WHERE task = 'block_prefix' AND block = ANY ($1))";
    ensure!(
        !query(unlisted).ints(blocks).value::<bool>(conn)?,
        "some of the block's files have not been listed yet; see `offboard outbox list`, and try again"
    );
    query(
        "SELECT block_id, store, key, vault, copy, uncopied,
                copy::text IN (SELECT unnest(copies) FROM offboard.outbox WHERE task = 'copy') AS pending
         FROM offboard.blocked_files WHERE block_id = ANY ($1) ORDER BY store, key",
    )
    .ints(blocks)
    .rows(conn)
}
