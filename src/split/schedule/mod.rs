//! Puts the units in order, and cuts them into chunks.
//!
//! A unit's position is its level above its serial number. Whatever must come before it has a lower level, and units
//! that must come together share a position. Most get their level from their kind alone. Only where kinds lead to
//! each other, and around the wipes, are the units themselves put in order.

mod cuts;
mod layers;
mod precedence;
mod units;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use self::layers::layers;
use super::Fate;
use super::decide::Decision;
use super::decide::work::{Kind, Phase, SERIAL_BITS, has_fate, unit};
use crate::plan::Table;
use crate::sql::{self, Condition};

/// A chunk has about this many bytes at most, however few rows that is.
const BYTES_PER_CHUNK: u64 = 8 << 20;
/// A blocked row takes twice as long as a deleted one, and the first of a block four times. They count as if they had
/// so many more bytes, which keeps their chunks as short.
const BYTES_FOR_BLOCKING: u64 = 420;

#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Slot {
    pub chunk: i64,
    pub first_level: i64,
    pub last_level: i64,
    pub has_wipes: bool,
}

#[derive(Default)]
pub struct Schedule {
    levels: BTreeMap<Kind, i64>,
    /// The kinds of which `ob_places` may have units, whose position is then not their kind's.
    placed: BTreeSet<Kind>,
    /// The first position of each chunk but the first.
    cuts: Vec<i64>,
    pub slots: Vec<Slot>,
}

/// The limit on a chunk, in which a large row counts for several.
#[derive(Clone, Copy)]
struct Limit(u64);

impl Limit {
    fn bytes_per_row(self) -> u64 {
        (BYTES_PER_CHUNK / self.0).max(1)
    }

    fn weight(self) -> String {
        let blocking = "CASE WHEN ob_fate <> 'block' THEN 0 WHEN ob_head IS NULL THEN 3 ELSE 1 END";
        format!("1 + (ob_bytes + {BYTES_FOR_BLOCKING} * {blocking}) / {}", self.bytes_per_row())
    }
}

pub fn make(conn: &mut PgConnection, decision: &mut Decision, rows_per_chunk: u32) -> Result<Schedule> {
    let limit = Limit(rows_per_chunk.into());
    let tallies = tables(decision).flat_map(|table| decision.tallies(table, &Fate::APPLIED));
    if tallies.map(|tally| tally.rows + tally.bytes / limit.bytes_per_row()).sum::<u64>() <= limit.0 {
        let slot = Slot { chunk: 0, first_level: 0, last_level: 0, has_wipes: true };
        return Ok(Schedule { slots: vec![slot], ..Schedule::default() });
    }

    units::divide_large(conn, decision, limit)?;
    let precedences = precedence::all(decision);
    let kinds = tables(decision).flat_map(|table| decision.tallies(table, &Fate::APPLIED)).map(|tally| tally.kind.0);
    let kinds = kinds.sorted().dedup().collect_vec();
    let mut edges = precedences.iter().flat_map(|precedence| precedence.kinds(decision)).collect_vec();
    // The wipes are put in order row by row, together with the kinds that may have to wait for them.
    let late = layers(&kinds, &edges, |kind| Kind(kind).phase());
    let late =
        kinds.iter().zip(late).filter(|(_, layer)| layer.phase >= Phase::Staff).map(|(kind, _)| *kind).collect_vec();
    edges.extend(late.iter().copied().circular_tuple_windows::<(_, _)>());

    let mut schedule = Schedule::default();
    let (mut level, mut first_wipe) = (0, i64::MAX);
    let layered = kinds.iter().copied().zip(layers(&kinds, &edges, |kind| Kind(kind).phase()));
    for (_, side_by_side) in &layered.sorted_by_key(|(_, layer)| layer.level).chunk_by(|(_, layer)| layer.level) {
        let mut next = level + 1;
        for cycle in side_by_side.map(|(kind, layer)| (layer.first, kind)).into_group_map().into_values() {
            schedule.levels.extend(cycle.iter().map(|kind| (Kind(*kind), level)));
            if edges.iter().any(|(first, then)| cycle.contains(first) && cycle.contains(then)) {
                let placed = units::place(conn, decision, &precedences, &cycle, level + 1)?;
                schedule.placed.extend(cycle.iter().copied().map(Kind));
                (next, first_wipe) = (next.max(placed.next_level), first_wipe.min(placed.first_wipe));
            }
        }
        level = next;
    }
    (schedule.cuts, schedule.slots) = cuts::cut(conn, decision, &schedule, limit, first_wipe)?;
    Ok(schedule)
}

/// The tables that may have rows in a chunk.
pub fn tables<'a>(decision: &Decision<'a>) -> impl Iterator<Item = &'a Table> {
    let has_rows = |table: &&Table| decision.count(table, &Fate::APPLIED) + held_objects(decision, table) > 0;
    decision.reach.tables().filter(has_rows)
}

fn held_objects(decision: &Decision, table: &Table) -> u64 {
    if decision.reach.plan.records_on(table).is_empty() { 0 } else { decision.count(table, &[Fate::Held]) }
}

/// True for a work row `ob_w` that is in a chunk. A held object is, if its history is blocked: it must be unclaimed then.
fn is_scheduled(decision: &Decision, table: &Table) -> Condition {
    let heads_a_block = "ob_w.ob_fate = 'held' AND ob_w.ob_id IN (SELECT unit FROM pg_temp.ob_blocks)".to_owned();
    sql::any_of(
        [has_fate("ob_w", &Fate::APPLIED)]
            .into_iter()
            .chain((held_objects(decision, table) > 0).then_some(heads_a_block)),
    )
}

impl Schedule {
    /// Selects the table's work rows that are in a chunk, each with its `ob_position`.
    pub fn rows(&self, decision: &Decision, table: &Table) -> String {
        let tallies = decision.tallies(table, &Fate::APPLIED).chain(decision.tallies(table, &[Fate::Held]));
        let kinds = tallies.map(|tally| tally.kind).collect();
        self.positioned(&table.work(), &unit("ob_w"), &is_scheduled(decision, table), &kinds)
    }

    /// The same for a table of blocks.
    pub fn blocks(&self, source: &str) -> String {
        self.positioned(source, "ob_w.unit", &Condition::Always, &self.levels.keys().copied().collect())
    }

    /// Every row passes here twice, so it asks only about the `kinds` that the source has.
    fn positioned(&self, source: &str, unit: &str, condition: &Condition, kinds: &BTreeSet<Kind>) -> String {
        let levels = self.levels.iter().filter(|(kind, level)| kinds.contains(kind) && **level > 0);
        let levels = levels.map(|(kind, level)| format!("WHEN {} THEN {} ", kind.0, level << SERIAL_BITS)).join("");
        let level =
            if levels.is_empty() { "0".to_owned() } else { format!("CASE {unit} >> {SERIAL_BITS} {levels}ELSE 0 END") };
        let of_kind = format!("{level} + ({unit} & {})", (1_i64 << SERIAL_BITS) - 1);
        match self.placed.is_disjoint(kinds) {
            false => format!(
                "SELECT ob_w.*, coalesce(ob_at.position, {of_kind}) AS ob_position FROM {source} ob_w \
                 LEFT JOIN pg_temp.ob_places ob_at ON ob_at.unit = {unit} WHERE {condition}"
            ),
            true => format!("SELECT ob_w.*, {of_kind} AS ob_position FROM {source} ob_w WHERE {condition}"),
        }
    }

    /// The number of the chunk that has `position`.
    pub fn chunk(&self, position: &str) -> String {
        format!("width_bucket({position}, '{{{}}}'::bigint[])", self.cuts.iter().join(","))
    }
}
