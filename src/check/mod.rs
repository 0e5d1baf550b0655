//! Holds the policy against the schema, the privileges, the data and the stores.

mod data;
mod extensions;
mod large_objects;
mod moving_keys;
mod operators;
mod outside;
mod privileges;
mod rewrites;
pub mod rows;
mod samples;
pub mod screen;
mod settings;

use std::sync::Arc;

use anyhow::Result;
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use crate::app::App;
use crate::catalog::Catalog;
use crate::db;
use crate::diagnostic::{Code, Diagnostic, Misfit};
use crate::plan::{self, Answered, Plan, Probe};
use crate::policy::Policy;
use crate::settings::Worker;

const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// Every problem with the policy in `source`, errors first, then by line. With `schema_only`, it
/// needs nothing but the application's empty tables.
pub async fn all(app: &App, source: &str, schema_only: bool) -> Result<Vec<Diagnostic>> {
    let (policy, mut found) = Policy::read(source);
    if let Some(policy) = policy {
        if !schema_only {
            found.extend(settings::problems(&app.settings, &policy));
            found.extend(outside::probe(app, &policy).await?);
            found.extend(samples::absent(app).await?);
        }
        let settings = app.settings.clone();
        let against_database = move |conn: &mut PgConnection| {
            let (plan, mut found) =
                plan::draft(&policy, &Catalog::load_for(conn, &policy, settings.worker.lock_timeout)?);
            if !schema_only {
                found.extend(pause_when(conn, &settings.worker)?);
            }
            if let Some(plan) = &plan {
                found.extend(with_server(conn, plan, schema_only, &found)?);
                found.extend(rewrites::problems(plan, &settings.worker));
            }
            Ok((plan, found))
        };
        let (plan, errors) = app.db.transaction(against_database).await?;
        let reads_rows = !schema_only && !errors.iter().any(rows::is_in_the_way);
        found.extend(errors);
        found.extend(match plan {
            Some(plan) if reads_rows => {
                app.off_thread(move |app| rows::call(app, &plan, false, |rows| rows.problems())).await?
            }
            plan => plan.map(|plan| plan.warnings(&Answered::default())).unwrap_or_default(),
        });
    }
    let place =
        |diagnostic: &Diagnostic| (diagnostic.severity, diagnostic.span.as_ref().map_or(usize::MAX, |span| span.start));
    Ok(found.into_iter().unique().sorted_by_key(place).collect())
}

/// The plan, if nothing that `check` calls an error stands against running it. A store that is
/// down is no such thing: its work waits in the outbox.
pub async fn fit(app: &App) -> Result<Arc<Plan>> {
    let plan = app.plan().await?;
    let mut found = settings::problems(&app.settings, &plan.policy);
    found.extend(rewrites::problems(&plan, &app.settings.worker));
    let for_server = plan.clone();
    let lock_timeout = app.settings.worker.lock_timeout;
    let against_database = move |conn: &mut PgConnection| {
        db::locks::give_way_after(conn, lock_timeout)?;
        with_server(conn, &for_server, false, &[])
    };
    found.extend(app.db.transaction(against_database).await?);
    if found.iter().any(Diagnostic::is_error) { Err(Misfit(found).into()) } else { Ok(plan) }
}

fn with_server(
    conn: &mut PgConnection,
    plan: &Plan,
    schema_only: bool,
    earlier: &[Diagnostic],
) -> Result<Vec<Diagnostic>> {
    let mut found = if schema_only { Vec::new() } else { privileges::missing(conn, plan)? };
    // Until the tables' own grants are in place, a probe that is denied says nothing new.
    let minds_denial = !schema_only && found.is_empty();
    for probe in plan::probes(plan) {
        found.extend(compile(conn, &probe)?.filter(|problem| minds_denial || problem.code != Code::MissingPrivilege));
    }
    if !schema_only {
        found.extend(operators::problems(conn, plan)?);
        let has = |wanted: &dyn Fn(&Diagnostic) -> bool| {
            earlier.iter().any(|diagnostic| diagnostic.is_error() && wanted(diagnostic))
        };
        let is_readable = found.is_empty() && !has(&|error| error.code == Code::UnknownColumn);
        found.extend(if is_readable { large_objects::problems(conn, plan)? } else { Vec::new() });
        found.extend(data::problems(conn, plan, !has(&|_| true), is_readable)?);
    }
    found.extend(extensions::problems(conn, plan)?);
    found.extend(moving_keys::problems(plan));
    Ok(found)
}

/// Not part of `fit`: a broken query pauses the work and says so itself.
fn pause_when(conn: &mut PgConnection, worker: &Worker) -> Result<Option<Diagnostic>> {
    match db::pause::compile(conn, worker) {
        Err(error) if db::is_transient(&error) => Err(error),
        compiled => Ok(compiled.err().map(|error| {
            let message = format!("worker.pause_when does not compile, so splits and purges would pause: {error}");
            Diagnostic::error(Code::BadSql, message, "write a query that selects one boolean")
        })),
    }
}

fn compile(conn: &mut PgConnection, probe: &Probe) -> Result<Option<Diagnostic>> {
    match conn.transaction(|conn| conn.batch_execute(&probe.script)).map_err(anyhow::Error::from) {
        Ok(()) => Ok(None),
        Err(error) if db::is_transient(&error) => Err(error),
        Err(error) if db::sqlstate(&error).as_deref() == Some(INSUFFICIENT_PRIVILEGE) => {
            let message = format!("`{}` may not run, so every split would fail: {}", probe.key, db::describe(&error));
            let help = "grant the role what it uses";
            Ok(Some(Diagnostic::error(Code::MissingPrivilege, message, help).at(probe.span.clone())))
        }
        Err(error) => {
            // The server's own words, since they can quote nothing but the policy.
            let message = format!("`{}` does not compile, so every split would fail: {error}", probe.key);
            let help = match probe.key {
                "system" | "protected" => "write a value of the tenant's key",
                "files" if error.to_string().contains("textanycat") => {
                    "give one key, or name a column that holds the list"
                }
                _ => "write an SQL expression; text goes in single quotes, and a name with capitals in double quotes",
            };
            Ok(Some(Diagnostic::error(Code::BadSql, message, help).at(probe.span.clone())))
        }
    }
}
