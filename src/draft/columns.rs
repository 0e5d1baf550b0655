//! Proposes what single columns are: secrets, files and dates.

use super::entry::{Entry, Group};
use crate::catalog::{Column, Relation, words};
use crate::evidence::discovery::Discovery;
use crate::policy::writing::quoted;
use crate::stores::key;

pub fn propose(discovery: &Discovery, entry: &mut Entry) {
    if entry.group >= Group::Unknown {
        return;
    }
    let table = entry.table;
    for column in &table.columns {
        if discovery.is_secret(table, column) {
            entry.add("secret", &column.name);
        }
        let found = discovery.files.iter().filter(|files| files.table.oid == table.oid && files.place.column == column);
        found.clone().for_each(|files| entry.add_toml("files", files.entry()));
        // Only a store that has some of the application's files can say that a column names none.
        let field = discovery.sample.of(table).field(&column.name);
        let values = || field.iter().flat_map(|field| field.values()).filter(|value| !value.is_empty());
        let has_values = values().next().is_some();
        if found.count() > 0 || !table.seems_to_name_files(column) || (has_values && !discovery.files.is_empty()) {
            continue;
        }
        if has_values && values().all(|value| key::check(value).is_err()) {
            entry.note(format!(
                "{} holds paths or URLs, not keys. If the files are in a store, add to `files`: {{ url = {}, base = \"WHAT PRECEDES THE KEY\" }}",
                column.name,
                quoted(&column.name)
            ));
        } else {
            entry.add("files", &column.name);
        }
    }
    if entry.has("files") {
        entry.ask("Do the columns under `files` hold keys of files to delete?");
    }
}

/// The column from which a retention is likeliest to count.
pub fn date(table: &Relation) -> &str {
    let dates = table.columns.iter().filter(|column| column.is_time());
    let rank = |column: &&Column| {
        ["issued", "issuing", "created", "date"].iter().position(|word| words::has(&column.name, &[word]))
    };
    dates.min_by_key(|column| rank(column).unwrap_or(usize::MAX)).map_or("COLUMN", |column| &column.name)
}
