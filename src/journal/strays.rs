//! The system tenant's rows that hang from a tenant's own: its customers' objects, and what follows its rows.
//!
//! An undo takes those along that have come since the split, so the journal notes the ones that were there before.

use anyhow::Result;
use diesel::PgConnection;

use super::{Drafts, Journal, Kind, Part, identity};
use crate::plan::{Plan, Rule, Table, Tenants};
use crate::policy::Role;
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;
use crate::vault::pack;
use crate::vault::wire::Sent;

/// True for such a row under `rule`, of the tenant in `$1`.
pub fn is_stray(plan: &Plan, table: &Table, rule: &Rule) -> Condition {
    if plan.is_erasure()
        || plan.policy.tenant.system.is_none()
        || !plan.links_of(&rule.tenant).any(|link| link.names_tenant)
    {
        return Condition::Never;
    }
    let owned = plan.links_of(&rule.owners).filter_map(|link| {
        let people = &plan.tables[link.parent];
        let customers = people.rules.iter().filter(|rule| rule.role() == Role::Customer);
        let theirs = sql::any_of(customers.flat_map(|rule| plan.belongs_under(people, rule, Tenants::Scope)));
        (!theirs.is_never()).then(|| plan.has_parent(link, link.filter(), theirs))
    });
    let following = plan.deciding(table, &rule.parents).filter(|_| rule.role().follows()).map(|(link, decides)| {
        plan.has_parent(link, decides, sql::any_of(plan.belongs(&plan.tables[link.parent], Tenants::Scope)))
    });
    sql::all![&rule.condition, plan.has_own(table, rule, Tenants::System), sql::any_of(owned.chain(following))]
}

/// Call it before the tenant's first row moves.
pub fn note(conn: &mut PgConnection, journal: &Journal, plan: &Plan, tenant: &str) -> Result<()> {
    let Some(request) = journal.of(tenant) else { return Ok(()) };
    let mut drafts = Drafts::default();
    for (table, rule) in plan.rules() {
        let is_stray = is_stray(plan, table, rule);
        if !is_stray.is_never() {
            let line = pack::row(identity(table).iter().map(|column| pack::field(table, column)));
            let select = format!("SELECT 0::bigint AS id, {line} AS line FROM {} WHERE {is_stray}", table.scan());
            let part = Part::Strays { table: table.name().to_owned() };
            Scope::only(tenant).query(&select).about("note what the system tenant has").each(conn, |row: Sent| {
                drafts.push(request, table.id, &part, &row.line.0);
                Ok(())
            })?;
        }
    }
    journal.store(conn, Kind::Strays, drafts)
}
