//! Files, containers, hooks and the export, on a local folder.

mod containers;
mod crashes;
mod export;
mod files;
mod hooks;
mod receiver;
mod settings;
