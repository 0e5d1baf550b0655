//! Rows as one array for each column, and how statements take them as parameters.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use diesel::sql_types::{self, BigInt, Binary, Nullable, Text};
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::db::array::Array;
use crate::split::statement::Statement;
use crate::tenants::departed::Scope;

/// The column that says which rows must not be parted.
pub const UNIT: &str = "ob_unit";
/// Those before it are the sets of tenants.
const FIRST_PARAMETER: usize = 5;

/// The daemon carries the arrays, and never looks inside.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rows {
    pub count: u64,
    columns: BTreeMap<String, Values>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Values {
    sql_type: String,
    /// `None` if all are NULL.
    array: Option<Array>,
}

/// A row of [`Rows::aggregate`].
#[derive(QueryableByName)]
pub struct Packed {
    #[diesel(sql_type = Text)]
    about: String,
    #[diesel(sql_type = BigInt)]
    count: i64,
    #[diesel(sql_type = sql_types::Array<Nullable<Binary>>)]
    arrays: Vec<Option<Vec<u8>>>,
}

/// A column to be packed.
pub struct Field {
    pub name: String,
    pub sql_type: String,
    /// `None` if it is sure to be NULL, which spares aggregating it.
    value: Option<String>,
}

impl Field {
    pub fn unless(self, is_null: bool) -> Field {
        Field { value: self.value.filter(|_| !is_null), ..self }
    }
}

pub fn field(name: impl Into<String>, sql_type: &str, value: impl Into<String>) -> Field {
    Field { name: name.into(), sql_type: sql_type.to_owned(), value: Some(value.into()) }
}

/// An array of arrays would be flattened, so those travel as text.
fn carried_as(sql_type: &str) -> &str {
    if sql_type.ends_with(']') { "text" } else { sql_type }
}

impl Packed {
    pub fn open<T: DeserializeOwned>(self, fields: &[Field]) -> Result<(T, Rows)> {
        let arrays = self.arrays.into_iter().map(|bytes| bytes.map(ByteBuf::from).map(Array::from));
        Ok((serde_json::from_str(&self.about)?, Rows::new(self.count as u64, fields, arrays)))
    }
}

impl Rows {
    fn new(count: u64, fields: &[Field], arrays: impl Iterator<Item = Option<Array>>) -> Rows {
        let column =
            |(field, array): (&Field, _)| (field.name.clone(), Values { sql_type: field.sql_type.clone(), array });
        Rows { count, columns: fields.iter().zip(arrays).map(column).collect() }
    }

    /// A select list that packs a group's rows, and says something `about` them.
    pub fn aggregate(about: &str, fields: &[Field]) -> String {
        let array = |Field { sql_type, value, .. }: &Field| {
            value.as_ref().map_or("NULL".to_owned(), |value| {
                let element = Array::element_for(sql_type);
                format!("CASE WHEN count({value}) > 0 THEN array_send(array_agg(({value})::{element})) END")
            })
        };
        format!(
            "to_json({about})::text AS about, count(*) AS count, ARRAY[{}]::bytea[] AS arrays",
            fields.iter().map(array).format(", ")
        )
    }

    /// No rows, for showing the statements that would take them. Each array differs, so each gets its own parameter.
    pub fn blank(fields: &[Field]) -> Rows {
        Rows::new(0, fields, fields.iter().map(|field| Some([field.name.clone()].into_iter().collect())))
    }

    /// Whether any row has a value in that column.
    pub fn has(&self, name: &str) -> bool {
        self.columns.get(name).is_some_and(|values| values.array.is_some())
    }

    pub fn clear(&mut self, name: &str) {
        self.columns.entry(name.to_owned()).and_modify(|values| values.array = None);
    }

    /// Takes out the rows of `units`.
    pub fn split_off(&mut self, conn: &mut PgConnection, scope: &Scope, units: &[i64]) -> Result<Rows> {
        self.take_if(conn, scope, |binder| {
            format!("{UNIT} IN (SELECT unnest({}))", binder.array(units.iter().map(i64::to_string).collect(), "bigint"))
        })
    }

    /// Takes out the rows `ob_w` that meet a condition.
    pub fn take_if(
        &mut self,
        conn: &mut PgConnection,
        scope: &Scope,
        condition: impl FnOnce(&Binder) -> String,
    ) -> Result<Rows> {
        let fields = self.columns.iter().map(|(name, values)| field(name, &values.sql_type, name)).collect_vec();
        let binder = Binder::default();
        let sql = format!(
            "SELECT {} FROM (SELECT *, {} AS ob_is_taken FROM ({}) ob_w) ob_w GROUP BY ob_is_taken",
            Rows::aggregate("ob_is_taken", &fields),
            condition(&binder),
            binder.select(self, self.columns.keys()),
        );
        let parts: Vec<Packed> =
            binder.statement("set spared rows apart", sql).send(conn, scope, |query, conn| query.all(conn))?;
        let mut parts: BTreeMap<bool, _> = parts.into_iter().map(|part| part.open(&fields)).try_collect()?;
        *self = parts.remove(&false).unwrap_or_default();
        Ok(parts.remove(&true).unwrap_or_default())
    }
}

/// Collects the parameters of one statement.
#[derive(Default)]
pub struct Binder {
    arrays: RefCell<Vec<Array>>,
    shows_size: bool,
}

impl Binder {
    /// By default the planner takes the rows for few, and so looks each up by index rather than reading a whole
    /// table for every chunk. Where no index is sure to serve, it must know better.
    pub fn showing_size(shows_size: bool) -> Binder {
        Binder { shows_size, ..Binder::default() }
    }

    /// A query for those columns of `rows`.
    pub fn select<S: AsRef<str>>(&self, rows: &Rows, names: impl IntoIterator<Item = S>) -> String {
        let (mut selected, mut arrays, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
        for name in names.into_iter().map(|name| name.as_ref().to_owned()).unique() {
            let sql_type = &rows.columns[&name].sql_type;
            let array = self.column(rows, &name);
            selected.push(format!("{}::{sql_type} AS {name}", if array.is_some() { &name } else { "NULL" }));
            aliases.extend(array.is_some().then_some(name));
            arrays.extend(array);
        }
        let from = if arrays.is_empty() {
            "(SELECT WHERE false) ob_u".to_owned()
        } else {
            format!("unnest({}) ob_u({})", arrays.join(", "), aliases.join(", "))
        };
        format!("SELECT {} FROM {from}", selected.join(", "))
    }

    /// One column as an array, if it has any value.
    pub fn column(&self, rows: &Rows, name: &str) -> Option<String> {
        let values = &rows.columns[name];
        Some(self.array(values.array.clone()?, carried_as(&values.sql_type)))
    }

    fn array(&self, array: Array, element: &str) -> String {
        let mut arrays = self.arrays.borrow_mut();
        let at = arrays.iter().position(|known| *known == array).unwrap_or_else(|| {
            arrays.push(array);
            arrays.len() - 1
        });
        let array = format!("${}::{element}[]", FIRST_PARAMETER + at);
        if self.shows_size { array } else { format!("(SELECT {array})::{element}[]") }
    }

    /// The number of a parameter that is bound after all the arrays.
    pub fn next_parameter(&self) -> usize {
        FIRST_PARAMETER + self.arrays.borrow().len()
    }

    pub fn into_arrays(self) -> Vec<Array> {
        self.arrays.into_inner()
    }

    pub fn statement(&self, purpose: impl Into<String>, sql: String) -> Statement {
        Statement::new(purpose, sql).taking(self.arrays.take())
    }
}
