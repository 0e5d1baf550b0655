//! Recognises accounts, and the ways in which they belong to a tenant.

use itertools::Itertools;

use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::tense::Tense;
use super::{tenant, ways};
use crate::catalog::{Family, Relation, words};
use crate::evidence::sampling::Lookup;
use crate::policy::writing::{alone_or_listed, quoted, reference, sql_name};

/// A membership with one of these set is over.
const ENDINGS: [&str; 5] = ["deleted", "discarded", "removed", "left", "revoked"];
/// One row of these for each person says where they work. A cart or a preference does not.
const PROFILES: [&str; 4] = ["profile", "userprofile", "employee", "agent"];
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
    let (from_tenants, from_lists): (Vec<&Link>, Vec<&Link>) = links.partition(|link| {
        entries[&link.child.oid].group == Group::Tenant
            || (tenant::is_named_like_one(link.child) && !is_named_like_a_list(entries, link))
    });
    let owns = |link: &&Link| {
        words::has(link.label(), &["owner"]) || (entries[&link.child.oid].group == Group::Tenant && is_the_person(link))
    };
    let best =
        from_lists.into_iter().sorted_by_key(|link| (&link.child.name, !is_the_person(link), !link.is_required()));
    let (mut lists, others): (Vec<&Link>, Vec<&Link>) =
        best.unique_by(|link| link.child.oid).partition(|link| is_named_like_a_list(entries, link));
    // With no home and no list of the tenant's own, a table that pairs people with something else may be that.
    let has_home = entries.get(&accounts.oid).is_some_and(|entry| entry.ways.iter().any(Link::is_required));
    let to_tenant = |link: &Link| {
        let way = entries[&link.child.oid].ways.first();
        way.filter(|way| entries[&way.parent.oid].group == Group::Tenant).map(Link::column)
    };
    if !has_home && !lists.iter().any(|list| to_tenant(list).is_some()) {
        let is_pair = |link: &&Link| {
            let mut pairs = link.child.unique_indexes(link.column()).filter(|index| index.uses.len() == 2);
            pairs.any(|pair| lists.is_empty() || pair.uses.iter().any(|name| to_tenant(link) == Some(name)))
        };
        // As Django has it, where the accounts' own table is the framework's.
        let is_profile = |link: &&Link| {
            let is_plain = entries[&link.child.oid].ways.first().is_some_and(|way| way.tense == Tense::Plain);
            let is_named = words::ends_in(&link.child.bare_name, &PROFILES);
            is_named && is_plain && link.is_one_to_one() && link.is_required() && to_tenant(link).is_some()
        };
        let is_direct = |link: &Link| entries[&link.child.oid].group == Group::Owned;
        let rank = |link: &&Link| (!is_pair(link), !is_direct(link), !is_the_person(link), !link.is_required());
        let is_the_only_way = |link: &&Link| lists.is_empty() && is_profile(link);
        let best = others.into_iter().filter(|link| is_pair(link) || is_the_only_way(link)).min_by_key(rank);
        lists.extend(best);
    }
    lists.into_iter().chain(from_tenants.into_iter().filter(owns)).collect()
}

fn is_named_like_a_list(entries: &Entries, link: &Link) -> bool {
    let mut tenants = entries.values().filter(|entry| entry.group == Group::Tenant);
    tenants.any(|entry| tenant::names(entry.table).is_named_like_its_members(link.child, link.parent))
}

/// The condition under which a row of `list` has been soft-deleted.
fn ending(list: &Relation) -> Option<String> {
    list.columns.iter().find_map(|column| {
        let is_called = |forms: &[&str]| {
            let mut names = forms.iter().cartesian_product(ENDINGS).map(|(form, state)| form.replace("{}", state));
            names.any(|name| words::of(&name) == words::of(&column.name))
        };
        let name = sql_name(&column.name);
        match column.family {
            Family::Boolean if is_called(&["{}", "is_{}"]) => Some(name),
            Family::Timestamp if !column.not_null && !column.has_default && is_called(&["{}", "{}_at"]) => {
                Some(format!("{name} <= now()"))
            }
            _ => None,
        }
    })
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
        let written = |link: &&Link| match ending(link.child) {
            Some(ended) => format!("{{ table = {}, ended = {} }}", quoted(&named(link)), quoted(&ended)),
            None => quoted(&named(link)),
        };
        let through = lists.iter().map(written).collect_vec();
        let past_profiles = lists.iter().filter_map(|list| {
            let profile = schema.to(table).iter().find(|profile| leads_past(list, profile))?;
            let from = format!("{}({})", list.child.name, list.column());
            Some(reference(&from, &format!("{}({})", table.name, profile.target), None))
        });
        let entry = entries.get_mut(&table.oid).expect("it was placed");
        entry.references.extend(past_profiles);
        if !through.is_empty() {
            entry.set("through", alone_or_listed(&through));
        }
        if lists.iter().any(|link| ending(link.child).is_some()) {
            entry.ask("May someone be wiped whose other memberships have all `ended`?");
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
