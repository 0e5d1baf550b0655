//! Applies every chunk of a decision in one savepoint, and rolls that back.

use anyhow::{Result, ensure};
use diesel::PgConnection;
use uuid::Uuid;

use super::chunk::{self, Caution, Chunk};
use super::decide::Decision;
use super::job::Job;
use super::manifest::{self, packing};
use super::{Goal, apply, schedule};
use crate::seal::Seal;
use crate::{db, tenants};

#[derive(Debug, thiserror::Error)]
#[error(
    "the split takes {0} chunks, and a rehearsal keeps the rows of all of them locked until it ends, \
     so the tenant's users would wait; pass --lock to accept that, or rehearse on a copy of the database"
)]
pub struct TooLarge(usize);

/// Fails as the split would. The outbox never sees what it queues, so no file is touched and no hook is called.
pub fn run(conn: &mut PgConnection, seal: &Seal, job: &Job, decision: &mut Decision, may_lock: bool) -> Result<()> {
    db::rehearse(conn, |conn| {
        if decision.receipt(conn)?.rows() == 0 {
            return Ok(());
        }
        let schedule = schedule::make(conn, decision, job.settings.worker.rows_per_transaction)?;
        ensure!(may_lock || schedule.slots.len() == 1, TooLarge(schedule.slots.len()));
        let (owner, mut id) = (format!("rehearsal {}", Uuid::new_v4()), None);
        let mut store =
            |conn: &mut PgConnection, item| manifest::put(conn, seal, &owner, id, item).map(|stored| id = stored);
        packing::chunks(conn, decision, &schedule, &mut store)?;

        if decision.reach.goal == Goal::Split {
            tenants::set_disabled(conn, job.plan, &job.scope.tenants[0], true)?;
        }
        // It has no second try.
        let caution = Caution { expects_references: true, ..Caution::default() };
        for (id, slot) in id.into_iter().flat_map(|id| schedule.slots.iter().map(move |slot| (id, slot))) {
            let mut bodies = manifest::take(conn, seal, id, slot.chunk)?;
            chunk::spare(conn, &decision.reach, job.scope, &mut bodies, &caution)?;
            apply::run(conn, seal, &Chunk::new(&decision.reach, &bodies)?, job.scope)?;
        }
        job.wipe_signatures(conn, seal).map(drop)
    })
}
