//! Who still has a claim on a file: a visible row, a blocked row that has no copy yet, or other work in the outbox.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::record::{key_hash, key_hashes};
use crate::db::{self, Query, query};
use crate::outbox::{self, Stored};
use crate::plan::tombstones::is_tombstone;
use crate::plan::{FileSource, Plan, Rule, Table};
use crate::seal::Seal;
use crate::sql::{self, Condition};
use crate::stores::key;

pub const UNLISTED: &str = include_str!("unlisted.sql");

/// The strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    Row,
    /// Work in the outbox has it.
    Queued,
    /// A blocked row names it, by its key or by a prefix, and has no copy.
    Uncopied,
    /// A blocked row names it, and it cannot be copied from its archive tier.
    Archived,
}

/// Which of the outbox's work counts as a claim.
#[derive(Clone, Copy, PartialEq)]
pub enum Queued {
    Nothing = 0,
    /// What needs an original to be there.
    Copies = 1,
    /// Whatever will see to a file, one way or another.
    AllWork = 2,
}

/// Binds what [`UNLISTED`] takes, for `keys` with those `hashes`.
pub fn under_prefixes(select: Query, seal: &Seal, store: &str, keys: &[String], hashes: &[String]) -> Query {
    let mut known = HashMap::new();
    let pairs = keys.iter().zip(hashes).flat_map(|(key, hash)| key::folders(key).map(move |folder| (hash, folder)));
    let hashed = |(hash, folder): (&String, _)| {
        (hash.clone(), known.entry(folder).or_insert_with(|| key_hash(seal, folder)).clone())
    };
    let (of_keys, of_folders): (Vec<String>, Vec<String>) = pairs.map(hashed).unzip();
    select.texts(&of_keys).texts(&of_folders).text(store)
}

/// The claim on each of `keys`. It is one statement, so a row that is being blocked is seen either as a row or as a
/// copy to be made.
pub fn on(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: &Plan,
    store: &str,
    keys: &[String],
    queued: Queued,
) -> Result<Vec<Option<Claim>>> {
    let neighbours = keys.iter().dedup_by(|a, b| a.rsplit_once('/').unzip().0 == b.rsplit_once('/').unzip().0);
    let folders: Vec<String> = neighbours.flat_map(|key| key::folders(key)).unique().map(str::to_owned).collect();
    let asked = |key: &str, is_prefix: bool| format!("{key} = ANY (${})", if is_prefix { 5 } else { 4 }).into();
    let rows = named_by_rows(plan, Some(store), &|_| Condition::Never, asked);
    let select = query(format!(include_str!("claims.sql"), rows = rows, unlisted = UNLISTED, items = outbox::COLUMNS));
    let hashes = key_hashes(seal, keys);
    let select = under_prefixes(select, seal, store, keys, &hashes);
    let select = select.texts(&db::storable(conn, keys)?).texts(&db::storable(conn, &folders)?);

    let by_hash: HashMap<&String, &String> = hashes.iter().zip(keys).collect();
    let names: [HashSet<&str>; 2] = [keys, &folders].map(|names| names.iter().map(String::as_str).collect());
    let mut claims: HashMap<(&str, bool), Claim> = HashMap::new();
    let mut note = |name: &str, is_prefix: bool, claim: Claim| {
        if let Some(name) = names[usize::from(is_prefix)].get(name) {
            claims.entry((name, is_prefix)).and_modify(|known| *known = claim.min(*known)).or_insert(claim);
        }
    };
    select.int(queued as i64).texts(&hashes).each(conn, |row: Stored| {
        if row.json.starts_with('[') {
            let (name, is_prefix, claim): (String, bool, Claim) = serde_json::from_str(&row.json)?;
            note(if claim == Claim::Row { &name } else { by_hash[&name] }, is_prefix, claim);
            return Ok(());
        }
        let item = row.open(seal)?;
        let is_prefix = item.task == "list" || item.data["is_prefix"] == true;
        item.keys()
            .for_each(|key| note(if is_prefix { key.trim_end_matches('/') } else { key }, is_prefix, Claim::Queued));
        Ok(())
    })?;
    let strongest = |key: &String| {
        let names = key::folders(key).map(|folder| (folder, true)).chain([(key.as_str(), false)]);
        names.filter_map(|name| claims.get(&name).copied()).min()
    };
    Ok(keys.iter().map(strongest).collect())
}

/// Selects the store, the key and whether it is a prefix, for each name that passes `wanted` in a row that does not go.
pub fn named_by_rows(
    plan: &Plan,
    store: Option<&str>,
    goes: &dyn Fn(&Table) -> Condition,
    wanted: impl Fn(&str, bool) -> Condition,
) -> String {
    let sources =
        plan.file_sources().into_iter().filter(|source| store.is_none_or(|store| source.store == store)).collect_vec();
    let selects = sources.iter().map(|source| {
        let key = key_of(source);
        let conditions = [wanted(&key, source.is_prefix), protecting_rows(plan, source), sql::not(goes(source.table))];
        format!(
            "SELECT {}, {key} COLLATE \"default\", {} FROM {} WHERE {}",
            sql::literal(source.store),
            source.is_prefix,
            source.rows(),
            sql::all_of(conditions)
        )
    });
    // Its key may have been built from what the split has wiped since.
    let remembered = sources.iter().filter(|_| plan.catalog.has_entries).filter_map(|source| {
        let key = if source.is_prefix { "rtrim(ob_key, '/')" } else { "ob_key" };
        let entries = source.remembered(wanted(key, source.is_prefix))?;
        let stays = sql::all![source.table.is_row("ob_e"), sql::not(goes(source.table))];
        let (store, scan) = (sql::literal(source.store), source.table.scan());
        Some(format!("SELECT {store}, {key}, {} FROM {entries} ob_e JOIN {scan} ON {stays}", source.is_prefix))
    });
    selects.chain(remembered).chain(["SELECT '', '', false WHERE false".to_owned()]).join("\nUNION ALL ")
}

/// A source's key, or its prefix without the closing slash.
pub fn key_of(source: &FileSource) -> String {
    if source.is_prefix { format!("rtrim({}, '/')", source.as_written) } else { source.key.clone() }
}

/// The rows whose value of `source` keeps a file: those of its rule, and those for which the policy does not say.
pub fn protecting_rows(plan: &Plan, source: &FileSource) -> Condition {
    let explains = |rule: &Rule| match source.column {
        Some(column) => {
            rule.spec.files.iter().any(|files| plan.reads(source.table, files.key.text()).own.contains(column))
        }
        // An expression may make no sense for another rule's rows.
        None => true,
    };
    let is_named = sql::any![&source.rule.condition, sql::not(source.table.under(explains))];
    let is_not_hollow = (source.key != source.as_written).then(|| format!("{} IS NOT NULL", source.key));
    sql::all![
        is_named,
        is_not_hollow,
        outlasts_the_wipe(plan, source).then(|| format!("NOT {}", is_tombstone(source.table)))
    ]
}

/// Whether an anonymised row would go on naming the file, as by its key, although the policy keeps nothing for that.
fn outlasts_the_wipe(plan: &Plan, source: &FileSource) -> bool {
    let (rule, read) = (source.rule, &plan.reads(source.table, source.text).own);
    let mut kept = rule.spec.keep.iter().chain(&rule.spec.signature);
    source.column.is_none()
        && (rule.role().becomes_tombstone() || rule.is_customer)
        && !kept.any(|name| read.contains(name.get_ref()))
}
