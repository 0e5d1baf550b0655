//! The audit log, chained in signed pages and mirrored to a store, where a restored backup cannot take it back.
//!
//! An entry commits in the database, then joins a page there, and only then is that page written to the store. So the
//! database is never behind the store unless it has lost something, and every daemon writes the same bytes.

mod address;
mod check;
mod marker;
mod mend;
mod mirror;
pub mod missed;
pub mod page;
mod standstill;
mod state;
pub mod verify;

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
pub use marker::probe;
pub use mend::{Accepted, accept, rewrite, serve};
pub use standstill::{Cause, Standstill};

use self::address::Address;
use self::state::State;
use crate::app::App;
use crate::stores::Store;

#[derive(Debug, thiserror::Error)]
#[error("it has taken effect in the database, but is not in the ledger yet")]
pub struct Unconfirmed;

/// The ledger as one check sees it.
struct Ledger<'a> {
    app: &'a App,
    store: &'a Store,
    /// This database's.
    address: Address,
    state: State,
}

impl<'a> Ledger<'a> {
    fn open(app: &'a App) -> Result<Ledger<'a>> {
        let state = app.db.blocking(State::read)?;
        let address = Address::new(&state, app.settings.database.url.expose());
        Ok(Ledger { app, store: app.stores.ledger().map_err(Standstill::of_settings)?, address, state })
    }
}

/// Holds the database against the ledger, and then brings the ledger up to date. Call it before each step that calls a
/// hook, or changes a row or a file. It costs the same however long the ledger is, but for the first call after
/// [`survey_again`], which lists the pages.
pub fn hold(app: &App) -> Result<()> {
    let seal = app.seal()?;
    let mut ledger = Ledger::open(app)?;
    let is_thorough = !app.is_ledger_surveyed.load(Ordering::Relaxed);
    let unmarked = ledger.check(&seal, is_thorough)?;
    ledger.mark(&seal, &unmarked)?;
    ledger.mirror(&seal)?;
    app.is_ledger_surveyed.fetch_or(is_thorough, Ordering::Relaxed);
    Ok(())
}

/// As `hold`, if any entry is not in the ledger yet.
pub fn flush(app: &App) -> Result<()> {
    if app.db.blocking(State::read)?.has_backlog() { hold(app) } else { Ok(()) }
}

/// As `flush`, for a caller who has just made a change, and must not make it again.
pub fn confirm(app: &App) -> Result<()> {
    flush(app).context(Unconfirmed)
}

/// Has the next check look for every page and every store's marker, as a process's first does.
pub fn survey_again(app: &App) {
    app.is_ledger_surveyed.store(false, Ordering::Relaxed);
}

/// Fails unless `store` is this database's. Call it before touching a file there.
pub fn hold_store(app: &App, store: &Store) -> Result<()> {
    let (seal, mut ledger) = (app.seal()?, Ledger::open(app)?);
    if !store.is_account() && ledger.check_marker(&seal, store)? {
        ledger.write_marker(&seal, store)?;
    }
    Ok(())
}

/// For a report that a restored backup would make untrue. No other standstill keeps it from being read.
pub fn require_caught_up(app: &App) -> Result<()> {
    inspect(app).or_else(|error| if Standstill::cause_of(&error) == Some(Cause::Ahead) { Err(error) } else { Ok(()) })
}

/// Fails where `hold` would, and writes nothing.
pub fn inspect(app: &App) -> Result<()> {
    let seal = app.db.blocking(|conn| crate::seal::record::check(conn, &app.settings))?;
    let mut ledger = Ledger::open(app)?;
    ledger.check(&seal, !app.is_ledger_surveyed.load(Ordering::Relaxed))?;
    ledger.state.fault.map_or(Ok(()), |fault| Err(Standstill::new(Cause::Unreachable, fault).into()))
}
