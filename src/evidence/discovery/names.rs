//! Which tables a name suggests.

use std::collections::HashMap;

use itertools::Itertools;

use super::Found;
use crate::catalog::{Catalog, Relation, words};
use crate::evidence::marks::choice::squeezed;
use crate::evidence::sampling::Place;

type Words = Vec<String>;

/// What a person is called in a row that they made or have.
const PEOPLE: [&str; 10] =
    ["user", "author", "creator", "actor", "assignee", "editor", "sender", "recipient", "by", "whodunnit"];

/// What the table of another's earlier versions ends in.
const HISTORIES: [&str; 6] = ["aud", "audit", "history", "version", "revision", "archive"];

/// What a list of members may be called beside the tenant and the person, as in `tenant_account_joins`.
const JOINING: [&str; 8] = ["", "to", "has", "join", "link", "map", "relation", "access"];

/// With fewer letters before `id`, as in `pid` and `uuid`, a table of that name is chance.
const SHORTEST_STEM: usize = 3;

/// The tenant's table, and how other tables are known to name it.
pub struct TenantNames<'a> {
    pub table: &'a Relation,
    pub columns: Vec<String>,
}

pub struct Names<'a> {
    tenant: Option<TenantNames<'a>>,
    pub accounts: Option<&'a Relation>,
    by_words: HashMap<Words, Vec<&'a Relation>>,
    /// By their last words, for a schema whose tables have a prefix.
    by_ending: HashMap<Words, Vec<&'a Relation>>,
    /// By their words run together.
    by_one_word: HashMap<Words, &'a Relation>,
    /// Where the foreign keys on columns with that subject point.
    by_habit: HashMap<Words, Vec<&'a Relation>>,
    referrers: HashMap<&'a str, usize>,
}

impl TenantNames<'_> {
    /// As `tenant` and `org` do, where the table is `organizations`.
    pub fn is_meant_by(&self, subject: &[String]) -> bool {
        let name = words::of(&self.table.bare_name).pop().unwrap_or_default();
        let is_short = |word: &String| {
            *word == name
                || (word.len() >= 3 && name.starts_with(word.as_str()))
                || (name == "org" && ["organization", "organisation"].contains(&word.as_str()))
        };
        matches!(subject, [word] if word == "tenant" || is_short(word))
            || self.columns.iter().any(|column| words::subject(column).unwrap_or_else(|| words::of(column)) == subject)
    }

    /// As `memberships` and `user_organizations` are.
    pub fn is_named_like_its_members(&self, list: &Relation, accounts: &Relation) -> bool {
        let people = words::of(&accounts.bare_name);
        let (own, mut rest): (Words, Words) =
            words::of(&list.bare_name).into_iter().partition(|word| people.contains(word));
        rest.retain(|word| !words::has(word, &JOINING));
        list.is_named_like_members() || !own.is_empty() && self.is_meant_by(&rest)
    }
}

impl<'a> Names<'a> {
    pub fn new(catalog: &'a Catalog, tenant: Option<TenantNames<'a>>) -> Names<'a> {
        let habits = catalog.foreign_keys().filter(|(table, key)| key.columns.len() == 1 && key.parent != table.name);
        let endings = catalog.tables().flat_map(|table| {
            let name = words::of(&table.bare_name);
            (1..name.len()).map(move |start| (name[start..].to_vec(), table))
        });
        let referrers = catalog.foreign_keys().map(|(_, key)| key.parent.as_str()).counts();
        let logins = catalog.tables().filter(|table| table.has_logins());
        Names {
            tenant,
            accounts: logins
                .max_by_key(|table| (referrers.get(table.name.as_str()), words::ends_in(&table.bare_name, &["user"]))),
            by_words: catalog.tables().into_group_map_by(|table| words::of(&table.bare_name)),
            by_ending: endings.into_group_map(),
            by_one_word: catalog.tables().map(|table| (words::of(&squeezed(&table.bare_name)), table)).collect(),
            by_habit: habits
                .filter_map(|(_, key)| Some((words::subject(&key.columns[0])?, catalog.relation(&key.parent)?)))
                .into_group_map(),
            referrers,
        }
    }

    pub fn is_tenants(&self, table: &Relation) -> bool {
        self.tenant.as_ref().is_some_and(|tenant| tenant.table.oid == table.oid)
    }

    /// Whether it holds the tenant's key, under one of the names that the tenant's column has.
    pub fn is_tenant_column(&self, found: &Found) -> bool {
        let label = &found.place().label;
        let subject = words::subject(label).unwrap_or_else(|| words::of(label));
        self.tenant.as_ref().is_some_and(|tenant| found.holds_key_of(tenant.table) && tenant.is_meant_by(&subject))
    }

    /// How likely other rows are to point at it, when two tables have the same keys.
    pub fn weight(&self, table: &Relation) -> (bool, bool, usize) {
        (self.is_tenants(table), table.has_logins(), self.referrers.get(table.name.as_str()).copied().unwrap_or(0))
    }

    /// `fairid` as `fair_id`. Only a table that it suggests tells such a name from `paid` or `valid`.
    pub fn parted(&self, child: &'a Relation, label: &str) -> Option<String> {
        let word = label.to_lowercase();
        let stem = word.strip_suffix("id").or(word.strip_suffix("ids"))?;
        if stem.len() < SHORTEST_STEM || words::subject(label).is_some() {
            return None;
        }
        let subject = words::of(stem);
        if !self.suggested(child, &subject).is_empty() || self.person(child, &subject).is_some() {
            return Some(format!("{stem}_id"));
        }
        self.by_one_word.get(&subject).map(|table| format!("{}_id", table.bare_name))
    }

    /// The `id` of `users_aud` or `app_historicaluser` as `users_id`, where that is not the row's own.
    pub fn inherited(&self, history: &Relation, place: &Place) -> Option<String> {
        let column = place.column;
        if !place.name.eq_ignore_ascii_case("id") || column.has_default || history.is_unique_on(&[&column.name]) {
            return None;
        }
        let mut name = words::of(&history.bare_name.to_lowercase().replace("historical", ""));
        name.pop_if(|_| words::ends_in(&history.bare_name, &HISTORIES));
        let original = *self.by_one_word.get(&words::of(&name.concat()))?;
        let is_copy = original.oid != history.oid
            && history.foreign_keys.iter().all(|key| key.parent != original.name)
            && original.columns.iter().filter(|own| history.column(&own.name).is_some()).count() > 1;
        is_copy.then(|| format!("{}_id", original.bare_name))
    }

    /// The tables called just that, and the tenant's by any of its names.
    pub fn in_full(&self, child: &Relation, subject: &[String]) -> Vec<&'a Relation> {
        let tenant = self.tenant.iter().filter(|tenant| tenant.table.oid != child.oid && tenant.is_meant_by(subject));
        self.called(child, subject).chain(tenant.map(|tenant| tenant.table)).collect()
    }

    /// Likeliest first: `previous_plan` suggests `previous_plans`, then `plans`, then `billing_plans`.
    pub fn suggested(&self, child: &'a Relation, subject: &[String]) -> Vec<&'a Relation> {
        let endings = || (0..subject.len()).map(|start| &subject[start..]);
        let itself = (subject == ["parent"]).then_some(child);
        let habit = self.by_habit.get(subject).filter(|parents| parents.iter().map(|table| table.oid).all_equal());
        (self.sibling(child, subject).into_iter())
            .chain(self.in_full(child, subject))
            .chain(itself)
            .chain(habit.map(|parents| parents[0]))
            .chain(endings().skip(1).flat_map(|ending| self.in_full(child, ending)))
            .chain(endings().filter_map(|ending| self.prefixed(child, ending)))
            .unique_by(|table| table.oid)
            .collect()
    }

    /// The accounts, for `author` or `created_by`. An `owner` is as often a team, unless it is the tenant's.
    pub fn person(&self, child: &Relation, subject: &[String]) -> Option<&'a Relation> {
        let mut names = PEOPLE.into_iter().chain(self.is_tenants(child).then_some("owner"));
        self.accounts.filter(|_| names.any(|word| subject.ends_with(&words::of(word))))
    }

    fn called(&self, child: &Relation, name: &[String]) -> impl Iterator<Item = &'a Relation> {
        self.by_words.get(name).into_iter().flatten().copied().sorted_by_key(|table| table.schema != child.schema)
    }

    /// In `oauth_tokens`, a `client_id` may be of `oauth_clients` as well as of `clients`. Not so if that table has the
    /// column too, and so only joins `clients` to something; nor for the tenant's column.
    pub fn sibling(&self, child: &Relation, subject: &[String]) -> Option<&'a Relation> {
        let own = words::of(&child.bare_name);
        let names = (1..own.len()).rev().map(|prefix| [&own[..prefix], subject].concat());
        let is_target = |table: &&Relation| {
            let joins = table.columns.iter().any(|column| {
                let is_own_name = column.is_text() && !table.has_foreign_key_on(&column.name);
                words::subject(&column.name).is_some_and(|it| it == subject) && !is_own_name
            });
            table.oid != child.oid && table.schema == child.schema && !joins
        };
        let is_tenants = self.tenant.as_ref().is_some_and(|tenant| tenant.is_meant_by(subject));
        names.filter_map(|name| self.by_words.get(&name)).flatten().copied().find(is_target).filter(|_| !is_tenants)
    }

    /// The only table that ends so, or the one whose prefix is the child's too.
    fn prefixed(&self, child: &Relation, ending: &[String]) -> Option<&'a Relation> {
        let (tables, own) = (self.by_ending.get(ending)?, words::of(&child.bare_name));
        let others = || tables.iter().copied().filter(|table| table.oid != child.oid);
        let is_sibling = |table: &&Relation| {
            let name = words::of(&table.bare_name);
            own.starts_with(&name[..name.len() - ending.len()])
        };
        others().exactly_one().ok().or_else(|| others().filter(is_sibling).exactly_one().ok())
    }
}
