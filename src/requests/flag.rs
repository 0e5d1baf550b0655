//! The tenant's `disabled` column while it leaves, and the value that goes back if it stays.

use anyhow::Result;
use diesel::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Request;
use crate::catalog::{Column, Family};
use crate::db::query;
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::plan::{Plan, is_person};
use crate::tenants;

/// Where a saved value came from. A migration may replace the column before the value goes back.
#[derive(Serialize, Deserialize)]
struct Source {
    column: String,
    family: Family,
    was_disabled: bool,
}

/// Disables the tenant, and saves what the column had.
pub(super) fn set(conn: &mut PgConnection, plan: &Plan, request: i64, tenant: &str) -> Result<()> {
    let source = plan.disabled_column().zip(is_disabled(conn, plan, tenant)?);
    let source = source.map(|(it, was_disabled)| Source { column: it.name.clone(), family: it.family, was_disabled });
    let before = tenants::set_disabled(conn, plan, tenant, true)?;
    let saved = (dsl::disabled_before.eq(before), dsl::disabled_from.eq(json!(source)));
    Ok(diesel::update(table::table.find(request)).set(saved).execute(conn).map(drop)?)
}

/// The application may have enabled the tenant since, or the policy may name another column.
pub(super) fn renew(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<()> {
    if saved_from(plan, request)? != plan.disabled_column() {
        restore(conn, plan, request)?;
        set(conn, plan, request.id, request.tenant())?;
    } else if is_disabled(conn, plan, request.tenant())? == Some(false) {
        tenants::set_disabled(conn, plan, request.tenant(), true)?;
    }
    Ok(())
}

pub(super) fn restore(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<()> {
    let (tenant, before) = (request.tenant(), request.disabled_before.as_deref());
    let column = saved_from(plan, request)?;
    let fits = query("SELECT offboard.fits($1, $2) IS NOT FALSE").text(before);
    if fits.text(column.map(|column| &*column.declared_type)).value(conn)? {
        tenants::restore_disabled(conn, plan, tenant, column, before)?;
    }
    match (source(request)?, is_disabled(conn, plan, tenant)?) {
        (Some(Source { was_disabled, .. }), Some(is_disabled)) if was_disabled != is_disabled => {
            tenants::set_disabled(conn, plan, tenant, was_disabled).map(drop)
        }
        _ => Ok(()),
    }
}

/// `None` for a person, and for a tenant without a row.
fn is_disabled(conn: &mut PgConnection, plan: &Plan, tenant: &str) -> Result<Option<bool>> {
    let select = query(format!("SELECT is_disabled FROM ({}) ob_t", plan.select_tenants(&plan.is_tenant())));
    if is_person(tenant) { Ok(None) } else { Ok(select.text(tenant).column(conn)?.pop()) }
}

fn source(request: &Request) -> Result<Option<Source>> {
    Ok(Deserialize::deserialize(request.disabled_from.clone().unwrap_or_default())?)
}

/// The column that can take the saved value. One that is gone has most likely been renamed to the policy's.
fn saved_from<'p>(plan: &'p Plan, request: &Request) -> Result<Option<&'p Column>> {
    let Some(source) = source(request)? else {
        return Ok(plan.disabled_column().filter(|_| request.disabled_from.is_none()));
    };
    let column = plan.tenant_table().relation.column(&source.column).or_else(|| plan.disabled_column());
    let is_a_word = |family: Family| matches!(family, Family::Text | Family::Citext | Family::Enum);
    Ok(column.filter(|column| column.family == source.family || is_a_word(column.family) && is_a_word(source.family)))
}
