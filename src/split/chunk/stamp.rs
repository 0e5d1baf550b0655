//! Tells cheaply that the schema is still the plan's. Reading all of it would cost as much as a chunk.

use anyhow::Result;
use diesel::PgConnection;

use crate::db::query;
use crate::plan::Plan;

/// A sum over the versions of the catalog's rows, from a moment at which the plan fitted.
#[derive(Clone)]
pub struct Stamp(String);

impl Stamp {
    pub fn take(conn: &mut PgConnection, plan: &Plan) -> Result<Stamp> {
        let stamp = Stamp(query(include_str!("stamp.sql")).value(conn)?);
        plan.catalog.require_current(conn).map(|()| stamp)
    }

    /// A chunk asks before it commits: its locks keep later migrations out, but one may have added a column or a
    /// cascade before it took them.
    pub fn require_current(&self, conn: &mut PgConnection, plan: &Plan) -> Result<()> {
        let is_same = query(include_str!("stamp.sql")).value::<String>(conn)? == self.0;
        if is_same { Ok(()) } else { plan.catalog.require_current(conn) }
    }
}
