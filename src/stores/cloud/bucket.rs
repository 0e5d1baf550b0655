//! One bucket or Azure container. Keys here are the provider's own, in full.

use chrono::{DateTime, Utc};
use http::{Method, StatusCode};

use super::account::Account;
use super::options::Provider;
use super::request::{Request, Response};
use super::{azure, gcs, s3};
use crate::stores::{Fault, Outcome, VersionId};

/// Requests in flight at once.
pub const CONCURRENCY: usize = 16;
/// Small, since a listing of one key's versions runs on into the keys that start like it.
const VERSIONS_PER_PAGE: usize = 50;

pub struct Bucket<'a> {
    pub name: String,
    pub account: &'a Account,
    /// The store's own, with its slash. The credentials may be good for nothing else.
    pub folder: &'a str,
}

/// What the bucket does with a file that is deleted.
#[derive(Default)]
pub struct Retention {
    pub object_lock: bool,
    /// The setting by which it keeps copies that offboard cannot remove.
    pub keeps: Option<String>,
}

/// A file, or one version of it.
pub struct Object {
    pub key: String,
    pub bytes: u64,
    pub modified: DateTime<Utc>,
    pub is_folder: bool,
    pub version: Option<VersionId>,
    pub is_current: bool,
    pub is_delete_marker: bool,
    /// An older version in one of S3's archive tiers. It cannot be copied, but can stay behind a delete marker.
    pub is_archived_version: bool,
}

/// A listing, at one of its pages.
#[derive(Default)]
pub struct Listing {
    pub prefix: String,
    pub with_versions: bool,
    pub page_size: usize,
    pub token: Option<String>,
    pub version: Option<String>,
    pub has_ended: bool,
}

impl Listing {
    pub fn new(prefix: &str, with_versions: bool, page_size: usize) -> Listing {
        Listing { prefix: prefix.to_owned(), with_versions, page_size, ..Listing::default() }
    }
}

impl<'a> Bucket<'a> {
    pub fn request(&self, method: Method) -> Request<'a> {
        Request::new(self.account, method, self.account.bucket_url(&self.name))
    }

    pub fn is(&self, provider: Provider) -> bool {
        self.account.provider == provider
    }

    /// Asks for the first key under `prefix`.
    pub fn probe(&self, prefix: &str) -> Request<'a> {
        let request = self.request(Method::GET).query("prefix", Some(prefix).filter(|prefix| !prefix.is_empty()));
        match self.account.provider {
            Provider::Azure => request.query("restype", "container").query("comp", "list").query("maxresults", "1"),
            _ => request.query("list-type", "2").query("max-keys", "1"),
        }
    }

    /// By a listing of the store's folder, which needs no permission that the rest does not.
    pub async fn exists(&self) -> Outcome<bool> {
        let response = self.probe(self.folder).send().await?;
        // Any web server can answer 404 or 200.
        if response.is_not_found() && matches!(response.code(), "NoSuchBucket" | "ContainerNotFound") {
            return Ok(false);
        }
        if !response.success()?.is_listing() {
            return Err(Fault("the answer is not a listing; check the endpoint".into()));
        }
        Ok(true)
    }

    /// A missing bucket makes every key look absent, so that is never believed without this.
    pub async fn require(&self) -> Outcome<()> {
        if self.exists().await? {
            return Ok(());
        }
        Err(Fault(format!("the bucket or container does not exist; check its name, or create `{}` again", self.name)))
    }

    /// Whether a key may have versions or snapshots that are offboard's to copy and delete. Azure does not say.
    pub async fn may_have_versions(&self) -> Outcome<bool> {
        match self.account.provider {
            Provider::S3 => s3::is_versioned(self).await,
            Provider::Azure => Ok(true),
            Provider::Gcs => gcs::may_have_versions(self).await,
        }
    }

    pub async fn retention(&self) -> Outcome<Retention> {
        match self.account.provider {
            Provider::S3 => s3::retention(self).await,
            Provider::Azure => azure::retention(self).await,
            Provider::Gcs => gcs::retention(self).await,
        }
    }

    /// The next page, by key, and on S3 then oldest first. A page can be empty, and yet not the last.
    pub async fn page(&self, listing: &mut Listing) -> Outcome<Vec<Object>> {
        let page =
            if self.is(Provider::Azure) { azure::page(self, listing).await } else { s3::page(self, listing).await }?;
        if !page.iter().all(|object| object.key.starts_with(&listing.prefix)) {
            return Err(Fault("the store listed keys outside the prefix".into()));
        }
        Ok(page)
    }

    /// All that is stored under exactly `key`, oldest first.
    pub async fn stored_at(&self, key: &str, with_versions: bool) -> Outcome<Vec<Object>> {
        let (mut found, mut listing) = (Vec::new(), Listing::new(key, with_versions, VERSIONS_PER_PAGE));
        while !listing.has_ended {
            let (own, later): (Vec<_>, Vec<_>) = self.page(&mut listing).await?.into_iter().partition(|o| o.key == key);
            listing.has_ended |= !later.is_empty();
            // S3's pages go back in time.
            found.splice(..0, own);
        }
        // Azure's ids are times, and Google's are rising numbers.
        let id = |object: &Object| object.version.as_ref().map(|version| version.id.clone());
        match self.account.provider {
            Provider::S3 => {}
            Provider::Azure => found.sort_by_key(id),
            Provider::Gcs => found.sort_by_key(|object| id(object).and_then(|id| id.parse::<u64>().ok())),
        }
        Ok(found)
    }

    pub async fn head(&self, key: &str, version: Option<&VersionId>) -> Outcome<Option<Response>> {
        let response = self.request(Method::HEAD).key(key)?.version(version).send().await?;
        if self.is_absent(key, response.status).await? { Ok(None) } else { response.success().map(Some) }
    }

    /// To credentials that may not list the whole bucket, S3 answers 403 for a key that does not exist.
    pub async fn is_absent(&self, key: &str, status: StatusCode) -> Outcome<bool> {
        let may_be_hidden = status == StatusCode::FORBIDDEN && self.is(Provider::S3) && !self.folder.is_empty();
        Ok(status == StatusCode::NOT_FOUND || (may_be_hidden && self.stored_at(key, false).await?.is_empty()))
    }

    pub async fn size(&self, key: &str) -> Outcome<Option<u64>> {
        self.head(key, None).await?.map(|head| head.size()).transpose()
    }

    pub async fn remove(&self) -> Outcome<()> {
        let kind = self.is(Provider::Azure).then_some("container");
        let response = self.request(Method::DELETE).query("restype", kind).send().await?;
        if response.is_not_found() { Ok(()) } else { response.success().map(drop) }
    }
}

pub fn is_bucket_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'))
}
