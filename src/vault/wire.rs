//! Turns the rows that the server sends into a pack's lines, and those back into what it takes. It would spend more on
//! writing and parsing JSON than on the values themselves.

use std::borrow::Cow;

use anyhow::{Context, Result};
use diesel::QueryableByName;
use diesel::deserialize::{self, FromSql, FromSqlRow};
use diesel::pg::{Pg, PgValue};
use diesel::sql_types::{self, BigInt, Nullable, Text};
use serde::Deserialize;

use super::pack::{NOT_A_ROW, Row, Rows};
use crate::db::array::{self, Array, Texts};

/// The type of what [`super::pack::row`] selects.
pub type Fields = sql_types::Array<Nullable<Text>>;

/// A row as a pack has it, without the newline.
#[derive(FromSqlRow)]
pub struct Line(pub Vec<u8>);

/// A row of a statement that selects a `bigint` named `id`, and a [`super::pack::row`] named `line`.
#[derive(QueryableByName)]
pub struct Sent {
    #[diesel(sql_type = BigInt)]
    pub id: i64,
    #[diesel(sql_type = Fields)]
    pub line: Line,
}

/// As bytes, since in a database in SQL_ASCII it may be any.
#[derive(Deserialize)]
struct Field<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>);

impl FromSql<Fields, Pg> for Line {
    fn from_sql(fields: PgValue<'_>) -> deserialize::Result<Line> {
        let mut line = Vec::with_capacity(fields.as_bytes().len());
        line.push(b'[');
        array::each_element(fields.as_bytes(), |field| {
            match field {
                Some(text) => push_quoted(&mut line, text),
                None => line.extend_from_slice(b"null"),
            }
            line.push(b',');
        })?;
        line.pop_if(|last| *last == b',');
        line.push(b']');
        Ok(Line(line))
    }
}

/// serde_json writes only UTF-8, so it is given just the bytes that need an escape.
fn push_quoted(line: &mut Vec<u8>, text: &[u8]) {
    let needs_escape = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    line.push(b'"');
    for block in text.chunks(64) {
        // Most blocks have none, and this is one test for all of their bytes.
        if !block.iter().fold(false, |has_one, byte| has_one | needs_escape(byte)) {
            line.extend_from_slice(block);
            continue;
        }
        for byte in block {
            match needs_escape(byte) {
                true => {
                    let start = line.len();
                    serde_json::to_writer(&mut *line, &char::from(*byte)).expect("a vector takes any bytes");
                    line.remove(start);
                    line.pop();
                }
                false => line.push(*byte),
            }
        }
    }
    line.push(b'"');
}

/// A `text[]` for each field of the rows.
pub fn columns(rows: Rows) -> Result<Vec<Array>> {
    let mut columns = Vec::new();
    for Row(line) in rows.iter() {
        let fields: Vec<Option<Field>> = serde_json::from_slice(line).ok().context(NOT_A_ROW)?;
        columns.resize_with(fields.len(), Texts::default);
        columns.iter_mut().zip(&fields).for_each(|(column, field)| column.push(field.as_ref().map(|field| &*field.0)));
    }
    Ok(columns.into_iter().map(Texts::finish).collect())
}
