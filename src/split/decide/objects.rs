//! Lists the objects: claimed ones move, and abandoned ones are blocked.

use itertools::Itertools;

use super::blocks::awaiting;
use super::listing::{Listing, list};
use super::reach::Reach;
use super::work::{points_at, unit};
use crate::plan::model::key_text;
use crate::plan::tenancy::Way;
use crate::plan::work::{copied, copy_of};
use crate::plan::{Link, Rule, Table, Tenants};
use crate::policy::Role;
use crate::split::statement::Statement;
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

pub fn list_objects(reach: &Reach) -> Vec<Statement> {
    let mut statements = Vec::new();
    for (table, rule) in
        reach.rules().filter(|(table, rule)| rule.role() == Role::Object && reach.starts_from(table, rule))
    {
        let claimed = is_claimed(reach, table, rule);
        if reach.plan.can_move(table, rule) && reach.is_whole() {
            statements.extend(reach.plan.ways(table, &rule.tenant, Tenants::Scope, &[]).iter().map(|way| {
                list(reach, "the claimed objects", Listing::along(table, rule, way, Fate::Move).only(claimed.clone()))
            }));
        }
        statements.extend(
            abandoned(reach, table, rule, &claimed)
                .into_iter()
                .map(|listing| list(reach, "the abandoned objects", listing)),
        );
        // What claims one may go with the person, and the next round must then find it.
        for way in
            possessions(reach, table, rule).iter().filter(|_| reach.goal == Goal::Split && rule.spec.claimed.is_some())
        {
            statements.push(list(reach, "the claimed objects", Listing::along(table, rule, way, Fate::Kept)));
        }
    }
    statements
}

/// A customer's objects move in the customer's unit.
pub fn join_owners(reach: &Reach) -> Vec<Statement> {
    let links = reach.rules().flat_map(|(_, rule)| reach.plan.links_of(&rule.owners)).unique_by(|link| link.id);
    let join = |link: &Link| {
        let (objects, owners) = reach.ends(link);
        let sql = format!(
            "UPDATE {} ob_c SET ob_head = {} FROM {} ob_p WHERE ob_c.ob_fate = 'move' AND ob_c.ob_head IS NULL \
             AND ob_p.ob_fate = 'move' AND {}",
            objects.work(),
            unit("ob_p"),
            owners.work(),
            points_at(link, "ob_c", "ob_p"),
        );
        let statement = Statement::new(format!("join objects to their owners by {}", link.name), sql);
        statement.when(objects, &[Fate::Move]).when(owners, &[Fate::Move]).decides(objects).hash_joins_only()
    };
    links.map(join).collect()
}

fn abandoned<'t>(reach: &Reach, table: &'t Table, rule: &'t Rule, claimed: &Condition) -> Vec<Listing<'t>> {
    let own = reach.plan.ways(table, &rule.tenant, Tenants::Scope, &[]);
    let own = own.into_iter().chain(reach.plan.way_to_stranded(table, rule)).chain(possessions(reach, table, rule));
    let unclaimed = |way: &Way| Listing::along(table, rule, way, Fate::Block).only(sql::not(claimed));
    let mut listings = own.map(|way| unclaimed(&way)).collect_vec();
    // Joined by OR, these would read every object that the system tenant has ever received.
    let tests = has_record_by_scope(reach, table);
    for way in reach.plan.ways(table, &rule.tenant, Tenants::Nearby, &[]) {
        let first_by = |(at, test)| unclaimed(&way).only(sql::all![test, sql::not(sql::any_of(&tests[..at]))]);
        listings.extend(tests.iter().enumerate().map(first_by));
    }
    listings
}

/// For an erasure, the ways to the persons' objects that no live tenant looks after.
fn possessions(reach: &Reach, table: &Table, rule: &Rule) -> Vec<Way> {
    let plan = reach.plan;
    if !plan.is_erasure() {
        return Vec::new();
    }
    let noted = plan.remembers_tenant(table, rule).then(|| plan.way_by_entry(table, Condition::Always));
    let ways = plan.ways_to_possessions(table, rule, true).into_iter().chain(noted);
    ways.map(|way| Way { condition: sql::all![way.condition, plan.is_no_neighbours(table, rule)], ..way }).collect()
}

fn is_claimed(reach: &Reach, table: &Table, rule: &Rule) -> Condition {
    let owned = reach.plan.links_of(&rule.owners).map(|link| {
        let exists = link.can_dangle.then(|| reach.plan.has_parent(link, Condition::Always, Condition::Always));
        sql::all![link.is_set(table), exists, is_not_departed_staff(reach, link)]
    });
    let claimed = rule.spec.claimed.as_ref().map(|claimed| sql::expression(claimed.get_ref()));
    let earlier = reach.plan.remembers_claim(table, rule).then(|| reach.plan.entry(table, "true", "ob_e.is_claimed"));
    sql::any![owned.collect_vec(), claimed, earlier]
}

/// True for a row whose `link` does not point at someone who is, or is becoming, a tombstone.
fn is_not_departed_staff(reach: &Reach, link: &Link) -> Condition {
    let (object, owners) = reach.ends(link);
    if !owners.has_tombstones() {
        return Condition::Always;
    }
    let join = link.joins(object.columns(), copied("ob_o"));
    let is_none_of = |staff: String| format!("NOT EXISTS (SELECT FROM ({staff}) ob_o WHERE {join})");
    let is_tombstone = reach.plan.is_unrevived(owners);
    let earlier =
        is_none_of(format!("SELECT {} FROM {} WHERE {is_tombstone}", copy_of(owners, &link.targets), owners.scan()));
    // Where the reference spells the owner's key, one look-up settles nearly every object.
    let is_unlisted = link.spells(&owners.key).then(|| {
        let key = link.columns.iter().map(|column| format!("{}::text", object.column(&column.name))).join(", ");
        format!("{} IS NULL", owners.tombstone(&format!("ARRAY[{key}]"), "true"))
    });
    let now = reach.lists(owners).then(|| format!("SELECT * FROM {} WHERE ob_fate = 'anonymise'", owners.work()));
    sql::all![sql::any![is_unlisted, earlier], now.map(is_none_of)]
}

/// The tests for an object on which one of the scope's tenants has a record, visible or blocked.
fn has_record_by_scope(reach: &Reach, table: &Table) -> Vec<Condition> {
    let mut tests = Vec::new();
    for (records, rule, link, decides) in reach.plan.records_on(table).into_iter().filter(|_| !reach.plan.is_erasure())
    {
        let theirs = reach.plan.has_own(records, rule, Tenants::Scope);
        if !theirs.is_never() {
            tests.push(reach.plan.is_pointed_at(link, sql::all![&rule.condition, decides, theirs]).into());
        }
    }
    if !tests.is_empty() {
        let any = |key: &str| format!("EXISTS (SELECT {} AND ob_b.tenants && $1)", awaiting(table, key));
        // No index leads from a block to its object, so first ask whether there is such a block at all.
        let is_its = format!("({}) IS TRUE", any(&key_text(&table.key, table.columns())));
        tests.push(sql::all![any("ob_b.object_key"), is_its]);
    }
    tests
}
