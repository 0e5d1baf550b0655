//! The stores' part in each cleanup. It reads the stores, and writes a row only where there is work.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::claims::Claim;
use super::containers::{self, Place};
use super::delete::Delete;
use super::sweep::Grace;
use super::{Session, Spool, archives, blocked, blocked_prefixes, copy, queue_containers, record};
use crate::app::App;
use crate::db::query;
use crate::outbox;
use crate::plan::Plan;
use crate::stores::key;
use crate::tenants::departed;

/// Queues the expired archives, the blocked files that are still in sight, and the sweeps that are needed.
pub fn nightly(app: &App, plan: Arc<Plan>) -> Result<()> {
    let seal = app.seal()?;
    let stores: Vec<String> = app.db.blocking(|conn| {
        archives::expire(conn, &seal)?;
        blocked::release_ended(conn, &seal)?;
        let watched = "SELECT store FROM offboard.blocked_files WHERE uncopied OR shared \
                       UNION SELECT store FROM offboard.blocked_prefixes";
        query(watched).column(conn)
    })?;
    // Each is tried whatever became of the others.
    let mut outcome = Ok(());
    let session = Session::new(app, Some(plan));
    for store in stores {
        let recovered = recover(&session, &store);
        outcome = outcome.and(recovered.with_context(|| format!("cannot look for blocked files in store `{store}`")));
    }
    outcome.and(queue_sweeps(&session))
}

/// Outside the containers, where no sweep looks: queues a copy of each blocked row's file that has turned up, and the
/// deletion of each original that has lost its last row. A neighbour's container waits for that tenant to leave.
fn recover(session: &Session, name: &str) -> Result<()> {
    let (db, plan, seal) = (&session.app.db, session.plan()?, &*session.app.seal()?);
    let each = |watched: Spool<(String, String)>, visit: &dyn Fn(Vec<String>) -> Result<()>| {
        watched.in_batches(|watched: Vec<(String, String)>| {
            session.app.ensure_running()?;
            let tenants = watched.iter().map(|(tenant, _)| tenant.clone()).unique().collect_vec();
            let mut places = session.look(|conn, _| containers::of_each(conn, plan, &tenants))?;
            places.values_mut().for_each(|places| places.retain(Place::is_usable));
            let neighbours = session.neighbours(name, &watched.iter().map(|(_, key)| key.clone()).collect_vec())?;
            // The slash makes a prefix that is the container itself count as inside it.
            let outside = watched.into_iter().filter(|(tenant, key)| {
                let is_own = places.get(tenant).is_some_and(|own| containers::holds(own, name, &format!("{key}/")));
                !is_own && !neighbours.have(key, tenant)
            });
            let keys = outside.map(|(_, key)| key).unique().collect_vec();
            if keys.is_empty() { Ok(()) } else { visit(keys) }
        })
    };
    let block = |keys: &[String]| db.blocking(|conn| copy::block_late(conn, seal, None, name, keys));
    let files = |condition: &str| {
        let select =
            query(format!("SELECT * FROM offboard.blocked_files WHERE {condition} AND store = $1 AND NOT dismissed"));
        session.spool(|conn, seal, spool| {
            record::each(conn, seal, select.text(name), |file| spool.push(&(file.tenant_id, file.key)))
        })
    };

    each(files("shared AND NOT uncopied")?, &|keys| {
        let update = "UPDATE offboard.blocked_files SET shared = false WHERE shared AND store = $1 AND key_hash = ANY ($2) RETURNING *";
        let unnamed = record::key_hashes(seal, &session.with_claim(name, keys, None)?);
        db.blocking(|conn| {
            let files = record::all(conn, seal, query(update).text(name).texts(&unnamed))?.into_iter();
            let originals = files.map(|file| (file.tenant_id, file.store, file.key));
            outbox::queue_all(conn, seal, &Delete::Originals, None, originals)
        })
    })?;
    each(files("uncopied AND NOT archived")?, &|keys| {
        // The copy meets the same error, and keeps it in sight.
        let present = session.store(name)?.sizes(&keys).into_iter().zip(keys).filter(|(size, _)| *size != Ok(None));
        block(&session.with_claim(name, present.map(|(_, key)| key).collect(), Some(Claim::Uncopied))?)
    })?;
    // A prefix that is still to be listed is the outbox's.
    let listed = session.spool(|conn, seal, spool| {
        let unlisted = blocked_prefixes::unlisted_blocks(conn, seal)?;
        let select = query("SELECT * FROM offboard.blocked_prefixes WHERE store = $1 AND NOT dismissed").text(name);
        blocked_prefixes::each(conn, seal, select, |one| match unlisted.contains(&one.block_id) {
            true => Ok(()),
            false => spool.push(&(one.tenant_id, one.prefix)),
        })
    })?;
    each(listed, &|prefixes| session.late_files(name, prefixes)?.in_batches(|keys| block(&keys)))
}

/// Many tenants' files share each look at the rows, so that a thousand tenants do not cost a thousand scans.
fn queue_sweeps(session: &Session) -> Result<()> {
    let plan = session.plan()?;
    if plan.policy.tenant.containers.is_empty() {
        return Ok(());
    }
    session.app.db.blocking(|conn| containers::note_lost(conn, plan))?;
    let select = format!(include_str!("sweepable.sql"), grace = Grace::SQL);
    let tenants: Vec<(String, Grace, bool)> = session.app.db.blocking(|conn| query(select).column(conn))?;
    // The cleanup is about to delete files of these, which may leave a container empty.
    let mut due: BTreeSet<&str> = tenants.iter().filter(|(.., has_work)| *has_work).map(|(id, ..)| &**id).collect();
    let keys = tenants.iter().map(|(tenant, ..)| tenant.clone()).collect_vec();
    let mut all = session.look(|conn, _| containers::of_each(conn, plan, &keys))?;
    let places = tenants.iter().flat_map(|(tenant, grace, _)| {
        let places = all.remove(tenant).into_iter().flatten().filter(Place::is_usable);
        places.map(move |place| (place.store, (place.prefix, (&**tenant, *grace, place.is_bucket))))
    });
    for (name, places) in places.into_group_map() {
        let store = session.store(name).with_context(|| format!("cannot look through store `{name}`"))?;
        let owners: HashMap<String, (&str, Grace, bool)> = places.into_iter().collect();
        let mut empty: BTreeSet<String> = owners.keys().cloned().collect();
        let listings = session.survey(store, &empty.iter().cloned().collect_vec(), |file, claim| {
            let is_work = claim.is_none_or(|claim| claim == Claim::Uncopied && !file.is_past);
            let containers = key::folders(&file.key).filter_map(|folder| owners.get_key_value(folder));
            for (folder, (tenant, grace, _)) in containers {
                empty.remove(folder);
                due.extend((is_work && !grace.covers(&file)).then_some(tenant));
            }
            Ok(())
        })?;
        for (prefix, exists) in listings {
            let (tenant, _, is_bucket) = owners[&prefix];
            let can_go =
                empty.contains(&prefix) && if store.is_local() { store.size(&prefix) != Ok(None) } else { is_bucket };
            // The sweep meets the same error, and keeps it in sight without holding up the other tenants.
            due.extend(exists.map_or(true, |exists| exists && can_go).then_some(tenant));
        }
    }
    let seal = session.app.seal()?;
    for tenant in due {
        if session.look(|conn, plan| departed::is_departed(conn, plan, tenant))? {
            session.app.db.blocking(|conn| queue_containers(conn, &seal, plan, None, &[tenant.to_owned()]))?;
        }
    }
    Ok(())
}
