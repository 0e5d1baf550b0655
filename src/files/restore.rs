//! Puts a restored block's files back at their old keys. That happens after the commit, so that a restore which
//! fails leaves nothing in sight.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::claims::{Claim, Queued};
use super::copy::{VaultFile, copy_key};
use super::delete::Delete;
use super::{BlockedFile, Session, blocked_files, record};
use crate::app::App;
use crate::db::query;
use crate::outbox::{self, Address, Attempt, Item, Task, Waits};
use crate::seal::Seal;
use crate::stores::{Copied, Fault, Outcome, Reading, Store, Stores, Transfer, key};

const SLICE: usize = 64;
const TAKEN: &str = "a different file is at the old key now, and is never overwritten; move it away";

#[derive(Serialize, Deserialize)]
pub struct Restore {
    vault: String,
    /// Otherwise it is no fault if the vault has no copy: the original never left, or has been back before.
    is_copied: bool,
    /// The original stayed for another row or tenant, so whatever has been written to it since is kept.
    #[serde(default)]
    is_shared: bool,
}

impl Task for Restore {
    const NAME: &str = "restore";
    type Part = VaultFile;

    fn waits(&self) -> Waits {
        Waits::default()
    }
}

/// Whose files go back.
#[derive(Clone, Copy)]
pub struct Receiver<'a> {
    pub tenant: &'a str,
    /// What is being replayed has used the copies up, and the application may have deleted or replaced the files since.
    pub is_replayed: bool,
}

/// Call this before the restore's transaction. Fails if a file cannot go back.
/// Returns the keys of those that have no copy, and yet are there.
pub fn check(stores: &Stores, files: Vec<BlockedFile>, is_replayed: bool) -> Result<HashSet<String>> {
    let mut turned_up = HashSet::new();
    for file in files.into_iter().filter(|file| !file.pending && key::check_foreign(&file.key).is_ok()) {
        let store = stores.confirmed(&file.store)?;
        if !file.uncopied {
            let (vault, copy) = (stores.get(&file.vault)?, copy_key(file.copy));
            if vault.size(&copy)?.is_none() {
                let is_back = is_replayed || is_original(store, &file.key, &file.sha256)?;
                ensure!(is_back, "a file's copy is missing from store `{}`", file.vault);
                continue;
            }
            file.require_unaltered(vault)?;
            let place = places(vault, store, &[lending(&file)]).remove(0);
            place.and_then(|place| place.settle(file.shared)).with_context(|| format!("in store `{}`", file.store))?;
        } else if file.archived || store.fetch(&file.key)?.is_ok() {
            turned_up.insert(file.key);
        }
    }
    Ok(turned_up)
}

/// Gives each of `files` that has no copy the one that `tenant`'s split has made of it, if that is there.
pub fn follow_copies(app: &App, files: Vec<BlockedFile>, tenant: &str) -> Result<()> {
    let (session, seal) = (Session::new(app, None), app.seal()?);
    for file in files {
        let (vault, theirs) =
            (session.store(&file.vault)?, BlockedFile { tenant_id: tenant.to_owned(), ..file.clone() });
        let copy = app.db.blocking(|conn| record::first_name(conn, &seal, &theirs))?;
        if vault.size(&copy_key(file.copy))?.is_none() && vault.size(&copy_key(copy))?.is_some() {
            app.db.blocking(|conn| {
                query("DELETE FROM offboard.blocked_files WHERE id = $1")
                    .text(&*record::id_of(file.copy))
                    .execute(conn)?;
                record::insert(conn, &seal, &[BlockedFile { copy, uncopied: false, ..theirs }])
            })?;
        }
    }
    Ok(())
}

/// Call this in the transaction that restores the rows of `blocks`. Returns how many files will go back.
pub fn queue(conn: &mut PgConnection, seal: &Seal, blocks: &[i64], to: Receiver) -> Result<usize> {
    let files = blocked_files(conn, seal, blocks)?;
    query("DELETE FROM offboard.blocked_files WHERE block_id = ANY ($1)").ints(blocks).execute(conn)?;
    send_back(conn, seal, files, to)
}

/// The same for what `request` has added to `blocks` that stay, once its undo has taken its rows out of them.
pub fn queue_joined(conn: &mut PgConnection, seal: &Seal, blocks: &[i64], request: i64, to: Receiver) -> Result<usize> {
    let take = |table: &str| {
        let delete = format!("DELETE FROM offboard.{table} WHERE block_id = ANY ($1) AND request_id = $2 RETURNING *");
        query(delete).ints(blocks).int(request)
    };
    take("blocked_prefixes").execute(conn)?;
    let files = record::all(conn, seal, take("blocked_files"))?;
    send_back(conn, seal, files, to)
}

fn send_back(conn: &mut PgConnection, seal: &Seal, files: Vec<BlockedFile>, to: Receiver) -> Result<usize> {
    let valid = files.iter().filter(|file| key::check_foreign(&file.key).is_ok());
    let alike = valid.into_group_map_by(|file| (file.store.clone(), file.vault.clone(), file.is_copied(), file.shared));
    for ((store, vault, is_copied, is_shared), files) in alike {
        let parts = files.into_iter().cloned().map(VaultFile::from).collect_vec();
        let restore = Restore { vault, is_copied: is_copied && !to.is_replayed, is_shared };
        Address::new(None, to.tenant, &store).queue(conn, seal, &restore, &parts)?;
    }
    Ok(files.iter().filter(|file| !file.uncopied).count())
}

/// Whether the files of the restored `blocks` are all back. Waits for a worker that is at them.
pub fn are_back(app: &App, blocks: &[i64]) -> Result<bool> {
    outbox::wait_for(app, "task = 'restore'", None)?;
    let (seal, mut are_back) = (app.seal()?, true);
    let look = |item: Item| {
        are_back &= !item.open::<Restore>()?.1.iter().any(|file| blocks.contains(&file.block));
        Ok(())
    };
    app.db.blocking(|conn| outbox::each(conn, &seal, outbox::select("task = 'restore'"), look))?;
    Ok(are_back)
}

/// Those of `keys` that are free, and that a block's file is on its way back to.
pub fn awaited(app: &App, store: &Store, keys: Vec<String>) -> Result<HashSet<String>> {
    let free = store.sizes(&keys).into_iter().zip(keys).filter(|(size, _)| *size == Ok(None));
    let (mut free, mut awaited): (HashSet<String>, _) = (free.map(|(_, key)| key).collect(), HashSet::new());
    if !free.is_empty() {
        let select = outbox::select("task = 'restore' AND target = $1 AND data -> 'is_copied' = 'true'");
        let look = |item: Item| {
            awaited.extend(item.keys().filter_map(|key| free.take(key)));
            Ok(())
        };
        let seal = app.seal()?;
        app.db.blocking(|conn| outbox::each(conn, &seal, select.text(&*store.name), look))?;
    }
    Ok(awaited)
}

pub fn put_back(session: &Session, mut attempt: Attempt<Restore>, files: Vec<VaultFile>) -> Result<bool> {
    let (address, seal, Restore { is_copied, is_shared, .. }) = (attempt.address, attempt.seal, &attempt.task);
    let (is_copied, is_shared) = (*is_copied, *is_shared);
    let (store, vault) = (session.store(&address.target)?, session.store(&attempt.task.vault)?);
    // A worker that looked before the rows came back may be about to write a copy, or to delete an original.
    outbox::wait_for(session.app, "task IN ('copy', 'delete')", Some(attempt.lease))?;
    let put_back = |some: &[VaultFile]| {
        let transfer = |file: &VaultFile| Transfer { from: copy_key(file.copy), to: file.key.clone(), may_link: true };
        let lost = || {
            Fault(format!(
                "the file's copy is missing from store `{}`; mount it, or `offboard outbox dismiss` gives the file up",
                vault.name
            ))
        };
        let outcomes = copy_back(vault, store, some.iter().map(transfer).collect()).into_iter();
        let settle = |(place, file): (Outcome<Place>, &VaultFile)| match place?.settle(is_shared)? {
            Place::Lost | Place::NoCopy if is_copied && !is_original(store, &file.key, &file.sha256)? => Err(lost()),
            _ => Ok(()),
        };
        outcomes.zip(some).map(settle).collect()
    };
    let done = session.in_slices(&mut attempt, &[store, vault], &files, SLICE, put_back)?;
    let spent = done.into_iter().map(|(file, ())| copy_key(file.copy)).collect_vec();
    attempt.finish(|conn, _| {
        Address::new(None, &address.tenant_id, &vault.name).queue(conn, seal, &Delete::Own { is_copied }, &spent)
    })
}

/// Puts each copy at its old key, and never over another file. Tells of each how things stood before.
pub fn copy_back(vault: &Store, store: &Store, transfers: Vec<Transfer>) -> Vec<Outcome<Place>> {
    let mut places = places(vault, store, &transfers);
    let (free, wanted): (Vec<_>, Vec<_>) =
        transfers.into_iter().enumerate().filter(|(at, _)| places[*at] == Ok(Place::Free)).unzip();
    for (at, copied) in free.into_iter().zip(vault.copy_to(store, &wanted)) {
        places[at] = copied.and_then(|copied| match copied {
            Copied::Whole { .. } => Ok(Place::Free),
            Copied::Missing => Ok(Place::Lost),
            Copied::Archived => {
                Err(Fault("the file's copy is in an archive tier; have the provider restore it".into()))
            }
        });
    }
    places
}

/// Those of `blocks` of which a file cannot go back, since a different one is at its key.
pub fn with_taken_keys(app: &App, blocks: &[i64]) -> Result<Vec<i64>> {
    let mut found = Vec::new();
    for ((store, vault), files) in copied(app, blocks)? {
        let (store, vault) = (app.stores.confirmed(&store)?, app.stores.confirmed(&vault)?);
        let own = files.iter().filter(|file| !file.shared).collect_vec();
        for (file, place) in own.iter().zip(places(vault, store, &own.iter().copied().map(lending).collect_vec())) {
            found.extend((place.map_err(|fault| store.unusable(fault))? == Place::Taken).then_some(file.block_id));
        }
    }
    Ok(found)
}

/// For blocks that stay although some of their rows are back: puts back the files that those name, and keeps the copies.
pub fn lend(session: &Session, blocks: &[i64]) -> Result<()> {
    for ((store, vault), files) in copied(session.app, blocks)? {
        let claims =
            session.claims(&store, &files.iter().map(|file| file.key.clone()).collect_vec(), Queued::Nothing)?;
        let named = files.iter().zip(claims).filter(|(_, claim)| *claim == Some(Claim::Row)).map(|(file, _)| file);
        let (store, named) = (session.store(&store)?, named.unique_by(|file| &file.key).collect_vec());
        let transfers = named.iter().copied().map(lending).collect();
        for (file, place) in named.iter().zip(copy_back(session.store(&vault)?, store, transfers)) {
            place
                .and_then(|place| place.settle(file.shared))
                .with_context(|| format!("cannot put a file back in store `{}`", store.name))?;
        }
    }
    Ok(())
}

fn lending(file: &BlockedFile) -> Transfer {
    Transfer { from: copy_key(file.copy), to: file.key.clone(), may_link: false }
}

/// The files of `blocks` that the vault has, by their store and the vault's.
fn copied(app: &App, blocks: &[i64]) -> Result<HashMap<(String, String), Vec<BlockedFile>>> {
    let select =
        query("SELECT * FROM offboard.blocked_files WHERE block_id = ANY ($1) AND NOT pending AND NOT uncopied");
    let seal = app.seal()?;
    let files = app.db.blocking(|conn| record::all(conn, &seal, select.ints(blocks)))?;
    Ok(files.into_iter().into_group_map_by(|file| (file.store.clone(), file.vault.clone())))
}

/// How things stand between a copy and its old key.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// There is neither a copy nor a file.
    Lost,
    NoCopy,
    Free,
    Back,
    Taken,
}

impl Place {
    /// Fails if a different file is at the key, unless others have had the use of the file.
    pub fn settle(self, is_shared: bool) -> Outcome<Place> {
        if self == Place::Taken && !is_shared { Err(Fault(TAKEN.into())) } else { Ok(self) }
    }
}

pub fn places(vault: &Store, store: &Store, transfers: &[Transfer]) -> Vec<Outcome<Place>> {
    let (copies, keys): (Vec<_>, Vec<_>) = transfers.iter().map(|one| (one.from.clone(), one.to.clone())).unzip();
    let place = |(one, copy, file): (&Transfer, Outcome<Option<u64>>, Outcome<Option<u64>>)| match (copy?, file) {
        (None, Ok(None)) => Ok(Place::Lost),
        (None, _) => Ok(Place::NoCopy),
        (_, Err(fault)) => Err(fault),
        (_, Ok(None)) => Ok(Place::Free),
        _ if store.has_same_file(&one.to, vault, &one.from)? => Ok(Place::Back),
        _ if vault.is_half_back(&one.from, store, &one.to)? => Ok(Place::Free),
        _ => Ok(Place::Taken),
    };
    itertools::izip!(transfers, vault.sizes(&copies), store.sizes(&keys)).map(place).collect()
}

impl Restore {
    /// The item is all that knows where its copies are, so it can be dismissed only once they are lost.
    pub fn require_copies_lost(&self, stores: &Stores, files: &[VaultFile]) -> Result<()> {
        let vault = stores.confirmed(&self.vault)?;
        ensure!(!(vault.is_empty_folder() && self.is_copied), "store `{}` is an empty folder; mount it", vault.name);
        for size in vault.sizes(&files.iter().map(|file| copy_key(file.copy)).collect_vec()) {
            ensure!(
                size?.is_none(),
                "the vault has the only copy of a restored file, and nothing would lead to it again; \
                 mend the cause, then `offboard outbox retry`"
            );
        }
        Ok(())
    }
}

/// Whether the file at `key` is the one that was blocked, as after a restore that a backup has lost.
fn is_original(store: &Store, key: &str, sha256: &Option<String>) -> Outcome<bool> {
    let Some(sha256) = sha256 else { return Ok(false) };
    Ok(matches!(store.reading(key)?, Reading::Read(found) if found.sha256 == *sha256))
}
