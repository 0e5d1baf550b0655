//! What the rows must look like: the system tenant, the protected ones, and the names in the vault.

use anyhow::Result;
use diesel::PgConnection;
use serde::Deserialize;

use crate::db::{migrate, query};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Plan, Table};
use crate::policy::{Role, Text};
use crate::tenants::Tenant;
use crate::tenants::departed::Scope;

/// With `is_readable`, the tenant table can be queried; with `is_sound`, the plan has no error either.
pub fn problems(conn: &mut PgConnection, plan: &Plan, is_sound: bool, is_readable: bool) -> Result<Vec<Diagnostic>> {
    let mut found = Vec::new();
    if is_readable {
        for key in &plan.policy.tenant.protected {
            if tenant(conn, plan, key)?.is_none() {
                let message = format!("no tenant has the protected key {key}, so it protects nobody");
                found.push(Diagnostic::warning(Code::UnknownProtected, message, "check its spelling").at(key.span()));
            }
        }
        if let Some(key) = &plan.policy.tenant.system {
            found.extend(system_tenant(conn, plan, key, is_sound)?.map(|problem| problem.at(key.span())));
        }
    }
    if migrate::is_installed(conn)? {
        found.extend(renamed_tables(conn, plan)?);
    }
    Ok(found)
}

fn tenant(conn: &mut PgConnection, plan: &Plan, key: &Text) -> Result<Option<Tenant>> {
    Ok(query(plan.select_tenants(&plan.is_tenant())).text(key.get_ref().as_str()).rows(conn)?.pop())
}

fn system_tenant(conn: &mut PgConnection, plan: &Plan, key: &Text, is_sound: bool) -> Result<Option<Diagnostic>> {
    let Some(system) = tenant(conn, plan, key)? else {
        let help = format!("add this to the application's migrations:\n{}", plan.system_tenant_insert());
        let message = "the system tenant does not exist, so nothing can move to it";
        return Ok(Some(Diagnostic::error(Code::SystemTenant, message, help)));
    };
    let can_tell = is_sound && !plan.tells_customers_by_other_rows();
    // An erased customer may no longer meet the `where` of their rule.
    let is_installed = migrate::is_installed(conn)?;
    let is_in_use = |table: &Table| match is_installed {
        true => format!("{} IS NULL", table.tombstone(&table.key_as_stored(), "true")),
        false => "true".to_owned(),
    };
    let Some(staff) = plan.select_by_role(&[Role::Staff], is_in_use).filter(|_| can_tell) else { return Ok(None) };
    let select = format!("SELECT EXISTS (SELECT FROM ({staff}) ob_s (is_in_use) WHERE is_in_use)");
    let has_staff: bool = Scope::only(&system.key).query(&select).value(conn)?;
    let message = "the system tenant has staff, who would see the customers of every tenant that leaves";
    let help = "move them to a tenant of their own, or name an empty tenant as `system`";
    Ok(has_staff.then(|| Diagnostic::error(Code::SystemTenant, message, help)))
}

#[derive(Deserialize)]
struct Stored {
    table_name: String,
    oid: i64,
}

/// Blocks, needs and tombstones are filed under a table's name, and would be lost sight of after a rename.
fn renamed_tables(conn: &mut PgConnection, plan: &Plan) -> Result<Vec<Diagnostic>> {
    let mut found = Vec::new();
    for stored in query(include_str!("names_in_use.sql")).rows::<Stored>(conn)? {
        // A rebuilt table takes the name of the one that it was copied from.
        let namesake = plan.tables.iter().find(|table| table.name() == stored.table_name);
        let mut former_names = namesake.iter().flat_map(|table| &table.rules).flat_map(|rule| &rule.spec.was);
        if former_names.any(|was| *was.get_ref() == stored.table_name) {
            continue;
        }
        let renamed = plan
            .tables
            .iter()
            .find(|table| table.relation.oid == stored.oid && !table.names.contains(&stored.table_name));
        if let Some((table, rule)) = renamed.and_then(|table| Some((table, table.rules.first()?))) {
            let message = format!(
                "`{}` was called `{}` when departed tenants' rows in it were blocked or anonymised",
                table.name(),
                stored.table_name
            );
            let help = match (namesake, &stored.table_name) {
                (None, name) => format!("add was = {name:?}, or their retention would be lost sight of"),
                (Some(_), name) => format!(
                    "if today's `{name}` has taken over those rows, add was = {name:?} to its rule; if not, rename it, and add that here"
                ),
            };
            found.push(Diagnostic::error(Code::RenamedTable, message, help).at(rule.span()));
        }
    }
    Ok(found)
}
