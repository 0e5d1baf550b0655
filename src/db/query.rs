//! Runs SQL that is generated or set-based, where diesel's DSL does not reach.

use anyhow::Result;
use diesel::pg::Pg;
use diesel::query_builder::{BoxedSqlQuery, SqlQuery};
use diesel::sql_types::{Array, BigInt, Binary, Jsonb, Nullable, Text};
use diesel::{PgConnection, QueryableByName, RunQueryDsl};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::array;

/// A statement and its parameters, `$1` first.
pub struct Query {
    comment: String,
    sql: String,
    binds: Vec<Bind>,
}

enum Bind {
    Text(Option<String>),
    Texts(Vec<String>),
    Int(Option<i64>),
    Ints(Vec<i64>),
    Json(Value),
    Bytes(Option<Vec<u8>>),
    ByteLists(Vec<Vec<u8>>),
    Array(array::Array),
}

#[derive(QueryableByName)]
struct Row {
    #[diesel(sql_type = Text)]
    json: String,
}

/// A row of a statement that selects a `bigint` named `id` and a `bytea` named `bytes`.
#[derive(QueryableByName)]
pub struct Blob {
    #[diesel(sql_type = BigInt)]
    pub id: i64,
    #[diesel(sql_type = Binary)]
    pub bytes: Vec<u8>,
}

pub fn query(sql: impl Into<String>) -> Query {
    Query { comment: String::new(), sql: sql.into(), binds: Vec::new() }
}

impl Query {
    /// Says what it is for in a leading comment, which shows in `pg_stat_activity` and the server's log.
    pub fn about(self, purpose: &str) -> Query {
        Query { comment: crate::sql::comment(purpose), ..self }
    }

    pub fn text<'a>(self, value: impl Into<Option<&'a str>>) -> Query {
        self.bind(Bind::Text(value.into().map(str::to_owned)))
    }

    pub fn texts(self, values: &[String]) -> Query {
        self.bind(Bind::Texts(values.to_vec()))
    }

    pub fn int(self, value: impl Into<Option<i64>>) -> Query {
        self.bind(Bind::Int(value.into()))
    }

    pub fn ints(self, values: &[i64]) -> Query {
        self.bind(Bind::Ints(values.to_vec()))
    }

    pub fn json(self, value: Value) -> Query {
        self.bind(Bind::Json(value))
    }

    /// A `bytea`.
    pub fn bytes(self, value: impl Into<Option<Vec<u8>>>) -> Query {
        self.bind(Bind::Bytes(value.into()))
    }

    /// A `bytea[]`.
    pub fn byte_lists(self, values: Vec<Vec<u8>>) -> Query {
        self.bind(Bind::ByteLists(values))
    }

    /// A parameter for each.
    pub fn arrays(self, arrays: &[array::Array]) -> Query {
        arrays.iter().cloned().map(Bind::Array).fold(self, Query::bind)
    }

    /// Returns how many rows it wrote or selected.
    pub fn execute(self, conn: &mut PgConnection) -> Result<u64> {
        Ok(self.boxed().execute(conn)? as u64)
    }

    /// The rows of a SELECT, or of a write with RETURNING, read into a struct by column name.
    pub fn rows<T: DeserializeOwned>(self, conn: &mut PgConnection) -> Result<Vec<T>> {
        self.wrapped("WITH ob_q AS (", "\n) SELECT to_json(ob_q.*)::text AS json FROM ob_q").load(conn)
    }

    /// As `rows`, for a statement with one column.
    pub fn column<T: DeserializeOwned>(self, conn: &mut PgConnection) -> Result<Vec<T>> {
        self.wrapped("WITH ob_q(v) AS (", "\n) SELECT coalesce(to_json(v)::text, 'null') AS json FROM ob_q").load(conn)
    }

    /// The one value of a statement that always returns one row.
    pub fn value<T: DeserializeOwned>(self, conn: &mut PgConnection) -> Result<T> {
        self.column(conn)?.pop().ok_or_else(|| diesel::NotFound.into())
    }

    /// For a statement that cannot be wrapped, as one with writes in its WITH: it selects a text column `json` itself.
    pub fn load<T: DeserializeOwned>(self, conn: &mut PgConnection) -> Result<Vec<T>> {
        let rows: Vec<Row> = self.boxed().load(conn)?;
        rows.iter().map(|row| Ok(serde_json::from_str(&row.json)?)).collect()
    }

    /// As `load`, but hands over each row as it arrives. Returns how many there were.
    pub fn stream(self, conn: &mut PgConnection, mut visit: impl FnMut(&str) -> Result<()>) -> Result<usize> {
        self.each(conn, |row: Row| visit(&row.json))
    }

    /// As `stream`, for rows with binary columns, which JSON would double.
    pub fn each<T: QueryableByName<Pg> + 'static>(
        self,
        conn: &mut PgConnection,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<usize> {
        let mut rows = self.boxed().load_iter::<T, diesel::pg::PgRowByRowLoadingMode>(conn)?;
        rows.try_fold(0, |count, row| visit(row?).map(|()| count + 1))
    }

    /// As `each`, all at once.
    pub fn all<T: QueryableByName<Pg> + 'static>(self, conn: &mut PgConnection) -> Result<Vec<T>> {
        Ok(self.boxed().load(conn)?)
    }

    /// As `column`, `size` values at a time, with the connection free in between. `visit` must not call this again.
    pub fn pages<T: DeserializeOwned>(
        self,
        conn: &mut PgConnection,
        size: usize,
        mut visit: impl FnMut(&mut PgConnection, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let declare = "DECLARE ob_pages NO SCROLL CURSOR FOR SELECT to_json(v)::text AS json FROM (";
        self.wrapped(declare, "\n) ob_q (v)").execute(conn)?;
        loop {
            let page: Vec<T> = query(format!("FETCH {size} FROM ob_pages")).load(conn)?;
            let is_last = page.len() < size;
            if !page.is_empty() {
                visit(conn, page)?;
            }
            if is_last {
                return query("CLOSE ob_pages").execute(conn).map(drop);
            }
        }
    }

    pub fn boxed(self) -> BoxedSqlQuery<'static, Pg, SqlQuery> {
        let unbound = diesel::sql_query(self.comment + &self.sql).into_boxed();
        self.binds.into_iter().fold(unbound, |query, bind| match bind {
            Bind::Text(value) => query.bind::<Nullable<Text>, _>(value),
            Bind::Texts(values) => query.bind::<Array<Text>, _>(values),
            Bind::Int(value) => query.bind::<Nullable<BigInt>, _>(value),
            Bind::Ints(values) => query.bind::<Array<BigInt>, _>(values),
            Bind::Json(value) => query.bind::<Jsonb, _>(value),
            Bind::Bytes(value) => query.bind::<Nullable<Binary>, _>(value),
            Bind::ByteLists(values) => query.bind::<Array<Binary>, _>(values),
            Bind::Array(array) => array.bind(query),
        })
    }

    fn bind(mut self, bind: Bind) -> Query {
        self.binds.push(bind);
        self
    }

    fn wrapped(self, before: &str, after: &str) -> Query {
        Query { sql: format!("{before}{}{after}", self.sql), ..self }
    }
}
