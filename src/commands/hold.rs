use std::process::ExitCode;

use anyhow::Result;

use super::context::{Context, actor, reason};
use super::text::{self, count};
use crate::app::App;
use crate::ledger;
use crate::vault::holds::{Hold, Order, Target};
use crate::vault::{Name, holds};

const UNCHECKED: &str = " The policy names no tenant table, so the id was not checked: the hold counts only if it is spelt as \
                         PostgreSQL prints it.";

/// Keep a block, or all of a tenant's data, from being destroyed
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a legal hold
    Add(Subject),
    /// Lift a legal hold
    Lift {
        #[command(flatten)]
        subject: Subject,
        /// Which one, if there are several
        #[arg(long)]
        id: Option<i64>,
    },
    /// Show the holds in force
    List,
}

#[derive(clap::Args)]
struct Subject {
    /// The block's table
    #[arg(requires = "key", required_unless_present = "tenant")]
    table: Option<String>,
    /// The block's key
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,
    /// Which block, by its number in `blocks list`, if several have that table and key
    #[arg(long, value_name = "NUMBER", conflicts_with = "tenant")]
    block: Option<i64>,
    /// A tenant's id, instead of a block
    #[arg(long, conflicts_with = "table", allow_negative_numbers = true)]
    tenant: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_parser = reason)]
    reason: String,
}

impl Subject {
    fn order(self) -> Order {
        let target = match self.tenant {
            Some(id) => Target::Tenant(id),
            None => Target::Block(Name {
                table: self.table.unwrap_or_default(),
                key: self.key.unwrap_or_default(),
                id: self.block,
            }),
        };
        Order { target, actor: actor(), reason: self.reason }
    }
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let app = context.migrated().await?;
    match args.action {
        Action::Add(subject) => {
            let added = holds::add(&app, subject.order()).await?;
            context.verdict(added.too_late_for == 0, &added, |added| {
                let note = match added.too_late_for {
                    0 if added.is_unchecked => UNCHECKED.to_owned(),
                    0 => String::new(),
                    blocks => format!(" It came too late for {}, purged while it waited.", count(blocks, "block")),
                };
                text::printable(&format!("Hold {} is in force on {}.{note}", added.hold.id, added.hold.subject()))
            })
        }
        Action::Lift { subject, id } => context.report(&holds::lift(&app, subject.order(), id).await?, |hold| {
            text::printable(&format!("Hold {} on {} is lifted.", hold.id, hold.subject()))
        }),
        Action::List => context.report(&in_force(&app).await?, |holds| {
            let row = |hold: &Hold| {
                vec![
                    hold.id.to_string(),
                    hold.subject(),
                    text::time(hold.added_at),
                    hold.added_by.clone(),
                    hold.reason.clone(),
                ]
            };
            if holds.is_empty() {
                "No hold is in force.".to_owned()
            } else {
                text::table(&["hold", "on", "since", "by", "why"], holds.iter().map(row))
            }
        }),
    }
}

async fn in_force(app: &App) -> Result<Vec<Hold>> {
    app.off_thread(ledger::require_caught_up).await?;
    app.db.transaction(holds::in_force).await
}
