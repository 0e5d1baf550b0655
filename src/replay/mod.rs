//! Does again what a restored backup has lost: the net effect of the entries that only the ledger has.
//!
//! The entries and their effects commit together, since the daemons go on as soon as the database has the entries.
//! What needs a split to be done first is left as a [`later::Step`].

mod departures;
mod holds;
pub mod later;
mod others;
mod story;

use std::sync::Arc;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{self, query};
use crate::ledger::missed::{self, Missed};
use crate::plan::Plan;
use crate::requests::suspension;

pub struct Replay {
    missed: Arc<Missed>,
    plan: Arc<Plan>,
    /// The open requests that have to end first.
    withdrawn: Vec<i64>,
    pub report: Report,
}

#[derive(Serialize)]
pub struct Report {
    /// How many the database lacks.
    pub entries: u64,
    /// What it does about them, a sentence each, in order.
    pub effects: Vec<String>,
    /// The pages among them that the store has lost.
    pub lost: Vec<String>,
    /// The steps of an earlier replay that have failed.
    pub failed: Vec<String>,
    pub replayed: bool,
}

/// One pass over the missed entries, in one transaction.
struct Pass<'a> {
    conn: &'a mut PgConnection,
    plan: &'a Plan,
    actor: &'a str,
    effects: Vec<String>,
    withdrawn: Vec<i64>,
}

impl<'a> Pass<'a> {
    fn new(conn: &'a mut PgConnection, plan: &'a Plan, actor: &'a str) -> Pass<'a> {
        Pass { conn, plan, actor, effects: Vec::new(), withdrawn: Vec::new() }
    }
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.entries == 0 && self.failed.is_empty()
    }
}

impl Replay {
    /// Finds out by doing it and rolling back.
    pub async fn foresee(app: &App) -> Result<Replay> {
        let (missed, plan) = (Arc::new(app.off_thread(missed::read).await?), app.plan().await?);
        let foresee = move |conn: &mut PgConnection| {
            let (effects, withdrawn) = db::rehearse(conn, |conn| pass(conn, &plan, &missed, audit::OFFBOARD))?;
            let (entries, lost) = (missed.entries().count() as u64, missed.lost.clone());
            let report = Report { entries, effects, lost, failed: later::failures(conn)?, replayed: false };
            Ok(Replay { missed: missed.clone(), plan: plan.clone(), withdrawn, report })
        };
        app.exclusively(foresee).await
    }

    /// With `skips`, it goes on without the lost pages, and gives up the failed steps. Otherwise those are tried again.
    pub async fn apply(&mut self, app: &App, actor: String, skips: bool) -> Result<()> {
        ensure!(
            skips || self.report.lost.is_empty(),
            "the store has lost {}, so nothing was replayed; put that back, or go on without it with --skip",
            self.report.lost.join(", ")
        );
        for id in &self.withdrawn {
            suspension::withdraw(app, *id, actor.clone()).await?;
        }
        let (missed, plan, failed) = (self.missed.clone(), self.plan.clone(), self.report.failed.clone());
        let apply = move |conn: &mut PgConnection| {
            let settle =
                if skips { "DELETE FROM offboard.replays" } else { "UPDATE offboard.replays SET error = NULL" };
            query(format!("{settle} WHERE error IS NOT NULL")).execute(conn)?;
            missed.take_in(conn)?;
            let (_, withdrawn) = pass(conn, &plan, &missed, &actor)?;
            ensure!(withdrawn.is_empty(), "a request has changed meanwhile; run `offboard replay` again");
            let skipped = if skips { [&missed.lost[..], &failed[..]].concat() } else { Vec::new() };
            let detail = Some(json!({ "entries": missed.entries().count(), "skipped": skipped }));
            let (actor, action) = (&actor, "ledger.replayed");
            audit::record(conn, Entry { actor, action, subject: "ledger", reason: None, detail })
        };
        app.exclusively(apply).await.map(|()| self.report.replayed = true)
    }
}

fn pass(conn: &mut PgConnection, plan: &Plan, missed: &Missed, actor: &str) -> Result<(Vec<String>, Vec<i64>)> {
    let mut pass = Pass::new(conn, plan, actor);
    holds::replay(&mut pass, missed)?;
    later::add(pass.conn, &later::Step::Files)?;
    departures::replay(&mut pass, missed)?;
    others::replay(&mut pass, missed)?;
    Ok((pass.effects, pass.withdrawn))
}
