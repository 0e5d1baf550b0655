//! A tenant's or a person's rows and files, as one archive.

mod archive;
mod block;
mod files;
mod person;
mod rows;
mod tenant;
mod zip;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use archive::{Archive, Exported, require_free, to_file};
pub use block::block;
use diesel::PgConnection;
use indicatif::ProgressBar;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use self::files::Files;
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{self, query};
use crate::files::Session;
use crate::files::archives::{self, Export};
use crate::outbox::Attempt;
use crate::plan::{Person, Plan};
use crate::stores::Details;
use crate::tenants::{self, Found};

/// How often an export on demand starts again for a migration.
const TRIES: u32 = 5;

/// What was read from one snapshot. The rows wait on disk, so that the snapshot never waits for a store.
struct Snapshot {
    archive: Archive<BufWriter<File>>,
    named: [Files; 2],
    about: Map<String, Value>,
}

#[derive(Clone)]
pub enum Whose {
    /// By the id as it was typed.
    Tenant(String),
    Person {
        person: Person,
        reason: String,
    },
}

/// Writes the archive to `path`, once the audit log has it: nothing is handed out unlogged.
pub async fn on_demand(
    app: &App,
    whose: Whose,
    path: PathBuf,
    actor: String,
    progress: ProgressBar,
) -> Result<Exported> {
    let (id, person, reason) = match whose {
        Whose::Tenant(id) => (id, None, None),
        Whose::Person { person, reason } => (person.leaver.clone(), Some(person), Some(reason)),
    };
    let for_them = |plan: Arc<Plan>| if person.is_some() { plan.reading(person.clone()).0 } else { plan };
    let plan = for_them(app.plan().await?);
    let log = move |conn: &mut PgConnection| {
        let key = live_key(conn, &plan, &id)?;
        let (action, subject) = match plan.person() {
            Some(person) => ("person.exported", &format!("person {} {}", person.table, person.key)),
            None => ("tenant.exported", &format!("tenant {key}")),
        };
        audit::record(conn, Entry { actor: &actor, action, subject, reason: reason.as_deref(), detail: None })?;
        Ok(key)
    };
    let key = app.db.transaction(log).await?;
    archive::require_free(&path)?;
    let mut tries = 1;
    let (plan, snapshot) = loop {
        let plan = for_them(app.plan().await?);
        match take_snapshot(app, plan.clone(), key.clone(), progress.clone()).await {
            Err(error) if db::is_contention(&error) && tries < TRIES => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            snapshot => break (plan, snapshot?),
        }
        tries += 1;
    };
    app.off_thread(move |app| {
        to_file(&path, |out| write(&Session::new(app, Some(plan)), &key, snapshot, out, &progress))
    })
    .await
}

/// Writes the archive that `[export]` asks for before a split.
pub fn to_store(session: &Session, attempt: Attempt<Export>, keys: Vec<String>) -> Result<bool> {
    let (app, tenant) = (session.app, &attempt.address.tenant_id);
    let (store, key) = (session.store(&attempt.address.target)?, keys.first().context("the item names no archive")?);
    let (plan, progress) = (session.plan.clone().context("the policy does not fit the schema")?, ProgressBar::hidden());
    let snapshot = Handle::current().block_on(take_snapshot(app, plan, tenant.clone(), progress.clone()))?;
    let mut upload = store.write(key, &Details::default())?;
    let mut sum = Sha256::new();
    let bytes =
        write(session, tenant, snapshot, BufWriter::new(archive::Summed(&mut upload, &mut sum)), &progress)?.bytes;
    let sha256 = hex::encode(sum.finalize());
    attempt.lease.ensure_held()?;
    upload.finish()?;
    store.flush()?;
    ensure!(store.size(key)? == Some(bytes), "the stored archive is not whole");
    let about = json!({ "store": store.name, "bytes": bytes, "sha256": sha256 });
    attempt.finish(|conn, tally| archives::note_written(conn, app, tally, key, about))
}

fn live_key(conn: &mut PgConnection, plan: &Plan, id: &str) -> Result<String> {
    if let Some(person) = plan.person() {
        return Ok(tenants::person::find(conn, plan, person)?.map(|_| person.leaver.clone())?);
    }
    match tenants::require(conn, plan, id)? {
        Found::Live(tenant) => Ok(tenant.key),
        _ => bail!("tenant {id} has left, so its data is no longer its own to export; see `offboard verify`"),
    }
}

async fn take_snapshot(app: &App, plan: Arc<Plan>, tenant: String, progress: ProgressBar) -> Result<Snapshot> {
    let shared = app.clone();
    let read = move |conn: &mut PgConnection| {
        db::rehearse(conn, |conn| live_key(conn, &plan, &tenant))?;
        let (tenants, (selections, tables_left_out)) = (std::slice::from_ref(&tenant), rows::select(&plan));
        if !progress.is_hidden() {
            progress.set_position(0);
            progress.set_length(selections.iter().map(|selection| selection.count(conn, tenants)).sum::<Result<_>>()?);
        }
        let mut archive = Archive::new(BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?))?;
        for selection in &selections {
            let name = selection.table.name();
            progress.set_message(name.to_owned());
            let fill = |emit: &mut dyn FnMut(&str) -> Result<()>| {
                selection.each_row(conn, tenants, |row| emit(row).and_then(|()| advance(&shared, &progress)))
            };
            archive
                .add_table(name, selection.left_out.clone().into(), fill)
                .with_context(|| format!("in table {name}"))?;
        }
        let subject = match plan.person() {
            Some(asked) => vec![
                ("person", json!({ "table": asked.table, "key": asked.key })),
                ("blocks", person::blocks(conn, &plan, asked)?),
            ],
            None => vec![("tenant_id", tenant.as_str().into())],
        };
        let rest = [("taken_at", query("SELECT now()").value(conn)?), ("tables_left_out", tables_left_out.into())];
        let about = itertools::chain!([("format", 1.into())], subject, rest)
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        Ok(Snapshot { archive, named: files::named(conn, &plan, &selections, tenants)?, about })
    };
    app.db.snapshot(read).await
}

fn write(
    session: &Session,
    tenant: &str,
    snapshot: Snapshot,
    out: impl Write,
    progress: &ProgressBar,
) -> Result<Exported> {
    let all = files::gather(session, tenant, snapshot.named)?;
    progress.inc_length(all.len);
    progress.set_message("files");
    let mut archive = snapshot.archive.go_on_in(out)?;
    all.in_batches(|batch| {
        batch.iter().try_for_each(|(store, key)| {
            files::add(session, &mut archive, store, key).and_then(|()| advance(session.app, progress))
        })
    })?;
    archive.finish(snapshot.about)
}

fn advance(app: &App, progress: &ProgressBar) -> Result<()> {
    app.ensure_running()?;
    progress.inc(1);
    Ok(())
}
