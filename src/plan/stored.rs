//! Matches the shape that blocked rows were stored in to their table as it is today.

use itertools::Itertools;

use super::Plan;
use super::model::{Table, key_text};
use super::shape::{Shape, ShapeColumn, ShapeReference};
use crate::catalog::{Column, Family, FiledKey};
use crate::sql;

pub struct Stored<'a> {
    /// Its id in `offboard.shapes`.
    pub id: i64,
    /// The table's name at the time.
    pub name: String,
    pub shape: Shape,
    /// `None` if the table has been dropped.
    pub table: Option<&'a Table>,
    /// For each stored column, what it is today; `None` if it has been dropped.
    pub columns: Vec<Option<&'a Column>>,
}

impl<'a> Stored<'a> {
    pub fn new(plan: Option<&'a Plan>, id: i64, name: String, shape: Shape) -> Stored<'a> {
        let table = plan.and_then(|plan| plan.table(&name));
        let is_same_table = table.is_some_and(|table| table.relation.oid == shape.oid && !has_closed_up(table, &shape));
        let today = |stored: &ShapeColumn| {
            let relation = &table?.relation;
            // A number outlives a rename, but not a dump. A name outlives a change of type by drop and add.
            let by_number = |stored: &ShapeColumn| {
                relation.columns.iter().find(|column| is_same_table && column.number == stored.number)
            };
            let is_unclaimed = |column: &&Column| !shape.columns.iter().any(|other| by_number(other) == Some(column));
            by_number(stored).or_else(|| relation.column(&stored.name).filter(is_unclaimed))
        };
        let columns: Vec<Option<&Column>> = shape.columns.iter().map(today).collect();
        Stored { id, name, shape, table, columns }
    }

    /// Its shape, in which whatever an export would leave out today is secret too.
    pub fn as_shown(&self) -> Shape {
        let mut shape = self.shape.clone();
        for (column, today) in shape.columns.iter_mut().zip(&self.columns) {
            column.secret |= self.table.zip(*today).is_some_and(|(table, today)| table.why_secret(today).is_some());
        }
        shape
    }

    /// The table's name today, or its last one.
    pub fn table_name(&self) -> &str {
        self.table.map_or(&self.name, Table::name)
    }

    /// The place in `fields`, from 1, of the column that was stored as `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.shape.columns.iter().position(|column| column.name == name).map(|at| at + 1)
    }

    /// Today's column for the one that was stored as `name`.
    pub fn column(&self, name: &str) -> Option<&'a Column> {
        match self.position(name) {
            Some(position) => self.columns[position - 1],
            None => Some(&self.table?.field(name)?.column),
        }
    }

    /// The stored columns that the table no longer has.
    pub fn dropped(&self) -> impl Iterator<Item = &ShapeColumn> {
        self.shape.columns.iter().zip(&self.columns).filter(|(_, today)| today.is_none()).map(|(stored, _)| stored)
    }

    /// Each stored column that a migration may have copied to a new one, with the likeliest: it is gone, or has given
    /// up its name. Left unasked, the new one would stay empty.
    pub fn replaced(&self) -> impl Iterator<Item = (&ShapeColumn, &'a Column)> {
        self.shape.columns.iter().zip(&self.columns).filter(|(then, _)| !then.secret).filter_map(|(then, today)| {
            let heirs = self.added().filter(|new| !new.generated && (today.is_none() || new.name == then.name));
            // Flags and times are added often, and seldom take another kind of value.
            let heirs = heirs.filter(|new| match new.family {
                Family::Boolean => then.declared_type == "boolean",
                Family::Timestamp | Family::Date => {
                    ["time", "date"].iter().any(|kind| then.declared_type.starts_with(kind))
                }
                _ => true,
            });
            Some((then, heirs.min_by_key(|new| new.declared_type != then.declared_type)?))
        })
    }

    /// The table's columns that were not stored.
    pub fn added(&self) -> impl Iterator<Item = &'a Column> {
        self.table
            .into_iter()
            .flat_map(|table| &table.relation.columns)
            .filter(|column| !self.columns.contains(&Some(column)))
    }
}

/// A dump that is loaded into a new server can give a table its old oid, but closes the gaps of dropped columns.
fn has_closed_up(table: &Table, shape: &Shape) -> bool {
    let today = |then: &ShapeColumn| table.relation.column(&then.name).map(|column| column.number);
    // Two columns that have swapped their names leave no gap.
    let is_swap = |now: i16| shape.columns.iter().any(|other| other.number == now && today(other) > Some(now));
    shape.columns.iter().any(|then| today(then).is_some_and(|now| now < then.number && !is_swap(now)))
}

impl Table {
    /// True when the block `ob_b` waits for the table's row. As text, since the key's type may have changed.
    pub fn is_awaited(&self) -> String {
        let (is_its, key) = (self.is_named_by("ob_b.object_table"), key_text(&self.key, self.columns()));
        format!("ob_b.awaits_object AND {is_its} AND ob_b.object_key = {key} COLLATE \"C\"")
    }

    /// True for the row whose key, as a block spells it, is the SQL `text`. `None` for a table without a key.
    pub fn has_key(&self, text: &str) -> Option<String> {
        match self.key.as_slice() {
            [] => None,
            [column] if matches!(column.family, Family::Integer | Family::Uuid | Family::Text | Family::Citext) => {
                Some(format!("{} = ({text} COLLATE \"default\")::{}", self.column(&column.name), column.base_type))
            }
            key => Some(format!("{} = {text} COLLATE \"C\"", key_text(key, self.columns()))),
        }
    }
}

impl Plan {
    /// The tables whose tombstones, entries or needs are filed under a key that they no longer have.
    pub fn changed_keys(&self) -> impl Iterator<Item = (&Table, &FiledKey)> {
        let filed = self.catalog.filed_keys.iter().filter_map(|filed| Some((self.table(&filed.table_name)?, filed)));
        filed.filter(|(table, filed)| {
            !(table.rules.is_empty()
                || table.key.is_empty()
                || filed.columns.is_empty()
                || filed.fits(&table.relation, &table.key))
        })
    }

    /// Selects the key and the signature, as text, of each person whose key is in the JSON list of lists `$1`.
    /// `None` if the policy cannot say what their signature is.
    pub fn select_signatures(&self, reference: &ShapeReference) -> Option<String> {
        let people = self.table(&reference.table).filter(|people| !people.rules.is_empty())?;
        let named: Option<Vec<&Column>> = reference.targets.iter().map(|name| people.relation.column(name)).collect();
        // A renamed target is most likely the key.
        let targets: Vec<&Column> =
            named.or_else(|| (people.key.len() == reference.targets.len()).then(|| people.key.iter().collect()))?;
        let signature: Vec<&Column> = people
            .rules
            .iter()
            .flat_map(|rule| &rule.spec.signature)
            .map(|name| people.relation.column(name.get_ref()))
            .collect::<Option<_>>()?;
        let shown = targets.iter().copied().chain(signature).map(|column| &column.name).unique();
        let is_named = targets
            .iter()
            .enumerate()
            .map(|(at, target)| format!("{} = (ob_key ->> {at})::{}", people.column(&target.name), target.base_type));
        Some(format!(
            "SELECT {} FROM {} JOIN jsonb_array_elements($1) ob_key ON {} ORDER BY 1",
            shown.map(|name| format!("{}::text AS {}", people.column(name), sql::ident(name))).join(", "),
            people.scan(),
            sql::all_of(is_named),
        ))
    }
}
