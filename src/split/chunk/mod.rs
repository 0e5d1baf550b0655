//! Applies one chunk in one short transaction: it locks, then looks, then writes.
//!
//! The manifest is an upper bound. A unit that is no longer as it was decided is spared, and left to the next round.

pub mod locking;
pub mod objections;
mod ownership;
mod parting;

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;

use self::locking::Contested;
use super::decide::Reach;
use super::job::Job;
use super::manifest::pack::{Body, Pack, Placed};
use super::manifest::rows::{Binder, Rows, UNIT};
use super::manifest::{self, Manifest, Outdated, Pending};
use super::receipt::Receipt;
use super::{Applied, Client, End, Fate, Goal, apply, entries};
use crate::app::App;
use crate::db::{self, Conflict, locks, pause, query};
use crate::journal::Journal;
use crate::plan::{Plan, Rule, Table, TableId};
use crate::tenants::departed::Scope;
use crate::tenants::successor;

const TRIES: usize = 5;
/// In lock timeouts.
const WAITS_FOR_NEIGHBOUR: u32 = 10;
/// Each look spares what the units spared by the last one refer to. A longer chain is cheaper to decide again.
const LOOKS: usize = 8;

/// What the chunks of one manifest share.
pub struct Round {
    pub app: App,
    pub plan: Arc<Plan>,
    pub client: Arc<dyn Client>,
    pub manifest: Manifest,
    /// When the turn began.
    pub began: Instant,
}

pub struct Done {
    pub changes: Receipt,
    pub has_spared: bool,
}

/// What the application has taught a chunk.
#[derive(Clone, Default)]
pub struct Caution {
    /// The tables to lock before the others.
    pub first: Vec<TableId>,
    /// It is likely that a row outside the manifest refers to one in it.
    pub expects_references: bool,
}

/// The packs in hand.
pub struct Chunk<'a> {
    pub reach: &'a Reach<'a>,
    pub packs: Vec<Placed<'a>>,
    pub blocks: Option<&'a Rows>,
    pub journal: Option<&'a Journal<'a>>,
}

impl<'a> Chunk<'a> {
    pub fn new(reach: &'a Reach<'a>, bodies: &'a [Body]) -> Result<Chunk<'a>> {
        let mut chunk = Chunk { reach, packs: Vec::new(), blocks: None, journal: None };
        for body in bodies {
            match body {
                Body::Blocks(rows) => chunk.blocks = Some(rows),
                Body::Rows(pack) => chunk.packs.push(pack.in_table(pack.table(reach.plan)?)),
            }
        }
        Ok(chunk)
    }

    pub fn with(&self, fates: &'a [Fate]) -> impl Iterator<Item = Placed<'a>> + Clone {
        self.packs.iter().copied().filter(move |pack| fates.contains(&pack.fate()))
    }

    pub fn of(&self, table: &Table, fates: &'a [Fate]) -> Vec<Placed<'a>> {
        self.with(fates).filter(|pack| pack.table.id == table.id).collect()
    }
}

/// Tries again at once where that may help: after a conflict, with the tables locked in another order, or with a look
/// at what made a foreign key refuse.
pub async fn apply(
    round: Arc<Round>,
    pending: Pending,
    may_yield: bool,
    mut caution: Caution,
) -> Result<ControlFlow<End, Done>> {
    for tries in 1.. {
        let (shared, so_far) = (round.clone(), caution.clone());
        match round.app.db.transaction(move |conn| attempt(conn, &shared, pending, may_yield, &so_far)).await {
            Err(error) if !caution.expects_references && db::refusing_constraint(&error).is_some() => {
                caution.expects_references = true;
            }
            Err(error) if db::is_contention(&error) && tries < TRIES && !round.app.stop.is_cancelled() => {
                match error.downcast_ref::<Contested>().map(|contested| contested.0) {
                    Some(table) if caution.first.first() != Some(&table) => caution.first.insert(0, table),
                    None if tries == 1 || error.is::<Conflict>() => {}
                    _ => return Err(error),
                }
                tracing::info!(error = db::describe(&error), "giving way to the application, then trying again");
            }
            outcome => return outcome,
        }
    }
    unreachable!("the last try returns")
}

fn attempt(
    conn: &mut PgConnection,
    round: &Round,
    pending: Pending,
    may_yield: bool,
    caution: &Caution,
) -> Result<ControlFlow<End, Done>> {
    let Round { app, plan, client, manifest, .. } = round;
    let (header, worker) = (&manifest.header, &app.settings.worker);
    let scope = &header.scope;
    locks::share_work(conn, worker.lock_timeout)?;
    if header.goal != Goal::Cut
        && let Some(reason) = pause::reason(conn, worker)?
    {
        return Ok(Break(End::Waits(Some(reason))));
    }
    let elapsed = if may_yield { round.began.elapsed() } else { Default::default() };
    if elapsed > super::turn::FAIR_TURN && locks::Turn::is_awaited(conn)? {
        return Ok(Break(End::Yielded));
    }
    if let Break(end) = client.before_chunk(conn, plan, elapsed)? {
        return Ok(Break(end));
    }
    let is_held = "SELECT EXISTS (SELECT FROM offboard.held_tenants WHERE tenant_id = ANY ($3))";
    ensure!(header.goal == Goal::Cut || !scope.query(is_held).value::<bool>(conn)?, Outdated);

    let seal = &*app.seal()?;
    let mut bodies = manifest::take(conn, seal, manifest.id, pending.slot.chunk)?;
    ensure!(!bodies.is_empty(), Outdated);
    let reach = Reach::new(plan, header.goal);
    if Chunk::new(&reach, &bodies)?.with(&[Fate::Move]).next().is_some() {
        successor::hold(conn, plan, &scope.tenants[0])?;
    }
    let decided = apply::counts(&Chunk::new(&reach, &bodies)?).rows();
    let spared = spare(conn, &reach, scope, &mut bodies, caution)?;
    require_still_departed(conn, plan, scope)?;

    // Sessions are never put back.
    let journal = (header.goal != Goal::Cut).then(|| Journal::open(conn, seal, client.request())).transpose()?;
    let journal = journal.map(|journal| journal.at_level(level_for_undo(plan, manifest, pending)));
    let journal = journal.as_ref().filter(|journal| !journal.is_empty());
    let mut changes = apply::run(conn, seal, &Chunk { journal, ..Chunk::new(&reach, &bodies)? }, scope)?;
    // A row that the application has deleted is its own to clear up after.
    if plan.has_triggers() {
        changes.add_changes(&apply::vanished::settle(conn, &reach, &spared, scope)?);
    }
    for body in &spared {
        if let Body::Rows(pack) = body {
            entries::keep(conn, pack)?;
        }
    }
    let progress = "UPDATE offboard.manifests SET rows_left = rows_left - $2, has_begun = true, has_spared = has_spared OR $3 > 0, \
                    touched_at = now() WHERE id = $1 AND header IS NOT NULL RETURNING rows_left";
    plan.catalog.require_current(conn)?;
    // From here on it waits only for its neighbour, which takes the same few rows in the same order and then commits.
    locks::give_way_after(conn, worker.lock_timeout * WAITS_FOR_NEIGHBOUR)?;
    let rows_left = query(progress)
        .int(manifest.id)
        .int(decided as i64)
        .int(spared.len() as i64)
        .column(conn)?
        .pop()
        .context(Outdated)?;
    Job { plan, settings: &app.settings, scope, request: client.request() }.follow_up(conn, seal, &changes)?;
    client.after_chunk(conn, plan, &Applied { header, changes: &changes, rows_left })?;
    Ok(Continue(Done { changes, has_spared: !spared.is_empty() }))
}

/// What may be applied side by side may be undone so, unless two chunks can change one value, or a row that has no key.
fn level_for_undo(plan: &Plan, manifest: &Manifest, Pending { slot, is_alone }: Pending) -> Option<i64> {
    let commutes = |(table, rule): (&Table, &Rule)| {
        let mut detached = rule.detaches.iter().map(|detach| &plan.links[detach.link]);
        detached.all(|link| !table.key.is_empty() && !link.is_list() && !link.is_in_json())
    };
    let is_independent = !is_alone && slot.first_level == slot.last_level && plan.rules().all(commutes);
    is_independent.then_some((manifest.id << 32) + slot.first_level)
}

/// Another round leaves out a tenant that has come back.
pub fn require_still_departed(conn: &mut PgConnection, plan: &Plan, scope: &Scope) -> Result<()> {
    scope
        .require_still_departed(conn, plan)
        .map_err(|error| if error.is::<Conflict>() { Outdated.into() } else { error })
}

/// Locks the rows, and takes out of `bodies` the units that must not be applied.
pub fn spare(
    conn: &mut PgConnection,
    reach: &Reach,
    scope: &Scope,
    bodies: &mut Vec<Body>,
    caution: &Caution,
) -> Result<Vec<Body>> {
    let mut units = locking::lock(conn, reach.plan, bodies, scope, &caution.first)?;
    // A trigger or a cascading update can give a locked row another place.
    if reach.plan.has_triggers() || Chunk::new(reach, bodies)?.with(&[Fate::Move, Fate::Anonymise]).next().is_some() {
        bodies.iter_mut().filter_map(Body::pack_mut).for_each(Pack::forget_places);
    }
    let mut spared = Vec::new();
    for look in 0.. {
        let chunk = Chunk::new(reach, bodies)?;
        for objection in objections::all(&chunk, look == 0 && !caution.expects_references) {
            let found: Vec<i64> = objection.send(conn, scope, |query, conn| query.column(conn))?;
            if !found.is_empty() {
                tracing::debug!(units = found.len(), "sparing after the statement to {}", objection.purpose);
            }
            units.extend(found);
        }
        if units.is_empty() {
            break;
        }
        // The tenant and its staff stay as they are until all else is done.
        for pack in chunk.packs.iter().filter(|pack| look == LOOKS || pack.fate() == Fate::Anonymise) {
            let binder = Binder::default();
            let all = binder.statement("list the units", binder.select(&pack.pack.rows, [UNIT]));
            units.extend(all.send(conn, scope, |query, conn| query.column::<i64>(conn))?);
        }
        let units = units.drain(..).unique().collect_vec();
        for body in bodies.iter_mut() {
            spared.extend(body.split_off(conn, scope, &units)?);
        }
        bodies.retain(|body| body.rows().count > 0);
    }
    Ok(spared)
}
