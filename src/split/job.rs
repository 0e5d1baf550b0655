//! What is done around the chunks, and around the other transactions that change departed tenants' rows.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;

use super::decide::Decision;
use super::receipt::Receipt;
use super::{Goal, views};
use crate::evidence::doubts::echoes;
use crate::journal::{Journal, tombstones};
use crate::plan::{CREATE_FILE_LIST, Plan, Unsigning};
use crate::seal::Seal;
use crate::settings::Settings;
use crate::tenants::departed::Scope;
use crate::tenants::{approval, departed};
use crate::vault::large_objects;
use crate::{db, files};

/// For whom rows are changed.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub settings: &'a Settings,
    pub scope: &'a Scope,
    /// `None` for the cleanup and for commands.
    pub request: Option<i64>,
}

/// The scope of one tenant's own split. After a policy edit that nobody has approved, it leaves the
/// other departed tenants' rows alone.
pub fn scope_of(conn: &mut PgConnection, plan: &Plan, tenant: &str) -> Result<Scope> {
    let departed = departed::refresh(conn, plan)?;
    let is_approved = approval::risky_edits(conn, &plan.policy)?.is_empty();
    let scope = Scope::among(vec![tenant.to_owned()], &departed, is_approved);
    departed::refresh_tombstones(conn, plan, &scope)?;
    Ok(scope)
}

impl Job<'_> {
    /// Decides, lets `look` at the result, and undoes it all.
    pub fn rehearse<T>(
        &self,
        conn: &mut PgConnection,
        goal: Goal,
        look: impl FnOnce(&mut PgConnection, &mut Decision) -> Result<T>,
    ) -> Result<T> {
        db::rehearse(conn, |conn| {
            let mut decision = Decision::take(conn, self.plan, self.scope, goal)?;
            look(conn, &mut decision)
        })
    }

    /// Queues the files that this transaction has listed, and marks the views stale.
    pub fn follow_up(&self, conn: &mut PgConnection, seal: &Seal, changes: &Receipt) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        if db::query("SELECT to_regclass('pg_temp.ob_files') IS NOT NULL").value(conn)? {
            files::queue_files(conn, seal, self.settings, self.request)?;
        }
        views::mark_stale(conn, self.plan)
    }

    /// Wipes the signatures that no record needs any more, and returns how many.
    pub fn wipe_signatures(&self, conn: &mut PgConnection, seal: &Seal) -> Result<u64> {
        let (mut wiped, journal) = (0, Journal::open(conn, seal, self.request)?);
        for table in self.plan.tables_with_tombstones() {
            let Some(Unsigning { files, wipe }) = self.plan.unsigning(table) else { continue };
            if !files.is_empty() {
                conn.batch_execute(&format!("{CREATE_FILE_LIST}; TRUNCATE pg_temp.ob_files"))?;
                if files.iter().map(|sql| self.scope.query(sql).execute(conn)).sum::<Result<u64>>()? > 0 {
                    files::queue_files(conn, seal, self.settings, self.request)?;
                }
            }
            wiped +=
                tombstones::wiping(conn, &journal, self.plan, (&self.scope.tenants, &table.has_signature()), |conn| {
                    write_tombstones(conn, self.plan, &self.scope.tenants, |conn| self.scope.query(&wipe).execute(conn))
                })?;
        }
        if wiped > 0 {
            views::mark_stale(conn, self.plan)?;
        }
        Ok(wiped)
    }
}

/// Runs `write`, which wipes or deletes tombstones of these tenants, and sees to its large objects and its echoes.
pub fn write_tombstones<T>(
    conn: &mut PgConnection,
    plan: &Plan,
    tenants: &[String],
    write: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<T> {
    let scope = Scope::among(tenants.to_vec(), &[], false);
    large_objects::around_tombstones(conn, plan, tenants, |conn| Ok(echoes::around(conn, plan, &scope, write)?.0))
}
