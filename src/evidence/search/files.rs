//! Searches the names of a store's files. What is in the tenant's own containers is the sweep's to account for.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;

use super::Search;
use super::index::{MarkId, Scratch};
use super::names::Meaning;
use super::tally::Place;
use super::whose::Whose;
use crate::evidence::marks::Kind;
use crate::files::claims::Queued;
use crate::files::{Session, containers};
use crate::outbox::PARTS_PER_ITEM;
use crate::plan::model::TENANT_TABLE;
use crate::stores::key;

/// So that a store's findings fit a screen.
const MOST_CONTAINERS: usize = 20;

fn is_bare(word: &str) -> bool {
    word.len() <= 24 && word.chars().all(|c| c.is_ascii_lowercase() || c == '_' || c == '-')
}

impl Search<'_> {
    pub(super) fn store(&self, session: &Session, name: &str, place: &mut Place) -> Result<()> {
        let (store, mut scratch, mut batch) = (session.app.stores.confirmed(name)?, Scratch::default(), Vec::new());
        let mut own: HashMap<usize, Vec<String>> = HashMap::new();
        store.names(&mut |file| {
            session.app.ensure_running()?;
            let mut marks = Vec::new();
            for mark in self.marks_in(file, &mut scratch) {
                let tenant = self.index.origin(mark).tenant;
                let own = match own.entry(tenant) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(session.containers_in(&self.tenants[tenant], name)?),
                };
                marks.extend((!own.iter().any(|prefix| key::is_under(file, prefix))).then_some(mark));
            }
            batch.extend((!marks.is_empty() && !store.is_marker(file)).then(|| (file.to_owned(), marks)));
            if batch.len() < PARTS_PER_ITEM { Ok(()) } else { self.count_files(session, name, &mut batch, place) }
        })?;
        self.count_files(session, name, &mut batch, place)
    }

    fn marks_in(&self, file: &str, scratch: &mut Scratch) -> Vec<MarkId> {
        let (index, mut marks) = (&self.index, Vec::new());
        let (folders, name) = file.rsplit_once('/').unwrap_or(("", file));
        index.search(file.as_bytes(), None, scratch, &mut |mark, _| marks.push(mark));
        // So that an address stands alone in `export-ann@mail.example.csv`, and a key in `org_1/`.
        let loosened = [folders, name.rsplit_once('.').unwrap_or_default().0].map(|part| part.replace(['_', '-'], "/"));
        index.search(loosened[0].as_bytes(), None, scratch, &mut |mark, _| marks.push(mark));
        let mut of_kind = |text: &str, meaning: Option<&Meaning>, kind: Kind| {
            let mut found = |mark, _| marks.extend((index.origin(mark).kind == kind).then_some(mark));
            index.search(text.as_bytes(), meaning, scratch, &mut found);
        };
        if name.contains('@') {
            of_kind(&loosened[1], None, Kind::Address);
        }
        // A folder that has just the tenant's name is its own, however plain that is.
        folders.split('/').for_each(|folder| of_kind(folder, Some(&Meaning::Row(TENANT_TABLE)), Kind::Name));
        for (above, folder) in folders.split('/').tuple_windows() {
            index.in_folder(above, folder, &mut |mark, _| marks.push(mark));
        }
        marks.into_iter().sorted_unstable().dedup().collect()
    }

    fn count_files(
        &self,
        session: &Session,
        store: &str,
        batch: &mut Vec<(String, Vec<MarkId>)>,
        place: &mut Place,
    ) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let keys = batch.iter().map(|(key, _)| key.clone()).collect_vec();
        let folders = keys.iter().flat_map(|key| key::folders(key)).unique().map(str::to_owned).collect_vec();
        let others = session.look(|conn, plan| containers::of_others(conn, plan, store, "", &folders))?;
        let (others, claims) = (HashSet::<String>::from_iter(others), session.claims(store, &keys, Queued::AllWork)?);
        for ((key, mut marks), claim) in batch.drain(..).zip(claims) {
            let whose = match claim {
                Some(_) => Whose::Claimed,
                None if key::folders(&key).any(|folder| others.contains(folder)) => Whose::Live,
                None => Whose::Nobody,
            };
            marks.retain(|mark| whose == Whose::Nobody || !self.index.origin(*mark).is_small_key());
            let container = (whose == Whose::Nobody).then(|| self.container_of(&key)).flatten();
            let container =
                container.filter(|one| place.columns.len() < MOST_CONTAINERS || place.columns.contains_key(one));
            place.count(&self.index, &container.unwrap_or_default(), whose, &marks);
        }
        Ok(())
    }

    /// The template of a container that would hold `file`, if one of its folders is a tenant's key or name and those
    /// above are bare words. It shows no value.
    fn container_of(&self, file: &str) -> Option<String> {
        let (mut scratch, mut above) = (Scratch::default(), String::new());
        for folder in file.rsplit_once('/')?.0.split('/') {
            let after_a_word =
                folder.find(['_', '-']).map(|at| folder.split_at(at + 1)).filter(|(word, _)| is_bare(word));
            // A plain key is the tenant's only under its name: in `users/41/` it is a user's.
            let named = self.marks_in(&format!("{above}{folder}/"), &mut scratch);
            let mut has_a_mark = false;
            for (word, value) in [("", folder)].into_iter().chain(after_a_word) {
                let mut column = None;
                let mut found = |mark: MarkId, is_whole: bool| {
                    let origin = self.index.origin(mark);
                    let is_key = origin.table == Some(TENANT_TABLE) && origin.column == self.plan.tenant_key().name;
                    has_a_mark = true;
                    match origin.kind {
                        Kind::Key if is_whole && is_key && named.contains(&mark) => column = Some("id"),
                        Kind::Name if is_whole => column = Some(&origin.column),
                        _ => {}
                    }
                };
                self.index.search(value.as_bytes(), Some(&Meaning::Row(TENANT_TABLE)), &mut scratch, &mut found);
                if let Some(column) = column {
                    return Some(format!("{above}{word}{{{column}}}"));
                }
            }
            above = (is_bare(folder) && !has_a_mark).then(|| format!("{above}{folder}/"))?;
        }
        None
    }
}
