//! Looks sampled values up in another table, with one step down an index for each.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use uuid::Uuid;

use super::Sample;
use crate::catalog::{Column, Family, Index, Relation};
use crate::tenants::departed::Scope;
use crate::{db, sql};

/// A value for each column of a look-up.
pub type Tuple<'v> = Vec<&'v str>;

pub struct Lookup<'a> {
    pub table: &'a Relation,
    pub columns: Vec<&'a Column>,
    /// What is read in place of the table, with the columns under their own names. It may use the tenants' parameters.
    pub rows: Option<String>,
    /// What to tell of the row that is found.
    pub select: String,
}

impl<'a> Lookup<'a> {
    /// Only whether there is such a row.
    pub fn of(table: &'a Relation, columns: &[&'a Column]) -> Lookup<'a> {
        Lookup { table, columns: columns.to_vec(), rows: None, select: "''".to_owned() }
    }

    /// A unique index on the one column that is partial or in lower case, as an address's often is.
    fn narrow_index(&self) -> Option<&Index> {
        let [column] = self.columns[..] else { return None };
        let fits = |index: &&Index| {
            index.columns.len() == 1 && index.expressions.as_ref().is_none_or(|text| text.starts_with("lower("))
        };
        let is_needed = self.rows.is_none() && !self.table.is_indexed_by(&self.columns);
        self.table.unique_indexes(&column.name).find(fits).filter(|_| is_needed)
    }

    fn statement(&self) -> String {
        let index = self.narrow_index();
        let tests = self.columns.iter().enumerate().map(|(at, column)| {
            let (name, value) = (sql::ident(&column.name), format!("(ob_v ->> {at})"));
            match column.family {
                _ if index.is_some_and(|index| index.expressions.is_some()) => {
                    format!("lower({name}) = lower({value})")
                }
                Family::Integer => format!("{name} = {value}::bigint"),
                Family::Enum | Family::Json | Family::Array => format!("{name}::text = {value}"),
                _ => format!("{name} = {value}::{}", column.base_type),
            }
        });
        let tests = tests.chain(index.and_then(|index| index.predicate.clone())).join(" AND ");
        let rows = self.rows.as_ref().map_or_else(|| self.table.scan(), |rows| format!("({rows}) ob_s"));
        format!(
            "SELECT json_build_array(ob_n - 1, ob_found) FROM jsonb_array_elements($5) WITH ORDINALITY ob_given(ob_v, ob_n), \
             LATERAL (SELECT ({})::text AS ob_found FROM {rows} WHERE {tests} LIMIT 1) ob_row WHERE ob_found IS NOT NULL",
            self.select
        )
    }
}

impl Sample<'_> {
    /// What is found for each of the `tuples` that has a row. `None` if there is no telling, or none without a scan.
    pub fn look_up<'v>(
        &self,
        lookup: &Lookup,
        tuples: impl IntoIterator<Item = Tuple<'v>>,
    ) -> Result<Option<HashMap<Tuple<'v>, String>>> {
        let rows = self.of(lookup.table);
        if !rows.is_whole && !lookup.table.is_indexed_by(&lookup.columns) && lookup.narrow_index().is_none() {
            return Ok(None);
        }
        let fits = |tuple: &Tuple| tuple.iter().zip(&lookup.columns).all(|(value, column)| can_hold(column, value));
        let tuples: Vec<Tuple> = tuples.into_iter().filter(fits).unique().collect();
        if tuples.is_empty() || (rows.is_whole && rows.count == 0) {
            return Ok(Some(HashMap::new()));
        }
        let query = Scope::among(Vec::new(), &[], false).query(&lookup.statement()).json(json!(tuples));
        let found =
            self.ask(lookup.table, |conn| query.about("look up sampled values").column::<(usize, String)>(conn))?;
        Ok(found.map(|found| found.into_iter().map(|(at, told)| (tuples[at].clone(), told)).collect()))
    }

    /// `None` unless the column has whole numbers, and an index or a small table.
    pub fn highest(&self, table: &Relation, column: &Column) -> Result<Option<i64>> {
        if column.family != Family::Integer || !(self.of(table).is_whole || table.is_indexed_by(&[column])) {
            return Ok(None);
        }
        let select = format!(
            "SELECT ob_n::bigint FROM (SELECT max({}) FROM {}) ob_last (ob_n) WHERE ob_n IS NOT NULL",
            sql::ident(&column.name),
            table.scan()
        );
        Ok(self
            .ask(table, |conn| db::query(select).about("find the highest key").column(conn))?
            .and_then(|mut all| all.pop()))
    }
}

/// Whether the cast would pass. The callers pair a column of any other type only with one of its own.
fn can_hold(column: &Column, value: &str) -> bool {
    match column.family {
        Family::Integer => value.parse::<i64>().is_ok(),
        Family::Uuid => value.len() == 36 && Uuid::try_parse(value).is_ok(),
        _ if column.is_number() => value.parse::<f64>().is_ok() && !value.contains(char::is_alphabetic),
        _ => !value.contains('\0'),
    }
}
