//! The work itself. Commands, the HTTP API and the daemon only call into here.

pub mod approval;
pub mod audit;
pub mod blocks;
pub mod certificate;
pub mod check;
pub mod cleanup;
pub mod departed;
pub mod directory;
pub mod disabling;
pub mod executor;
pub mod export;
pub mod files;
pub mod forecast;
pub mod holds;
pub mod keys;
pub mod outbox;
pub mod overview;
mod passes;
pub mod receipt;
pub mod replicas;
pub mod requests;
pub mod split;
pub mod stopped;
pub mod tenants;
pub mod verify;
pub mod views;
