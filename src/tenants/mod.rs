//! Finds a tenant by the text that someone gave for it, and switches it off and on.

pub mod approval;
pub mod changed;
pub mod departed;
pub mod person;
pub mod rekey;
pub mod successor;

use anyhow::{Context, Result, bail};
use diesel::PgConnection;
use serde::Deserialize;

use crate::catalog::Column;
use crate::db::{self, query};
use crate::declined::Absent;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Plan, is_person};
use crate::policy::Policy;
use crate::sql;

#[derive(Debug, Clone, Deserialize)]
pub struct Tenant {
    /// As the tenant table spells it.
    pub key: String,
    pub name: Option<String>,
    pub display_name: Option<String>,
    pub is_disabled: bool,
    pub is_system: bool,
    pub is_protected: bool,
}

pub enum Found {
    Live(Tenant),
    /// With its key. Also one whose tombstone has changed, which is not live until an operator says so.
    Departed(String),
    Unknown,
    /// The text is no value of the key's type.
    Malformed,
}

impl Found {
    /// The key of a tenant that `require` has found.
    pub fn key(&self) -> &str {
        match self {
            Found::Live(Tenant { key, .. }) | Found::Departed(key) => key,
            Found::Unknown | Found::Malformed => unreachable!("`require` refuses these"),
        }
    }
}

/// Whether a tenant's own row can be read and enabled despite `error`.
pub fn spares_the_tenant_row(policy: &Policy, error: &Diagnostic) -> bool {
    let disabled = policy.tenant.disabled.iter().map(|disabled| &disabled.column);
    let mut columns = [&policy.tenant.name, &policy.tenant.display_name].into_iter().chain(disabled);
    error.code != Code::UnknownColumn || columns.all(|column| Some(column.span()) != error.span)
}

/// Compares `id` as the key's type.
pub fn find(conn: &mut PgConnection, plan: &Plan, id: &str) -> Result<Found> {
    if is_person(id) {
        let is_erased = departed::is_departed(conn, plan, id)?;
        return Ok(if is_erased { Found::Departed(id.to_owned()) } else { Found::Unknown });
    }
    let cast = format!("SELECT $1::{}::text", plan.tenant_key().base_type);
    let key = db::unless_malformed(conn, |conn| query(cast).text(id).value::<String>(conn))?;
    let Some(key) = key else { return Ok(Found::Malformed) };
    let tenant: Option<Tenant> = query(plan.select_tenants(&plan.is_tenant())).text(id).rows(conn)?.pop();
    let key = tenant.as_ref().map_or(key, |tenant| tenant.key.clone());
    Ok(if departed::standing(conn, plan, &key)? != departed::Standing::Live {
        Found::Departed(key)
    } else {
        tenant.map_or(Found::Unknown, Found::Live)
    })
}

/// As `find`, for a command's argument: the result is live or departed.
pub fn require(conn: &mut PgConnection, plan: &Plan, id: &str) -> Result<Found> {
    match find(conn, plan, id)? {
        Found::Unknown | Found::Malformed => {
            bail!(Absent(format!(
                "no tenant has the id {id:?}; give the value of {}.{}",
                plan.tenant_table().name(),
                plan.tenant_key().name
            )))
        }
        found => Ok(found),
    }
}

/// Keeps the tenant's row as it is until the commit. A person has none.
pub fn lock(conn: &mut PgConnection, plan: &Plan, key: &str) -> Result<()> {
    if !is_person(key) {
        let lock = format!("SELECT FROM {} WHERE {} FOR NO KEY UPDATE", plan.tenant_table().scan(), plan.is_tenant());
        query(lock).text(key).execute(conn).context("cannot lock the tenant's row")?;
    }
    Ok(())
}

/// Writes the policy's `yes` or `no`, and returns the text that the column had. Does nothing without `disabled`.
pub fn set_disabled(conn: &mut PgConnection, plan: &Plan, key: &str, is_disabled: bool) -> Result<Option<String>> {
    let Some(disabled) = plan.policy.tenant.disabled.as_ref().filter(|_| !is_person(key)) else { return Ok(None) };
    let value = sql::expression(if is_disabled { &disabled.yes } else { &disabled.no }.get_ref());
    Ok(query(plan.set_disabled(disabled.column.get_ref(), &value)).text(key).column(conn)?.pop().flatten())
}

/// Puts what `set_disabled` returned back into `column`, if it wrote one.
pub fn restore_disabled(
    conn: &mut PgConnection,
    plan: &Plan,
    key: &str,
    column: Option<&Column>,
    before: Option<&str>,
) -> Result<()> {
    let Some(column) = column.filter(|_| !is_person(key)) else { return Ok(()) };
    let restore = plan.set_disabled(&column.name, &format!("$2::{}", column.base_type));
    query(restore).text(key).text(before).execute(conn).map(drop)
}
