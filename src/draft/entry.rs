//! What the draft says of one table, and the groups that it sorts tables into.

use std::collections::{BTreeMap, HashMap};

use super::links::Link;
use crate::catalog::Relation;
use crate::diagnostic::Remedy;
use crate::policy::writing::{one_or_list, quoted};

/// By the table's oid.
pub type Entries<'a> = HashMap<i64, Entry<'a>>;

/// In the order of the draft. The rows of those from `Unknown` on are left alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Tenant,
    People,
    Sessions,
    Customers,
    Retained,
    Owned,
    Follows,
    Parts,
    Unknown,
    Catalogues,
    Unconnected,
    Frameworks,
    Views,
}

impl Group {
    /// Whether a row that points at one of these is likely to be the same tenant's.
    pub fn passes_on_its_tenant(self) -> bool {
        self < Group::Unknown && !matches!(self, Group::People | Group::Parts)
    }
}

pub struct Entry<'a> {
    pub table: &'a Relation,
    pub group: Group,
    pub body: Body,
    /// The links under its `tenant` or `parent`. The first that is set decides.
    pub ways: Vec<Link<'a>>,
    /// The links to the person whose a row is when it has none of those.
    pub persons: Vec<Link<'a>>,
    /// The conditions under which its first way points into a catalogue, and so at no tenant.
    pub dead_ends: Vec<&'a str>,
    /// The references that its rule needs, beyond the links that were found.
    pub references: Vec<String>,
    /// The policy has a rule for it already.
    pub is_known: bool,
}

/// All of a rule but its table, so that tables with equal bodies can share one.
#[derive(Default, Clone, PartialEq, Eq, Hash)]
pub struct Body {
    /// Each value as TOML.
    pub keys: Vec<(&'static str, String)>,
    pub lists: BTreeMap<&'static str, Vec<String>>,
    pub notes: Vec<String>,
    pub questions: Vec<String>,
}

impl<'a> Entry<'a> {
    pub fn new(table: &'a Relation, group: Group) -> Entry<'a> {
        let (body, ways, persons, dead_ends, references) = Default::default();
        Entry { table, group, body, ways, persons, dead_ends, references, is_known: false }
    }

    pub fn known(table: &'a Relation, group: Group) -> Entry<'a> {
        Entry { is_known: true, ..Entry::new(table, group) }
    }

    pub fn by(self, ways: &[&Link<'a>]) -> Entry<'a> {
        Entry { ways: ways.iter().copied().cloned().collect(), ..self }
    }

    pub fn follows(&self) -> bool {
        matches!(self.group, Group::Follows | Group::Sessions)
    }

    /// Whether its rows have their tenant by links of their own, and not as people or sessions have.
    pub fn can_take_ways(&self) -> bool {
        !self.is_known && !self.ways.is_empty() && !matches!(self.group, Group::People | Group::Sessions)
    }

    /// The sampled rows in which the column of `way` points at nothing, where the next way can decide instead.
    pub fn lost_rows(&self, way: &Link) -> Vec<usize> {
        let alike = self.ways.iter().filter(|other| self.follows() && other.column() == way.column());
        let found = alike.filter_map(|other| other.found).filter(|found| found.can_be_tested());
        let is_lost = |row: &usize| !found.clone().any(|found| found.rows.contains(row));
        found.clone().flat_map(|found| &found.dangling).copied().filter(is_lost).collect()
    }

    /// Whether no way after this one would ever be asked.
    pub fn ends_with(&self, way: &Link) -> bool {
        way.is_required() && self.lost_rows(way).is_empty()
    }

    pub fn with_role(table: &'a Relation, group: Group, role: &str) -> Entry<'a> {
        let mut entry = Entry::new(table, group);
        entry.name("role", &[role]);
        entry
    }

    pub fn has(&self, key: &str) -> bool {
        self.body.lists.contains_key(key) || self.body.keys.iter().any(|(name, _)| *name == key)
    }

    pub fn set(&mut self, key: &'static str, toml: String) {
        self.body.keys.push((key, toml));
    }

    /// Sets a key that takes one name or several.
    pub fn name(&mut self, key: &'static str, names: &[&str]) {
        self.set(key, one_or_list(names));
    }

    /// Adds to a key that is a list.
    pub fn add(&mut self, key: &'static str, name: &str) {
        self.add_toml(key, quoted(name));
    }

    pub fn add_toml(&mut self, key: &'static str, item: String) {
        let list = self.body.lists.entry(key).or_default();
        if !list.contains(&item) {
            list.push(item);
        }
    }

    pub fn note(&mut self, comment: impl Into<String>) {
        self.body.notes.push(comment.into());
    }

    pub fn ask(&mut self, question: impl Into<String>) {
        let question = question.into();
        if !self.body.questions.contains(&question) {
            self.body.questions.push(question);
        }
    }

    /// Asks whether the `first` link is the one to believe, if it has `rivals`.
    pub fn ask_about_rivals(&mut self, first: &str, rivals: &[&str]) {
        if !rivals.is_empty() {
            self.ask(format!("Does {first} say whose a row is, and not {}?", rivals.join(" or ")));
        }
    }

    /// Follows the compiler's advice, and asks about it if personal data could stay.
    pub fn take(&mut self, remedy: &Remedy) {
        if remedy.key == "keep" && !self.has("keep") {
            self.ask("May the columns under `keep`, which cannot be wiped, stay?");
        }
        self.add(remedy.key, &remedy.column);
    }
}
