//! Copies deleted rows' files and strays to `offboard-undo/`, while their split can be undone.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use itertools::Itertools;

use super::copy::{copy_key, slice};
use super::delete::Delete;
use super::{Session, inventory, record};
use crate::db::query;
use crate::journal::Journal;
use crate::journal::files::{Files, Line, Recorded, State};
use crate::outbox::{Address, Attempt, Setback};
use crate::seal::Seal;
use crate::stores::{Copied, Fault, Outcome, Store, Transfer};

const UNCOPIABLE: &str = "the file is in an archive tier, or has only older versions left, so it cannot be copied; \
    it is deleted once its split can no longer be undone";

#[derive(Default)]
pub struct Sorted {
    pub doomed: Vec<String>,
    /// They stay for another row, tenant or block, which may let go of them before an undo.
    pub shared: Vec<String>,
    /// They must wait, without keeping their request from `done`.
    pub later: Vec<String>,
}

/// Returns those of `keys` that are ready. The others are left to the item's next attempt.
pub fn set_aside(session: &Session, attempt: &mut Attempt<Delete>, store: &Store, keys: Sorted) -> Result<Sorted> {
    let (address, seal) = (attempt.address, attempt.seal);
    let all = keys.doomed.iter().merge(&keys.shared).cloned().collect_vec();
    let missing: HashSet<&String> = match &attempt.task {
        _ if all.is_empty() => return Ok(keys),
        Delete::Rows { missing } => missing.iter().flatten().collect(),
        Delete::Strays | Delete::Blocked => HashSet::new(),
        _ => return Ok(keys),
    };
    let is_copied = all.iter().any(|key| !missing.contains(key));
    let is_wanted = |conn: &mut _| Ok(Journal::open(conn, seal, address.request_id)?.of(&address.tenant_id).is_some());
    if !session.app.db.blocking(is_wanted)? {
        return Ok(keys);
    }
    let vault = session.store(session.app.settings.vault.store.as_ref().unwrap_or(&store.name))?;
    let lines = all.iter().dedup().map(|key| unconfirmed(key)).collect();
    let mut files = Files { store: store.name.clone(), vault: vault.name.clone(), lines, is_copied };
    let record = |conn: &mut _| {
        let journal = Journal::open(conn, seal, address.request_id)?;
        files.record(conn, &journal, &address.tenant_id)
    };
    let Some(recorded) = session.app.db.blocking(record)? else { return Ok(keys) };
    inventory::write(seal, vault, &files, &recorded.label)?;

    let shared = keys.shared.iter().collect();
    let mut copier =
        Copier { session, seal, address, store, vault, recorded: &recorded, all: &all, shared, made: None };
    let copy = |keys: &[String]| copier.copy(keys).unwrap_or_else(|error| vec![Err(Fault::from(error)); keys.len()]);
    let done = session.in_slices(attempt, &[store, vault], &all, slice(store, vault), copy)?;
    let copied: HashMap<&String, &Line> = done.iter().filter_map(|(key, line)| Some((key, line.as_ref()?))).collect();
    for line in &mut files.lines {
        (line.state, line.bytes) = copied.get(&line.key).map_or((line.state, None), |copy| (copy.state, copy.bytes));
    }
    session.app.db.blocking(|conn| files.confirm(conn, seal, &recorded))?;

    let mut ready = Sorted::default();
    for (key, line) in done {
        match line {
            _ if copier.shared.contains(&key) => ready.shared.push(key),
            Some(_) => ready.doomed.push(key),
            None if address.request_id.is_some() => ready.later.push(key),
            None => attempt.set_back(key, Setback::PutOff(UNCOPIABLE.into(), Utc::now() + TimeDelta::hours(1))),
        }
    }
    Ok(ready)
}

fn unconfirmed(key: &str) -> Line {
    Line { key: key.to_owned(), state: State::Unconfirmed, bytes: None }
}

struct Copier<'a> {
    session: &'a Session<'a>,
    seal: &'a Seal,
    address: &'a Address,
    store: &'a Store,
    vault: &'a Store,
    recorded: &'a Recorded,
    /// In order.
    all: &'a [String],
    shared: HashSet<&'a String>,
    /// Those of `all` that the journal has confirmed copies of, once that has had to be asked.
    made: Option<HashSet<String>>,
}

impl Copier<'_> {
    /// `None` is for a file that cannot be copied.
    fn copy(&mut self, keys: &[String]) -> Result<Vec<Outcome<Option<Line>>>> {
        let copies = keys.iter().map(|key| self.copy_key(key)).collect_vec();
        let sizes: Vec<Option<u64>> = self.vault.sizes(&copies).into_iter().try_collect()?;
        let found: HashMap<&String, u64> =
            keys.iter().zip(sizes).filter_map(|(key, size)| Some((key, size?))).collect();
        // A copy that a crash has left unconfirmed may not be whole, and is made again.
        if !found.is_empty() && self.made.is_none() {
            self.made = Some(self.confirmed()?);
        }
        let is_new = |key: &String| !(found.contains_key(key) && self.made.iter().any(|made| made.contains(key)));
        let transfer =
            |(key, to): (&String, _)| Transfer { from: key.clone(), to, may_link: !self.shared.contains(key) };
        let transfers = keys.iter().zip(copies).filter(|(key, _)| is_new(key)).map(transfer).collect_vec();
        let outcomes: HashMap<&String, Outcome<Copied>> =
            transfers.iter().map(|one| &one.from).zip(self.store.copy_to(self.vault, &transfers)).collect();
        let absent = outcomes.iter().filter(|(_, copied)| **copied == Ok(Copied::Missing));
        let absent = absent.map(|(key, _)| (*key).clone()).collect_vec();
        let (of_blocks, recoverable) = (self.copy_from_blocks(&absent)?, self.store.with_a_past(&absent)?);

        let line = |key: &String| {
            let is_shared = self.shared.contains(key) || of_blocks.contains_key(key);
            let state = if is_shared { State::Shared } else { State::Deleted };
            let made = |bytes: &u64| Line { key: key.clone(), state, bytes: Some(*bytes) };
            match of_blocks.get(key).or(outcomes.get(key)) {
                None => Ok(Some(Line { state: State::Earlier, ..unconfirmed(key) })),
                Some(Ok(Copied::Whole { bytes, .. })) => Ok(Some(made(bytes))),
                // After a backup has been restored, the original is gone and the first try's copy is there.
                Some(Ok(Copied::Missing)) if let Some(bytes) = found.get(key) => Ok(Some(made(bytes))),
                Some(Ok(Copied::Missing)) => Ok((!recoverable.contains(key)).then(|| unconfirmed(key))),
                Some(Ok(Copied::Archived)) => Ok(None),
                // A symbolic link, say, has no content to keep.
                Some(Err(fault)) if fault.is_of_the_key() => Ok(Some(unconfirmed(key))),
                Some(Err(fault)) => Err(fault.clone()),
            }
        };
        Ok(keys.iter().map(line).collect())
    }

    fn copy_key(&self, key: &str) -> String {
        self.recorded.label.copy_key(self.seal, &self.store.name, key)
    }

    fn confirmed(&self) -> Result<HashSet<String>> {
        let mut made = HashSet::new();
        inventory::each_pack(self.session.app, self.recorded.request, |files, _| {
            let lines = files.lines.iter().filter(|line| files.store == self.store.name && line.state.is_made());
            made.extend(lines.map(|line| &line.key).filter(|key| self.all.binary_search(key).is_ok()).cloned());
        })?;
        Ok(made)
    }

    /// For those of `keys` whose files have gone to the vault with a block of the tenant's.
    fn copy_from_blocks(&self, keys: &[String]) -> Result<HashMap<String, Outcome<Copied>>> {
        let mut outcomes = HashMap::new();
        if keys.is_empty() {
            return Ok(outcomes);
        }
        let select = "SELECT DISTINCT ON (key_hash) * FROM offboard.blocked_files \
                      WHERE tenant_id = $1 AND store = $2 AND key_hash = ANY ($3) AND NOT pending AND NOT uncopied \
                      ORDER BY key_hash, block_id DESC";
        let select = query(select).text(&*self.address.tenant_id).text(&*self.store.name);
        let select = select.texts(&record::key_hashes(self.seal, keys));
        let files = self.session.app.db.blocking(|conn| record::all(conn, self.seal, select))?;
        for (vault, files) in files.into_iter().into_group_map_by(|file| file.vault.clone()) {
            let transfers = files.iter().map(|file| Transfer {
                from: copy_key(file.copy),
                to: self.copy_key(&file.key),
                may_link: false,
            });
            let copied = self.session.store(&vault)?.copy_to(self.vault, &transfers.collect_vec());
            outcomes.extend(files.into_iter().map(|file| file.key).zip(copied));
        }
        Ok(outcomes)
    }
}
