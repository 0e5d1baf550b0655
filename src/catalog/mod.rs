//! The application's schema, as PostgreSQL describes it.

mod equality;
mod filed;
mod heirs;
mod keys;
mod names;
mod reads;
pub mod words;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use diesel::PgConnection;
pub use equality::Collation;
pub use filed::{FiledKey, KeyColumn};
pub use names::{UPLOADS, says_file, says_secret};
pub use reads::{Readings, Reads};
use serde::{Deserialize, Serialize};

use crate::db::{SchemaChanged, query};
use crate::policy::Policy;
use crate::sql;

const STAMP: &str = include_str!("stamp.sql");

#[derive(Debug, Clone)]
pub struct Catalog {
    /// By name. A partition is not listed: its keys, indexes and triggers count for its root.
    pub relations: Vec<Relation>,
    /// What the policy's SQL reads, after `load_for`.
    pub readings: Arc<Readings>,
    /// Whether `offboard.entries` can be read. `check` and `init` also run before `migrate`.
    pub has_entries: bool,
    /// After `load_for`.
    pub filed_keys: Vec<FiledKey>,
    /// Taken before `relations`, so that it misses no change to them.
    stamp: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Relation {
    pub oid: i64,
    /// As the policy spells it: `schema.table` outside `public`.
    pub name: String,
    pub schema: String,
    pub bare_name: String,
    pub kind: Kind,
    /// The tables after its INHERITS.
    pub inherits: Vec<String>,
    /// One of its partitions that is a foreign table.
    pub foreign_partition: Option<String>,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    pub delete_triggers: Vec<String>,
    /// On DELETE or on UPDATE.
    pub triggers: Vec<String>,
    /// The bare names, in lower case, of the tables that those update, as far as their functions' text tells.
    updated_by_triggers: Vec<String>,
    /// One of them is a constraint trigger that can wait for the commit.
    pub has_deferred_triggers: bool,
    pub rewrites: Vec<Rewrite>,
}

/// What CREATE RULE makes.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Rewrite {
    pub name: String,
    pub event: Event,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Event {
    #[serde(rename = "2")]
    Update,
    #[serde(rename = "3")]
    Insert,
    #[serde(rename = "4")]
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Kind {
    #[serde(rename = "r")]
    Table,
    #[serde(rename = "p")]
    Partitioned,
    #[serde(rename = "f")]
    Foreign,
    #[serde(rename = "m")]
    MaterializedView,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Column {
    pub name: String,
    pub number: i16,
    /// As declared, with its length or its domain.
    pub declared_type: String,
    /// Under any domain, and without a length: a cast to it never cuts a value.
    pub base_type: String,
    pub family: Family,
    pub max_length: Option<u32>,
    /// `None` for the database's own.
    pub collation: Option<Collation>,
    /// No row has NULL in it.
    pub not_null: bool,
    /// NULL cannot be written to it. Under `NOT NULL … NOT VALID`, older rows may have one all the same.
    pub required: bool,
    pub generated: bool,
    /// The columns that it is generated from.
    pub made_from: Vec<String>,
    pub has_default: bool,
    /// Its default, if that is a constant text, array or document, and not empty.
    pub default_sql: Option<String>,
    /// Under a CHECK, its own or its domain's.
    pub checked: bool,
    /// Under a CHECK that a NULL might fail.
    pub null_checked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    Text,
    Citext,
    Integer,
    Uuid,
    Boolean,
    Timestamp,
    Date,
    Json,
    Array,
    Bytes,
    Enum,
    Other,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Index {
    pub name: String,
    /// In order, with `None` for an expression.
    pub columns: Vec<Option<String>>,
    /// The text of its expressions.
    pub expressions: Option<String>,
    /// The columns that it holds, those inside expressions included.
    pub uses: Vec<String>,
    pub primary: bool,
    pub unique: bool,
    /// Whether two NULLs can collide in it: by NULLS NOT DISTINCT, or since an expression makes a value of them.
    pub minds_null: bool,
    pub predicate: Option<String>,
    /// False when it is on a partition alone.
    pub on_root: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: String,
    pub targets: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    /// False when only some partitions have it, or the server does not enforce it.
    pub enforced: bool,
    /// False while it is NOT VALID, when older rows may dangle.
    pub validated: bool,
    /// Its last column is a PERIOD, which matches by overlap.
    pub is_temporal: bool,
    /// The columns that `ON DELETE SET NULL (…)` names, if it names any.
    pub nulled: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Action {
    #[serde(rename = "a", alias = "r")]
    Refuse,
    #[serde(rename = "c")]
    Cascade,
    #[serde(rename = "n")]
    SetNull,
    #[serde(rename = "d")]
    SetDefault,
}

impl Catalog {
    pub fn load(conn: &mut PgConnection) -> Result<Catalog> {
        let stamp = query(STAMP).value(conn).context("cannot read the schema")?;
        let relations: Vec<Relation> =
            query(include_str!("relations.sql")).load(conn).context("cannot read the schema")?;
        let has_entries: bool = query(
            "SELECT CASE WHEN has_schema_privilege(to_regnamespace('offboard'), 'USAGE') \
             THEN has_table_privilege(to_regclass('offboard.entries'), 'SELECT') END IS TRUE",
        )
        .value(conn)?;
        Ok(Catalog { relations, readings: Arc::default(), has_entries, filed_keys: Vec::new(), stamp })
    }

    /// With what the SQL of `policy` reads, as a plan needs it.
    pub fn load_for(conn: &mut PgConnection, policy: &Policy, lock_timeout: Duration) -> Result<Catalog> {
        let catalog = Catalog::load(conn)?;
        let filed_keys =
            if catalog.has_entries { query(include_str!("filed_keys.sql")).rows(conn)? } else { Vec::new() };
        Ok(Catalog { readings: Readings::load(conn, &catalog, policy, lock_timeout)?, filed_keys, ..catalog })
    }

    /// Fails if the schema is no longer this one. A transaction asks before it commits: its locks keep
    /// later migrations out, but one may have added a column or a cascade before it took them.
    pub fn require_current(&self, conn: &mut PgConnection) -> Result<()> {
        let is_same =
            query(STAMP).value::<String>(conn)? == self.stamp || Catalog::load(conn)?.relations == self.relations;
        if is_same { Ok(()) } else { Err(SchemaChanged.into()) }
    }

    /// Each foreign key, with the table that has it.
    pub fn foreign_keys(&self) -> impl Iterator<Item = (&Relation, &ForeignKey)> {
        self.tables().flat_map(|table| table.foreign_keys.iter().map(move |key| (table, key)))
    }

    /// The relations whose rows a split can remove.
    pub fn tables(&self) -> impl Iterator<Item = &Relation> + Clone {
        self.relations.iter().filter(|relation| relation.is_table())
    }

    pub fn relation(&self, name: &str) -> Option<&Relation> {
        self.relations.binary_search_by(|relation| relation.name.as_str().cmp(name)).ok().map(|at| &self.relations[at])
    }
}

impl Relation {
    pub fn has_trigger_that_updates(&self, other: &Relation) -> bool {
        self.updated_by_triggers.contains(&other.bare_name.to_lowercase())
    }

    /// As opposed to a foreign table or a materialized view.
    pub fn is_table(&self) -> bool {
        matches!(self.kind, Kind::Table | Kind::Partitioned)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that identify a row: the primary key, or else a unique index without NULLs.
    pub fn key(&self) -> Option<Vec<&Column>> {
        let whole = self.indexes.iter().filter(|index| index.unique && index.on_root && index.predicate.is_none());
        whole.clone().filter(|index| index.primary).chain(whole).find_map(|index| {
            index.columns.iter().map(|name| self.column(name.as_ref()?).filter(|column| column.not_null)).collect()
        })
    }

    /// The unique indexes that `column` is part of.
    pub fn unique_indexes(&self, column: &str) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(move |index| index.unique && index.uses.iter().any(|name| name == column))
    }

    /// Its quoted name, with its schema.
    pub fn sql(&self) -> String {
        sql::qualified(&self.schema, &self.bare_name)
    }

    /// For FROM, UPDATE and DELETE. A table that inherits from it is a relation of its own, hence ONLY.
    pub fn scan(&self) -> String {
        let only = if self.kind == Kind::Table { "ONLY " } else { "" };
        format!("{only}{}", self.sql())
    }
}

impl Column {
    /// One with no constraint, that no table has.
    pub fn plain(name: &str, base_type: &str, family: Family) -> Column {
        Column {
            name: name.to_owned(),
            number: 0,
            declared_type: base_type.to_owned(),
            base_type: base_type.to_owned(),
            family,
            max_length: None,
            collation: None,
            not_null: false,
            required: false,
            generated: false,
            made_from: Vec::new(),
            has_default: false,
            default_sql: None,
            checked: false,
            null_checked: false,
        }
    }

    /// One element of an array column.
    pub fn element(&self) -> Column {
        let base_type = self.base_type.trim_end_matches("[]");
        let family = match base_type {
            "smallint" | "integer" | "bigint" => Family::Integer,
            "text" | "character varying" | "bpchar" => Family::Text,
            "uuid" => Family::Uuid,
            _ => Family::Other,
        };
        Column::plain(&self.name, base_type, family)
    }

    pub fn can_hold_json(&self) -> bool {
        matches!(self.family, Family::Json | Family::Text)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.family, Family::Text | Family::Citext)
    }

    pub fn is_number(&self) -> bool {
        self.family == Family::Integer || self.base_type == "numeric"
    }
}
