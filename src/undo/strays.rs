//! Takes along what the tenant's customers have made in the system tenant since they moved there.

use anyhow::Result;
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::{Undo, lines};
use crate::db::{self, query};
use crate::journal::strays::is_stray;
use crate::journal::{self, Kind, Part, identity};
use crate::plan::{Rule, Table, Tenants};
use crate::sql;
use crate::tenants::departed::Scope;
use crate::vault::pack;

pub(super) fn adopt(conn: &mut PgConnection, undo: &Undo) -> Result<()> {
    let (plan, scope) = (&*undo.plan, Scope::only(&undo.tenant));
    let mut rules = plan.rules().filter(|(table, rule)| !is_stray(plan, table, rule).is_never()).collect_vec();
    let mut has_any = false;
    for (table, rule) in &rules {
        let select = format!("SELECT FROM {} WHERE {} LIMIT 1", table.scan(), is_stray(plan, table, rule));
        has_any |= scope.query(&select).execute(conn)? > 0;
    }
    if !has_any {
        return Ok(());
    }
    list_settled(conn, undo)?;
    // Each pass reaches the rows that follow those of the last.
    loop {
        let (mut adopted, mut refused) = (Vec::new(), Vec::new());
        for (table, rule) in &rules {
            match conn.transaction(|conn| scope.query(&adopting(undo, table, rule)).execute(conn)) {
                Err(error) if db::has_sqlstate(&error, &["23"]) => refused.push(table.id),
                rows => adopted.extend(Some((table.name(), rows?)).filter(|(_, rows)| *rows > 0)),
            }
        }
        rules.retain(|(table, _)| !refused.contains(&table.id));
        undo.count(conn, |undone| {
            adopted.iter().for_each(|(table, rows)| *undone.adopted.entry((*table).to_owned()).or_default() += rows);
            undone.left_in_system.extend(refused.iter().map(|id| plan.tables[*id].name().to_owned()));
        })?;
        if adopted.is_empty() {
            return Ok(());
        }
    }
}

fn adopting(undo: &Undo, table: &Table, rule: &Rule) -> String {
    let plan = &undo.plan;
    let assignments = plan.links_of(&rule.tenant).filter(|link| link.names_tenant).map(|link| {
        let (column, value) = (&link.columns[0], table.column(&link.columns[0].name));
        let is_system = sql::all![link.filter(), plan.is_one_of(&value, column, Tenants::System)];
        let (holder, held) = (sql::ident(&table.holder(column).name), table.column(&table.holder(column).name));
        format!("{holder} = CASE WHEN {is_system} THEN {} ELSE {held} END", table.given(column, &held, "($1)[1]"))
    });
    let key = identity(table).iter().map(|column| format!("{}::text COLLATE \"default\"", pack::field(table, column)));
    format!(
        "UPDATE {} SET {} WHERE {} AND NOT EXISTS (SELECT FROM pg_temp.ob_settled WHERE {} AND ob_key = ARRAY[{}])",
        table.scan(),
        assignments.format(", "),
        is_stray(plan, table, rule),
        table.is_named_by("ob_table"),
        key.format(", "),
    )
}

/// Those that were there before the split, and those that a later one has moved there.
fn list_settled(conn: &mut PgConnection, undo: &Undo) -> Result<()> {
    conn.batch_execute("CREATE TEMP TABLE pg_temp.ob_settled (ob_table text, ob_key text[]) ON COMMIT DROP")?;
    let mut packs = journal::list(conn, undo.request, &[Kind::Strays])?;
    let later = "SELECT DISTINCT request_id FROM offboard.journal j JOIN offboard.decommission_requests r ON r.id = request_id \
                 WHERE kind = 'moves' AND coalesce(left_at, now()) >= (SELECT split_at FROM offboard.decommission_requests WHERE id = $1)";
    for request in query(later).int(undo.request).column(conn)? {
        packs.extend(journal::list(conn, request, &[Kind::Moves])?);
    }
    for listed in &packs {
        let pack = listed.read(conn, &undo.seal)?;
        for lines in lines::of(listed, &pack)? {
            let (table, key) = match &lines.part {
                Part::Strays { table } => (table, 1..=lines.width()),
                Part::Changed(change) => {
                    let (all, own) = (change.columns.len(), change.shape.key.len());
                    (&change.table, all + 1..=all + if own == 0 { all } else { own })
                }
                _ => continue,
            };
            let (table, key) = (sql::literal(table), pack::row(key.map(|place| lines.field(place))));
            let insert = format!("INSERT INTO pg_temp.ob_settled SELECT {table}, {key} FROM {}", lines.select(1));
            lines.query(insert).execute(conn)?;
        }
    }
    Ok(conn.batch_execute("ANALYZE pg_temp.ob_settled")?)
}
