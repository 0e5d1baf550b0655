//! The places where files live: local folders, S3, Azure Blob and GCS.
//!
//! Every call blocks, so it belongs off the async threads, as a transaction does. No error quotes a key, since
//! keys are row content. A store that cannot be reached is always an error, and never an absent file.

mod checksum;
mod cloud;
mod copy;
mod file;
pub mod key;
mod local;
mod no_file;
mod past;
mod whole;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::{io, thread};

use anyhow::{Context, Result, bail};
pub use checksum::{Checksum, Reading};
use chrono::{DateTime, Utc};
use cloud::Cloud;
pub use copy::{Copied, Transfer};
pub use file::{Details, Download, Upload};
use file::{Traits, Version, VersionId};
use itertools::Itertools;
use local::Local;

use crate::settings::{self, Settings};

const URL_FORMS: &str = "url must look like file:///FOLDER, s3://BUCKET, az://CONTAINER or gs://BUCKET";

/// What a store refused or failed to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault(error.to_string())
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Fault {
        Fault(error.chain().map(ToString::to_string).dedup().join(": "))
    }
}

/// A store that is not there, refuses the credentials, or lacks its marker.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot use store `{store}`: {fault}")]
pub struct Unusable {
    store: String,
    fault: Fault,
}

pub type Outcome<T> = Result<T, Fault>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deleted {
    Gone,
    /// Gone from its key, but the store keeps a copy by a setting of its own, which this names.
    Retained(String),
    /// It, or a version of it, is under a lock, and can be deleted once that ends.
    Locked,
    /// Gone from its key, but older versions in an archive tier were spared.
    ButArchived,
}

pub struct Entry {
    pub key: String,
    pub bytes: u64,
    pub modified: DateTime<Utc>,
    /// Only older versions of it are left.
    pub is_past: bool,
}

/// A lifecycle rule that deletes the files whose keys start with `prefix`.
pub struct Expiry {
    pub rule: String,
    pub prefix: String,
}

/// A prefix is a folder: `t/1` covers `t/1/a`, and not `t/10/a`. Calls on many keys answer in their order.
pub trait Backend {
    fn reach(&self) -> Outcome<()>;
    /// Why deleting under `prefix` may leave copies that offboard cannot remove.
    fn keeps_copies(&self, prefix: &str) -> Outcome<Option<String>>;
    fn sizes(&self, keys: &[String]) -> Vec<Outcome<Option<u64>>>;
    /// An absent file is no error.
    fn delete(&self, keys: &[String]) -> Vec<Outcome<Deleted>>;
    /// Visits each file, without folder markers. False if `prefix` is in a tenant's bucket that does not exist.
    fn list(&self, prefix: &str, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<bool>;
    /// Visits the key of every file in the store, outside offboard's own folders. Not for a whole account.
    fn names(&self, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()>;
    /// Removes the empty folders and folder markers at and under `prefix`.
    fn prune(&self, prefix: &str) -> Outcome<()>;
    /// Removes a tenant's bucket, in which nothing is listed.
    fn remove_bucket(&self, name: &str) -> Outcome<()>;
    fn read(&self, key: &str) -> Outcome<Option<Download>>;
    fn write(&self, key: &str, details: &Details) -> Outcome<Box<dyn Upload + '_>>;
    /// Makes what was written outlast a power cut.
    fn flush(&self) -> Outcome<()>;
}

enum Kind {
    Local(Local),
    Cloud(Box<Cloud>),
}

pub struct Store {
    pub name: String,
    kind: Kind,
    /// A file that must exist, to tell the right store from an empty mount point or another bucket.
    marker: Option<String>,
}

impl Deref for Store {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        match &self.kind {
            Kind::Local(local) => local,
            Kind::Cloud(cloud) => &**cloud,
        }
    }
}

impl Store {
    fn open(name: &str, store: &settings::Store, settings: &Settings) -> Result<Store> {
        let mut options = store.options.clone();
        let marker = options.remove("marker").map(|marker| marker.expose().to_owned());
        marker.as_deref().map(key::check).transpose().context("marker")?;
        let kind: Kind = match store.url.trim().split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
                Kind::Local(Local::open(rest, &options, &settings.folder)?)
            }
            Some((scheme, rest)) => {
                Kind::Cloud(Cloud::open(&scheme.to_lowercase(), rest, options, &settings.folder)?.into())
            }
            None => bail!("{URL_FORMS}"),
        };
        Ok(Store { name: name.to_owned(), kind, marker })
    }

    /// Fails unless the store is there, takes the credentials, and has its marker.
    pub fn confirm(&self) -> Outcome<()> {
        self.reach()?;
        match &self.marker {
            Some(marker) if self.size(marker)?.is_none() => {
                Err(Fault(format!("its marker file `{marker}` is missing; mount the folder, or correct the url")))
            }
            _ => Ok(()),
        }
    }

    /// Fails if one of offboard's own folders is there, and is closed to it. Writes nothing.
    pub fn confirm_own_folders(&self) -> Outcome<()> {
        let Kind::Local(local) = &self.kind else { return Ok(()) };
        key::OWN.into_iter().try_for_each(|folder| {
            local.may_write_in(folder).map_err(|fault| Fault(format!("in its folder {folder}/: {fault}")))
        })
    }

    /// The lifecycle rules that would delete from offboard's own folders, each with such a folder as its prefix.
    /// The inner error says why the rules cannot be read.
    pub fn expiries(&self) -> Outcome<Result<Vec<Expiry>, &'static str>> {
        self.cloud().filter(|cloud| !cloud.is_account()).map_or(Ok(Ok(Vec::new())), Cloud::expiries)
    }

    /// Whether anyone, without credentials, can list one of offboard's own folders.
    pub fn is_open_to_all(&self) -> Outcome<bool> {
        self.cloud().filter(|cloud| !cloud.is_account()).map_or(Ok(false), Cloud::is_open_to_all)
    }

    /// Deletes originals that have their copies. It spares the versions that were archived, and so have none.
    pub fn withdraw(&self, keys: &[String]) -> Vec<Outcome<Deleted>> {
        self.cloud().map_or_else(|| self.delete(keys), |cloud| cloud.withdraw(keys))
    }

    fn cloud(&self) -> Option<&Cloud> {
        if let Kind::Cloud(cloud) = &self.kind { Some(cloud) } else { None }
    }

    /// Whether any file is under `prefix`.
    pub fn has_files(&self, prefix: &str) -> Result<bool> {
        let mut has_a_file = false;
        let listed = self.list(prefix, &mut |_| {
            has_a_file = true;
            bail!("one is enough")
        });
        if has_a_file { Ok(true) } else { listed.map(|_| false) }
    }

    /// Names the store in a fault that concerns all of it.
    pub fn unusable(&self, fault: Fault) -> Unusable {
        Unusable { store: self.name.clone(), fault }
    }

    pub fn size(&self, key: &str) -> Outcome<Option<u64>> {
        self.sizes(&[key.to_owned()]).remove(0)
    }

    pub fn is_marker(&self, key: &str) -> bool {
        self.marker.as_deref() == Some(key)
    }

    pub fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Local(_))
    }

    /// Whether it is a whole account, where each key starts with the name of its bucket.
    pub fn is_account(&self) -> bool {
        self.cloud().is_some_and(Cloud::is_account)
    }

    /// Whether `a\b` is another name for `a/b`.
    pub fn folds_backslashes(&self) -> bool {
        self.cloud().is_some_and(Cloud::is_azure)
    }

    /// The name that the file at `key` is listed under.
    pub fn listed_name(&self, key: &str) -> String {
        if self.folds_backslashes() { key.replace('\\', "/") } else { key.to_owned() }
    }

    /// True for a local folder with nothing in it but offboard's marker, which is how an unmounted one looks.
    pub fn is_empty_folder(&self) -> bool {
        matches!(&self.kind, Kind::Local(local) if local.is_empty())
    }

    /// Whether one file could have a key in both stores.
    pub fn overlaps(&self, other: &Store) -> bool {
        let [mine, theirs] = [self, other].map(|store| match &store.kind {
            Kind::Local(local) => local.address(),
            Kind::Cloud(cloud) => cloud.address(),
        });
        mine == theirs || key::is_under(&mine, &theirs) || key::is_under(&theirs, &mine)
    }
}

/// Runs `work` on each `share` of the keys, side by side. Answers in their order.
fn in_threads<T: Send>(keys: &[String], share: usize, work: impl Fn(&[String]) -> Vec<T> + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads = keys.chunks(share).map(|keys| scope.spawn(|| work(keys))).collect_vec();
        threads.into_iter().flat_map(|thread| thread.join().expect("a store's calls do not panic")).collect()
    })
}

/// The stores of the settings, by name.
#[derive(Clone)]
pub struct Stores {
    named: Arc<BTreeMap<String, Store>>,
    /// The name of the one that has the ledger, if any has.
    ledger: Option<String>,
    /// Where the ledger is otherwise.
    beside_the_settings: Arc<Store>,
}

impl Stores {
    /// Checks each store's URL and options, and touches neither the network nor a folder.
    pub fn open(settings: &Settings) -> Result<Stores> {
        let stores = settings.stores.iter().map(|(name, store)| {
            Ok((name.clone(), Store::open(name, store, settings).with_context(|| format!("in [stores.{name}]"))?))
        });
        let named: BTreeMap<String, Store> = stores.collect::<Result<_>>()?;
        let default = named.get("default").filter(|store| !store.is_account()).map(|store| &store.name);
        let folder = Kind::Local(Local::holding(&settings.folder, key::LEDGER));
        Ok(Stores {
            ledger: settings.ledger.store.as_ref().or(settings.vault.store.as_ref()).or(default).cloned(),
            named: Arc::new(named),
            beside_the_settings: Arc::new(Store { name: "beside the settings".to_owned(), kind: folder, marker: None }),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Store> {
        self.named.values()
    }

    pub fn ledger(&self) -> Outcome<&Store> {
        let store = self.ledger.as_ref().map_or(Ok(&*self.beside_the_settings), |name| self.get(name))?;
        if store.is_account() {
            return Err(Fault(format!("store `{}` is a whole account; name one bucket in [ledger]", store.name)));
        }
        Ok(store)
    }

    pub fn get(&self, name: &str) -> Outcome<&Store> {
        self.named.get(name).ok_or_else(|| Fault(format!("the settings have no [stores.{name}]; add it")))
    }

    /// The store, once it is known to be there.
    pub fn confirmed(&self, name: &str) -> Result<&Store, Unusable> {
        let store = self.get(name).map_err(|fault| Unusable { store: name.to_owned(), fault })?;
        store.confirm().map(|()| store).map_err(|fault| store.unusable(fault))
    }
}
