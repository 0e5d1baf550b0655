//! What follows from the rules and links taken together.

use std::collections::BTreeSet;

use super::Plan;
use super::model::{Link, LinkId, Rule, Table, TableId};
use crate::catalog::{Index, Reads};
use crate::policy::Role;
use crate::sql::Condition;

impl Plan {
    /// The record rules that can be about rows of `table`: their table, the link, and when that link decides.
    pub fn records_on<'a>(&'a self, table: &Table) -> Vec<(&'a Table, &'a Rule, &'a Link, Condition)> {
        let children: BTreeSet<TableId> = self.links_of(&table.incoming).map(|link| link.child).collect();
        let mut found = Vec::new();
        for records in children.into_iter().map(|id| &self.tables[id]) {
            for rule in records.rules.iter().filter(|rule| rule.role() == Role::Record) {
                let links = self.deciding(records, &rule.parents).filter(|(link, _)| link.parent == table.id);
                found.extend(links.map(|(link, decides)| (records, rule, link, decides)));
            }
        }
        found
    }

    /// Whether `rule`, or a rule that it follows at any depth, passes `test`.
    pub fn is_or_follows(&self, table: &Table, rule: &Rule, test: impl Fn(&Rule) -> bool) -> bool {
        let mut open = vec![rule];
        let mut seen = BTreeSet::from([(table.id, rule.index)]);
        while let Some(rule) = open.pop() {
            if test(rule) {
                return true;
            }
            for parent in
                self.links_of(&rule.parents).filter(|_| rule.role().follows()).map(|link| &self.tables[link.parent])
            {
                open.extend(parent.rules.iter().filter(|rule| seen.insert((parent.id, rule.index))));
            }
        }
        false
    }

    /// The rules whose rows can end in the vault: objects, records, what those need, and what follows any of them.
    pub fn blockable(&self) -> BTreeSet<(TableId, usize)> {
        let mut open: Vec<(&Table, &Rule)> =
            self.rules().filter(|(_, rule)| matches!(rule.role(), Role::Object | Role::Record)).collect();
        let mut found: BTreeSet<(TableId, usize)> = BTreeSet::new();
        while let Some((table, rule)) = open.pop() {
            if !found.insert((table.id, rule.index)) {
                continue;
            }
            for link in self.links_of(&table.outgoing).filter(|link| rule.detach(link).is_none()) {
                let parent = &self.tables[link.parent];
                let is_deleted =
                    |rule: &&Rule| matches!(rule.role(), Role::Owned | Role::Part) || rule.role().follows();
                open.extend(parent.rules.iter().filter(is_deleted).map(|rule| (parent, rule)));
            }
            for link in self.links_of(&table.incoming) {
                let child = &self.tables[link.child];
                let follows = |rule: &&Rule| rule.role().follows() && rule.parents.contains(&link.id);
                open.extend(child.rules.iter().filter(follows).map(|rule| (child, rule)));
            }
        }
        found
    }

    /// The tables through which a row under `rule` can have its tenant, at any depth, starting along `links`.
    pub fn ancestors(&self, links: &[LinkId]) -> Vec<&Table> {
        let mut open: Vec<TableId> = self.links_of(links).map(|link| link.parent).collect();
        let mut seen = BTreeSet::new();
        while let Some(table) = open.pop().map(|id| &self.tables[id]) {
            if seen.insert(table.id) {
                open.extend(table.rules.iter().flat_map(Rule::lineage).map(|link| self.links[link].parent));
            }
        }
        seen.into_iter().map(|id| &self.tables[id]).collect()
    }

    /// Whether the way to the tenant passes a table whose rows have theirs from others of its rows.
    pub fn leads_through_a_tree(&self, rule: &Rule) -> bool {
        let lineages =
            self.ancestors(&rule.lineage()).into_iter().flat_map(|table| &table.rules).flat_map(Rule::lineage);
        lineages.map(|id| &self.links[id]).any(|link| link.child == link.parent)
    }

    /// Whether the column is part of the rule's own way to its tenant.
    pub(super) fn says_whose(&self, rule: &Rule, column: &str) -> bool {
        self.links_of(&rule.tenant).any(|link| link.has_column(column))
    }

    /// Whether rows under `rule` can go to the system tenant, alone or with a parent.
    pub fn can_move(&self, table: &Table, rule: &Rule) -> bool {
        !self.is_erasure() && self.is_or_follows(table, rule, |rule| rule.spec.can_move())
    }

    /// The columns that moving a row under `rule` writes.
    pub fn moved_columns<'a>(&'a self, table: &Table, rule: &'a Rule) -> BTreeSet<&'a str> {
        if !self.can_move(table, rule) {
            return BTreeSet::new();
        }
        let tenant =
            self.links_of(&rule.tenant).filter(|link| link.names_tenant).map(|link| link.columns[0].name.as_str());
        tenant.chain(rule.spec.moves.iter().map(|assignment| assignment.column.get_ref().as_str())).collect()
    }

    /// Whether moving a row of the link's parent changes what the link points at.
    pub fn is_tied(&self, link: &Link) -> bool {
        let parent = &self.tables[link.parent];
        parent.rules.iter().any(|rule| self.moved_columns(parent, rule).iter().any(|name| link.has_target(name)))
    }

    /// The column that the link points at, if anonymising wipes one.
    pub fn wiped_target(&self, link: &Link) -> Option<&str> {
        let wipes = self.tables[link.parent].rules.iter().flat_map(|rule| &rule.wipes);
        wipes.map(|wipe| wipe.column.as_str()).find(|name| link.has_target(name))
    }

    /// Whether moving must wait until the rows that go have gone, because a key ties the two.
    pub fn moves_last(&self) -> bool {
        self.links.iter().any(|link| self.is_tied(link))
    }

    /// Whether moving a row under `rule` changes one of the link's columns, without pointing it anywhere.
    pub fn is_broken_by_move(&self, rule: &Rule, link: &Link) -> bool {
        let moved = self.moved_columns(&self.tables[link.child], rule);
        !rule.repoints(link) && moved.iter().any(|name| link.has_column(name))
    }

    /// Whether the application's own code runs when a split writes, and may change any row.
    pub fn has_triggers(&self) -> bool {
        self.rules().any(|(table, rule)| !table.relation.triggers.is_empty() && rule.role() != Role::Shared)
    }

    /// Whether any of the policy's expressions can see what a split does to other rows.
    pub fn reads_other_rows(&self) -> bool {
        self.catalog.readings.any(Reads::reads_other_rows)
    }

    /// The weakest lock under which a row can move, so that the application can go on referring to it.
    pub fn move_lock(&self, table: &Table, rule: &Rule) -> Option<&'static str> {
        match () {
            () if self.moved_columns(table, rule).is_empty() && rule.role().follows() => None,
            () if self.links_of(&table.incoming).any(|link| self.is_tied(link)) => Some("UPDATE"),
            () => Some("NO KEY UPDATE"),
        }
    }

    /// Whether an index on the child starts with exactly the link's columns, as they are compared.
    pub fn is_indexed(&self, link: &Link) -> bool {
        let is_uncast = link.columns.iter().zip(&link.targets).all(|(column, target)| column.meets_uncast(target));
        let serves = |index: &Index| {
            let leading = index.columns.iter().map_while(Option::as_ref).take_while(|name| link.has_column(name));
            index.on_root && index.predicate.is_none() && leading.count() == link.columns.len()
        };
        is_uncast && !link.is_in_json() && self.tables[link.child].relation.indexes.iter().any(serves)
    }

    /// Whether a unique index keeps the link from finding several rows.
    pub fn finds_one_row(&self, link: &Link) -> bool {
        self.tables[link.parent].relation.indexes.iter().any(|index| {
            let is_whole = index.unique && index.on_root && index.predicate.is_none();
            is_whole && index.columns.iter().all(|name| name.as_ref().is_some_and(|name| link.has_target(name)))
        })
    }
}
