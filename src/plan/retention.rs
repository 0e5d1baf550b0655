//! How long each kind of block is kept under today's policy.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::model::{Rule, Table};
use crate::policy::{Role, Text};
use crate::sql;

/// By table, the `where` and the `date` of each rule.
pub type Dating = BTreeMap<String, Vec<[Option<String>; 2]>>;

/// How long a table's blocks are kept, but for those under `other_rules`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Retention {
    table: String,
    other_rules: Vec<String>,
    retain: String,
    year_end: bool,
}

impl Rule {
    /// Its `date`, as `offboard.expiry` takes it, and within the years that it can add to.
    pub fn date(&self) -> String {
        let Some(date) = &self.spec.date else { return "NULL::timestamptz".to_owned() };
        let date = sql::expression(date.get_ref());
        // COALESCE turns a domain into its base type.
        let rest_of_day = format!(
            "CASE WHEN pg_typeof(COALESCE({date}, NULL)) = 'date'::regtype THEN interval '23:59:59.999999' ELSE interval '0' END"
        );
        format!(
            "CASE WHEN {date} IS NOT NULL THEN greatest(least({date}::timestamptz + {rest_of_day}, '9999-01-01Z'), '0001-01-01Z') END"
        )
    }
}

impl Table {
    pub fn dating(&self) -> Vec<[Option<String>; 2]> {
        let text = |text: &Option<Text>| text.as_ref().map(|text| text.get_ref().clone());
        self.rules.iter().map(|rule| [text(&rule.spec.filter), text(&rule.spec.date)]).collect()
    }
}

impl Plan {
    /// The rule's date, or a later one that an earlier round has found.
    pub fn dated_at(&self, table: &Table, rule: &Rule) -> String {
        match self.remembers_date(table, rule) {
            true => {
                format!(
                    "greatest({}, {})",
                    rule.date(),
                    self.entry(table, "ob_e.dated_at", "ob_e.dated_at IS NOT NULL")
                )
            }
            false => rule.date(),
        }
    }

    /// The tables whose rules say how long a blocked row of `table` is kept: its own, and its object's.
    pub fn dating_tables<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Table> {
        let records = table.rules.iter().filter(|rule| rule.role() == Role::Record);
        let objects = records.flat_map(|rule| self.links_of(&rule.parents)).map(|link| &self.tables[link.parent]);
        std::iter::once(table).chain(objects).filter(|table| table.has(Role::Object) || table.has(Role::Record))
    }

    pub fn dating(&self, table: &Table) -> Dating {
        self.dating_tables(table).map(|table| (table.name().to_owned(), table.dating())).collect()
    }

    /// The interval and the year-end flag of a block headed by a row under `rule`. A record with no
    /// object may have several, from the tables that it could point at, and then the latest counts.
    pub fn retentions<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (String, bool)> {
        self.periods(rule).map(|(retain, year_end)| (format!("interval '{retain}'"), year_end))
    }

    fn periods<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (String, bool)> {
        let objects = self
            .links_of(&rule.parents)
            .filter(|_| rule.role() == Role::Record)
            .flat_map(|link| &self.tables[link.parent].rules);
        let retention = |rule: &Rule| Some((rule.spec.retain?.to_string(), rule.spec.from_year_end));
        std::iter::once(rule).chain(objects).filter_map(retention).unique()
    }

    /// A block whose rule has gone takes the longest of its table's rules.
    pub fn retentions_by_table(&self) -> Vec<Retention> {
        let mut all = Vec::new();
        for (table, rule) in self.rules() {
            let is_other = |other: &&Rule| other.index != rule.index && self.retentions(other).next().is_some();
            let others = table.rules.iter().filter(is_other).map(|other| other.filter_text().to_owned()).collect_vec();
            for (name, (retain, year_end)) in table.names.iter().cartesian_product(self.periods(rule).collect_vec()) {
                all.push(Retention { table: name.clone(), other_rules: others.clone(), retain, year_end });
            }
        }
        all
    }
}
