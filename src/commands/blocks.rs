use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use chrono::NaiveDate;
use diesel::PgConnection;
use itertools::Itertools;

use super::context::{Context, actor, reason};
use super::text::{self, count};
use crate::app::App;
use crate::jobs::blocks::list::{self, Filter, Listing};
use crate::jobs::blocks::read::{self, Access, Contents, Row};
use crate::jobs::blocks::restore::{self, Adjustments, Restored};
use crate::jobs::blocks::{Block, draft_plan};
use crate::jobs::export::{self, Exported};
use crate::jobs::{outbox, views};
use crate::plan::Plan;

/// Find, read and restore blocked data
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show which blocks there are, but not what they hold
    List(Search),
    /// Print a block's rows, the rows they need, their signers and their files' names
    Show(Subject),
    /// Write the same to a zip archive, with the files
    Export {
        #[command(flatten)]
        subject: Subject,
        /// The archive to create
        #[arg(long, value_name = "FILE")]
        to: PathBuf,
    },
    /// Give the object to a live tenant, with its history
    Restore {
        #[command(flatten)]
        subject: Subject,
        /// The tenant's id
        #[arg(long, value_name = "TENANT", allow_negative_numbers = true)]
        to: String,
        /// Another value for a column, in every restored row of its table
        #[arg(long, value_name = "[TABLE.]COLUMN=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
        /// A stored column's name today, or nothing if it was dropped
        #[arg(long, value_name = "[TABLE.]OLD=NEW", value_parser = pair)]
        renamed: Vec<(String, String)>,
    },
}

#[derive(clap::Args)]
struct Search {
    /// Only blocks with this tenant's rows
    #[arg(long, allow_negative_numbers = true)]
    tenant: Option<String>,
    /// Only blocks of this table's objects
    #[arg(long)]
    table: Option<String>,
    /// Only blocks that expire on or after this day, as 2030-01-31 (UTC)
    #[arg(long, value_name = "DATE")]
    expires_from: Option<NaiveDate>,
    /// Only blocks that expire before this day
    #[arg(long, value_name = "DATE")]
    expires_before: Option<NaiveDate>,
    /// Only blocks with a row that has this value, in any letter case
    #[arg(long = "match", value_name = "[TABLE.]COLUMN=VALUE", value_parser = pair)]
    matches: Vec<(String, String)>,
    /// How many to list at most
    #[arg(long, default_value_t = 1000)]
    limit: u32,
}

#[derive(clap::Args)]
struct Subject {
    /// The block's table
    table: String,
    /// The block's key
    #[arg(allow_negative_numbers = true)]
    key: String,
    /// Why, for the audit log
    #[arg(long, value_parser = reason)]
    reason: String,
}

impl Subject {
    fn access<'a>(&'a self, actor: &'a str) -> Access<'a> {
        Access { table: &self.table, key: &self.key, actor, reason: &self.reason }
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let app: App = context.migrated().await?;
    match args.action {
        Action::List(search) => context.report(&find(&app, search).await?, describe_listing),
        Action::Show(subject) => context.report(&contents(&app, subject, "block.shown").await?, describe_contents),
        Action::Export { subject, to } => {
            let (contents, path): (Contents, PathBuf) = (contents(&app, subject, "block.exported").await?, to.clone());
            let exported: Exported =
                tokio::task::spawn_blocking(move || export::to_file(&path, |out| contents.export(&app.stores, out)))
                    .await??;
            context.report(&exported, |exported| {
                format!(
                    "Wrote {} and {} to {}.",
                    count(exported.rows, "row"),
                    count(exported.files, "file"),
                    to.display()
                )
            })
        }
        Action::Restore { subject, to, set, renamed } => {
            let (restored, is_whole): (Restored, bool) =
                give_back(&app, subject, to, Adjustments { set, renamed }).await?;
            context.verdict(is_whole, &restored, |restored| describe_restored(restored, is_whole))
        }
    }
}

async fn find(app: &App, search: Search) -> Result<Listing> {
    let Search { tenant, table, expires_from, expires_before, matches, limit } = search;
    let filter: Filter = Filter { tenant, table, expires_from, expires_before, matches, limit };
    with_draft(app, move |conn, plan| list::list(conn, plan, &filter, &actor())).await
}

async fn contents(app: &App, subject: Subject, action: &'static str) -> Result<Contents> {
    with_draft(app, move |conn, plan| read::read(conn, plan, &subject.access(&actor()), action)).await
}

async fn with_draft<T: Send + 'static>(
    app: &App,
    work: impl FnOnce(&mut PgConnection, Option<&Plan>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared: App = app.clone();
    app.db.transaction(move |conn| draft_plan(conn, &shared).and_then(|plan| work(conn, plan.as_ref()))).await
}

/// Also says whether the files are back too.
async fn give_back(app: &App, subject: Subject, to: String, adjustments: Adjustments) -> Result<(Restored, bool)> {
    let plan: Arc<Plan> = app.plan().await?;
    let (shared, for_rows): (App, Arc<Plan>) = (app.clone(), plan.clone());
    let restore = move |conn: &mut PgConnection| {
        restore::restore(conn, &for_rows, &shared.stores, &subject.access(&actor()), &to, &adjustments)
    };
    let restored: Restored = app.exclusively(restore).await.context("nothing was restored")?;
    let is_whole: bool = restored.files == 0
        || outbox::work(app).await.context("the rows are back, and the daemon will put their files back")?.failed == 0;
    views::refresh_stale(app, &plan).await.context("the rows are back, and the next cleanup will refresh the views")?;
    Ok((restored, is_whole))
}

fn describe_listing(listing: &Listing) -> String {
    let row = |block: &Block| {
        let notes: String = [(block.is_held, "legal hold"), (block.needed, "needed by others")]
            .iter()
            .filter(|(is, _)| *is)
            .map(|(_, note)| note)
            .join(", ");
        vec![
            block.object_table.clone(),
            block.object_key.clone(),
            block.rows.to_string(),
            text::time(block.expires_at),
            block.tenants.join(", "),
            notes,
        ]
    };
    let table: String =
        text::table(&["table", "key", "rows", "expires", "tenants", ""], listing.blocks.iter().map(row));
    match listing.total {
        0 => "No block matches.".to_owned(),
        total if total > listing.blocks.len() as u64 => {
            format!("{table}\n\nThe first {} of {total}; --limit shows more.", listing.blocks.len())
        }
        _ => table,
    }
}

fn describe_contents(contents: &Contents) -> String {
    let block: &Block = &contents.block;
    let head: String = format!(
        "{}, blocked {}, expires {}",
        block.subject(),
        text::time(block.blocked_at),
        text::time(block.expires_at)
    );
    let record = |title: String, row: &Row| {
        let width: usize = row.keys().map(|name| name.chars().count()).max().unwrap_or_default();
        let lines = row.iter().map(|(name, value)| format!("  {name:<width$}  {}", value.as_str().unwrap_or("NULL")));
        [title].into_iter().chain(lines).map(|line| text::printable(&line)).join("\n")
    };
    let rows = contents.tables.iter().flat_map(|(table, rows)| rows.iter().map(|row| record(table.clone(), row)));
    let signers = contents
        .signers
        .iter()
        .flat_map(|(table, rows)| rows.iter().map(move |row| record(format!("signer, in {table}"), row)));
    let files: String = contents
        .files
        .iter()
        .map(|file| text::printable(&format!("file {} in store {}", file.key, file.store)))
        .join("\n");
    [text::printable(&head)].into_iter().chain(rows).chain(signers).chain([files]).join("\n\n")
}

fn describe_restored(restored: &Restored, is_whole: bool) -> String {
    let (rows, files): (String, String) = (count(restored.rows, "row"), count(restored.files as u64, "file"));
    let mut lines: Vec<String> =
        vec![format!("Restored {} to tenant {}: {rows} and {files}.", restored.blocks[0].subject(), restored.to)];
    lines.extend(restored.blocks[1..].iter().map(|block| format!("With it came {}, which it needs.", block.subject())));
    lines.extend(restored.dropped_columns.iter().map(|column| format!("Left out {column}, which has been dropped.")));
    lines.extend(
        (!is_whole).then(|| "Some file work failed and will be retried; `offboard outbox list` shows it.".to_owned()),
    );
    text::printable_lines(&lines.join("\n"))
}
