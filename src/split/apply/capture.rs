//! Runs one of a chunk's statements, and journals what it returns.

use anyhow::{Result, bail};
use diesel::PgConnection;

use super::collateral;
use crate::journal::{Drafts, Kind};
use crate::split::Goal;
use crate::split::chunk::Chunk;
use crate::split::statement::{Capture, Effect, Returned, Statement};
use crate::tenants::departed::Scope;
use crate::vault::wire::Sent;

#[derive(Default)]
pub struct Outcome {
    pub rows: u64,
    /// In the order in which they are stored.
    pub drafts: Vec<Drafts>,
    /// How many for each of its parts.
    pub lines: Vec<u64>,
}

/// As [`Statement::run`].
pub fn run(conn: &mut PgConnection, chunk: &Chunk, statement: &Statement, scope: &Scope) -> Result<u64> {
    // Logging the staff out does only what any logout does.
    let sent = match !statement.triggers.is_empty() && chunk.reach.goal != Goal::Cut {
        true => collateral::around(conn, chunk, statement, scope)?,
        false => send(conn, chunk, statement, scope)?,
    };
    let kind = if let Capture::Returned { kind, .. } = statement.capture { kind } else { Kind::Rows };
    if let Some(journal) = chunk.journal {
        sent.drafts.into_iter().try_for_each(|drafts| journal.store(conn, kind, drafts))?;
    }
    Ok(sent.rows)
}

pub fn send(conn: &mut PgConnection, chunk: &Chunk, statement: &Statement, scope: &Scope) -> Result<Outcome> {
    let rows = match (&statement.capture, chunk.journal) {
        (Capture::Returned { parts, .. }, _) => return collect(conn, statement, parts, scope),
        (Capture::Watched(watch), Some(journal)) => {
            let bind = |sql: &str| scope.query(sql).arrays(&statement.arrays);
            watch.around(conn, journal, bind, |conn, keys| {
                statement.send(conn, scope, |query, conn| query.texts(keys).execute(conn))
            })?
        }
        _ => statement.run(conn, scope)?,
    };
    Ok(Outcome { rows, ..Outcome::default() })
}

fn collect(conn: &mut PgConnection, statement: &Statement, parts: &[Returned], scope: &Scope) -> Result<Outcome> {
    let (mut drafts, mut lines, mut is_short) = (Drafts::default(), vec![0; parts.len()], false);
    let push = |Sent { id, line }| {
        match usize::try_from(id) {
            Ok(at) => {
                parts[at].heading.iter().for_each(|(request, part)| drafts.push(*request, at, part, &line.0));
                lines[at] += 1;
            }
            Err(_) => is_short = true,
        }
        Ok(())
    };
    statement.send(conn, scope, |query, conn| query.each(conn, push))?;
    match &statement.effect {
        Effect::Refuses(reason) if is_short => bail!("{reason}"),
        _ => Ok(Outcome { rows: 0, drafts: vec![drafts], lines }),
    }
}
