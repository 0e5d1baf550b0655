//! Copies blocked rows' files to the vault. The originals go in a later task, once the copies are on record.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::claims::{self, Claim, Queued};
use super::delete::Delete;
use super::record::{self, id_of, key_hashes};
use super::{BlockedFile, Session, origins};
use crate::db::query;
use crate::outbox::{self, Address, Attempt, Gate, PARTS_PER_ITEM, Task, Waits};
use crate::seal::Seal;
use crate::stores::{Copied, Reading, Store, Transfer, key};
use crate::tenants::approval;

const LOCAL_SLICE: usize = 2000;
const REMOTE_SLICE: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Copy {
    /// The store for the copies, unless it is the files' own.
    pub vault: Option<String>,
    /// They were found under a prefix, so no row has their keys.
    #[serde(default)]
    pub is_listed: bool,
}

/// A file of one block.
#[derive(Clone, Serialize, Deserialize)]
pub struct VaultFile {
    pub key: String,
    pub block: i64,
    pub copy: Uuid,
    /// Known once it has been copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

impl From<BlockedFile> for VaultFile {
    fn from(file: BlockedFile) -> VaultFile {
        VaultFile { key: file.key, block: file.block_id, copy: file.copy, sha256: file.sha256 }
    }
}

impl Task for Copy {
    const NAME: &str = "copy";
    type Part = VaultFile;

    /// It destroys nothing, so a legal hold lets it go on.
    fn waits(&self) -> Waits {
        Waits { gates: &[Gate::Split, Gate::Policy], ..Waits::default() }
    }
}

/// How many files are copied at a time.
pub(super) fn slice(from: &Store, to: &Store) -> usize {
    if from.is_local() && to.is_local() { LOCAL_SLICE } else { REMOTE_SLICE }
}

pub fn copy_key(name: Uuid) -> String {
    format!("{}/{name}", key::VAULT)
}

/// The name of the copy that is at `key`, or that the note or the older version at `key` belongs to.
pub fn copy_at(key: &str) -> Option<Uuid> {
    key.strip_prefix(key::VAULT)?.strip_prefix('/')?.split('.').next()?.parse().ok()
}

fn keys(files: &[VaultFile]) -> Vec<String> {
    files.iter().map(|file| file.key.clone()).dedup().collect()
}

pub fn copy(session: &Session, mut attempt: Attempt<Copy>, mut files: Vec<VaultFile>) -> Result<bool> {
    let (address, seal) = (attempt.address, attempt.seal);
    let from = session.store(&address.target)?;
    let to = session.store(attempt.task.vault.as_ref().unwrap_or(&address.target))?;
    files.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let (recorded, originals_wait) = session.look(|conn, plan| {
        let select = "SELECT json_build_array(f.id, b.id) FROM offboard.blocked_files f \
                      JOIN offboard.blocks b ON b.id = f.block_id WHERE f.id = ANY ($1)";
        let recorded = query(select).texts(&files.iter().map(|file| id_of(file.copy)).collect_vec()).column(conn)?;
        // The originals then stay until someone approves, and could be written to meanwhile.
        Ok((HashSet::<(String, i64)>::from_iter(recorded), !approval::risky_edits(conn, &plan.policy)?.is_empty()))
    })?;
    // Its block may have been purged or restored since, or its row taken back, and then it needs no copy.
    let (mut wanted, needless): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| recorded.contains(&(id_of(file.copy), file.block)));
    wanted.retain(|file| key::check_foreign(&file.key).map_err(|fault| attempt.fail(file.clone(), fault)).is_ok());
    let names = keys(&wanted);
    let claims = names.iter().zip(session.claims(&address.target, &names, Queued::Nothing)?);
    let neighbours = session.neighbours(&address.target, &names)?;
    let used = claims.filter(|(key, claim)| *claim == Some(Claim::Row) || neighbours.have(key, &address.tenant_id));
    let visible: HashSet<&String> = used.map(|(key, _)| key).collect();

    let size = slice(from, to);
    let transfer = |file: &VaultFile| Transfer {
        from: file.key.clone(),
        to: copy_key(file.copy),
        may_link: !visible.contains(&file.key) && !originals_wait,
    };
    let work = |slice: &[VaultFile]| {
        let transfers = slice.iter().map(transfer).collect_vec();
        let outcomes = from.copy_to(to, &transfers).into_iter();
        let readings = to.read_through(&transfers.into_iter().map(|transfer| transfer.to).collect_vec());
        outcomes.zip(readings).map(|(copied, reading)| Ok((copied?, reading?))).collect()
    };
    let (mut made, mut missing, mut archived) = (Vec::new(), Vec::new(), Vec::new());
    for (file, (outcome, reading)) in session.in_slices(&mut attempt, &[from, to], &wanted, size, work)? {
        if let Copied::Whole { older, .. } = outcome {
            attempt.tally.count("older_versions", older);
        }
        // After a backup has been restored, the original is gone and the first split's copy is there.
        match (outcome, reading) {
            (Copied::Archived, _) => archived.push(file),
            (Copied::Missing, Reading::Missing) => missing.push(file),
            (_, Reading::Read(checksum)) => made.push((file, Some(checksum))),
            _ => made.push((file, None)),
        }
    }
    if attempt.task.is_listed {
        origins::note(seal, address, to, made.iter().map(|(file, _)| file)).map_err(|fault| to.unusable(fault))?;
    }
    // On its own, so that a restore does not wait for these records while the receipt is written.
    session.app.db.blocking(|conn| record::note_copied(conn, seal, &made))?;
    let copied = made.into_iter().map(|(file, _)| file).collect_vec();
    attempt.finish(|conn, tally| {
        tally.count("blocked", copied.len());
        tally.count("missing", missing.len());
        tally.count("archived", archived.len());
        let still_named = copied.iter().filter(|file| visible.contains(&file.key)).cloned().collect_vec();
        tally.count("kept", count_once(conn, seal, address, &still_named)?);
        mark_uncopied(conn, &missing, Uncopied::Missing)?;
        mark_uncopied(conn, &archived, Uncopied::Archived)?;
        // Those that a row names too: whoever deletes that row meanwhile leaves the file to this copy.
        address.queue(conn, seal, &Delete::Originals, &keys(&copied))?;
        address.queue(conn, seal, &Delete::Lapsed, &keys(&needless))
    })
}

/// A file's copies can be in several items. It counts in the one that has the first of them.
fn count_once(conn: &mut PgConnection, seal: &Seal, address: &Address, files: &[VaultFile]) -> Result<usize> {
    if files.is_empty() {
        return Ok(0);
    }
    let select = "SELECT count(*) FROM (SELECT min(id) AS first FROM offboard.blocked_files
                                        WHERE tenant_id = $1 AND store = $2 AND key_hash = ANY ($3) GROUP BY key_hash) file
                  WHERE first = ANY ($4)";
    let (hashes, copies) = (key_hashes(seal, &keys(files)), files.iter().map(|file| id_of(file.copy)).collect_vec());
    query(select).text(&*address.tenant_id).text(&*address.target).texts(&hashes).texts(&copies).value(conn)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Uncopied {
    Missing,
    Archived,
    Dismissed,
}

/// Records that these copies will not be made.
pub fn mark_uncopied(conn: &mut PgConnection, files: &[VaultFile], why: Uncopied) -> Result<()> {
    let (is_dismissed, is_archived) = (why == Uncopied::Dismissed, why == Uncopied::Archived);
    let update = format!(
        "UPDATE offboard.blocked_files SET pending = false, uncopied = true, dismissed = {is_dismissed}, archived = {is_archived}
         WHERE id = ANY ($1)"
    );
    let ids = files.iter().map(|file| id_of(file.copy)).collect_vec();
    if files.is_empty() { Ok(()) } else { query(update).texts(&ids).execute(conn).map(drop) }
}

/// Adds each key to its block, and queues its copy. `request_id` is the request that has blocked their rows.
pub fn block(
    conn: &mut PgConnection,
    seal: &Seal,
    address: &Address,
    request_id: Option<i64>,
    copy: &Copy,
    files: Vec<(String, i64)>,
) -> Result<()> {
    let vault = copy.vault.as_ref().unwrap_or(&address.target).clone();
    let files = record::add(
        conn,
        seal,
        address,
        BlockedFile { vault, request_id, pending: true, ..BlockedFile::default() },
        files,
    )?;
    address.queue(conn, seal, copy, &files)
}

/// Queues the copies of files that have turned up, and whose claim is [`Claim::Uncopied`].
pub fn block_late(
    conn: &mut PgConnection,
    seal: &Seal,
    request: Option<i64>,
    store: &str,
    keys: &[String],
) -> Result<()> {
    for keys in keys.chunks(PARTS_PER_ITEM) {
        let hashes = key_hashes(seal, keys);
        let update = "UPDATE offboard.blocked_files SET pending = true, uncopied = false, dismissed = false
                      WHERE uncopied AND NOT archived AND store = $1 AND key_hash = ANY ($2) RETURNING *";
        let found = record::all(conn, seal, query(update).text(store).texts(&hashes))?;
        for (vault, files) in found.into_iter().into_group_map_by(|file| file.vault.clone()) {
            let parts =
                files.into_iter().map(|file| (file.tenant_id.clone(), file.store.clone(), VaultFile::from(file)));
            outbox::queue_all(conn, seal, &Copy { vault: Some(vault), is_listed: false }, request, parts)?;
        }
        let select = query(format!(include_str!("copy_late.sql"), unlisted = claims::UNLISTED));
        let unlisted: Vec<((String, String), (String, i64))> =
            claims::under_prefixes(select, seal, store, keys, &hashes).column(conn)?;
        let by_hash: HashMap<&String, &String> = hashes.iter().zip(keys).collect();
        for ((tenant, vault), files) in unlisted.into_iter().into_group_map() {
            let files = files.into_iter().map(|(hash, block)| (by_hash[&hash].clone(), block)).collect();
            block(
                conn,
                seal,
                &Address::new(request, &tenant, store),
                None,
                &Copy { vault: Some(vault), is_listed: true },
                files,
            )?;
        }
    }
    Ok(())
}

/// Queues new copies of those of `keys` that are a block's files and have lost theirs, and returns them. A restore that
/// a backup has forgotten leaves such a file at its old key, where it would pass for a stray.
pub fn block_again(session: &Session, request: Option<i64>, store: &Store, keys: &[String]) -> Result<HashSet<String>> {
    let (db, seal) = (&session.app.db, &*session.app.seal()?);
    let select = "SELECT * FROM offboard.blocked_files WHERE store = $1 AND key_hash = ANY ($2) AND NOT uncopied AND NOT pending";
    let select = query(select).text(&*store.name).texts(&key_hashes(seal, keys));
    let mut lost = Vec::new();
    for (vault, files) in
        db.blocking(|conn| record::all(conn, seal, select))?.into_iter().into_group_map_by(|file| file.vault.clone())
    {
        let vault = session.store(&vault)?;
        let sizes = vault.sizes(&files.iter().map(|file| copy_key(file.copy)).collect_vec());
        for (size, file) in sizes.into_iter().zip(files) {
            lost.extend(size.map_err(|fault| vault.unusable(fault))?.is_none().then(|| VaultFile::from(file)));
        }
    }
    if !lost.is_empty() {
        db.blocking(|conn| {
            mark_uncopied(conn, &lost, Uncopied::Missing)?;
            block_late(conn, seal, request, &store.name, &self::keys(&lost))
        })?;
    }
    Ok(lost.into_iter().map(|file| file.key).collect())
}
