//! The outbox as an operator sees it: what is waiting and why, and giving up on an item.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hooks::Hook;
use super::item::{Item, Task};
use super::lease;
use super::receipt::Tally;
use super::sealed::{self, Stored};
use crate::audit::{self, Entry};
use crate::db::{Conflict, query};
use crate::seal::Seal;

const STUCK_IN_SUMMARY: i64 = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub id: i64,
    pub task: String,
    pub request_id: Option<i64>,
    pub tenant_id: String,
    /// The store, or the hook.
    pub target: String,
    pub files: u64,
    /// The first few. They can be row content, so they are for the operator's screen alone.
    #[serde(default)]
    pub keys: Vec<String>,
    pub attempts: u64,
    pub error: Option<String>,
    /// `error` is the reason for a known wait.
    pub is_put_off: bool,
    pub due_at: DateTime<Utc>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Files, hooks and archives that are waiting.
    pub depth: u64,
    pub oldest_seconds: Option<f64>,
    /// How many items have an error. `stuck` has the oldest of them.
    pub stuck_count: u64,
    pub stuck: Vec<Listed>,
    /// How many items wait for a legal hold to be lifted. They count neither as stuck nor as the oldest.
    pub held_count: u64,
}

pub fn outstanding(conn: &mut PgConnection, request: i64) -> Result<i64> {
    query("SELECT count(*) FROM offboard.outbox WHERE request_id = $1 AND 'final' <> ALL (gates)")
        .int(request)
        .value(conn)
}

/// Why the request's work is not done, without any file's key.
pub fn last_error(conn: &mut PgConnection, request: i64) -> Result<Option<String>> {
    let stuck = select(conn, Some(request), true, 1)?.pop();
    Ok(stuck.map(|item| {
        let subject = match &*item.task {
            Hook::NAME => format!("hook `{}`", item.target),
            task => format!("{task} in store `{}`", item.target),
        };
        format!("{subject} (outbox item {}): {}", item.id, item.error.unwrap_or_default())
    }))
}

/// A statement for the requests that have a stuck item.
pub fn stuck_requests() -> String {
    let stuck = include_str!("list.sql").replace("$1", "NULL::bigint").replace("$2", "1").replace("$3", "ALL");
    format!("SELECT request_id FROM ({stuck}) stuck")
}

pub fn summary(conn: &mut PgConnection) -> Result<Summary> {
    let totals = format!(
        "SELECT coalesce(sum(greatest(files, 1)), 0)::bigint AS depth,
                extract(epoch FROM now() - min(created_at) FILTER (WHERE is_free))::float8 AS oldest_seconds,
                count(error) FILTER (WHERE is_free) AS stuck_count, count(*) FILTER (WHERE is_held) AS held_count
         FROM ({}) item, LATERAL (SELECT NOT is_held AND NOT is_put_off) free (is_free)",
        include_str!("list.sql")
    );
    let totals: Summary = query(totals).int(None).int(0).int(i64::MAX).rows(conn)?.pop().unwrap_or_default();
    Ok(Summary { stuck: select(conn, None, true, STUCK_IN_SUMMARY)?, ..totals })
}

/// Every item, with up to `keys` of its keys.
pub fn list(conn: &mut PgConnection, seal: &Seal, keys: usize) -> Result<Vec<Listed>> {
    let mut items = select(conn, None, false, i64::MAX)?;
    sealed::select("size > 0").each(conn, |stored: Stored| {
        let place = items.binary_search_by_key(&stored.cover()?.id, |item| item.id);
        // One that does not open says so in its error.
        if let (Ok(at), Ok(item)) = (place, stored.open(seal)) {
            items[at].keys = item.keys().take(keys).map(str::to_owned).collect();
        }
        Ok(())
    })?;
    Ok(items)
}

fn select(conn: &mut PgConnection, request: Option<i64>, stuck: bool, limit: i64) -> Result<Vec<Listed>> {
    query(include_str!("list.sql")).int(request).int(i64::from(stuck)).int(limit).rows(conn)
}

/// Makes one item due now, or all that have failed. Returns how many.
pub fn retry(conn: &mut PgConnection, id: Option<i64>) -> Result<u64> {
    let update = query("UPDATE offboard.outbox SET due_at = now() WHERE id = $1 OR ($1 IS NULL AND attempts > 0)");
    match (id, update.int(id).execute(conn)?) {
        (Some(id), 0) => bail!(no_such_item(id)),
        (_, retried) => Ok(retried),
    }
}

/// Makes the request's items that have failed due now.
pub fn retry_for(conn: &mut PgConnection, request: i64) -> Result<()> {
    let update = "UPDATE offboard.outbox SET due_at = now() WHERE request_id = $1 AND attempts > 0";
    query(update).int(request).execute(conn).map(drop)
}

pub fn failed_item(conn: &mut PgConnection, seal: &Seal, id: i64) -> Result<Item> {
    let stored: Stored = sealed::select("id = $1").int(id).all(conn)?.pop().with_context(|| no_such_item(id))?;
    // One that does not open can only be dismissed.
    let cover = stored.cover()?;
    let item = stored.open(seal).unwrap_or(cover);
    ensure!(item.attempts > 0, "item {id} has not failed; only one that has can be dismissed");
    Ok(item)
}

/// Gives up on an item that has failed, and returns the receipt's entry. `give_up` does what its task adds to that.
/// While a worker is at the item, this is a [`Conflict`].
pub fn dismiss(
    conn: &mut PgConnection,
    seal: &Seal,
    id: i64,
    actor: &str,
    reason: &str,
    give_up: impl FnOnce(&mut PgConnection, &Item, &mut Tally) -> Result<()>,
) -> Result<Value> {
    ensure!(!reason.trim().is_empty(), "give a reason; the receipt and the audit log keep it");
    lease::drop_void(conn)?;
    let is_leased: bool = query("SELECT $1 IN (SELECT item FROM offboard.leases)").int(id).value(conn)?;
    ensure!(!is_leased, Conflict(format!("item {id} is being tried just now")));
    let item = failed_item(conn, seal, id)?;
    let mut tally = Tally::default();
    if !item.data.is_null() {
        give_up(conn, &item, &mut tally)?;
    }
    query("DELETE FROM offboard.outbox WHERE id = $1").int(id).execute(conn)?;
    let entry = json!({
        "item": id, "task": item.task, "target": item.address.target, "files": item.parts.len(),
        "error": item.error, "reason": reason,
    });
    tally.set("dismissed", vec![entry.clone()]);
    tally.record(conn, item.address.request_id)?;
    let mut detail = entry.clone();
    detail["sort"] = item.data.get("of").or(item.data.get("to")).cloned().into();
    let (subject, detail) = (&format!("tenant {}", item.address.tenant_id), Some(detail));
    audit::record(conn, Entry { actor, action: "outbox.dismissed", subject, reason: Some(reason), detail })?;
    Ok(entry)
}

fn no_such_item(id: i64) -> String {
    format!("the outbox has no item {id}; `offboard outbox list` shows what it has")
}
