//! Files, containers, hooks and the export, on a local folder.

mod added;
mod approval;
mod archive;
mod containers;
mod crashes;
mod declared;
mod export;
mod files;
pub mod hooks;
mod late;
mod leases;
mod mentions;
mod neighbours;
mod outlasting;
pub mod receiver;
mod restore;
mod settings;
mod spellings;
mod upgrade;
