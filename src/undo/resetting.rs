//! Compares a table's rows with others that have their keys, and gives them those values.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::lines::Lines;
use super::statements::{Fitted, Work};
use crate::catalog::{Column, Index};
use crate::db::{Query, query};
use crate::plan::Table;
use crate::sql::{self, Condition};

/// Rows for a table that has a key, as `ob_s`.
pub struct Version<'a> {
    pub table: &'a Table,
    pub rows: String,
    parameters: Parameters<'a>,
}

enum Parameters<'a> {
    None,
    Texts(Vec<String>),
    Lines(&'a Lines<'a>),
}

impl<'a> Version<'a> {
    /// Those that meet `condition`. They are held here, and so outlast a rollback.
    pub fn read(conn: &mut PgConnection, table: &'a Table, condition: &Condition) -> Result<Version<'a>> {
        let select = format!("SELECT ROW({}.*)::text FROM {} WHERE {condition}", table.alias(), table.scan());
        let cast =
            format!("SELECT CAST(ob_text AS {}) AS ob_row FROM unnest($1) ob_text OFFSET 0", table.relation.sql());
        let rows = format!("(SELECT (ob_row).* FROM ({cast}) ob_c)");
        Ok(Version { table, rows, parameters: Parameters::Texts(query(select).column(conn)?) })
    }

    /// The removed rows that it puts back, if they have a key.
    pub fn in_journal(fitted: &Fitted<'a>) -> Option<Version<'a>> {
        let Fitted { lines, table, work, .. } = fitted;
        let Work::Insert(values) = work else { return None };
        let named = values.iter().map(|(column, value)| format!("{value} AS {}", sql::ident(&column.name)));
        let rows = format!("(SELECT {} FROM {} OFFSET 0)", named.format(", "), lines.select(1));
        let has_key = table.key.iter().all(|key| fitted.inserted(key).is_some());
        (has_key && !table.key.is_empty()).then_some(Version { table, rows, parameters: Parameters::Lines(lines) })
    }

    /// A temporary table, which `name` tells from others. It is used again, since each new one would hold locks.
    pub fn empty(conn: &mut PgConnection, table: &'a Table, name: &str) -> Result<Version<'a>> {
        let rows = format!("pg_temp.ob_{name}{}", table.id);
        conn.batch_execute(&format!(
            "CREATE TEMP TABLE IF NOT EXISTS {rows} ON COMMIT DROP AS SELECT * FROM {} WITH NO DATA; TRUNCATE {rows}",
            table.scan()
        ))?;
        Ok(Version { table, rows, parameters: Parameters::None })
    }

    /// Adds the table's rows that meet `condition` to an [`empty`](Self::empty) one. Returns how many.
    pub fn fill(&self, conn: &mut PgConnection, condition: &Condition, bind: impl Fn(String) -> Query) -> Result<u64> {
        self.insert(conn, &format!("SELECT * FROM {} WHERE {condition}", self.table.scan()), bind)
    }

    /// As `fill`, with those columns of other rows.
    pub fn add<'c>(
        &self,
        conn: &mut PgConnection,
        other: &Version,
        columns: impl Iterator<Item = &'c Column>,
    ) -> Result<u64> {
        let names = columns.map(|column| sql::ident(&column.name)).join(", ");
        self.insert(conn, &format!("({names}) SELECT {names} FROM {} ob_s", other.rows), |insert| other.query(insert))
    }

    /// Locks the rows that meet `condition`, and keeps them as they are now.
    pub fn lock(conn: &mut PgConnection, table: &'a Table, name: &str, condition: &Condition) -> Result<Version<'a>> {
        let rows = Version::empty(conn, table, name)?;
        rows.insert(conn, &format!("SELECT * FROM {} WHERE {condition} FOR NO KEY UPDATE", table.scan()), query)?;
        Ok(rows)
    }

    pub fn count(&self, conn: &mut PgConnection) -> Result<u64> {
        self.query(format!("SELECT count(*) FROM {} ob_s", self.rows)).value(conn)
    }

    pub fn columns(&self) -> Vec<&'a Column> {
        self.table.relation.columns.iter().collect()
    }

    /// Locks the same rows in their table, and keeps them as they are now.
    pub fn lock_present(&self, conn: &mut PgConnection, name: &str) -> Result<Version<'a>> {
        let alias = self.table.alias();
        self.keep(conn, name, &format!("SELECT {alias}.* FROM {} FOR NO KEY UPDATE OF {alias}", self.joined()))
    }

    /// A test for those that the table does not have yet. Any unique index tells, since each try draws new serial numbers.
    pub fn note_absent(&self, conn: &mut PgConnection) -> Result<Condition> {
        let is_there = format!("EXISTS (SELECT FROM {} WHERE {})", self.table.scan(), self.is_its());
        let absent = self.keep(conn, "absent", &format!("SELECT * FROM {} ob_s WHERE NOT {is_there}", self.rows))?;
        let is_plain = |index: &&Index| index.unique && index.predicate.is_none() && index.expressions.is_none();
        let indexes = self.table.relation.indexes.iter().filter(is_plain);
        Ok(sql::any_of(indexes.map(|index| absent.has(self.agrees_in(index.columns.iter().flatten())))))
    }

    /// A test for those that it has. `number` tells it from others.
    pub fn note_all(&self, conn: &mut PgConnection, number: usize) -> Result<String> {
        let select = format!("SELECT {}.* FROM {}", self.table.alias(), self.joined());
        Ok(self.keep(conn, &format!("all{number}_"), &select)?.has_row().to_string())
    }

    /// A test for the table's rows that are here.
    pub fn has_row(&self) -> Condition {
        self.has(self.is_its()).into()
    }

    fn has(&self, condition: Condition) -> String {
        format!("EXISTS (SELECT FROM {} ob_s WHERE {condition})", self.rows)
    }

    fn keep(&self, conn: &mut PgConnection, name: &str, select: &str) -> Result<Version<'a>> {
        let kept = Version::empty(conn, self.table, name)?;
        kept.insert(conn, select, |insert| self.query(insert)).map(|_| kept)
    }

    fn insert(&self, conn: &mut PgConnection, select: &str, bind: impl Fn(String) -> Query) -> Result<u64> {
        let count = bind(format!("INSERT INTO {} {select}", self.rows)).execute(conn)?;
        conn.batch_execute(&format!("ANALYZE {}", self.rows))?;
        Ok(count)
    }

    /// Those of `columns` in which some row of the table is not as it is here.
    pub fn differing<'c>(&self, conn: &mut PgConnection, columns: &[&'c Column]) -> Result<Vec<&'c Column>> {
        let tests = columns.iter().map(|column| format!("bool_or({}) IS TRUE", self.differs(column)));
        let select = format!("SELECT ARRAY[{}]::boolean[] FROM {} GROUP BY ()", tests.format(", "), self.joined());
        let found: Vec<bool> = self.query(select).value(conn)?;
        let differing = columns.iter().zip(found).filter(|(column, differs)| *differs && !column.generated);
        Ok(differing.map(|(column, _)| *column).collect())
    }

    /// Returns how many rows it has changed. It names few columns, since triggers go by those.
    pub fn reset(&self, conn: &mut PgConnection, columns: &[&Column]) -> Result<u64> {
        let columns = self.differing(conn, columns)?;
        if columns.is_empty() {
            return Ok(0);
        }
        let set = columns.iter().map(|column| format!("{0} = ob_s.{0}", sql::ident(&column.name))).join(", ");
        self.update(conn, &set, &sql::any_of(columns.iter().map(|column| self.differs(column))))
    }

    /// Updates the same rows in their table.
    pub fn update(&self, conn: &mut PgConnection, set: &str, condition: &Condition) -> Result<u64> {
        let is_wanted = sql::all![self.is_its(), condition];
        self.query(format!("UPDATE {} SET {set} FROM {} ob_s WHERE {is_wanted}", self.table.scan(), self.rows))
            .execute(conn)
    }

    fn query(&self, sql: String) -> Query {
        match &self.parameters {
            Parameters::None => query(sql),
            Parameters::Texts(rows) => query(sql).texts(rows),
            Parameters::Lines(lines) => lines.query(sql),
        }
    }

    fn joined(&self) -> String {
        format!("{} JOIN {} ob_s ON {}", self.table.scan(), self.rows, self.is_its())
    }

    fn is_its(&self) -> Condition {
        self.agrees_in(self.table.key.iter().map(|key| &key.name))
    }

    fn agrees_in<'n>(&self, names: impl Iterator<Item = &'n String>) -> Condition {
        sql::all_of(names.map(|name| format!("{} = ob_s.{}", self.table.column(name), sql::ident(name))))
    }

    /// As text, since not every type can be compared.
    fn differs(&self, column: &Column) -> String {
        let (now, then) = (self.table.column(&column.name), sql::ident(&column.name));
        format!("{now}::text COLLATE \"C\" IS DISTINCT FROM ob_s.{then}::text COLLATE \"C\"")
    }
}
