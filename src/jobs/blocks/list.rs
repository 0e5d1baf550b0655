//! Finds blocks by tenant, by expiry or by a value in them. It says which match, never what they hold.

use anyhow::{Result, bail};
use chrono::NaiveDate;
use diesel::PgConnection;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Block, COLUMNS, names_of, shapes};
use crate::db::query;
use crate::jobs::audit::{self, Entry};
use crate::jobs::tenants;
use crate::plan::{Plan, Stored};
use crate::spelling;

pub struct Filter {
    pub tenant: Option<String>,
    pub table: Option<String>,
    pub expires_from: Option<NaiveDate>,
    pub expires_before: Option<NaiveDate>,
    /// `column` or `table.column`, and a value. Each must match some row of the block, in any letter case.
    pub matches: Vec<(String, String)>,
    pub limit: u32,
}

#[derive(Serialize)]
pub struct Listing {
    /// How many match, which may be more than are listed.
    pub total: u64,
    pub blocks: Vec<Block>,
}

/// The soonest to expire first.
pub fn list(conn: &mut PgConnection, plan: Option<&Plan>, filter: &Filter, actor: &str) -> Result<Listing> {
    let tenant: Option<String> = match (plan, &filter.tenant) {
        (Some(plan), Some(id)) => Some(tenants::require(conn, plan, id)?.key().to_owned()),
        (_, id) => id.clone(),
    };
    let stored: Vec<Stored> = shapes(conn, plan, None)?;
    let wanted: Vec<Value> = filter
        .matches
        .iter()
        .map(|(column, value)| Ok(json!({ "value": value, "places": places(&stored, column)? })))
        .collect::<Result<_>>()?;
    let run = |select: &str, end: &str| {
        query(format!("SELECT {select} FROM offboard.blocks b WHERE {} {end}", include_str!("matches.sql")))
            .text(tenant.as_deref())
            .texts(&filter.table.as_ref().map_or(Vec::new(), |table| names_of(plan, table)))
            .text(filter.expires_from.map(|date| date.to_string()).as_deref())
            .text(filter.expires_before.map(|date| date.to_string()).as_deref())
            .json(Value::Array(wanted.clone()))
    };
    let blocks: Vec<Block> = run(COLUMNS, &format!("ORDER BY expires_at, id LIMIT {}", filter.limit)).rows(conn)?;
    let total: u64 =
        if blocks.len() < filter.limit as usize { blocks.len() as u64 } else { run("count(*)", "").value(conn)? };
    if !filter.matches.is_empty() {
        // A search reads the vault. The values are left out, since a match makes them a row's contents.
        let detail: Value = json!({ "columns": filter.matches.iter().map(|(column, _)| column).collect::<Vec<&String>>(), "matched": total });
        audit::record(
            conn,
            Entry { actor, action: "blocks.searched", subject: "blocks", reason: None, detail: Some(detail) },
        )?;
    }
    Ok(Listing { total, blocks })
}

/// Where `wanted` is in each shape that has it, under its name then or now.
fn places(stored: &[Stored], wanted: &str) -> Result<serde_json::Map<String, Value>> {
    let mut known: Vec<&str> = Vec::new();
    let mut places: serde_json::Map<String, Value> = serde_json::Map::new();
    for stored in stored {
        for (at, (then, now)) in
            stored.shape.columns.iter().zip(&stored.columns).enumerate().filter(|(_, (then, _))| !then.secret)
        {
            for name in [Some(&then.name), now.map(|now| &now.name)].into_iter().flatten() {
                known.push(name);
                if [name.clone(), format!("{}.{name}", stored.name), format!("{}.{name}", stored.table_name())]
                    .iter()
                    .any(|spelling| spelling == wanted)
                {
                    places.insert(stored.id.to_string(), json!(at + 1));
                }
            }
        }
    }
    if places.is_empty() && !stored.is_empty() {
        let all: String = format!("they have {}", known.iter().unique().join(", "));
        bail!("no blocked row has a column `{wanted}`; {}", spelling::suggest(wanted, known, &all));
    }
    Ok(places)
}
