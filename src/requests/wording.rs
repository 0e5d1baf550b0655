//! A request in words, the same on a terminal and on a page.

use chrono::{DateTime, Utc};

use super::{Request, State};
use crate::words::{clip, count, time};

const NAME_WIDTH: usize = 30;

impl Request {
    /// The state, how far along it is, and what it waits for.
    pub fn progress(&self) -> String {
        let rows = (self.state.is_open() && self.rows_left > 0)
            .then(|| format!(", {} done and {} left", count(self.rows_done as u64, "row"), self.rows_left));
        let error = self.error.as_ref().map(|error| format!(": {error}"));
        let suspended = match self.suspended_at.filter(|_| self.state == State::Pending) {
            Some(_) if self.person().is_some() => ", with the person suspended",
            Some(_) => ", with the tenant suspended",
            None => "",
        };
        format!("{}{suspended}{}{}", self.state, rows.unwrap_or_default(), error.unwrap_or_default())
    }

    /// Whom it is about, short enough for a list.
    pub fn subject(&self) -> String {
        match self.person() {
            Some(person) => format!("person {} {}", clip(&person.table, NAME_WIDTH), clip(&person.key, NAME_WIDTH)),
            None => clip(&self.tenant_name, NAME_WIDTH),
        }
    }

    /// Who leaves and who takes over, each with a name and what else identifies them.
    pub fn parties(&self) -> Vec<(&'static str, String, Vec<String>)> {
        let leaver = match self.person() {
            Some(person) => ("person", format!("{} {}", person.table, person.key), vec![person.leaver]),
            None => ("tenant", self.display_name.clone(), vec![self.tenant_name.clone(), self.tenant_id.clone()]),
        };
        [leaver].into_iter().chain(self.successor().map(|to| ("successor", to.name, vec![to.id]))).collect()
    }

    /// Why it was asked, by whom and when, as far as it is known.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let facts = [
            ("state", Some(self.progress())),
            ("reason", self.reason.clone()),
            ("by", self.api_key.as_ref().map(|key| format!("key {key}")).or(self.requested_by.clone())),
            ("requested", Some(time(self.created_at))),
            ("not before", self.not_before.map(time)),
            ("suspended", self.suspended_at.map(time)),
            ("started", self.started_at.map(time)),
            ("split", self.split_at.map(time)),
            ("ended", self.finished_at.map(time)),
            ("undo", self.undo_until.map(window)),
            ("final", self.final_at.filter(|at| Some(*at) != self.finished_at).map(time)),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn window(until: DateTime<Utc>) -> String {
    match until > Utc::now() {
        true => format!("a copy of what went is kept until {}", time(until)),
        false => format!(
            "its window closed at {}; a copy of what went is kept while a legal hold covers it, and only then can it be undone",
            time(until)
        ),
    }
}
