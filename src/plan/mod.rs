//! The policy joined to the catalog. Nothing here has a connection or a clock.
//!
//! `resolve` makes tables, rules and links of the two, and `lints` finds what is wrong with them. The rest is SQL for
//! what every job asks of them, such as whose a row is.
//!
//! Two conventions hold in every statement. An application table goes by its own bare name, so
//! the policy's expressions work as written; all else is named `ob_…`. And the tenants are
//! parameters: see [`Tenants`].

mod containers;
mod destination;
pub mod entries;
mod erasure;
pub mod fields;
pub mod files;
pub mod graph;
mod inference;
mod lints;
mod lists;
pub mod model;
mod moving;
pub mod needs;
mod probes;
mod reads;
mod removed;
mod resolve;
mod retention;
mod shape;
mod signatures;
mod stored;
pub mod tenancy;
mod tenant_row;
pub mod tombstones;
pub mod wipe;
pub mod work;

pub use destination::Successor;
pub use erasure::{Person, Subject, is_person};
pub use files::{CREATE_FILE_LIST, FileSource};
pub use lints::Answered;
pub use model::{Link, LinkId, Membership, Rule, Table, TableId};
pub use moving::Mover;
pub use needs::OUTLAST_NEEDERS;
pub use probes::{Probe, probes};
pub use removed::IS_STILL_BLOCKED;
pub use retention::Retention;
pub use shape::{Shape, ShapeColumn, ShapeReference};
pub use signatures::{LateWrites, Unsigning};
pub use stored::Stored;
pub use tenancy::Tenants;
pub use tombstones::{REFUSED_BY_BLOCK, REFUSED_BY_TRIGGER, Sweep};

use crate::catalog::{Catalog, Column};
use crate::diagnostic::Diagnostic;
use crate::policy::{Policy, is_listed};

#[derive(Debug, Clone)]
pub struct Plan {
    pub policy: Policy,
    pub catalog: Catalog,
    /// Every table and materialized view, the tenant's first.
    pub tables: Vec<Table>,
    pub links: Vec<Link>,
    /// Receives what moves, in place of the system tenant.
    pub successor: Option<Successor>,
    pub subject: Subject,
}

/// As much of the plan as can be made, with its errors. Only one that has none may remove rows.
pub fn draft(policy: &Policy, catalog: &Catalog) -> (Option<Plan>, Vec<Diagnostic>) {
    draft_as(policy, catalog, Subject::Tenants)
}

fn draft_as(policy: &Policy, catalog: &Catalog, subject: Subject) -> (Option<Plan>, Vec<Diagnostic>) {
    let mut errors = Vec::new();
    let plan = resolve::plan(policy, catalog, subject, &mut errors);
    errors.extend(plan.iter().flat_map(lints::errors));
    (plan, errors)
}

impl Plan {
    pub fn tenant_table(&self) -> &Table {
        &self.tables[model::TENANT_TABLE]
    }

    pub fn tenant_key(&self) -> &Column {
        &self.tenant_table().key[0]
    }

    /// Whether `[tenant]` lists it among the names by which tables refer to their tenant.
    pub fn is_tenant_column(&self, name: &str) -> bool {
        is_listed(&self.policy.tenant.column, name)
    }

    /// The table of that name, today's or a former one.
    pub fn table(&self, name: &str) -> Option<&Table> {
        let mut tables = self.tables.iter();
        tables
            .clone()
            .find(|table| table.name() == name)
            .or_else(|| tables.find(|table| table.names.iter().any(|was| was == name)))
    }

    /// Every rule, with its table.
    pub fn rules(&self) -> impl Iterator<Item = (&Table, &Rule)> + Clone {
        self.tables.iter().flat_map(|table| table.rules.iter().map(move |rule| (table, rule)))
    }

    /// What is allowed but deserves a look.
    pub fn warnings(&self, answered: &Answered) -> Vec<Diagnostic> {
        lints::warnings(self, answered)
    }

    pub fn links_of<'a>(&'a self, ids: &'a [LinkId]) -> impl Iterator<Item = &'a Link> + Clone {
        ids.iter().map(|id| &self.links[*id])
    }
}
