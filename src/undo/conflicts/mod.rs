//! Finds all that stands in the way of an undo, before anything is written.
//!
//! The journal is undone on an image of each table: a temporary one, with the rows that would come back or change. The
//! images are then held against the constraints and the visible rows. A row that breaks one is skipped, and so in turn
//! is what depends on it. Where it is only an old value that cannot return, the rest of its row still does.
//! What triggers refuse shows only in a [`rehearsal`], and is then skipped in the same way.

mod blocks;
mod constraints;
mod files;
mod flag;
mod image;
mod in_use;
mod references;
mod rehearsal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
pub use files::{Taken, taken};
use itertools::Itertools;
use serde::Deserialize;

use self::flag::Enable;
use self::image::{Image, Refusals};
use super::Undo;
use super::insisting::Refused;
use super::lines::{self, TRIAL_SKIPS};
use crate::app::App;
use crate::db::query;
use crate::journal::{self, Kind};
use crate::plan::TableId;
use crate::plan::model::TENANT_TABLE;
use crate::split::receipt::Conflict;

/// What an undo would leave out, and why.
pub struct Found {
    pub conflicts: Vec<Conflict>,
    skips: Vec<Skip>,
    refilled: Vec<String>,
    is_replayed: bool,
}

#[derive(Deserialize)]
struct Skip {
    pack: i64,
    column_name: Option<String>,
    lines: Vec<i64>,
}

struct Trial<'a> {
    undo: &'a Undo,
    images: BTreeMap<TableId, Image<'a>>,
    /// By table, the packs that say that triggers have inserted rows into it.
    echoes: BTreeMap<TableId, BTreeSet<i64>>,
    /// The blocks of the objects that an erased person would have again, though no key of the database ties the two.
    claimed: Vec<i64>,
    /// By place and reason.
    conflicts: BTreeMap<(String, String), Refusals>,
}

/// With `is_resumed`, part of the journal has been undone already.
pub async fn find(
    app: &App,
    undo: &Arc<Undo>,
    taken: Taken,
    is_resumed: bool,
    enable: Arc<Enable>,
) -> Result<Arc<Found>> {
    let (taken, mut refused, most_rows) =
        (Arc::new(taken), Vec::<Refused>::new(), app.settings.worker.rows_per_transaction);
    loop {
        let (for_trial, taken, known, enable) = (undo.clone(), taken.clone(), refused.clone(), enable.clone());
        let trial = move |conn: &mut PgConnection| on_images(conn, &for_trial, &taken, &known, is_resumed, &*enable);
        let found = Arc::new(app.reading(trial).await?);
        let given = (undo.clone(), found.clone());
        let more = app.exclusively(move |conn| rehearsal::refused(conn, &given.0, &given.1, most_rows)).await;
        let Some(more) = more.context("the undo would stop, so nothing was changed")? else { return Ok(found) };
        ensure!(refused.iter().all(|known| known.lines != more.lines), more);
        refused.push(more);
    }
}

/// The caller must roll back.
fn on_images(
    conn: &mut PgConnection,
    undo: &Undo,
    taken: &Taken,
    refused: &[Refused],
    is_resumed: bool,
    enable: &Enable,
) -> Result<Found> {
    let (images, echoes, claimed, conflicts) = Default::default();
    let mut trial = Trial { undo, images, echoes, claimed, conflicts };
    conn.batch_execute(&format!(
        "SET LOCAL default_statistics_target = 5; \
         CREATE TEMP TABLE {TRIAL_SKIPS} ON COMMIT DROP AS SELECT * FROM offboard.journal_skips WHERE request_id = {}; \
         CREATE INDEX ON {TRIAL_SKIPS} (pack)",
        undo.request
    ))?;
    for listed in journal::list(conn, undo.request, &Kind::OF_ROWS)? {
        lines::of(&listed, &listed.read(conn, &undo.seal)?)?
            .into_iter()
            .try_for_each(|lines| trial.replay(conn, &lines.on_trial(), is_resumed))?;
    }
    trial.check_flag(conn, enable)?;
    for image in trial.images.values() {
        image.prepare_for_joins(conn, &undo.plan)?;
        image.require_rights(conn)?;
    }
    trial.list_blocks(conn, taken, is_resumed)?;
    if !is_resumed {
        trial.check_successor(conn)?;
    }
    for Refused { table, why, lines, .. } in refused {
        let count = trial.images.get_mut(table).map_or(Ok(0), |image| image.skip(conn, lines))?;
        trial.note(undo.plan.tables[*table].name(), why, count);
    }
    trial.check_constraints(conn)?;
    let all = trial.images.keys().copied().chain(0..undo.plan.tables.len()).unique().collect_vec();
    let mut doubtful = all.clone();
    while !doubtful.is_empty() {
        while trial.null_references(conn, &doubtful)? {
            trial.check_constraints(conn)?;
            doubtful.clone_from(&all);
        }
        let skipped = trial.check_references(conn, &doubtful)?;
        doubtful = [skipped, trial.check_blocks(conn, is_resumed)?].concat();
    }
    if trial.images.get(&TENANT_TABLE).map_or(Ok(false), |image| image.has_lost_rows(conn))? {
        let its = trial.conflicts.keys().filter(|(place, _)| place == undo.plan.tenant_table().name());
        bail!("the tenant's own row cannot come back ({}), so nothing of it can", its.map(|(_, why)| why).join("; "));
    }
    trial.skip_files(conn, taken)?;
    trial.skip_blocks(conn)?;
    trial.images.values().try_for_each(|image| image.note_skips(conn, undo.request))?;
    let skips = query(format!("TABLE {TRIAL_SKIPS}")).rows(conn)?;
    let conflicts = trial
        .conflicts
        .into_iter()
        .map(|((place, why), Refusals { count, values })| Conflict { place, count, why, values })
        .collect();
    let refilled = trial.images.values().filter(|image| image.has_new_rows).map(|image| image.table.name().to_owned());
    Ok(Found { conflicts, skips, refilled: refilled.collect(), is_replayed: taken.is_replayed })
}

impl Found {
    /// Has the undo leave them out.
    pub fn accept(&self, conn: &mut PgConnection, undo: &Undo) -> Result<()> {
        query("DELETE FROM offboard.journal_skips WHERE request_id = $1").int(undo.request).execute(conn)?;
        for Skip { pack, column_name, lines } in &self.skips {
            let insert = query("INSERT INTO offboard.journal_skips VALUES ($1, $2, $3, $4)").int(undo.request);
            insert.int(*pack).text(column_name.as_deref()).ints(lines).execute(conn)?;
        }
        undo.count(conn, |undone| {
            for new in &self.conflicts {
                match undone.skipped.iter_mut().find(|old| old.place == new.place && old.why == new.why) {
                    Some(old) => old.count += new.count,
                    None => undone.skipped.push(new.clone()),
                }
            }
            undone.refilled.extend(self.refilled.iter().cloned());
            undone.is_replayed |= self.is_replayed;
        })
    }
}

impl Trial<'_> {
    /// Rows that its successor's split has passed on are in no image, and undoing that one later would not bring them here.
    fn check_successor(&mut self, conn: &mut PgConnection) -> Result<()> {
        let select = format!(
            "SELECT json_build_array(later.id, (SELECT coalesce(sum(lines), 0) FROM offboard.journal WHERE request_id = r.id AND kind = 'moves')) \
             FROM (SELECT id, split_at, CAST(successor_id AS {})::text AS key FROM offboard.decommission_requests WHERE id = $1 OFFSET 0) r \
             JOIN offboard.decommission_requests later ON later.tenant_key = r.key AND later.split_at >= r.split_at AND later.state <> 'undone'",
            self.undo.plan.tenant_key().base_type
        );
        for (later, rows) in query(select).int(self.undo.request).column::<(i64, u64)>(conn)? {
            self.note("moved rows", &format!("the successor has left since; undo request {later} first"), rows);
        }
        Ok(())
    }

    fn note(&mut self, place: &str, why: &str, count: u64) {
        self.note_refusals(place, why, Refusals { count, values: Vec::new() });
    }

    fn note_refusals(&mut self, place: &str, why: &str, more: Refusals) {
        if more.count > 0 {
            let known = self.conflicts.entry((place.to_owned(), why.to_owned())).or_default();
            if known.count == 0 {
                known.values = more.values;
            }
            known.count += more.count;
        }
    }
}
