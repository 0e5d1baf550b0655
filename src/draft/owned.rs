//! Among the tenant's own tables, those that may have to be retained or moved.

use itertools::Itertools;

use super::columns;
use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::tenant::Tenant;
use super::tense::Tense;
use crate::catalog::{Relation, words};
use crate::policy::writing::sql_name;

const RETAINED: [&str; 10] = [
    "invoice",
    "credit_note",
    "payment",
    "receipt",
    "refund",
    "contract",
    "payslip",
    "prescription",
    "journal_entry",
    "medical_record",
];
const CUSTOMERS: [&str; 4] = ["customer", "client", "patient", "student"];

/// An `owned` table, with a question if its name suggests that deleting it would be wrong.
pub fn entry(table: &Relation) -> Entry<'_> {
    let is_called = |names: &[&str]| names.iter().any(|name| words::of(name) == words::of(&table.bare_name));
    let mut entry = Entry::with_role(table, Group::Owned, "owned");
    if words::ends_in(&table.bare_name, &RETAINED) {
        entry.group = Group::Retained;
        entry.note(format!(
            "To keep them: role = \"object\", retain = \"10 years\", date = {:?}",
            sql_name(columns::date(table))
        ));
        entry.ask("Must these be kept after the tenant has left? As `owned` they are deleted at once.");
    } else if is_called(&CUSTOMERS) {
        entry.group = Group::Customers;
        entry.ask(
            "Do these people go on using the platform? Then write role = \"customer\". As `owned` they are deleted.",
        );
    }
    entry
}

/// An invoice's lines carry the tenant's column too. As `follows`, they are kept for as long as it is.
pub fn attach_details<'a>(schema: &Schema<'a>, tenant: &Tenant, entries: &mut Entries<'a>) {
    let retained =
        schema.tables().filter(|table| entries.get(&table.oid).is_some_and(|entry| entry.group == Group::Retained));
    let mut open: Vec<&Relation> = retained.collect();
    while !open.is_empty() {
        let is_detail = |link: &&Link| {
            link.is_required()
                || (entries[&link.parent.oid].group == Group::Retained
                    && link.is_plain()
                    && link.tense == Tense::Plain
                    && !link.has_filter())
        };
        let links: Vec<&Link> = (open.iter().flat_map(|parent| schema.to(parent)).filter(is_detail))
            .filter(|link| {
                let needs_no_other = |entry: &Entry| {
                    entry.persons.is_empty() && entry.ways.iter().all(|way| tenant.is_named_by(way) || way.is(link))
                };
                entries
                    .get(&link.child.oid)
                    .is_some_and(|entry| entry.group == Group::Owned && !entry.is_known && needs_no_other(entry))
            })
            .filter(|link| {
                link.is_required() || !schema.to(link.child).iter().any(|back| back.child.oid == link.parent.oid)
            })
            .sorted_by_key(|link| {
                (!link.is_required(), !words::is_named_after(link.child, link.parent), link.column().len())
            })
            .unique_by(|link| link.child.oid)
            .collect();
        open = links.iter().map(|link| link.child).collect();
        for link in links {
            entries.insert(link.child.oid, Entry::with_role(link.child, Group::Follows, "follows").by(&[link]));
        }
    }
}
