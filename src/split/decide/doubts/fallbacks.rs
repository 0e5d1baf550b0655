//! Rows that point at something, and yet fall to their author, who may have written them for another tenant.

use itertools::Itertools;

use super::{ask, column};
use crate::catalog::Column;
use crate::diagnostic::Code;
use crate::evidence::doubts::Suspicion;
use crate::plan::work::copied;
use crate::plan::{Link, Rule, Table, Tenants};
use crate::policy::Role;
use crate::policy::writing::quoted;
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

    /// What else the references read of a row, which says what type of thing it points at.
    fn type_columns(&self) -> Vec<&String> {
        let read = self.ways.iter().filter_map(|way| self.reach.plan.filter_reads(way)).flat_map(|reads| &reads.own);
        read.filter(|name| !self.ways[0].has_column(name)).unique().collect()
    }

    /// True for a row of the type that `way` is for. `None` if its `where` does not keep that apart from its target.
    fn type_test(&self, way: &Link) -> Option<Condition> {
        if !self.tests_target(way) {
            return Some(way.filter());
        }
        let has_type = |test: &String| self.type_columns().iter().all(|name| test.contains(*name));
        self.reach.plan.filter_given_target(way).filter(has_type).map(Condition::from)
    }

    /// A row's type, as an array: what each way's test says, and then the columns.
    fn kind(&self) -> String {
        let tests =
            self.ways.iter().map(|way| format!("({})::text, ", self.type_test(way).unwrap_or(Condition::Never)));
        let columns = self.type_columns().into_iter().map(|name| self.table.column(name)).join(", ");
        format!("ARRAY[{}ROW({columns})::text]", tests.format(""))
    }

    /// True when the way at `at` is for the type of `ob_w`; failing a test, when some row of that type uses it.
    fn covers(&self, at: usize) -> Condition {
        if self.type_test(self.ways[at]).is_some() {
            return format!("ob_w.ob_kind[{}] = 'true'", at + 1).into();
        }
        let such = sql::all![format!("{} = ob_w.ob_kind", self.kind()), self.ways[at].is_set(self.table)];
        // The OFFSET lets it stop at the first.
        let is_used = format!("EXISTS (SELECT FROM {} WHERE {such} OFFSET 0)", self.table.scan());
        sql::all![(!self.type_columns().is_empty()).then_some(is_used)]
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
            self.kind(),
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
        let is_undeclared = sql::not(sql::any_of((0..self.ways.len()).map(|at| self.covers(at))));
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
        let accounts = self.reach.ends(self.author).1;
        let is_stranger = sql::all![
            self.reach.is_not_listed(accounts, Condition::Always),
            sql::any_of(plan.belongs(accounts, Tenants::Neighbours))
        ];
        let same = first.columns.iter().map(|own| format!("{} = {}", table.column(&own.name), copied("ob_w")(own)));
        let is_sibling = sql::all![
            same.collect_vec(),
            format!("{} = ob_w.ob_kind", self.kind()),
            plan.has_parent(self.author, Condition::Always, is_stranger),
        ];
        let has_sibling = format!("EXISTS (SELECT FROM {} WHERE {is_sibling})", table.scan());
        let mut tests = Vec::new();
        for (at, way) in self.ways.iter().enumerate().filter(|(_, way)| !self.reach.ends(way).1.is_left_alone()) {
            let parent = self.reach.ends(way).1;
            let exists = |such: Condition| {
                let is_it = sql::all![way.joins(copied("ob_w"), parent.columns()), such];
                format!("EXISTS (SELECT FROM {} WHERE {is_it})", parent.scan())
            };
            if self.tests_target(way) {
                tests.push(sql::all![self.covers(at), exists(sql::any_of(plan.belongs(parent, Tenants::Neighbours)))]);
            }
            tests.push(sql::all![self.covers(at), format!("NOT {}", exists(Condition::Always)), has_sibling.clone()]);
        }
        // Without `holds`, the rows that are left would raise `ownerless-holder`, whose remedy leads back here.
        let mend = format!(
            "to leave such rows, and all others whose target is gone, let `{}` decide wherever it is set, \
             with no `where` that tests its target, and write holds = [{}] in the rule that names it",
            column(self.reach, first),
            quoted(column(self.reach, self.author))
        );
        let although = "something that a live tenant has, or that its staff have written about too";
        (!tests.is_empty()).then(|| self.count(self.suspicion(Code::Crosses, although, mend), &first.columns, tests))
    }
}
