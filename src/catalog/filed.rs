//! The key that a table had when offboard filed some of its rows, and where its columns are today.

use serde::{Deserialize, Serialize};

use super::{Column, Family, Relation};

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct FiledKey {
    pub table_name: String,
    pub columns: Vec<KeyColumn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyColumn {
    pub name: String,
    pub family: Family,
    /// Its table's oid and its number there, which outlive a rename but not a dump.
    place: (i64, i16),
}

impl FiledKey {
    pub fn describe(relation: &Relation, key: &[Column]) -> Vec<KeyColumn> {
        let filed =
            |it: &Column| KeyColumn { name: it.name.clone(), family: it.family, place: (relation.oid, it.number) };
        key.iter().map(filed).collect()
    }

    /// Each of its columns, as a column of today with the family of then. `None` if one is gone.
    pub fn today(&self, relation: &Relation) -> Option<Vec<Column>> {
        self.columns.iter().map(|then| Some(Column { family: then.family, ..then.today(relation)?.clone() })).collect()
    }

    /// Whether the same text names the same row under `key`, as it does after a rename or with a wider integer.
    pub fn fits(&self, relation: &Relation, key: &[Column]) -> bool {
        self.today(relation).is_some_and(|columns| columns == key)
    }
}

impl KeyColumn {
    fn today<'r>(&self, relation: &'r Relation) -> Option<&'r Column> {
        let ((oid, number), named) = (self.place, relation.column(&self.name));
        // A dump that is loaded into a new server can give a table its old oid, but closes the gaps of dropped columns.
        let is_same_table = oid == relation.oid && named.is_none_or(|column| column.number >= number);
        relation.columns.iter().find(|column| is_same_table && column.number == number).or(named)
    }
}
