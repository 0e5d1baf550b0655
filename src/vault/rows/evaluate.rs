//! Lets the policy's SQL read staged rows as if they were still in their table.

use itertools::Itertools;

use crate::plan::Stored;
use crate::sql;

/// What becomes of a stored value that is none of its column's type today.
#[derive(Clone, Copy)]
pub enum Misfit {
    Fails,
    IsNull,
}

/// Selects the block's `id` and `value`, as `ob_value`, for the rows of one shape. `rest` follows the table in FROM. A
/// subquery sees the rows of `others` in the same block beside the visible ones, as it would have at the split.
pub fn evaluate(others: &[Stored], stored: &Stored, value: &str, rest: &str, misfit: Misfit) -> String {
    let by_table = others.iter().filter_map(|other| Some((other.table?.id, other))).into_group_map();
    let with_blocked = by_table.values().filter_map(|shapes| {
        let table = shapes[0].table.filter(|table| !table.name().contains('.'))?;
        let blocked = shapes.iter().map(|other| {
            let rows = format!("pg_temp.ob_vault ob_o WHERE block_id = ob_v.block_id AND shape_id = {}", other.id);
            format!("UNION ALL SELECT {} FROM {rows}", columns(other, "ob_o", misfit))
        });
        Some(format!("{} AS NOT MATERIALIZED (SELECT * FROM {} {})", table.alias(), table.scan(), blocked.format(" ")))
    });
    let with = with_blocked.chain(["ob_none AS (SELECT)".to_owned()]).join(", ");
    format!(
        "SELECT ob_v.block_id AS id, ob_value FROM pg_temp.ob_vault ob_v, \
         LATERAL (WITH {with} SELECT {value} FROM (SELECT {}) {}{rest} OFFSET 0) ob_found (ob_value) WHERE ob_v.shape_id = {}",
        columns(stored, "ob_v", misfit),
        stored.table.expect("a dropped table has no SQL in the policy").alias(),
        stored.id,
    )
}

/// Today's columns of a stored row. One that was added since, or that is secret, is NULL.
fn columns(stored: &Stored, vault: &str, misfit: Misfit) -> String {
    let today = stored.table.into_iter().flat_map(|table| &table.relation.columns).map(|column| {
        let at = stored.columns.iter().position(|today| *today == Some(column));
        let value = at.map_or("NULL".to_owned(), |at| format!("{vault}.fields[{}]", at + 1));
        let value = match misfit {
            Misfit::IsNull if at.is_some() && !column.is_text() => {
                format!("CASE WHEN offboard.fits({value}, {}) THEN {value} END", sql::literal(&column.base_type))
            }
            _ => value,
        };
        format!("CAST({value} AS {}) AS {}", column.base_type, sql::ident(&column.name))
    });
    today.format(", ").to_string()
}
