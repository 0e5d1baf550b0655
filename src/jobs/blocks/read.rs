//! Reads one block: its rows, the rows that they need, their signers and their files.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Block, get, ids, needed_by, shapes};
use crate::db::query;
use crate::jobs::audit::{self, Entry};
use crate::jobs::export::{Archive, Exported};
use crate::jobs::outbox::{self, BlockedFile};
use crate::plan::{Plan, ShapeReference, Stored};
use crate::stores::{Stores, key};

/// A row's columns by name. Each value is its text form, as PostgreSQL printed it.
pub type Row = Map<String, Value>;

#[derive(Serialize)]
pub struct Contents {
    pub block: Block,
    pub needs: Vec<Block>,
    /// By the names that tables and columns had when they were blocked. Secret columns were never stored.
    pub tables: BTreeMap<String, Vec<Row>>,
    /// By table: the key and the signature of each person whom the rows name as a signer.
    pub signers: BTreeMap<String, Vec<Row>>,
    pub files: Vec<BlockedFile>,
}

#[derive(Deserialize)]
struct VaultRow {
    shape_id: i64,
    fields: Vec<Option<String>>,
}

pub struct Access<'a> {
    pub table: &'a str,
    pub key: &'a str,
    pub actor: &'a str,
    pub reason: &'a str,
}

/// Logs the read as `action` in the same transaction, so that nothing is shown unless that commits.
pub fn read(conn: &mut PgConnection, plan: Option<&Plan>, access: &Access, action: &str) -> Result<Contents> {
    let block: Block = get(conn, plan, access.table, access.key)?;
    let needs: Vec<Block> = needed_by(conn, &block, false)?;
    let all: Vec<i64> = [vec![block.id], ids(&needs)].concat();
    let rows: Vec<VaultRow> =
        query("SELECT shape_id, fields FROM offboard.vault WHERE block_id = ANY ($1) ORDER BY fields")
            .ints(&all)
            .rows(conn)?;

    let (mut tables, mut signers): (BTreeMap<String, Vec<Row>>, BTreeMap<String, Vec<Row>>) = Default::default();
    for stored in shapes(conn, plan, Some(&all))? {
        let rows: Vec<&VaultRow> = rows.iter().filter(|row| row.shape_id == stored.id).collect();
        let named = |row: &&VaultRow| {
            let fields = stored.shape.columns.iter().zip(&row.fields).filter(|(column, _)| !column.secret);
            fields.map(|(column, field)| (column.name.clone(), json!(field))).collect()
        };
        tables.entry(stored.name.clone()).or_default().extend(rows.iter().map(named));
        for reference in stored.shape.references.iter().filter(|reference| reference.signs) {
            let people: &mut Vec<Row> = signers.entry(reference.table.clone()).or_default();
            let found: Vec<Row> = signatures(conn, plan, &stored, reference, &rows)?;
            people.extend(found.into_iter().filter(|person| !people.contains(person)).collect::<Vec<Row>>());
        }
    }
    let files: Vec<BlockedFile> = outbox::blocked_files(conn, &all)?;
    let detail: Value = json!({ "rows": rows.len(), "files": files.len() });
    audit::record(
        conn,
        Entry {
            actor: access.actor,
            action,
            subject: &block.subject(),
            reason: Some(access.reason),
            detail: Some(detail),
        },
    )?;
    Ok(Contents { block, needs, tables, signers, files })
}

/// A signer's name is not in the vault: it stays in their tombstone for as long as a block names them.
fn signatures(
    conn: &mut PgConnection,
    plan: Option<&Plan>,
    stored: &Stored,
    reference: &ShapeReference,
    rows: &[&VaultRow],
) -> Result<Vec<Row>> {
    let Some(sql) = plan.and_then(|plan| plan.select_signatures(reference)) else { return Ok(Vec::new()) };
    let places: Vec<usize> = reference.columns.iter().filter_map(|name| stored.position(name)).collect();
    let keys: Vec<Vec<&Option<String>>> =
        rows.iter().map(|row| places.iter().map(|at| &row.fields[at - 1]).collect()).unique().collect();
    query(sql).json(json!(keys)).rows(conn)
}

impl Contents {
    /// Writes it as a zip, laid out as a tenant's export is.
    pub fn export(&self, stores: &Stores, out: impl Write) -> Result<Exported> {
        let mut archive: Archive<_> = Archive::new(out)?;
        for (name, rows) in &self.tables {
            archive.add_table(name, json!([]), |write| {
                rows.iter().try_for_each(|row| write(&serde_json::to_string(row)?))
            })?;
        }
        let mut added: HashSet<(&str, &str)> = HashSet::new();
        for file in self.files.iter().filter(|file| added.insert((&file.store, &file.key))) {
            match if key::check(&file.key).is_ok() { file.open(stores)? } else { None } {
                Some(download) => archive.add_file(&file.store, &file.key, download)?,
                None => {
                    archive.leave_out_file(&file.store, &file.key, "there was no such file when its row was blocked")?
                }
            }
        }
        let Value::Object(about) = json!({ "block": self.block, "needs": self.needs, "signers": self.signers }) else {
            unreachable!("it is an object")
        };
        archive.finish(about)
    }
}
