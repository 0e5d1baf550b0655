//! Compares a table's rows with others that have their keys, and gives them those values.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::leeway::is_number;
use super::lines::Lines;
use super::statements::{Fitted, Work, as_text};
use crate::catalog::{Column, Family, Index};
use crate::db::{Query, query};
use crate::plan::Table;
use crate::sql::{self, Condition};

/// Rows for a table, as `ob_s`.
#[derive(Clone)]
pub struct Version<'a> {
    pub table: &'a Table,
    pub rows: String,
    parameters: Parameters<'a>,
}

#[derive(Clone)]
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

    /// As `fill`, with the rows that are [`in_journal`](Self::in_journal).
    pub fn add(&self, conn: &mut PgConnection, fitted: &Fitted) -> Result<u64> {
        let (Work::Insert(values), Some(other)) = (&fitted.work, Version::in_journal(fitted)) else { return Ok(0) };
        let names = values.iter().map(|(column, _)| sql::ident(&column.name)).join(", ");
        self.insert(conn, &format!("({names}) SELECT {names} FROM {} ob_s", other.rows), |insert| other.query(insert))
    }

    /// As `fill`, and locks them.
    pub fn add_locked(&self, conn: &mut PgConnection, condition: &Condition) -> Result<u64> {
        self.insert(conn, &format!("SELECT * FROM {} WHERE {condition} FOR NO KEY UPDATE", self.table.scan()), query)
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
        let absent = self.absent(conn, "absent", None)?;
        let is_plain = |index: &&Index| index.unique && index.predicate.is_none() && index.expressions.is_none();
        let indexes = self.table.relation.indexes.iter().filter(is_plain);
        Ok(sql::any_of(indexes.map(|index| absent.has(self.agrees_in(index.columns.iter().flatten())))))
    }

    /// Those that the table lacks. One is left out if `others` have it, but for what defaults draw anew.
    pub fn absent(&self, conn: &mut PgConnection, name: &str, others: Option<&Version>) -> Result<Version<'a>> {
        let lacks = |rows: &str, is_it: Condition| {
            format!("NOT EXISTS (SELECT FROM {rows} {} WHERE {is_it})", self.table.alias())
        };
        let given = self.columns().into_iter().filter(|column| !column.has_default).collect_vec();
        let among = others.into_iter().flat_map(|others| {
            let alike = (!given.is_empty()).then(|| lacks(&others.rows, self.is_alike("ob_s", &given)));
            alike.into_iter().chain([lacks(&others.rows, self.is_its())])
        });
        let is_there = format!("EXISTS (SELECT FROM {} WHERE {})", self.table.scan(), self.is_its());
        self.keep(
            conn,
            name,
            &format!(
                "SELECT * FROM {} ob_s WHERE {}",
                self.rows,
                sql::all![format!("NOT {is_there}"), sql::all_of(among)]
            ),
        )
    }

    /// Inserts them into their table. Returns how many.
    pub fn put_back(&self, conn: &mut PgConnection) -> Result<u64> {
        let names = self.columns().iter().filter(|it| !it.generated).map(|it| sql::ident(&it.name)).join(", ");
        let (table, rows) = (self.table.relation.sql(), &self.rows);
        self.query(format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {rows} ob_s"))
            .execute(conn)
    }

    /// Whether one of them could be either of two rows of the table.
    pub fn is_ambiguous(&self, conn: &mut PgConnection) -> Result<bool> {
        let pairs = self.query(format!("SELECT count(*) FROM {}", self.joined()));
        Ok(self.table.key.is_empty() && pairs.value::<u64>(conn)? > self.count(conn)?)
    }

    /// Whether each of `columns` has this transaction's time in every row.
    pub fn has_stamps_in(&self, conn: &mut PgConnection, columns: &[&Column]) -> Result<bool> {
        let is_now = |column: &&Column| match column.family {
            Family::Timestamp => format!(
                "ob_s.{} - now() BETWEEN '-1 s' AND clock_timestamp() - now() + '1 s'",
                sql::ident(&column.name)
            )
            .into(),
            _ => Condition::Never,
        };
        let are_now = sql::all_of(columns.iter().map(is_now));
        self.query(format!("SELECT NOT EXISTS (SELECT FROM {} ob_s WHERE ({are_now}) IS NOT TRUE)", self.rows))
            .value(conn)
    }

    /// The table's rows that all of the temporary `versions` have. `value` may take other values from those, as `ob_v<at>`.
    pub fn derive(
        conn: &mut PgConnection,
        table: &'a Table,
        versions: &[&Version],
        value: impl Fn(&Column) -> Option<String>,
    ) -> Result<Version<'a>> {
        let derived = Version::empty(conn, table, "derived")?;
        let values =
            table.relation.columns.iter().map(|it| value(it).unwrap_or_else(|| table.column(&it.name))).join(", ");
        let join = |(at, it): (usize, &&Version)| {
            format!("JOIN {} ob_v{at} ON {}", it.rows, it.is_same_row(&format!("ob_v{at}")))
        };
        let joins = versions.iter().enumerate().map(join).join(" ");
        derived.insert(conn, &format!("SELECT {values} FROM {} {joins}", table.scan()), query).map(|_| derived)
    }

    /// Into a temporary table.
    pub fn copy(&self, conn: &mut PgConnection, name: &str) -> Result<Version<'a>> {
        self.keep(conn, name, &format!("SELECT * FROM {} ob_s", self.rows))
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
        self.differing_in(conn, &self.table.scan(), columns)
    }

    /// As `differing`, for the temporary table `rows`.
    pub fn differing_from<'c>(
        &self,
        conn: &mut PgConnection,
        rows: &str,
        columns: &[&'c Column],
    ) -> Result<Vec<&'c Column>> {
        self.differing_in(conn, &format!("{rows} {}", self.table.alias()), columns)
    }

    fn differing_in<'c>(&self, conn: &mut PgConnection, scan: &str, columns: &[&'c Column]) -> Result<Vec<&'c Column>> {
        let joined = format!("{scan} JOIN {} ob_s ON {}", self.rows, self.is_its());
        let tests = columns.iter().map(|column| format!("bool_or({}) IS TRUE", self.differs(column)));
        let select = format!("SELECT ARRAY[{}]::boolean[] FROM {joined} GROUP BY ()", tests.format(", "));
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
        let is_wanted = sql::all![self.is_its(), sql::any_of(columns.iter().map(|column| self.differs(column)))];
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
        self.is_same_row("ob_s")
    }

    /// Without a key, a row is known by all but its figures and times.
    fn is_same_row(&self, other: &str) -> Condition {
        if !self.table.key.is_empty() {
            let is_equal =
                |key: &Column| format!("{} = {other}.{}", self.table.column(&key.name), sql::ident(&key.name));
            return sql::all_of(self.table.key.iter().map(is_equal));
        }
        let keys = &self.table.relation.foreign_keys;
        let is_reference = |name: &String| name.ends_with("_id") || keys.iter().any(|key| key.columns.contains(name));
        let tells = |it: &&Column| it.family != Family::Timestamp && (!is_number(it) || is_reference(&it.name));
        self.is_alike(other, &self.columns().into_iter().filter(tells).collect_vec())
    }

    fn is_alike(&self, other: &str, columns: &[&Column]) -> Condition {
        let own = as_text(columns.iter().map(|column| self.table.column(&column.name)));
        format!("{own} = {}", as_text(columns.iter().map(|column| format!("{other}.{}", sql::ident(&column.name)))))
            .into()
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
