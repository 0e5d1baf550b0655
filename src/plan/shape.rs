//! What the vault keeps about a table, so that its blocked rows make sense after years of migrations.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::model::{Link, Rule, Table};
use super::retention::Dating;
use crate::catalog::Column;
use crate::policy::{Role, is_listed};

/// Stored in `offboard.shapes`, so a new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shape {
    /// While the table still has this oid, a column's number tells a rename from a drop.
    pub oid: i64,
    pub role: Role,
    /// In the order of a blocked row's fields.
    pub columns: Vec<ShapeColumn>,
    pub key: Vec<String>,
    pub references: Vec<ShapeReference>,
    /// The table's `files` entries whose files the rows' blocks have on record.
    #[serde(default)]
    pub files: Vec<String>,
    /// What the rows' blocks have been dated under.
    #[serde(default)]
    pub dating: Dating,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShapeColumn {
    pub name: String,
    pub number: i16,
    #[serde(rename = "type")]
    pub declared_type: String,
    /// Stored as NULL, whatever it was.
    pub secret: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShapeReference {
    pub columns: Vec<String>,
    pub table: String,
    pub targets: Vec<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// The columns to null if its target is gone. Empty when the row needs its target.
    pub detach: Vec<String>,
    /// Whether it is the row's own way to its tenant.
    pub tenant: bool,
    pub signs: bool,
}

impl Plan {
    pub fn shape(&self, table: &Table, rule: &Rule) -> Shape {
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect();
        let column = |column: &Column| ShapeColumn {
            name: column.name.clone(),
            number: column.number,
            declared_type: column.declared_type.clone(),
            secret: is_listed(&rule.spec.secret, &column.name),
        };
        let reference = |link: &Link| ShapeReference {
            columns: names(&link.columns),
            table: self.tables[link.parent].name().to_owned(),
            targets: names(&link.targets),
            filter: link.filter.clone(),
            detach: rule.detach(link).map(|detach| detach.columns.clone()).unwrap_or_default(),
            tenant: rule.tenant.contains(&link.id),
            signs: rule.signers.contains(&link.id),
        };
        Shape {
            oid: table.relation.oid,
            role: rule.role(),
            columns: table.relation.columns.iter().map(column).collect(),
            key: names(&table.key),
            references: self.links_of(&table.outgoing).map(reference).collect(),
            files: table.file_sources().map(|source| source.name()).collect(),
            dating: self.dating(table),
        }
    }
}
