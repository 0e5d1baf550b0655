//! Holds the policy's stores, containers and hooks against the settings.

use std::ops::Range;

use itertools::Itertools;
use toml::Spanned;

use crate::diagnostic::{Code, Diagnostic};
use crate::policy::{Container, Piece, Policy};
use crate::settings::Settings;
use crate::stores::{Store, Stores, key};
use crate::{db, spelling};

/// A store's name, and where the policy first names it. The settings name the vault's and the export's.
type Use<'a> = (&'a str, Option<Range<usize>>);

fn used_by_policy(policy: &Policy) -> Vec<Use<'_>> {
    let files = policy
        .all_rules()
        .flat_map(|rule| &rule.files)
        .map(|files| (files.store.as_str(), Some(files.key.text().span())));
    let containers = policy.tenant.containers.iter().map(|place| (place.get_ref().store.as_str(), Some(place.span())));
    files.chain(containers).unique_by(|(name, _)| *name).collect()
}

fn used_by_settings(settings: &Settings) -> impl Iterator<Item = Use<'_>> {
    let names = settings.vault.store.iter().chain(settings.export.as_ref().map(|export| &export.store));
    names.map(|name| (name.as_str(), None))
}

pub fn used<'a>(settings: &'a Settings, policy: &'a Policy) -> impl Iterator<Item = Use<'a>> {
    used_by_policy(policy).into_iter().chain(used_by_settings(settings)).unique_by(|(name, _)| *name)
}

/// What can be told without reaching a store.
pub fn problems(settings: &Settings, policy: &Policy) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (name, span) in used(settings, policy).filter(|(name, _)| !settings.stores.contains_key(*name)) {
        let add = format!("add [stores.{name}] with its url to the settings, and restart the daemons");
        let help = spelling::suggest(name, settings.stores.keys().map(String::as_str), &add);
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
    for hook in &policy.hooks {
        let name = hook.name.get_ref();
        if !settings.hooks.contains_key(name) {
            let add = format!("add [hooks.{name}] with its url and secret to the settings, and restart the daemons");
            let help = spelling::suggest(name, settings.hooks.keys().map(String::as_str), &add);
            found.push(
                Diagnostic::error(Code::Hook, format!("the hook `{name}` is not set up"), help).at(hook.name.span()),
            );
        }
    }
    for name in settings.hooks.keys().filter(|name| policy.hooks.iter().all(|hook| hook.name.get_ref() != *name)) {
        let message = format!("the settings have [hooks.{name}], but the policy does not, so it is never called");
        found.push(Diagnostic::warning(Code::Hook, message, "add a [[hook]] of that name to the policy"));
    }
    found
}

fn check_stores(settings: &Settings, policy: &Policy, stores: &Stores) -> Vec<Diagnostic> {
    let named: Vec<&Store> = used_by_policy(policy).iter().filter_map(|(name, _)| stores.get(name).ok()).collect();
    let mut found = Vec::new();
    for [one, other] in named.iter().array_combinations().filter(|[one, other]| one.overlaps(other)) {
        let message = format!(
            "the stores `{}` and `{}` overlap, so a file that a row names in one could be deleted through the other",
            one.name, other.name
        );
        let help = "use the outer store alone, and put the folder in the keys";
        found.push(Diagnostic::error(Code::Store, message, help));
    }
    let has_files = |store: &&Store| policy.all_rules().flat_map(|rule| &rule.files).any(|f| f.store == store.name);
    let can_block = policy.rules.iter().any(|rule| rule.retain.is_some());
    let own_vaults = named.iter().copied().filter(has_files).filter(|_| can_block && settings.vault.store.is_none());
    let written_to = own_vaults.chain(used_by_settings(settings).filter_map(|(name, _)| stores.get(name).ok()));
    for store in written_to.filter(|store| store.is_account()) {
        let message = format!("the store `{}` is a whole account, so it has no place for offboard's files", store.name);
        found.push(Diagnostic::error(Code::Store, message, "name a store that is one bucket in [vault] and [export]"));
    }
    found
}

fn check_container(spanned: &Spanned<Container>, stores: &Stores) -> Option<Diagnostic> {
    let container = spanned.get_ref();
    let (text, store) = (container.folder(), stores.get(&container.store).ok());
    let (problem, help) = if container.pieces().len() == 1 {
        (
            "is the same for every tenant, so one that leaves would take the others' files",
            "put {id} in it, or a column such as {slug}",
        )
    } else if container.pieces().iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains(['{', '}']))) {
        ("has a brace without its pair", "write {id} for the tenant's key, and {slug} for its column `slug`")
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
    let message = format!("the container `{}` {problem}", container.template);
    Some(Diagnostic::error(Code::Container, message, help).at(spanned.span()))
}
