//! Queues the work on the files that a split's rows name, and forecasts its counts.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::blocked_prefixes::{self, BlockedPrefix};
use super::copy::{self, Copy};
use super::delete::Delete;
use super::prefixes::{List, Prefix};
use super::{archives, claims, neighbours};
use crate::db::query;
use crate::journal::Journal;
use crate::outbox::{self, Address, Attempt, Gate, PARTS_PER_ITEM, Stored, Tally, Task, Waits};
use crate::plan::{Plan, Table};
use crate::policy::When;
use crate::seal::Seal;
use crate::settings::Settings;
use crate::sql::Condition;

/// Some of the keys of one chunk. Which are to be deleted is known only once all the request's are together.
#[derive(Serialize, Deserialize)]
pub struct Gather {
    is_prefix: bool,
    is_blocked: bool,
}

impl Task for Gather {
    const NAME: &str = "gather";
    type Part = String;

    fn waits(&self) -> Waits {
        Waits { gates: &[Gate::Split, Gate::Hold], ..Waits::default() }
    }
}

/// Queues the `before` hooks and the archive, and starts the receipt's counts.
pub fn queue_before_split(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: &Plan,
    settings: &Settings,
    request: i64,
    tenant: &str,
) -> Result<()> {
    if !plan.file_sources().is_empty() {
        Tally(["blocked", "deleted", "kept"].map(|name| (name.to_owned(), json!(0))).into_iter().collect())
            .record(conn, Some(request))?;
    }
    outbox::hooks::queue(conn, seal, plan, When::Before, request, tenant)?;
    let export = settings.export.as_ref().filter(|_| !plan.is_erasure());
    export.map_or(Ok(()), |export| archives::queue(conn, seal, export, request, tenant))
}

/// Queues the files in `pg_temp.ob_files`: a copy for each block that names one, and the rest for deletion.
/// It only inserts, and reads nothing that another chunk has written.
pub fn queue_files(conn: &mut PgConnection, seal: &Seal, settings: &Settings, request: Option<i64>) -> Result<()> {
    // A column of data URLs would otherwise make items of gigabytes. The slash gets such a key refused.
    query("UPDATE pg_temp.ob_files SET key = left(key, 100) || ' (over 4096 bytes)/' WHERE octet_length(key) > 4096")
        .execute(conn)?;
    let kinds = "SELECT DISTINCT is_prefix, block IS NOT NULL AS is_blocked FROM pg_temp.ob_files";
    for kind in query(kinds).rows::<Gather>(conn)? {
        let rows = format!(
            "pg_temp.ob_files WHERE is_prefix = {} AND block IS NOT NULL = {}",
            kind.is_prefix, kind.is_blocked
        );
        let keys = query(format!("SELECT json_build_array(tenant, store, key) FROM {rows}"));
        outbox::queue_selected(conn, seal, &kind, request, keys)?;
        if kind.is_blocked {
            let wanted = query(format!(
                "SELECT json_build_array(ARRAY[min(tenant), store], json_build_array(key, block))
                 FROM {rows} AND key <> '' GROUP BY store, key, block"
            ));
            wanted.pages(conn, PARTS_PER_ITEM, |conn, page: Vec<((String, String), (String, i64))>| {
                page.into_iter().into_group_map().into_iter().try_for_each(|((tenant, store), names)| {
                    let (address, vault) = (Address::new(request, &tenant, &store), settings.vault.store.clone());
                    match kind.is_prefix {
                        true => block_prefixes(conn, seal, &address, vault, names),
                        false => copy::block(conn, seal, &address, request, &Copy { vault, is_listed: false }, names),
                    }
                })
            })?;
        }
    }
    Ok(())
}

/// Adds each prefix to its block, and queues its listing.
fn block_prefixes(
    conn: &mut PgConnection,
    seal: &Seal,
    address: &Address,
    vault: Option<String>,
    prefixes: Vec<(String, i64)>,
) -> Result<()> {
    let record = |(key, block_id): &(String, i64)| BlockedPrefix {
        block_id: *block_id,
        tenant_id: address.tenant_id.clone(),
        store: address.target.clone(),
        prefix: key.trim_end_matches('/').to_owned(),
        vault: vault.as_ref().unwrap_or(&address.target).clone(),
        dismissed: false,
    };
    blocked_prefixes::insert(conn, seal, address.request_id, &prefixes.iter().map(record).collect_vec())?;
    let parts = prefixes.into_iter().map(|(key, block)| Prefix { key, block: Some(block) }).collect_vec();
    address.queue(conn, seal, &List::Block { vault }, &parts)
}

/// Queues each file that deleted rows name, once. A blocked row's is left to its copy.
pub fn gather(attempt: Attempt<Gather>) -> Result<bool> {
    let (id, seal, request) = (attempt.id, attempt.seal, attempt.address.request_id);
    attempt.finish(|conn, tally| {
        // Of two workers that each have an item of this request, the second finds nothing left.
        query("SELECT FROM offboard.decommission_requests WHERE id = $1 FOR NO KEY UPDATE")
            .int(request)
            .execute(conn)?;
        conn.batch_execute(
            "CREATE TEMP TABLE ob_taken (tenant_id text, store text, key text, is_prefix boolean, is_blocked boolean)
             ON COMMIT DROP",
        )?;
        let take = format!(
            "DELETE FROM offboard.outbox WHERE id = (SELECT min(id) FROM offboard.outbox \
             WHERE task = 'gather' AND (id = $1 OR request_id = $2)) RETURNING {}",
            outbox::COLUMNS
        );
        while let Some(stored) = query(&take).int(id).int(request).all::<Stored>(conn)?.pop() {
            let item = stored.open(seal)?;
            let (Gather { is_prefix, is_blocked }, keys) = item.open()?;
            let insert = format!("INSERT INTO pg_temp.ob_taken SELECT $1, $2, unnest($3), {is_prefix}, {is_blocked}");
            query(insert).text(&*item.address.tenant_id).text(&*item.address.target).texts(&keys).execute(conn)?;
        }
        query(include_str!("gather.sql")).execute(conn)?;
        let parts = |part: &str, condition: &str| {
            query(format!(
                "SELECT json_build_array(tenant_id, store, {part}) FROM pg_temp.ob_gathered
                 WHERE key <> '' AND {condition}"
            ))
        };
        let deleted = parts("key", "NOT is_prefix AND NOT is_blocked");
        outbox::queue_selected(conn, seal, &Delete::Rows { missing: None }, request, deleted)?;
        if !Journal::open(conn, seal, request)?.is_empty() {
            outbox::queue_selected(
                conn,
                seal,
                &Delete::Blocked,
                request,
                parts("key", "NOT is_prefix AND is_blocked"),
            )?;
        }
        let prefixes = parts("json_build_object('key', key)", "is_prefix AND NOT is_blocked");
        outbox::queue_selected(conn, seal, &List::Delete, request, prefixes)?;
        tally.0.extend(unlisted(conn, "ob_gathered")?);
        Ok(())
    })
}

/// What the receipt will say once the files in `pg_temp.ob_files` are done, if none is missing.
/// `goes` gives the condition under which a table's row would no longer name its files.
pub fn forecast(conn: &mut PgConnection, plan: &Plan, goes: &dyn Fn(&Table) -> Condition) -> Result<Value> {
    if plan.file_sources().is_empty() {
        return Ok(Map::new().into());
    }
    let theirs = neighbours::containers(plan).map(|all| {
        format!("SELECT store, prefix, true FROM {all} WHERE NOT has_left AND key NOT IN (SELECT DISTINCT tenant FROM pg_temp.ob_files)")
    });
    let named = claims::named_by_rows(plan, None, goes, |_, _| Condition::Always);
    let staying = [named].into_iter().chain(theirs).join("\nUNION ALL ");
    let counts = query(format!(include_str!("forecast.sql"), staying = staying)).rows::<Map<String, Value>>(conn)?;
    Ok(counts.into_iter().flatten().chain(unlisted(conn, "ob_files")?).collect())
}

/// The counts that are known from the rows alone, unless they are zero.
fn unlisted(conn: &mut PgConnection, table: &str) -> Result<Map<String, Value>> {
    let select = format!(
        "SELECT count(*) FILTER (WHERE key = '') AS empty, count(*) FILTER (WHERE key <> '') AS prefixes
         FROM (SELECT DISTINCT store, key FROM pg_temp.{table} WHERE is_prefix OR key = '') named"
    );
    Ok(query(select).rows::<Map<String, Value>>(conn)?.into_iter().flatten().filter(|(_, count)| *count != 0).collect())
}
