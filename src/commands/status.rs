use std::process::ExitCode;

use anyhow::Result;
use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::context::Context;
use super::text::{self, count, time};
use crate::files::archives;
use crate::outbox::Summary;
use crate::report::overview::blocks::Blocks;
use crate::report::overview::problems::{Case, Problem};
use crate::report::overview::queue::Queue;
use crate::report::overview::tombstones::{Group, SHOWN, Tombstone, Tombstones, keeper};
use crate::report::overview::{Cleanups, Overview, tombstones};
use crate::report::{leavers, overview};
use crate::requests::Request;
use crate::undo::window::Window;
use crate::{ledger, requests, words};

/// The overview's lines are cut to this many characters, and its lists to a few lines, so that it fits a screen.
const WIDTH: usize = 120;
const STUCK_SHOWN: usize = 3;

/// Show whether all is well, or one request with its receipt
#[derive(clap::Args)]
pub struct Args {
    /// The request's id
    request: Option<i64>,
    /// List every tombstone instead
    #[arg(long, conflicts_with = "request")]
    tombstones: bool,
    /// List every departure with its dates instead, as CSV
    #[arg(long, conflicts_with_all = ["request", "tombstones"])]
    leavers: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let app = context.migrated().await?;
    match args.request {
        Some(id) => {
            let mut request = app.db.transaction(move |conn| requests::get(conn, id)).await?;
            archives::name_in(&app, id, request.receipt.as_mut()).await?;
            context.report(&request, describe_request)
        }
        None if args.leavers => {
            app.off_thread(ledger::require_caught_up).await?;
            context.report(&app.db.transaction(leavers::all).await?, |all| leavers::csv(all))
        }
        None if args.tombstones => {
            let all = app.db.transaction(|conn| tombstones::oldest(conn, None, i64::MAX)).await?;
            context.report(&all, |all| if all.is_empty() { "There are no tombstones.".to_owned() } else { each(all) })
        }
        None => context.report(&overview::gather(&app).await?, describe),
    }
}

pub fn describe_request(request: &Request) -> String {
    let parties = request.parties().into_iter().map(|(role, name, ids)| (role, format!("{name} ({})", ids.join(", "))));
    let facts =
        parties.chain(request.facts()).map(|(name, value)| format!("{name:<11}{}", text::printable(&value))).join("\n");
    let receipt = request.read_receipt().map(|receipt| text::receipt(&receipt)).unwrap_or_default();
    format!("request    {}\n{facts}\n\n{receipt}", request.id)
}

fn describe(overview: &Overview) -> String {
    let verdict = match overview.problems.len() {
        0 => "All is well.".to_owned(),
        _ => overview.problems.iter().flat_map(problem).join("\n"),
    };
    let policy = match (&overview.policy_drift, overview.unapproved_edits.is_empty()) {
        (Some(_), _) => "fails `offboard check`",
        (None, false) => "fits the schema; edits wait for approval",
        (None, true) => "fits the schema",
    };
    let sections = [
        ("requests", queue(&overview.requests)),
        ("failures", vec![failures(&overview.requests)]),
        ("outbox", outbox(&overview.outbox)),
        ("cleanup", vec![cleanup(&overview.cleanup)]),
        ("policy", vec![policy.to_owned()]),
        ("undo", undoable(&overview.undo_windows)),
        ("blocks", blocks(&overview.blocks)),
        ("tombstones", kept(&overview.tombstones)),
    ];
    let lines = sections.iter().flat_map(|(name, lines)| {
        lines.iter().enumerate().map(move |(at, line)| format!("{:<12}{line}", if at == 0 { name } else { "" }))
    });
    format!("{verdict}\n\n{}", lines.map(|line| clip(&line, WIDTH)).join("\n"))
}

fn problem(problem: &Problem) -> Vec<String> {
    // A few cases have room for their causes.
    let width = if problem.more() == 0 { WIDTH * 2 } else { WIDTH };
    let cases = problem.cases.iter().map(|case| clip(&format!("    {case}"), width));
    let more = (problem.more() > 0).then(|| format!("    and {} more", problem.more()));
    [clip(&format!("! {}", problem.text), WIDTH * 2)].into_iter().chain(cases).chain(more).collect()
}

fn queue(queue: &Queue) -> Vec<String> {
    let states = queue.by_state.iter().filter(|(_, number)| **number > 0);
    let totals = states.map(|(state, number)| format!("{number} {state}")).join(", ");
    let brake = if queue.braked > 0 { "the brake is on" } else { "the brake is off" };
    let totals = format!("{}; {brake}", if totals.is_empty() { "none" } else { &totals });
    let open = queue.open.iter().map(|request| Case::new(request, request.progress()).to_string());
    [totals].into_iter().chain(open).chain(more(queue.open_count(), queue.open.len(), "open")).collect()
}

fn failures(queue: &Queue) -> String {
    match (queue.recently_failed, queue.recently_rejected) {
        (0, 0) => "none in the last 7 days".to_owned(),
        (failed, rejected) => format!("{failed} failed and {rejected} rejected in the last 7 days"),
    }
}

fn outbox(outbox: &Summary) -> Vec<String> {
    let totals = match outbox.depth {
        0 => "empty".to_owned(),
        depth => format!("{depth} waiting; {} stuck", count(outbox.stuck_count, "item")),
    };
    let held = (outbox.held_count > 0).then(|| format!("{} under a legal hold", count(outbox.held_count, "item")));
    let stuck = outbox.stuck.iter().take(STUCK_SHOWN).map(|item| {
        format!("item {}, {} ({}): {}", item.id, item.task, item.target, item.error.as_deref().unwrap_or_default())
    });
    [totals].into_iter().chain(held).chain(stuck).collect()
}

fn cleanup(cleanups: &Cleanups) -> String {
    let last = match &cleanups.last {
        Some(last) => format!("{} at {}", last.outcome, time(last.finished_at)),
        None => "has never run".to_owned(),
    };
    format!("{last}; the next is due {}", cleanups.next_due.map_or("now".to_owned(), |due| format!("at {}", time(due))))
}

fn undoable(windows: &[Window]) -> Vec<String> {
    let line = |window: &Window| format!("request {}: a copy is kept {}", window.request_id, window.end_in_words());
    windows.iter().take(STUCK_SHOWN).map(line).chain(more(windows.len() as u64, STUCK_SHOWN, "requests")).collect()
}

fn blocks(blocks: &Blocks) -> Vec<String> {
    if blocks.count == 0 {
        return vec!["none".to_owned()];
    }
    let lapsing =
        blocks.lapsing.iter().map(|soon| format!("{} of {} from {}", soon.blocks, soon.table, day(Some(soon.first))));
    vec![
        format!(
            "{} kept; {} under a legal hold; {} lapsed and due to be purged",
            blocks.count, blocks.held, blocks.overdue
        ),
        match blocks.lapsing_count() {
            0 => "none lapsing in the next 30 days".to_owned(),
            total => format!("{total} lapsing in the next 30 days: {}", lapsing.format(", ")),
        },
    ]
}

/// Each tombstone if they are few, and otherwise by constraint.
fn kept(tombstones: &Tombstones) -> Vec<String> {
    let (totals, table) = match tombstones.count {
        0 => ("none".to_owned(), String::new()),
        total if total <= SHOWN as u64 => (total.to_string(), each(&tombstones.oldest)),
        total => {
            let row = |group: &Group| {
                vec![
                    group.table_name.clone(),
                    group.count.to_string(),
                    day(group.kept_since),
                    keeper(&group.kept_by).to_owned(),
                ]
            };
            let table =
                text::table(&["table", "rows", "since", "kept by"], tombstones.groups.iter().take(SHOWN).map(row));
            (format!("{total}; `offboard status --tombstones` lists each"), table)
        }
    };
    let rest = more(tombstones.groups.len() as u64, SHOWN, "groups");
    [totals].into_iter().chain(table.lines().map(str::to_owned)).chain(rest).collect()
}

fn each(tombstones: &[Tombstone]) -> String {
    let row = |tombstone: &Tombstone| {
        let row = format!("{} {}", tombstone.table_name, tombstone.key.join(", "));
        vec![row, day(tombstone.kept_since), keeper(&tombstone.kept_by).to_owned()]
    };
    text::table(&["row", "since", "kept by"], tombstones.iter().map(row))
}

fn more(total: u64, shown: usize, what: &str) -> Option<String> {
    (total > shown as u64).then(|| format!("and {} more {what}", total - shown as u64))
}

fn day(at: Option<DateTime<Utc>>) -> String {
    at.map_or(String::new(), |at| at.date_naive().to_string())
}

fn clip(line: &str, width: usize) -> String {
    words::clip(&text::printable(line), width)
}
