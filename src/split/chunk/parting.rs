//! Finds the rows that would move without a row that they refer to, by a link that their move changes. Deciding found
//! none, but the link may have been set since, or the other row spared.

use itertools::Itertools;

use super::Chunk;
use crate::catalog::Column;
use crate::plan::{Link, Mover};
use crate::split::apply::points_at;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::{Binder, UNIT};
use crate::split::statement::Statement;
use crate::split::{Fate, values};
use crate::sql;

/// Each selects the units to spare.
pub fn all(chunk: &Chunk, pack: &Placed) -> Vec<Statement> {
    let plan = chunk.reach.plan;
    let is_at_risk = |link: &&Link| pack.fate() == Fate::Move && plan.can_lose_parent(pack.rule, link);
    plan.links_of(&pack.table.outgoing).filter(is_at_risk).map(|link| along(chunk, pack, link)).collect()
}

fn along(chunk: &Chunk, pack: &Placed, link: &Link) -> Statement {
    let (Placed { table, rule, .. }, plan, binder) = (*pack, chunk.reach.plan, Binder::showing_size(true));
    let values = values::of(plan, table, rule, Fate::Move);
    let names = (0..values.len()).map(values::name).collect_vec();
    let given = |column: &Column| values::place(&values, column).map(|at| format!("ob_w.{}", names[at]));
    let parents = chunk.of(chunk.reach.ends(link).1, &[Fate::Move]);
    let condition = sql::all![
        plan.changes_link(&Mover { rule, old: &table.columns(), given: &given }, link),
        (!parents.is_empty()).then(|| format!("NOT {}", points_at(&binder, chunk, link, &parents))),
    ];
    let rows = pack.joined(&binder, &names.iter().map(String::as_str).chain([UNIT]).collect_vec());
    binder.statement(
        format!("check what {} leads to", link.name),
        format!("SELECT DISTINCT {UNIT} FROM {rows} WHERE {condition}"),
    )
}
