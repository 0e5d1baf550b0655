//! Holds the policy's stores, containers and hooks against the settings, and against the stores themselves.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use toml::Spanned;

use super::mentions::has_word;
use crate::app::App;
use crate::db;
use crate::diagnostic::{Code, Diagnostic};
use crate::hooks::Endpoint;
use crate::jobs::files::containers::{ID, containers_of, template};
use crate::policy::{Container, FileKey, Policy};
use crate::settings::Settings;
use crate::spelling;
use crate::stores::{Outcome, Store, Stores, key};

/// A store's name, and where the policy first names it. The settings name the vault's and the export's.
type Use<'a> = (&'a str, Option<Range<usize>>);

fn used_by_policy(policy: &Policy) -> Vec<Use<'_>> {
    let files = policy.all_rules().flat_map(|rule| &rule.files).map(|files| {
        let (FileKey::Column(text) | FileKey::Expression(text) | FileKey::Prefix(text)) = &files.key;
        (files.store.as_str(), Some(text.span()))
    });
    let containers = policy.tenant.containers.iter().map(|place| (place.get_ref().store.as_str(), Some(place.span())));
    files.chain(containers).unique_by(|(name, _)| *name).collect()
}

fn used_by_settings(settings: &Settings) -> impl Iterator<Item = Use<'_>> {
    let names = settings.vault.store.iter().chain(settings.export.as_ref().map(|export| &export.store));
    names.map(|name| (name.as_str(), None))
}

fn used<'a>(settings: &'a Settings, policy: &'a Policy) -> impl Iterator<Item = Use<'a>> {
    used_by_policy(policy).into_iter().chain(used_by_settings(settings)).unique_by(|(name, _)| *name)
}

/// What can be told without reaching a store.
pub fn check(settings: &Settings, policy: &Policy) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = Vec::new();
    for (name, span) in used(settings, policy).filter(|(name, _)| !settings.stores.contains_key(*name)) {
        let add: String = format!("add [stores.{name}] with its url to the settings");
        let help: String = spelling::suggest(name, settings.stores.keys().map(String::as_str), &add);
        found.push(Diagnostic {
            span,
            ..Diagnostic::error(Code::Store, format!("the store `{name}` is not set up"), help)
        });
    }
    match Stores::open(settings) {
        Ok(stores) => {
            found.extend(check_stores(settings, policy, &stores));
            found.extend(policy.tenant.containers.iter().filter_map(|container| check_container(container, &stores)));
        }
        Err(error) => found.push(Diagnostic::error(Code::Store, db::describe(&error), "correct the settings")),
    }
    found.extend(keys_that_move(policy));
    for hook in &policy.hooks {
        let name: &str = hook.name.get_ref();
        if !settings.hooks.contains_key(name) {
            let add: String = format!("add [hooks.{name}] with its url and secret to the settings");
            let help: String = spelling::suggest(name, settings.hooks.keys().map(String::as_str), &add);
            found.push(
                Diagnostic::error(Code::Hook, format!("the hook `{name}` is not set up"), help).at(hook.name.span()),
            );
        }
    }
    for name in settings.hooks.keys().filter(|name| policy.hooks.iter().all(|hook| hook.name.get_ref() != *name)) {
        let message: String =
            format!("the settings have [hooks.{name}], but the policy does not, so it is never called");
        found.push(Diagnostic::warning(Code::Hook, message, "add a [[hook]] of that name to the policy"));
    }
    found
}

fn check_stores(settings: &Settings, policy: &Policy, stores: &Stores) -> Vec<Diagnostic> {
    let named: Vec<&Store> = used_by_policy(policy).iter().filter_map(|(name, _)| stores.get(name).ok()).collect();
    let mut found: Vec<Diagnostic> = Vec::new();
    for [one, other] in named.iter().array_combinations().filter(|[one, other]| one.overlaps(other)) {
        let message: String = format!(
            "the stores `{}` and `{}` overlap, so a file that a row names in one could be deleted through the other",
            one.name, other.name
        );
        found.push(Diagnostic::error(
            Code::Store,
            message,
            "use the outer store alone, and put the folder in the keys",
        ));
    }
    let has_files = |store: &&Store| policy.all_rules().flat_map(|rule| &rule.files).any(|f| f.store == store.name);
    let can_block: bool = policy.rules.iter().any(|rule| rule.retain.is_some());
    let own_vaults = named.iter().copied().filter(has_files).filter(|_| can_block && settings.vault.store.is_none());
    let written_to = own_vaults.chain(used_by_settings(settings).filter_map(|(name, _)| stores.get(name).ok()));
    for store in written_to.filter(|store| store.is_account()) {
        let message: String =
            format!("the store `{}` is a whole account, so it has no place for offboard's files", store.name);
        found.push(Diagnostic::error(Code::Store, message, "name a store that is one bucket in [vault] and [export]"));
    }
    found
}

/// After the move such a row would name another key, and the sweep would take its file for a stray.
fn keys_that_move(policy: &Policy) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = Vec::new();
    for rule in policy.rules.iter().filter(|rule| rule.can_move()) {
        let tenant = if rule.tenant.is_empty() { &policy.tenant.column } else { &rule.tenant };
        for files in &rule.files {
            if let FileKey::Expression(text) | FileKey::Prefix(text) = &files.key
                && let Some(column) = tenant.iter().find(|column| has_word(text.get_ref(), column.get_ref()))
            {
                let message: String = format!(
                    "this key is built from `{}`, which changes when the row moves, so the row would lose its file",
                    column.get_ref()
                );
                found.push(
                    Diagnostic::error(Code::Store, message, "keep the whole key in a column of its own")
                        .at(text.span()),
                );
            }
        }
    }
    found
}

fn check_container(spanned: &Spanned<Container>, stores: &Stores) -> Option<Diagnostic> {
    let container: &Container = spanned.get_ref();
    let (text, store): (&str, Option<&Store>) = (template(container), stores.get(&container.store).ok());
    let (problem, help): (&str, &str) = if !text.contains(ID) {
        ("is the same for every tenant, so one that leaves would take the others' files", "put {id} in it")
    } else if text.replace(ID, "").contains(['{', '}']) {
        ("has a placeholder that does not exist", "{id}, the tenant's key, is the only one")
    } else if key::check_foreign(text).is_err() {
        ("is not a plain path inside the store", "write it as a key starts, such as \"tenants/{id}\"")
    } else if container.is_bucket && text.contains('/') {
        ("is not a bucket's name", "for a folder, write `prefix` in place of `bucket`")
    } else if container.is_bucket && store.is_some_and(|store| !store.is_account() && !store.is_local()) {
        (
            "is a bucket, but its store is one bucket itself",
            "give the store the url s3://, az:// or gs:// alone, and start each key of `files` with its bucket",
        )
    } else {
        return None;
    };
    Some(
        Diagnostic::error(Code::Container, format!("the container `{}` {problem}", container.template), help)
            .at(spanned.span()),
    )
}

/// Reaches each store that is used, and reads each hook's secret. It writes nothing, and calls no hook.
pub async fn probe(app: &App, policy: &Policy) -> Vec<Diagnostic> {
    // A policy that does not compile has errors of its own to show.
    let sample: Option<String> = any_tenant(app).await.unwrap_or_default();
    let (app, policy): (App, Policy) = (app.clone(), policy.clone());
    let probed = tokio::task::spawn_blocking(move || {
        let stores = used(&app.settings, &policy).filter_map(|(name, span)| {
            let place =
                sample.iter().flat_map(|tenant| containers_of(&policy, tenant)).find(|place| place.store == name);
            let found: Diagnostic = probe_store(app.stores.get(name).ok()?, place.map(|place| place.prefix))?;
            Some(Diagnostic { span, ..found })
        });
        let hooks = app.settings.hooks.iter().filter_map(|(name, hook)| {
            let message: String =
                format!("the hook `{name}` cannot be called: {}", db::describe(&Endpoint::new(hook).err()?));
            Some(Diagnostic::error(Code::Hook, message, format!("correct [hooks.{name}] in the settings")))
        });
        stores.chain(hooks).collect()
    });
    probed.await.expect("a probe does not panic")
}

async fn any_tenant(app: &App) -> Result<Option<String>> {
    let select: String = app.plan().await?.select_tenants("true");
    let first: String = format!("SELECT key FROM ({select}) tenant WHERE NOT is_system AND NOT is_protected LIMIT 1");
    app.db.transaction(|conn| Ok(db::query(first).column(conn)?.pop())).await
}

/// A whole account is judged by one tenant's `container`.
fn probe_store(store: &Store, container: Option<String>) -> Option<Diagnostic> {
    let name: &str = &store.name;
    let place: Option<String> = if store.is_account() { container } else { Some(String::new()) };
    let keeps: Outcome<Option<String>> =
        store.confirm().and_then(|()| place.map_or(Ok(None), |prefix| store.keeps_copies(&prefix)));
    match keeps {
        Ok(keeps) => keeps.map(|setting| {
            let message: String = format!("the store `{name}` keeps copies of deleted files by {setting}");
            let help: &str =
                "receipts will count its files as retained, and not as deleted; turn that off, or let it lapse";
            Diagnostic::warning(Code::StoreKeepsCopies, message, help)
        }),
        Err(fault) => {
            let help: String = format!("correct [stores.{name}] in the settings, or the store's permissions");
            Some(Diagnostic::error(Code::Store, format!("cannot use store `{name}`: {fault}"), help))
        }
    }
}
