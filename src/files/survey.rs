//! Lists a store's folders, and holds each file against the claims on it.

use std::mem;

use anyhow::Result;

use super::claims::{Claim, Queued};
use super::{Session, Spool, containers};
use crate::outbox::PARTS_PER_ITEM;
use crate::stores::{Entry, Store, key};

impl Session<'_> {
    /// Visits each file under `prefixes` with the claim on it. Returns each listing's outcome, which is false for a
    /// prefix in a bucket that does not exist.
    pub fn survey(
        &self,
        store: &Store,
        prefixes: &[String],
        mut visit: impl FnMut(Entry, Option<Claim>) -> Result<()>,
    ) -> Result<Vec<(String, Result<bool>)>> {
        let (mut batch, mut listings) = (Vec::new(), Vec::new());
        let mut hand_on = |files: Vec<Entry>| {
            let keys: Vec<String> = files.iter().map(|file| file.key.clone()).collect();
            let claims = self.claims(&store.name, &keys, Queued::AllWork)?;
            files.into_iter().zip(claims).try_for_each(|(file, claim)| visit(file, claim))
        };
        for prefix in prefixes {
            let mut own_outcome = self.app.ensure_running();
            let exists = store.list(prefix, &mut |file| {
                batch.push(file);
                if batch.len() >= PARTS_PER_ITEM && own_outcome.is_ok() {
                    own_outcome = self.app.ensure_running().and_then(|()| hand_on(mem::take(&mut batch)));
                }
                anyhow::ensure!(own_outcome.is_ok(), "the survey has ended");
                Ok(())
            });
            own_outcome?;
            listings.push((prefix.clone(), exists));
        }
        hand_on(batch).map(|()| listings)
    }

    /// As `survey`, where every listing must succeed. Returns how many are in a bucket that does not exist.
    pub fn survey_all(
        &self,
        store: &str,
        prefixes: &[String],
        visit: impl FnMut(Entry, Option<Claim>) -> Result<()>,
    ) -> Result<usize> {
        let listings = self.survey(self.app.stores.confirmed(store)?, prefixes, visit)?;
        listings.into_iter().map(|(_, exists)| Ok(usize::from(!exists?))).sum()
    }

    /// The files under blocked rows' `prefixes` that have no copy.
    pub fn late_files(&self, store: &str, mut prefixes: Vec<String>) -> Result<Spool<String>> {
        let too_wide = self.too_wide(store, "", &prefixes)?;
        prefixes.retain(|prefix| key::check_foreign(prefix).is_ok() && !too_wide.contains(prefix));
        let mut late = Spool::new()?;
        self.survey_all(store, &prefixes, |file, claim| match claim {
            Some(Claim::Uncopied) if !file.is_past => late.push(&file.key),
            _ => Ok(()),
        })?;
        Ok(late)
    }

    /// Those of `prefixes` that are, or hold, the container of a tenant other than `tenant`.
    pub fn too_wide(&self, store: &str, tenant: &str, prefixes: &[String]) -> Result<Vec<String>> {
        self.look(|conn, plan| containers::covering_others(conn, plan, store, tenant, prefixes))
    }
}
