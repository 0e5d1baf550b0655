//! Tombstones that someone has written to. A backfill looks the same as a comeback, so offboard does not guess: such a
//! row is left alone until it is wiped again, declared live, or put back as it was.

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::departed::{self, Standing};
use super::{Found, find};
use crate::audit::{self, Entry};
use crate::db::query;
use crate::plan::{Plan, is_person};
use crate::policy::Role;
use crate::words::shell_word;

/// The changed tombstones of one tenant in one table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Changed {
    pub tenant_id: String,
    pub table: String,
    pub is_tenant: bool,
    pub rows: u64,
    /// The first few.
    pub keys: Vec<String>,
    #[serde(skip_serializing)]
    pub ids: Vec<i64>,
}

impl Changed {
    /// What has happened, and the two ways on.
    pub fn advice(&self) -> String {
        let Changed { tenant_id, table, rows, keys, .. } = self;
        if self.is_tenant {
            return about_tenant(tenant_id);
        }
        let more = if *rows > keys.len() as u64 { ", …" } else { "" };
        let whose = if is_person(tenant_id) { "an erased person".to_owned() } else { format!("tenant {tenant_id}") };
        format!(
            "anonymised accounts of {whose} have changed ({table} {}{more}); `offboard approve {}` wipes them \
             again, and `offboard enable --account {table} KEY` declares one live",
            keys.join(", "),
            typed_item(tenant_id),
        )
    }
}

/// What `approve` calls all that waits for one tenant.
pub fn item(tenant: &str) -> String {
    format!("tenant:{tenant}")
}

pub fn typed_item(tenant: &str) -> String {
    shell_word(&item(tenant))
}

pub fn about_tenant(tenant: &str) -> String {
    format!(
        "the anonymised row of tenant {tenant} has changed; `offboard approve {}` wipes it again, and \
         `offboard enable {}` declares it live",
        typed_item(tenant),
        shell_word(tenant)
    )
}

/// One tenant's, or everyone's, by the rows as they are now. Writes nothing.
pub fn list(conn: &mut PgConnection, plan: &Plan, tenant: Option<&str>) -> Result<Vec<Changed>> {
    let all = "SELECT DISTINCT tenant_id FROM offboard.tombstones JOIN offboard.departed_tenants USING (tenant_id)";
    let keys = tenant.map_or_else(|| query(all).column(conn), |tenant| Ok(vec![tenant.to_owned()]))?;
    let (persons, tenants): (Vec<String>, Vec<String>) = keys.into_iter().partition(|key| is_person(key));
    let mut changed = among(conn, plan, tenants)?;
    if !persons.is_empty() {
        changed.extend(among(conn, &plan.reading(None).0, persons)?);
    }
    Ok(changed.into_iter().sorted_by_key(|changed| changed.tenant_id.clone()).collect())
}

fn among(conn: &mut PgConnection, plan: &Plan, tenants: Vec<String>) -> Result<Vec<Changed>> {
    let (scope, mut changed) = (departed::among_all(conn, tenants)?, Vec::new());
    for table in plan.tables_with_tombstones() {
        let select = format!(
            "SELECT tenant_id, $5 AS table, {} AS is_tenant, count(*) AS rows, array_agg(id) AS ids, \
             (array_agg({SPELT_KEY} ORDER BY id))[:5] AS keys FROM ({}) s WHERE is_changed AND NOT is_taken_on GROUP BY 1",
            table.id == plan.tenant_table().id,
            plan.tombstone_states(table),
        );
        changed.extend(scope.query(&select).text(table.name()).rows(conn)?);
    }
    Ok(changed)
}

/// As an operator types it: the value, or `(1,2)`.
const SPELT_KEY: &str = "CASE cardinality(key) WHEN 1 THEN key[1] ELSE '(' || array_to_string(key, ',') || ')' END";

/// Returns the tenant's key if its tombstone had changed, and otherwise does nothing.
pub fn declare_tenant_live(
    conn: &mut PgConnection,
    plan: &Plan,
    id: &str,
    actor: &str,
    reason: Option<&str>,
) -> Result<Option<String>> {
    match find(conn, plan, id)? {
        Found::Departed(key) if departed::standing(conn, plan, &key)? == Standing::Changed => {
            departed::forget(conn, &key, actor, reason).map(|()| Some(key))
        }
        _ => Ok(None),
    }
}

pub fn declare_account_live(
    conn: &mut PgConnection,
    plan: &Plan,
    (table, key): (&str, &str),
    actor: &str,
    reason: Option<&str>,
) -> Result<()> {
    let accounts = plan.table(table).filter(|table| table.has(Role::Staff) || table.has(Role::Customer));
    let accounts = accounts
        .with_context(|| format!("`{table}` is no table of people; `offboard approve` lists what has changed"))?;
    let changed: Vec<i64> = list(conn, plan, None)?.into_iter().flat_map(|changed| changed.ids).collect();
    let declare = format!(
        "UPDATE offboard.tombstones SET revived_at = now(), changed_at = NULL \
         WHERE id = ANY ($1) AND table_name = ANY ($2) AND {SPELT_KEY} = $3"
    );
    ensure!(
        query(declare).ints(&changed).texts(&accounts.names).text(key).execute(conn)? > 0,
        "`{table} {key}` is no anonymised account that has changed; `offboard approve` lists those that have"
    );
    let subject = &format!("account {} {key}", accounts.name());
    audit::record(conn, Entry { actor, action: "account.live_again", subject, reason, detail: None })
}
