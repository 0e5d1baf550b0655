//! The shapes that real schemas have, each as a small schema of its own.

mod accounts;
mod anonymising;
mod blocks;
mod chains;
mod cycles;
mod keys;
mod late;
mod links;
mod moves;
mod parts;
mod plan;
mod renames;
mod retained;
mod shape;
mod statements;
mod tenant_columns;
mod triggers;
mod verify;

pub use shape::{assert_cleanup_is_idle, split_as_planned};
