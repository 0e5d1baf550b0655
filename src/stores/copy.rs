//! Copies files into the vault and out of it, and confirms that each copy is whole.

use std::io::{self, BufRead, BufReader};
use std::sync::{Mutex, PoisonError};
use std::thread;

use tokio::runtime::Handle;

use super::{Details, Download, Fault, Kind, Outcome, Store, Traits, Version, key};

pub(super) const THREADS: usize = 16;
pub(super) const SMALL_BYTES: u64 = 1 << 20;

/// Small files cost round trips and so go side by side. Large ones cost memory, and go one at a time.
pub(super) static LARGE_STREAM: Mutex<()> = Mutex::new(());

pub struct Transfer {
    pub from: String,
    pub to: String,
    /// Nothing will write to the original again, so a local copy may be a hard link to it.
    pub may_link: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Copied {
    /// And durable, with so many older versions and snapshots.
    Whole {
        bytes: u64,
        older: usize,
    },
    Missing,
    /// It cannot be read, and so stays where it is.
    Archived,
}

impl Store {
    /// A copy in one of offboard's own folders brings the file's past along, and a copy out of one puts it back.
    pub fn copy_to(&self, target: &Store, transfers: &[Transfer]) -> Vec<Outcome<Copied>> {
        let mut copied = match (&self.kind, &target.kind) {
            (Kind::Local(from), Kind::Local(to)) => from.link(to, transfers),
            _ => vec![None; transfers.len()],
        };
        let left = copied.iter().filter(|copied| copied.is_none()).count();
        let runtime = Handle::current();
        let waiting = Mutex::new(transfers.iter().zip(&mut copied).filter(|(_, copied)| copied.is_none()));
        let next = || waiting.lock().ok()?.next();
        thread::scope(|scope| {
            for _ in 0..THREADS.min(left) {
                scope.spawn(|| {
                    let _entered = runtime.enter();
                    while let Some((Transfer { from, to, .. }, copied)) = next() {
                        let copy = if key::is_reserved(to) { Store::put_away } else { Store::put_back };
                        *copied = Some(copy(self, from, target, to));
                    }
                });
            }
        });
        let flushed = if left == 0 { Ok(()) } else { target.flush() };
        copied.into_iter().flatten().map(|copied| flushed.clone().and(copied)).collect()
    }

    /// Replaces each of `keys` that is a hard link by a real copy, which a write to the other name cannot change.
    pub fn break_links(&self, keys: &[String]) -> Outcome<()> {
        let Kind::Local(local) = &self.kind else { return Ok(()) };
        let onto_itself = |key: &String| Transfer { from: key.clone(), to: key.clone(), may_link: false };
        let transfers: Vec<Transfer> = local.linked(keys)?.into_iter().map(onto_itself).collect();
        self.copy_to(self, &transfers).into_iter().try_for_each(|copied| copied.map(drop))
    }

    /// The file as it is now.
    pub(super) fn current(&self, key: &str) -> Outcome<Option<Version>> {
        let version = |file: Download| Version { key: key.to_owned(), id: None, details: file.details };
        self.cloud().map_or_else(|| Ok(self.read(key)?.map(version)), |cloud| cloud.current(key))
    }

    /// Copies one version, and gives the copy `traits`.
    pub(super) fn copy_version(&self, from: &Version, target: &Store, to: &str, traits: &Traits) -> Outcome<()> {
        let in_target = |fault: Fault| Fault(format!("cannot write to store `{}`: {fault}", target.name));
        let changed = || Fault("the file changed while it was being copied".into());
        let size = from.details.size;
        let same_cloud = self.cloud().filter(|_| self.name == target.name);
        if !same_cloud.map_or(Ok(false), |cloud| cloud.copy(from, to, traits))? {
            let _turn = (size > SMALL_BYTES).then(|| LARGE_STREAM.lock().unwrap_or_else(PoisonError::into_inner));
            let download = self.cloud().map_or_else(|| self.read(&from.key), |cloud| cloud.read_version(from))?;
            let mut upload = target.write(to, &Details { size, traits: traits.clone() }).map_err(in_target)?;
            if io::copy(&mut download.ok_or_else(changed)?.content, &mut upload)? != size {
                return Err(changed());
            }
            upload.finish().map_err(in_target)?;
        }
        target.cloud().map(|cloud| cloud.grant(to, traits)).transpose().map_err(in_target)?;
        let vault = target.cloud().filter(|_| key::is_reserved(to));
        if vault.map_or_else(|| target.size(to), |vault| vault.lasting_size(to)).map_err(in_target)? != Some(size) {
            return Err(Fault("the copy is not whole, so the original stays".into()));
        }
        Ok(())
    }

    /// Whether both files exist and have the same bytes.
    pub fn has_same_file(&self, key: &str, other: &Store, other_key: &str) -> Outcome<bool> {
        let (Some(mine), Some(theirs)) = (self.read(key)?, other.read(other_key)?) else { return Ok(false) };
        if mine.details.size != theirs.details.size {
            return Ok(false);
        }
        let [mut mine, mut theirs] = [mine, theirs].map(|download| BufReader::new(download.content));
        loop {
            let (left, right) = (mine.fill_buf()?, theirs.fill_buf()?);
            let length = left.len().min(right.len());
            if length == 0 || left[..length] != right[..length] {
                return Ok(left.is_empty() && right.is_empty());
            }
            mine.consume(length);
            theirs.consume(length);
        }
    }
}
