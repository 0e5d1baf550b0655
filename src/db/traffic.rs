//! Tells whether the application is writing steadily, from two counters that any role may read.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;

use super::{Db, query};

/// A session reports its commits once a second.
const WINDOW: Duration = Duration::from_secs(2);
/// Transactions a second. offboard's own chunks make a tenth of this.
const BUSY: f64 = 100.0;
const SELECT: &str = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS writes, \
    pg_stat_get_db_xact_commit(oid) AS commits FROM pg_database WHERE datname = current_database()";

#[derive(Default)]
pub struct Traffic(Mutex<Option<Reading>>);

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    counters: Counters,
    /// Since the reading before.
    is_busy: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct Counters {
    /// Of the whole server.
    writes: i64,
    /// Of this database, with those that only read.
    commits: i64,
}

impl Traffic {
    /// The first call only starts the count.
    pub async fn is_busy(&self, db: &Db) -> Result<bool> {
        let last = *self.0.lock().expect("nothing panics under it");
        if let Some(last) = last.filter(|last| last.at.elapsed() < WINDOW) {
            return Ok(last.is_busy);
        }
        let counters: Counters = db.transaction(|conn| query(SELECT).rows(conn)).await?.remove(0);
        let is_busy = last.is_some_and(|last| counters.are_busy_after(last.counters, last.at.elapsed()));
        *self.0.lock().expect("nothing panics under it") = Some(Reading { at: Instant::now(), counters, is_busy });
        Ok(is_busy)
    }
}

impl Counters {
    fn are_busy_after(self, earlier: Counters, elapsed: Duration) -> bool {
        (self.writes - earlier.writes).min(self.commits - earlier.commits) as f64 > BUSY * elapsed.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_writes_to_this_database_are_busy() {
        let start = Counters { writes: 1000, commits: 1000 };
        let is_busy = |writes, commits| Counters { writes, commits }.are_busy_after(start, WINDOW);
        assert!(is_busy(1600, 1600));
        // Few writes, only reads, another database's writes, and counters that were reset.
        assert!(![is_busy(1100, 1100), is_busy(1000, 9000), is_busy(9000, 1010), is_busy(1600, 0)].contains(&true));
    }
}
