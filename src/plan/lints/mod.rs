//! What is wrong, or doubtful, in a policy whose names all resolve.

mod doubts;
mod indexes;
mod keys;
mod moves;
mod references;
mod shapes;
mod tenants;

use std::collections::HashSet;
use std::ops::Range;

use super::{Plan, TableId};
use crate::diagnostic::{Code, Diagnostic};

pub fn errors(plan: &Plan) -> Vec<Diagnostic> {
    let paths = tenants::tangled_paths(plan);
    // Following the paths is only safe once they are known to be few.
    let reach = if paths.is_empty() { tenants::no_tenant(plan) } else { paths };
    [
        reach,
        tenants::no_key(plan),
        keys::partial(plan),
        keys::changed(plan),
        tenants::former_names(plan),
        moves::no_system_tenant(plan),
        moves::stuck(plan),
        moves::renumbered(plan),
        moves::tied(plan).into_iter().filter(Diagnostic::is_error).collect(),
        references::undecided(plan),
        references::owned_by_followers(plan),
        references::unconfirmed_triggers(plan),
        references::held_sessions(plan).into_iter().filter(Diagnostic::is_error).collect(),
        shapes::unsupported(plan),
    ]
    .concat()
}

/// The questions that a sample of the rows has answered, one way or the other.
#[derive(Default)]
pub struct Answered {
    /// Whether the column is a link.
    pub columns: HashSet<(TableId, String)>,
    /// The rules whose rows have the same tenant along every link.
    pub rules: HashSet<(TableId, usize)>,
}

pub fn warnings(plan: &Plan, answered: &Answered) -> Vec<Diagnostic> {
    let allowed: HashSet<(Code, Option<Range<usize>>)> = (plan.policy.all_rules())
        .flat_map(|rule| rule.allow.iter().map(|code| (*code, Some(rule.table.span()))))
        .collect();
    let (indexes, others): (Vec<_>, Vec<_>) = [
        doubts::undeclared_links(plan, answered),
        doubts::several_paths(plan, answered),
        doubts::not_logins(plan),
        references::held_sessions(plan).into_iter().filter(|diagnostic| !diagnostic.is_error()).collect(),
        moves::collisions(plan),
        moves::tied(plan).into_iter().filter(|diagnostic| !diagnostic.is_error()).collect(),
        indexes::for_links(plan),
        indexes::for_files(plan),
    ]
    .into_iter()
    .flatten()
    .filter(|warning| !allowed.contains(&(warning.code, warning.span.clone())))
    .partition(|warning| warning.code == Code::MissingIndex);
    others.into_iter().chain(indexes::as_one(indexes)).collect()
}
