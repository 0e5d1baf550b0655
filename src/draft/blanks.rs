//! Finds what to write into a text column whose CHECK may refuse a blank, so that an address is not left in a tombstone.

use anyhow::Result;
use diesel::PgConnection;

use crate::catalog::{Column, Relation, words};
use crate::db::{self, query};
use crate::sql;

const NAME: &str = "'gone' || left(replace(gen_random_uuid()::text, '-', ''), 16)";
/// No country has this code.
const PHONE: &str = "'+999' || (1e9 + floor(random() * 9e9))::bigint";
/// Nothing is delivered there.
const DOMAIN: &str = "'@invalid.test'";
const DRAWS: usize = 200;

const CHECKS: &str = "SELECT DISTINCT pg_get_expr(conbin, conrelid) FROM pg_constraint \
    JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) \
    WHERE contype = 'c' AND attname = $2 AND coalesce(pg_partition_root(conrelid)::oid, conrelid) = $1::oid";

/// The SQL for a random value that the column's checks and its domain's accept. It reads no row.
pub fn accepted(conn: &mut PgConnection, table: &Relation, column: &Column) -> Result<Option<String>> {
    let checks: Vec<String> = query(CHECKS).int(table.oid).text(&*column.name).column(conn)?;
    let passes = sql::all_of(checks.iter().map(|check| format!("({check}) IS NOT FALSE")));
    let mut candidates = [NAME.to_owned(), format!("{NAME} || {DOMAIN}"), PHONE.to_owned()];
    if words::has(&column.name, &["email"]) {
        candidates.swap(0, 1);
    }
    for value in candidates {
        // The cast would cut a value that is too long.
        let select = format!(
            "SELECT bool_and({passes} AND {name}::text = ob_value) FROM (SELECT ob_value, CAST(ob_value AS {}) AS {name} \
             FROM (SELECT {value} AS ob_value FROM generate_series(1, {DRAWS})) ob_drawn) ob_cast",
            column.declared_type,
            name = sql::ident(&column.name),
        );
        // A domain refuses with an error, and a check that reads another column fails here.
        if db::attempt(conn, |conn| query(select).value(conn))? == Some(true) {
            return Ok(Some(value));
        }
    }
    Ok(None)
}
