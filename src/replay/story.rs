//! Sums up what the missed entries say of each request. One is known by its tenant and the time it was made, since its
//! number may have been given out again.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::archives;
use crate::ledger::missed::Missed;
use crate::requests::State;
use crate::vault::purge::expiries::Terms;

/// Where the missed entries leave a request.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Story {
    /// Its row, as the ledger has it.
    pub about: Value,
    pub has_split: bool,
    /// The state in which it ended with its tenant still there, and when.
    pub ended: Option<(State, DateTime<Utc>)>,
    pub skips_conflicts: bool,
    pub is_retried: bool,
    pub is_approved: bool,
    /// The keys of the doubts that were approved.
    pub doubts: Vec<String>,
    pub is_final: bool,
    /// An operator has since declared its tenant live.
    pub is_revived: bool,
    /// The entries' details for the archives that were written.
    pub archives: Vec<Value>,
    pub terms: Terms,
}

pub(super) fn all(missed: &Missed) -> Vec<Story> {
    let mut stories: IndexMap<(String, String), Story> = IndexMap::new();
    for entry in missed.entries() {
        let (recorded, about) = (&entry.recorded, &entry.about);
        if let ("tenant.live_again", Some(key)) = (&*recorded.action, recorded.subject.strip_prefix("tenant ")) {
            let theirs = stories.values_mut().filter(|story| story.has_split && story.about["tenant_key"] == key);
            theirs.for_each(|story| story.is_revived = true);
        }
        if !recorded.subject.starts_with("request ") || !about.is_object() {
            continue;
        }
        let story = stories.entry((about["tenant_id"].to_string(), about["created_at"].to_string())).or_default();
        // An erasure's confirmation is dropped once it has served, and has to serve again.
        let confirmation = story.about.get("confirm_hash").filter(|hash| !hash.is_null()).cloned();
        story.about = about.clone();
        confirmation.into_iter().for_each(|hash| story.about["confirm_hash"] = hash);
        let ended = |state: State| Some((state, recorded.at));
        match &*recorded.action {
            "request.split" | "request.done" => {
                (story.ended, story.has_split) = (None, true);
                let retentions = recorded.detail.as_ref().and_then(|it| Vec::deserialize(&it["retentions"]).ok());
                story.terms.retentions.extend(retentions.unwrap_or_default());
                // Those of the first split stand, since a repeat has kept them.
                let dates = BTreeMap::deserialize(story.about["dates"].take()).unwrap_or_default();
                story.terms.dates = dates.into_iter().chain(std::mem::take(&mut story.terms.dates)).collect();
            }
            archives::WRITTEN => story.archives.extend(recorded.detail.clone()),
            "request.finalised" => story.is_final = true,
            "request.approved" | "request.suspended" => story.is_approved = true,
            "doubts.approved" => {
                let approved = recorded.detail.as_ref().and_then(|it| Vec::<String>::deserialize(&it["doubts"]).ok());
                story.doubts.extend(approved.unwrap_or_default());
            }
            "request.retried" => (story.ended, story.is_retried) = (None, true),
            // An earlier replay has cancelled its backup's open copy of the request.
            "request.cancelled" if matches!(story.ended, Some((State::Undone, _))) => {}
            "request.cancelled" => story.ended = ended(State::Cancelled),
            "request.rejected" => story.ended = ended(State::Rejected),
            "request.failed" => story.ended = ended(State::Failed),
            "request.undone" => story.ended = ended(State::Undone),
            "request.undoing" => {
                story.ended = ended(State::Undone);
                story.skips_conflicts |= recorded.detail.as_ref().is_some_and(|it| it["skips_conflicts"] == true);
            }
            _ => {}
        }
    }
    stories.into_values().collect()
}
