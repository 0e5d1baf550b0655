//! Takes a tenant out of a multi-tenant PostgreSQL database. `docs/architecture.md` is the map.

pub mod app;
pub mod catalog;
pub mod cluster;
pub mod commands;
pub mod daemon;
pub mod db;
pub mod demo;
pub mod diagnostic;
pub mod draft;
pub mod duration;
pub mod hooks;
pub mod http;
pub mod jobs;
pub mod logging;
pub mod plan;
pub mod policy;
pub mod settings;
pub mod spelling;
pub mod sql;
pub mod stores;
pub mod text_file;
pub mod words;
