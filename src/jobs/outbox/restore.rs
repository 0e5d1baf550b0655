//! Puts a restored block's files back at their old keys. That happens after the commit, so that a restore which
//! fails leaves nothing in sight.

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;

use super::blocked::{BlockedFile, blocked_files};
use super::copy::copy_key;
use super::delete::without_unfinished_copies;
use super::item::{Address, Files, KEYS_PER_ITEM, Task};
use super::step::Step;
use crate::db::{locks, query};
use crate::stores::{Fault, Outcome, Store, Stores, Transfer, key};

const SLICE: usize = 64;
const TAKEN: &str = "a different file is at the old key now, and is never overwritten; move it away";

/// Call this in the transaction that restores the rows of `blocks` to `tenant`, and [`work`](super::work) after it.
/// Fails if a file cannot go back. Returns how many will.
pub fn restore_files(conn: &mut PgConnection, stores: &Stores, blocks: &[i64], tenant: &str) -> Result<usize> {
    let files: Vec<BlockedFile> = blocked_files(conn, blocks)?;
    for file in files.iter().filter(|file| !file.uncopied && !file.pending) {
        let (store, vault): (&Store, &Store) = (stores.get(&file.store)?, stores.get(&file.vault)?);
        let copy: String = copy_key(&file.copy);
        store.confirm().with_context(|| format!("cannot use store `{}`", file.store))?;
        ensure!(vault.size(&copy)?.is_some(), "a file's copy is missing from store `{}`", file.vault);
        is_back(store, &file.key, vault, &copy).with_context(|| format!("in store `{}`", file.store))?;
    }
    query("DELETE FROM offboard.blocked_files WHERE block_id = ANY ($1)").ints(blocks).execute(conn)?;
    for ((store, vault), files) in files.iter().into_group_map_by(|file| (&file.store, &file.vault)) {
        let address: Address =
            Address { vault: Some(vault.clone()), ..Address::new(Task::Restore, None, tenant, store) };
        for files in files.chunks(KEYS_PER_ITEM) {
            let valid = files.iter().filter(|file| key::check_foreign(&file.key).is_ok());
            let (keys, copies) = valid.map(|file| (file.key.clone(), file.copy.clone())).unzip();
            address.queue(conn, &Files { keys, copies, ..Files::default() })?;
        }
    }
    Ok(files.iter().filter(|file| !file.uncopied).count())
}

pub fn put_back(step: &mut Step) -> Result<()> {
    let (address, files): (&Address, &Files) = (step.address, step.files);
    let (store, vault): (&Store, &Store) = (step.store(&address.target)?, step.store(address.vault())?);
    // A worker that looked before the rows came back may be about to delete an original. Later ones see the rows.
    locks::wait_for_file_deletes(step.conn)?;
    let copies: Vec<String> = files.copies.iter().map(|name| copy_key(name)).collect();
    let ready: Vec<usize> = without_unfinished_copies(step, &copies)?;
    let put_back = |&at: &usize| -> Outcome<()> {
        // Without a copy, the original never left.
        if vault.size(&copies[at])?.is_some() && !is_back(store, &files.keys[at], vault, &copies[at])? {
            let transfer: Transfer = Transfer { from: copies[at].clone(), to: files.keys[at].clone(), may_link: true };
            vault.copy_to(store, &[transfer]).remove(0)?;
        }
        Ok(())
    };
    let done: Vec<(usize, ())> =
        step.in_slices(&[store, vault], &ready, SLICE, |_, slice| Ok(slice.iter().map(put_back).collect()))?;
    let spent: Files = Files::of(done.into_iter().map(|(at, ())| copies[at].clone()).collect());
    Address::new(Task::Purge, None, &address.tenant_id, address.vault()).queue(step.conn, &spent)
}

/// True if the file is at its key already, false if the key is free, and an error if another file has it.
fn is_back(store: &Store, key: &str, vault: &Store, copy: &str) -> Outcome<bool> {
    match store.size(key)? {
        None => Ok(false),
        Some(_) if store.has_same_file(key, vault, copy)? => Ok(true),
        Some(_) => Err(Fault(TAKEN.into())),
    }
}
