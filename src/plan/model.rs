//! Tables, rules and links: the policy joined to the catalog.

use std::ops::Range;

use itertools::Itertools;

use super::fields::Field;
use super::wipe::Wipe;
use crate::catalog::{Action, Column, Family, Relation};
use crate::diagnostic::Code;
use crate::policy::{self, Role, is_listed};
use crate::sql::{self, Condition};

pub type TableId = usize;
pub type LinkId = usize;

pub const TENANT_TABLE: TableId = 0;

#[derive(Debug, Clone)]
pub struct Table {
    pub id: TableId,
    pub relation: Relation,
    /// Empty when nothing identifies a row but its place.
    pub key: Vec<Column>,
    /// Today's name, then former ones.
    pub names: Vec<String>,
    pub rules: Vec<Rule>,
    pub fields: Vec<Field>,
    pub outgoing: Vec<LinkId>,
    pub incoming: Vec<LinkId>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    /// Its place among its table's rules.
    pub index: usize,
    pub spec: policy::Rule,
    /// True for the rows that take this rule.
    pub condition: Condition,
    /// The row's own way to its tenant. The first link that is set decides.
    pub tenant: Vec<LinkId>,
    /// Its `parent` or its `object`. The first link that is set decides.
    pub parents: Vec<LinkId>,
    pub owners: Vec<LinkId>,
    pub signers: Vec<LinkId>,
    /// For a part, the links from its owners.
    pub of: Vec<LinkId>,
    pub through: Vec<Membership>,
    pub detaches: Vec<Detach>,
    pub wipes: Vec<Wipe>,
    pub signature: Vec<Wipe>,
    /// The policy calls it `customer`, although an [erasure](super::erasure) takes it for `staff`.
    pub is_customer: bool,
}

/// A link to staff from a table that says where they work. The conditions are on a row of that table.
#[derive(Debug, Clone)]
pub struct Membership {
    pub link: LinkId,
    /// It makes its person the tenant's staff.
    pub is_staffs: Condition,
    /// It no longer keeps its person's account.
    pub has_ended: Condition,
}

/// A link that is nulled when its target goes.
#[derive(Debug, Clone)]
pub struct Detach {
    pub link: LinkId,
    pub columns: Vec<String>,
    /// Named by the policy, rather than implied by ON DELETE SET NULL.
    pub listed: bool,
}

/// A foreign key, or a reference that only the policy declares.
#[derive(Debug, Clone)]
pub struct Link {
    pub id: LinkId,
    /// The constraint's name, or `table(columns)`.
    pub name: String,
    pub child: TableId,
    pub parent: TableId,
    /// Some may be [fields](super::fields), so a statement names them by `Table::column`.
    pub columns: Vec<Column>,
    /// For each, the table's column that it is or lies in.
    pub holders: Vec<String>,
    pub targets: Vec<Column>,
    /// A condition on the child.
    pub filter: Option<String>,
    pub written_filter: Option<policy::Text>,
    pub on_delete: Action,
    pub on_update: Action,
    /// Whether it is a foreign key, on any partition.
    pub is_constraint: bool,
    /// Whether the database checks it for every row.
    pub enforced: bool,
    /// Whether a row can point at one that does not exist.
    pub can_dangle: bool,
    /// The columns that its `ON DELETE SET NULL (…)` names, if it names any.
    pub nulled: Vec<String>,
    /// Whether its one column holds a tenant's key.
    pub names_tenant: bool,
}

impl Table {
    pub fn name(&self) -> &str {
        &self.relation.name
    }

    /// For FROM, UPDATE and DELETE.
    pub fn scan(&self) -> String {
        self.relation.scan()
    }

    /// Where the policy first names it. It must have a rule.
    pub fn span(&self) -> Range<usize> {
        self.rules[0].span()
    }

    /// What it is called in a statement.
    pub fn alias(&self) -> String {
        sql::ident(&self.relation.bare_name)
    }

    pub fn column(&self, name: &str) -> String {
        match self.field(name) {
            Some(field) => field.value(&self.column(&field.holder.name)),
            None => sql::qualified(&self.relation.bare_name, name),
        }
    }

    /// Names a column of this table, in the form that [`Link::joins`] takes.
    pub fn columns(&self) -> impl Fn(&Column) -> String {
        |column| self.column(&column.name)
    }

    pub fn has(&self, role: Role) -> bool {
        self.rules.iter().any(|rule| rule.role() == role)
    }

    /// Whether one of its rules accepts that warning or doubt.
    pub fn allows(&self, code: Code) -> bool {
        self.rules.iter().any(|rule| rule.spec.allow.contains(&code))
    }

    /// Whether one of its rules says that `link` may lead to another tenant.
    pub fn crosses(&self, link: &Link) -> bool {
        self.rules.iter().flat_map(|rule| &rule.spec.crosses).any(|name| link.has_column(name.get_ref()))
    }

    /// Why the column is kept out of exports and listings, if it is. What one rule calls secret is so in every row.
    pub fn why_secret(&self, column: &Column) -> Option<&'static str> {
        if self.rules.iter().any(|rule| is_listed(&rule.spec.secret, &column.name)) {
            return Some("secret");
        }
        let is_exported = self.rules.iter().any(|rule| is_listed(&rule.spec.export, &column.name));
        let mut sources = column.made_from.iter().filter_map(|name| self.relation.column(name));
        match () {
            () if is_exported => None,
            () if column.is_named_like_a_secret() => Some("named like a secret"),
            () => sources.any(|source| self.why_secret(source).is_some()).then_some("made from a secret"),
        }
    }

    /// Whether one of its rules says that the column is neither a link nor a file's key.
    pub fn is_unlinked(&self, column: &str) -> bool {
        self.rules.iter().any(|rule| is_listed(&rule.spec.unlinked, column))
    }

    pub fn is_left_alone(&self) -> bool {
        self.rules.iter().all(|rule| rule.role().is_left_alone())
    }

    pub fn loses_rows(&self) -> bool {
        self.rules.iter().any(|rule| rule.role().can_go())
    }

    pub fn has_tombstones(&self) -> bool {
        self.rules.iter().any(|rule| rule.role().becomes_tombstone())
    }

    /// True for a `column` that holds one of its names.
    pub fn is_named_by(&self, column: &str) -> String {
        format!("{column} IN ({})", self.names.iter().map(|name| sql::literal(name)).join(", "))
    }

    /// True for the rows under any of the rules that `wanted` picks.
    pub fn under(&self, wanted: impl Fn(&Rule) -> bool) -> Condition {
        if self.is_fully_ruled() && self.rules.iter().all(&wanted) {
            return Condition::Always;
        }
        sql::any_of(self.rules.iter().filter(|rule| wanted(rule)).map(|rule| rule.condition.clone()))
    }

    /// Whether every row takes some rule.
    pub fn is_fully_ruled(&self) -> bool {
        self.rules.iter().any(|rule| rule.spec.filter.is_none())
    }
}

impl Rule {
    pub fn role(&self) -> Role {
        self.spec.role
    }

    /// Where the policy names its table.
    pub fn span(&self) -> Range<usize> {
        self.spec.table.span()
    }

    /// Its `where`, by which what is stored refers to it.
    pub fn filter_text(&self) -> &str {
        self.spec.filter.as_ref().map_or("", |text| text.get_ref())
    }

    pub fn detach(&self, link: &Link) -> Option<&Detach> {
        self.detaches.iter().find(|detach| detach.link == link.id)
    }

    /// Whether anonymising a row lets go of `link`.
    pub fn wipes_link(&self, link: &Link) -> bool {
        self.wipes.iter().any(|wipe| link.has_column(&wipe.column))
    }

    /// Whether `move` points `link` somewhere else.
    pub fn repoints(&self, link: &Link) -> bool {
        self.spec.moves.iter().any(|assignment| link.has_column(assignment.column.get_ref()))
    }
}

impl Link {
    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name) || self.holders.iter().any(|holder| holder == name)
    }

    /// Whether one of its columns is a field.
    pub fn is_in_json(&self) -> bool {
        self.columns.iter().zip(&self.holders).any(|(column, holder)| column.name != *holder)
    }

    pub fn has_target(&self, name: &str) -> bool {
        self.targets.iter().any(|column| column.name == name)
    }

    /// Whether it points at `key`, by columns whose text is always the same as the key's.
    pub fn spells(&self, key: &[Column]) -> bool {
        let is_alike = |(column, target): (&Column, &Column)| {
            column.family == target.family && matches!(column.family, Family::Integer | Family::Uuid)
        };
        self.targets == key && self.columns.iter().zip(key).all(is_alike)
    }

    /// Whether the database refuses to delete a row that it points at.
    pub fn refuses(&self) -> bool {
        self.enforced && self.on_delete == Action::Refuse
    }

    pub fn filter(&self) -> Condition {
        sql::all![self.filter.clone()]
    }

    /// True for a row of `child` that uses this link.
    pub fn is_set(&self, child: &Table) -> Condition {
        if self.is_list() {
            return sql::all![format!("cardinality({}) > 0", child.column(&self.columns[0].name)), self.filter()];
        }
        let nullable = self.columns.iter().filter(|column| !column.not_null);
        sql::all![
            nullable.map(|column| format!("{} IS NOT NULL", child.column(&column.name))).collect_vec(),
            self.filter()
        ]
    }

    /// The join condition, without the filter, given how each side names its columns.
    pub fn joins(&self, child: impl Fn(&Column) -> String, parent: impl Fn(&Column) -> String) -> Condition {
        if self.is_list() {
            let (list, target) = (child(&self.columns[0]), parent(&self.targets[0]));
            let element = self.columns[0].element();
            return match element.compares_with(&self.targets[0]) || element.is_number() && self.targets[0].is_number() {
                true => format!("{target} = ANY ({list})").into(),
                false if element.may_be_in_capitals(&self.targets[0]) => {
                    format!("{} && {list}::text[]", in_either_case(&target)).into()
                }
                false => format!("{target}::text = ANY ({list}::text[])").into(),
            };
        }
        let equals = |(column, target): (&Column, &Column)| {
            // A foreign key proves that the one type converts to the other.
            let (own, other) = match self.is_constraint && column.cast_to_meet(target).is_none() {
                true => {
                    let cast = format!("{}::{}{}", child(column), target.base_type, column.collate_to_meet(target));
                    (cast, parent(target))
                }
                false => Link::compared((column, target), &child, &parent),
            };
            // The first can be hashed, and the second can use the column's index.
            let by_index = column
                .may_be_in_capitals(target)
                .then(|| format!("{}::text = ANY ({})", child(column), in_either_case(&parent(target))));
            sql::all![format!("{own} = {other}"), by_index]
        };
        sql::all_of(self.columns.iter().zip(&self.targets).map(equals))
    }

    /// One column and its target, in forms between which `=` works.
    pub fn compared(
        (column, target): (&Column, &Column),
        child: impl Fn(&Column) -> String,
        parent: impl Fn(&Column) -> String,
    ) -> (String, String) {
        let (own, other) = match column.cast_to_meet(target) {
            Some(cast) => (child(column) + cast, parent(target)),
            None => (
                column.spelt_as_key(target, child(column)) + "::text",
                target.spelt_as(column, parent(target)) + "::text",
            ),
        };
        (own + &column.collate_to_meet(target), other)
    }
}

pub(super) fn in_either_case(uuid: &str) -> String {
    format!("ARRAY[{uuid}::text, upper({uuid}::text)]")
}

/// A key as one text: the value itself, or `(a,b)` for several columns.
pub fn key_text(columns: &[Column], name: impl Fn(&Column) -> String) -> String {
    let row = if columns.len() > 1 { "ROW" } else { "" };
    format!("{row}({})::text", columns.iter().map(name).join(", "))
}
