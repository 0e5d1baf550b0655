//! The tests that need only PostgreSQL: `make test`. One module a topic.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod blocks;
mod certificate;
mod chunks;
mod cleanup;
mod cluster;
mod console;
mod daemon;
mod demo;
mod deploy;
mod disabling;
mod doubts;
mod encodings;
mod errors;
mod faults;
mod gcs;
mod half_done;
mod holds;
mod installing;
mod keys;
mod ledger;
mod manual;
mod model;
mod monitoring;
mod outside;
mod pauses;
mod person;
mod plain_delete;
mod policy;
mod request_command;
mod requests;
mod retention;
mod seal;
mod sealed;
mod shapes;
mod status;
mod stored;
mod story;
mod story_variants;
mod successor;
mod traces;
mod undo;
