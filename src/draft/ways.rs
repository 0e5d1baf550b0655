//! Completes each table's way to its tenant, once every table has one.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::people;
use super::tenant::Tenant;
use super::tense::Tense;
use crate::catalog::{Relation, words};

/// Each path is a branch of a statement. Past this many, `check` asks for a way that the rows need.
const MOST_PATHS: usize = 200;
/// The tables in which a row is part of its `parent`. Elsewhere that may be what it was forked or copied from.
const CONVERSATIONS: [&str; 5] = ["comment", "message", "post", "reply", "answer"];
const THREADS: [&str; 4] = ["parent", "reply", "thread", "root"];

/// Puts the present holder first, and where every way may be NULL, falls back along the other links.
pub fn complete<'a>(schema: &Schema<'a>, tenant: &Tenant<'a>, entries: &mut Entries<'a>) {
    for table in schema.tables() {
        let Some(entry) = entries.get(&table.oid).filter(|entry| entry.can_take_ways()) else { continue };
        let is_named = entry.ways.first().is_some_and(|first| tenant.is_named_by(first));
        let leads_on = |link: &&Link| {
            let is_open = link.parent.oid != table.oid && !link.is_list() && link.tense != Tense::Pointer;
            is_open && leads_on(schema, entries, link) && (entry.follows() || reaches_tenant(entries, link.parent))
        };
        let rank = |link: &&Link| {
            (
                link.is_mention(),
                link.tense,
                may_be_nobodys(entries, link.parent),
                !link.is_required(),
                !tenant.is_named_by(link),
            )
        };
        let others = schema.from(table).iter().filter(leads_on).sorted_by_key(rank).collect_vec();
        for link in others {
            let entry = &entries[&table.oid];
            let at = match link.tense == Tense::Present && !link.is_mention() && !is_named {
                _ if entry.ways.iter().any(|way| way.is(link)) => None,
                true => Some(entry.ways.iter().take_while(|way| way.tense == Tense::Present).count()),
                false => as_fallback(schema, entries, entry, link),
            };
            let Some(at) = at else { continue };
            ways_of(entries, table).insert(at, link.clone());
            let mut counts = HashMap::new();
            if entries.keys().any(|oid| paths(entries, *oid, &mut counts) > MOST_PATHS) {
                ways_of(entries, table).remove(at);
            }
        }
        // No plain expression reads JSON that is stored as text, and the rule for people needs one for each way.
        let entry = &entries[&table.oid];
        let ways = &entry.ways;
        let can_tell = entry.follows() || !ways.iter().any(Link::is_inside_text);
        let persons = people::account_links(schema, table).filter(|link| {
            let is_placed = entries.get(&link.parent.oid).is_some_and(|parent| parent.group == Group::People);
            can_tell
                && is_placed
                && is_needed(schema, entries, entry, ways, link)
                && !ways.iter().any(|way| way.is(link))
        });
        let persons = persons.cloned().sorted_by_key(|link| (!link.has_filter(), link.is_required())).collect();
        let mut entry = entries.remove(&table.oid).expect("it was placed");
        entry.persons = persons;
        add_last_resorts(schema, entries, &mut entry, can_tell);
        ask_about_rivals(schema, tenant, &mut entry);
        entries.insert(table.oid, entry);
    }
    for entry in entries.values_mut().filter(|entry| !entry.is_known) {
        let last = entry.ways.iter().position(|way| entry.ends_with(way));
        entry.ways.truncate(last.map_or(usize::MAX, |last| last + 1));
    }
}

/// A reply's comment, and a row of some person's, say whose a row is only where the sample has one with no other way.
fn add_last_resorts<'a>(schema: &Schema<'a>, others: &Entries<'a>, entry: &mut Entry<'a>, can_tell: bool) {
    let (table, rows) = (entry.table, schema.discovery.sample.of(entry.table));
    // A tenant column that is NULL mostly says that the row is everyone's.
    let can_tell = can_tell
        && entry.ways.iter().all(|way| others.get(&way.parent.oid).is_none_or(|parent| parent.group != Group::Tenant));
    let links = schema.from(table).iter().filter(|link| link.is_simple() && link.tense == Tense::Plain);
    for link in links.sorted_by_key(|link| link.parent.oid != table.oid) {
        let is_reply = link.parent.oid == table.oid
            && words::has(link.label(), &THREADS)
            && words::ends_in(&table.bare_name, &CONVERSATIONS);
        let is_to_a_persons = others.get(&link.parent.oid).is_some_and(|parent| {
            can_tell && parent.group == Group::Follows && !leads_to(others, link.parent, |oid, _| oid == table.oid)
        }) && !reaches_tenant(others, link.parent);
        // Whoever replies may work for several tenants, so the comment comes before its author.
        let (ways, earlier) = (entry.ways.iter(), entry.persons.iter().filter(|_| !is_reply));
        let ways = ways.chain(earlier).filter(|way| !(is_reply && people::holds_accounts(schema, way.parent)));
        let is_set = |way: &Link, row| rows.value(way.column(), row).is_some();
        if (0..rows.count).any(|row| is_set(link, row) && !ways.clone().any(|way| is_set(way, row))) {
            let at = entry.ways.iter().take_while(|way| !people::holds_accounts(schema, way.parent)).count();
            match () {
                () if is_reply && at > 0 => entry.ways.insert(at, link.clone()),
                () if is_to_a_persons => entry.persons.push(link.clone()),
                () => {}
            }
        }
    }
}

/// Its place among the entry's ways, if it is needed. A tenant in JSON comes before a person, who may work for several.
fn as_fallback(schema: &Schema, entries: &Entries, entry: &Entry, link: &Link) -> Option<usize> {
    let is_personal = |way: &Link| !reaches_tenant(entries, way.parent) && !way.is_one_to_one();
    let ahead = entry.ways.iter().take_while(|way| !(link.is_tenant_in_json() && is_personal(way))).count();
    let ways = &entry.ways[..ahead];
    // The one row that would go with the wrong person need not be in the sample.
    let guards = link.is_tenant_in_json()
        && entry.follows()
        && people::account_link(schema, entry.table).is_some()
        && !ways.iter().any(|way| way.is_tenant_in_json() || entry.ends_with(way));
    (guards || is_needed(schema, entries, entry, ways, link)).then_some(ahead)
}

fn ways_of<'e, 'a>(entries: &'e mut Entries<'a>, table: &Relation) -> &'e mut Vec<Link<'a>> {
    &mut entries.get_mut(&table.oid).expect("it was placed").ways
}

/// Whether the link's parent can say whose a row is. Another person's row cannot, for a row that names its own person.
pub fn leads_on(schema: &Schema, entries: &Entries, link: &Link) -> bool {
    entries.get(&link.parent.oid).is_some_and(|parent| parent.group.passes_on_its_tenant())
        && (reaches_tenant(entries, link.parent)
            || !people::account_link(schema, link.child).is_some_and(|own| own.is_plain() && !own.has_filter()))
}

/// Whether some of its rows may have no tenant, as a template for everyone has none.
pub fn may_be_nobodys(entries: &Entries, table: &Relation) -> bool {
    entries[&table.oid].ways.first().is_some_and(|way| !way.is_required())
}

/// Whether the sample has rows of no tenant in it, or in a table on its way to one.
pub fn has_rows_of_nobody(schema: &Schema, entries: &Entries, table: &Relation) -> bool {
    let (ways, rows) = (&entries[&table.oid].ways, schema.discovery.sample.of(table));
    let has_none = |row: usize| ways.iter().all(|way| rows.value(way.column(), row).is_none());
    let mut parents = ways.iter().map(|way| way.parent).filter(|parent| parent.oid != table.oid);
    !ways.is_empty()
        && ((0..rows.count).any(has_none) || parents.any(|parent| has_rows_of_nobody(schema, entries, parent)))
}

/// Whether a row can have none of `ways`. For a mere mention, the sample must have such a row.
fn is_needed(schema: &Schema, entries: &Entries, entry: &Entry, ways: &[Link], link: &Link) -> bool {
    let rows = schema.discovery.sample.of(link.child);
    // Whoever wrote a row on something that is gone may have worked for another tenant then.
    let lost = |way: &Link| if reaches_tenant(entries, link.parent) { entry.lost_rows(way) } else { Vec::new() };
    let columns = ways.iter().unique_by(|way| way.column()).map(|way| (way.column(), lost(way))).collect_vec();
    let has_none =
        |row: &usize| columns.iter().all(|(column, lost)| rows.value(column, *row).is_none() || lost.contains(row));
    let is_borne_out = link.found.is_none_or(|found| !found.is_mention || found.rows.iter().any(has_none));
    !ways.iter().any(|way| way.is_required() && lost(way).is_empty()) && is_borne_out
}

/// How many ways lead from the table to a tenant. A cycle has no end of them.
fn paths(entries: &Entries, oid: i64, counts: &mut HashMap<i64, usize>) -> usize {
    if let Some(count) = counts.get(&oid) {
        return *count;
    }
    counts.insert(oid, MOST_PATHS + 1);
    let ways = entries.get(&oid).map_or(&[][..], |entry| &entry.ways).iter().filter(|way| way.parent.oid != oid);
    let count = ways.map(|way| paths(entries, way.parent.oid, counts)).sum::<usize>().clamp(1, MOST_PATHS + 1);
    counts.insert(oid, count);
    count
}

/// Whether its rows have a tenant by some way that passes no person.
pub fn reaches_tenant(entries: &Entries, table: &Relation) -> bool {
    leads_to(entries, table, |_, entry| entry.is_some_and(|entry| entry.group == Group::Tenant || entry.is_known))
}

/// Whether its ways, short of any person, reach a table that `is_wanted`, given its oid and its entry.
fn leads_to(entries: &Entries, table: &Relation, is_wanted: impl Fn(i64, Option<&Entry>) -> bool) -> bool {
    let (mut open, mut seen) = (vec![table.oid], HashSet::new());
    while let Some(oid) = open.pop() {
        let entry = entries.get(&oid).filter(|entry| entry.group.passes_on_its_tenant() && seen.insert(oid));
        if is_wanted(oid, entry) {
            return true;
        }
        open.extend(entry.iter().flat_map(|entry| &entry.ways).map(|way| way.parent.oid));
    }
    false
}

fn ask_about_rivals(schema: &Schema, tenant: &Tenant, entry: &mut Entry) {
    let Some(first) = entry.ways.first() else { return };
    let is_rival = |link: &&Link| {
        let is_alike =
            link.parent.oid == first.parent.oid && (link.parent.oid == tenant.table.oid || link.tense != first.tense);
        is_alike
            && link.column() != first.column()
            && !link.is_mention()
            && !link.is_list()
            && link.tense != Tense::Pointer
    };
    let rivals = schema.from(entry.table).iter().filter(is_rival).map(Link::column).unique().collect_vec();
    entry.ask_about_rivals(first.column(), &rivals);
}

/// A person's note on a template for everyone is theirs, although the column that names the template is set.
pub fn find_dead_ends<'a>(schema: &Schema<'a>, entries: &mut Entries<'a>) {
    for table in schema.tables() {
        let first = entries[&table.oid].ways.first().map(Link::column);
        let is_dead_end =
            |link: &&Link| Some(link.column()) == first && entries[&link.parent.oid].group == Group::Catalogues;
        let links = schema.from(table).iter().filter(is_dead_end);
        let filters = links.filter_map(|link| link.found?.filter.as_deref()).collect();
        entries.get_mut(&table.oid).expect("every table is placed").dead_ends = filters;
    }
}

/// Lets go of what a row only lists or remembers. Holding it would keep a departed tenant's rows for good.
pub fn detach_pointers<'a>(schema: &Schema<'a>, entries: &mut Entries<'a>) {
    for table in schema.tables() {
        let entry = &entries[&table.oid];
        let is_personal = entry.group == Group::People
            || entry.ways.first().is_some_and(|way| entries[&way.parent.oid].group == Group::People);
        let stays = entry.group > Group::Unknown;
        let is_loose = |link: &&Link| {
            let parent = entries[&link.parent.oid].group;
            let says_whose = entry.ways.iter().chain(&entry.persons).any(|way| way.shares_a_column(link));
            let is_remembered = link.tense == Tense::Pointer || (is_personal && parent != Group::People) || stays;
            let goes = parent < Group::Unknown && parent != Group::Parts;
            let is_home = parent == Group::Tenant && link.tense <= Tense::Plain && !stays;
            match link.is_list() {
                true => goes && (stays || !link.is_mention()),
                false => goes && is_remembered && link.is_optional() && !says_whose && !is_home && !link.is_mention(),
            }
        };
        let loose = schema.from(table).iter().filter(is_loose).map(Link::column).collect_vec();
        let entry = entries.get_mut(&table.oid).expect("every table is placed");
        if !loose.is_empty() && !matches!(entry.group, Group::Unknown | Group::Frameworks) {
            loose.into_iter().for_each(|column| entry.add("detach", column));
            entry.ask("May the references under `detach` be cleared when what they point at goes?");
        }
    }
}
