//! A tenant's marks: what a search looks for once it has left. They are hashes, so none can be shown.

pub mod choice;
mod files;
pub mod print;
pub mod stored;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use self::print::Print;
use crate::plan::{Plan, is_person};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Marks {
    pub tenant: String,
    pub sets: Vec<Set>,
}

/// The marks of one kind from one column.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Set {
    pub table: String,
    pub column: String,
    pub kind: Kind,
    pub prints: Vec<Print>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The tenant's own.
    Name,
    Key,
    Address,
    Value,
    /// The end of a file's path. It counts only in a store, and only if no remaining row has it too.
    File,
}

impl Marks {
    /// Those that a request shows in any case: the tenant's key and its names.
    pub fn of_request(plan: &Plan, key: &str, name: &str, display_name: &str) -> Marks {
        let (table, columns) = (plan.tenant_table().name(), &plan.policy.tenant);
        let mut marks = Marks { tenant: key.to_owned(), sets: Vec::new() };
        if is_person(key) {
            return marks;
        }
        marks.add(table, &plan.tenant_key().name, Kind::Key, choice::of_key(key));
        marks.add(table, columns.name.get_ref(), Kind::Name, choice::of_name(name));
        marks.add(table, columns.display_name.get_ref(), Kind::Name, choice::of_name(display_name));
        marks
    }

    pub fn add(&mut self, table: &str, column: &str, kind: Kind, prints: impl IntoIterator<Item = Print>) {
        let prints: Vec<Print> = prints.into_iter().collect();
        if !prints.is_empty() {
            self.sets.push(Set { table: table.to_owned(), column: column.to_owned(), kind, prints });
        }
    }

    /// Leaves each value to the first column that has it. Two tables' plain keys are equal only by chance.
    pub fn without_repeats(mut self) -> Marks {
        let mut seen = HashSet::new();
        for Set { table, prints, .. } in &mut self.sets {
            prints.retain(|print| seen.insert((*print, print.is_plain().then(|| table.clone()))));
        }
        self.sets.retain(|set| !set.prints.is_empty());
        self
    }

    pub fn count(&self) -> usize {
        self.sets.iter().map(|set| set.prints.len()).sum()
    }
}
