//! Tells passing database errors from lasting ones, and words them without row values.

use diesel::result::{DatabaseErrorInformation, DatabaseErrorKind, Error};
use itertools::Itertools;

use super::connect::ConnectError;

/// Something changed under a transaction. Running it again is the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

/// A migration committed after the plan was compiled. Compiling it again is the remedy.
#[derive(Debug, thiserror::Error)]
#[error("the schema changed meanwhile")]
pub struct SchemaChanged;

/// SQLSTATE classes whose messages name objects but never quote a value.
const PLAIN_CLASSES: [&str; 14] = ["08", "0A", "21", "25", "27", "28", "2B", "3D", "3F", "40", "42", "53", "55", "57"];

/// Limits, failures of the system and internal errors.
const SERVER_CLASSES: [&str; 3] = ["54", "58", "XX"];

/// True for a lock timeout, a deadlock, a lost connection and the like.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<Conflict>()
            || cause.is::<SchemaChanged>()
            || cause.is::<r2d2::Error>()
            || cause.is::<ConnectError>()
            || cause.downcast_ref().is_some_and(passes)
    })
}

/// True when the application was in the way: the same transaction may well pass a moment later.
pub fn is_contention(error: &anyhow::Error) -> bool {
    error.is::<Conflict>() || has_sqlstate(error, &["40", "55P03"])
}

fn passes(error: &Error) -> bool {
    match error {
        Error::DatabaseError(DatabaseErrorKind::ClosedConnection | DatabaseErrorKind::UnableToSendCommand, _) => true,
        Error::DatabaseError(_, info) => match code(info.as_ref()) {
            Some(code) => {
                ["08", "40", "57", "55P03", "53300", "25006", "25P03"].iter().any(|start| code.starts_with(start))
            }
            // Only the server gives a code, so the connection itself failed.
            None => true,
        },
        Error::RollbackErrorOnCommit { .. } | Error::BrokenTransactionManager => true,
        _ => false,
    }
}

/// The SQLSTATE of the database error behind `error`.
pub fn sqlstate(error: &anyhow::Error) -> Option<String> {
    information(error).and_then(code)
}

/// Whether it is one of `codes`, each of which may be a whole class.
pub fn has_sqlstate(error: &anyhow::Error, codes: &[&str]) -> bool {
    sqlstate(error).is_some_and(|code| codes.iter().any(|start| code.starts_with(start)))
}

/// The name of the foreign key that refused a write. PostgreSQL 18 gives RESTRICT a code of its own.
pub fn refusing_constraint(error: &anyhow::Error) -> Option<String> {
    let info: &dyn DatabaseErrorInformation = information(error)?;
    matches!(code(info)?.as_str(), "23503" | "23001").then(|| info.constraint_name().map(str::to_owned))?
}

/// The whole chain on one line, safe for a log or the request table. Use it wherever an error is shown.
pub fn describe(error: &anyhow::Error) -> String {
    error
        .chain()
        .map(|cause| match cause.downcast_ref() {
            Some(Error::DatabaseError(_, info)) => without_values(info.as_ref()),
            _ => cause.to_string(),
        })
        .dedup()
        .join(": ")
}

fn without_values(info: &dyn DatabaseErrorInformation) -> String {
    let message = info.message().lines().next().unwrap_or_default();
    let Some(code) = code(info) else { return message.to_owned() };
    let names_its_cause = info.constraint_name().or(info.column_name()).is_some();
    match (&code[..2], info.table_name()) {
        (class, _) if PLAIN_CLASSES.contains(&class) || (class == "23" && names_its_cause) => message.to_owned(),
        ("23", Some(table)) if code == "23514" => {
            format!("no partition of `{table}` takes the row with its new values; add one")
        }
        ("22", _) => {
            format!("a value does not fit its type or length (SQLSTATE {code}); the PostgreSQL log has the value")
        }
        (class, _) => {
            let who = if SERVER_CLASSES.contains(&class) { "the server" } else { "a trigger or function" };
            format!("{who} refused (SQLSTATE {code}); its message may quote the row, so see the PostgreSQL log")
        }
    }
}

/// Whether the server has refused a statement, and would again.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    sqlstate(error).is_some() && !is_transient(error)
}

/// Whether a trigger may have raised the error. One that names a constraint, a column or a table is the server's own.
pub fn is_raised(error: &anyhow::Error) -> bool {
    let names_nothing = |info: &dyn DatabaseErrorInformation| {
        info.constraint_name().or(info.column_name()).or(info.table_name()).is_none()
    };
    information(error).is_some_and(names_nothing) && !is_transient(error)
}

/// The bare name of the table or partition whose constraint has refused a row.
pub fn table_of(error: &anyhow::Error) -> Option<&str> {
    information(error)?.table_name()
}

fn information(error: &anyhow::Error) -> Option<&dyn DatabaseErrorInformation> {
    error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(Error::DatabaseError(_, info)) => Some(info.as_ref() as &dyn DatabaseErrorInformation),
        _ => None,
    })
}

fn code(info: &dyn DatabaseErrorInformation) -> Option<String> {
    info.sqlstate().map(|state| state.to_string())
}
