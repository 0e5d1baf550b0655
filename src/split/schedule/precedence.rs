//! Which rows must be applied before which others, or together with them.

use itertools::Itertools;

use crate::plan::{Link, Rule, Table};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::decide::work::{SERIAL_BITS, has_fate, has_rule, points_at, unit};
use crate::split::decide::{Decision, Reach};
use crate::sql::{self, Condition};

/// A work row `ob_x` comes no later than the row `ob_p` that it points at.
pub struct Precedence<'a> {
    link: &'a Link,
    child: Vec<Fate>,
    parent: &'static [Fate],
    /// What `ob_x` must meet.
    condition: Condition,
    /// Nor does it come earlier.
    is_tie: bool,
}

pub fn all<'a>(decision: &Decision<'a>) -> Vec<Precedence<'a>> {
    let reach = &decision.reach;
    let along = |link: &'a Link| along(reach, link);
    reach.plan.links.iter().flat_map(along).filter(|precedence| precedence.kinds(decision).next().is_some()).collect()
}

fn along<'a>(reach: &Reach<'a>, link: &'a Link) -> Vec<Precedence<'a>> {
    let (plan, (child, parent)) = (reach.plan, reach.ends(link));
    let before = |parent: &'static [Fate]| {
        let fates = child.rules.iter().flat_map(|rule| reach.releasing(rule, link)).unique().collect();
        Precedence { link, child: fates, parent, condition: reach.lets_go(link), is_tie: false }
    };
    let tie = |child: &[Fate], parent: &'static [Fate]| Precedence {
        link,
        child: child.to_vec(),
        parent,
        condition: has_fate("ob_x", child).into(),
        is_tie: true,
    };
    let any_rule = |test: &dyn Fn(&Rule) -> bool| child.rules.iter().any(test);
    // Such a trigger may weigh rows against each other, as in a ledger. Where they follow a row, those are its own.
    let is_weighed = child.relation.has_deferred_triggers
        && any_rule(&|rule| rule.parents.is_empty() || rule.parents.contains(&link.id));
    let moves_together = is_weighed
        || plan.is_tied(link)
        || any_rule(&|rule| rule.tenant.contains(&link.id) || plan.is_broken_by_move(rule, link));
    let is_its_part = parent.rules.iter().any(|part| part.of.contains(&link.id));
    let has_delete_triggers = !child.relation.delete_triggers.is_empty();
    let rolls_up = |from: &Table, to: &Table| {
        (to.has(Role::Object) || to.has(Role::Record)) && from.relation.has_trigger_that_updates(&to.relation)
    };
    let starts_a_rollup = plan.links_of(&parent.outgoing).any(|next| rolls_up(child, &plan.tables[next.parent]));
    let ends_a_rollup = plan.links_of(&child.incoming).any(|last| rolls_up(&plan.tables[last.child], parent));
    let has_tenant_by_it = has_rule("ob_x", child, |rule| !link.names_tenant && rule.tenant.contains(&link.id));
    let candidates = [
        Some(before(&Fate::GOING)),
        plan.is_tied(link).then(|| before(&[Fate::Move])),
        // After the move it would seem the destination's.
        (!has_tenant_by_it.is_never()).then(|| Precedence {
            child: Fate::LOSING_FILES.to_vec(),
            condition: sql::all![has_fate("ob_x", &Fate::LOSING_FILES), has_tenant_by_it],
            ..before(&[Fate::Move])
        }),
        // A trigger may change the parent or the grandparent, which must reach the vault as it was.
        (has_delete_triggers || ends_a_rollup).then(|| tie(&Fate::GOING, &[Fate::Block])),
        // Or it may delete a part, which only their own chunk can journal.
        (is_weighed || starts_a_rollup || has_delete_triggers && is_its_part).then(|| tie(&Fate::GOING, &Fate::GOING)),
        moves_together.then(|| tie(&[Fate::Move], &[Fate::Move])),
        is_its_part.then(|| tie(&[Fate::Anonymise], &[Fate::Anonymise])),
    ];
    candidates.into_iter().flatten().collect()
}

impl Precedence<'_> {
    /// The pairs of kinds, as `(first, then)`, between which it may hold.
    pub fn kinds(&self, decision: &Decision) -> impl Iterator<Item = (i64, i64)> + use<> {
        let (child, parent) = decision.reach.ends(self.link);
        let kinds = |table, fates| decision.tallies(table, fates).map(|tally| tally.kind.0).unique().collect_vec();
        let is_tie = self.is_tie;
        let pairs = kinds(child, &self.child).into_iter().cartesian_product(kinds(parent, self.parent));
        pairs.flat_map(move |(first, then)| [Some((first, then)), is_tie.then_some((then, first))]).flatten()
    }

    /// Selects the pairs of units of those `kinds`, as `(first, next)`, between which it holds.
    pub fn units(&self, reach: &Reach, kinds: &[i64]) -> String {
        let ((child, parent), first, then) = (reach.ends(self.link), unit("ob_x"), unit("ob_p"));
        let is_wanted = |unit: &str| format!("{unit} >> {SERIAL_BITS} IN ({})", kinds.iter().join(", "));
        let condition = sql::all![
            points_at(&self.link.each(), "ob_x", "ob_p"),
            &self.condition,
            has_fate("ob_p", self.parent),
            // The first spares most of the join, and the second is what it means.
            format!("(ob_x.ob_head IS NULL OR ob_x.ob_via IS DISTINCT FROM {}) AND {first} <> {then}", self.link.id),
            is_wanted(&first),
            is_wanted(&then),
        ];
        let pairs = format!(
            "SELECT {first} AS first, {then} AS next FROM {} ob_x, {} ob_p WHERE {condition}",
            self.link.unnested(&child.work()),
            parent.work()
        );
        match self.is_tie {
            true => format!(
                "SELECT unnest(ARRAY[first, next]) AS first, unnest(ARRAY[next, first]) AS next FROM ({pairs}) ob_tie"
            ),
            false => pairs,
        }
    }
}
