//! Tells an edit that could destroy more of the departed tenants' data from one that cannot.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{DEFAULT_STORE, Policy, whole_schema};
use crate::duration::Retention;

/// What a policy means for destruction, as the database remembers it. Layout, comments, hooks and
/// unset keys are left out, so that neither a reformatting nor a release with more keys is an edit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    tenant: Map<String, Value>,
    tables: BTreeMap<String, Table>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Table {
    rules: Vec<Map<String, Value>>,
    /// The references from it, as JSON text so that their order does not count.
    references: BTreeSet<String>,
}

impl Accepted {
    pub fn of(policy: &Policy) -> Accepted {
        let mut tables: BTreeMap<String, Table> = BTreeMap::new();
        for rule in policy.all_rules() {
            let mut keys = set_keys(rule);
            keys.remove("reason");
            tables.entry(rule.table.to_string()).or_default().rules.push(keys);
        }
        for reference in &policy.references {
            let text = Value::Object(set_keys(reference)).to_string();
            tables.entry(reference.from.get_ref().table.clone()).or_default().references.insert(text);
        }
        let mut tenant = set_keys(&policy.tenant);
        tenant.remove("row");
        Accepted { tenant, tables }
    }

    pub fn tenant_table(&self) -> Option<&str> {
        let is_tenant = |rule: &Map<String, Value>| rule.get("role").is_some_and(|role| role == "tenant");
        self.tables.iter().find(|(_, table)| table.rules.iter().any(is_tenant)).map(|(name, _)| name.as_str())
    }

    /// What `edited` changes, beyond rules for new tables and a longer `retain`.
    pub fn risky_edits(&self, edited: &Accepted) -> Vec<String> {
        let mut edits: Vec<String> =
            changed_keys(&self.tenant, &edited.tenant).map(|change| format!("[tenant]: {change}")).collect();
        for (name, before) in &self.tables {
            let Some(after) = edited.tables.get(name) else {
                edits.push(format!("{name}: its rule is gone; if another table has its rows, first add was = {name:?} to that one's rule, or what blocks need of them could go"));
                continue;
            };
            if before.references != after.references {
                edits.push(format!("{name}: its [[reference]] entries differ"));
            }
            if before.rules.len() != after.rules.len() {
                edits.push(format!("{name}: it had {} rules and has {}", before.rules.len(), after.rules.len()));
                continue;
            }
            let changes = before.rules.iter().zip(&after.rules).flat_map(|(before, after)| changed_keys(before, after));
            edits.extend(changes.map(|change| format!("{name}: {change}")));
        }
        // A table that `schema.*` left alone is no new table.
        for (name, after) in edited.tables.iter().filter(|(name, _)| !self.tables.contains_key(*name)) {
            let covers = |earlier: &&String| {
                let schema = name.split_once('.').map_or("public", |(schema, _)| schema);
                whole_schema(earlier) == Some(schema)
            };
            let is_left_alone = |rule: &Map<String, Value>| rule.len() == 2 && rule["role"] == "shared";
            if let Some(earlier) = self.tables.keys().find(covers).filter(|_| !after.rules.iter().all(is_left_alone)) {
                edits.push(format!("{name}: `{earlier}` left it alone, and it has a rule of its own"));
            }
        }
        edits
    }
}

fn set_keys(section: &impl Serialize) -> Map<String, Value> {
    let Ok(Value::Object(mut keys)) = serde_json::to_value(section) else { unreachable!("a section is a struct") };
    keys.retain(|_, value| {
        !(value.is_null() || *value == Value::Bool(false) || value.as_array().is_some_and(Vec::is_empty))
    });
    keys
}

fn changed_keys<'a>(
    before: &'a Map<String, Value>,
    after: &'a Map<String, Value>,
) -> impl Iterator<Item = String> + 'a {
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    keys.into_iter().filter_map(|key| match (before.get(key), after.get(key)) {
        (old, new) if old == new => None,
        (Some(old), Some(new)) if key == "retain" => {
            let [old, new] = [old, new].map(|value| Retention::deserialize(value).ok());
            (!old.zip(new).is_some_and(|(old, new)| new.is_at_least(old))).then(|| "`retain` is shorter".to_owned())
        }
        (old, new) => {
            let [old, new] = [old, new].map(|value| value.map_or("unset".to_owned(), in_words));
            Some(format!("`{key}` was {old} and is {new}"))
        }
    })
}

/// A stored value, close to how the policy spells it.
fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(in_words).join(", "),
        Value::Object(keys) => {
            if let (Some(column), Some(value)) = (keys.get("column"), keys.get("value")) {
                return format!("{} = {}", in_words(column), in_words(value));
            }
            let is_implied = |key: &str, value: &Value| {
                value.is_null() || *value == false || (key == "store" && *value == DEFAULT_STORE)
            };
            let part = |(key, value): (&String, &Value)| match value.is_object() {
                true => in_words(value),
                false => format!("{key} {}", in_words(value)),
            };
            keys.iter().filter(|(key, value)| !is_implied(key, value)).map(part).join(" ")
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLINIC: &str = include_str!("../../examples/clinic/policy.toml");

    fn edits(edited: &str) -> Vec<String> {
        let [before, after] = [CLINIC, edited].map(|text| Accepted::of(&Policy::read(text).0.unwrap()));
        before.risky_edits(&after)
    }

    #[test]
    fn a_new_table_a_longer_retention_a_hook_and_another_spelling_are_safe() {
        let edited = CLINIC.replace("5 years", "P7Y").replace("6 years", "72 months").replace('\n', "\r\n")
            + "[[rule]]\ntable = 'notes'\nrole = 'owned'\n[[hook]]\nname = 'billing'\nwhen = 'after'";
        assert_eq!(edits(&edited), [""; 0]);
    }

    #[test]
    fn anything_else_is_named() {
        assert_eq!(edits(&CLINIC.replace("5 years", "4 years")), ["pets: `retain` is shorter"]);
        assert_eq!(edits(&CLINIC.replace("owner = \"owner_id\"", "")), ["pets: `owner` was owner_id and is unset"]);
        assert_eq!(
            edits(&CLINIC.replace("[\"pdf_key\"]", "[{ prefix = 'id', store = 'old' }]").replace("now()", "NULL")),
            [
                "clinics: `set` was closed_at = now() and is closed_at = NULL",
                "invoices: `files` was column pdf_key and is store old prefix id"
            ]
        );
    }
}
