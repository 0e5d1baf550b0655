//! Turns the policy's container templates into one tenant's folders, and refuses those that are not its own alone.

use std::collections::HashMap;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Session;
use crate::db::{self, query};
use crate::plan::{Plan, is_person};
use crate::sql;
use crate::stores::key;

pub struct Place<'a> {
    pub store: &'a str,
    /// Without a closing slash.
    pub prefix: String,
    pub is_bucket: bool,
    /// It is one folder, which the tenant's values alone lead to.
    pub is_plain: bool,
    /// Another tenant has or had it too, such as one that has taken the slug since.
    pub is_taken: bool,
}

impl Place<'_> {
    pub fn is_usable(&self) -> bool {
        self.is_plain && !self.is_taken
    }
}

/// Keeps the values that name the tenant's containers, which its split is about to wipe.
pub fn remember(conn: &mut PgConnection, plan: &Plan, tenant: &str) -> Result<()> {
    let insert = plan.keeping_container_values().filter(|_| !is_person(tenant));
    insert.map_or(Ok(()), |insert| query(insert).text(tenant).execute(conn).and_then(|_| note_lost(conn, plan)))
}

/// Notes the departed tenants' containers that a live tenant has taken, since that one may be renamed or leave in turn.
pub fn note_lost(conn: &mut PgConnection, plan: &Plan) -> Result<()> {
    if plan.keeping_container_values().is_none() {
        return Ok(());
    }
    let left = "SELECT d.tenant_id FROM offboard.departed_tenants d JOIN offboard.decommission_requests r ON r.id = d.request_id \
                WHERE r.left_at IS NOT NULL AND NOT offboard.is_person(d.tenant_id)";
    let update =
        format!(include_str!("note_lost.sql"), own = plan.select_containers(left), theirs = plan.claimed_containers());
    query(update).execute(conn).map(drop)
}

/// By tenant. One with NULL in a column has no container of that template.
pub fn of_each<'a>(
    conn: &mut PgConnection,
    plan: &'a Plan,
    tenants: &[String],
) -> Result<HashMap<String, Vec<Place<'a>>>> {
    let tenants = &tenants.iter().filter(|key| !is_person(key)).cloned().collect_vec();
    if plan.policy.tenant.containers.is_empty() || tenants.is_empty() {
        return Ok(HashMap::new());
    }
    // No two tenants have one key, so only other columns call for a look at the others.
    let theirs = format!("{} WHERE {}", plan.claimed_containers(), plan.keeping_container_values().is_some());
    let is_lost = plan.catalog.has_entries.then_some(
        "EXISTS (SELECT FROM offboard.departed_tenants WHERE tenant_id = own.key AND offboard.digest(store, prefix) = ANY (lost_containers))",
    );
    let is_taken = sql::any!["count(theirs.key) > 0", is_lost];
    let select = format!(
        "SELECT json_build_array(own.key, own.at, prefix, own.is_plain, {is_taken})
         FROM ({}) own (key, at, store, prefix, is_plain)
         LEFT JOIN (SELECT key, store AS their_store, prefix AS their_prefix FROM {theirs}) theirs
             ON (their_store, their_prefix) = (store, prefix) AND theirs.key <> own.key
         GROUP BY own.key, own.at, store, prefix, own.is_plain ORDER BY own.at",
        plan.select_containers("SELECT unnest($1)")
    );
    let rows: Vec<(String, usize, String, bool, bool)> = query(select).texts(tenants).column(conn)?;
    let places = rows.into_iter().map(|(tenant, at, prefix, is_plain, is_taken)| {
        let container = plan.policy.tenant.containers[at].get_ref();
        let is_plain = is_plain && key::check_foreign(&prefix).is_ok();
        (tenant, Place { store: &container.store, prefix, is_bucket: container.is_bucket, is_plain, is_taken })
    });
    Ok(places.into_group_map())
}

pub fn containers_of<'a>(conn: &mut PgConnection, plan: &'a Plan, tenant: &str) -> Result<Vec<Place<'a>>> {
    Ok(of_each(conn, plan, &[tenant.to_owned()])?.remove(tenant).unwrap_or_default())
}

impl Session<'_> {
    pub fn containers_of(&self, tenant: &str) -> Result<Vec<Place<'_>>> {
        let plan = self.plan()?;
        if plan.policy.tenant.containers.is_empty() {
            return Ok(Vec::new());
        }
        self.look(|conn, _| containers_of(conn, plan, tenant))
    }

    /// The tenant's containers in `store`, but for those that are no folder of its own.
    pub fn containers_in(&self, tenant: &str, store: &str) -> Result<Vec<String>> {
        let places = self.containers_of(tenant)?.into_iter().filter(|place| place.store == store);
        Ok(places.filter(Place::is_usable).map(|place| place.prefix).unique().collect())
    }
}

/// Those of `folders` that are in no other.
pub fn outermost(folders: &[String]) -> Vec<String> {
    folders.iter().filter(|folder| !folders.iter().any(|other| key::is_under(folder, other))).cloned().collect()
}

/// Whether `key` is in one of those `places` that are in `store`.
pub fn holds(places: &[Place], store: &str, key: &str) -> bool {
    places.iter().any(|place| place.store == store && key::is_under(key, &place.prefix))
}

/// False for a container that is the store's root, or that covers or lies in another tenant's.
pub fn is_own(conn: &mut PgConnection, plan: &Plan, place: &Place, tenant: &str) -> Result<bool> {
    Ok(place.is_usable()
        && covering_others(conn, plan, place.store, tenant, std::slice::from_ref(&place.prefix))?.is_empty()
        && !lies_in_another(conn, plan, place, tenant)?)
}

/// Those of `prefixes` that are, or hold, the container of a tenant other than `tenant`.
pub fn covering_others(
    conn: &mut PgConnection,
    plan: &Plan,
    store: &str,
    tenant: &str,
    prefixes: &[String],
) -> Result<Vec<String>> {
    let select = "SELECT DISTINCT folder
        FROM theirs, string_to_array(prefix, '/') parts, generate_series(1, cardinality(parts)) depth,
             array_to_string(parts[:depth], '/') folder
        WHERE folder = ANY ($3)";
    among_others(conn, plan, store, tenant, prefixes, select)
}

fn lies_in_another(conn: &mut PgConnection, plan: &Plan, place: &Place, tenant: &str) -> Result<bool> {
    let folders: Vec<String> = key::folders(&place.prefix).map(str::to_owned).collect();
    Ok(!of_others(conn, plan, place.store, tenant, &folders)?.is_empty())
}

/// Those of `folders` that are the container of a tenant other than `tenant`.
pub fn of_others(
    conn: &mut PgConnection,
    plan: &Plan,
    store: &str,
    tenant: &str,
    folders: &[String],
) -> Result<Vec<String>> {
    among_others(conn, plan, store, tenant, folders, "SELECT prefix FROM theirs WHERE prefix = ANY ($3)")
}

/// Runs `select` on `theirs (prefix)`, the other tenants' containers in `store`, with `folders` as `$3`.
fn among_others(
    conn: &mut PgConnection,
    plan: &Plan,
    store: &str,
    tenant: &str,
    folders: &[String],
    select: &str,
) -> Result<Vec<String>> {
    if plan.policy.tenant.containers.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "WITH theirs AS (SELECT prefix FROM {} WHERE store = $1 AND key <> $2) {select}",
        plan.claimed_containers()
    );
    query(sql).text(store).text(tenant).texts(&db::storable(conn, folders)?).column(conn)
}
