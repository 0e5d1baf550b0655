//! Finds the keys whose `=` is not on the role's `search_path`. PostgreSQL would then compare `citext` as plain text
//! without a word, and a cascade would find rows that offboard did not.
//!
//! offboard does not extend the path itself: whoever can create a function in that schema could then run as its role.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use crate::db::query;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Link, Plan};

#[derive(Deserialize)]
struct Hidden {
    schema: String,
    types: Vec<String>,
    remedy: String,
}

pub fn problems(conn: &mut PgConnection, plan: &Plan) -> Result<Vec<Diagnostic>> {
    let keys = plan.tables.iter().filter(|table| !table.is_left_alone()).map(|table| (table, &table.key));
    let is_followed = |link: &&Link| {
        !plan.tables[link.parent].is_left_alone()
            || plan.tables[link.child].rules.iter().any(|rule| rule.lineage().contains(&link.id))
    };
    let ends = plan.links.iter().filter(is_followed).map(|link| (&plan.tables[link.parent], &link.targets));
    let compared = keys.chain(ends).flat_map(|(table, columns)| columns.iter().map(move |column| (table, column)));
    let compared = compared.collect_vec();

    let types = compared.iter().map(|(_, column)| column.base_type.clone()).unique().collect_vec();
    let hidden: Vec<Hidden> = query(include_str!("hidden_operators.sql")).texts(&types).rows(conn)?;
    let error = |Hidden { schema, types, remedy }: Hidden| {
        let (table, column) = compared.iter().find(|(_, column)| types.contains(&column.base_type))?;
        let message = format!(
            "`{}.{}` is compared by an operator in the schema {schema}, which is not on the role's search_path, so a split would miss rows",
            table.name(),
            column.name
        );
        Some(Diagnostic::error(Code::SearchPath, message, format!("run this, and restart offboard:\n{remedy}")))
    };
    Ok(hidden.into_iter().filter_map(error).collect())
}
