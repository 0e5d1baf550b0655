//! The statement that undoes one of the split's.

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::side_effects::Statement;
use super::statements::{self, Fitted, Work};
use crate::db::query;
use crate::plan::Plan;
use crate::sql;

/// What it did with the lines under one heading.
#[derive(Deserialize)]
pub struct Outcome {
    pub lines: u64,
    pub rows: u64,
    /// Of those rows, how many are not as their lines say.
    pub differing: u64,
    /// How many differ in a column that other rows refer to.
    renumbered: u64,
}

/// A cycle, and tables that a key ties together, take one statement as they did in the split. `last` is called
/// once the rows are written, and before their AFTER triggers.
pub fn together(conn: &mut PgConnection, statement: &Statement, last: Option<&str>) -> Result<Vec<Outcome>> {
    let Statement { undo, all, triggers, order, .. } = *statement;
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let part = |(at, fitted): (usize, &Fitted)| {
        let parameter = 1 + all[..at].iter().map(|earlier| earlier.lines.width()).sum::<usize>();
        let lines = fitted.lines.sorted(parameter, order);
        let (write, [differing, renumbered]) =
            writing(&undo.plan, fitted, at, &lines, triggers.intercept(fitted.table));
        let outcome = format!(
            "json_build_object('lines', {}, 'rows', (SELECT count(*) FROM ob_w{at}), 'differing', {differing}, 'renumbered', {renumbered})",
            fitted.lines.count()
        );
        (write, outcome)
    };
    let (writes, outcomes): (Vec<_>, Vec<_>) = all.iter().enumerate().map(part).unzip();
    let select = format!("SELECT to_json(ARRAY[{}])::text AS json", outcomes.join(", "));
    let sql = format!("WITH {} {select}, {}", writes.join(",\n"), last.unwrap_or("true"));
    let purpose = format!("put rows of {} back", all.iter().map(|fitted| fitted.table.name()).unique().join(", "));
    let statement = all.iter().fold(query(sql).about(&purpose), |query, fitted| fitted.lines.bind(query));
    let blame = |error| triggers.blame(error, all.iter().map(|fitted| fitted.table), false);
    let outcomes = statement.load::<Vec<Outcome>>(conn).map_err(blame).and_then(|mut rows| {
        let outcomes = rows.remove(0);
        all.iter().zip(&outcomes).try_for_each(|(fitted, outcome)| match fitted.work {
            Work::Insert(_) if outcome.rows < outcome.lines => {
                Err(triggers.spoilt(fitted.table, "swallowed some of them"))
            }
            _ if outcome.renumbered > 0 => {
                Err(triggers.spoilt(fitted.table, "changed the keys that other rows refer to"))
            }
            _ => Ok(()),
        })?;
        Ok(outcomes)
    });
    outcomes.with_context(|| format!("cannot {purpose}"))
}

/// The WITH queries, of which `ob_w<at>` writes the `lines`; and the SQL for the counts `differing` and `renumbered`.
pub fn writing(plan: &Plan, fitted: &Fitted, at: usize, lines: &str, is_intercepted: bool) -> (String, [String; 2]) {
    let table = fitted.table;
    match &fitted.work {
        Work::Insert(values) => {
            let names = values.iter().map(|(column, _)| sql::ident(&column.name)).collect_vec();
            let write = format!(
                "ob_r{at} ({names}) AS (SELECT {} FROM {lines}), \
                 ob_w{at} AS (INSERT INTO {} ({names}) OVERRIDING SYSTEM VALUE TABLE ob_r{at} RETURNING {})",
                values.iter().map(|(_, value)| value).format(", "),
                table.relation.sql(),
                if is_intercepted { names.join(", ") } else { "true".to_owned() },
                names = names.join(", "),
            );
            let differing = |names: Vec<String>| match is_intercepted && !names.is_empty() {
                true => format!(
                    "(SELECT count(*) FROM (SELECT {0} FROM ob_r{at} EXCEPT ALL SELECT {0} FROM ob_w{at}) ob_a)",
                    statements::as_text(names.into_iter())
                ),
                false => "0".to_owned(),
            };
            let targets = plan.links_of(&table.incoming).flat_map(|link| &link.targets);
            let targets = targets.map(|column| sql::ident(&column.name)).filter(|name| names.contains(name));
            let renumbered = differing(targets.unique().collect());
            (write, [differing(names), renumbered])
        }
        Work::Revert(revert) => {
            let ((rows, is_its), set) = (revert.matches(fitted, &table.scan(), lines), revert.assignments(table));
            let (scan, is_newer) = (table.scan(), revert.keeps_newer(table));
            (
                format!(
                    "ob_w{at} AS (UPDATE {scan} SET {set} FROM {rows} WHERE {is_its} RETURNING {is_newer} AS ob_is_newer)"
                ),
                [format!("(SELECT count(*) FROM ob_w{at} WHERE ob_is_newer)"), "0".to_owned()],
            )
        }
    }
}
