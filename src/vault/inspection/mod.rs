//! Holds the vault against its records, and keeps what it finds for `status`. It destroys and mends nothing.
//!
//! Each night it looks for every copy and every pack. It reads through those that are new, those that were at fault
//! last time, and a share of the others that goes round with the calendar.

mod copies;
mod packs;
mod set_aside;

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use diesel::PgConnection;
pub(super) use packs::damaged;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::app::App;
use crate::db::query;
use crate::plan::Plan;
use crate::stores::Store;
use crate::words::count;

/// Of each kind.
const MOST_NAMED: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// A block whose rows do not open, or are not all there.
    Damaged,
    Lost,
    Altered,
    /// A file in the vault's folder, or in the undo's, that no record names.
    Orphan,
}

#[derive(Serialize)]
pub struct Fault {
    pub block: Option<i64>,
    /// A copy's key is enough to read it, so this is for the operator's screen alone.
    pub what: String,
}

#[derive(Default, Serialize)]
pub struct Faults {
    pub count: u64,
    pub first: Vec<Fault>,
}

pub type Findings = BTreeMap<Kind, Faults>;

pub enum Depth {
    Nightly,
    /// Reads everything. With an actor and a reason, gives up on the copies that are lost.
    Whole {
        write_off: Option<(String, String)>,
    },
}

struct Inspection<'a> {
    app: &'a App,
    depth: Depth,
    last: Last,
    findings: Findings,
}

#[derive(Deserialize)]
struct Last {
    /// With room for a store's clock.
    began: DateTime<Utc>,
    suspects: Vec<i64>,
    today: u64,
}

/// Reads all of it now. The policy only says where else to look for orphans, so it need not fit.
pub async fn in_full(app: &App, write_off: Option<(String, String)>) -> Result<Findings> {
    super::unlock(app).await?;
    let plan = app.plan().await.ok();
    app.off_thread(move |app| inspect(app, plan.as_deref(), Depth::Whole { write_off })).await
}

/// Blocks, as every call to a store does.
pub fn inspect(app: &App, plan: Option<&Plan>, depth: Depth) -> Result<Findings> {
    let last = "SELECT coalesce(max(started_at) - interval '1 hour', 'epoch') AS began, current_date - '2000-01-01' AS today, \
                ARRAY(SELECT DISTINCT unnest(block_ids) FROM offboard.vault_faults ORDER BY 1) AS suspects FROM offboard.cleanups";
    let last = app.db.blocking(|conn| query(last).rows(conn))?.remove(0);
    let mut inspection = Inspection { app, depth, last, findings: Findings::new() };
    packs::inspect(&mut inspection)?;
    copies::inspect(&mut inspection, plan)?;
    set_aside::inspect(&mut inspection)?;
    let kept = inspection.findings.iter().map(|(kind, faults)| {
        let blocks: Vec<i64> = faults.first.iter().filter_map(|fault| fault.block).collect();
        json!({ "kind": kind, "count": faults.count, "block_ids": blocks })
    });
    app.db.blocking(|conn| query(include_str!("keep.sql")).json(kept.collect()).execute(conn))?;
    Ok(inspection.findings)
}

impl Inspection<'_> {
    fn note(&mut self, kind: Kind, block: Option<i64>, what: String) {
        let faults = self.findings.entry(kind).or_default();
        faults.count += 1;
        if faults.first.len() < MOST_NAMED {
            faults.first.push(Fault { block, what });
        }
    }

    /// Notes those of `keys` that are still there.
    fn note_orphans(&mut self, store: &Store, keys: &[String]) -> Result<()> {
        for (key, size) in keys.iter().zip(store.sizes(keys)) {
            if size?.is_some() {
                self.note(Kind::Orphan, None, format!("{key} in store {}", store.name));
            }
        }
        Ok(())
    }

    /// Whether to read the thing of that `block` with that `number` tonight, if all take so many `nights`.
    fn is_due(&self, block: i64, number: u64, nights: u64) -> bool {
        let nights = if matches!(self.depth, Depth::Nightly) { nights.max(1) } else { 1 };
        number % nights == self.last.today % nights || self.last.suspects.binary_search(&block).is_ok()
    }
}

/// What the last inspection found, a sentence for each kind; and whether anything is still in clear.
pub fn problems(conn: &mut PgConnection) -> Result<Vec<String>> {
    let select = "SELECT json_build_array(kind, count, (SELECT object_table || ' ' || object_key FROM offboard.blocks \
                  WHERE id = ANY (block_ids) ORDER BY id LIMIT 1)) FROM offboard.vault_faults ORDER BY kind";
    let sentence = |(kind, number, block): (Kind, u64, Option<String>)| {
        let what = match kind {
            Kind::Damaged => format!("cannot open {}", count(number, "block")),
            Kind::Lost => format!("has lost {}", count(number, "blocked file")),
            Kind::Altered => format!("has {}", count(number, "altered file")),
            Kind::Orphan => format!("has {} that no block names", count(number, "orphan file")),
        };
        let example = block.map(|block| format!(" (see block {block})")).unwrap_or_default();
        format!("The vault {what}{example}; `offboard blocks check` says which, and what to do")
    };
    let unsealed = super::convert::is_due(conn)?
        .then(|| "What offboard 0.1 stored is not sealed yet; is the daemon running?".to_owned());
    Ok(query(select).column(conn)?.into_iter().map(sentence).chain(unsealed).collect())
}
