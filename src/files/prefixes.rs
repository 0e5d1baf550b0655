//! Turns the prefixes that rows named into the files under them.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::blocked_prefixes::{self, BlockedPrefix};
use super::copy::{self, Copy};
use super::delete::Delete;
use super::record::key_hashes;
use super::sweep::Tidy;
use super::{Session, Spool, origins};
use crate::db::query;
use crate::outbox::{Address, Attempt, Gate, Task, Waits};
use crate::seal::Seal;
use crate::stores::key;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "lowercase")]
pub enum List {
    Block { vault: Option<String> },
    Delete,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Prefix {
    pub key: String,
    pub block: Option<i64>,
}

impl Task for List {
    const NAME: &str = "list";
    type Part = Prefix;

    fn waits(&self) -> Waits {
        let gates: &[Gate] = match self {
            List::Block { .. } => &[Gate::Split, Gate::Policy],
            List::Delete => &[Gate::Split, Gate::Hold, Gate::Policy],
        };
        Waits { gates, ..Waits::default() }
    }
}

impl Prefix {
    pub fn folder(&self) -> &str {
        self.key.trim_end_matches('/')
    }
}

pub fn list(session: &Session, mut attempt: Attempt<List>, mut prefixes: Vec<Prefix>) -> Result<bool> {
    let (address, seal, task) = (attempt.address, attempt.seal, attempt.task.clone());
    let store = session.store(&address.target)?;
    let folders = prefixes.iter().map(|prefix| prefix.folder().to_owned()).collect_vec();
    let too_wide = session.too_wide(&store.name, &address.tenant_id, &folders)?;
    prefixes.retain(|prefix| {
        let is_too_wide = too_wide.iter().any(|wide| wide == prefix.folder());
        let refusal = is_too_wide.then(|| "the prefix covers another tenant's container; nothing was touched".into());
        let refusal = refusal.or_else(|| key::check_foreign(prefix.folder()).err().map(|fault| fault.0));
        refusal.map(|why| attempt.fail(prefix.clone(), why)).is_none()
    });

    let forgotten = match &task {
        List::Block { vault } => origins::forgotten(session, address, vault.as_ref().unwrap_or(&address.target))?,
        List::Delete => BTreeSet::new(),
    };
    let mut found: Spool<(Prefix, String)> = Spool::new()?;
    let mut list_one = |prefix: &Prefix| -> Result<()> {
        let from_folder = forgotten.range(format!("{}/", prefix.folder())..);
        let mut gone: HashSet<&String> = from_folder.take_while(|one| key::is_under(one, prefix.folder())).collect();
        store.list(prefix.folder(), &mut |file| {
            gone.remove(&file.key);
            found.push(&(prefix.clone(), file.key))
        })?;
        gone.into_iter().try_for_each(|key| found.push(&(prefix.clone(), key.clone())))
    };
    let listed =
        session.in_slices(&mut attempt, &[store], &prefixes, 1, |one| vec![list_one(&one[0]).map_err(Into::into)])?;
    let listed: HashSet<Prefix> = listed.into_iter().map(|(prefix, _)| prefix).collect();
    let own = session.containers_in(&address.tenant_id, &store.name)?;
    let neighbours = session.neighbours(&store.name, &folders)?;
    attempt.finish(|conn, _| {
        found.in_batches(|files| {
            // A listing that failed half way is made again from the start.
            let files = files.into_iter().filter(|(prefix, _)| listed.contains(prefix));
            match task.clone() {
                List::Block { vault } => {
                    let files = files.filter_map(|(prefix, key)| Some((key, prefix.block?)));
                    copy::block(
                        conn,
                        seal,
                        address,
                        address.request_id,
                        &Copy { vault, is_listed: true },
                        files.collect(),
                    )
                }
                List::Delete => {
                    let keys = files.map(|(_, key)| key).collect_vec();
                    address.queue(conn, seal, &Delete::Rows { missing: Some(Vec::new()) }, &keys)
                }
            }
        })?;
        if matches!(task, List::Block { .. }) && !too_wide.is_empty() {
            narrow(conn, seal, address, &too_wide, &own)?;
        }
        let folders = listed.iter().map(Prefix::folder).filter(|folder| !neighbours.have(folder, &address.tenant_id));
        address.queue(conn, seal, &Tidy::Prefixes, &folders.map(str::to_owned).collect_vec())
    })
}

/// Cuts prefixes down to the tenant's `own` containers, or their blocks would go on claiming the neighbours' files.
fn narrow(conn: &mut PgConnection, seal: &Seal, address: &Address, too_wide: &[String], own: &[String]) -> Result<()> {
    let delete =
        "DELETE FROM offboard.blocked_prefixes WHERE tenant_id = $1 AND store = $2 AND key_hash = ANY ($3) RETURNING *";
    let delete = query(delete).text(&*address.tenant_id).text(&*address.target).texts(&key_hashes(seal, too_wide));
    let wide = blocked_prefixes::all(conn, seal, delete)?;
    let pairs = wide.iter().cartesian_product(own).filter(|(wide, own)| key::is_under(own, &wide.prefix));
    let narrow = pairs.map(|(wide, own)| BlockedPrefix { prefix: own.clone(), dismissed: true, ..wide.clone() });
    blocked_prefixes::insert(conn, seal, None, &narrow.collect_vec())
}
