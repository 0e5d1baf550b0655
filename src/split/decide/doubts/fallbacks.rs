//! Rows that point at something, and yet fall to their author, who may have written them for another tenant.

use itertools::Itertools;

use super::{ask, column};
use crate::catalog::Column;
use crate::diagnostic::Code;
use crate::evidence::doubts::Suspicion;
use crate::plan::work::copied;
use crate::plan::{Link, Rule, Table, Tenants};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::decide::Reach;
use crate::split::decide::work::has_fate;
use crate::split::statement::Statement;
use crate::sql::{self, Condition};

/// The rows under `rule` that go with their `author`, although the columns of `ways` are set.
struct Fall<'a> {
    reach: &'a Reach<'a>,
    table: &'a Table,
    rule: &'a Rule,
    author: &'a Link,
    /// The links from the same columns that are asked first, under this rule or an earlier one.
    ways: Vec<&'a Link>,
}

pub fn doubts(reach: &Reach, table: &Table, rule: &Rule) -> Vec<Statement> {
    let (plan, lineage) = (reach.plan, rule.lineage());
    let is_to_people = |link: &&Link| link.filter.is_none() && reach.ends(link).1.has(Role::Staff);
    let Some(author) = plan.links_of(&lineage).find(is_to_people) else { return Vec::new() };
    let of_earlier_rules = table.rules[..rule.index].iter().flat_map(Rule::lineage);
    let earlier = lineage.iter().copied().take_while(|id| *id != author.id).chain(of_earlier_rules).unique();
    let can_miss =
        |way: &&Link| (way.filter.is_some() || way.can_dangle && !way.names_tenant) && way.columns != author.columns;
    let ways = earlier.map(|id| &plan.links[id]).filter(can_miss).collect_vec();
    let alike = |first: &Link| ways.iter().copied().filter(|way| way.columns == first.columns).collect();
    (ways.iter().unique_by(|way| way.columns.iter().map(|column| &column.name).collect_vec()))
        .map(|first| Fall { reach, table, rule, author, ways: alike(first) })
        .filter(Fall::can_happen)
        .flat_map(|fall| [fall.of_an_undeclared_type(), fall.about_a_neighbours_thing()])
        .flatten()
        .collect()
}

impl Fall<'_> {
    fn can_happen(&self) -> bool {
        self.own_ways().all(|way| way.filter.is_some())
    }

    fn own_ways(&self) -> impl Iterator<Item = &Link> {
        self.ways.iter().copied().filter(|way| self.rule.lineage().contains(&way.id))
    }

    /// Whether its `where` may ask that the target exist, and so is meant to fall back.
    fn tests_target(&self, way: &Link) -> bool {
        let target = &self.reach.ends(way).1.relation.name;
        self.reach.plan.filter_reads(way).is_some_and(|reads| reads.is_opaque || reads.tables.contains(target))
    }

    /// What else the references read of a row, which says what type of thing it points at. `None` if nothing.
    fn kind(&self) -> Option<String> {
        let read = self.ways.iter().filter_map(|way| self.reach.plan.filter_reads(way)).flat_map(|reads| &reads.own);
        let names = read.filter(|name| !self.ways[0].has_column(name)).unique();
        let values = names.map(|name| self.table.column(name)).join(", ");
        (!values.is_empty()).then(|| format!("ROW({values})::text"))
    }

    /// True when some row of the same type as `ob_w` uses one of `ways`. The OFFSET lets it stop at the first.
    fn type_uses(&self, ways: &[&Link]) -> Option<String> {
        let is_used = sql::any_of(ways.iter().map(|way| way.is_set(self.table)));
        let such = sql::all![format!("{} = ob_w.ob_kind", self.kind()?), is_used];
        Some(format!("EXISTS (SELECT FROM {} WHERE {such} OFFSET 0)", self.table.scan()))
    }

    /// Counts the rows that pass one of `tests`, which are asked once for each type and each value of `by`, as `ob_w`.
    fn count(&self, suspicion: Suspicion, by: &[Column], tests: Vec<Condition>) -> Statement {
        let (table, lineage) = (self.table, self.rule.lineage());
        let earlier = lineage.into_iter().take_while(|id| *id != self.author.id).collect_vec();
        let is_set = self.ways[0].columns.iter().map(|column| format!("{} IS NOT NULL", table.column(&column.name)));
        let falls = sql::all![
            has_fate("ob_w", &Fate::LOSING_FILES),
            format!("ob_w.ob_rule = {}", self.rule.index),
            is_set.collect_vec(),
            self.reach.plan.none_set(table, &earlier),
            self.author.is_set(table),
        ];
        let copies: String = by.iter().map(|column| format!(", {}", copied("ob_w")(column))).collect();
        // Under an OR, a test could not become a join, and would scan its table for each value.
        let passing = tests.iter().map(|test| format!("SELECT * FROM ob_fallen ob_w WHERE {test}")).join(" UNION ");
        let rows = format!(
            "(WITH ob_fallen AS MATERIALIZED (SELECT ob_w.ob_tenant, {} AS ob_kind{copies}, count(*) AS ob_n FROM {} ob_w JOIN {} ON {} \
             WHERE {falls} GROUP BY 1, 2{copies}) {passing}) ob_w",
            self.kind().unwrap_or("NULL::text".to_owned()),
            table.work(),
            table.scan(),
            table.is_row("ob_w"),
        );
        ask(suspicion, format!("try the references from {}", self.ways[0].name), "sum(ob_n)", rows)
            .when(table, &Fate::LOSING_FILES)
    }

    fn suspicion(&self, code: Code, although: &str, mend: String) -> Suspicion {
        let (name, person) = (column(self.reach, self.ways[0]), column(self.reach, self.author));
        let cause = format!("would go with the person in `{person}`, although `{name}` points at {although}");
        Suspicion::new(code, self.table, Some(name), cause, mend)
    }

    fn of_an_undeclared_type(&self) -> Option<Statement> {
        if self.table.allows(Code::UnmatchedRule) || self.own_ways().next().is_none() {
            return None;
        }
        let is_undeclared = match self.ways.iter().any(|way| self.tests_target(way)) {
            true => format!("NOT {}", self.type_uses(&self.ways)?).into(),
            false => Condition::Always,
        };
        let from = format!("{}({})", self.table.name(), column(self.reach, self.ways[0]));
        let mend = format!("add a [[reference]] from {from} for each other type that its rows have");
        let although = "something that no [[reference]] declares, and that may be a live tenant's";
        Some(self.count(self.suspicion(Code::UnmatchedRule, although, mend), &[], vec![is_undeclared]))
    }

    /// The thing is there after all, and a live tenant's; or it is gone, and such a tenant has rows about it too.
    fn about_a_neighbours_thing(&self) -> Option<Statement> {
        let (plan, table, first) = (self.reach.plan, self.table, self.ways[0]);
        let is_by_type = self.own_ways().next().is_some() && !self.ways.iter().any(|way| self.tests_target(way));
        if is_by_type || first.is_list() || table.crosses(first) {
            return None;
        }
        let is_there = self.ways.iter().filter(|way| self.tests_target(way)).filter_map(|way| {
            let parent = self.reach.ends(way).1;
            let is_live = sql::any_of(plan.belongs(parent, Tenants::Neighbours));
            let is_it = sql::all![way.joins(copied("ob_w"), parent.columns()), is_live];
            let exists = format!("EXISTS (SELECT FROM {} WHERE {is_it})", parent.scan());
            (!is_it.is_never()).then(|| sql::all![exists, self.type_uses(&[way])])
        });
        let accounts = self.reach.ends(self.author).1;
        let is_stranger = sql::all![
            self.reach.is_not_listed(accounts, Condition::Always),
            sql::any_of(plan.belongs(accounts, Tenants::Neighbours))
        ];
        let same = first.columns.iter().map(|own| format!("{} = {}", table.column(&own.name), copied("ob_w")(own)));
        let is_sibling = sql::all![
            same.collect_vec(),
            self.kind().map(|kind| format!("{kind} = ob_w.ob_kind")),
            plan.has_parent(self.author, Condition::Always, is_stranger),
        ];
        let has_sibling = format!("EXISTS (SELECT FROM {} WHERE {is_sibling})", table.scan());
        let mend = format!(
            "to leave such rows, let `{}` decide wherever it is set, with no `where` that tests its target",
            column(self.reach, first)
        );
        let although = "something that a live tenant has, or that its staff have written about too";
        let is_gone = self.ways.iter().filter(|way| way.filter.is_none()).map(|way| {
            let parent = self.reach.ends(way).1;
            format!("NOT EXISTS (SELECT FROM {} WHERE {})", parent.scan(), way.joins(copied("ob_w"), parent.columns()))
        });
        let tests = is_there.chain([sql::all![is_gone.collect_vec(), has_sibling]]).collect();
        Some(self.count(self.suspicion(Code::Crosses, although, mend), &first.columns, tests))
    }
}
