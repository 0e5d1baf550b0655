use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use chrono::NaiveDate;
use itertools::Itertools;

use super::context::{Context, actor, reason};
use super::export;
use super::text::{self, count};
use crate::daemon::tasks;
use crate::split::views;
use crate::vault::inspection::{self, Faults, Findings, Kind};
use crate::vault::list::{Filter, Listing};
use crate::vault::read::{Contents, Row};
use crate::vault::restore::Restored;
use crate::vault::restore::adjustments::Adjustments;
use crate::vault::{Access, Block, Name, list, read, restore};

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
        /// Go on although no row would name some of its files, which a cleanup may then delete
        #[arg(long)]
        allow_unnamed_files: bool,
    },
    /// Read the whole vault against its records; exit 1 if anything is damaged, lost, altered or an orphan
    Check {
        /// Give up on the files whose copies are lost, for this reason
        #[arg(long, value_name = "REASON", value_parser = reason)]
        write_off: Option<String>,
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
    #[arg(long, value_name = "DATE", value_parser = super::when::date)]
    expires_from: Option<NaiveDate>,
    /// Only blocks that expire before this day
    #[arg(long, value_name = "DATE", value_parser = super::when::date)]
    expires_before: Option<NaiveDate>,
    /// Only blocks with a row that has this value, in any letter case and with any space around it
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
    /// Which block, by its number in `blocks list`, if several have that table and key
    #[arg(long, value_name = "NUMBER")]
    block: Option<i64>,
    /// Why, for the audit log
    #[arg(long, value_parser = reason)]
    reason: String,
}

impl Subject {
    fn access(self) -> Access {
        Access { block: Name { table: self.table, key: self.key, id: self.block }, actor: actor(), reason: self.reason }
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let touches_files = matches!(args.action, Action::Export { .. } | Action::Restore { .. });
    let app = if touches_files { context.held().await? } else { context.migrated().await? };
    match args.action {
        Action::List(Search { tenant, table, expires_from, expires_before, matches, limit }) => {
            let filter = Filter { tenant, table, expires_from, expires_before, matches, limit };
            context.report(&list::list(&app, filter, actor()).await?, describe_listing)
        }
        Action::Show(subject) => {
            let contents = read::show(&app, subject.access()).await?;
            context.verdict(has_its_signers(&contents), &contents, describe_contents)
        }
        Action::Export { subject, to } => {
            let (contents, exported) = crate::export::block(&app, subject.access(), to.clone()).await?;
            context.verdict(has_its_signers(&contents), &exported, |exported| export::describe(exported, &to))
        }
        Action::Restore { subject, to, set, renamed, allow_unnamed_files } => {
            let adjustments = Adjustments { set, renamed, allows_unnamed_files: allow_unnamed_files };
            let access = subject.access();
            let restored = restore::restore(&app, access, to, adjustments, tasks::drain, views::mark_stale).await?;
            let refreshed = async { views::refresh_stale(&app, &app.plan().await?).await }.await;
            refreshed.context("the rows are back, and the next cleanup will refresh the views")?;
            context.verdict(restored.files_are_back, &restored, describe_restored)
        }
        Action::Check { write_off } => {
            app.off_thread(crate::ledger::require_caught_up).await?;
            let findings = inspection::in_full(&app, write_off.map(|reason| (actor(), reason))).await?;
            context.verdict(findings.is_empty(), &findings, describe_findings)
        }
    }
}

/// Warns if it has not.
fn has_its_signers(contents: &Contents) -> bool {
    for table in &contents.signers_left_out {
        eprintln!(
            "warning: the signers in {} may be left out, since the policy cannot say what their signature is; \
             run `offboard check`, mend the policy, and repeat this",
            text::printable(table)
        );
    }
    contents.signers_left_out.is_empty()
}

fn describe_listing(listing: &Listing) -> String {
    let row = |block: &Block| {
        let notes = [
            (block.is_held, "legal hold"),
            (block.needed, "needed by others"),
            (block.awaits_object, "object still visible"),
        ]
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
            block.id.to_string(),
            notes,
        ]
    };
    let table =
        text::table(&["table", "key", "rows", "expires", "tenants", "number", ""], listing.blocks.iter().map(row));
    match listing.total {
        0 => "No block matches.".to_owned(),
        total if total > listing.blocks.len() as u64 => {
            format!("{table}\n\nThe first {} of {total}; --limit shows more.", listing.blocks.len())
        }
        _ => table,
    }
}

fn describe_contents(contents: &Contents) -> String {
    let block = &contents.block;
    let head = format!(
        "{}, blocked {}, expires {}",
        block.subject(),
        text::time(block.blocked_at),
        text::time(block.expires_at)
    );
    let record = |title: String, row: &Row| {
        let width = row.keys().map(|name| name.chars().count()).max().unwrap_or_default();
        let lines = row.iter().map(|(name, value)| format!("  {name:<width$}  {}", value.as_str().unwrap_or("NULL")));
        [title].into_iter().chain(lines).map(|line| text::printable(&line)).join("\n")
    };
    let rows = contents.tables.iter().flat_map(|(table, rows)| rows.iter().map(|row| record(table.clone(), row)));
    let signers = contents
        .signers
        .iter()
        .flat_map(|(table, rows)| rows.iter().map(move |row| record(format!("signer, in {table}"), row)));
    let files = contents.files.iter().map(|shown| format!("file {} in store {}", shown.key, shown.file.store));
    let objects =
        contents.large_objects.iter().map(|it| format!("large object {}, {}", it.oid, count(it.bytes, "byte")));
    let files = files.chain(objects).map(|line| text::printable(&line)).join("\n");
    [text::printable(&head)].into_iter().chain(rows).chain(signers).chain([files]).join("\n\n")
}

fn describe_restored(restored: &Restored) -> String {
    let (rows, files) = (count(restored.rows, "row"), count(restored.files as u64, "file"));
    let mut lines =
        vec![format!("Restored {} to tenant {}: {rows} and {files}.", restored.blocks[0].subject(), restored.to)];
    for block in &restored.blocks[1..] {
        let whose = match restored.stay_with_departed.iter().find(|staying| staying.block == block.id) {
            Some(staying) => {
                format!("It is visible under the departed tenant {}, since {}", block.tenants.join(", "), staying.why)
            }
            None => format!("It is now tenant {}'s", restored.to),
        };
        lines.push(format!("With it came {}, which it needs. {whose}.", block.subject()));
    }
    lines.extend(restored.dropped_columns.iter().map(|column| format!("Left out {column}, which has been dropped.")));
    if restored.unnamed_files > 0 {
        let files = count(restored.unnamed_files as u64, "file");
        lines.push(format!(
            "No row names {files} now; the next cleanup deletes such files from a departed tenant's containers."
        ));
    }
    lines.extend(
        (!restored.files_are_back)
            .then(|| "Some file work failed and will be retried; `offboard outbox list` shows it.".to_owned()),
    );
    text::printable_lines(&lines.join("\n"))
}

fn describe_findings(findings: &Findings) -> String {
    let describe = |(kind, faults): (&Kind, &Faults)| {
        let remedy = match kind {
            Kind::Damaged => "copy the block's rows in offboard's tables back from a backup",
            Kind::Lost => "put each back from the store's backup, or give up on it with --write-off REASON",
            Kind::Altered => "put each back from the store's backup, or delete it and write it off",
            Kind::Orphan => {
                "after a restored backup, run `offboard replay` and leave them until its requests are done; then move each out of its folder, or delete it if that is offboard-undo/"
            }
        };
        let lines = faults.first.iter().map(|fault| match fault.block.filter(|_| *kind != Kind::Damaged) {
            Some(block) => format!("\n  {}, of block number {block}", text::printable(&fault.what)),
            None => format!("\n  {}", text::printable(&fault.what)),
        });
        format!("{kind} ({}): {remedy}{}", faults.count, lines.format(""))
    };
    if findings.is_empty() {
        "The vault is as its records say.".to_owned()
    } else {
        findings.iter().map(describe).join("\n\n")
    }
}
