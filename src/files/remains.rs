//! What the stores still hold of a tenant, read from the stores themselves, and why.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::claims::{Claim, Queued};
use super::containers;
use super::copy::copy_key;
use super::sweep::Grace;
use super::{Session, archives, blocked_prefixes, record};
use crate::db::query;
use crate::outbox;
use crate::plan::is_person;
use crate::stores::key;
use crate::tenants::departed;

const REWRITTEN: &str = "written to a blocked file's old key after that went to the vault";
const DISMISSED: &str = "left when an operator dismissed its move to the vault";
const UNDELETED: &str = "left when an operator dismissed their deletion, unless removed since";
const UNLISTED: &str = "folders left when an operator dismissed their deletion, unless removed since";
const NEIGHBOURS: &str = "in another tenant's container, until that tenant leaves";

#[derive(Debug, Serialize)]
pub struct Remains {
    pub store: String,
    pub count: u64,
    /// `None` if nothing explains them.
    pub reason: Option<&'static str>,
}

struct Search<'a> {
    session: &'a Session<'a>,
    tenant: &'a str,
    is_held: bool,
    found: BTreeMap<(String, Option<&'static str>), u64>,
}

pub fn remaining(session: &Session, tenant: &str) -> Result<Vec<Remains>> {
    let is_held = session.app.db.blocking(|conn| departed::is_held(conn, tenant))?;
    let mut search = Search { session, tenant, is_held, found: BTreeMap::new() };
    search.containers()?;
    search.vault()?;
    search.prefixes()?;
    search.outbox()?;
    search.dismissed()?;
    let found = search.found.into_iter().filter(|(_, count)| *count > 0);
    Ok(found.map(|((store, reason), count)| Remains { store, count, reason }).collect())
}

impl Search<'_> {
    fn add(&mut self, store: &str, reason: Option<&'static str>, count: usize) {
        *self.found.entry((store.to_owned(), reason)).or_default() += count as u64;
    }

    fn reason(&self, claim: Option<Claim>) -> Option<&'static str> {
        match claim {
            Some(Claim::Row) => Some("named by a row that remains"),
            _ if self.is_held => Some("under a legal hold"),
            Some(Claim::Queued) => Some("waiting in the outbox"),
            Some(Claim::Archived) => Some("in an archive tier until its block expires"),
            Some(Claim::Uncopied) | None => None,
        }
    }

    fn select<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        self.session.app.db.blocking(|conn| query(sql).text(self.tenant).column(conn))
    }

    /// Those of `keys` that are outside the containers.
    fn elsewhere(&self, store: &str, keys: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
        let own = self.session.containers_in(self.tenant, store)?;
        let is_inside = |key: &String| own.iter().any(|prefix| key == prefix || key::is_under(key, prefix));
        Ok(keys.into_iter().unique().filter(|key| !is_inside(key)).collect())
    }

    fn containers(&mut self) -> Result<()> {
        let (session, grace) = (self.session, Grace::of(self.session, self.tenant)?);
        let dismissed = self.select::<i32>("SELECT 1 FROM offboard.unswept_tenants WHERE tenant_id = $1")?.pop();
        let dismissed = dismissed.map(|_| "left when an operator dismissed the sweep");
        let queued = self.select::<i32>("SELECT 1 FROM offboard.outbox WHERE tenant_id = $1 AND task = 'sweep'")?.pop();
        let templates = &session.plan()?.policy.tenant.containers;
        for name in templates.iter().map(|container| &container.get_ref().store).unique() {
            let prefixes = containers::outermost(&session.containers_in(self.tenant, name)?);
            let surveyed = session.survey_all(name, &prefixes, |file, claim| {
                let is_late = claim.is_none() && grace.is_some_and(|grace| grace.covers(&file));
                let late = is_late.then_some("written after the split, and left for a day");
                let is_past = claim == Some(Claim::Uncopied) && file.is_past;
                let past = is_past.then_some("older versions of a missing file, until its block expires");
                self.add(name, self.reason(claim.or(queued.map(|_| Claim::Queued))).or(late).or(past).or(dismissed), 1);
                Ok(())
            });
            surveyed.with_context(|| format!("cannot look through store `{name}`"))?;
        }
        Ok(())
    }

    /// The copies, and the originals that are still at their old keys.
    fn vault(&mut self) -> Result<()> {
        let copies = query("SELECT * FROM offboard.blocked_files WHERE tenant_id = $1").text(self.tenant);
        let copies = self
            .session
            .spool(|conn, seal, spool| record::each(conn, seal, copies, |file| spool.push(&(file.vault, file.copy))));
        copies?.in_batches(|copies: Vec<(String, Uuid)>| {
            for (vault, keys) in copies.into_iter().map(|(vault, copy)| (vault, copy_key(copy))).into_group_map() {
                self.add(&vault, Some("in the vault until its block expires"), self.existing(&vault, keys)?.len());
            }
            Ok(())
        })?;
        let originals = query(include_str!("originals.sql")).text(self.tenant);
        let originals = self.session.spool(|conn, seal, spool| {
            record::each(conn, seal, originals, |file| {
                spool.push(&((file.store, file.shared, file.dismissed), file.key))
            })
        });
        originals?.in_batches(|originals: Vec<((String, bool, bool), String)>| {
            for ((store, is_watched, is_dismissed), keys) in originals.into_iter().into_group_map() {
                let why = if is_dismissed { DISMISSED } else { REWRITTEN };
                let valid = keys.into_iter().filter(|key| key::check_foreign(key).is_ok());
                let present = self.existing(&store, self.elsewhere(&store, valid)?)?;
                let neighbours = self.session.neighbours(&store, &present)?;
                for (key, claim) in present.iter().zip(self.session.claims(&store, &present, Queued::AllWork)?) {
                    let theirs = neighbours.have(key, self.tenant).then_some(NEIGHBOURS);
                    // The next cleanup sees to one that is watched.
                    self.add(&store, self.reason(claim).or(theirs).or((!is_watched).then_some(why)), 1);
                }
            }
            Ok(())
        })
    }

    /// What has turned up under blocked rows' prefixes, outside the containers.
    fn prefixes(&mut self) -> Result<()> {
        let (seal, select) = (self.session.app.seal()?, "SELECT * FROM offboard.blocked_prefixes WHERE tenant_id = $1");
        let all =
            self.session.app.db.blocking(|conn| blocked_prefixes::all(conn, &seal, query(select).text(self.tenant)))?;
        let groups = all.into_iter().map(|one| ((one.store, one.dismissed), one.prefix)).into_group_map();
        for ((store, is_dismissed), prefixes) in groups {
            let (neighbours, mut prefixes) = (self.session.neighbours(&store, &prefixes)?, prefixes);
            prefixes.retain(|prefix| !neighbours.have(prefix, self.tenant));
            let late = self.session.late_files(&store, self.elsewhere(&store, prefixes)?);
            let late = late.with_context(|| format!("cannot look through store `{store}`"))?;
            self.add(&store, is_dismissed.then_some(DISMISSED), late.len as usize);
        }
        Ok(())
    }

    /// The archives, and the files elsewhere that are still to be deleted.
    fn outbox(&mut self) -> Result<()> {
        let (seal, select) = (self.session.app.seal()?, "SELECT * FROM offboard.exports_about WHERE leaver = $1");
        let select = query(select).text(self.tenant);
        let why = match is_person(self.tenant) {
            true => "a tenant's export, which may include them, until it expires",
            false => "the tenant's export, until it expires",
        };
        for (_, store, key) in self.session.app.db.blocking(|conn| archives::all(conn, &seal, select))? {
            self.add(&store, Some(why), self.existing(&store, vec![key])?.len());
        }
        let doomed = r#"tenant_id = $1 AND (data ->> 'of' IN ('rows', 'own') OR data @> '{"is_prefix": false, "is_blocked": false}')"#;
        let doomed = self.session.spool(|conn, seal, spool| {
            outbox::each(conn, seal, outbox::select(doomed).text(self.tenant), |item| {
                item.keys().try_for_each(|key| spool.push(&(item.address.target.clone(), key.to_owned())))
            })
        });
        doomed?.in_batches(|doomed: Vec<(String, String)>| {
            for (store, keys) in doomed.into_iter().into_group_map() {
                self.add(&store, self.reason(Some(Claim::Queued)), self.elsewhere(&store, keys)?.len());
            }
            Ok(())
        })
    }

    /// Their keys went with their items, so these alone cannot be looked for.
    fn dismissed(&mut self) -> Result<()> {
        for (store, is_listing, count) in self.select::<(String, bool, usize)>(include_str!("undeleted.sql"))? {
            self.add(&store, Some(if is_listing { UNLISTED } else { UNDELETED }), count);
        }
        Ok(())
    }

    fn existing(&self, store: &str, keys: Vec<String>) -> Result<Vec<String>> {
        let store = self.session.app.stores.confirmed(store)?;
        let sizes = store.sizes(&keys).into_iter().zip(keys);
        sizes.map(|(size, key)| Ok(size.map_err(|fault| store.unusable(fault))?.map(|_| key))).flatten_ok().collect()
    }
}
