//! Rows that point at a kind of thing which no reference declares, and so fall to their author, whoever's the thing is.

use itertools::Itertools;

use super::{ask, column};
use crate::diagnostic::Code;
use crate::evidence::doubts::Suspicion;
use crate::plan::{Link, Rule, Table};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::decide::Reach;
use crate::split::decide::work::has_fate;
use crate::split::statement::Statement;
use crate::sql;

pub fn doubts(reach: &Reach, table: &Table, rule: &Rule) -> Vec<Statement> {
    if table.allows(Code::UnmatchedRule) {
        return Vec::new();
    }
    let (plan, lineage) = (reach.plan, rule.lineage());
    let is_to_people = |link: &Link| reach.ends(link).1.has(Role::Staff);
    let earlier = plan.links_of(&lineage).take_while(|link| link.filter.is_some() || !is_to_people(link)).collect_vec();
    let Some(author) = plan.links_of(&lineage).nth(earlier.len()) else { return Vec::new() };
    // A `where` that asks whether the target exists is meant to fall back.
    let goes_by_type = |link: &&Link| {
        let target = &reach.ends(link).1.relation.name;
        plan.filter_reads(link).is_some_and(|reads| !reads.is_opaque && !reads.tables.contains(target))
    };
    let is_typed = |first: &&&Link| earlier.iter().filter(|link| link.columns == first.columns).all(goes_by_type);
    let ask_about = |typed: &&Link| {
        let (name, person) = (column(reach, typed), column(reach, author));
        let is_set = typed.columns.iter().map(|column| format!("{} IS NOT NULL", table.column(&column.name)));
        let falls = sql::all![
            has_fate("ob_w", &Fate::LOSING_FILES),
            format!("ob_w.ob_rule = {}", rule.index),
            is_set.collect_vec(),
            plan.none_set(table, &lineage[..earlier.len()]),
            author.is_set(table),
        ];
        let rows = format!("{} ob_w JOIN {} ON {} WHERE {falls}", table.work(), table.scan(), table.is_row("ob_w"));
        let cause = format!(
            "would go with the person in `{person}`, although `{name}` points at something that no [[reference]] declares, \
             and that may be a live tenant's"
        );
        let mend = format!("add a [[reference]] from {}({name}) for each other type that its rows have", table.name());
        let suspicion = Suspicion::new(Code::UnmatchedRule, table, Some(name), cause, mend);
        ask(suspicion, format!("try the references from {}", typed.name), "count(*)", rows)
            .when(table, &Fate::LOSING_FILES)
    };
    earlier.iter().unique_by(|link| column(reach, link)).filter(is_typed).map(ask_about).collect()
}
