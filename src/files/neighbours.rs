//! The containers in which no other tenant's row can have a file deleted. What is spared there goes with the sweep,
//! when the container's own tenant leaves.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;

use super::Session;
use crate::db::{self, query};
use crate::plan::Plan;
use crate::stores::key;
use crate::tenants::departed;

/// By container, the tenants that have it and are live or under a legal hold.
#[derive(Default)]
pub struct Neighbours(HashMap<String, Vec<String>>);

impl Neighbours {
    /// Whether `key` is in the container of one other than `tenant`. A key that is no plain path is in none.
    pub fn have(&self, key: &str, tenant: &str) -> bool {
        let mut owners = key::folders(key).filter_map(|folder| self.0.get(folder)).flatten();
        owners.any(|owner| owner != tenant) && key::check(key).is_ok()
    }
}

/// A FROM item of `key`, `store`, `prefix` and `has_left`, which is false under a hold. The system tenant's containers
/// count only under one, since it never leaves, and its customers' files are offboard's to block and erase.
pub(super) fn containers(plan: &Plan) -> Option<String> {
    let among = |table: &str| match plan.catalog.has_entries {
        true => format!("key IN (SELECT tenant_id FROM offboard.{table})"),
        false => "false".to_owned(),
    };
    (!plan.policy.tenant.containers.is_empty()).then(|| {
        format!(
            "(SELECT key, store, prefix, {} AND NOT {is_held} AS has_left FROM {} \
             WHERE key IS DISTINCT FROM {}::text OR {is_held}) ob_neighbours",
            among("departed_tenants"),
            plan.claimed_containers(),
            plan.system_key(),
            is_held = among("held_tenants"),
        )
    })
}

impl Session<'_> {
    /// Those that have any of `keys`, which may be prefixes.
    pub fn neighbours(&self, store: &str, keys: &[String]) -> Result<Neighbours> {
        let Some(all) = containers(self.plan()?).filter(|_| !keys.is_empty()) else { return Ok(Neighbours::default()) };
        let folders = keys.iter().flat_map(|key| key::folders(key)).unique().map(str::to_owned).collect_vec();
        let select = format!(
            "SELECT json_build_array(prefix, key, has_left) FROM {all} WHERE store = $1 AND prefix IN (SELECT unnest($2))"
        );
        self.look(|conn, plan| {
            let folders = db::storable(conn, &folders)?;
            let found: Vec<(String, String, bool)> = query(select).text(store).texts(&folders).column(conn)?;
            let left =
                found.iter().filter(|(.., has_left)| *has_left).map(|(_, tenant, _)| tenant.clone()).collect_vec();
            let back = if left.is_empty() { left } else { departed::no_longer(conn, plan, &left)? };
            let live = found.into_iter().filter(|(_, tenant, has_left)| !has_left || back.contains(tenant));
            Ok(Neighbours(live.map(|(prefix, tenant, _)| (prefix, tenant)).into_group_map()))
        })
    }
}
