//! Where the rows that move go: to the system tenant, or to a successor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Plan, Table};
use crate::sql;

/// As the request names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Successor {
    pub id: String,
    pub name: String,
}

impl Plan {
    /// The same plan for a departure with that successor, which must have been verified.
    pub fn towards(self: &Arc<Plan>, successor: Option<Successor>) -> Arc<Plan> {
        if self.successor == successor { self.clone() } else { Arc::new(Plan { successor, ..Plan::clone(self) }) }
    }

    /// The key of the tenant that receives what moves, or NULL, in the key's type.
    pub fn destination_key(&self) -> String {
        let key = |successor: &Successor| format!("{}::{}", sql::literal(&successor.id), self.tenant_key().base_type);
        self.successor.as_ref().map_or_else(|| self.system_key(), key)
    }

    pub fn destination_in_words(&self) -> &'static str {
        if self.successor.is_some() { "the successor" } else { "the system tenant" }
    }

    /// A table whose rows `move` points at the system tenant or at its rows, and so at no successor's.
    pub fn bound_to_system_tenant(&self) -> Option<&Table> {
        let mut movers = self
            .rules()
            .filter(|(_, rule)| self.links_of(&rule.lineage()).any(|link| self.points_elsewhere(rule, link)));
        movers.next().map(|(table, _)| table)
    }
}
