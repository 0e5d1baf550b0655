//! Takes back what the rows of a restore write to each other through triggers. A stored total has its lines already.

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;

use crate::db::query;
use crate::plan::Table;
use crate::sql;

/// The temporary table for the rows as they were inserted, which is after their own BEFORE triggers.
pub fn inserted(table: &Table) -> String {
    format!("pg_temp.ob_inserted{}", table.id)
}

/// Runs `insert` on `tables`, which come parents first.
pub fn keeping<T>(
    conn: &mut PgConnection,
    tables: &[&Table],
    insert: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<T> {
    for table in tables {
        query(format!("CREATE TEMP TABLE {} (LIKE {}) ON COMMIT DROP", inserted(table), table.relation.sql()))
            .execute(conn)?;
    }
    let outcome = insert(conn)?;
    // Setting a child back may change its parent again.
    for table in tables.iter().rev().filter(|table| !table.key.is_empty()) {
        set_back(conn, table).with_context(|| format!("cannot take back what triggers wrote to `{}`", table.name()))?;
    }
    Ok(outcome)
}

fn set_back(conn: &mut PgConnection, table: &Table) -> Result<()> {
    let then = |name: &str| format!("ob_i.{}", sql::ident(name));
    let differs = |name: &str| format!("{}::text IS DISTINCT FROM {}::text", table.column(name), then(name));
    let is_same = sql::all_of(table.key.iter().map(|key| format!("{} = {}", table.column(&key.name), then(&key.name))));
    let columns = table.relation.columns.iter().filter(|column| !column.generated);
    let tests = columns.map(|column| format!("({}, {})", sql::literal(&column.name), differs(&column.name))).join(", ");
    let (scan, inserted) = (table.scan(), inserted(table));
    let select = format!(
        "SELECT DISTINCT ob_name FROM {scan} JOIN {inserted} ob_i ON {is_same}, \
         LATERAL (VALUES {tests}) ob_c (ob_name, ob_differs) WHERE ob_differs"
    );
    let changed: Vec<String> = query(select).column(conn)?;
    if !changed.is_empty() {
        let set = changed.iter().map(|name| format!("{} = {}", sql::ident(name), then(name))).join(", ");
        let is_changed = sql::all![is_same, sql::any_of(changed.iter().map(|name| differs(name)))];
        query(format!("UPDATE {scan} SET {set} FROM {inserted} ob_i WHERE {is_changed}")).execute(conn)?;
    }
    Ok(())
}
