//! Holds the images against today's unique indexes, exclusions, checks, partitions and NOT NULL.

use std::collections::BTreeSet;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::Trial;
use super::image::Image;
use crate::db::query;
use crate::sql::{self, Condition};

#[derive(Deserialize)]
struct Constraint {
    kind: Kind,
    name: String,
    expressions: Vec<String>,
    /// An exclusion's, one for each expression.
    operators: Vec<String>,
    predicate: Option<String>,
    columns: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Generated,
    Unique,
    Exclusion,
    Check,
    /// Each expression is the bounds of one.
    Partitions,
}

impl Trial<'_> {
    pub(super) fn check_constraints(&mut self, conn: &mut PgConnection) -> Result<()> {
        let (plan, mut found) = (&*self.undo.plan, Vec::new());
        for image in self.images.values_mut() {
            let table = image.table;
            let mut tests = Vec::new();
            for constraint in query(include_str!("constraints.sql")).int(table.relation.oid).rows::<Constraint>(conn)? {
                let Constraint { kind, name, expressions, columns, .. } = &constraint;
                if let (Kind::Unique, Some(packs)) = (kind, self.echoes.get(&table.id))
                    && image.touches(columns)
                {
                    image.refuse(conn, plan, columns, &is_remade(image, &constraint, packs))?;
                }
                let (why, is_broken) = match kind {
                    Kind::Generated => {
                        query(format!("UPDATE {} SET {} = {}", image.scan(), sql::ident(name), expressions[0]))
                            .execute(conn)?;
                        continue;
                    }
                    Kind::Unique | Kind::Exclusion => {
                        (format!("another row has taken its value under {name}"), is_taken(image, &constraint))
                    }
                    Kind::Check => (format!("the check {name} refuses it"), format!("NOT ({})", expressions[0])),
                    Kind::Partitions => {
                        let fits = sql::any_of(expressions.iter().map(|bounds| format!("({bounds})")));
                        ("no partition takes it any more".to_owned(), format!("NOT ({fits})"))
                    }
                };
                tests.push((columns.clone(), why, is_broken));
            }
            let required = table.relation.columns.iter().filter(|column| column.required && !column.generated);
            let required = required.filter(|column| image.touches(std::slice::from_ref(&column.name))).collect_vec();
            let is_null = |name: &str| format!("{} IS NOT DISTINCT FROM NULL", table.column(name));
            // One pass tells whether any needs a look of its own.
            let any_null = sql::any_of(required.iter().map(|column| is_null(&column.name)));
            if query(format!("SELECT FROM {} WHERE {any_null} LIMIT 1", image.scan())).execute(conn)? > 0 {
                let test =
                    |name: &String| (vec![name.clone()], format!("`{name}` can no longer be NULL"), is_null(name));
                tests.extend(required.iter().map(|column| test(&column.name)));
            }
            for (columns, why, is_broken) in tests {
                if image.touches(&columns) {
                    found.push((table.name(), why, image.refuse(conn, plan, &columns, &is_broken)?));
                }
            }
        }
        found.into_iter().for_each(|(table, why, refusals)| self.note_refusals(table, &why, refusals));
        Ok(())
    }
}

impl Constraint {
    /// Its expressions as a select list, their names in that, and the test for the rows that it covers.
    fn indexed(&self) -> (String, String, Condition) {
        let values = self.expressions.iter().enumerate().map(|(at, value)| format!("{value} AS ob_e{at}")).join(", ");
        let names = (0..self.expressions.len()).map(|at| format!("ob_e{at}")).join(", ");
        (values, names, sql::all![self.predicate.as_deref().map(sql::expression)])
    }
}

/// True for a row that a trigger made in the place of one that had just been removed, as an upsert into a rollup does.
/// It was never the tenant's, so leaving it out is no conflict. One of the `echoes` lies between the two in the journal.
fn is_remade(image: &Image, index: &Constraint, echoes: &BTreeSet<i64>) -> String {
    let (values, names, is_indexed) = index.indexed();
    format!(
        "ob_image_row IN (SELECT ob_image_row FROM (\
             SELECT ob_image_row, rank() OVER (PARTITION BY {names} ORDER BY width_bucket(ob_image_row >> 32, '{{{}}}'::bigint[])) AS ob_rank \
             FROM (SELECT ob_image_row, {values} FROM {} WHERE ob_tid IS NULL AND {is_indexed}) ob_mine \
             WHERE num_nulls({names}) = 0) ob_ranked WHERE ob_rank > 1)",
        echoes.iter().join(","),
        image.scan(),
    )
}

/// By a visible row, or by another of the image. Of those, one that keeps its value goes first, and then the oldest.
fn is_taken(image: &Image, index: &Constraint) -> String {
    let (table, columns) = (image.table, sql::literals(&index.columns));
    let (values, names, is_indexed) = index.indexed();
    // An exclusion's operators need not be equality, so its rows cannot be grouped.
    let (clashes, among_themselves) = match index.kind {
        Kind::Exclusion => {
            let clash = |(at, operator)| format!("ob_mine.ob_e{at} {operator} ob_v.ob_e{at}");
            (format!("ON {}", index.operators.iter().enumerate().map(clash).join(" AND ")), String::new())
        }
        _ => (
            format!("USING ({names})"),
            format!(
                "UNION ALL SELECT unnest((array_agg(ob_image_row ORDER BY ob_is_new, ob_image_row))[2:]) FROM ob_mine \
                 WHERE ({names}) IN (SELECT {names} FROM ob_mine GROUP BY {names} HAVING count(*) > 1) GROUP BY {names}"
            ),
        ),
    };
    format!(
        "ob_image_row IN (WITH ob_mine AS (\
             SELECT ob_image_row, ob_tid IS NULL OR ob_changed && {columns} AS ob_is_new, {values} FROM {image} \
             WHERE NOT ob_is_skipped AND NOT ob_held && {columns} AND {is_indexed}) \
         SELECT ob_image_row FROM ob_mine JOIN (SELECT tableoid AS ob_in, ctid AS ob_at, {values} FROM {visible} WHERE {is_indexed}) ob_v {clashes} \
         WHERE ob_is_new AND NOT EXISTS (SELECT FROM {image} WHERE ob_oid = ob_in AND ob_tid = ob_at AND NOT ob_is_skipped) \
         {among_themselves})",
        image = image.scan(),
        visible = table.scan(),
    )
}
