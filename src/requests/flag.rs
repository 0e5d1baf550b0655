//! The tenant's `disabled` column while it leaves, and the value that goes back if it stays.

use anyhow::{Context, Result, ensure};
use diesel::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Request;
use crate::catalog::{Column, Family};
use crate::db::query;
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::plan::{Plan, is_person};
use crate::sql::{self, Condition};
use crate::tenants;
use crate::words::shell_word;

/// Where a saved value came from. A migration may replace the column before the value goes back.
#[derive(Serialize, Deserialize)]
struct Source {
    column: String,
    family: Family,
    was_disabled: bool,
    /// What the suspension left in the column. `yes` does not tell, if it is `now()`.
    #[serde(default)]
    written: Option<String>,
}

/// Disables the tenant, and saves what the column had.
pub(super) fn set(conn: &mut PgConnection, plan: &Plan, request: i64, tenant: &str) -> Result<()> {
    let was_disabled = is_disabled(conn, plan, tenant)?;
    let before = tenants::set_disabled(conn, plan, tenant, true)
        .with_context(|| format!("cannot disable the tenant in `{}`", plan.tenant_table().name()))?;
    let mut source = None;
    if let Some((column, was_disabled)) = plan.disabled_column().zip(was_disabled) {
        let table = plan.tenant_table();
        let select =
            format!("SELECT {}::text FROM {} WHERE {}", table.column(&column.name), table.scan(), plan.is_tenant());
        let written = query(select).text(tenant).column(conn)?.pop().flatten();
        source = Some(Source { column: column.name.clone(), family: column.family, was_disabled, written });
    }
    let saved = (dsl::disabled_before.eq(before), dsl::disabled_from.eq(json!(source)));
    Ok(diesel::update(table::table.find(request)).set(saved).execute(conn).map(drop)?)
}

/// The application may have written to the column since, or the policy may name another.
pub(super) fn renew(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<()> {
    let is_enabled = plan.disabled_column().is_some() && is_disabled(conn, plan, request.tenant())? == Some(false);
    if is_enabled || saved_from(plan, request)? != plan.disabled_column() {
        restore(conn, plan, request)?;
        set(conn, plan, request.id, request.tenant())?;
    }
    Ok(())
}

/// Puts the saved value back, unless the application has written a newer one. Says so if that keeps the tenant disabled.
pub(super) fn restore(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<Option<String>> {
    const FAILED: &str = "cannot put the tenant's disabled flag back";
    let (table, tenant) = (plan.tenant_table(), request.tenant());
    let is_newer = restore_in(conn, plan, request, &table.scan()).context(FAILED)?.is_none();
    let was_enabled = source(request)?.is_some_and(|source| !source.was_disabled);
    let stays_disabled = was_enabled && is_disabled(conn, plan, tenant)? == Some(true);
    ensure!(is_newer || !stays_disabled, "{FAILED}: it did not take its value; look for a trigger on {}", table.name());
    let remedy = format!("`offboard enable {}` enables it", shell_word(tenant));
    Ok(stays_disabled
        .then(|| format!("the tenant stays disabled, by a value that the application wrote since; {remedy}")))
}

/// As `restore`, in `scan`, which is the tenants' table or an image of it. Returns the columns that it has written, or
/// `None` for a newer value.
pub(super) fn restore_in(
    conn: &mut PgConnection,
    plan: &Plan,
    request: &Request,
    scan: &str,
) -> Result<Option<Vec<String>>> {
    let (tenant, is_tenant, mut written) = (request.tenant(), plan.is_tenant(), Vec::new());
    if is_person(tenant) {
        return Ok(Some(written));
    }
    let mut write = |conn: &mut PgConnection, column: &str, value: &str, condition: Condition| -> Result<()> {
        let update = format!("UPDATE {scan} SET {} = {value} WHERE {is_tenant} AND {condition}", sql::ident(column));
        let rows = query(update).text(tenant).text(request.disabled_before.as_deref()).execute(conn)?;
        written.extend((rows > 0).then(|| column.to_owned()));
        Ok(())
    };
    if let Some(column) = saved_from(plan, request)? {
        let (is_ours, left) = is_ours(conn, plan, request, column)?;
        let ask = format!("SELECT ({is_ours}) IS TRUE FROM {scan} WHERE {is_tenant} FOR NO KEY UPDATE");
        let is_newer = query(ask).text(tenant).text(left.as_deref()).column(conn)?.pop() == Some(false);
        if is_newer && Some(column) == plan.disabled_column() {
            return Ok(None);
        } else if !is_newer && fits(conn, request.disabled_before.as_deref(), column)? {
            write(conn, &column.name, &format!("$2::{}", column.base_type), Condition::Always)?;
        }
    }
    // The saved value may not fit any more, or may mean nothing to the column that the policy names now.
    if let Some((Source { was_disabled, .. }, disabled)) = source(request)?.zip(plan.policy.tenant.disabled.as_ref()) {
        let value = sql::expression(if was_disabled { &disabled.yes } else { &disabled.no }.get_ref());
        write(conn, disabled.column.get_ref(), &value, format!("({}) <> {was_disabled}", plan.is_disabled()).into())?;
    }
    Ok(Some(written))
}

/// The test for a `column` that has offboard's value and not a newer one, and the text that it takes as `$2`.
fn is_ours(
    conn: &mut PgConnection,
    plan: &Plan,
    request: &Request,
    column: &Column,
) -> Result<(Condition, Option<String>)> {
    let value = plan.tenant_table().column(&column.name);
    let flag = plan.policy.tenant.disabled.as_ref().filter(|_| Some(column) == plan.disabled_column());
    let written = source(request)?.filter(|source| source.column == column.name).and_then(|source| source.written);
    if written.is_none() || !fits(conn, written.as_deref(), column)? {
        return Ok((flag.map_or(Condition::Always, |_| plan.is_disabled()), None));
    }
    let has = |other: &str| {
        let other = format!("{other}::{}", column.declared_type);
        match column.family {
            // An application that saves the whole row may round it.
            Family::Timestamp => format!("{value} BETWEEN {other} - interval '1s' AND {other} + interval '1s'"),
            _ => format!("{value}::text = {other}::text"),
        }
    };
    Ok((sql::any![has("$2"), flag.map(|flag| has(&sql::expression(flag.yes.get_ref())))], written))
}

fn fits(conn: &mut PgConnection, value: Option<&str>, column: &Column) -> Result<bool> {
    query("SELECT offboard.fits($1, $2) IS NOT FALSE").text(value).text(&*column.declared_type).value(conn)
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
