//! The policy file, as its author wrote it. Nothing here knows the schema.

mod container;
mod edits;
mod expressions;
mod path;
mod read;
mod section;
mod syntax;
pub mod writing;

pub use container::{Container, Piece};
pub use edits::Accepted;
pub use path::JsonPath;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use toml::Spanned;

use crate::diagnostic::Code;
use crate::duration::Retention;

/// The store of a file or container that names none.
pub const DEFAULT_STORE: &str = "default";

/// A name or an SQL expression, with its place in the file.
pub type Text = Spanned<String>;

#[derive(Debug, Clone)]
pub struct Policy {
    pub tenant: Tenant,
    /// One for each table that a `[[rule]]` lists, in the file's order.
    pub rules: Vec<Rule>,
    pub references: Vec<Reference>,
    pub hooks: Vec<Hook>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Tenant {
    /// What `[tenant]` says of the tenant's own row: its table, `keep`, `set`, `files` and so on.
    pub row: Rule,
    pub column: Vec<Text>,
    pub name: Text,
    pub display_name: Text,
    pub system: Option<Text>,
    pub protected: Vec<Text>,
    pub disabled: Option<Disabled>,
    pub containers: Vec<Spanned<Container>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Disabled {
    pub column: Text,
    pub yes: Text,
    pub no: Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Role {
    Customer,
    Staff,
    Session,
    Object,
    Record,
    Owned,
    Follows,
    Part,
    Shared,
    View,
    /// The tenant's own row, which `[tenant]` describes.
    Tenant,
}

impl Role {
    /// Whether the row takes the fate of its `parent`.
    pub fn follows(self) -> bool {
        matches!(self, Role::Follows | Role::Session)
    }

    /// Whether the row is no tenant's, so that a split neither moves nor removes it.
    pub fn is_left_alone(self) -> bool {
        matches!(self, Role::Shared | Role::View)
    }

    /// Whether the row can leave its table, in a split or in a later sweep.
    pub fn can_go(self) -> bool {
        !self.is_left_alone() && self != Role::Customer
    }

    /// Whether the row is anonymised, and swept later.
    pub fn becomes_tombstone(self) -> bool {
        matches!(self, Role::Staff | Role::Tenant)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Rule {
    pub table: Text,
    pub role: Role,
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    pub tenant: Vec<Text>,
    pub files: Vec<Files>,
    pub detach: Vec<Text>,
    pub holds: Vec<Text>,
    pub secret: Vec<Text>,
    /// Columns that are exported although they are named like a secret.
    pub export: Vec<Text>,
    /// Columns that are named like links and are none. It changes only what `check` says.
    #[serde(skip)]
    pub unlinked: Vec<Text>,
    /// The warnings and doubts about this table that its author has accepted.
    #[serde(skip)]
    pub allow: Vec<Code>,
    /// Columns whose references may join one tenant's rows to another's.
    #[serde(skip)]
    pub crosses: Vec<Text>,
    #[serde(skip)]
    pub echoes: Option<Echoes>,
    pub triggers: Vec<Text>,
    pub was: Vec<Text>,
    #[serde(rename = "move")]
    pub moves: Vec<Assignment>,
    pub keep: Vec<Text>,
    pub signature: Vec<Text>,
    pub set: Vec<Assignment>,
    pub through: Vec<Through>,
    pub parent: Vec<Text>,
    pub owner: Vec<Text>,
    pub claimed: Option<Text>,
    pub date: Option<Text>,
    pub retain: Option<Retention>,
    pub from_year_end: bool,
    pub object: Vec<Text>,
    pub signed_by: Vec<Text>,
    pub of: Vec<Spanned<Columns>>,
    pub reason: Option<Text>,
}

/// Whether one of the policy's lists has that name.
pub fn is_listed(list: &[Text], name: &str) -> bool {
    list.iter().any(|listed| listed.get_ref() == name)
}

/// The schema in `schema.*`.
pub fn whole_schema(table: &str) -> Option<&str> {
    table.strip_suffix(".*")
}

impl Rule {
    /// Whether its rows go to the system tenant by their own right, rather than with a parent.
    pub fn can_move(&self) -> bool {
        self.role == Role::Customer || !self.owner.is_empty() || self.claimed.is_some()
    }
}

/// What becomes of the rows that triggers insert into a table while offboard removes or wipes others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Echoes {
    Delete,
    Keep,
}

#[derive(Debug, Clone, Serialize)]
pub struct Assignment {
    pub column: Text,
    pub value: Text,
}

#[derive(Debug, Clone, Serialize)]
pub struct Through {
    pub table: Text,
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Text>,
}

impl Through {
    /// Its SQL over a membership, by key.
    pub fn conditions(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        [("where", &self.filter), ("ended", &self.ended)]
            .into_iter()
            .filter_map(|(key, text)| Some((key, text.as_ref()?)))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Files {
    pub store: String,
    pub key: FileKey,
    /// The column holds URLs, and a key is what follows this in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Text>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileKey {
    Column(Text),
    Expression(Text),
    Prefix(Text),
}

/// `table(column, …)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Columns {
    pub table: String,
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Reference {
    pub from: Spanned<Columns>,
    pub to: Spanned<Columns>,
    #[serde(rename = "where")]
    pub filter: Option<Text>,
}

#[derive(Debug, Clone)]
pub struct Hook {
    pub name: Text,
    pub when: When,
    pub query: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, VariantNames, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum When {
    Before,
    After,
    /// Once the split can no longer be undone.
    Final,
    /// After an undo, or a cancellation that follows a `before` hook.
    Undone,
}

impl Policy {
    /// The tenant's own rule, and then the others.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        std::iter::once(&self.tenant.row).chain(&self.rules)
    }
}
