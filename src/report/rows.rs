//! One table's rows, each with the fate that a split would give it and the reasons.

use std::sync::Arc;

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::forecast::Asked;
use crate::app::App;
use crate::audit::{self, Entry};
use crate::plan::{Link, Plan, Table, Tenants};
use crate::spelling;
use crate::split::Fate;
use crate::split::decide::causes::{self, Holder};
use crate::split::decide::work::has_fate;
use crate::split::decide::{Decision, chains, collisions, doubts};
use crate::split::job::{self, Job};
use crate::split::statement::Statement;
use crate::sql::{self, Condition};

/// Characters of each value.
const SHOWN: usize = 200;

#[derive(Serialize)]
pub struct Listing {
    pub table: String,
    pub rows: Vec<Row>,
    /// The limit has cut it short.
    pub has_more: bool,
    pub hidden_columns: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub fate: &'static str,
    pub reasons: Vec<String>,
    pub columns: Map<String, Value>,
}

#[derive(Deserialize)]
struct Found {
    id: Option<i64>,
    fate: Option<Fate>,
    holder: Holder,
    notes: Vec<String>,
    values: Vec<Value>,
}

/// The read is in the audit log before any row is shown.
pub async fn list(app: &App, plan: Arc<Plan>, asked: Asked, table: &str, limit: u32, actor: String) -> Result<Listing> {
    let names = plan.tables.iter().map(Table::name);
    let help = spelling::suggest(table, names, "spell it as the policy does");
    let id = plan.table(table).with_context(|| format!("there is no table `{table}`; {help}"))?.id;
    let settings = app.settings.clone();
    let read = move |conn: &mut PgConnection| {
        let (key, goal, plan) = asked.resolve(conn, &plan)?;
        let scope = job::scope_of(conn, &plan, &key)?;
        let job = Job { plan: &plan, settings: &settings, scope: &scope, request: None };
        Ok((key, job.rehearse(conn, goal, |conn, decision| explain(conn, decision, &plan.tables[id], limit as usize))?))
    };
    let (key, listing) = app.reporting(read).await?;
    let detail = Some(json!({ "table": listing.table, "rows": listing.rows.len() }));
    let record = move |conn: &mut PgConnection| {
        let subject = &format!("tenant {key}");
        audit::record(conn, Entry { actor: &actor, action: "plan.rows_read", subject, reason: None, detail })
    };
    app.db.transaction(record).await.map(|()| listing)
}

fn explain(conn: &mut PgConnection, decision: &mut Decision, table: &Table, limit: usize) -> Result<Listing> {
    causes::trace(conn, decision)?;
    let (hidden, shown): (Vec<_>, Vec<_>) =
        table.relation.columns.iter().partition(|column| table.why_secret(column).is_some());
    let values = shown.iter().map(|column| {
        let text = format!("{}::text COLLATE \"default\"", table.column(&column.name));
        format!("CASE WHEN length({text}) > {SHOWN} THEN left({text}, {SHOWN}) || '…' ELSE {text} END")
    });
    let statement = Statement::new(
        format!("list the rows of {}", table.name()),
        select(decision, table, &values.format(", ").to_string(), limit + 1),
    );
    let mut found: Vec<Found> = statement.send(conn, decision.scope, |query, conn| query.rows(conn))?;
    let has_more = found.len() > limit;
    found.truncate(limit);

    let mut chains = chains::of(conn, decision, &found.iter().filter_map(|row| row.id).collect_vec())?.into_iter();
    let rows = found.into_iter().map(|row| {
        let own = row.id.and_then(|_| chains.next()).unwrap_or_else(|| vec![why_it_stays(row.holder)]);
        Row {
            fate: row.fate.filter(|fate| *fate != Fate::Kept).map_or("stayed", Fate::in_words),
            reasons: own.into_iter().chain(row.notes).collect(),
            columns: shown.iter().map(|column| column.name.clone()).zip(row.values).collect(),
        }
    });
    let hidden_columns = hidden.iter().map(|column| column.name.clone()).collect();
    Ok(Listing { table: table.name().to_owned(), rows: rows.collect(), has_more, hidden_columns })
}

fn why_it_stays(holder: Holder) -> String {
    match holder {
        Holder::Staying => "it stays because what it belongs with is someone else's".to_owned(),
        holder => format!("it stays because it {}", holder.in_words(1)),
    }
}

/// The tenant's rows, those that the split reaches, and those that hold any of them.
fn select(decision: &Decision, table: &Table, values: &str, limit: usize) -> String {
    let reach = &decision.reach;
    let identity = table.identity().iter().map(|part| format!("{} AS {}", part.source, part.copy)).join(", ");
    let copies = table.identity().iter().map(|part| &part.copy).join(", ");
    let theirs = reach.plan.belongs(table, Tenants::Scope).into_iter();
    let listed = reach.lists(table).then(|| Condition::from(table.is_listed(Condition::Always)));
    let own = theirs
        .chain(listed)
        .map(|rows| format!("SELECT {identity}, NULL AS ob_notes FROM {} WHERE {rows}", table.scan()));
    let holds_some = |link: &&Link| decision.count(reach.ends(link).1, &[Fate::Held]) > 0;
    let holding = reach.plan.links_of(&table.outgoing).filter(holds_some).map(|link| {
        let holds = format!("it holds a row of `{}` by `{}`", reach.ends(link).1.name(), doubts::column(reach, link));
        format!("SELECT {identity}, {} FROM {}", sql::literal(&holds), causes::holders(reach, link))
    });
    let colliding = collisions::of(reach, table).map(|(index, rows)| {
        let collides = format!("it would collide on {} in {}", index.name, reach.plan.destination_in_words());
        format!("SELECT {copies}, {} FROM {rows}", sql::literal(&collides))
    });
    let spared = reach.plan.links_of(&table.incoming).filter_map(|link| {
        let is_spared = Some(doubts::spared_by(reach, link)).filter(|is_spared| !is_spared.is_never())?;
        let note = format!("its only such ties are rows of `{}` that belong to no tenant", reach.ends(link).0.name());
        let rows = sql::all![table.is_listed(has_fate("ob_x", &[Fate::Kept])), is_spared];
        Some(format!("SELECT {identity}, {} FROM {} WHERE {rows}", sql::literal(&note), table.scan()))
    });
    let none = format!("SELECT {identity}, NULL::text AS ob_notes FROM {} WHERE false", table.scan());

    let (fate, join) = match reach.lists(table) {
        true => (
            "ob_w.ob_id AS id, ob_w.ob_fate AS fate",
            format!("LEFT JOIN {} ob_w ON {}", table.work(), table.is_row("ob_w")),
        ),
        false => ("NULL AS id, NULL AS fate", String::new()),
    };
    format!(
        "SELECT {fate}, {} AS holder, ob_k.ob_notes AS notes, ARRAY[{values}]::text[] AS values \
         FROM (SELECT {copies}, array_remove(array_agg(DISTINCT ob_notes), NULL) AS ob_notes FROM ({}) ob_k \
               GROUP BY {copies} ORDER BY {copies} LIMIT {limit}) ob_k \
         JOIN {} ON {} {join} ORDER BY {}",
        causes::holder(reach, table),
        [none].into_iter().chain(own).chain(holding).chain(colliding).chain(spared).join(" UNION ALL "),
        table.scan(),
        table.is_row("ob_k"),
        table.identity().iter().map(|part| &part.source).join(", "),
    )
}
