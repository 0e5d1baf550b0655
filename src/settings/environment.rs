//! Lays the `OFFBOARD_…` variables over the settings file.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Deserialize;
use toml::{Table, Value};

use super::Settings;

/// Only names that can be settings: others with the prefix belong to someone else, such as Kubernetes.
pub fn variables() -> Result<BTreeMap<String, String>> {
    let (settings, others): (BTreeMap<_, _>, BTreeMap<_, _>) = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| name.starts_with("OFFBOARD_"))
        .partition(|(name, _)| name == "OFFBOARD_POLICY" || name.contains("__"));
    for name in others.keys() {
        // Beside the right name, it may be what that is filled from.
        let has_twin = settings.keys().any(|right| right.replace("__", "_").eq_ignore_ascii_case(name));
        let spellings = settings_spelt_by(name).iter().map(|path| format!("OFFBOARD_{}", path.join("__"))).join(" or ");
        if !spellings.is_empty() && !has_twin {
            bail!("the variable {name} would be ignored; name it {spellings}, with two underscores");
        }
    }
    Ok(settings)
}

/// The paths of the settings that a name with single underscores may spell. A store's name may end at any of them.
fn settings_spelt_by(name: &str) -> Vec<Vec<&str>> {
    let Some((section, rest)) = name.strip_prefix("OFFBOARD_").and_then(|path| path.split_once('_')) else {
        return Vec::new();
    };
    // A store takes any key, so what Kubernetes sets for a service called `offboard-stores-minio` would pass for one.
    if rest.split('_').any(|word| word == "PORT") || rest.ends_with("SERVICE_HOST") {
        return Vec::new();
    }
    let has_names = ["STORES", "HOOKS"].contains(&&*section.to_uppercase());
    let named = rest.match_indices('_').map(|(at, _)| vec![section, &rest[..at], &rest[at + 1..]]);
    let url = rest.strip_suffix("_URL").map(|name| vec![section, name, "URL"]);
    let paths =
        if has_names { url.map_or_else(|| named.collect(), |url| vec![url]) } else { vec![vec![section, rest]] };
    paths.into_iter().filter(|path| is_setting(path)).collect()
}

fn is_setting(path: &[&str]) -> bool {
    let mut table = Table::new();
    set(&mut table, &path.join("__").to_uppercase(), "");
    // `policy` is no section.
    let is_unknown = |message: &str| message.starts_with("unknown field") || message.starts_with("invalid type: map");
    !Settings::deserialize(table).is_err_and(|error| is_unknown(error.message()))
}

pub fn apply(variables: &BTreeMap<String, String>, file: &mut Table) {
    for (name, value) in variables {
        set(file, name.trim_start_matches("OFFBOARD_"), value);
    }
}

fn set(table: &mut Table, path: &str, value: &str) {
    let Some((first, rest)) = path.split_once("__") else {
        table.insert(key_for(table, &path.to_lowercase()), value.into());
        return;
    };
    // Anything else in a section's place is the file's mistake, and is reported as that.
    if let Value::Table(section) = table.entry(key_for(table, first)).or_insert(Table::new().into()) {
        set(section, rest, value);
    }
}

/// The key that `name` stands for. A variable's name is mostly in capitals, and can have no dot or dash.
fn key_for(table: &Table, name: &str) -> String {
    let own = if name.contains(char::is_lowercase) { name.to_owned() } else { name.to_lowercase() };
    let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
    let alike = table.keys().find(|key| plain(key) == plain(name));
    alike.filter(|_| !table.contains_key(&own)).cloned().unwrap_or(own)
}
