//! The tests that need only PostgreSQL: `make test`. One module a topic.

#[path = "../support/mod.rs"]
mod support;

mod cleanup;
mod cluster;
mod daemon;
mod demo;
mod deploy;
mod outside;
mod plain_delete;
mod policy;
mod requests;
mod story;
mod story_variants;
