//! Runs the outbox's items, each by its task, until none is due.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use diesel::PgConnection;
use serde_json::Value;
use tokio::runtime::Handle;

use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{self, Conflict, query};
use crate::files::archives::Export;
use crate::files::copy::{self, Copy};
use crate::files::delete::{self, Delete};
use crate::files::prefixes::{self, List};
use crate::files::queue::{self, Gather};
use crate::files::restore::{self, Restore};
use crate::files::sweep::{self, Sweep, Tidy};
use crate::files::{self, Session};
use crate::hooks::Undelivered;
use crate::outbox::hooks::Hook;
use crate::outbox::{self, Attempt, Gate, Item, Lease, LeaseLost, Setback, Tally, Task};
use crate::policy::When;
use crate::seal::Seal;
use crate::tenants::approval;
use crate::{export, ledger, vault};

/// The most urgent first.
const ORDER: &[&str] = &[
    Hook::NAME,
    Export::NAME,
    Restore::NAME,
    Gather::NAME,
    List::NAME,
    Copy::NAME,
    Delete::NAME,
    Sweep::NAME,
    Tidy::NAME,
];
/// A long run follows the application's migrations.
const PLAN_LIFE: Duration = Duration::from_secs(5);
const UNAPPROVED: &str = "it waits because the policy or the schema was changed in a way that could destroy more of the departed \
                          tenants' data; review the edit with `offboard approve`";

/// Does everything that is due, and returns how many items failed. A failure is recorded on its item.
pub fn drain(app: &App) -> Result<u64> {
    let Some(began) = app.db.blocking(outbox::is_any_due)? else { return Ok(0) };
    ledger::hold(app)?;
    let (mut session, mut failed) = (Session::new(app, None), 0);
    loop {
        let (shut, why) = replan(&mut session)?;
        let (planned, mut is_done) = (Instant::now(), false);
        while !is_done && planned.elapsed() < PLAN_LIFE {
            match if app.stop.is_cancelled() { None } else { outbox::claim(app, &began, shut, ORDER)? } {
                Some((item, mut lease)) => {
                    // After the claim, so that the ledger has the entry that was committed with the item.
                    ledger::hold(app)?;
                    failed += u64::from(!attempt(&session, &item, &mut lease)?);
                }
                None => is_done = true,
            }
        }
        if !shut.is_empty() {
            app.db.blocking(|conn| outbox::explain(conn, shut, &why))?;
        }
        if is_done {
            return Ok(failed);
        }
    }
}

/// Gives the session today's plan. Returns the gates that it shuts, and why.
fn replan(session: &mut Session) -> Result<(&'static [Gate], String)> {
    let app = session.app;
    session.plan = None;
    let plan = match Handle::current().block_on(app.plan()) {
        Err(error) if !db::is_transient(&error) => return Ok((&[Gate::Policy], db::describe(&error))),
        plan => session.plan.insert(plan?),
    };
    if !app.db.blocking(|conn| approval::risky_edits(conn, &plan.policy))?.is_empty() {
        return Ok((&[Gate::Approval], UNAPPROVED.to_owned()));
    }
    match vault::adopt_declared_files(app, plan) {
        Err(error) if db::is_transient(&error) => Err(error),
        // The cleanup reports any other error. Meanwhile the search for mentions protects those files.
        _ => Ok((&[], String::new())),
    }
}

/// Returns whether nothing failed.
fn attempt(session: &Session, item: &Item, lease: &mut Lease) -> Result<bool> {
    let error = match perform(session, item, lease) {
        Ok(succeeded) => return Ok(succeeded),
        Err(error) => error,
    };
    // A shutdown, a lapsed lease and a lost connection are no fault of the item's.
    if session.app.stop.is_cancelled() || error.is::<LeaseLost>() {
        return Ok(true);
    }
    if db::is_transient(&error) && !db::is_contention(&error) {
        return Err(error);
    }
    let at_least = error.downcast_ref::<Undelivered>().and_then(|hook| hook.retry_after).unwrap_or_default();
    outbox::record_failure(item, lease, &Setback::Failed(db::describe(&error), at_least)).map(|()| false)
}

fn perform(session: &Session, item: &Item, lease: &mut Lease) -> Result<bool> {
    fn run<T: Task>(
        seal: &Seal,
        item: &Item,
        lease: &mut Lease,
        work: impl FnOnce(Attempt<T>, Vec<T::Part>) -> Result<bool>,
    ) -> Result<bool> {
        Attempt::begin(seal, item, lease).and_then(|(attempt, parts)| work(attempt, parts))
    }
    let seal = &*session.app.seal()?;
    // The split then asks for an archive in the new store.
    let has_moved = || session.app.settings.export.as_ref().is_some_and(|export| export.store != item.address.target);
    match &*item.task {
        Hook::NAME => run(seal, item, lease, |attempt, _| deliver(session, attempt)),
        Export::NAME if has_moved() || !is_before_the_split(session, item.address.request_id)? => {
            run::<Export>(seal, item, lease, |attempt, _| attempt.finish(|_, _| Ok(())))
        }
        Export::NAME => run(seal, item, lease, |attempt, keys| export::to_store(session, attempt, keys)),
        Restore::NAME => run(seal, item, lease, |attempt, files| restore::put_back(session, attempt, files)),
        Gather::NAME => run(seal, item, lease, |attempt, _| queue::gather(attempt)),
        List::NAME => run(seal, item, lease, |attempt, prefixes| prefixes::list(session, attempt, prefixes)),
        Copy::NAME => run(seal, item, lease, |attempt, files| copy::copy(session, attempt, files)),
        Delete::NAME => run(seal, item, lease, |attempt, keys| delete::delete(session, attempt, keys)),
        Sweep::NAME => run(seal, item, lease, |attempt, prefixes| sweep::sweep(session, attempt, prefixes)),
        Tidy::NAME => run(seal, item, lease, |attempt, prefixes| sweep::tidy(session, attempt, prefixes)),
        other => bail!("this version of offboard has no task `{other}`; upgrade it"),
    }
}

fn deliver(session: &Session, attempt: Attempt<Hook>) -> Result<bool> {
    let is_still_true = match attempt.task.when {
        When::Before => is_before_the_split(session, attempt.address.request_id)?,
        When::After | When::Final => session.is_departed(&attempt.address.tenant_id)?,
        // It must not overtake the message that it takes back.
        When::Undone => outbox::wait_for(session.app, "task = 'hook'", Some(attempt.lease)).map(|()| true)?,
    };
    let (address, when) = (attempt.address, attempt.task.when);
    if !is_still_true {
        return attempt.finish(|_, _| Ok(()));
    }
    let take_body = || session.look(|conn, plan| outbox::hooks::body(conn, plan, &address.target, &address.tenant_id));
    attempt.task.deliver(session.app, &address.target, attempt.task.body.clone().map_or_else(take_body, Ok)?)?;
    let subject = &format!("request {}", address.request_id.unwrap_or_default());
    let detail = Some(serde_json::json!({ "hook": address.target, "when": when }));
    let confirmed = Entry { actor: audit::OFFBOARD, action: "hook.confirmed", subject, reason: None, detail };
    attempt.finish(|conn, _| audit::record(conn, confirmed))
}

/// False once the request has been withdrawn or rejected, or has failed.
fn is_before_the_split(session: &Session, request: Option<i64>) -> Result<bool> {
    let select = "SELECT state IN ('pending', 'running') AND withdrawn_by IS NULL FROM offboard.decommission_requests WHERE id = $1";
    session.app.db.blocking(|conn| query(select).int(request).value(conn))
}

/// Gives up on an item that has failed. Its files stay where they are. Returns the receipt's entry.
pub fn dismiss(app: &App, id: i64, actor: &str, reason: &str) -> Result<Value> {
    let seal = &*app.seal()?;
    loop {
        outbox::wait_for(app, &format!("id = {id}"), None)?;
        let item = app.db.blocking(|conn| outbox::failed_item(conn, seal, id))?;
        if item.task == Restore::NAME && !item.data.is_null() {
            let (restore, files) = item.open::<Restore>()?;
            restore.require_copies_lost(&app.stores, &files)?;
        }
        let give_up = |conn: &mut PgConnection, item: &Item, tally: &mut Tally| give_up(conn, seal, item, tally);
        match app.db.blocking(|conn| outbox::dismiss(conn, seal, id, actor, reason, give_up)) {
            Err(error) if error.is::<Conflict>() => {}
            outcome => return outcome,
        }
    }
}

/// Records what a dismissed item leaves undone, or the next cleanup would queue the same work again.
fn give_up(conn: &mut PgConnection, seal: &Seal, item: &Item, tally: &mut Tally) -> Result<()> {
    match &*item.task {
        Copy::NAME => copy::mark_uncopied(conn, &item.open::<Copy>()?.1, copy::Uncopied::Dismissed)?,
        Delete::NAME | List::NAME => files::mark_dismissed(conn, seal, item)?,
        Tidy::NAME if item.open::<Tidy>()?.0 == Tidy::Prefixes => {}
        Sweep::NAME | Tidy::NAME => tally.set(sweep::CONTAINERS_EMPTY, false),
        _ => {}
    }
    Ok(())
}
