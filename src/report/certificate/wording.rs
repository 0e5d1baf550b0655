//! The certificate in plain words, the same in the signed file and on the page.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{Certificate, Kept, Since};
use crate::split::receipt::Counts;
use crate::words::{count, days, time};

#[derive(Serialize)]
pub struct Section {
    pub heading: &'static str,
    pub sentences: Vec<String>,
}

impl Certificate {
    pub fn issued_by(&self) -> String {
        self.issuer.clone().unwrap_or_else(|| "the holder of the signing key".to_owned())
    }

    pub fn sections(&self) -> Vec<Section> {
        let all = [
            ("What was destroyed", self.destroyed()),
            ("What was handed over", self.handed_over()),
            ("What is kept", self.kept()),
            ("What has happened since", self.since()),
            ("How this was checked", self.checked()),
            ("Other copies", self.other_copies()),
        ];
        all.into_iter().map(|(heading, sentences)| Section { heading, sentences }).collect()
    }

    pub fn subject(&self) -> &'static str {
        if self.tenant.is_person { "person" } else { "tenant" }
    }

    fn total(&self, of: fn(&Counts) -> u64) -> u64 {
        self.rows.values().map(of).sum()
    }

    fn destroyed(&self) -> Vec<String> {
        let (rows, files) = (self.total(|it| it.deleted) + self.swept.values().sum::<u64>(), &self.files);
        let deleted = format!(
            "Deleted at the departure: {} and {}.",
            count(rows, "record"),
            count(files.deleted + files.swept, "file")
        );
        let later = &self.today.deleted_since;
        let last_copy = match (self.final_at, self.undo_until) {
            (None, Some(until)) if until > self.issued_at && !self.is_held => {
                format!("One copy of these remains until {}, so that a mistake can be undone.", time(until))
            }
            (None, _) => {
                "One copy of these, made so that a mistake could be undone, has not been destroyed yet.".to_owned()
            }
            (Some(_), _) if self.today.has_work_left => "Work on some of the files is still under way.".to_owned(),
            (Some(at), _) => {
                let at = [later.last_at, self.today.copies_deleted_at].into_iter().flatten().fold(at, Ord::max);
                format!("The last copy of these, but for any under “Other copies”, was destroyed on {}.", time(at))
            }
        };
        let notes = [
            some(
                files.swept,
                "file",
                "deleted from the tenant's containers, where no record named them (counted above)",
            ),
            some(
                self.total(|it| it.anonymised),
                "record",
                if self.tenant.is_person {
                    "of the person wiped of their personal details"
                } else {
                    "of the tenant and its staff wiped of their personal details"
                },
            ),
            some(self.went_ahead.values().sum(), "record", "deleted that belonged to records which then stayed"),
            some(files.missing, "file", "already missing"),
            some(files.left_for_a_day, "file", "written after the departure, and left for a day before deletion"),
            later.last_at.map(|at| format!("Deleted since: {}, the last on {}.", count(later.files, "file"), time(at))),
        ];
        let uncounted = "Records that stayed or arrived later go once nothing keeps them, and are not counted here.";
        let not_done =
            files.dismissed.iter().map(|it| format!("Not done: an operator dismissed {} for {}.", it.task, it.target));
        [deleted]
            .into_iter()
            .chain(notes.into_iter().flatten())
            .chain(not_done.unique())
            .chain([last_copy, uncounted.to_owned()])
            .collect()
    }

    fn handed_over(&self) -> Vec<String> {
        let receiver = format!(
            "handed to {}, who now looks after the tenant's customers",
            self.successor.as_ref().or(self.issuer.as_ref()).map_or("the issuer", String::as_str)
        );
        let stayed = "left in place, since someone else looks after what they are about";
        or(
            [some(self.total(|it| it.moved), "record", &receiver), some(self.total(|it| it.stayed), "record", stayed)],
            "Nothing.",
        )
    }

    fn kept(&self) -> Vec<String> {
        let (today, files) = (&self.today, &self.files);
        let blocks = match today.kept.is_empty() {
            true => "No blocks. Nothing is locked away for a retention period.",
            false => {
                "These are locked away, each with its history in one block. The application cannot see a block, and it is destroyed at its date."
            }
        };
        let list =
            |all: &BTreeMap<String, u64>| all.iter().map(|(table, rows)| format!("{rows} of {table}")).join(", ");
        let anonymised = list(&today.anonymised);
        let notes = [
            some(
                if today.kept.is_empty() { 0 } else { files.blocked + files.older_versions + files.archived },
                "file",
                "locked away with their records at the departure",
            ),
            (!anonymised.is_empty()).then(|| {
                format!(
                    "Wiped records ({anonymised}) remain while others refer to them. They may keep a signer's name."
                )
            }),
            match &self.shared {
                Some(all) if all.is_empty() => None,
                Some(all) => Some(format!("Shared records that bear the tenant's id ({}) remain.", list(all))),
                None => Some("Shared records that bear the tenant's id could not be counted.".to_owned()),
            },
            some(today.written_since, "wiped record", "written to again since, so that personal details may be back"),
            some(
                self.total(|it| it.held),
                "record",
                "left in use at the departure, since remaining records referred to them",
            ),
            some(files.kept, "file", "left in place at the departure, for a remaining record or another tenant"),
            (files.containers_empty == Some(false)).then(|| {
                "The tenant's containers were not left empty at the departure: a file stays while a remaining record names it."
                    .to_owned()
            }),
            self.is_held.then(|| {
                format!("The {} is under a legal hold. Nothing more is destroyed until that is lifted.", self.subject())
            }),
            today.is_key_reused.then(|| {
                "The tenant's id has been in use before or since. This covers every tenant that left under it."
                    .to_owned()
            }),
        ];
        let blocks = [blocks.to_owned()].into_iter().chain(today.kept.iter().map(Kept::sentence));
        blocks.chain(notes.into_iter().flatten()).collect()
    }

    fn since(&self) -> Vec<String> {
        let tell = |since: &Since, what: &str| {
            some(since.blocks, "block", &format!("{what}, the last on {}", time(since.last_at?)))
        };
        let purged = tell(&self.today.purged, "purged, and so destroyed, at the end of the retention period");
        or(
            [purged, tell(&self.today.restored, "restored, and handed to another tenant")],
            "Nothing has been purged or restored.",
        )
    }

    fn checked(&self) -> Vec<String> {
        let search = match &self.today.search {
            None => format!("The database has not been searched for traces of the {} yet.", self.subject()),
            Some(search) => {
                let found = match (search.traces + search.allowed, search.allowed) {
                    (0, _) => "none".to_owned(),
                    (all, 0) => format!("some, in {all} of the records and files"),
                    (all, kept) => {
                        format!(
                            "some, in {all} of the records and files. The issuer has chosen to keep {kept} of those"
                        )
                    }
                };
                let unread = (search.unread > 0)
                    .then(|| format!(" It could not read {} of the tables and stores.", search.unread));
                let at = time(search.searched_at);
                format!(
                    "A search for traces of the {} on {at} found {found}.{}",
                    self.subject(),
                    unread.unwrap_or_default()
                )
            }
        };
        let confirmed = self.today.confirmed.iter().map(|it| {
            let what = match &*it.when {
                "before" => "the notice of the departure",
                "final" => "the order to erase",
                _ => "the departure",
            };
            format!("The outside service {} confirmed {what} on {}.", it.service, time(it.at))
        });
        let none =
            self.today.confirmed.is_empty().then(|| "No outside service is on record as having confirmed.".to_owned());
        let unconfirmed = (self.today.unconfirmed.iter())
            .map(|service| format!("The outside service {service} has yet to confirm the order to erase."));
        [search].into_iter().chain(confirmed).chain(none).chain(unconfirmed).collect()
    }

    fn other_copies(&self) -> Vec<String> {
        let export = self.export.iter().map(|it| {
            let sum = it.sha256.as_ref().map(|sum| format!(" Its SHA-256 is {sum}.")).unwrap_or_default();
            format!(
                "An archive of the tenant's data was written to store {}, to expire at {}.{sum}",
                it.store,
                time(it.expires_at)
            )
        });
        let archive =
            if self.tenant.is_person { "An archive of a tenant's data, which may include them," } else { "An archive" };
        let exports = (self.today.exports_kept_until.iter())
            .map(|at| format!("{archive} is kept until the first cleanup after {}.", time(*at)));
        let stores = self
            .files
            .store_keeps_copies
            .keys()
            .map(|store| format!("Store {store} may keep copies of deleted files."));
        let backups = match self.backups_lapse_at {
            Some(at) => {
                format!("The issuer states that its backups from before the departure lapse by {}.", at.date_naive())
            }
            None => "Backups are not covered, and the issuer has not stated when they lapse.".to_owned(),
        };
        let retained = some(self.files.retained, "file", "asked to be deleted, and retained by the store");
        let repeated = self.today.is_repeated.then(|| {
            "This was done again after a backup had been restored. Files deleted the first time count as missing or not \
             at all."
                .to_owned()
        });
        export.chain(exports).chain(stores).chain(retained).chain(repeated).chain([backups]).collect()
    }
}

impl Kept {
    fn sentence(&self) -> String {
        let dates = days(self.first_expiry, self.last_expiry);
        let dates = if dates.contains(" to ") { format!("dates from {dates}") } else { dates };
        let until = match (self.is_held, self.is_lapsed) {
            (true, true) => "the legal hold is lifted".to_owned(),
            (true, false) => format!("{dates}, or longer under a legal hold"),
            (false, true) if self.awaits_undo => {
                format!("the departure can no longer be undone (it was due on {dates})")
            }
            (false, true) => format!("the next cleanup (it was due on {dates})"),
            (false, false) => dates,
        };
        let (blocks, rows, why) =
            (count(self.blocks, "block"), count(self.rows, "record"), self.why.trim_end_matches('.'));
        format!("{}: {blocks} with {rows}, kept until {until}. Why: {why}.", self.table)
    }
}

fn some(number: u64, noun: &str, what: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {what}.", count(number, noun)))
}

fn or<const N: usize>(sentences: [Option<String>; N], otherwise: &str) -> Vec<String> {
    let sentences = sentences.into_iter().flatten().collect_vec();
    if sentences.is_empty() { vec![otherwise.to_owned()] } else { sentences }
}
