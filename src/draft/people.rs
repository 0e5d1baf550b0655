//! Recognises accounts, the ways in which they belong to a tenant, and their sessions.

use itertools::Itertools;

use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::tense::Tense;
use super::{tenant, ways};
use crate::catalog::{Relation, words};
use crate::evidence::sampling::Lookup;
use crate::policy::writing::reference;

const MEMBERSHIPS: [&str; 9] =
    ["membership", "member", "user", "staff", "collaborator", "seat", "role", "owner", "admin"];
/// PaperTrail's name for who made a change. It is all that is left of the way from a deleted row's history.
const AUTHOR: &str = "whodunnit";

/// Whether its rows are people who log in, as opposed to rows about such people.
pub fn holds_accounts(schema: &Schema, table: &Relation) -> bool {
    let is_about_one = |link: &Link| link.is_required() && link.parent.oid != table.oid && link.parent.has_logins();
    table.has_logins() && !schema.from(table).iter().any(is_about_one)
}

/// The links that make someone a tenant's: from each list of members, and from each column that names an owner.
pub fn memberships<'s, 'a>(schema: &'s Schema<'a>, entries: &Entries, accounts: &Relation) -> Vec<&'s Link<'a>> {
    let is_no_tenant = |profile: &&Link| {
        let group = entries.get(&profile.child.oid).map(|entry| entry.group);
        profile.child.oid != accounts.oid && group != Some(Group::Tenant) && !tenant::is_named_like_one(profile.child)
    };
    let profiles = schema.to(accounts).iter().filter(is_no_tenant);
    let past_profiles =
        profiles.flat_map(|profile| schema.to(profile.child).iter().filter(|link| leads_past(link, profile)));
    let links = schema.to(accounts).iter().chain(past_profiles);
    let links = links.filter(|link| link.is_plain() && ways::reaches_tenant(entries, link.child));
    let links = links.filter(|link| link.tense <= Tense::Plain && !words::has(link.label(), &["by", "inviter"]));
    let (from_tenants, from_lists): (Vec<&Link>, Vec<&Link>) = links
        .partition(|link| entries[&link.child.oid].group == Group::Tenant || tenant::is_named_like_one(link.child));
    let owns = |link: &&Link| {
        words::has(link.label(), &["owner"]) || (entries[&link.child.oid].group == Group::Tenant && is_the_person(link))
    };
    let best =
        from_lists.into_iter().sorted_by_key(|link| (&link.child.name, !is_the_person(link), !link.is_required()));
    let (mut lists, others): (Vec<&Link>, Vec<&Link>) =
        best.unique_by(|link| link.child.oid).partition(|link| words::ends_in(&link.child.bare_name, &MEMBERSHIPS));
    // With no table so named and no home, a table that pairs people with something else may be the list.
    let is_pair = |link: &&Link| link.child.unique_indexes(link.column()).any(|index| index.uses.len() == 2);
    if lists.is_empty() && entries.get(&accounts.oid).is_none_or(|entry| !entry.ways.iter().any(Link::is_required)) {
        let is_direct = |link: &Link| entries[&link.child.oid].group == Group::Owned;
        lists.extend(
            others
                .into_iter()
                .filter(is_pair)
                .min_by_key(|link| (!is_direct(link), !is_the_person(link), !link.is_required())),
        );
    }
    lists.into_iter().chain(from_tenants.into_iter().filter(owns)).collect()
}

/// Whether `link` points at the very column by which a `profile` points at its account, and so holds the account's key.
fn leads_past(link: &Link, profile: &Link) -> bool {
    link.parent.oid == profile.child.oid && link.target == profile.column() && link.is_simple() && profile.is_simple()
}

fn is_the_person(link: &Link) -> bool {
    words::names_the_person(link.label(), link.parent)
}

/// The links that say which person's a row is, surest first.
pub fn account_links<'s, 'a>(
    schema: &'s Schema<'a>,
    table: &Relation,
) -> impl Iterator<Item = &'s Link<'a>> + use<'s, 'a> {
    let says_whose = |link: &&Link| {
        let is_theirs = is_the_person(link) || link.is_one_to_one() || link.has_filter() || link.label() == AUTHOR;
        link.parent.oid != table.oid && !link.is_list() && is_theirs && !words::has(link.label(), &["by"])
    };
    let links = schema.from(table).iter().filter(says_whose).filter(|link| holds_accounts(schema, link.parent));
    links.sorted_by_key(|link| (link.is_mention(), !is_the_person(link)))
}

pub fn account_link<'s, 'a>(schema: &'s Schema<'a>, table: &Relation) -> Option<&'s Link<'a>> {
    account_links(schema, table).next()
}

pub fn holds_sessions(table: &Relation) -> bool {
    words::ends_in(&table.bare_name, &["session", "token", "password_reset"])
}

pub fn entry(table: &Relation) -> Entry<'_> {
    let mut entry = Entry::with_role(table, Group::People, "staff");
    entry.ask("Are all of these the tenant's staff, and none its customers?");
    entry
}

/// Gives each table of accounts its `through`, once every list of members is placed.
pub fn add_memberships<'a>(schema: &Schema<'a>, entries: &mut Entries<'a>) {
    for table in schema.tables() {
        if entries.get(&table.oid).is_none_or(|entry| entry.group != Group::People) {
            continue;
        }
        let (lists, doubtful) = surest(schema, entries, table);
        let named =
            |link: &&Link| match schema.to(table).iter().filter(|other| other.child.oid == link.child.oid).count() {
                1 if link.parent.oid == table.oid && entries[&link.child.oid].group != Group::Tenant => {
                    link.child.name.clone()
                }
                _ => format!("{}({})", link.child.name, link.column()),
            };
        let through = lists.iter().map(named).collect_vec();
        let past_profiles = lists.iter().filter_map(|list| {
            let profile = schema.to(table).iter().find(|profile| leads_past(list, profile))?;
            let from = format!("{}({})", list.child.name, list.column());
            Some(reference(&from, &format!("{}({})", table.name, profile.target), None))
        });
        let entry = entries.get_mut(&table.oid).expect("it was placed");
        entry.references.extend(past_profiles);
        if !through.is_empty() {
            entry.name("through", &through.iter().map(String::as_str).collect_vec());
        }
        for list in doubtful {
            let name = &list.child.name;
            entry.ask(format!(
                "Is nobody staff by {name} alone? It is not under `through`, as some rows have no tenant."
            ));
        }
    }
}

/// The memberships, and apart from them the lists that add nobody and have rows of no tenant, as global roles are.
/// Such a row would keep its person's account.
fn surest<'s, 'a>(
    schema: &'s Schema<'a>,
    entries: &Entries,
    accounts: &Relation,
) -> (Vec<&'s Link<'a>>, Vec<&'s Link<'a>>) {
    let (all, sample) = (memberships(schema, entries, accounts), schema.discovery.sample);
    let is_sure = |list: &Link| !ways::has_rows_of_nobody(schema, entries, list.child);
    let sure = all.iter().copied().filter(|list| is_sure(list)).collect_vec();
    let adds_nobody = |list: &Link| {
        let rows = sample.of(list.child);
        let listed = list.found.map_or_else(|| (0..rows.count).collect(), |found| found.rows.clone());
        let mut people = listed.into_iter().filter_map(|row| rows.tuple([list.column()], row)).collect_vec();
        let is_proven = !people.is_empty();
        for other in sure.iter().filter(|other| other.is_simple()) {
            let lookup = Lookup::of(other.child, &Vec::from_iter(other.child.column(other.column())));
            let found = sample.look_up(&lookup, people.clone()).ok().flatten().unwrap_or_default();
            people.retain(|person| !found.contains_key(person));
        }
        is_proven && people.is_empty()
    };
    let all_have_a_home = entries[&accounts.oid].ways.iter().any(Link::is_required);
    all.into_iter().partition(|list| is_sure(list) || !(all_have_a_home || adds_nobody(list)))
}
