//! A restored backup lacks the journal's later packs, and so the keys of the copies in `offboard-undo/`. Each pack
//! of files is therefore sealed beside its copies too, and goes with them.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use diesel::PgConnection;
use itertools::Itertools;

use crate::app::App;
use crate::db::query;
use crate::journal::files::{Files, Label, Line, State};
use crate::journal::{self, Journal, Kind};
use crate::seal::Seal;
use crate::stores::{Store, key};

/// The departures that a replay could not repeat, each with its tenant, where a later request for that one is final.
pub const FORERUNNERS: &str = "SELECT lost.id, later.tenant_key FROM offboard.decommission_requests lost \
    JOIN offboard.decommission_requests later ON later.tenant_id = lost.tenant_id AND later.created_at > lost.created_at \
    WHERE lost.state = 'rejected' AND lost.replayed_at IS NOT NULL AND lost.final_at IS NULL \
    AND later.state = 'done' AND later.final_at IS NOT NULL";

/// The requests whose journals will be destroyed or undone. An undo that is under way could miss a new pack.
fn heirs() -> String {
    format!(
        "offboard.decommission_requests WHERE (id IN (SELECT id FROM ({FORERUNNERS}) forerunners) OR \
         state IN ('pending', 'running', 'finishing', 'done', 'failed') AND coalesce(split_at, replayed_at) IS NOT NULL)"
    )
}

/// Call it before the files are copied.
pub(super) fn write(seal: &Seal, vault: &Store, files: &Files, label: &Label) -> Result<()> {
    let Some(name) = files.inventory(seal, label) else { return Ok(()) };
    let sealed = seal.close(&name, &serde_json::to_vec(&(&files.store, files.keys().collect_vec()))?)?;
    Ok(vault.put(&name, BASE64_STANDARD.encode(sealed).as_bytes()).map_err(|fault| vault.unusable(fault))?)
}

/// `None` if it has been deleted meanwhile.
fn read(seal: &Seal, vault: &Store, name: &str) -> Result<Option<Files>> {
    let Some(text) = vault.get(name)? else { return Ok(None) };
    let sealed = BASE64_STANDARD.decode(text)?;
    let (store, keys): (String, Vec<String>) = serde_json::from_slice(&seal.open(name, &sealed)?)?;
    let label = Label::of_inventory(name).context("it is not named as an inventory is")?;
    let sizes = vault.sizes(&keys.iter().map(|key| label.copy_key(seal, &store, key)).collect_vec());
    let line =
        |key, bytes: Option<u64>| Line { key, state: bytes.map_or(State::Unconfirmed, |_| State::Deleted), bytes };
    let lines = keys.into_iter().zip(sizes).map(|(key, size)| size.map(|bytes| line(key, bytes))).try_collect()?;
    Ok(Some(Files { store, vault: vault.name.clone(), lines, is_copied: true }))
}

/// The stores that take deleted files' copies.
pub fn vaults(app: &App) -> impl Iterator<Item = &Store> {
    let is_vault = |store: &Store| app.settings.vault.store.as_ref().is_none_or(|vault| *vault == store.name);
    app.stores.all().filter(move |store| is_vault(store) && !store.is_account())
}

/// Gives each request's journal the packs that only the stores have. It changes no file.
pub async fn recover(app: &App) -> Result<()> {
    let seal = app.off_thread(App::seal).await?;
    for (request, vault, name) in app.off_thread(forgotten).await? {
        let for_reading = seal.clone();
        let open = move |app: &App| {
            let files = read(&for_reading, app.stores.get(&vault)?, &name);
            files.with_context(|| format!("cannot read {name} in store `{vault}`"))
        };
        let Some(files) = app.off_thread(open).await? else { continue };
        let seal = seal.clone();
        let add = move |conn: &mut PgConnection| {
            if query(format!("SELECT FROM {} AND id = $1 FOR SHARE", heirs())).int(request).execute(conn)? == 0 {
                return Ok(());
            }
            let journal = Journal::open(conn, &seal, Some(request))?;
            files.add(conn, &journal, request).map(drop)
        };
        app.exclusively(add).await?;
    }
    Ok(())
}

/// The request, the store and the key of each inventory that has no pack.
fn forgotten(app: &App) -> Result<Vec<(i64, String, String)>> {
    let select = query(format!("SELECT json_build_array({}, id) FROM {} ORDER BY id", Label::SQL, heirs()));
    let (seal, heirs) = (app.seal()?, app.db.blocking(|conn| select.column::<(String, i64)>(conn))?);
    let heirs: HashMap<Label, i64> = heirs.into_iter().map(|(of, id)| (Label::new(&seal, &of), id)).collect();
    let mut found = Vec::new();
    for vault in vaults(app).filter(|_| !heirs.is_empty()) {
        let listed = app.stores.confirmed(&vault.name)?.list(key::UNDO, &mut |file| {
            // Another database's has the label of no request here.
            let heir = Label::of_inventory(&file.key).and_then(|label| heirs.get(&label));
            found.extend(heir.map(|request| (*request, vault.name.clone(), file.key)));
            app.ensure_running()
        });
        listed.with_context(|| format!("cannot look through store `{}`", vault.name))?;
    }
    let mut known = HashSet::new();
    for request in found.iter().map(|(request, ..)| *request).unique() {
        each_pack(app, request, |files, label| known.extend(files.inventory(&seal, label)))?;
    }
    found.retain(|(.., name)| !known.contains(name));
    Ok(found)
}

/// Visits the packs of files in the request's journal, one at a time.
pub fn each_pack(app: &App, request: i64, mut visit: impl FnMut(&Files, &Label)) -> Result<()> {
    let seal = app.seal()?;
    let (label, packs) = app
        .db
        .blocking(|conn| Ok((Label::of(conn, &seal, request)?, journal::list(conn, request, &[Kind::Files])?)))?;
    for pack in packs {
        Files::of(&app.db.blocking(|conn| pack.read(conn, &seal))?)?.iter().for_each(|files| visit(files, &label));
    }
    Ok(())
}
