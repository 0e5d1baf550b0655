//! The one way in which rows are moved, blocked, deleted and anonymised.
//!
//! ```text
//! decide ─→ schedule ─→ manifest ─→ chunk, chunk, … ─→ done
//!   ↑                                  │
//!   └──────── entries ←─── spared rows ┘
//! ```
//!
//! [`decide`] gives each row its fate, on one snapshot and without locks. [`schedule`] orders the units and cuts them
//! into chunks, and [`manifest`] stores those. A [`chunk`] locks its rows, spares any that are no longer as they were
//! decided, and has [`apply`] write the rest. [`turn`] drives all this for a [`Client`]: a request, the cleanup or
//! a command.

mod apply;
mod chunk;
pub mod decide;
pub mod entries;
pub mod job;
pub mod manifest;
pub mod receipt;
pub mod rehearsal;
mod schedule;
pub mod script;
pub mod statement;
pub mod turn;
mod undone;
pub mod values;
pub mod views;

use serde::{Deserialize, Serialize};
use strum::Display;
pub use turn::{Applied, Client, End, Order};

/// What happens to a row. Mirrors the type `offboard.fate`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Move,
    Block,
    Delete,
    Anonymise,
    /// Anonymised earlier.
    Tombstone,
    /// Would go, but a remaining row refers to it.
    Held,
    /// Stays, and is listed so that its sessions are found or its entry is kept.
    Kept,
}

impl Fate {
    /// The fates of rows that leave their table.
    pub const GOING: [Fate; 2] = [Fate::Block, Fate::Delete];
    pub const LOSING_FILES: [Fate; 3] = [Fate::Block, Fate::Delete, Fate::Anonymise];
    pub const APPLIED: [Fate; 4] = [Fate::Move, Fate::Block, Fate::Delete, Fate::Anonymise];

    /// As a receipt has it.
    pub fn in_words(self) -> &'static str {
        match self {
            Fate::Move => "moved",
            Fate::Block => "blocked",
            Fate::Delete => "deleted",
            Fate::Anonymise | Fate::Tombstone => "anonymised",
            Fate::Held => "held",
            Fate::Kept => "kept",
        }
    }
}

/// Where deciding starts from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// The staff's sessions, and nothing else.
    Cut,
    /// All of a live tenant.
    Split,
    /// All that is new of departed tenants.
    Repeat,
    /// The tombstones together with what is left around them. It blocks nothing.
    Sweep,
}

impl Goal {
    /// Whether it moves and anonymises.
    pub fn is_whole(self) -> bool {
        matches!(self, Goal::Split | Goal::Repeat)
    }
}
