//! Wipes tombstones again: a changed one on an operator's word, and unasked what was written beside the marks.

use anyhow::{Result, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde_json::json;

use crate::audit::{self, Entry};
use crate::db::query;
use crate::files;
use crate::journal::{Journal, tombstones};
use crate::plan::{CREATE_FILE_LIST, LateWrites, Plan, Unsigning};
use crate::seal::Seal;
use crate::settings::Settings;
use crate::split::{job, views};
use crate::tenants::approval;
use crate::tenants::departed::{self, Scope};

/// Wipes those of the tenant's tombstones `ids` that are still changed. The next cleanup takes their sessions.
pub fn wipe_again(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: &Plan,
    settings: &Settings,
    (tenant, ids): (&str, &[i64]),
    actor: &str,
) -> Result<()> {
    ensure!(!departed::is_held(conn, tenant)?, "tenant {tenant} is under a legal hold, so nothing of it is wiped");
    ensure!(
        approval::risky_edits(conn, &plan.policy)?.is_empty(),
        "the policy says what is wiped, and an edit of it waits; review that first, with `offboard approve policy`"
    );
    departed::refresh_tombstones(conn, plan, &Scope::only(tenant))?;
    let wipings = plan.tables_with_tombstones().flat_map(|table| plan.wiping_again(table)).collect();
    let rows = wipe(conn, seal, plan, settings, &[tenant.to_owned()], ids, wipings)?;
    let left = "SELECT FROM offboard.tombstones WHERE id = ANY ($1) AND changed_at IS NOT NULL";
    ensure!(query(left).ints(ids).execute(conn)? == 0, "a trigger swallowed the update, so nothing was wiped");
    let (subject, detail) = (&format!("tenant {tenant}"), Some(json!({ "rows": rows })));
    audit::record(conn, Entry { actor, action: "tombstones.wiped_again", subject, reason: None, detail })
}

/// Blanks what has been written to wiped columns that say nothing of a comeback, such as a billing callback's address.
pub(super) fn wipe_late_writes(conn: &mut PgConnection, seal: &Seal, plan: &Plan, settings: &Settings) -> Result<()> {
    let tenants = departed::open(conn, plan)?;
    departed::refresh_tombstones(conn, plan, &Scope::among(tenants.clone(), &[], false))?;
    for LateWrites { find, wiping, .. } in plan.tables_with_tombstones().map(|table| plan.late_writes(table)) {
        let ids: Vec<i64> = query(find).texts(&tenants).column(conn)?;
        if !ids.is_empty() {
            wipe(conn, seal, plan, settings, &tenants, &ids, vec![wiping])?;
        }
    }
    take_fingerprints(conn, plan, &tenants)
}

/// Of those that have just been wiped.
pub(super) fn take_fingerprints(conn: &mut PgConnection, plan: &Plan, tenants: &[String]) -> Result<()> {
    let mut all = plan.tables_with_tombstones().map(|table| plan.late_writes(table));
    all.try_for_each(|late| query(late.take_fingerprints).texts(tenants).execute(conn).map(drop))
}

/// With their files and their large objects. Returns how many.
fn wipe(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: &Plan,
    settings: &Settings,
    tenants: &[String],
    ids: &[i64],
    wipings: Vec<Unsigning>,
) -> Result<u64> {
    conn.batch_execute(&format!("{CREATE_FILE_LIST}; TRUNCATE pg_temp.ob_files"))?;
    let (mut rows, journal) = (0, Journal::open(conn, seal, None)?);
    let chosen = format!("id = ANY ('{{{}}}')", ids.iter().format(","));
    for Unsigning { files, wipe } in wipings {
        files.iter().try_for_each(|sql| query(sql).ints(ids).execute(conn).map(drop))?;
        rows += tombstones::wiping(conn, &journal, plan, (tenants, &chosen), |conn| {
            job::write_tombstones(conn, plan, tenants, |conn| query(wipe).ints(ids).execute(conn))
        })?;
    }
    take_fingerprints(conn, plan, tenants)?;
    files::queue_files(conn, seal, settings, None)?;
    views::mark_stale(conn, plan)?;
    plan.catalog.require_current(conn).map(|()| rows)
}
