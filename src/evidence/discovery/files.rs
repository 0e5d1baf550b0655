//! Columns whose values are the keys, or the URLs, of files in a store.

use std::collections::HashSet;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::{Found, folders, secrets};
use crate::catalog::{Catalog, Family, Relation, says_file, says_secret};
use crate::evidence::sampling::{Cell, Field, Place, Sample, Shape};
use crate::policy::DEFAULT_STORE;
use crate::policy::writing::{quoted, sql_name};
use crate::sql;
use crate::stores::key;

/// Values tried of each field. Each is a call to each store.
pub(super) const TRIED: usize = 4;
/// The segments of a URL's path that may come before the key.
const BASE_SEGMENTS: usize = 4;

pub struct FileColumn<'a> {
    pub table: &'a Relation,
    pub place: &'a Place<'a>,
    pub store: String,
    pub reading: Reading,
    /// Some that exist.
    pub keys: Vec<String>,
}

/// How a value gives a file's key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reading {
    Key,
    /// With what comes before the key.
    Url(String),
    /// It is a name in the folder that this column gives.
    InFolder(String),
    /// The same, in a folder that is the row's alone. Thumbnails lie there too, under other names.
    OwnFolder(String),
    /// It is a name in the folder that the row's `key` gives, under a `base` that is named after the column.
    Mounted {
        base: String,
        key: String,
    },
}

/// The keys that one value may stand for, likeliest first.
pub(super) type Readings = Vec<(Reading, String)>;

impl FileColumn<'_> {
    /// As an entry of `files`.
    pub fn entry(&self) -> String {
        let store =
            if self.store == DEFAULT_STORE { String::new() } else { format!(", store = {}", quoted(&self.store)) };
        let (place, column) = (self.place, quoted(&self.place.column.name));
        match &self.reading {
            Reading::Url(base) => format!("{{ url = {column}, base = {}{store} }}", quoted(base)),
            Reading::InFolder(folder) => {
                let key = format!("{}::text || '/' || nullif({}, '')", sql_name(folder), place.sql());
                format!("{{ key = {}{store} }}", quoted(&key))
            }
            Reading::OwnFolder(key) => format!("{{ prefix = {}{store} }}", quoted(&(sql_name(key) + "::text"))),
            Reading::Mounted { base, key } => {
                let folder = format!("{} || {}", sql::literal(base), sql_name(key));
                format!("{{ prefix = {}{store} }}", quoted(&folder))
            }
            Reading::Key if place.is_list || (store.is_empty() && !place.is_in_json()) => column,
            Reading::Key => format!("{{ key = {}{store} }}", quoted(&place.sql())),
        }
    }

    /// Whether `files` has a form for it. A list or a URL must be a whole column, and a list of keys in the default store.
    fn can_be_listed(&self) -> bool {
        let is_json = self.place.column.family == Family::Json;
        let is_whole = !self.place.is_in_json() || (is_json && self.place.name.ends_with("[]"));
        match (&self.reading, self.place.is_list) {
            (Reading::InFolder(_), is_list) => !is_list && (is_whole || is_json),
            (Reading::OwnFolder(_) | Reading::Mounted { .. }, _) => true,
            (Reading::Url(_), _) => is_whole,
            (Reading::Key, true) => is_whole && self.store == DEFAULT_STORE,
            (Reading::Key, false) => is_whole || is_json,
        }
    }
}

pub fn find<'a>(
    catalog: &'a Catalog,
    sample: &'a Sample<'a>,
    links: &[Found],
    tenants: Option<&Relation>,
) -> Vec<FileColumn<'a>> {
    let fields = catalog.tables().flat_map(|table| sample.of(table).fields.iter().map(move |field| (table, field)));
    let fields = fields.filter(|(table, field)| {
        let (column, name) = (field.place.column, &field.place.name);
        let is_link =
            links.iter().any(|link| link.child.oid == table.oid && link.place().name == *name && !link.is_mention)
                || table.has_foreign_key_on(name);
        (column.is_text() || matches!(column.family, Family::Json | Family::Array)) && !is_link
    });
    let tries: Vec<_> = fields
        .map(|(table, field)| {
            let names = candidates(table, field);
            let alone = names.clone().map(|(_, value)| value).unique().map(|value| readings(value));
            (table, field, alone.take(TRIED).collect_vec(), folders::tries(table, sample.of(table), field, names))
        })
        .collect();
    let keys = tries.iter().flat_map(|(.., alone, in_folders)| alone.iter().chain(in_folders)).flatten();
    let keys = keys.map(|(_, key)| key.clone()).unique().collect_vec();
    let mut found = Vec::new();
    let stores = if keys.is_empty() { Vec::new() } else { sample.stores() };
    // In a whole account a key starts with its bucket, and a guess could name a stranger's.
    for store in stores.into_iter().filter(|store| !store.is_account()) {
        let sizes = keys.iter().zip(store.sizes(&keys));
        let present: HashSet<&String> =
            sizes.filter(|(_, size)| matches!(size, Ok(Some(_)))).map(|(key, _)| key).collect();
        for (table, field, alone, in_folders) in &tries {
            for (reading, keys) in as_keys(alone, &present).into_iter().chain(folders::reading(in_folders, &present)) {
                found.push(FileColumn { table, place: &field.place, store: store.name.clone(), reading, keys });
            }
        }
    }
    folders::give(sample, tenants, &mut found);
    found.retain(FileColumn::can_be_listed);
    found
}

fn as_keys(values: &[Readings], present: &HashSet<&String>) -> Vec<(Reading, Vec<String>)> {
    let read = values.iter().filter_map(|readings| readings.iter().find(|(_, key)| present.contains(key)));
    // A name that is a key only now and then, as `logo.png` may be, is chance.
    let is_proof = |keys: &[String]| 2 * keys.len() >= values.len() || keys.iter().any(|key| key.contains('/'));
    read.cloned().into_group_map().into_iter().sorted().filter(|(_, keys)| is_proof(keys)).collect()
}

/// Each is sent to the stores, whose logs may keep it, so it must look like a file's name and be no secret.
fn candidates<'v>(table: &Relation, field: &'v Field) -> std::vec::IntoIter<&'v Cell> {
    let place = &field.place;
    let is_named = table.seems_to_name_files(place.column)
        || says_file(&place.label)
        || (says_file(&table.bare_name) && !place.is_in_json());
    let may_be_one = |value: &str| {
        let path = value.split('?').next().unwrap_or_default();
        let has_ending = path.rsplit_once('.').is_some_and(|(_, ending)| ending.len() <= 5 && Shape::is_name(ending));
        match Shape::of(value) {
            _ if secrets::is_secret(value) || value.contains(char::is_control) => false,
            Shape::Address => has_ending && value.contains('/'),
            Shape::Prose => has_ending,
            _ => is_named || has_ending || (value.contains('/') && !value.contains("://")),
        }
    };
    let is_secret = says_secret(&place.column.name) || says_secret(&place.label);
    field.cells.iter().filter(|(_, value)| !is_secret && may_be_one(value)).collect_vec().into_iter()
}

fn readings(value: &str) -> Readings {
    let mut readings = vec![(Reading::Key, value.to_owned())];
    if let Some(start) = value.find("://").map(|scheme| scheme + 2).or(value.starts_with('/').then_some(0)) {
        let path = value.split(['?', '#']).next().unwrap_or_default();
        let cuts =
            path.match_indices('/').map(|(slash, _)| slash + 1).filter(|cut| *cut > start).take(BASE_SEGMENTS + 2);
        // A base is shown, so it must have no password in it.
        let cuts = cuts.filter(|cut| !path[..*cut].contains('@'));
        readings.extend(cuts.map(|cut| {
            (Reading::Url(path[..cut].to_owned()), percent_decode_str(&path[cut..]).decode_utf8_lossy().into())
        }));
    }
    readings.retain(|(_, key)| key::check_foreign(key).is_ok());
    readings
}
