//! Tells passing database errors from lasting ones, and words them without row values.

use std::sync::LazyLock;

use diesel::result::{DatabaseErrorInformation, DatabaseErrorKind, Error};
use itertools::Itertools;
use regex::RegexSet;

use super::connect::ConnectError;

/// Something changed under a transaction. Running it again is the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

/// A migration committed after the plan was compiled. Compiling it again is the remedy.
#[derive(Debug, thiserror::Error)]
#[error("the schema changed meanwhile")]
pub struct SchemaChanged;

/// A trigger can raise any SQLSTATE with any text, and the driver does not tell who has raised an error.
static PLAIN_MESSAGES: LazyLock<RegexSet> = LazyLock::new(|| {
    let lines = include_str!("plain_messages.txt").lines().filter(|line| !line.starts_with('#'));
    RegexSet::new(lines.map(|line| format!("^(?:{})$", line.replace("NAME", r#""[^"]+""#)))).expect("they are valid")
});

/// What a SQLSTATE or its class means, for an error whose message is not shown. The first that fits counts.
const MEANINGS: &[(&[&str], &str)] = &[
    (&["08", "57P"], "the server has ended the connection"),
    (&["21"], "a subquery has returned more than one row"),
    (&["22"], "a value does not fit its type or length"),
    (&["25006"], "cannot write in a read-only transaction"),
    (&["40P01"], "deadlock detected"),
    (&["40"], "the transaction has met a concurrent one"),
    (&["42501"], "a trigger or function refused, or a privilege is missing"),
    (&["42"], "a trigger or function refused, or its SQL does not fit the schema"),
    (&["53"], "the server is out of disk, memory or connections"),
    (&["55P03"], "lock timeout"),
    (&["57014"], "the statement was cancelled"),
    (&["0A", "25", "54", "55", "58", "XX"], "the server refused"),
];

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
    // Only a complaint about the text of offboard's own statement has a position, and a trigger cannot give one.
    let is_about_the_sql = info.statement_position().is_some() && !code.starts_with("22");
    if is_about_the_sql || PLAIN_MESSAGES.is_match(message) {
        return message.to_owned();
    }
    let known = MEANINGS.iter().find(|(codes, _)| codes.iter().any(|start| code.starts_with(start)));
    let meaning = match (known, info.constraint_name().or(info.column_name()), info.table_name()) {
        _ if code == "22P05" => {
            return "a text has a character that the database's encoding lacks, such as a curly quote or a long dash \
                    (SQLSTATE 22P05); replace it with a plain one"
                .to_owned();
        }
        (Some((_, meaning)), ..) => (*meaning).to_owned(),
        (None, Some(name), _) => format!("`{name}` refuses the row"),
        (None, None, Some(table)) if code == "23514" => {
            return format!("no partition of `{table}` takes the row with its new values; add one");
        }
        _ => "a trigger or function refused".to_owned(),
    };
    format!("{meaning} (SQLSTATE {code}); its message may quote the row, so see the PostgreSQL log")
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
