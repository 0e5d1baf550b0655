//! What is left to do outside the tables: files, hooks and exports.

use anyhow::{Result, bail};
use diesel::PgConnection;
use serde::Serialize;
use serde_json::Value;

use crate::app::App;
use crate::diagnostic::Diagnostic;
use crate::plan::{Plan, Table};
use crate::policy::Policy;
use crate::settings::Settings;

#[derive(Debug, Default, Serialize)]
pub struct Worked {
    pub failed: u64,
}

pub struct Remains {
    pub store: String,
    pub count: u64,
    pub reason: Option<String>,
}

pub fn queue_before_split(_: &mut PgConnection, _: &Plan, _: &Settings, _: i64, _: &str) -> Result<()> {
    Ok(())
}

pub fn queue_after_hooks(_: &mut PgConnection, _: &Plan, _: i64, _: &str) -> Result<()> {
    Ok(())
}

pub fn queue_files(_: &mut PgConnection, _: &Plan, _: &Settings, _: Option<i64>) -> Result<()> {
    bail!("files are not supported yet")
}

pub fn queue_containers(_: &mut PgConnection, _: &Plan, _: Option<i64>, _: &[String]) -> Result<()> {
    Ok(())
}

pub fn release_blocks(_: &mut PgConnection) -> Result<()> {
    Ok(())
}

pub fn outstanding(_: &mut PgConnection, _: i64) -> Result<i64> {
    Ok(0)
}

pub fn last_error(_: &mut PgConnection, _: i64) -> Result<Option<String>> {
    Ok(None)
}

pub fn forecast(_: &mut PgConnection, _: &Plan, _: &dyn Fn(&Table) -> String) -> Result<Value> {
    Ok(Value::Null)
}

pub fn check(_: &Settings, _: &Policy) -> Vec<Diagnostic> {
    Vec::new()
}

pub async fn probe(_: &App, _: &Policy) -> Vec<Diagnostic> {
    Vec::new()
}

pub async fn nightly(_: &App) -> Result<()> {
    Ok(())
}

pub async fn work(_: &App) -> Result<Worked> {
    Ok(Worked::default())
}

pub async fn remaining(_: &App, _: &Plan, _: &str) -> Result<Vec<Remains>> {
    Ok(Vec::new())
}
