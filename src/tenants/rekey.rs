//! Notes the name and the key under which each table's rows are filed, and files them anew when that key changes.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde_json::json;

use crate::audit::{self, Entry};
use crate::catalog::{Column, FiledKey, KeyColumn};
use crate::db::query;
use crate::declined::refuse;
use crate::plan::model::{TENANT_TABLE, key_text};
use crate::plan::needs::need_key;
use crate::plan::{Plan, Table};
use crate::words::count;

/// One of offboard's tables that name rows by their keys.
struct Registry {
    name: &'static str,
    /// True for its records of the table `$1`.
    filter: &'static str,
    /// How it spells a key.
    spell: fn(&Table, &[Column]) -> String,
    /// The new key `ob_key` in a form that no old one has, and the way back from that. Keys may change places, and a
    /// unique index is asked row by row.
    marked: (&'static str, &'static str),
}

const REGISTRIES: [Registry; 3] = [
    Registry { name: "offboard.tombstones", filter: "table_name = $1", spell: as_list, marked: IN_A_LIST },
    Registry { name: "offboard.entries", filter: "table_name = $1", spell: as_list, marked: IN_A_LIST },
    Registry {
        name: "offboard.needs",
        filter: "table_name = $1 AND columns = '' AND held_in IS NULL",
        spell: |table, key| need_key(key, key, table.columns()),
        marked: ("ob_key", "key"),
    },
];
const TENANTS_KEEP_THEIR_KEYS: &str =
    "tenants have left under the old key, and cannot be given another; make it the tenant table's key again";
const IN_A_LIST: (&str, &str) = ("array_prepend(NULL, ob_key)", "key[2:]");

fn as_list(table: &Table, key: &[Column]) -> String {
    format!(
        "ARRAY[{}]",
        key.iter().map(|column| format!("{}::text COLLATE \"default\"", table.column(&column.name))).join(", ")
    )
}

impl Registry {
    fn records(&self) -> String {
        format!("{} WHERE {}", self.name, self.filter)
    }

    /// Selects the `ob_place` and the new `ob_key` of each record whose old key leads to one row.
    fn matches(&self, table: &Table, filed: &FiledKey) -> String {
        // The column that has taken an old one's place may have its values.
        let old = filed.today(&table.relation).unwrap_or_else(|| table.key.clone());
        format!(
            "SELECT ob_place, min({}) AS ob_key FROM (SELECT ctid AS ob_place, key FROM {}) ob_old JOIN {} ON ob_old.key = {} \
             GROUP BY ob_place HAVING count(*) = 1",
            (self.spell)(table, &table.key),
            self.records(),
            table.scan(),
            (self.spell)(table, &old),
        )
    }
}

fn describe(table: &Table) -> Vec<KeyColumn> {
    FiledKey::describe(&table.relation, &table.key)
}

/// How many records have an old key that leads to no row.
fn count_lost(conn: &mut PgConnection, table: &Table, filed: &FiledKey) -> Result<u64> {
    let unmatched = |registry: &Registry| {
        let (all, matches) = (registry.records(), registry.matches(table, filed));
        format!("(SELECT count(*) FROM {all}) - (SELECT count(*) FROM ({matches}) ob_m)")
    };
    query(format!("SELECT {}", REGISTRIES.iter().map(unmatched).join(" + "))).text(&*filed.table_name).value(conn)
}

/// A departed tenant's key is in blocks, journals and the ledger too, where it cannot be changed.
fn renames_tenants(conn: &mut PgConnection, table: &Table, filed: &FiledKey) -> Result<bool> {
    if table.id != TENANT_TABLE {
        return Ok(false);
    }
    let old = filed.today(&table.relation).unwrap_or_else(|| table.key.clone());
    let [old, new] = [&old, &table.key].map(|key| key_text(key, table.columns()));
    let renamed = query(format!("SELECT FROM {} WHERE {old} <> {new} COLLATE \"C\" LIMIT 1", table.scan()));
    // A row may also be missing because the application has deleted it, and text can hold any old key.
    let takes_old_keys = table.key[0].is_text() || table.key[0].family == filed.columns[0].family;
    Ok(renamed.execute(conn)? > 0 || !takes_old_keys && count_lost(conn, table, filed)? > 0)
}

/// So that a later change of either is noticed.
pub fn note_tables(conn: &mut PgConnection, plan: &Plan) -> Result<()> {
    let known = |table: &Table| json!([table.name(), table.relation.oid, describe(table)]);
    query(
        "INSERT INTO offboard.table_names SELECT t ->> 0, (t ->> 1)::oid, t -> 2 FROM jsonb_array_elements($1) t \
         ON CONFLICT (table_name) DO UPDATE SET relation = excluded.relation, key = excluded.key \
         WHERE (table_names.relation, table_names.key) IS DISTINCT FROM (excluded.relation, excluded.key)",
    )
    .json(plan.tables.iter().map(known).collect())
    .execute(conn)
    .map(drop)
}

/// A sentence for each changed key, for the operator who is to approve it.
pub fn edits(conn: &mut PgConnection, plan: &Plan) -> Result<Vec<String>> {
    let mut edits = Vec::new();
    for (table, filed) in plan.changed_keys() {
        let outcome = match count_lost(conn, table, filed)? {
            _ if renames_tenants(conn, table, filed)? => TENANTS_KEEP_THEIR_KEYS.to_owned(),
            0 => "its tombstones and needed rows are carried over, but a late row on one that is gone will no longer find its tenant or block".to_owned(),
            lost => format!(
                "{} of tombstones or needed rows would be lost, and their rows could go early; put the old key's values back to prevent that",
                count(lost, "record")
            ),
        };
        let [was, is] = [&filed.columns, &describe(table)]
            .map(|key| key.iter().map(|column| format!("{} {}", column.name, column.family)).join(", "));
        edits.push(format!("{}: its key was ({was}) and is ({is}); {outcome}", table.name()));
    }
    Ok(edits)
}

pub fn apply(conn: &mut PgConnection, plan: &Plan, actor: &str) -> Result<()> {
    for (table, filed) in plan.changed_keys() {
        if renames_tenants(conn, table, filed)? {
            refuse!("nothing was approved: {TENANTS_KEEP_THEIR_KEYS}");
        }
        let (name, today) = (&*filed.table_name, json!(describe(table)));
        let note = query("UPDATE offboard.table_names SET key = $2 WHERE table_name = $1 AND key = $3");
        // Another operator may have approved it meanwhile.
        if note.text(name).json(today.clone()).json(json!(filed.columns)).execute(conn)? == 0 {
            continue;
        }
        for registry in &REGISTRIES {
            let Registry { name: of, filter, marked: (mark, unmark), .. } = registry;
            let refile = format!(
                "WITH ob_m AS ({}), ob_lost AS (DELETE FROM {} AND ctid NOT IN (SELECT ob_place FROM ob_m)) \
                 UPDATE {of} ob_r SET key = {mark} FROM ob_m WHERE ob_r.ctid = ob_place",
                registry.matches(table, filed),
                registry.records(),
            );
            query(refile).text(name).execute(conn)?;
            query(format!("UPDATE {of} SET key = {unmark} WHERE {filter}")).text(name).execute(conn)?;
        }
        query("DELETE FROM offboard.removed_keys WHERE table_name = $1").text(name).execute(conn)?;
        let (subject, detail) = (&format!("table {}", table.name()), Some(json!({ "key": today })));
        audit::record(conn, Entry { actor, action: "table.rekeyed", subject, reason: None, detail })?;
    }
    plan.catalog.require_current(conn)
}
