//! Columns that are personal or secret, by their names or their values.

use super::Discovery;
use crate::catalog::{Column, Family, Relation, words};
use crate::evidence::sampling::Shape;

/// Endings that only a reader can confirm, beyond the names that an export leaves out unasked.
const SECRETS: [&str; 5] = ["hmac_key", "signing_key", "encryption_key", "backup_codes", "recovery_codes"];

impl Discovery<'_> {
    pub fn is_secret(&self, table: &Relation, column: &Column) -> bool {
        let has_secrets = self.secrets.iter().any(|(of, place)| of.oid == table.oid && place.column == column);
        has_secrets || (is_called_secret(table, column) && !table.key().unwrap_or_default().contains(&column))
    }

    /// In words, the first such column that is set in one of the sampled `rows`; with `None`, in any row at all.
    pub fn private_column(&self, table: &Relation, rows: Option<&[usize]>) -> Option<String> {
        self.first_column(table, rows, true)
    }

    /// As `private_column`, leaving out secrets, which the platform's own rows have too.
    pub fn personal_column(&self, table: &Relation, rows: &[usize]) -> Option<String> {
        self.first_column(table, Some(rows), false)
    }

    fn first_column(&self, table: &Relation, rows: Option<&[usize]>, or_secret: bool) -> Option<String> {
        table.columns.iter().find_map(|column| {
            let fields = self.sample.of(table).fields.iter().filter(|field| field.place.column == column);
            let is_wanted = |row: &usize| rows.is_none_or(|rows| rows.contains(row));
            let is_set = rows.is_none() || fields.flat_map(|field| &field.cells).any(|(row, _)| is_wanted(row));
            let mut cells = self.sample.of(table).field(&column.name).into_iter().flat_map(|field| &field.cells);
            let has_addresses = cells.any(|(row, value)| is_wanted(row) && Shape::of(value) == Shape::Address);
            match column.is_named_like_personal_data() || has_addresses {
                _ if !is_set => None,
                true => Some(format!("`{}` looks personal", column.name)),
                false => {
                    (or_secret && self.is_secret(table, column)).then(|| format!("`{}` looks secret", column.name))
                }
            }
        })
    }
}

fn is_called_secret(table: &Relation, column: &Column) -> bool {
    let can_hold_one = column.is_text() || matches!(column.family, Family::Bytes | Family::Json | Family::Uuid);
    let is_the_value = words::ends_in(&table.bare_name, &["api_key", "access_key", "token", "secret", "credential"])
        && words::ends_in(&column.name, &["value", "key", "digest", "hash"]);
    let is_named = column.is_named_like_a_secret() || words::ends_in(&column.name, &SECRETS);
    can_hold_one && (is_named || is_the_value) && !words::ends_in(&column.name, &["id", "type"])
}
