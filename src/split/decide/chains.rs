//! Says of single rows why they have their fate, step by step back to the policy or to a row that remains.

use std::collections::HashMap;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Decision;
use super::causes::{Holder, holder, holders};
use super::doubts::column;
use super::work::{Kind, has_rule, points_at};
use crate::catalog::Column;
use crate::plan::model::key_text;
use crate::plan::work::copied;
use crate::plan::{LinkId, Rule, Table};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::statement::Statement;

const LONGEST: usize = 12;

/// One sentence, and the row that it leads on to.
struct Reason(String, Option<i64>);

#[derive(Deserialize)]
struct Row {
    id: i64,
    key: Option<String>,
    fate: Fate,
    rule: usize,
    is_caused: bool,
    source: Option<i64>,
    link: Option<LinkId>,
    is_down: Option<bool>,
}

/// The reasons of each of these work rows. It follows [`super::causes::trace`].
pub fn of(conn: &mut PgConnection, decision: &Decision, ids: &[i64]) -> Result<Vec<Vec<String>>> {
    let (mut reasons, mut open) = (HashMap::new(), ids.to_vec());
    for _ in 0..LONGEST {
        let by_table = open.drain(..).unique().into_group_map_by(|id| Kind::table_of(*id));
        for (table, ids) in by_table {
            let found = step(conn, decision, &decision.reach.plan.tables[table], &ids)?;
            open.extend(found.iter().filter_map(|(_, Reason(_, next))| *next));
            reasons.extend(found);
        }
        open.retain(|id| !reasons.contains_key(id));
    }
    let chain = |id: &i64| {
        let steps = std::iter::successors(reasons.get(id), |Reason(_, next)| reasons.get(next.as_ref()?));
        let steps = steps.take(LONGEST).collect_vec();
        let goes_on = steps.last().is_some_and(|Reason(_, next)| next.is_some()).then(|| "and so on".to_owned());
        steps.iter().map(|Reason(sentence, _)| sentence.clone()).chain(goes_on).collect()
    };
    Ok(ids.iter().map(chain).collect())
}

/// The key as text, or NULL if there is none or it is a secret.
pub fn shown_key(table: &Table, name: impl Fn(&Column) -> String) -> String {
    let is_shown = !table.key.is_empty() && table.key.iter().all(|column| table.why_secret(column).is_none());
    if is_shown { key_text(&table.key, name) } else { "NULL::text".to_owned() }
}

fn named(table: &Table, key: Option<&str>) -> String {
    key.map_or_else(|| format!("a row of `{}`", table.name()), |key| format!("`{}` {key}", table.name()))
}

fn step(conn: &mut PgConnection, decision: &Decision, table: &Table, ids: &[i64]) -> Result<Vec<(i64, Reason)>> {
    let reach = &decision.reach;
    let is_asked = format!("ob_w.ob_id = ANY ('{{{}}}'::bigint[])", ids.iter().join(","));
    let rows: Vec<Row> = read(
        conn,
        decision,
        table,
        format!(
            "SELECT json_build_object('id', ob_id, 'key', {}, 'fate', ob_fate, 'rule', ob_rule, 'is_caused', target IS NOT NULL, \
         'source', source, 'link', link, 'is_down', is_down) FROM {} ob_w LEFT JOIN pg_temp.ob_causes ON target = ob_id WHERE {is_asked}",
            shown_key(table, copied("ob_w")),
            table.work(),
        ),
    )?;

    let mut parents = HashMap::new();
    let ids = table.rules.iter().flat_map(|rule| rule.parents.clone()).unique().collect_vec();
    for link in reach.plan.links_of(&ids).filter(|link| reach.lists(reach.ends(link).1)) {
        let sql = format!(
            "SELECT ARRAY[ob_w.ob_id, ob_p.ob_id] FROM {} ob_w, {} ob_p WHERE {is_asked} AND {} AND {} AND coalesce(ob_w.ob_via, {id}) = {id}",
            table.work(),
            reach.ends(link).1.work(),
            points_at(link, "ob_w", "ob_p"),
            has_rule("ob_w", table, |rule| rule.parents.contains(&link.id)),
            id = link.id,
        );
        for (id, parent) in read::<(i64, i64)>(conn, decision, table, sql)? {
            parents.entry(id).or_insert((link, parent));
        }
    }

    let mut held_by = HashMap::new();
    for link in rows.iter().filter(|row| row.source.is_none()).filter_map(|row| row.link).unique() {
        let (link, child) = (&reach.plan.links[link], reach.ends(&reach.plan.links[link]).0);
        let sql = format!(
            "SELECT DISTINCT ON (ob_w.ob_id) json_build_array(ob_w.ob_id, {}, {}) FROM {} AND {is_asked} ORDER BY ob_w.ob_id, {0}",
            shown_key(child, child.columns()),
            holder(reach, child),
            holders(reach, link),
        );
        for (id, key, kind) in read::<(i64, Option<String>, Holder)>(conn, decision, table, sql)? {
            held_by.insert(id, format!("{}, which {},", named(child, key.as_deref()), kind.in_words(1)));
        }
    }

    let reason = |row: Row| {
        let rule = &table.rules[row.rule];
        let (why, next) = match (row.link.map(|id| &reach.plan.links[id]), parents.get(&row.id)) {
            (Some(link), _) if row.is_down == Some(true) => {
                (format!("it follows its `{}`", column(reach, link)), row.source)
            }
            (Some(link), _) => {
                let child = reach.ends(link).0;
                let referrer = held_by.remove(&row.id).unwrap_or_else(|| named(child, None));
                (format!("{referrer} refers to it by `{}`", column(reach, link)), row.source)
            }
            (None, _) if row.is_caused => ("a row that was blocked earlier refers to it".to_owned(), None),
            (None, Some((link, parent))) => {
                let relation = if rule.role() == Role::Record { "is a record on" } else { "follows" };
                (format!("it {relation} its `{}`", column(reach, link)), Some(*parent))
            }
            (None, None) => (by_its_rule(rule, row.fate), None),
        };
        (row.id, Reason(format!("{} is {} because {why}", named(table, row.key.as_deref()), row.fate.in_words()), next))
    };
    Ok(rows.into_iter().map(reason).collect())
}

fn by_its_rule(rule: &Rule, fate: Fate) -> String {
    let why = match (rule.role(), fate) {
        (_, Fate::Tombstone) => "it waits for the sweep",
        (Role::Tenant, _) => "it is the tenant",
        (Role::Object, Fate::Move) => "it is an object that someone claims",
        (Role::Object, _) => "it is an object that nobody claims",
        (Role::Record, Fate::Block) => "it is a record whose object is gone",
        (Role::Staff, Fate::Kept) => "it has a tie outside the tenant",
        (Role::Part, _) => "it is a part whose last owner goes",
        (Role::Follows, Fate::Delete) => "it is the tenant's, and has no parent",
        (role, _) => &format!("it is the tenant's, under the role `{role}`"),
    };
    match rule.filter_text() {
        "" => why.to_owned(),
        filter => format!("{why} (where {filter})"),
    }
}

fn read<T: DeserializeOwned>(
    conn: &mut PgConnection,
    decision: &Decision,
    table: &Table,
    sql: String,
) -> Result<Vec<T>> {
    let statement = Statement::new(format!("explain the rows of {}", table.name()), sql);
    statement.send(conn, decision.scope, |query, conn| query.column(conn))
}
