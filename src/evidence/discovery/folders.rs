//! Files that a row names without their folder, which is called after one of its ids.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::ensure;
use itertools::Itertools;
use uuid::Uuid;

use super::files::{FileColumn, Reading, Readings, TRIED};
use super::types::has_type_column;
use crate::catalog::{Column, Family, Relation, says_secret};
use crate::evidence::sampling::{Cell, Field, Rows, Sample};
use crate::stores::{Store, key};

/// A folder with more is no one file's.
const MOST_VERSIONS: usize = 100;

/// The keys to look for, for the most telling of `names`.
pub fn tries<'c>(table: &Relation, rows: &Rows, field: &Field, names: impl Iterator<Item = &'c Cell>) -> Vec<Readings> {
    let counts = field.values().counts();
    let all = names.filter_map(|(row, name)| Some((name, in_folder(table, rows, field, *row, name)?)));
    // Any folder may have a `logo.png`, and a row whose ids are the same does not tell them apart.
    let all = all.sorted_by_key(|(name, readings)| {
        (!readings.iter().map(|(_, key)| key).all_unique(), counts.get(name.as_str()))
    });
    all.map(|(_, readings)| readings).take(TRIED).collect()
}

/// The folders of the row's links come first, since one may be a tenant's. A link to several tables names no one folder.
fn in_folder(table: &Relation, rows: &Rows, field: &Field, row: usize, name: &str) -> Option<Readings> {
    let [id] = table.key()?[..] else { return None };
    let is_id =
        |column: &&Column| matches!(column.family, Family::Integer | Family::Uuid) && !says_secret(&column.name);
    let is_link = |column: &&Column| {
        *column != id
            && (table.has_foreign_key_on(&column.name) || column.looks_like_link() && !has_type_column(table, column))
    };
    let readings = table.columns.iter().filter(is_link).filter(is_id).chain([id]).filter_map(|column| {
        let key = format!("{}/{name}", rows.value(&column.name, row)?);
        key::check_foreign(&key).is_ok().then(|| (Reading::InFolder(column.name.clone()), key))
    });
    let mounted = bases(table, field.place.column).into_iter().filter_map(|base| {
        let key = format!("{base}{}/{name}", rows.value(&id.name, row)?);
        key::check_foreign(&key).is_ok().then(|| (Reading::Mounted { base, key: id.name.clone() }, key))
    });
    (is_id(&id) && !name.contains('/')).then(|| readings.chain(mounted).collect())
}

/// Where CarrierWave puts a column's files, as `uploads/candidate/resume/`, for each singular that the table may have.
fn bases(table: &Relation, column: &Column) -> Vec<String> {
    let singular = |(plural, singular)| Some(format!("{}{singular}", table.bare_name.strip_suffix(plural)?));
    let models = [("s", ""), ("es", ""), ("ies", "y"), ("people", "person")].into_iter().filter_map(singular);
    models.cartesian_product(["uploads/", ""]).map(|(model, top)| format!("{top}{model}/{}/", column.name)).collect()
}

/// The first folder that has the most of them. Two tables' early ids are often the same, so it must have nearly all.
pub fn reading(values: &[Readings], present: &HashSet<&String>) -> Option<(Reading, Vec<String>)> {
    let found = values.iter().flatten().filter(|(_, key)| present.contains(key));
    let keys_by =
        |reading: &Reading| found.clone().filter(|(by, _)| by == reading).map(|(_, key)| key.clone()).collect_vec();
    let each = found.clone().map(|(reading, _)| (reading.clone(), keys_by(reading)));
    each.min_by_key(|(_, keys)| Reverse(keys.len())).filter(|(_, keys)| 4 * keys.len() >= 3 * values.len())
}

/// Gives rows their whole folders, where nothing else seems to be kept in those.
pub fn give(sample: &Sample, tenants: Option<&Relation>, found: &mut [FileColumn]) {
    let is_id = |folder: &str| folder.parse::<i64>().is_ok() || Uuid::try_parse(folder).is_ok();
    let is_user =
        |files: &&FileColumn| files.keys.iter().any(|key| key.split_once('/').is_some_and(|(top, _)| is_id(top)));
    let users = found.iter().filter(is_user).map(|files| (files.store.clone(), files.table.oid)).unique();
    let users = users.counts_by(|(store, _)| store);
    let tenant_keys = tenants.and_then(|table| sample.of(table).field(&table.key()?[0].name));
    let tenant_keys: HashSet<&str> = tenant_keys.into_iter().flat_map(Field::values).collect();
    for files in found.iter_mut().filter(|files| users.get(&files.store) == Some(&1)) {
        let (table, rows) = (files.table, sample.of(files.table));
        let Reading::InFolder(id) = &files.reading else { continue };
        // A person's or a tenant's folder takes all their uploads.
        let is_a_file = !table.has_logins() && tenants.is_none_or(|tenants| tenants.oid != table.oid);
        let named = (0..rows.count).filter_map(|row| rows.value(id, row).zip(rows.value(&files.place.name, row)));
        let like_tenants = named.filter(|(folder, _)| tenant_keys.contains(folder)).take(TRIED);
        let mut tried = files.keys.iter().filter_map(|key| key.split_once('/')).chain(like_tenants).unique();
        let store = sample.stores().into_iter().find(|store| store.name == files.store);
        if is_a_file
            && table.column(id).is_some_and(|column| table.is_keyed_by(column))
            && tried.all(|(folder, name)| store.is_some_and(|store| has_only_versions(store, folder, name)))
        {
            files.reading = Reading::OwnFolder(id.clone());
        }
    }
}

/// Whether every file in `folder` is called after `name`, as `thumb_cat.webp` is after `cat.png`.
fn has_only_versions(store: &Store, folder: &str, name: &str) -> bool {
    let (stem, mut seen) = (name.rsplit_once('.').map_or(name, |(stem, _)| stem), 0);
    let listed = store.list(folder, &mut |entry| {
        seen += 1;
        let last = entry.key.rsplit('/').next().unwrap_or_default();
        let is_version = last.rsplit_once('.').map_or(last, |(own, _)| own).contains(stem);
        ensure!(is_version && seen <= MOST_VERSIONS, "it has other files");
        Ok(())
    });
    listed.is_ok()
}
