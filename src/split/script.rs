//! The statements of a split, for reading rather than running.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::chunk::{Chunk, locking, objections};
use super::decide::{self, Reach, Step};
use super::manifest::pack::{Body, Group, Pack};
use super::manifest::packing::{block_fields, row_fields};
use super::manifest::rows::Rows;
use super::statement::Statement;
use super::{Fate, Goal, apply};
use crate::plan::{Plan, Rule, Table};
use crate::policy::Role;

#[derive(Serialize)]
pub struct Listed {
    pub purpose: String,
    pub sql: String,
    /// Whether it is run again until nothing changes.
    pub repeated: bool,
}

/// Those of deciding, and then those of a chunk that has rows of every kind.
pub fn statements(plan: &Plan, goal: Goal) -> Result<Vec<Listed>> {
    let listed = |statement: Statement, repeated| Listed { purpose: statement.purpose, sql: statement.sql, repeated };
    let reach = Reach::new(plan, goal);
    let doubts = decide::doubts::steps(&reach, goal == Goal::Split);
    let deciding = decide::steps(&reach).into_iter().chain(doubts).flat_map(|step| match step {
        Step::Run(statement) => vec![listed(*statement, false)],
        Step::Settle(statements) => statements.into_iter().map(|statement| listed(statement, true)).collect(),
    });

    let blank = |((table, rule), fate): ((&Table, &Rule), Fate)| {
        let rows = Rows::blank(&row_fields(plan, table, true));
        let group = Group { chunk: 0, rule: rule.index, fate, tenant: "TENANT".to_owned(), is_apart: false };
        let mut pack = Pack::new(&reach, table, group, rows);
        pack.forget_places();
        can_have(&reach, table, rule, fate).then_some(Body::Rows(pack))
    };
    let packs = reach.rules().collect_vec().into_iter().cartesian_product(Fate::APPLIED).filter_map(blank);
    let bodies = packs.chain(reach.blocks().then(|| Body::Blocks(Rows::blank(&block_fields())))).collect_vec();
    let chunk = Chunk::new(&reach, &bodies)?;
    let locks = chunk
        .packs
        .iter()
        .flat_map(|pack| locking::count_unchanged(plan, pack).into_iter().chain(locking::ancestors(plan, pack)));
    let applying =
        locks.chain(objections::all(&chunk, false)).chain(apply::copying(&chunk)).chain(apply::statements(&chunk, &[]));
    Ok(deciding.chain(applying.map(|statement| listed(statement, false))).collect())
}

fn can_have(reach: &Reach, table: &Table, rule: &Rule, fate: Fate) -> bool {
    let is_removed = reach.removes_from(table)
        && rule.role().can_go()
        && (!rule.role().becomes_tombstone() || reach.goal == Goal::Sweep);
    match fate {
        Fate::Move => reach.is_whole() && reach.plan.can_move(table, rule),
        Fate::Anonymise => reach.is_whole() && !rule.wipes.is_empty(),
        Fate::Block => is_removed && reach.blocks(),
        _ => is_removed && !matches!(rule.role(), Role::Object | Role::Record),
    }
}
