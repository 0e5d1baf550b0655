//! Files, containers, hooks and the export, on a local folder.

mod containers;
mod crashes;
mod export;
mod files;
mod gcs;
mod hooks;
pub mod receiver;
mod restore;
mod settings;
