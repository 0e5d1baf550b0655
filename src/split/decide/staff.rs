//! Lists the tenant's own row and its staff.

use super::listing::{Listing, list};
use super::reach::Reach;
use crate::plan::tenancy::Way;
use crate::plan::tombstones::{REFUSED_BY_TRIGGER, is_tombstone};
use crate::plan::{Rule, Table, Tenants};
use crate::policy::Role;
use crate::split::statement::Statement;
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

/// The rows anonymised earlier, whichever rule their wiped columns now match; then the tenant's row, if it is not one yet.
pub fn list_tombstones(reach: &Reach) -> Vec<Statement> {
    let mut statements = Vec::new();
    for table in reach.tables().filter(|_| reach.goal != Goal::Cut) {
        let Some(rule) =
            table.rules.iter().find(|rule| rule.role().becomes_tombstone() && reach.starts_from(table, rule))
        else {
            continue;
        };
        let (fate, condition) = match reach.goal {
            Goal::Sweep => {
                (Fate::Delete, format!("kept_by IS DISTINCT FROM {}", sql::literal(REFUSED_BY_TRIGGER)).into())
            }
            _ => (Fate::Tombstone, Condition::Always),
        };
        let condition = sql::all!["tenant_id = ANY ($1) AND revived_at IS NULL AND changed_at IS NULL", condition];
        let join = format!(
            " JOIN {} ob_t ON {}",
            table.registered("tombstones", "tenant_id AS ob_tenant", &condition),
            table.is_row("ob_t")
        );
        let tenant = format!("ob_t.ob_tenant::{}", reach.plan.leaver_type());
        statements.push(list(reach, "the tombstones", Listing::joined(table, rule, join, tenant, fate)));
    }
    let (table, rule) = (reach.plan.tenant_table(), &reach.plan.tenant_table().rules[0]);
    let fate = match reach.goal {
        Goal::Split => Some(Fate::Anonymise),
        Goal::Cut if reach.lists(table) => Some(Fate::Kept),
        _ => None,
    };
    let way = reach.plan.ways(table, &[], Tenants::Scope, &[]).remove(0);
    statements.extend(fate.map(|fate| list(reach, "the row", Listing::along(table, rule, &way, fate))));
    statements
}

pub fn list_staff(reach: &Reach) -> Vec<Statement> {
    let mut statements = Vec::new();
    for (table, rule) in
        reach.rules().filter(|(table, rule)| rule.role() == Role::Staff && reach.starts_from(table, rule))
    {
        for way in ways_to_staff(reach, table, rule) {
            if reach.is_whole() {
                let leavers =
                    Listing::along(table, rule, &way, Fate::Anonymise).only(is_leaving(reach, table, rule, &way));
                // Someone who worked for two departed tenants is the tombstone of the last to leave.
                let choice = Some(format!("CASE WHEN {} THEN 'tombstone' ELSE 'anonymise' END", is_tombstone(table)));
                statements.push(list(reach, "the staff", Listing { choice, ..leavers }));
            }
            // Their sessions are cut, and their other tenants may be leaving too.
            if reach.goal == Goal::Cut || (reach.goal == Goal::Split && !rule.through.is_empty()) {
                statements.push(list(reach, "the staff who stay", Listing::along(table, rule, &way, Fate::Kept)));
            }
        }
    }
    statements
}

fn ways_to_staff(reach: &Reach, table: &Table, rule: &Rule) -> Vec<Way> {
    let mut ways = reach.plan.ways(table, &rule.tenant, Tenants::Scope, &[]);
    // Their memberships go before they are wiped.
    ways.extend(
        (reach.is_whole() && !rule.through.is_empty()).then(|| reach.plan.way_by_entry(table, Condition::Always)),
    );
    for through in &rule.through {
        let link = &reach.plan.links[through.link];
        let memberships = reach.ends(link).0;
        let selects = memberships.rules.iter().flat_map(|membership| {
            reach
                .plan
                .ways(memberships, &membership.lineage(), Tenants::Scope, &[table.id])
                .into_iter()
                .map(move |way| (membership, way))
        });
        ways.extend(selects.map(|(membership, way)| {
            reach.plan.way_from(link, sql::all![&membership.condition, &through.is_staffs], &way)
        }));
    }
    ways
}

/// False for someone with any tie to a live tenant, and for an account that was taken back into use.
fn is_leaving(reach: &Reach, table: &Table, rule: &Rule, way: &Way) -> Condition {
    let revived =
        table.registered("tombstones", "tenant_id AS ob_tenant", "coalesce(revived_at, changed_at) IS NOT NULL");
    let not_revived = format!(
        "NOT EXISTS (SELECT FROM {revived} ob_t WHERE {} AND ob_t.ob_tenant = ({})::text)",
        table.is_row("ob_t"),
        way.tenant
    );
    if rule.through.is_empty() {
        return not_revived.into();
    }
    sql::all![not_revived, reach.plan.works_nowhere_else(table, rule)]
}
