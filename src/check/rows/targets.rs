//! The links that only the policy declares, and whose values are not their targets' keys.

use anyhow::Result;
use itertools::Itertools;

use super::Witness;
use crate::catalog::Relation;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::discovery::Found;
use crate::evidence::sampling::{Lookup, Shape, Tuple};
use crate::plan::{Link, Table};
use crate::policy::writing::{quoted, reference};

const ACCEPT: &str = "if the policy is right, add allow = [\"wrong-link\"] to this rule";

/// What the sample has against a link.
struct Objection<'a> {
    /// Deleted targets cannot explain the values that are not found.
    is_proven: bool,
    /// The link that the names or the values suggest instead.
    rival: Option<&'a Found<'a>>,
}

impl<'a> Witness<'a> {
    pub(super) fn target_problems(&self) -> Result<Vec<Diagnostic>> {
        let mut problems = Vec::new();
        for link in self.plan.links.iter().filter(|link| !link.is_constraint && !link.is_list()) {
            let child = &self.plan.tables[link.child];
            if !child.rules.is_empty() && !child.allows(Code::WrongLink) {
                problems.extend(self.swapped(link));
                problems.extend(self.objection(link)?.map(|objection| self.wrong_link(link, objection)));
            }
        }
        Ok(problems)
    }

    /// From a table's key to a column that points at that key.
    fn swapped(&self, link: &Link) -> Option<Diagnostic> {
        let (child, parent) = (&self.plan.tables[link.child], &self.plan.tables[link.parent]);
        let [target] = &link.targets[..] else { return None };
        let is_reverse = |other: &Link| other.parent == child.id && other.columns == link.targets;
        let points_back = self.plan.links_of(&parent.outgoing).any(is_reverse)
            || self.discovery.suggests(&parent.relation, target, &child.relation);
        let is_meant = child.rules.iter().any(|rule| rule.lineage().contains(&link.id))
            || parent.rules.iter().any(|rule| rule.of.contains(&link.id));
        (link.columns == child.key && link.targets != parent.key && points_back && !is_meant).then(|| {
            let to = format!("{}({})", parent.name(), target.name);
            let message =
                format!("the reference from {} to {to} looks swapped, and would keep rows from going", link.name);
            let help = format!("write this in its place:\n{}\n{ACCEPT}", reference(&to, &link.name, None));
            Diagnostic::warning(Code::WrongLink, message, help).at(child.span())
        })
    }

    fn objection(&self, link: &'a Link) -> Result<Option<Objection<'a>>> {
        let (child, parent) = (&self.plan.tables[link.child], &self.plan.tables[link.parent].relation);
        let rows = (0..self.rows(child).count).filter(|row| self.is_used(child, link, *row)).collect_vec();
        let tuples = |rows: &[usize]| rows.iter().filter_map(|row| self.values(link, *row)).unique().collect_vec();
        let of_column = self.discovery.links.iter().filter(|found| {
            found.child.oid == child.relation.oid
                && link.columns.iter().any(|column| column.name == found.place().name)
                && found.rows.iter().any(|row| rows.contains(row))
        });
        let (backing, rivals): (Vec<&Found>, Vec<&Found>) = of_column.partition(|found| found.parent.oid == parent.oid);
        let (values, lookup) = (tuples(&rows), Lookup::of(parent, &link.targets.iter().collect_vec()));
        if values.is_empty() || !backing.is_empty() {
            return Ok(None);
        }
        let Some(hits) = self.discovery.sample.look_up(&lookup, values.clone())? else { return Ok(None) };
        let suggests =
            |table| link.columns.iter().any(|column| self.discovery.suggests(&child.relation, column, table));
        let rival = rivals.into_iter().find(|found| {
            let theirs = tuples(&found.rows.iter().copied().filter(|row| rows.contains(row)).collect_vec());
            theirs.len() >= hits.len() && !self.has_link_for(found) && !share_keys(found.parent, parent)
        });
        // Where nothing is found, `missing-link` gives the rival already.
        if suggests(parent) || rival.is_some_and(|rival| hits.is_empty() && !rival.is_mention) {
            return Ok(None);
        }
        let rival = rival.filter(|rival| !rival.may_be_chance);
        // A history may be of deleted rows alone, but no table is of deleted tenants alone.
        let is_suspect = rival.is_some() || link.names_tenant && 2 * hits.len() < values.len();
        let may_be_chance = hits.keys().flatten().all(|value| !Shape::of(value).is_distinctive());
        // The newest rows of a queue are deleted too, and any larger table has their small numbers.
        let can_outrun = link.names_tenant || !may_be_chance;
        let is_proven = is_suspect && (hits.is_empty() || can_outrun && self.outruns(link, &values)?);
        let is_misnamed = may_be_chance && rival.is_some_and(|rival| suggests(rival.parent));
        Ok((is_proven || is_misnamed).then_some(Objection { is_proven, rival }))
    }

    /// A tenant column is a link for all rows, but means something only in those of the rules that name it.
    fn is_used(&self, child: &Table, link: &Link, row: usize) -> bool {
        let has_it = || self.rule_of(child, row).is_some_and(|rule| rule.lineage().contains(&link.id));
        self.values(link, row).is_some() && (!link.names_tenant || has_it())
    }

    /// Whether the policy has that link too.
    fn has_link_for(&self, found: &Found) -> bool {
        let mut links = self.links_from(self.table(&found.child.name), &found.place().name);
        links.any(|link| {
            self.plan.tables[link.parent].relation.oid == found.parent.oid
                && found.rows.iter().all(|row| self.values(link, *row).is_some())
        })
    }

    /// Whether several of the values are higher than any key.
    fn outruns(&self, link: &Link, values: &[Tuple]) -> Result<bool> {
        let highest = self.discovery.sample.highest(&self.plan.tables[link.parent].relation, &link.targets[0])?;
        let numbers = values.iter().filter_map(|value| value[0].parse::<i64>().ok());
        let higher = numbers.filter(|number| highest.is_some_and(|highest| *number > highest)).count();
        Ok(higher > 1 && 8 * higher > values.len())
    }

    fn wrong_link(&self, link: &'a Link, Objection { is_proven, rival }: Objection) -> Diagnostic {
        let (child, parent, name) = (&self.plan.tables[link.child], &self.plan.tables[link.parent], self.naming(link));
        let evidence = match rival {
            None => "most of its values are no tenant's key".to_owned(),
            Some(rival) if is_proven => format!("its values are keys of `{}`", rival.parent.name),
            Some(rival) => format!("it is named after `{}`, which has its values too", rival.parent.name),
        };
        let message = format!(
            "the policy takes `{}.{name}` for a key of `{}`, but {evidence}; a split would leave the tenant's rows, and could take another's",
            child.name(),
            parent.name()
        );
        let mend = match rival {
            Some(rival) => format!("if it points there, write this in place of any other:\n{}", rival.reference()),
            None => self.other_tenant_column(child, link),
        };
        let help = format!("{mend}\n{ACCEPT}");
        let report = if is_proven { Diagnostic::error } else { Diagnostic::warning };
        report(Code::WrongLink, message, help).at(child.span())
    }

    fn other_tenant_column(&self, child: &'a Table, wrong: &'a Link) -> String {
        let tenants = &self.plan.tenant_table().relation;
        let declared = self.plan.links_of(&child.outgoing).filter(|link| link.names_tenant && link.is_constraint);
        let found = (self.discovery.links.iter())
            .filter(|found| found.child.oid == child.relation.oid && found.is_proven() && found.holds_key_of(tenants));
        match declared.map(|link| self.naming(link)).chain(found.map(|found| found.place().name.as_str())).next() {
            Some(name) => format!("write on its rule:\ntenant = {}", quoted(name)),
            None => format!(
                "name another column under `tenant`, or say what this one points at, by a [[reference]] from {}({})",
                child.name(),
                self.naming(wrong)
            ),
        }
    }
}

/// As a profile does with its account, so that a link to the one is a link to the other.
fn share_keys(one: &Relation, other: &Relation) -> bool {
    let extends = |child: &Relation, parent: &Relation| {
        let key = child.key().unwrap_or_default();
        let mut links = child.foreign_keys.iter().filter(|link| link.parent == parent.name);
        links.any(|link| link.columns.iter().eq(key.iter().map(|column| &column.name)))
    };
    extends(one, other) || extends(other, one)
}
