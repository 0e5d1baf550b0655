//! `offboard.toml`, and the environment variables that override it.

mod environment;
mod load;
mod schedule;
mod secret;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use chrono_tz::Tz;
pub use schedule::Schedule;
pub use secret::Secret;
use serde::Deserialize;

use crate::duration;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_policy")]
    pub policy: PathBuf,
    pub database: Database,
    #[serde(default)]
    pub stores: BTreeMap<String, Store>,
    #[serde(default)]
    pub vault: Vault,
    #[serde(default)]
    pub seal: Seal,
    #[serde(default)]
    pub ledger: Ledger,
    #[serde(default)]
    pub certificate: Certificate,
    pub export: Option<Export>,
    #[serde(default)]
    pub worker: Worker,
    #[serde(default)]
    pub cleanup: Cleanup,
    #[serde(default)]
    pub hooks: BTreeMap<String, Hook>,
    pub http: Option<Http>,
    #[serde(default)]
    pub log: Log,
    /// The settings file's folder, to which its paths are relative.
    #[serde(skip)]
    pub folder: PathBuf,
    /// False where all comes from the environment, as in a container, and the folder may not last.
    #[serde(skip)]
    pub has_file: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub url: Secret,
    pub password_file: Option<PathBuf>,
}

/// A store's URL and its provider's options, which the store checks by name when it is opened.
#[derive(Debug, Deserialize)]
pub struct Store {
    pub url: String,
    #[serde(flatten)]
    pub options: BTreeMap<String, Secret>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vault {
    pub store: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Seal {
    /// Goes before the file.
    pub key: Option<Secret>,
    pub key_file: PathBuf,
}

impl Default for Seal {
    fn default() -> Seal {
        Seal { key: None, key_file: PathBuf::from("offboard.key") }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    pub store: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Certificate {
    pub issuer: Option<String>,
    /// How long the database's backups are kept.
    #[serde(deserialize_with = "some_duration")]
    pub backups: Option<Duration>,
}

fn some_duration<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration::deserialize(deserializer).map(Some)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub store: String,
    #[serde(default = "default_export_expiry", deserialize_with = "duration::deserialize")]
    pub expiry: Duration,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Worker {
    #[serde(deserialize_with = "duration::deserialize")]
    pub poll: Duration,
    #[serde(deserialize_with = "duration::deserialize")]
    pub grace: Duration,
    #[serde(deserialize_with = "duration::deserialize")]
    pub undo: Duration,
    #[serde(deserialize_with = "load::whole_number")]
    pub max_per_hour: u32,
    #[serde(deserialize_with = "load::whole_number")]
    pub rows_per_transaction: u32,
    #[serde(deserialize_with = "duration::deserialize")]
    pub lock_timeout: Duration,
    #[serde(deserialize_with = "duration::deserialize")]
    pub max_replica_lag: Duration,
    #[serde(deserialize_with = "load::size")]
    pub max_wal_backlog: ByteSize,
    pub pause_when: Option<String>,
    #[serde(deserialize_with = "load::whole_number")]
    pub connections: Option<u32>,
}

impl Default for Worker {
    fn default() -> Worker {
        Worker {
            poll: Duration::from_secs(5),
            grace: Duration::ZERO,
            undo: Duration::from_secs(7 * 86_400),
            max_per_hour: 10,
            rows_per_transaction: 20_000,
            // Under PostgreSQL's deadlock_timeout, so that offboard gives way before the application is made to.
            lock_timeout: Duration::from_millis(500),
            max_replica_lag: Duration::from_secs(30),
            max_wal_backlog: ByteSize::gb(1),
            pause_when: None,
            connections: None,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Cleanup {
    pub schedule: Schedule,
    #[serde(deserialize_with = "schedule::timezone")]
    pub timezone: Tz,
    /// How long a departed tenant's marks and removed keys are kept.
    #[serde(deserialize_with = "duration::deserialize")]
    pub remember: Duration,
    #[serde(deserialize_with = "duration::deserialize")]
    pub search_budget: Duration,
}

impl Default for Cleanup {
    fn default() -> Cleanup {
        Cleanup {
            schedule: "30 3 * * *".parse().expect("the default is valid"),
            timezone: Tz::UTC,
            remember: Duration::from_secs(90 * 86_400),
            search_budget: Duration::from_secs(15 * 60),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// Secret too, since a webhook's URL often carries a token.
    pub url: Secret,
    pub secret: Option<Secret>,
    pub secret_file: Option<PathBuf>,
    #[serde(default = "default_hook_timeout", deserialize_with = "duration::deserialize")]
    pub timeout: Duration,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "load::address")]
    pub listen: SocketAddr,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Log {
    #[serde(deserialize_with = "load::log_format")]
    pub format: LogFormat,
}

#[derive(Debug, Default, Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

fn default_policy() -> PathBuf {
    PathBuf::from("policy.toml")
}

fn default_export_expiry() -> Duration {
    Duration::from_secs(30 * 86_400)
}

fn default_hook_timeout() -> Duration {
    Duration::from_secs(15)
}
