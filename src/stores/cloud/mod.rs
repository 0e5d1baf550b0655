//! A bucket, a folder in one, or a whole account, on S3, Azure Blob or GCS.

mod account;
mod azure;
mod bucket;
mod delete;
mod gcs;
mod options;
mod request;
mod s3;
mod streams;
mod traits;
mod versions;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use account::Account;
use anyhow::{Context, Result, bail, ensure};
use bucket::{Bucket, CONCURRENCY, Listing, Object, is_bucket_name};
use delete::Archived;
use futures::{StreamExt, stream};
use itertools::Itertools;
use options::{Options, Provider};
use streams::CloudUpload;
use tokio::runtime::Handle;

use super::{Backend, Deleted, Details, Download, Entry, Expiry, Fault, Outcome, URL_FORMS, Upload, key};
use crate::settings::Secret;

const KEYS_PER_PAGE: usize = 1000;

pub struct Cloud {
    options: Options,
    /// `bucket/` or `bucket/folder/`; empty for a whole account.
    root: String,
    /// Made on first use, so that a command which needs no store needs no credentials.
    account: OnceLock<Account>,
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

impl Cloud {
    pub fn open(scheme: &str, rest: &str, options: BTreeMap<String, Secret>, folder: &Path) -> Result<Cloud> {
        let provider = match scheme {
            "s3" => Provider::S3,
            "az" => Provider::Azure,
            "gs" => Provider::Gcs,
            _ => bail!("{URL_FORMS}"),
        };
        let place = rest.strip_prefix("//").context(URL_FORMS)?.trim_end_matches('/');
        let is_plain = place.split('/').next().is_some_and(is_bucket_name) && key::check(place).is_ok();
        ensure!(place.is_empty() || (is_plain && !place.contains('?')), "{URL_FORMS}, with its options as settings");
        let root = if place.is_empty() { String::new() } else { format!("{place}/") };
        Ok(Cloud { options: Options::read(provider, options, folder)?, root, account: OnceLock::new() })
    }

    pub fn is_account(&self) -> bool {
        self.root.is_empty()
    }

    pub fn is_azure(&self) -> bool {
        self.options.provider == Provider::Azure
    }

    pub fn address(&self) -> String {
        let address = format!("{:?} {}/{}", self.options.provider, self.options.service(), self.root);
        address.trim_end_matches('/').to_owned()
    }

    pub fn expiries(&self) -> Outcome<Result<Vec<Expiry>, &'static str>> {
        let bucket = self.locate("")?.0;
        let expiries = match self.options.provider {
            Provider::S3 => wait(s3::expiries(&bucket))?,
            Provider::Gcs => wait(gcs::expiries(&bucket))?,
            Provider::Azure => Err("Azure shows them only to its management API"),
        };
        let covered = |Expiry { rule, prefix }| {
            let mut own = key::OWN.iter().map(|own| format!("{}{own}/", bucket.folder));
            own.find(|own| own.starts_with(&prefix) || prefix.starts_with(own)).map(|prefix| Expiry { rule, prefix })
        };
        Ok(expiries.map(|expiries| expiries.into_iter().filter_map(covered).collect()))
    }

    pub fn is_open_to_all(&self) -> Outcome<bool> {
        let bucket = self.locate("")?.0;
        let list = |own| wait(bucket.probe(&format!("{}{own}/", bucket.folder)).unsigned().send());
        key::OWN.iter().map(list).fold_ok(false, |is_open, answer| is_open || answer.is_listing())
    }

    pub fn withdraw(&self, keys: &[String]) -> Vec<Outcome<Deleted>> {
        self.by_bucket(keys, async |bucket, keys| delete::delete(bucket, keys, Archived::Spare).await)
    }

    fn account(&self) -> Outcome<&Account> {
        if let Some(account) = self.account.get() {
            return Ok(account);
        }
        let variables = std::env::vars_os().filter_map(|(n, v)| Some((n.into_string().ok()?, v.into_string().ok()?)));
        let account = (self.options.resolve(variables))
            .and_then(|values| Account::new(self.options.provider, &values))
            .map_err(Fault::from)?;
        if self.is_account() && account.has_one_bucket() {
            return Err(Fault(
                "a store of many buckets cannot use virtual_hosted_style_request with an endpoint".into(),
            ));
        }
        Ok(self.account.get_or_init(|| account))
    }

    /// The name of the bucket that `key` is in, and its key there.
    fn split(&self, key: &str) -> (String, String) {
        let whole = format!("{}{key}", self.root);
        let (bucket, key) = whole.split_once('/').unwrap_or((&whole, ""));
        (bucket.to_owned(), key.to_owned())
    }

    /// The reverse of `split`.
    fn join(&self, bucket: &Bucket, key: &str) -> String {
        format!("{}/{key}", bucket.name)[self.root.len()..].to_owned()
    }

    fn locate(&self, key: &str) -> Outcome<(Bucket<'_>, String)> {
        let (bucket, key) = self.split(key);
        Ok((self.bucket(bucket)?, key))
    }

    fn bucket(&self, name: String) -> Outcome<Bucket<'_>> {
        if !is_bucket_name(&name) {
            return Err(Fault("in this store a key starts with its bucket's name, and this one does not".into()));
        }
        Ok(Bucket { name, account: self.account()?, folder: self.root.split_once('/').unwrap_or_default().1 })
    }

    /// Runs `work` on each run of keys that share a bucket.
    fn by_bucket<T: Clone>(
        &self,
        keys: &[String],
        work: impl AsyncFn(&Bucket, &[String]) -> Outcome<Vec<Outcome<T>>>,
    ) -> Vec<Outcome<T>> {
        let mut outcomes = Vec::new();
        for (name, run) in &keys.iter().map(|key| self.split(key)).chunk_by(|(bucket, _)| bucket.clone()) {
            let keys: Vec<String> = run.map(|(_, key)| key).collect();
            let done = wait(async { work(&self.bucket(name)?, &keys).await });
            outcomes.extend(done.unwrap_or_else(|fault| vec![Err(fault); keys.len()]));
        }
        outcomes
    }

    /// As `list`, by page and with the folder markers. A key that has any version comes once, with the time of its newest.
    fn pages(&self, prefix: &str, visit: impl FnMut(&Bucket, Vec<Object>) -> Result<()>) -> Result<bool> {
        key::check(prefix)?;
        self.pages_from(&format!("{prefix}/"), visit)
    }

    /// As `pages`, for the keys that begin with `start`, which may be nothing.
    fn pages_from(&self, start: &str, mut visit: impl FnMut(&Bucket, Vec<Object>) -> Result<()>) -> Result<bool> {
        let (bucket, inside) = self.locate(start)?;
        if self.is_account() && !wait(bucket.exists())? {
            return Ok(false);
        }
        let mut listing = Listing::new(&inside, wait(bucket.may_have_versions())?, KEYS_PER_PAGE);
        let mut last = None;
        while !listing.has_ended {
            let mut objects: Vec<Object> = last.into_iter().chain(wait(bucket.page(&mut listing))?).collect();
            objects.sort_by(|a, b| (&a.key, b.is_current, b.modified).cmp(&(&b.key, a.is_current, a.modified)));
            objects.dedup_by(|a, b| a.key == b.key);
            // The next page may have more of its versions.
            last = objects.pop_if(|_| !listing.has_ended);
            visit(&bucket, objects)?;
        }
        Ok(true)
    }
}

impl Backend for Cloud {
    fn reach(&self) -> Outcome<()> {
        if self.is_account() {
            // Each bucket is asked when it is used.
            return self.account().map(drop);
        }
        wait(self.locate("")?.0.require())
    }

    fn keeps_copies(&self, prefix: &str) -> Outcome<Option<String>> {
        let bucket = self.locate(prefix)?.0;
        wait(async { if bucket.exists().await? { Ok(bucket.retention().await?.keeps) } else { Ok(None) } })
    }

    fn sizes(&self, keys: &[String]) -> Vec<Outcome<Option<u64>>> {
        self.by_bucket(keys, async |bucket, keys| {
            if self.is_account() {
                // Nothing else stops a service that is down from being waited for once for each key.
                bucket.require().await?;
            }
            let sizes = stream::iter(keys).map(|key| bucket.size(key)).buffered(CONCURRENCY);
            let sizes: Vec<Outcome<Option<u64>>> = sizes.collect().await;
            if sizes.contains(&Ok(None)) {
                bucket.require().await?;
            }
            Ok(sizes)
        })
    }

    fn delete(&self, keys: &[String]) -> Vec<Outcome<Deleted>> {
        self.by_bucket(keys, async |bucket, keys| delete::delete(bucket, keys, Archived::Delete).await)
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<bool> {
        self.pages(prefix, |bucket, objects| {
            objects.into_iter().filter(|object| !object.is_folder).try_for_each(|object| {
                let key = self.join(bucket, &object.key);
                let is_past = object.is_delete_marker || !object.is_current;
                visit(Entry { key, bytes: object.bytes, modified: object.modified, is_past })
            })
        })
    }

    fn names(&self, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let listed = self.pages_from("", |bucket, objects| {
            let files = objects.into_iter().filter(|object| !object.is_folder);
            let keys = files.map(|file| self.join(bucket, &file.key));
            keys.filter(|key| !key::is_reserved(key)).try_for_each(|key| visit(&key))
        });
        listed.map(drop)
    }

    fn prune(&self, prefix: &str) -> Outcome<()> {
        let pruned: Result<bool> = self.pages(prefix, |bucket, objects| {
            // Innermost first, for stores with real folders. A marker that will not go holds no data.
            let markers: Vec<String> = objects.into_iter().rev().filter(|o| o.is_folder).map(|o| o.key).collect();
            if !markers.is_empty() {
                wait(delete::delete(bucket, &markers, Archived::Delete))?;
            }
            Ok(())
        });
        pruned.map(drop).map_err(Fault::from)
    }

    fn remove_bucket(&self, name: &str) -> Outcome<()> {
        if !self.is_account() {
            return Err(Fault("this store is one bucket, so it has none to remove".into()));
        }
        wait(self.bucket(name.to_owned())?.remove())
    }

    fn read(&self, key: &str) -> Outcome<Option<Download>> {
        let (bucket, key) = self.locate(key)?;
        wait(streams::download(&bucket, &key, None))
    }

    fn write(&self, key: &str, details: &Details) -> Outcome<Box<dyn Upload + '_>> {
        let (bucket, key) = self.locate(key)?;
        Ok(Box::new(CloudUpload::new(bucket, key, details)))
    }

    fn flush(&self) -> Outcome<()> {
        Ok(())
    }
}
