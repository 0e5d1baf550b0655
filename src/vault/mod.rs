//! The operator's access to blocked data. Every read and restore is in the audit log.

mod adopt;
pub mod census;
pub mod convert;
pub mod cover;
pub mod holds;
pub mod inspection;
pub mod large_objects;
pub mod list;
pub mod pack;
pub mod pieces;
pub mod purge;
pub mod read;
pub mod restore;
pub mod rows;
mod search;
mod secret_keys;
pub mod wire;

use std::fmt;
use std::sync::Arc;

pub use adopt::adopt_declared_files;
use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::catalog::Catalog;
use crate::db::query;
use crate::declined::{Absent, Refused};
use crate::plan::{self, Plan, Shape, Stored};
use crate::policy::Policy;
use crate::seal::Seal;
use crate::words::time;
use crate::{spelling, text_file};

const COLUMNS: &str = "id, object_table, object_key, tenants, size AS rows, needed, awaits_object, blocked_at, expires_at, \
                       id IN (SELECT id FROM offboard.held_blocks) AS is_held";

/// What can be said of a block without reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Block {
    pub id: i64,
    pub object_table: String,
    pub object_key: String,
    pub tenants: Vec<String>,
    pub rows: u64,
    /// Kept only because other blocks need it.
    pub needed: bool,
    /// Its object is held and still visible, so only the history is in it.
    pub awaits_object: bool,
    pub blocked_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    pub is_held: bool,
}

impl Block {
    /// How the audit log and messages name it.
    pub fn subject(&self) -> String {
        format!("block {} {}", self.object_table, self.object_key)
    }
}

/// How an operator names a block.
pub struct Name {
    pub table: String,
    pub key: String,
    /// Chooses among the blocks of objects that had the same key.
    pub id: Option<i64>,
}

impl Name {
    /// PostgreSQL spells a UUID in lower case, and people paste it in either.
    fn keys(&self) -> Vec<String> {
        self.key.parse::<uuid::Uuid>().iter().map(ToString::to_string).chain([self.key.clone()]).collect()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{} {}`", self.table, self.key)?;
        self.id.map_or(Ok(()), |id| write!(out, " with the number {id}"))
    }
}

/// Who asks for which block, and why.
pub struct Access {
    pub block: Name,
    pub actor: String,
    pub reason: String,
}

/// As much of the plan as there is. A court's request cannot wait for the policy to be mended.
pub fn draft_plan(conn: &mut PgConnection, app: &App) -> Result<Option<Plan>> {
    let policy = text_file::read(&app.settings.policy).ok().and_then(|source| Policy::read(&source).0);
    let Some(policy) = policy else { return Ok(None) };
    Ok(plan::draft(&policy, &Catalog::load_for(conn, &policy, app.settings.worker.lock_timeout)?).0)
}

/// Runs `work` in a transaction, with the draft plan.
async fn with_draft<T: Send + 'static>(
    app: &App,
    work: impl FnOnce(&mut PgConnection, Option<&Plan>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = app.clone();
    app.db.transaction(move |conn| draft_plan(conn, &shared).and_then(|plan| work(conn, plan.as_ref()))).await
}

/// The key, once all that it opens has been sealed with it.
pub async fn unlock(app: &App) -> Result<Arc<Seal>> {
    convert::finish(app).await?;
    app.off_thread(App::seal).await
}

/// Refuses a name that is no table today, and that no table with blocked rows ever had.
pub fn require_table(conn: &mut PgConnection, plan: Option<&Plan>, table: &str) -> Result<()> {
    let stored: Vec<String> =
        query("SELECT table_name FROM offboard.shapes UNION SELECT table_name FROM offboard.table_names")
            .column(conn)?;
    let today = plan.iter().flat_map(|plan| &plan.tables).flat_map(|table| &table.names);
    let known: Vec<&str> = today.chain(&stored).map(String::as_str).collect();
    ensure!(
        known.contains(&table) || known.is_empty(),
        Absent(format!(
            "there is no table `{table}`; {}",
            spelling::suggest(table, known, "`offboard blocks list` shows each block's table")
        ))
    );
    Ok(())
}

/// The names under which `table` may have blocks: today's and former ones.
pub fn names_of(plan: Option<&Plan>, table: &str) -> Vec<String> {
    plan.and_then(|plan| plan.table(table)).map_or(vec![table.to_owned()], |table| table.names.clone())
}

/// Refuses a name that several blocks have.
pub fn find(conn: &mut PgConnection, plan: Option<&Plan>, name: &Name) -> Result<Option<Block>> {
    let Name { table, key, id } = name;
    let sql = format!(
        "SELECT {COLUMNS} FROM offboard.blocks WHERE object_table = ANY ($1) AND object_key = ANY ($2) \
         AND ($3 IS NULL OR id = $3) ORDER BY id"
    );
    let mut blocks: Vec<Block> = query(sql).texts(&names_of(plan, table)).texts(&name.keys()).int(*id).rows(conn)?;
    let choice = |block: &Block| {
        format!("--block {} (tenant {}, blocked {})", block.id, block.tenants.join(", "), time(block.blocked_at))
    };
    ensure!(
        blocks.len() < 2,
        Refused(format!(
            "`{table} {key}` names {} blocks, since the key was used again; choose one with {}",
            blocks.len(),
            blocks.iter().map(choice).join(" or ")
        ))
    );
    Ok(blocks.pop())
}

pub fn get(conn: &mut PgConnection, plan: Option<&Plan>, name: &Name) -> Result<Block> {
    if let Some(block) = find(conn, plan, name)? {
        return Ok(block);
    }
    require_table(conn, plan, &name.table)?;
    bail!(
        "there is no block {name}: it never was, or has been purged or restored; `offboard blocks list` shows those that are"
    )
}

/// The blocks that `block` needs, at any depth. Without `other_objects`, only those kept for that purpose.
fn needed_by(conn: &mut PgConnection, block: &Block, other_objects: bool) -> Result<Vec<Block>> {
    let sql = include_str!("needed_by.sql")
        .replace("{columns}", COLUMNS)
        .replace("{wanted}", if other_objects { "true" } else { "b.needed" });
    query(sql).int(block.id).rows(conn)
}

/// The shapes of the rows in `blocks`, or with `None` of all blocked rows.
pub fn shapes<'a>(conn: &mut PgConnection, plan: Option<&'a Plan>, blocks: Option<&[i64]>) -> Result<Vec<Stored<'a>>> {
    let used = blocks.map_or("true", |_| "id IN (SELECT unnest(shapes) FROM offboard.vault WHERE block_id = ANY ($1))");
    let select =
        format!("SELECT json_build_array(id, table_name, shape) FROM offboard.shapes WHERE {used} ORDER BY id");
    let rows: Vec<(i64, String, Shape)> = query(select).ints(blocks.unwrap_or_default()).column(conn)?;
    Ok(rows.into_iter().map(|(id, name, shape)| Stored::new(plan, id, name, shape)).collect())
}

fn ids(blocks: &[Block]) -> Vec<i64> {
    blocks.iter().map(|block| block.id).collect()
}
