//! Compares a table's rows with others that have their keys, and gives them those values.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::lines::Lines;
use super::statements::{Fitted, Work};
use crate::catalog::{Column, Index};
use crate::db::{Query, query};
use crate::plan::{Plan, Table};
use crate::sql::{self, Condition};

/// Rows for a table that has a key, as `ob_s`.
pub struct Version<'a> {
    pub table: &'a Table,
    rows: String,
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
    pub fn in_journal(Fitted { lines, table, work, .. }: &Fitted<'a>) -> Option<Version<'a>> {
        let Work::Insert(values) = work else { return None };
        let named = values.iter().map(|(column, value)| format!("{value} AS {}", sql::ident(&column.name)));
        let rows = format!("(SELECT {} FROM {} OFFSET 0)", named.format(", "), lines.select(1));
        let has_key = table.key.iter().all(|key| values.iter().any(|(column, _)| *column == key));
        (has_key && !table.key.is_empty()).then_some(Version { table, rows, parameters: Parameters::Lines(lines) })
    }

    /// The rows of `table` that the removed ones refer to, or that refer to the same rows.
    pub fn near(plan: &Plan, table: &'a Table, fitted: &Fitted<'a>) -> Option<Version<'a>> {
        let (Work::Insert(values), lines) = (&fitted.work, fitted.lines) else { return None };
        let tests = plan.links_of(&fitted.table.outgoing).filter(|link| !link.is_list()).flat_map(|link| {
            let alike =
                plan.links_of(&table.outgoing).filter(|its| its.parent == link.parent && its.targets == link.targets);
            let ends = alike
                .filter(|its| !its.is_list())
                .map(|its| &its.columns)
                .chain((link.parent == table.id).then_some(&link.targets));
            ends.filter_map(|end| {
                let value = |column| Some(format!("{}::text", values.iter().find(|(own, _)| *own == column)?.1));
                let theirs = link.columns.iter().map(value).collect::<Option<Vec<_>>>()?.join(", ");
                let its = end.iter().map(|column| format!("{}::text", table.column(&column.name))).join(", ");
                Some(format!("({its}) IN (SELECT {theirs} FROM {})", lines.select(1)))
            })
        });
        let is_near = sql::any_of(tests);
        let rows = format!("(SELECT * FROM {} WHERE {is_near})", table.scan());
        (!is_near.is_never()).then_some(Version { table, rows, parameters: Parameters::Lines(lines) })
    }

    pub fn columns(&self) -> Vec<&'a Column> {
        self.table.relation.columns.iter().collect()
    }

    /// Locks the same rows in their table, and keeps them as they are now.
    pub fn lock_present(&self, conn: &mut PgConnection) -> Result<Version<'a>> {
        let alias = self.table.alias();
        self.keep(conn, "present", &format!("SELECT {alias}.* FROM {} FOR NO KEY UPDATE OF {alias}", self.joined()))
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
        Ok(self.keep(conn, &format!("all{number}_"), &select)?.has(self.is_its()))
    }

    fn has(&self, condition: Condition) -> String {
        format!("EXISTS (SELECT FROM {} ob_s WHERE {condition})", self.rows)
    }

    fn keep(&self, conn: &mut PgConnection, name: &str, select: &str) -> Result<Version<'a>> {
        let (table, rows) = (self.table, format!("pg_temp.ob_{name}{}", self.table.id));
        conn.batch_execute(&format!(
            "DROP TABLE IF EXISTS {rows}; CREATE TEMP TABLE {rows} ON COMMIT DROP AS SELECT * FROM {} WITH NO DATA",
            table.scan()
        ))?;
        self.query(format!("INSERT INTO {rows} {select}")).execute(conn)?;
        conn.batch_execute(&format!("ANALYZE {rows}"))?;
        Ok(Version { table, rows, parameters: Parameters::None })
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
