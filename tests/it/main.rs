//! The tests that need only PostgreSQL: `make test`. One module a topic.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod outside;
