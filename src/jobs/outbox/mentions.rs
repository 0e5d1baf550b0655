//! Before a sweep, looks for signs that the policy forgot a `files` column.

use anyhow::{Result, bail};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::copy;
use super::item::{Address, Files, KEYS_PER_ITEM};
use crate::catalog::{Column, Family};
use crate::db::{self, query};
use crate::jobs::files::containers::Place;
use crate::plan::{FileSource, Plan, Table, Tenants};
use crate::policy::Role;
use crate::settings::Settings;
use crate::sql;

#[derive(Deserialize)]
struct Suspect {
    place: String,
    is_blocked: bool,
}

#[derive(Deserialize)]
struct Adopted {
    key: String,
    block_id: i64,
}

/// Fails, naming the columns, if a row may need one of the files in `pg_temp.ob_strays`.
pub fn protect(
    conn: &mut PgConnection,
    plan: &Plan,
    settings: &Settings,
    address: &Address,
    place: &Place,
) -> Result<()> {
    if !query("SELECT EXISTS (SELECT FROM pg_temp.ob_strays)").value(conn)? {
        return Ok(());
    }
    conn.batch_execute(
        "CREATE INDEX IF NOT EXISTS ob_strays_key ON pg_temp.ob_strays USING hash (key); ANALYZE pg_temp.ob_strays",
    )?;
    let sources: Vec<FileSource> = plan.file_sources();
    let declared: Vec<String> =
        sources.iter().filter(|source| source.store == place.store).flat_map(columns_of).collect();
    let folder: String = format!("{}/", place.prefix);
    let pattern: String =
        folder.chars().map(|c| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() }).collect();
    let search = |texts: &str, select: &str| {
        let sql: String = format!("{} {select}", format_args!(include_str!("mentions.sql"), texts = texts));
        query(sql)
            .texts(std::slice::from_ref(&address.tenant_id))
            .text(folder.as_str())
            .text(pattern.as_str())
            .texts(&declared)
    };
    let in_vault: &str = include_str!("mentions_in_vault.sql");

    // Rows that were blocked before their column was declared get their files now.
    let vault: Address = Address { vault: settings.vault.store.clone(), ..address.clone() };
    loop {
        let select: String = format!(
            "SELECT DISTINCT key, block_id FROM ob_named WHERE place = ANY ($4) ORDER BY key LIMIT {KEYS_PER_ITEM}"
        );
        let adopted: Vec<Adopted> = search(in_vault, &select).rows(conn)?;
        if adopted.is_empty() {
            break;
        }
        let (keys, blocks): (Vec<String>, Vec<i64>) = adopted.into_iter().map(|file| (file.key, file.block_id)).unzip();
        query("DELETE FROM pg_temp.ob_strays WHERE key = ANY ($1)").texts(&keys).execute(conn)?;
        copy::block(conn, &vault, Files { keys, blocks, ..Files::default() })?;
    }

    let tables = plan.tables.iter().filter(|table| !table.has(Role::View));
    let mut suspects: Vec<Suspect> = Vec::new();
    for texts in tables.filter_map(|table| texts_of(plan, table, &sources)).chain([in_vault.to_owned()]) {
        let select: &str = "SELECT DISTINCT place, block_id IS NOT NULL AS is_blocked FROM ob_suspect";
        suspects.extend(db::rehearse(conn, |conn| search(&texts, select).rows::<Suspect>(conn))?);
    }
    if suspects.is_empty() {
        return Ok(());
    }
    let describe =
        |suspect: &Suspect| format!("{}{}", suspect.place, if suspect.is_blocked { " (blocked rows)" } else { "" });
    bail!(
        "the container has files that no `files` entry names, and {} may refer to them, so none was deleted; \
         add the column to its rule's `files`, or dismiss this to leave the files where they are",
        suspects.iter().map(describe).join(", ")
    )
}

/// Whether an SQL expression has `name` as a word.
pub fn has_word(expression: &str, name: &str) -> bool {
    expression.contains(&sql::ident(name))
        || expression.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(name))
}

/// The columns that a source reads, as `table.column` under each name that the table has had.
fn columns_of(source: &FileSource) -> Vec<String> {
    let columns = source.table.relation.columns.iter().filter(|column| match source.column {
        Some(name) => column.name == name,
        None => has_word(&source.key, &column.name),
    });
    columns.cartesian_product(&source.table.names).map(|(column, table)| format!("{table}.{}", column.name)).collect()
}

/// What `mentions.sql` searches, for one table.
fn texts_of(plan: &Plan, table: &Table, sources: &[FileSource]) -> Option<String> {
    let holds_text = |column: &&Column| column.is_text() || matches!(column.family, Family::Json | Family::Array);
    let value = |column: &Column| {
        format!(
            "({}, {}::text COLLATE \"C\")",
            sql::literal(&format!("{}.{}", table.name(), column.name)),
            table.column(&column.name)
        )
    };
    let values: String = table.relation.columns.iter().filter(holds_text).map(value).join(", ");
    let own = [Tenants::Scope, Tenants::System].into_iter().flat_map(|tenants| plan.belongs(table, tenants));
    let rest: String =
        sources.iter().filter(|source| source.table.id == table.id).fold("ob_value".to_owned(), |text, source| {
            let key: String = format!("{} COLLATE \"C\"", source.key);
            let is_declared: String = sql::all([source.rule.condition.clone(), format!("starts_with({key}, $2)")]);
            format!("replace({text}, CASE WHEN {is_declared} THEN {key} ELSE '' END, '')")
        });
    (!values.is_empty()).then(|| {
        format!(
            include_str!("mentions_in_table.sql"),
            scan = table.scan(),
            values = values,
            own = sql::any(own),
            rest = rest
        )
    })
}
