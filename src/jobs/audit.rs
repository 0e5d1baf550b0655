//! The append-only log of who did what, when and why. It never holds a row's contents.

use anyhow::Result;
use diesel::prelude::*;
use serde_json::Value;

use crate::db::schema::audit_log;

/// The actor of what the daemon and the cleanup do by themselves.
pub const OFFBOARD: &str = "offboard";

#[derive(Insertable, Default)]
#[diesel(table_name = audit_log)]
pub struct Entry<'a> {
    pub actor: &'a str,
    /// As `noun.verb`: "request.approved".
    pub action: &'a str,
    /// As "request 7", "tenant 9f2c…" or "block pets 12".
    pub subject: &'a str,
    pub reason: Option<&'a str>,
    pub detail: Option<Value>,
}

pub fn record(conn: &mut PgConnection, entry: Entry) -> Result<()> {
    diesel::insert_into(audit_log::table).values(entry).execute(conn)?;
    Ok(())
}
