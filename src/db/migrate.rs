//! Creates and upgrades the `offboard` schema, and checks that it is the one this binary knows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use diesel::connection::SimpleConnection;
use diesel::migration::{Migration, MigrationSource};
use diesel::pg::Pg;
use diesel::{Connection, PgConnection};
use diesel_migrations::{EmbeddedMigrations, embed_migrations};
use serde::Deserialize;

use super::{locks, query};
use crate::sql::ident;

const MIGRATIONS: EmbeddedMigrations = embed_migrations!();
/// diesel's harness would look for this on the `search_path`, which must stay the application's for its event triggers.
const CREATE_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS offboard.__diesel_schema_migrations (\
    version varchar(50) PRIMARY KEY, run_on timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP)";

/// Applies the missing migrations, and returns their versions.
pub fn run(conn: &mut PgConnection) -> Result<Vec<String>> {
    conn.transaction(|conn| {
        locks::migrate(conn)?;
        // IF NOT EXISTS would ask for CREATE on the database even when the schema is there.
        if !query("SELECT to_regnamespace('offboard') IS NOT NULL").value::<bool>(conn)? {
            conn.batch_execute("CREATE SCHEMA offboard").context(
                "cannot create the schema offboard; have an owner run CREATE SCHEMA offboard AUTHORIZATION <this role>",
            )?;
            // It may have joined the path just now.
            conn.batch_execute(include_str!("session.sql"))?;
        }
        let applied = applied(conn)?;
        refuse_newer(&applied)?;
        if applied.is_empty() {
            conn.batch_execute(CREATE_VERSIONS)?;
        }
        let (mut versions, mut granted) = (Vec::new(), BTreeSet::new());
        for (version, migration) in known().into_iter().filter(|(version, _)| !applied.contains(version)) {
            // Before each, since it may update a table that the last one made.
            granted.extend(take_back(conn)?.granted);
            migration.run(conn).map_err(|error| anyhow!(error))?;
            query("INSERT INTO offboard.__diesel_schema_migrations (version) VALUES ($1)")
                .text(&*version)
                .execute(conn)?;
            versions.push(version);
        }
        // Only now is all there that the grant names.
        granted.iter().try_for_each(|role| let_queue(conn, role))?;
        mend(conn)?;
        Ok(versions)
    })
}

/// Lets `role` queue and read requests, cancel its own, and nothing else.
pub fn grant(conn: &mut PgConnection, role: &str) -> Result<()> {
    let_queue(conn, role)?;
    mend(conn)
}

/// Gives each table a replica identity, takes back what default privileges gave the application, and lets the database's
/// owner dump the schema once nothing in it is left to seal.
pub fn mend(conn: &mut PgConnection) -> Result<()> {
    let mends = take_back(conn)?;
    if !mends.statements.is_empty() {
        mends.granted.iter().try_for_each(|role| let_queue(conn, role))?;
    }
    let is_sealed = query("SELECT to_regclass('offboard.unsealed') IS NOT NULL").value(conn)?
        && query("TABLE offboard.unsealed LIMIT 1").execute(conn)? == 0;
    if is_sealed {
        let grants: String = query(include_str!("let_dump.sql")).value(conn)?;
        conn.batch_execute(&grants)?;
    }
    Ok(())
}

#[derive(Deserialize)]
struct Mends {
    statements: Vec<String>,
    /// The roles that `grant` was called for. The statements may have taken part of that from them.
    granted: Vec<String>,
}

fn take_back(conn: &mut PgConnection) -> Result<Mends> {
    let mends: Mends = query(include_str!("mend.sql")).rows(conn)?.remove(0);
    if !mends.statements.is_empty() {
        conn.batch_execute(&mends.statements.join(";"))?;
    }
    Ok(mends)
}

fn let_queue(conn: &mut PgConnection, role: &str) -> Result<()> {
    let role = ident(role);
    conn.batch_execute(&format!(
        "GRANT USAGE ON SCHEMA offboard TO {role};
         GRANT SELECT, INSERT (tenant_id, tenant_name, display_name, reason, requested_by, not_before, successor_id, successor_name)
             ON offboard.decommission_requests TO {role};
         GRANT SELECT, INSERT (table_name, key, confirm_column, confirm_value, reason, requested_by, not_before)
             ON offboard.erasure_requests TO {role};
         GRANT EXECUTE ON FUNCTION offboard.cancel_request(bigint) TO {role}"
    ))?;
    Ok(())
}

/// Whether any migration has been applied.
pub fn is_installed(conn: &mut PgConnection) -> Result<bool> {
    Ok(!applied(conn)?.is_empty())
}

/// Fails unless the schema is exactly this binary's.
pub fn require_current(conn: &mut PgConnection) -> Result<()> {
    let applied = applied(conn)?;
    refuse_newer(&applied)?;
    ensure!(!applied.is_empty(), "this database has no offboard schema yet; run `offboard migrate`");
    ensure!(
        known().keys().all(|version| applied.contains(version)),
        "the offboard schema is older than this binary; run `offboard migrate`"
    );
    Ok(())
}

fn refuse_newer(applied: &[String]) -> Result<()> {
    let known = known();
    match applied.iter().find(|version| !known.contains_key(*version)) {
        Some(version) => {
            Err(anyhow!("the offboard schema is newer than this binary (it has migration {version}); upgrade offboard"))
        }
        None => Ok(()),
    }
}

fn applied(conn: &mut PgConnection) -> Result<Vec<String>> {
    if !query("SELECT to_regclass('offboard.__diesel_schema_migrations') IS NOT NULL").value::<bool>(conn)? {
        return Ok(Vec::new());
    }
    query("SELECT version FROM offboard.__diesel_schema_migrations").column(conn)
}

/// By version, which is their order.
fn known() -> BTreeMap<String, Box<dyn Migration<Pg>>> {
    let migrations = MigrationSource::<Pg>::migrations(&MIGRATIONS).expect("embedded migrations are in memory");
    migrations.into_iter().map(|migration| (migration.name().version().to_string(), migration)).collect()
}
