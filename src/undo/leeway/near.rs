//! Leeways in the rows that the refused ones refer to, and in those that keep figures about them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use diesel::PgConnection;
use itertools::{Itertools, iproduct};

use super::{Alternatives, Kind, Leeway, is_number};
use crate::catalog::{Column, Family, Index};
use crate::db::{Query, query};
use crate::plan::{Link, Plan, Table, TableId, Tenants};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;
use crate::undo::Undo;
use crate::undo::resetting::Version;
use crate::undo::statements::Fitted;

/// The lifted ones, and the feigned.
pub fn leeways<'a>(
    conn: &mut PgConnection,
    undo: &'a Undo,
    all: &[Fitted],
    blamed: Option<&str>,
) -> Result<[Vec<Alternatives<'a>>; 2]> {
    let (plan, mut states, mut feigned) = (&*undo.plan, Vec::new(), Vec::new());
    for near in rows_near(conn, plan, all, blamed)?.values() {
        let table = near.table;
        let columns = table.relation.columns.iter().filter(|column| is_free(plan, table, column)).collect_vec();
        feigned.extend(numbers(table, &columns, &near.has_row()));
        // What a neighbour has closed, or a shared row says, is not the undo's to set aside.
        let is_own = sql::all![near.has_row(), sql::any_of(plan.belongs(table, Tenants::Scope))];
        let own = Version::empty(conn, table, "own")?;
        if own.fill(conn, &is_own, |insert| Scope::only(&undo.tenant).query(&insert))? > 0 {
            states.extend(beginnings(conn, table, &columns, &own.has_row())?.into_iter().map(|leeway| vec![leeway]));
        }
    }
    Ok([states, feigned])
}

/// With their own parents, since a guard may ask for the project of a comment's task.
fn rows_near<'a>(
    conn: &mut PgConnection,
    plan: &'a Plan,
    all: &[Fitted],
    blamed: Option<&str>,
) -> Result<BTreeMap<TableId, Version<'a>>> {
    let mut found = BTreeMap::new();
    for (table, fitted) in iproduct!(&plan.tables, all) {
        add(conn, &mut found, table, &is_near(plan, table, fitted, blamed), |insert| fitted.lines.query(insert))?;
    }
    let links =
        found.values().flat_map(|near| plan.links_of(&near.table.outgoing).map(|link| (link, near.rows.clone())));
    for (link, rows) in links.filter(|(link, _)| link.is_constraint).collect_vec() {
        let parent = &plan.tables[link.parent];
        let joins = link.joins(|column| format!("ob_s.{}", sql::ident(&column.name)), parent.columns());
        add(conn, &mut found, parent, &format!("EXISTS (SELECT FROM {rows} ob_s WHERE {joins})").into(), query)?;
    }
    Ok(found)
}

fn add<'a>(
    conn: &mut PgConnection,
    found: &mut BTreeMap<TableId, Version<'a>>,
    table: &'a Table,
    condition: &Condition,
    bind: impl Fn(String) -> Query,
) -> Result<()> {
    if table.key.is_empty() || condition.is_never() {
        return Ok(());
    }
    let rows = match found.entry(table.id) {
        Entry::Vacant(entry) => entry.insert(Version::empty(conn, table, "near")?),
        Entry::Occupied(entry) => entry.into_mut(),
    };
    rows.fill(conn, condition, bind).map(drop)
}

/// The rows as they once were: in one column, and then in the dates too, which a CHECK may tie to it.
fn beginnings<'a>(
    conn: &mut PgConnection,
    table: &'a Table,
    columns: &[&'a Column],
    rows: &Condition,
) -> Result<Vec<Leeway<'a>>> {
    let found: Vec<(String, String)> = query(include_str!("beginnings.sql")).int(table.relation.oid).column(conn)?;
    let value = |(name, value): (String, String)| Some((*columns.iter().find(|column| column.name == name)?, value));
    let (dates, states): (Vec<_>, Vec<_>) = found.into_iter().filter_map(value).partition(|(it, _)| is_date(it));
    let alone = states.iter().chain(&dates).map(|value| vec![value.clone()]);
    let dated = states.iter().filter(|_| !dates.is_empty()).map(|state| [std::slice::from_ref(state), &dates].concat());
    Ok(alone.chain(dated).map(|values| Leeway { table, rows: rows.clone(), values, kind: Kind::Lifted }).collect())
}

/// Each number far up, far down and at zero. How far a type or a CHECK lets it go shows only when it is tried.
fn numbers<'a>(table: &'a Table, columns: &[&'a Column], rows: &Condition) -> Vec<Alternatives<'a>> {
    let alternatives = |(column, sign): (&'a Column, Option<char>)| {
        let shifts = |sign| (0..10).rev().map(move |power| format!("{sign} {}", 10_u32.pow(power)));
        let values = sign.map_or(vec!["* 0".to_owned()], |sign| shifts(sign).collect());
        let values =
            values.into_iter().map(|change| vec![(column, format!("{} {change}", table.column(&column.name)))]);
        values.map(|values| Leeway { table, rows: rows.clone(), values, kind: Kind::Feigned }).collect()
    };
    let columns = columns.iter().copied().filter(|column| is_number(column));
    iproduct!(columns, [Some('+'), None, Some('-')]).map(alternatives).collect()
}

/// True for the rows of `table` that the removed ones refer to, or that keep a figure about those.
fn is_near(plan: &Plan, table: &Table, fitted: &Fitted, blamed: Option<&str>) -> Condition {
    let is_about = |link: &&Link| blamed == Some(&table.relation.bare_name) || keeps_figures(plan, table, link);
    let tests = plan.links_of(&fitted.table.outgoing).filter(|link| !link.is_list()).flat_map(|link| {
        let alike =
            plan.links_of(&table.outgoing).filter(|its| its.parent == link.parent && its.targets == link.targets);
        let ends = alike.filter(|its| !its.is_list()).filter(is_about).map(|its| &its.columns);
        ends.chain((link.parent == table.id).then_some(&link.targets)).filter_map(|end| {
            let theirs = link.columns.iter().map(|column| Some(format!("{}::text", fitted.inserted(column)?)));
            let theirs = theirs.collect::<Option<Vec<_>>>()?.join(", ");
            let its = end.iter().map(|column| format!("{}::text", table.column(&column.name))).join(", ");
            Some(format!("({its}) IN (SELECT {theirs} FROM {})", fitted.lines.select(1)))
        })
    });
    sql::any_of(tests)
}

/// Whether the table has one row for the link's target, or one for each place or day.
fn keeps_figures(plan: &Plan, table: &Table, link: &Link) -> bool {
    let is_dimension =
        |name: &String| is_reference(plan, table, name) || table.relation.column(name).is_some_and(is_date);
    let is_by_it = |index: &Index| index.uses.iter().any(|name| link.has_column(name));
    table.relation.indexes.iter().any(|index| index.unique && is_by_it(index) && index.uses.iter().all(is_dimension))
}

/// Whether the column says neither which row it is nor whose.
pub(super) fn is_free(plan: &Plan, table: &Table, column: &Column) -> bool {
    let is_unique = table.relation.unique_indexes(&column.name).next().is_some();
    !column.generated && !is_unique && !is_reference(plan, table, &column.name)
}

fn is_reference(plan: &Plan, table: &Table, column: &str) -> bool {
    plan.links_of(&table.outgoing).any(|link| link.has_column(column))
}

fn is_date(column: &Column) -> bool {
    matches!(column.family, Family::Timestamp | Family::Date)
}
