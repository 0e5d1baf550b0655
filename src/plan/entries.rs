//! What `offboard.entries` remembers of a row that outlasts its manifest, and how later rounds defer to it.
//!
//! The policy's SQL may read what the split then deletes, wipes, detaches or moves. A later round that asked it
//! again would take an invoice for scrap once its payments had gone. An entry only ever keeps more: no rule that
//! deletes is remembered, and a date can only grow.

use itertools::Itertools;

use super::Plan;
use super::model::{Rule, Table};
use super::tenancy::{Tenants, Way};
use crate::policy::{Role, Text};
use crate::sql::{self, Condition};

impl Plan {
    /// Makes each rule's condition defer to a row's entry.
    pub(super) fn heed_entries(&mut self) {
        let is_heeded = |table: &&Table| table.rules.iter().any(|rule| self.remembers_rule(table, rule));
        for id in self.tables.iter().filter(is_heeded).map(|table| table.id).collect_vec() {
            let table = &self.tables[id];
            let cases = |test: &dyn Fn(&Rule) -> String| {
                table.rules.iter().map(|rule| format!("WHEN {} THEN {}", test(rule), rule.index)).join(" ")
            };
            let named = format!(
                "CASE {} {} END",
                cases(&|rule| format!("ob_e.rule = {}", sql::literal(rule.filter_text()))),
                self.reworded(table)
            );
            let settled = self.entry(table, &named, "ob_e.rule IS NOT NULL");
            let taken = format!("coalesce({settled}, CASE {} END)", cases(&|rule| rule.condition.to_string()));
            self.tables[id]
                .rules
                .iter_mut()
                .for_each(|rule| rule.condition = format!("{taken} = {}", rule.index).into());
        }
    }

    /// The cases for an entry whose `where` the policy no longer has, if asking again would not do.
    fn reworded(&self, table: &Table) -> String {
        let rules = table.rules.iter().filter(|rule| rule.spec.filter.iter().any(|text| self.is_derived(table, text)));
        let has_role = |rule: &Rule| format!("ob_e.rule_role = '{}'", rule.role());
        let in_place =
            rules.clone().map(|rule| format!("WHEN {} AND ob_e.rule_index = {1} THEN {1}", has_role(rule), rule.index));
        in_place.chain(rules.map(|rule| format!("WHEN {} THEN {}", has_role(rule), rule.index))).join(" ")
    }

    /// `value` from the row's entry `ob_e` that meets `condition`, or NULL if it has none.
    pub fn entry(&self, table: &Table, value: &str, condition: &str) -> String {
        if !self.catalog.has_entries {
            return "NULL".to_owned();
        }
        format!(
            "(SELECT {value} FROM offboard.entries ob_e WHERE {} AND ob_e.key = {} AND {condition} LIMIT 1)",
            table.is_named_by("ob_e.table_name"),
            self.entry_key(table),
        )
    }

    /// A row without a key is known by its contents, since its place changes.
    fn entry_key(&self, table: &Table) -> String {
        if table.key.is_empty() { format!("ARRAY[{}::text]", self.contents(table)) } else { table.key_as_stored() }
    }

    /// A hash of the row, but for the columns that a split may null.
    pub fn contents(&self, table: &Table) -> String {
        let names = table.relation.columns.iter().map(|column| column.name.as_str());
        table.hash(names.filter(|name| !table.detaches(name)))
    }

    pub fn remembers_rule(&self, table: &Table, rule: &Rule) -> bool {
        let can_flip = || table.rules.iter().flat_map(|rule| &rule.spec.filter).any(|text| self.is_fickle(table, text));
        (table.rules.len() > 1 || !table.is_fully_ruled())
            && match rule.role() {
                Role::Object | Role::Record | Role::Follows | Role::Shared => true,
                Role::Customer | Role::Staff => can_flip(),
                _ => false,
            }
    }

    pub fn remembers_date(&self, table: &Table, rule: &Rule) -> bool {
        rule.spec.date.iter().any(|text| self.is_derived(table, text))
    }

    /// An erasure goes by who claims an object today.
    pub fn remembers_claim(&self, table: &Table, rule: &Rule) -> bool {
        !self.is_erasure() && rule.spec.claimed.iter().any(|text| self.is_derived(table, text))
    }

    /// Whether a split can change what the expression gives.
    fn is_fickle(&self, table: &Table, text: &Text) -> bool {
        let reads = self.reads(table, text);
        reads.reads_other_rows() || reads.own.iter().any(|name| table.detaches(name))
    }

    /// As `is_fickle`, or by way of a trigger, as with a counter or the date of the last payment. A link is no such column.
    fn is_derived(&self, table: &Table, text: &Text) -> bool {
        let is_link = |name: &String| self.links_of(&table.outgoing).any(|link| link.has_column(name));
        let is_updated = || self.tables.iter().any(|other| other.relation.has_trigger_that_updates(&table.relation));
        self.is_fickle(table, text) || is_updated() && !self.reads(table, text).own.iter().all(is_link)
    }

    /// Whether what makes a row under `rule` the tenant's can go before it does.
    pub fn remembers_tenant(&self, table: &Table, rule: &Rule) -> bool {
        let is_possession = self.is_erasure() && rule.role() == Role::Object;
        !table.key.is_empty()
            && (is_possession || rule.role() == Role::Part || !rule.through.is_empty() || self.can_be_stranded(rule))
    }

    /// The way to the scope's rows that their entries alone lead to, given `condition`.
    pub fn way_by_entry(&self, table: &Table, condition: Condition) -> Way {
        // A part can be left behind by an object of the system tenant's.
        let system = if table.has(Role::Part) && !self.is_erasure() { self.system_key() } else { "NULL".to_owned() };
        let in_scope = format!("is_theirs AND (tenant_id = ANY ($1) OR tenant_id = {system}::text)");
        let theirs = table.registered("entries", "tenant_id AS ob_tenant", in_scope);
        Way {
            condition,
            through: Some((format!("SELECT * FROM {theirs} ob_e"), table.is_row("ob_s"))),
            tenant: format!("ob_s.ob_tenant::{}", self.leaver_type()),
        }
    }

    /// The way to the scope's rows that now seem the destination's, since what gave them their tenant has moved.
    pub fn way_to_stranded(&self, table: &Table, rule: &Rule) -> Option<Way> {
        (!table.key.is_empty() && self.can_be_stranded(rule))
            .then(|| self.way_by_entry(table, self.has_own(table, rule, Tenants::Destination)))
    }

    /// Whether a row under `rule` has its tenant through a row that can move, at any depth.
    pub fn can_be_stranded(&self, rule: &Rule) -> bool {
        matches!(rule.role(), Role::Owned | Role::Object)
            && self.ancestors(&rule.tenant).iter().flat_map(|table| &table.rules).any(|rule| rule.spec.can_move())
    }
}

impl Table {
    fn detaches(&self, column: &str) -> bool {
        let nulled = self.rules.iter().flat_map(|rule| &rule.detaches).flat_map(|detach| &detach.columns);
        nulled.filter_map(|name| self.find(name)).any(|nulled| self.holder(nulled).name == column)
    }
}
