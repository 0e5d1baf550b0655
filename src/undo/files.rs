//! Puts deleted files back at their keys, from `offboard-undo/`.

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;

use super::{Undo, lines};
use crate::app::App;
use crate::db::locks;
use crate::files::delete::Delete;
use crate::files::restore::{self, Place};
use crate::journal::Listed;
use crate::journal::files::{Files, Label, State};
use crate::outbox::Address;
use crate::seal::Seal;
use crate::stores::{Store, Transfer};

/// The files of one pack that are not skipped, each with the number of its line.
pub struct Wanted<'a> {
    pub store: &'a Store,
    pub vault: &'a Store,
    pub lines: Vec<(i64, State)>,
    pub transfers: Vec<Transfer>,
    /// The size that each copy had, where that is known.
    pub sizes: Vec<Option<u64>>,
}

pub fn wanted<'a>(app: &'a App, undo: &Undo, listed: &Listed) -> Result<Option<Wanted<'a>>> {
    let (pack, skipped, label) = app.db.blocking(|conn| {
        Ok((listed.read(conn, &undo.seal)?, lines::skipped(conn, listed)?, Label::of(conn, &undo.seal, undo.request)?))
    })?;
    let Some(files) = Files::of(&pack)? else { return Ok(None) };
    let (store, vault) = (app.stores.confirmed(&files.store)?, app.stores.confirmed(&files.vault)?);
    ensure!(
        !(files.is_copied && vault.is_empty_folder()),
        "store `{}` is an empty folder, though deleted files were put there; mount it",
        vault.name
    );
    let copies = files.copies(&undo.seal, &label);
    let shared = files.lines.iter().filter(|line| line.state == State::Shared).map(|line| line.key.clone());
    let left_to_blocks = restore::awaited(app, store, shared.collect())?;
    let numbered = (1..).map(|at| lines::number(listed, at)).zip(files.lines).zip(copies);
    let wanted = numbered.filter(|((number, line), _)| {
        !skipped.contains(number) && line.state != State::Earlier && !left_to_blocks.contains(&line.key)
    });
    let (lines, transfers, sizes) = wanted
        .map(|((number, line), from)| {
            ((number, line.state), Transfer { from, to: line.key, may_link: true }, line.bytes)
        })
        .multiunzip();
    Ok(Some(Wanted { store, vault, lines, transfers, sizes }))
}

pub fn put_back(app: &App, undo: &Undo, listed: &Listed) -> Result<()> {
    let Some(Wanted { store, vault, lines, transfers, .. }) = wanted(app, undo, listed)? else { return Ok(()) };
    let places = restore::copy_back(vault, store, transfers).into_iter().zip(lines);
    let outcomes = places.map(|(place, (_, state))| {
        let place = place.and_then(|place| place.settle(state != State::Deleted));
        // A deleted file that is back already was put there by an earlier try.
        place.map(|place| {
            matches!((state, place), (State::Deleted, Place::Free | Place::Back) | (State::Shared, Place::Free))
        })
    });
    let back: Vec<bool> =
        outcomes.try_collect().with_context(|| format!("cannot put a file back in store `{}`", store.name))?;
    app.db.blocking(|conn| {
        locks::share_work(conn, app.settings.worker.lock_timeout)?;
        undo.require_no_loss_under_a_hold(conn)?;
        match destroy(conn, &undo.seal, listed, &undo.tenant)? {
            true => undo.count(conn, |undone| undone.files += back.iter().filter(|is_back| **is_back).count() as u64),
            false => Ok(()),
        }
    })
}

/// Removes the pack, and queues the deletion of its copies. False if another has done so.
pub fn destroy(conn: &mut PgConnection, seal: &Seal, listed: &Listed, tenant: &str) -> Result<bool> {
    let Some(files) = Files::of(&listed.take(conn, seal)?)? else { return Ok(false) };
    let copies = files.stored(seal, &Label::of(conn, seal, listed.request_id)?);
    Address::new(None, tenant, &files.vault)
        .queue(conn, seal, &Delete::Own { is_copied: files.is_copied }, &copies)
        .map(|()| true)
}
