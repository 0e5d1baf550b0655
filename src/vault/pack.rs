//! Rows in their text form, as lines of JSON: the content of what the vault and the journal seal.
//!
//! A line is a row, as a list of its columns' text forms, or a heading, as an object that says what the next rows are.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use crate::catalog::Column;
use crate::plan::Table;

/// The parser's own error could quote the row.
pub const NOT_A_ROW: &str = "a sealed row is not a list of texts";

/// The SQL for a row with those `values`, which is read as a [`super::wire::Line`].
pub fn row(values: impl IntoIterator<Item = String>) -> String {
    let texts = values.into_iter().map(|value| format!("{value}::text COLLATE \"default\"")).join(", ");
    format!("ARRAY[{texts}]::text[]")
}

/// What a statement calls a stored row's field, from 1.
pub fn field_name(place: usize) -> String {
    format!("ob_f{place}")
}

/// The column's value, for [`row`]. A cast to text drops trailing spaces, which only a `bpchar` with a length gets back.
pub fn field(table: &Table, column: &Column) -> String {
    match table.column(&column.name) {
        value if column.base_type == "bpchar" && column.max_length.is_none() => format!("textin(bpcharout({value}))"),
        value => value,
    }
}

/// As [`row`], for a whole row of `table`. The columns that are left out are NULL.
pub fn row_of_table(table: &Table, is_left_out: impl Fn(&Column) -> bool) -> String {
    let value = |column: &Column| if is_left_out(column) { "NULL".to_owned() } else { field(table, column) };
    row(table.relation.columns.iter().map(value))
}

#[derive(Default)]
pub struct Pack(Vec<u8>);

/// The rows under one heading.
#[derive(Clone, Copy)]
pub struct Rows<'a>(&'a [u8]);

#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [u8]);

/// `about` must be a struct or a map.
pub fn heading(about: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(about).expect("a heading is plain data")
}

impl Pack {
    /// Adds a heading, a row, or rows with a newline between each two.
    pub fn push(&mut self, line: &[u8]) {
        self.0.extend_from_slice(line);
        self.0.push(b'\n');
    }

    /// What is to be sealed.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Each heading with its rows.
    pub fn parts(&self) -> impl Iterator<Item = (&[u8], Rows<'_>)> {
        let mut rest = self.bytes();
        std::iter::from_fn(move || {
            let heading = lines(rest).next()?;
            let after = rest.get(heading.len() + 1..)?;
            let length = lines(after).take_while(|line| line.starts_with(b"[")).map(|line| line.len() + 1).sum();
            let (rows, later) = after.split_at_checked(length)?;
            rest = later;
            Some((heading, Rows(rows)))
        })
    }
}

impl From<Vec<u8>> for Pack {
    fn from(opened: Vec<u8>) -> Pack {
        Pack(opened)
    }
}

impl<'a> Rows<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = Row<'a>> {
        lines(self.0).map(Row)
    }
}

impl<'a> Row<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// For showing and searching. What is not UTF-8 is taken for Latin-1.
    pub fn fields(self) -> Result<Vec<Option<String>>> {
        let chunks = self.0.utf8_chunks();
        let text = chunks.fold(String::new(), |mut text, chunk| {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(char::from));
            text
        });
        serde_json::from_str(&text).ok().context(NOT_A_ROW)
    }
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let start = text;
        let length = std::io::BufRead::skip_until(&mut text, b'\n').ok()?;
        start[..length].strip_suffix(b"\n")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_heading_has_its_own_rows() {
        let mut pack = Pack::default();
        let headings = [1, 2, 3].map(|shape| heading(&json!({ "shape": shape })));
        for line in [&headings[0][..], br#"["a\n{",null]"#, b"[\"Pe\xf1a\"]", &headings[1], &headings[2], b"[]"] {
            pack.push(line);
        }
        let read = |(heading, rows): (&[u8], Rows)| {
            (heading.to_vec(), json!(rows.iter().map(|row| row.fields().unwrap()).collect_vec()))
        };
        let rows = [json!([["a\n{", null], ["Peña"]]), json!([]), json!([[]])];
        assert_eq!(pack.parts().map(read).collect_vec(), headings.into_iter().zip(rows).collect_vec());
    }
}
