//! What waits for an operator's approval, as items: the brake, risky policy edits, and each tenant's own questions.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use diesel::PgConnection;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::app::App;
use crate::cleanup::rewipe;
use crate::db::query;
use crate::declined::{Absent, refuse};
use crate::diagnostic::Code;
use crate::evidence::doubts::{self, Doubt};
use crate::ledger::{self, Cause, Standstill};
use crate::plan::Plan;
use crate::policy::{Accepted, Policy};
use crate::requests::{Request, admission};
use crate::tenants::changed::{self, Changed};
use crate::tenants::{approval, rekey};

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// Its missing files, which are written again.
    Ledger,
    Brake,
    Policy,
    /// All that is asked about this tenant's rows.
    Tenant(String),
}

impl Item {
    pub fn name(&self) -> String {
        match self {
            Item::Ledger => "ledger".to_owned(),
            Item::Brake => "brake".to_owned(),
            Item::Policy => "policy".to_owned(),
            Item::Tenant(key) => changed::item(key),
        }
    }
}

#[derive(Serialize)]
pub struct Stopped {
    /// What the ledger has lost.
    pub ledger: Option<String>,
    pub requests: Vec<Request>,
    pub policy_edits: Vec<String>,
    pub changed_tombstones: Vec<Changed>,
    pub doubts: Vec<Doubt>,
    /// The names of the items that wait.
    pub items: Vec<String>,
    pub approved: bool,
    /// The policy that has those edits.
    #[serde(skip)]
    policy: Arc<Policy>,
    /// `None` while it does not fit the schema.
    #[serde(skip)]
    plan: Option<Arc<Plan>>,
    /// The plan that has changed keys, if those are all that it fails for.
    #[serde(skip)]
    rekeyed: Option<Arc<Plan>>,
    /// By tenant, the request that has its doubts.
    #[serde(skip)]
    departures: BTreeMap<String, Option<i64>>,
}

impl Stopped {
    pub async fn read(app: &App) -> Result<Stopped> {
        let (policy, plan) = (Arc::new(app.policy()?), app.plan().await.ok());
        let rekeyed = match plan {
            Some(_) => None,
            None => app.plan_despite(|_, error| error.code == Code::ChangedKey).await.ok(),
        };
        let lost = app.off_thread(ledger::inspect).await.err();
        let lost = lost.filter(|error| Standstill::cause_of(error) == Some(Cause::Missing));
        let read = move |conn: &mut PgConnection| {
            let keys = rekeyed.as_ref().map_or(Ok(Vec::new()), |plan| rekey::edits(conn, plan))?;
            let mut stopped = Stopped {
                ledger: lost.map(|error| error.to_string()),
                requests: admission::braked(conn)?,
                policy_edits: [keys, approval::risky_edits(conn, &policy)?].concat(),
                changed_tombstones: plan.as_ref().map_or(Ok(Vec::new()), |plan| changed::list(conn, plan, None))?,
                doubts: doubts::waiting(conn)?.into_iter().filter(|doubt| doubt.accepted_by.is_some()).collect(),
                items: Vec::new(),
                approved: false,
                policy,
                plan,
                rekeyed,
                departures: BTreeMap::new(),
            };
            for tenant in stopped.doubts.iter().map(|doubt| &doubt.tenant).unique() {
                stopped.departures.insert(tenant.clone(), departure_of(conn, tenant)?);
            }
            stopped.items = stopped.waiting().iter().map(Item::name).collect();
            Ok(stopped)
        };
        app.db.transaction(read).await
    }

    pub fn waiting(&self) -> Vec<Item> {
        let general = [
            (Item::Ledger, self.ledger.iter().count()),
            (Item::Brake, self.requests.len()),
            (Item::Policy, self.policy_edits.len()),
        ];
        let changed = self.changed_tombstones.iter().map(|changed| changed.tenant_id.clone());
        let tenants = self.doubts.iter().map(|doubt| doubt.tenant.clone()).chain(changed).unique();
        let general = general.into_iter().filter(|(_, count)| *count > 0).map(|(item, _)| item);
        general.chain(tenants.map(Item::Tenant)).collect()
    }

    /// The item of that name. With no name, the brake and the edits; a tenant's only when nothing else waits.
    pub fn choose(&self, name: Option<&str>) -> Result<Vec<Item>> {
        let waiting = self.waiting();
        let is_alone = waiting.len() == 1;
        let is_chosen = |item: &Item| match name {
            Some(name) => item.name() == name,
            None => is_alone || !matches!(item, Item::Tenant(_)),
        };
        let chosen: Vec<Item> = waiting.into_iter().filter(is_chosen).collect();
        if let (Some(name), []) = (name, chosen.as_slice()) {
            bail!(Absent(format!("nothing called `{name}` waits for approval; `offboard approve` lists what does")));
        }
        Ok(chosen)
    }

    pub fn doubts_of<'a>(&'a self, tenant: &'a str) -> impl Iterator<Item = &'a Doubt> {
        self.doubts.iter().filter(move |doubt| doubt.tenant == tenant)
    }

    pub fn changed_of<'a>(&'a self, tenant: &'a str) -> impl Iterator<Item = &'a Changed> {
        self.changed_tombstones.iter().filter(move |changed| changed.tenant_id == tenant)
    }

    /// A hash of all that approving the item would let go on, for a caller who looks now and approves later.
    pub fn fingerprint(&self, item: &Item) -> String {
        let covered = match item {
            Item::Ledger => json!(self.ledger),
            Item::Brake => json!(self.requests.iter().map(|request| (request.id, request.created_at)).collect_vec()),
            // Two different edits may read alike.
            Item::Policy => json!([self.policy_edits, Accepted::of(&self.policy)]),
            Item::Tenant(key) => {
                let changed = self.changed_of(key).flat_map(|changed| &changed.ids).sorted().collect_vec();
                json!([self.departures.get(key), self.doubts_of(key).collect_vec(), changed])
            }
        };
        hex::encode(Sha256::digest(json!([item.name(), covered]).to_string()))
    }

    /// Approves only what was read: requests, edits and changes that came since then still wait.
    pub async fn approve(&mut self, app: &App, items: Vec<Item>, actor: String) -> Result<()> {
        if items.contains(&Item::Ledger) {
            let actor = actor.clone();
            app.off_thread(move |app| ledger::rewrite(app, &actor)).await?;
        }
        app.off_thread(ledger::hold).await?;
        let requests: Vec<i64> = self.requests.iter().map(|request| request.id).collect();
        let (policy, plan, settings) = (self.policy.clone(), self.plan.clone(), app.settings.clone());
        let (changed, names) = (self.changed_tombstones.clone(), items.iter().map(Item::name).collect_vec());
        let (edits, doubts, shared) = (self.policy_edits.clone(), self.doubts.clone(), app.clone());
        let (departures, rekeyed) = (self.departures.clone(), self.rekeyed.clone());
        let approve = move |conn: &mut PgConnection, item: &Item| match item {
            Item::Ledger => Ok(()),
            Item::Brake => admission::approve(conn, &requests, &actor),
            Item::Policy => {
                rekeyed.iter().try_for_each(|plan| rekey::apply(conn, plan, &actor))?;
                approval::approve(conn, &policy, &edits, &actor)
            }
            Item::Tenant(key) => {
                let doubted = doubts.iter().filter(|doubt| doubt.tenant == *key).map(Doubt::key).collect_vec();
                if !doubted.is_empty() {
                    if departures[key] != departure_of(conn, key)? {
                        refuse!("the request that had these doubts has ended meanwhile, so nothing was approved");
                    }
                    doubts::approve(conn, key, &doubted, &actor)?;
                }
                let theirs = changed.iter().filter(|changed| changed.tenant_id == *key);
                let ids: Vec<i64> = theirs.flat_map(|changed| changed.ids.clone()).collect();
                match plan.as_ref().filter(|_| !ids.is_empty()) {
                    Some(plan) => {
                        rewipe::wipe_again(conn, &*shared.seal()?, &*plan.about(key)?, &settings, (key, &ids), &actor)
                    }
                    None => Ok(()),
                }
            }
        };
        app.exclusively(move |conn| items.iter().try_for_each(|item| approve(conn, item))).await?;
        self.items.retain(|name| !names.contains(name));
        self.approved = true;
        Ok(())
    }
}

fn departure_of(conn: &mut PgConnection, tenant: &str) -> Result<Option<i64>> {
    query("SELECT offboard.departure_of($1)").text(tenant).value(conn)
}
