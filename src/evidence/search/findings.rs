//! What a search found of one tenant, in words. No value is among them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use super::Search;
use super::index::{MarkId, Origin};
use super::tally::{Counts, Place, Unread};
use super::whose::Whose;
use crate::catalog::Family;
use crate::diagnostic::Code;
use crate::evidence::marks::Kind;
use crate::plan::Table;
use crate::plan::model::TENANT_TABLE;
use crate::policy::DEFAULT_STORE;
use crate::words::count;

const SHOWN_ORIGINS: usize = 3;
const OWED: &str = "these rows are the system tenant's own, and it owes the erasure. Delete or blank the values";
const UNWIPED: &str = "these rows were wiped, and a trigger or a later write has left values in this column. Stop that, \
                       blank them, and wipe the rows again with `offboard approve`";
const THEN: &str = "and for a tenant that has left run `offboard approve` and `offboard cleanup`";
const UNLINKED: &str = ". If the column only looks like a link, list it under `unlinked`";

#[derive(Debug, Default, Serialize)]
pub struct Findings(pub Vec<Finding>);

#[derive(Debug, Serialize)]
pub struct Finding {
    /// `table.column`, a table, or `store NAME`.
    pub place: String,
    /// Of rows or files. `None` for a place that was not searched.
    pub count: Option<u64>,
    pub reason: String,
    /// Set for a trace, and for a place that should have been read.
    pub remedy: Option<String>,
    /// It is a trace, and the policy accepts it.
    #[serde(skip)]
    pub is_allowed: bool,
}

impl Findings {
    pub fn is_clean(&self) -> bool {
        self.failing().next().is_none()
    }

    pub fn failing(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().filter(|finding| finding.remedy.is_some())
    }

    /// A sentence for each that fails, with its remedy.
    pub fn problems(&self) -> Vec<String> {
        let sentence = |Finding { place, count: rows, reason, remedy, .. }: &Finding| {
            let rows = rows.map(|rows| format!(" ({})", count(rows, "row"))).unwrap_or_default();
            format!("{place}{rows}: {reason}; {}", remedy.as_deref().unwrap_or_default())
        };
        self.failing().map(sentence).collect()
    }
}

impl Search<'_> {
    /// For each tenant, in the order of their marks.
    pub fn findings(&self) -> Vec<Findings> {
        let mut all = self.tenants.iter().map(|_| Findings::default()).collect_vec();
        let tally = &self.progress.tally;
        for (name, place) in &tally.tables {
            if let Some(table) = self.plan.table(name) {
                self.add(&mut all, name, Some(table), place);
            }
        }
        tally.stores.iter().for_each(|(name, place)| self.add(&mut all, &format!("store {name}"), None, place));
        all
    }

    /// `table` is `None` for a store.
    fn add(&self, all: &mut [Findings], name: &str, table: Option<&Table>, place: &Place) {
        let tally = &self.progress.tally;
        let is_allowed = table.unwrap_or(self.plan.tenant_table()).allows(Code::Trace);
        let or_allow = |remedy: String| {
            let rule = table.filter(|table| table.id != TENANT_TABLE).map_or("[tenant]", |_| "its rule");
            (!is_allowed).then(|| format!("{remedy}. To accept it, add allow = [\"trace\"] to {rule}"))
        };
        for (column, counts) in &place.columns {
            let place = match table {
                Some(_) => format!("{name}.{column}"),
                None => format!("{name} {column}").trim_end().to_owned(),
            };
            for (whose, counts) in counts {
                let excused = if *whose == Whose::View { &tally.in_tables } else { &tally.disproved };
                for ((tenant, is_excused), (rows, origins)) in self.by_tenant(counts, excused) {
                    let what = origins.iter().copied().map(describe).unique().take(SHOWN_ORIGINS).join(", ");
                    let mend = remedy(*whose, table, name, column, &origins).filter(|_| !is_excused);
                    let is_allowed = is_allowed && mend.is_some();
                    let (reason, remedy) = match (whose, mend) {
                        (_, Some(_)) if is_allowed => (format!("a trace that the policy allows: {what}"), None),
                        (_, Some(mend)) => (format!("a trace: {what}"), or_allow(mend)),
                        (Whose::Nobody, _) => (format!("{what}, which a row that stays has too"), None),
                        _ if is_excused && *whose != Whose::View => continue,
                        _ => (format!("{}: {what}", whereabouts(*whose, table.is_some())), None),
                    };
                    all[tenant].0.push(Finding { place: place.clone(), count: Some(rows), reason, remedy, is_allowed });
                }
            }
        }
        let (why, remedy) = match &place.unread {
            None => return,
            Some(Unread::Never(why)) => (why, None),
            Some(Unread::Failed(why)) => (why, or_allow(how_to_read(table))),
        };
        for findings in all {
            let reason = format!("not searched: {why}");
            findings.0.push(Finding {
                place: name.to_owned(),
                count: None,
                reason,
                remedy: remedy.clone(),
                is_allowed: false,
            });
        }
    }

    /// By tenant and by whether the marks are among `excused`: in how many rows they are, and where they come from.
    fn by_tenant(&self, counts: &Counts, excused: &BTreeSet<MarkId>) -> BTreeMap<(usize, bool), (u64, Vec<&Origin>)> {
        let mut groups: BTreeMap<(usize, bool), (u64, Vec<&Origin>)> = BTreeMap::new();
        for (mark, rows) in &counts.by_mark {
            let origin = self.index.origin(*mark);
            let group = groups.entry((origin.tenant, excused.contains(mark))).or_default();
            // A row may have several marks.
            group.0 = (group.0 + rows).min(counts.by_tenant[&origin.tenant]);
            group.1.push(origin);
        }
        groups.values_mut().for_each(|(_, origins)| origins.sort_by_key(|one| (one.kind, one.table, &one.column)));
        groups
    }
}

fn describe(origin: &Origin) -> String {
    let Origin { table_name, column, .. } = origin;
    match origin.kind {
        Kind::Name => "the tenant's name".to_owned(),
        Kind::Key if origin.table == Some(TENANT_TABLE) => "the tenant's key".to_owned(),
        Kind::Key => format!("keys from {table_name}.{column}"),
        Kind::Address => format!("addresses from {table_name}.{column}"),
        Kind::File => format!("files named in {table_name}.{column}"),
        Kind::Value => format!("values from {table_name}.{column}"),
    }
}

fn whereabouts(whose: Whose, is_row: bool) -> &'static str {
    match whose {
        Whose::Live if is_row => "a live tenant's own mentions",
        Whose::Live => "in another tenant's container",
        Whose::Account => "in the rows of an account that is in use",
        Whose::System => "in the system tenant's rows",
        Whose::View => "in a view's copy of other rows",
        Whose::Claimed => "named by a row that remains, or waiting in the outbox",
        _ => "in a departed tenant's rows that remain",
    }
}

/// `None` where a mark is no trace.
fn remedy(whose: Whose, table: Option<&Table>, name: &str, column: &str, origins: &[&Origin]) -> Option<String> {
    Some(match (whose, table) {
        (Whose::Nobody, None) => for_files(name.trim_start_matches("store "), column, origins),
        (Whose::Nobody, Some(table)) => for_rows(table, column),
        (Whose::Platform, _) => OWED.to_owned(),
        (Whose::Wiped, _) => UNWIPED.to_owned(),
        (Whose::View, Some(view)) => {
            format!("no table has these values any more. Run REFRESH MATERIALIZED VIEW {}", view.relation.sql())
        }
        _ => return None,
    })
}

/// A wrong container would delete the neighbours' files, so none is given as an order.
fn for_files(store: &str, container: &str, origins: &[&Origin]) -> String {
    let entry = match store {
        DEFAULT_STORE => format!("{container:?}"),
        _ => format!("{{ store = {store:?}, prefix = {container:?} }}"),
    };
    let origin = origins.iter().find(|origin| origin.table != Some(TENANT_TABLE));
    let rule = origin.map_or("its rule".to_owned(), |origin| format!("the rule of `{}`", origin.table_name));
    let mend = match container {
        "" => format!("delete them, and add their column or `prefix` to `files` in {rule}"),
        _ => format!("and only tenants have such folders, add {entry} to `containers`, {THEN}"),
    };
    format!("no row names these files. If they are the tenant's, {mend}")
}

fn for_rows(table: &Table, column: &str) -> String {
    const CHECK: &str = "(`offboard check` shows the links that its rows prove)";
    let name = table.name();
    let mend = match table.is_left_alone() {
        true => format!("`{name}` is shared, so nothing removes these rows. Give it a rule that leads to the tenant"),
        false => format!(
            "these rows of `{name}` belong to no tenant. Add their way to one to its rule's `tenant` or `parent`"
        ),
    };
    let is_number = table.relation.column(column).is_some_and(|column| column.family == Family::Integer);
    format!("{mend} {CHECK}, {THEN}; or delete or blank the values{}", if is_number { UNLINKED } else { "" })
}

fn how_to_read(table: Option<&Table>) -> String {
    match table {
        Some(table) => format!(
            "if the role may not read all of it, GRANT SELECT ON {} to it, or BYPASSRLS; if it was locked, try again",
            table.relation.sql()
        ),
        None => "let offboard list the whole store".to_owned(),
    }
}
