//! Deletes files. Nothing else does.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::claims::{Claim, Queued};
use super::copy::{self, Copy, copy_at, copy_key};
use super::mentions::{self, Mentioned};
use super::prefixes::List;
use super::record::{self, id_of, key_hashes};
use super::set_aside::{Sorted, set_aside};
use super::{BlockedFile, Session, containers};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{Conflict, query};
use crate::outbox::{self, Address, Attempt, Gate, PARTS_PER_ITEM, Setback, Task, Waits};
use crate::seal::Seal;
use crate::sql;
use crate::stores::{Deleted, Store, key};
use crate::tenants::departed;

const REMOTE_SLICE: usize = 1000;
const LOCKED: &str = "object lock keeps a version of the file; it is deleted when the lock ends";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "of", rename_all = "lowercase")]
pub enum Delete {
    /// Deleted rows' files. A first attempt notes which are `missing`, before deleting makes that impossible to tell.
    Rows { missing: Option<Vec<String>> },
    /// Deleted rows' files that a blocked row names too. They are left to its block, and only set aside for an undo.
    Blocked,
    /// Blocked rows' files that have their copies.
    Originals,
    /// What a block that has ended left at its old keys. There is no copy of it.
    Lapsed,
    /// What a sweep found.
    Strays,
    /// Copies in the vault, and archives. `is_copied` if there is known to be a copy.
    Own { is_copied: bool },
}

impl Task for Delete {
    const NAME: &str = "delete";
    type Part = String;

    fn waits(&self) -> Waits {
        let gates: &[Gate] = match self {
            // Moving a file into the vault destroys nothing.
            Delete::Originals => &[Gate::Policy, Gate::Approval],
            // No row can name these.
            Delete::Own { .. } => &[Gate::Hold],
            _ => &[Gate::Split, Gate::Hold, Gate::Policy, Gate::Approval],
        };
        Waits { gates, behind: &[List::NAME, Copy::NAME], needs: &[] }
    }
}

/// Call this once a legal hold on the tenant has committed. No file of theirs is destroyed after it returns.
pub fn wait_for_deletes(app: &App, tenant: &str) -> Result<()> {
    outbox::wait_for(app, &format!("task IN ('delete', 'tidy') AND tenant_id = {}", sql::literal(tenant)), None)
}

pub fn delete(session: &Session, mut attempt: Attempt<Delete>, mut keys: Vec<String>) -> Result<bool> {
    let (address, seal, task) = (attempt.address, attempt.seal, attempt.task.clone());
    let store = session.store(&address.target)?;
    // Those in one folder or bucket then come together.
    keys.sort_unstable();
    let sorted = match task {
        Delete::Rows { missing: None } => return note_missing(session, attempt, store, keys),
        Delete::Own { .. } => {
            // One of those may be writing a copy: for the journal, or again to part it from its original.
            outbox::wait_for(
                session.app,
                "data ->> 'of' IN ('originals', 'rows', 'blocked', 'strays')",
                Some(attempt.lease),
            )?;
            let doomed = session.app.db.blocking(|conn| off_the_record(conn, &store.name, keys))?;
            Sorted { doomed, ..Sorted::default() }
        }
        Delete::Blocked => {
            keys.retain(|key| key::check_foreign(key).is_ok());
            Sorted { shared: keys, ..Sorted::default() }
        }
        _ => unclaimed(session, &mut attempt, store, keys)?,
    };
    let Sorted { doomed, shared, later: mut locked } = set_aside(session, &mut attempt, store, sorted)?;
    attempt.tally.count("kept", if task == Delete::Blocked { 0 } else { shared.len() });
    let is_held = session.app.db.blocking(|conn| departed::is_held(conn, &address.tenant_id))?;
    ensure!(!is_held || task == Delete::Originals, Conflict("the tenant has just come under a legal hold".into()));

    let (counted_as, missing): (_, HashSet<&String>) = match &task {
        Delete::Rows { missing } => (Some("deleted"), missing.iter().flatten().collect()),
        other => ((*other == Delete::Strays).then_some("swept"), HashSet::new()),
    };
    let (mut names, tomorrow) = (Vec::new(), Utc::now() + TimeDelta::days(1));
    let (mut spared, remove) = (Vec::new(), if task == Delete::Originals { Store::withdraw } else { Store::delete });
    let outcomes = session.in_slices(&mut attempt, &[store], &doomed, slice(store), |keys| remove(store, keys))?;
    let has_ended_copies = outcomes.iter().any(|(key, was)| key::is_under(key, key::UNDO) && *was != Deleted::Locked);
    for (key, outcome) in outcomes {
        let kept_by = match outcome {
            Deleted::Locked if address.request_id.is_none() => {
                attempt.set_back(key, Setback::PutOff(LOCKED.into(), tomorrow));
                continue;
            }
            Deleted::Locked => {
                locked.push(key);
                "object lock".to_owned()
            }
            Deleted::ButArchived => {
                spared.push(key);
                names.push("archived");
                continue;
            }
            _ if missing.contains(&key) => {
                names.push("missing");
                continue;
            }
            Deleted::Gone => {
                names.extend(counted_as);
                continue;
            }
            Deleted::Retained(setting) => setting,
        };
        attempt.tally.set("store_keeps_copies", json!({ &store.name: kept_by }));
        names.push("retained");
    }
    let deleted = names.iter().filter(|name| Some(**name) == counted_as).count();
    names.into_iter().dedup_with_count().for_each(|(files, name)| attempt.tally.count(name, files));
    attempt.finish(|conn, _| {
        keep_archived(conn, seal, &store.name, &spared)?;
        // No receipt has these, and the certificate must.
        if address.request_id.is_none() && (deleted > 0 || has_ended_copies) {
            let (subject, detail) = (&format!("tenant {}", address.tenant_id), Some(json!({ "files": deleted })));
            let action = if has_ended_copies { "files.copies_deleted" } else { "files.deleted" };
            audit::record(conn, Entry { actor: audit::OFFBOARD, action, subject, reason: None, detail })?;
        }
        // A lock can last for years, so the request does not wait for it. Its receipt says so.
        Address { request_id: None, ..address.clone() }.queue(conn, seal, &task, &locked)
    })
}

/// Adds what is left at these keys to their blocks, so that it goes when those end, and no sooner.
fn keep_archived(conn: &mut PgConnection, seal: &Seal, store: &str, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let select =
        query("SELECT * FROM offboard.blocked_files WHERE store = $1 AND key_hash = ANY ($2) AND NOT uncopied");
    let copied = record::all(conn, seal, select.text(store).texts(&key_hashes(seal, keys)))?;
    let copied = copied.into_iter().map(|file| ((file.tenant_id, file.vault), (file.key, file.block_id)));
    for ((tenant, vault), files) in copied.into_group_map() {
        let like = BlockedFile { vault, uncopied: true, archived: true, ..BlockedFile::default() };
        record::add(conn, seal, &Address::new(None, &tenant, store), like, files)?;
    }
    Ok(())
}

/// A copy's name is derived, so a block that was made since this was queued may have been given it.
pub(super) fn off_the_record(conn: &mut PgConnection, store: &str, mut keys: Vec<String>) -> Result<Vec<String>> {
    let id = |key: &String| copy_at(key).map(id_of);
    let select = query("SELECT id FROM offboard.blocked_files WHERE vault = $1 AND id = ANY ($2)").text(store);
    let taken: HashSet<String> =
        select.texts(&keys.iter().filter_map(id).collect_vec()).column(conn)?.into_iter().collect();
    keys.retain(|key| !id(key).is_some_and(|id| taken.contains(&id)));
    Ok(keys)
}

fn slice(store: &Store) -> usize {
    if store.is_local() { PARTS_PER_ITEM } else { REMOTE_SLICE }
}

fn note_missing(session: &Session, mut attempt: Attempt<Delete>, store: &Store, keys: Vec<String>) -> Result<bool> {
    let (address, seal) = (attempt.address, attempt.seal);
    // A bad key is refused later, and only if no row keeps it.
    let (valid, mut next): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key::check_foreign(key).is_ok());
    let sizes = session.in_slices(&mut attempt, &[store], &valid, slice(store), |keys| store.sizes(keys))?;
    let missing = Some(sizes.iter().filter(|(_, size)| size.is_none()).map(|(key, _)| key.clone()).collect());
    // A missing file is deleted all the same, since it may have older versions.
    next.extend(sizes.into_iter().map(|(key, _)| key));
    attempt.finish(|conn, _| address.queue(conn, seal, &Delete::Rows { missing }, &next))
}

/// Dooms the keys that nothing stands in the way of. The others are kept, or fail.
fn unclaimed(session: &Session, attempt: &mut Attempt<Delete>, store: &Store, keys: Vec<String>) -> Result<Sorted> {
    let (address, task) = (attempt.address, attempt.task.clone());
    let is_live = || session.is_departed(&address.tenant_id).map(|has_left| !has_left && task != Delete::Originals);
    // A sweep has made its own search, and nothing in a live tenant's containers is deleted.
    let is_settled = task == Delete::Strays || is_live()?;
    let mentioned = if is_settled { Mentioned::new() } else { mentions::of_queued(session, attempt, &keys)? };
    // Asked again, since that search can take long.
    let live = if is_live()? { session.containers_of(&address.tenant_id)? } else { Vec::new() };
    let names = keys.iter().map(|key| store.listed_name(key)).collect_vec();
    let spellings = keys.iter().merge(&names).dedup().cloned().collect_vec();
    let claims: HashMap<&String, Option<Claim>> =
        spellings.iter().zip(session.claims(&store.name, &spellings, Queued::Copies)?).collect();
    let neighbours = session.neighbours(&store.name, &names)?;

    let (mut sorted, mut in_use, is_counted) = (Sorted::default(), Vec::new(), matches!(task, Delete::Rows { .. }));
    for (key, name) in keys.into_iter().zip(names) {
        let claim = [&key, &name].into_iter().filter_map(|spelling| claims[spelling]).min();
        let is_used = claim == Some(Claim::Row) || neighbours.have(&name, &address.tenant_id);
        if is_used || claim.is_some() || store.is_marker(&name) || containers::holds(&live, &store.name, &name) {
            match is_counted {
                true if key::check_foreign(&key).is_ok() => sorted.shared.push(key),
                true => attempt.tally.count("kept", 1),
                false => in_use.extend(is_used.then_some(key)),
            }
        } else if let Some(place) = mentioned.get(&key) {
            in_use.push(key.clone());
            attempt.fail(key, format!("{place} may refer to the file, so it was not deleted; {}", mentions::REMEDY));
        } else {
            match key::check_foreign(&name) {
                Err(fault) if is_counted => attempt.fail(key, fault),
                // The copy has reported it. A stray was listed by the store itself, which can so name it.
                Err(_) if task != Delete::Strays => {}
                _ => sorted.doomed.push(key),
            }
        }
    }
    if task == Delete::Originals && !in_use.is_empty() {
        part_from_copies(session, store, &in_use)?;
    } else if task != Delete::Originals {
        let blocked = copy::block_again(session, address.request_id, store, &sorted.doomed)?;
        sorted.doomed.retain(|key| !blocked.contains(key));
    }
    Ok(sorted)
}

/// Records that these originals stay for another row or tenant, whose writes must not reach a copy that is a hard link.
fn part_from_copies(session: &Session, store: &Store, keys: &[String]) -> Result<()> {
    let seal = session.app.seal()?;
    let update = "UPDATE offboard.blocked_files SET shared = true WHERE store = $1 AND key_hash = ANY ($2) AND NOT uncopied RETURNING *";
    let update = query(update).text(&*store.name).texts(&key_hashes(&seal, keys));
    let files = session.app.db.blocking(|conn| record::all(conn, &seal, update))?;
    for (vault, copies) in files.into_iter().map(|file| (file.vault, copy_key(file.copy))).into_group_map() {
        let vault = session.store(&vault)?;
        vault.break_links(&copies).map_err(|fault| vault.unusable(fault))?;
    }
    Ok(())
}
