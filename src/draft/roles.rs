//! Gives each table a role, working outwards from the tenant.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::tenant::{self, Tenant};
use super::tense::Tense;
use super::{others, owned, people, sessions, ways};
use crate::catalog::{Relation, UPLOADS, words};

/// Tables whose rows are made for one owner, though no unique index may say so.
const PARTS: [&str; 7] = ["address", "blob", "file", "image", "avatar", "attachment", "upload"];

/// ActiveStorage's tables. A blob's variants follow it, and its owners are linked by type.
const BLOBS: &str = "active_storage_blobs";
const VARIANTS: &str = "active_storage_variant_records";

/// A way to place a table, given those placed so far.
type Step<'s, 'a> = fn(&Placing<'s, 'a>, &'a Relation) -> Option<Entry<'a>>;

struct Placing<'s, 'a> {
    schema: &'s Schema<'a>,
    tenant: &'s Tenant<'a>,
    placed: Entries<'a>,
    /// The round in which each was placed, which grows with its distance from the tenant.
    rounds: HashMap<i64, usize>,
}

/// How much a link says of whose a row is.
#[derive(Clone, Copy, PartialEq)]
enum Strength {
    Required,
    Optional,
    Mention,
}

fn strength(link: &Link) -> Option<Strength> {
    match () {
        () if link.is_list() || link.tense == Tense::Pointer => None,
        () if link.is_mention() => (link.tense <= Tense::Plain).then_some(Strength::Mention),
        () if link.is_required() && link.tense != Tense::Past => Some(Strength::Required),
        () => Some(Strength::Optional),
    }
}

/// An entry for every relation, in the catalog's order, starting from those that are `given`.
pub fn place<'a>(schema: &Schema<'a>, tenant: &Tenant<'a>, given: Vec<Entry<'a>>) -> Vec<Entry<'a>> {
    let placed = given.into_iter().map(|entry| (entry.table.oid, entry)).collect();
    let mut placing = Placing { schema, tenant, placed, rounds: HashMap::new() };
    // Surest first. After each round that places something, the surer steps get another turn.
    let steps: [Step; 11] = [
        |placing, table| placing.by_tenant_column(table, true),
        |placing, table| placing.by_parent(table, Strength::Required),
        Placing::by_membership,
        Placing::as_one_persons,
        Placing::by_owners,
        |placing, table| placing.by_tenant_column(table, false),
        |placing, table| placing.by_parent(table, Strength::Optional),
        |placing, table| placing.by_account(table, Strength::Required),
        |placing, table| placing.by_account(table, Strength::Optional),
        |placing, table| placing.by_parent(table, Strength::Mention),
        |placing, table| placing.by_account(table, Strength::Mention),
    ];
    for round in 1.. {
        let open: Vec<&Relation> = schema.tables().filter(|table| !placing.placed.contains_key(&table.oid)).collect();
        let mut tried = steps.iter().map(|step| open.iter().filter_map(|table| step(&placing, table)).collect());
        let Some(found) = tried.find(|found: &Vec<Entry>| !found.is_empty()) else { break };
        placing.rounds.extend(found.iter().map(|entry| (entry.table.oid, round)));
        placing.placed.extend(found.into_iter().map(|entry| (entry.table.oid, entry)));
    }
    let mut entries = placing.placed;
    ways::complete(schema, tenant, &mut entries);
    people::add_memberships(schema, &mut entries);
    owned::attach_details(schema, tenant, &mut entries);
    others::place(schema, &mut entries);
    ways::find_dead_ends(schema, &mut entries);
    ways::detach_pointers(schema, &mut entries);
    schema.relations.iter().filter_map(|relation| entries.remove(&relation.oid)).collect()
}

impl<'s, 'a> Placing<'s, 'a> {
    fn group(&self, table: &Relation) -> Option<Group> {
        self.placed.get(&table.oid).map(|entry| entry.group)
    }

    /// With `is_sure`, only by a column that plainly says whose the row is.
    fn by_tenant_column(&self, table: &'a Relation, is_sure: bool) -> Option<Entry<'a>> {
        let is_people = people::holds_accounts(self.schema, table);
        let will_do = |link: &&Link| match link.tense {
            _ if self.tenant.is_named_by(link) => true,
            Tense::Present => true,
            Tense::Plain => !is_sure || link.is_required() || is_people,
            Tense::Past => !is_sure,
            Tense::Pointer => !is_sure && is_people,
        };
        let links = self.schema.from(table).iter().filter(|link| link.parent.oid == self.tenant.table.oid);
        let links = links.filter(|link| link.is_plain() && !link.has_filter()).filter(will_do);
        let link = links.min_by_key(|link| (!self.tenant.is_named_by(link), link.tense, !link.is_required()))?;
        let account = people::account_link(self.schema, table).filter(|account| account.is_plain());
        Some(match account {
            _ if is_people => people::entry(table).by(&[link]),
            Some(account) if sessions::are_logins(table) => following(account),
            _ => owned::entry(table).by(&[link]),
        })
    }

    fn by_parent(&self, table: &'a Relation, wanted: Strength) -> Option<Entry<'a>> {
        let is_required = wanted == Strength::Required;
        let leads_on = |link: &&Link| {
            let is_tenants = match self.group(link.parent) {
                // A table that points at a part is more likely another of its owners.
                Some(Group::Parts) => is_required && self.is_about_its_parent(link),
                _ => ways::leads_on(self.schema, &self.placed, link),
            };
            is_tenants && strength(link) == Some(wanted)
        };
        // A parent that may itself be nobody's, as a template is, says less than one that cannot.
        let rank = |link: &Link| {
            let may_be_nobodys = ways::may_be_nobodys(&self.placed, link.parent);
            let round = self.rounds.get(&link.parent.oid).copied();
            let named_after = words::is_named_after(table, link.parent).then_some(link.parent.bare_name.len());
            (link.tense, Reverse(named_after), may_be_nobodys, round, !link.cascades)
        };
        let links: Vec<&Link> =
            self.schema.from(table).iter().filter(leads_on).sorted_by_key(|link| rank(link)).collect();
        let first = links.first()?;
        let is_people = people::holds_accounts(self.schema, table);
        if is_people && !is_required {
            return None;
        }
        let mut entry = if is_people { people::entry(table) } else { owned::entry(table) };
        // A detail outlasts the tenant if its parent does; what merely sits in a project does not.
        let sits_in_it = self.group(first.parent) == Some(Group::Tenant) || tenant::is_named_like_one(first.parent);
        if entry.group == Group::Owned && (!sits_in_it || first.has_filter()) {
            entry = Entry::with_role(table, Group::Follows, "follows");
        } else if !is_people && !ways::reaches_tenant(&self.placed, first.parent) && self.has_no_home(first.parent) {
            // A person who has no tenant of their own gives none to what is theirs, so it can only follow.
            entry = Entry::with_role(table, Group::Follows, "follows");
            entry.ask(format!("May these be deleted with the person whose {} they belong to?", first.parent.name));
        }
        let rivals = links[1..].iter().filter(|link| is_required && rank(link) == rank(first));
        entry.ask_about_rivals(first.column(), &rivals.map(|link| link.column()).collect_vec());
        // Of several optional links, the first that is set decides.
        Some(entry.by(if wanted == Strength::Optional { &links } else { &links[..1] }))
    }

    /// Whether the first ways from the table end at accounts that have their tenants only by memberships.
    fn has_no_home(&self, table: &Relation) -> bool {
        let above = |entry: &&Entry| self.placed.get(&entry.ways.first()?.parent.oid);
        let path = std::iter::successors(self.placed.get(&table.oid), above).take(self.placed.len());
        path.last().is_some_and(|top| top.group == Group::People)
    }

    fn by_membership(&self, table: &'a Relation) -> Option<Entry<'a>> {
        let is_member = || !people::memberships(self.schema, &self.placed, table).is_empty();
        (people::holds_accounts(self.schema, table) && is_member()).then(|| people::entry(table))
    }

    /// A session or a profile is its person's, whatever else it points at.
    fn as_one_persons(&self, table: &'a Relation) -> Option<Entry<'a>> {
        let account = people::account_link(self.schema, table)?;
        let is_theirs = sessions::are_logins(table) || account.is_one_to_one();
        self.by_account(table, Strength::Required).filter(|_| is_theirs)
    }

    fn by_account(&self, table: &'a Relation, wanted: Strength) -> Option<Entry<'a>> {
        people::account_link(self.schema, table)
            .filter(|_| table.name != UPLOADS)
            .filter(|link| {
                strength(link) == Some(wanted) && self.group(link.parent).is_some_and(|group| group < Group::Unknown)
            })
            .map(following)
    }

    /// True from a part's history or details, such as `address_aud(id)`. As an owner, that would keep it for good.
    fn is_about_its_parent(&self, link: &Link) -> bool {
        let (child, schema) = (link.child, self.schema);
        let is_in_key = child.key().is_some_and(|key| key.iter().any(|column| column.name == link.column()));
        let is_named = words::is_named_after(child, link.parent);
        // A table that joins the part to something else is one of its owners.
        let leads_nowhere = |other: &Link| {
            let is_catalogue = self.group(other.parent).is_none()
                && schema.from(other.parent).is_empty()
                && (is_named || link.is_one_to_one());
            other.is(link)
                || other.parent.oid == child.oid
                || is_catalogue
                || is_in_key && is_named && !other.is_required()
        };
        let is_nobodys = self.group(child).is_none() && schema.from(child).iter().all(leads_nowhere);
        child.bare_name == VARIANTS || link.is_required() && is_nobodys && (is_in_key || is_named)
    }

    fn by_owners(&self, table: &'a Relation) -> Option<Entry<'a>> {
        let is_owner =
            |link: &&Link| link.child.oid != table.oid && !self.is_about_its_parent(link) && !link.is_mention();
        let owners: Vec<&Link> = self.schema.to(table).iter().filter(is_owner).collect();
        let is_part = words::ends_in(&table.bare_name, &PARTS) || owners.iter().all(|link| link.is_one_to_one());
        let is_reached = table.bare_name == BLOBS
            || owners.iter().any(|link| self.group(link.child).is_some_and(|group| group < Group::Unknown));
        // An address book is its person's, whichever orders have used it.
        let is_a_persons = words::ends_in(&table.bare_name, &["address"])
            && people::account_link(self.schema, table).is_some_and(Link::is_required);
        (is_part && !is_a_persons && is_reached && !owners.is_empty() && !people::holds_accounts(self.schema, table))
            .then(|| {
                let of: Vec<String> =
                    owners.iter().map(|link| format!("{}({})", link.child.name, link.column())).collect();
                let mut entry = Entry::with_role(table, Group::Parts, "part");
                of.iter().for_each(|owner| entry.add("of", owner));
                entry
            })
    }
}

fn following<'a>(account: &Link<'a>) -> Entry<'a> {
    let (group, role) =
        if sessions::are_logins(account.child) { (Group::Sessions, "session") } else { (Group::Follows, "follows") };
    Entry::with_role(account.child, group, role).by(&[account])
}
