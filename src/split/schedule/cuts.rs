//! Cuts the positions into chunks.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::{Limit, Schedule, Slot, tables, units};
use crate::plan::Table;
use crate::split::decide::Decision;
use crate::split::decide::work::SERIAL_BITS;
use crate::split::statement::Statement;

/// Returns the first position of each chunk but the first, and the chunks.
pub fn cut(
    conn: &mut PgConnection,
    decision: &Decision,
    schedule: &Schedule,
    limit: Limit,
    first_wipe: i64,
) -> Result<(Vec<i64>, Vec<Slot>)> {
    let weigh = |table: &Table| {
        let rows = schedule.rows(decision, table);
        format!("SELECT ob_position, {} AS ob_weight FROM ({rows}) ob_w", limit.weight())
    };
    let declare = format!(
        include_str!("weights.sql"),
        rows = tables(decision).map(weigh).join("\nUNION ALL "),
        light = limit.0 / 4
    );
    let (mut cuts, mut slots, mut filled) = (Vec::new(), Vec::<Slot>::new(), 0);
    units::pairs(conn, decision, Statement::new("cut the chunks", declare), |position, weight| {
        let (level, weight) = (position >> SERIAL_BITS, weight as u64);
        let has_wipes = level >= first_wipe;
        // The last chunk of a large level can run beside the others if it has no later rows, which is worth some room.
        let ends_level = matches!(slots.as_slice(), [.., earlier, last] if earlier.first_level == last.last_level && last.last_level < level);
        match slots.last_mut() {
            Some(last) if filled + weight <= limit.0 && last.has_wipes == has_wipes && !ends_level => {
                (last.last_level, filled) = (level, filled + weight);
            }
            last => {
                cuts.extend(last.map(|_| position));
                slots.push(Slot { chunk: slots.len() as i64, first_level: level, last_level: level, has_wipes });
                filled = weight;
            }
        }
    })?;
    Ok((cuts, slots))
}
