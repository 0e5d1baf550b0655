//! Finds one of the system tenant's customers, and says why anyone else is not the platform's to answer for.

use anyhow::Result;
use diesel::PgConnection;
use serde::Deserialize;

use crate::db::{self, query};
use crate::diagnostic::Misfit;
use crate::plan::model::key_text;
use crate::plan::{Person, Plan, Table, Tenants};
use crate::sql;
use crate::tenants::departed::Scope;

/// Its text names no value, since it is stored and logged.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the policy has no `customer` rule for that table, or the table has no key")]
    NoCustomers,
    #[error("unknown key: no row of `{0}` has it")]
    Unknown(String),
    #[error("the confirmation must name a column of `{0}` other than its key")]
    NoColumn(String),
    #[error("the confirmation differs from the person's `{0}`; it must match exactly, letter case and spaces included")]
    Differs(String),
    #[error("the person is staff, not a customer; staff leave with their tenant")]
    Staff,
    #[error("the person is a customer of a tenant, not of the system tenant, so that is the tenant's decision")]
    Tenants,
    #[error(
        "the person had been erased, and a restored backup has brought them back as a live tenant's customer; move their \
         row and their objects to the system tenant"
    )]
    Returned,
    #[error("the person has already been anonymised")]
    Erased,
    #[error("the person is already being erased, by request {0}")]
    Leaving(i64),
    #[error("{0}")]
    Unwipeable(Misfit),
}

#[derive(Deserialize)]
pub struct Customer {
    /// As the table spells it.
    pub key: String,
    pub system_key: String,
    is_erased: bool,
    is_customer: bool,
    is_ours: bool,
}

pub fn find(conn: &mut PgConnection, plan: &Plan, person: &Person) -> Result<Result<Customer, Refusal>> {
    let Some(table) = table(plan, person) else { return Ok(Err(Refusal::NoCustomers)) };
    let customers = table.rules.iter().filter(|rule| rule.is_customer);
    let select = format!(
        "SELECT {} AS key, {}::text AS system_key, {} IS NOT NULL AS is_erased, ({}) IS TRUE AS is_customer, ({}) IS TRUE AS is_ours FROM {} WHERE {}",
        key_text(&table.key, table.columns()),
        plan.system_key(),
        table.tombstone(&table.key_as_stored(), "true"),
        table.under(|rule| rule.is_customer),
        sql::any_of(customers.map(|rule| sql::all![&rule.condition, plan.has_own(table, rule, Tenants::System)])),
        table.scan(),
        person.is_row(table),
    );
    let found = db::unless_malformed(conn, |conn| Scope::none().query(&select).rows::<Customer>(conn))?;
    Ok(match found.unwrap_or_default().pop() {
        None => Err(Refusal::Unknown(table.name().to_owned())),
        Some(Customer { is_erased: true, .. }) => Err(Refusal::Erased),
        Some(Customer { is_customer: false, .. }) => Err(Refusal::Staff),
        Some(Customer { is_ours: false, .. }) => Err(Refusal::Tenants),
        Some(customer) => Ok(customer),
    })
}

/// Whether the person's `column` has the value behind `hash`.
pub fn confirm(
    conn: &mut PgConnection,
    plan: &Plan,
    person: &Person,
    column: &str,
    hash: &str,
) -> Result<Result<(), Refusal>> {
    let Some(table) = table(plan, person) else { return Ok(Err(Refusal::NoCustomers)) };
    let Some(column) = table.relation.column(column).filter(|column| table.key != std::slice::from_ref(*column)) else {
        return Ok(Err(Refusal::NoColumn(table.name().to_owned())));
    };
    let select = format!(
        "SELECT FROM {} WHERE {} AND offboard.confirmation($1, {}::text COLLATE \"default\") = $2",
        table.scan(),
        person.is_row(table),
        table.column(&column.name)
    );
    let is_confirmed = query(select).text(&*person.leaver).text(hash).execute(conn)? > 0;
    Ok(if is_confirmed { Ok(()) } else { Err(Refusal::Differs(column.name.clone())) })
}

fn table<'p>(plan: &'p Plan, person: &Person) -> Option<&'p Table> {
    plan.table(&person.table).filter(|table| !table.key.is_empty() && table.rules.iter().any(|rule| rule.is_customer))
}

/// The key under which that row's latest erasure was carried out, if there was one.
pub fn erased(conn: &mut PgConnection, plan: &Plan, table: &str, key: &str) -> Result<Option<String>> {
    let names = plan.table(table).map_or_else(|| vec![table.to_owned()], |table| table.names.clone());
    let select = "SELECT d.tenant_id FROM offboard.departed_tenants d JOIN offboard.decommission_requests r ON r.id = d.request_id \
                  WHERE r.confirm_column IS NOT NULL AND r.tenant_name = ANY ($1) AND r.display_name = $2 ORDER BY r.id DESC LIMIT 1";
    Ok(query(select).texts(&names).text(key).column(conn)?.pop())
}

/// Whether anyone has been erased.
pub fn any_erased(conn: &mut PgConnection) -> Result<bool> {
    query("SELECT EXISTS (SELECT FROM offboard.departed_tenants WHERE offboard.is_person(tenant_id))").value(conn)
}
