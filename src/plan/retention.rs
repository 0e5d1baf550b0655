//! How long each kind of block is kept under today's policy.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Plan;
use super::model::{Rule, Table};
use crate::policy::{Role, Text};
use crate::sql;

/// By table, the `where` and the `date` of each rule.
pub type Dating = BTreeMap<String, Vec<[Option<String>; 2]>>;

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
        let objects = self
            .links_of(&rule.parents)
            .filter(|_| rule.role() == Role::Record)
            .flat_map(|link| &self.tables[link.parent].rules);
        let retention = |rule: &Rule| Some((format!("interval '{}'", rule.spec.retain?), rule.spec.from_year_end));
        std::iter::once(rule).chain(objects).filter_map(retention).unique()
    }

    /// Moves each block's expiry out to what today's `retain` gives. A block whose rule has gone
    /// takes the longest of its table's rules.
    pub fn extend_retention(&self) -> Option<String> {
        let mut rows = Vec::new();
        for (table, rule) in self.rules() {
            let is_other = |other: &&Rule| other.index != rule.index && self.retentions(other).next().is_some();
            let others = sql::literals(table.rules.iter().filter(is_other).map(Rule::filter_text));
            for (name, (retain, year_end)) in table.names.iter().cartesian_product(self.retentions(rule).collect_vec())
            {
                rows.push(format!("({}, {others}, {retain}, {year_end})", sql::literal(name)));
            }
        }
        (!rows.is_empty()).then(|| {
            format!(
                "UPDATE offboard.blocks SET expires_at = due.expires_at FROM (\n\
                 SELECT b.id, max(offboard.expiry(b.dated_at, r.retain, r.year_end)) AS expires_at FROM offboard.blocks b\n\
                 JOIN (VALUES {}) r(name, other_rules, retain, year_end) ON r.name = b.object_table AND b.rule <> ALL (r.other_rules)\n\
                 WHERE NOT b.needed AND b.expires_at < offboard.expiry(b.dated_at, r.retain, r.year_end) GROUP BY b.id\n\
                 ) due WHERE blocks.id = due.id",
                rows.join(", "),
            )
        })
    }
}
