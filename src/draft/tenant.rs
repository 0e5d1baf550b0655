//! Picks the tenant's table, and describes it.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::entry::{Entry, Group};
use super::links::{Link, Schema};
use super::people;
use super::tense::Tense;
use crate::catalog::{Column, Family, Relation, words};
use crate::evidence::discovery::TenantNames;
use crate::policy::writing::quoted;
use crate::spelling;

/// What tenants, and the divisions within one, are commonly called.
const NAMES: [&str; 19] = [
    "tenant",
    "organization",
    "organisation",
    "org",
    "account",
    "workspace",
    "company",
    "team",
    "project",
    "store",
    "shop",
    "site",
    "school",
    "clinic",
    "organizer",
    "organiser",
    "business",
    "merchant",
    "agency",
];
/// How many links to another table a link to a table so named outweighs.
const NAME_WEIGHT: usize = 3;

pub struct Tenant<'a> {
    pub table: &'a Relation,
    /// How other tables name their tenant.
    pub spellings: Vec<&'a str>,
}

pub fn is_named_like_one(table: &Relation) -> bool {
    words::ends_in(&table.bare_name, &NAMES)
}

/// The name of the tenant's table, and when it is a guess, those of the next likeliest.
pub fn choose(schema: &Schema, named: Option<&str>) -> Result<(String, Vec<String>)> {
    if let Some(name) = named {
        return Ok((find(schema, name)?.name.clone(), Vec::new()));
    }
    let ranked = ranked(schema);
    let table =
        outermost(schema, ranked.first().context("no table looks like the tenant's; name it with --tenant-table")?);
    let rivals = ranked.iter().filter(|rival| rival.oid != table.oid).take(2).map(|rival| rival.name.clone());
    Ok((table.name.clone(), rivals.collect()))
}

pub fn names(table: &Relation) -> TenantNames<'_> {
    TenantNames { table, columns: Vec::new() }
}

impl<'a> Tenant<'a> {
    pub fn new(schema: &Schema<'a>, table: &'a Relation) -> Tenant<'a> {
        let holds_key = |link: &Link| {
            let is_key = link.found.is_none_or(|found| found.holds_key_of(table));
            // Every table has an `id`.
            link.child.oid != table.oid && link.is_plain() && is_key && link.column() != "id"
        };
        let means_tenant =
            |column: &str| words::subject(column).is_some_and(|subject| names(table).is_meant_by(&subject));
        // A spelling counts in every table that has it, so it must mean the tenant in each.
        let means_another = |column: &str| {
            let mut links = schema.tables().flat_map(|child| schema.from(child));
            links.any(|link| link.column() == column && link.parent.oid != table.oid)
        };
        let uses = schema
            .to(table)
            .iter()
            .filter(|link| holds_key(link) && link.tense == Tense::Plain)
            .map(Link::column)
            .counts();
        let uses = uses.into_iter().filter(|(column, _)| !is_disproved(schema, table, column));
        let by_use = uses.sorted_by_key(|(column, uses)| (Reverse(*uses), !means_tenant(column), *column));
        let spellings = by_use
            .enumerate()
            .filter(|(rank, (column, _))| means_tenant(column) || (*rank == 0 && !means_another(column)))
            .map(|(_, (column, _))| column);
        let mut spellings = spellings.collect_vec();
        // The policy needs one, even where every link to the tenant says when it held.
        let dated = schema.to(table).iter().filter(|link| holds_key(link)).min_by_key(|link| link.tense);
        spellings.extend(dated.filter(|_| spellings.is_empty()).map(Link::column));
        Tenant { table, spellings }
    }

    /// Whether `link` is a table's tenant column, under one of the usual spellings.
    pub fn is_named_by(&self, link: &Link) -> bool {
        link.parent.oid == self.table.oid && self.spellings.contains(&link.column())
    }

    pub fn entry(&self, rivals: &[String]) -> Entry<'a> {
        let texts = || self.table.columns.iter().filter(|column| column.is_text());
        let called = |names: &[&str]| {
            names.iter().find_map(|name| texts().find(|column| words::of(&column.name) == words::of(name)))
        };
        let shown = called(&["display_name", "name", "title"])
            .or_else(|| texts().find(|column| words::ends_in(&column.name, &["name"])));
        let key = self.table.key().unwrap_or_default()[0];
        let name = called(&["slug", "subdomain", "handle", "code", "url", "domain", "name"]).or(shown).unwrap_or(key);

        let mut entry = Entry::new(self.table, Group::Tenant);
        entry.name("column", if self.spellings.is_empty() { &["tenant_id"] } else { &self.spellings });
        entry.name("name", &[&name.name]);
        entry.name("display_name", &[&shown.unwrap_or(name).name]);
        if let Some((column, (yes, no))) = self.table.columns.iter().find_map(|column| Some((column, flag(column)?))) {
            entry.set("disabled", format!("{{ column = {}, yes = \"{yes}\", no = \"{no}\" }}", quoted(&column.name)));
        }
        entry.note("system = \"KEY\"                 # the tenant that takes in whatever moves");
        entry.note("protected = [\"KEY\"]            # tenants that can never be asked to leave");
        entry.note("containers = [\"tenants/{id}\"]  # folders of the store that hold one tenant's files");
        entry.ask(match rivals {
            [] => "Is each row of this table one tenant?".to_owned(),
            rivals => format!("Is this the tenant, and not {}? If not, pass --tenant-table.", rivals.join(" or ")),
        });
        entry
    }
}

/// Whether most tables that have values in `column` hold no keys of `tenants` there. One empty table must not outvote them.
fn is_disproved(schema: &Schema, tenants: &Relation, column: &str) -> bool {
    let has_values = |table: &&Relation| {
        table.oid != tenants.oid
            && schema.discovery.sample.of(table).field(column).is_some_and(|it| !it.cells.is_empty())
    };
    let is_link = |table: &&Relation| schema.from(table).iter().any(|link| link.column() == column);
    let (links, others): (Vec<_>, Vec<_>) = schema.tables().filter(has_values).partition(is_link);
    others.len() > links.len()
}

fn find<'a>(schema: &Schema<'a>, name: &str) -> Result<&'a Relation> {
    let wanted = name.strip_prefix("public.").unwrap_or(name);
    let table = schema.tables().find(|table| table.name == wanted).with_context(|| {
        let names = schema.tables().map(|table| table.name.as_str());
        format!(
            "there is no table `{name}`; {}",
            spelling::suggest(name, names, "outside `public`, write schema.table")
        )
    })?;
    ensure!(has_plain_key(table), "`{name}` has no one-column primary key, so a request could not name a tenant");
    Ok(table)
}

fn has_plain_key(table: &Relation) -> bool {
    table.key().is_some_and(|key| key.len() == 1)
}

/// The tables that others point at, likeliest first.
fn ranked<'a>(schema: &Schema<'a>) -> Vec<&'a Relation> {
    let score = |table: &Relation| {
        let children = schema
            .to(table)
            .iter()
            .filter(|link| link.is_plain())
            .map(|link| link.child.oid)
            .filter(|child| *child != table.oid);
        children.unique().count() * if is_named_like_one(table) { NAME_WEIGHT } else { 1 }
    };
    // Where each tenant is one person, its own table has the password.
    let is_people = |table: &Relation| table.is_named_like_people() && people::holds_accounts(schema, table);
    let candidates = schema.tables().filter(|table| has_plain_key(table) && !is_people(table));
    candidates.filter(|table| score(table) > 0).sorted_by_cached_key(|table| Reverse(score(table))).collect()
}

/// Most tables may point at a team, yet it is the team's organisation that leaves.
fn outermost<'a>(schema: &Schema<'a>, table: &'a Relation) -> &'a Relation {
    let outer = |table: &&'a Relation| {
        let parents = schema.from(table).iter().filter(|link| link.is_required()).map(|link| link.parent);
        parents
            .filter(|parent| !people::holds_accounts(schema, parent))
            .find(|parent| is_named_like_one(parent) && has_plain_key(parent))
    };
    std::iter::successors(Some(table), outer).take(NAMES.len()).last().unwrap_or(table)
}

/// The values that disable and enable a tenant, if `column` looks like its switch.
fn flag(column: &Column) -> Option<(&'static str, &'static str)> {
    let name = words::of(&column.name);
    let is = |state: &str| ["{}", "is_{}", "{}_at"].iter().any(|form| words::of(&form.replace("{}", state)) == name);
    let is_off = ["disabled", "suspended", "deactivated"].into_iter().any(is);
    match column.family {
        Family::Boolean if is_off => Some(("true", "false")),
        Family::Boolean if is("active") || is("enabled") => Some(("false", "true")),
        Family::Timestamp if is_off && !column.not_null => Some(("now()", "NULL")),
        _ => None,
    }
}
