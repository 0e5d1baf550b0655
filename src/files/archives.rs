//! The archive that `[export]` has written to a store before each split.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use diesel::sql_types::{Binary, Text};
use diesel::{PgConnection, QueryableByName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::delete::Delete;
use super::record::key_hash;
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{Query, query};
use crate::outbox::hooks::Hook;
use crate::outbox::{self, Address, Gate, Tally, Task, Waits};
use crate::plan::is_person;
use crate::seal::Seal;
use crate::settings::{self, Settings};
use crate::stores::key;

/// Writes the tenant's archive, to the one key that it has.
#[derive(Serialize, Deserialize)]
pub struct Export {}

impl Task for Export {
    const NAME: &str = "export";
    type Part = String;

    fn waits(&self) -> Waits {
        Waits { gates: &[Gate::Policy], behind: &[], needs: &[Hook::NAME] }
    }
}

/// It is listed before it is written, so that even an unfinished one expires.
pub(super) fn queue(
    conn: &mut PgConnection,
    seal: &Seal,
    export: &settings::Export,
    request: i64,
    tenant: &str,
) -> Result<()> {
    let insert = "INSERT INTO offboard.exports (key, sealed, request_id, tenant_id, store, expires_at)
                  SELECT $1, $2, $3, $4, $5, now() + $6 * interval '1 second'
                  WHERE NOT EXISTS (SELECT FROM offboard.outbox WHERE request_id = $3 AND task = 'export')
                    -- A repeated split's files are gone already, so the first archive is the only whole one.
                    AND NOT EXISTS (SELECT FROM offboard.exports e JOIN offboard.decommission_requests r ON r.id = request_id
                                    WHERE r.id = $3 AND replayed_at IS NOT NULL AND written_at IS NOT NULL)";
    let key = format!("{}/{}.zip", key::EXPORTS, Uuid::new_v4());
    let insert = query(insert).text(&*key_hash(seal, &key)).bytes(seal.close(&binding(tenant), key.as_bytes())?);
    match insert.int(request).text(tenant).text(&*export.store).int(export.expiry.as_secs() as i64).execute(conn)? {
        0 => Ok(()),
        _ => Address::new(Some(request), tenant, &export.store).queue(conn, seal, &Export {}, &[key]),
    }
}

/// The audit entry by which a replay knows of an archive.
pub const WRITTEN: &str = "request.exported";

/// Records that the archive at `key` is whole. `about` is for the receipt, which is also told when it expires.
pub fn note_written(conn: &mut PgConnection, app: &App, tally: &mut Tally, key: &str, mut about: Value) -> Result<()> {
    let update = "UPDATE offboard.exports
                  SET written_at = now(), expires_at = coalesce(now() + $2 * interval '1 second', expires_at)
                  WHERE key = $1 RETURNING json_build_array(request_id, expires_at, sealed)";
    let (hash, expiry) =
        (key_hash(&*app.seal()?, key), app.settings.export.as_ref().map(|it| it.expiry.as_secs() as i64));
    let (request, expires_at, sealed): (i64, DateTime<Utc>, String) =
        query(update).text(&*hash).int(expiry).value(conn)?;
    about["expires_at"] = json!(expires_at);
    tally.set("export", about.clone());
    let (subject, detail) =
        (&format!("request {request}"), Some(json!({ "export": about, "key": hash, "sealed": sealed })));
    audit::record(conn, Entry { actor: audit::OFFBOARD, action: WRITTEN, subject, reason: None, detail })
}

/// Puts an archive that a restored backup has forgotten on record again. `written` is the detail of its entry.
pub fn recover(conn: &mut PgConnection, request: i64, tenant: &str, written: &Value) -> Result<()> {
    query(include_str!("recover_export.sql")).int(request).text(tenant).json(written.clone()).execute(conn)?;
    let mut tally = Tally::default();
    tally.set("export", written["export"].clone());
    tally.record(conn, Some(request))
}

/// The tenant, the store and the key of each row of `offboard.exports` that `select` gives.
pub(super) fn all(conn: &mut PgConnection, seal: &Seal, select: Query) -> Result<Vec<(String, String, String)>> {
    #[derive(QueryableByName)]
    struct Stored {
        #[diesel(sql_type = Text)]
        tenant_id: String,
        #[diesel(sql_type = Text)]
        store: String,
        #[diesel(sql_type = Binary)]
        sealed: Vec<u8>,
    }

    let open = |Stored { tenant_id, store, sealed }| {
        let key = seal.open(&binding(&tenant_id), &sealed);
        let key = key.with_context(|| format!("cannot open the name of tenant {tenant_id}'s export"))?;
        Ok((tenant_id, store, String::from_utf8(key)?))
    };
    select.all(conn)?.into_iter().map(open).collect()
}

/// Adds the archive's key to a request's `receipt`, for as long as there is an archive.
pub async fn name_in(app: &App, request: i64, receipt: Option<&mut Value>) -> Result<()> {
    let Some(Value::Object(export)) = receipt.and_then(|receipt| receipt.pointer_mut("/files/export")) else {
        return Ok(());
    };
    let latest =
        "SELECT * FROM offboard.exports WHERE request_id = $1 AND written_at IS NOT NULL AND sealed IS NOT NULL
         ORDER BY id DESC LIMIT 1";
    // The rest of the receipt is worth showing without the key, and `status` says when that is missing.
    let Ok(seal) = app.off_thread(App::seal).await else { return Ok(()) };
    let latest = app.db.transaction(move |conn| all(conn, &seal, query(latest).int(request))).await?;
    export.extend(latest.into_iter().map(|(.., key)| ("key".to_owned(), key.into())));
    Ok(())
}

/// Seals up to `size` of the names that 0.1.0 recorded, and takes them out of their receipts.
pub(super) fn seal_some(conn: &mut PgConnection, seal: &Seal, size: i64) -> Result<()> {
    let select =
        "SELECT ARRAY[tenant_id, key] FROM offboard.exports WHERE sealed IS NULL ORDER BY id LIMIT least($1, 100)";
    let update = "WITH done AS (UPDATE offboard.exports SET key = $2, sealed = $3 WHERE key = $1 RETURNING request_id)
                  UPDATE offboard.decommission_requests SET receipt = receipt #- '{files,export,key}'
                  WHERE id IN (TABLE done)";
    for (tenant, key) in query(select).int(size).column::<(String, String)>(conn)? {
        let update = query(update).text(&*key).text(&*key_hash(seal, &key));
        update.bytes(seal.close(&binding(&tenant), key.as_bytes())?).execute(conn)?;
    }
    Ok(())
}

fn binding(tenant: &str) -> String {
    format!("export\n{tenant}")
}

/// Call this just before the split. Queues an archive if there is none, or if it is out of date. Otherwise its expiry
/// counts from now.
pub fn renew_archive(
    conn: &mut PgConnection,
    seal: &Seal,
    settings: &Settings,
    request: i64,
    tenant: &str,
) -> Result<()> {
    let Some(export) = settings.export.as_ref().filter(|_| !is_person(tenant)) else { return Ok(()) };
    let latest = query(include_str!("latest_export.sql")).int(request).text(&*export.store);
    match latest.column::<(i64, Option<bool>)>(conn)?.pop() {
        None | Some((_, Some(true))) => queue(conn, seal, export, request, tenant),
        Some((id, Some(false))) => {
            query(include_str!("extend_export.sql")).int(id).int(export.expiry.as_secs() as i64).execute(conn).map(drop)
        }
        Some((_, None)) => Ok(()),
    }
}

/// Queues the deletion of each archive that has expired, is not being written, and is under no legal hold.
/// One whose split is still to come is kept for it.
pub(super) fn expire(conn: &mut PgConnection, seal: &Seal) -> Result<()> {
    let expired = "DELETE FROM offboard.exports e
        WHERE expires_at <= now() AND tenant_id NOT IN (SELECT tenant_id FROM offboard.held_tenants)
          AND request_id NOT IN (SELECT id FROM offboard.decommission_requests WHERE state = 'running')
          AND NOT EXISTS (SELECT FROM offboard.outbox o WHERE o.task = 'export' AND o.request_id = e.request_id)
        RETURNING *";
    let expired = all(conn, seal, query(expired))?;
    outbox::queue_all(conn, seal, &Delete::Own { is_copied: false }, None, expired)
}
