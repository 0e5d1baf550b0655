//! What a file had besides its present bytes, kept beside its copy so that it shares the copy's fate.
//!
//! A copy has no tags, which a lifecycle rule could expire, and no access list, which could make it public. Those
//! are in `COPY.about`, a JSON note that also names the older versions and snapshots, each at `COPY.NAME`. A plain
//! file has no note, but for its origin. The note is written first and deleted last, so a crash leaves nothing that it
//! does not name.

use std::collections::HashSet;

use std::io::{BufReader, Write};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::copy::THREADS;
use super::no_file::ARCHIVED;
use super::{Backend, Copied, Deleted, Details, Fault, Outcome, Store, Traits, Version, in_threads, key};

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Note {
    /// The file's, unless the copy has them all.
    traits: Option<Traits>,
    /// Oldest first.
    older: Vec<Older>,
    /// Where the file was, sealed, if no row says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Older {
    name: String,
    is_snapshot: bool,
    traits: Traits,
}

impl Older {
    fn of(version: &Version) -> Older {
        let (kind, id) = version.id.as_ref().map_or(("", ""), |version| (version.parameter, &version.id));
        let name = hex::encode(&Sha256::digest(format!("{kind}{id}"))[..8]);
        Older { name, is_snapshot: kind == "snapshot", traits: version.details.traits.clone() }
    }

    fn key(&self, copy: &str) -> String {
        format!("{copy}.{}", self.name)
    }
}

fn note_key(copy: &str) -> String {
    format!("{copy}{}", key::NOTE)
}

impl Store {
    pub(super) fn put_away(&self, key: &str, vault: &Store, copy: &str) -> Outcome<Copied> {
        let older = || self.cloud().map_or(Ok(Vec::new()), |cloud| cloud.older(key));
        let versions = self.current(key).and_then(|file| file.map(|file| Ok((file, older()?))).transpose());
        let (current, older) = match versions {
            Ok(Some(versions)) => versions,
            Ok(None) => return Ok(Copied::Missing),
            Err(fault) if fault.0 == ARCHIVED => return Ok(Copied::Archived),
            Err(fault) => return Err(fault),
        };
        let keeps_key = vault.cloud().zip(self.cloud()).map_or(Ok(false), |(to, from)| to.takes_keys_of(from))?;
        let in_vault = |Version { details: Details { traits, .. }, .. }: &Version| {
            let mut kept = Traits { tags: Default::default(), access: Default::default(), ..traits.clone() };
            // Each provider has its own rules for these.
            kept.metadata.retain(|_, _| self.name == vault.name);
            kept.content.retain(|_, value| self.name == vault.name || (!vault.is_local() && value.is_ascii()));
            kept.encryption.retain(|_, _| keeps_key);
            kept
        };
        if !older.is_empty() || in_vault(&current) != current.details.traits {
            // An earlier try may have copied a version that has expired since.
            let mut note =
                Note { traits: Some(current.details.traits.clone()), ..vault.note(copy)?.unwrap_or_default() };
            let listed: Vec<Older> = older.iter().map(Older::of).collect();
            note.older.retain(|known| listed.iter().all(|older| older.name != known.name));
            note.older.extend(listed);
            vault.write_note(copy, &note)?;
        }
        for version in &older {
            self.copy_version(version, vault, &Older::of(version).key(copy), &in_vault(version))?;
        }
        self.copy_version(&current, vault, copy, &in_vault(&current))
            .map(|()| Copied::Whole { bytes: current.details.size, older: older.len() })
    }

    /// Those of `keys` that have older versions.
    pub fn with_a_past(&self, keys: &[String]) -> Outcome<HashSet<String>> {
        let Some(cloud) = self.cloud() else { return Ok(HashSet::new()) };
        let found = side_by_side(keys, |key| Ok((!cloud.older(key)?.is_empty()).then(|| key.to_owned())))?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Writes the older versions again in their order, and then the file. Goes on from where a crash left it.
    pub(super) fn put_back(&self, copy: &str, store: &Store, key: &str) -> Outcome<Copied> {
        let Some(current) = self.current(copy)? else { return Ok(Copied::Missing) };
        let mut note = self.note(copy)?.unwrap_or_default();
        let traits = note.traits.take().unwrap_or_else(|| {
            // The vault's own key may mean nothing in another store.
            let mut traits = current.details.traits.clone();
            traits.encryption.retain(|_, _| self.name == store.name);
            traits
        });
        let reached = self.older_at(&note, copy, store, key)?;
        for (at, older) in note.older.iter().enumerate().skip(reached.unwrap_or(0)) {
            let Some(version) = self.current(&older.key(copy))? else { continue };
            if Some(at) != reached {
                self.copy_version(&version, store, key, &older.traits)?;
            }
            store.cloud().filter(|_| older.is_snapshot).map(|cloud| cloud.snapshot(key)).transpose()?;
        }
        self.copy_version(&current, store, key, &traits)
            .map(|()| Copied::Whole { bytes: current.details.size, older: note.older.len() })
    }

    /// Whether what is at `key` in `store` is an older version of `copy`, as a restore that was cut short leaves it.
    pub fn is_half_back(&self, copy: &str, store: &Store, key: &str) -> Outcome<bool> {
        Ok(self.older_at(&self.note(copy)?.unwrap_or_default(), copy, store, key)?.is_some())
    }

    fn older_at(&self, note: &Note, copy: &str, store: &Store, key: &str) -> Outcome<Option<usize>> {
        for (at, older) in note.older.iter().enumerate() {
            if store.has_same_file(key, self, &older.key(copy))? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Gives each of `copies` its origin, durably.
    pub fn note_origins(&self, copies: &[String], origin: impl Fn(&str) -> Outcome<String> + Sync) -> Outcome<()> {
        side_by_side(copies, |copy| {
            self.write_note(copy, &Note { origin: Some(origin(copy)?), ..self.note(copy)?.unwrap_or_default() })
        })?;
        if copies.is_empty() { Ok(()) } else { self.flush() }
    }

    /// The origins of those of `copies` that have one.
    pub fn origins(&self, copies: &[String]) -> Outcome<Vec<String>> {
        Ok(side_by_side(copies, |copy| self.note(copy))?.into_iter().filter_map(|note| note?.origin).collect())
    }

    fn write_note(&self, copy: &str, note: &Note) -> Outcome<()> {
        let mut upload = self.write(&note_key(copy), &Details::default())?;
        upload.write_all(&serde_json::to_vec(note).map_err(anyhow::Error::from)?)?;
        upload.finish()
    }

    fn note(&self, copy: &str) -> Outcome<Option<Note>> {
        let note = self.read(&note_key(copy))?.map(|note| serde_json::from_reader(BufReader::new(note.content)));
        note.transpose().map_err(|_| Fault("the note beside the file's copy cannot be read".into()))
    }

    /// Deletes files with their versions, and copies with what is kept beside them. An absent file is no error.
    pub fn delete(&self, keys: &[String]) -> Vec<Outcome<Deleted>> {
        let backend: &dyn Backend = &**self;
        let mut outcomes = backend.delete(keys);
        let copies: Vec<usize> = (0..keys.len())
            .filter(|&at| [key::VAULT, key::UNDO].iter().any(|own| key::is_under(&keys[at], own)))
            .collect();
        let notes = |copies: &[usize]| copies.iter().map(|&at| note_key(&keys[at])).collect::<Vec<_>>();
        let mut spent = Vec::new();
        for (&at, size) in copies.iter().zip(self.sizes(&notes(&copies))) {
            let note = size.and_then(|size| size.map_or(Ok(None), |_| self.note(&keys[at])));
            let older = note.map(|note| note.unwrap_or_default().older.iter().map(|o| o.key(&keys[at])).collect());
            let deleted = older.map_or_else(|fault| vec![Err(fault)], |older: Vec<_>| backend.delete(&older));
            match deleted.into_iter().find(is_unfinished) {
                Some(unfinished) => outcomes[at] = unfinished,
                None => spent.push(at),
            }
        }
        for (&at, deleted) in spent.iter().zip(backend.delete(&notes(&spent))).filter(|(_, note)| is_unfinished(note)) {
            outcomes[at] = deleted;
        }
        outcomes
    }
}

fn side_by_side<T: Send>(copies: &[String], work: impl Fn(&str) -> Outcome<T> + Sync) -> Outcome<Vec<T>> {
    let runtime = Handle::current();
    let some = |copies: &[String]| {
        let _entered = runtime.enter();
        copies.iter().map(|copy| work(copy)).collect()
    };
    in_threads(copies, copies.len().div_ceil(THREADS).max(1), some).into_iter().collect()
}

fn is_unfinished(deleted: &Outcome<Deleted>) -> bool {
    matches!(deleted, Err(_) | Ok(Deleted::Locked))
}
