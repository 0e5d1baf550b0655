//! Runs one of a chunk's statements, and journals what it returns.

use anyhow::{Result, bail};
use diesel::PgConnection;

use super::collateral;
use crate::journal::{Drafts, Kind};
use crate::split::Goal;
use crate::split::chunk::Chunk;
use crate::split::statement::{Capture, Effect, Statement};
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
    if let (Capture::Watched(watch), Some(journal)) = (&statement.capture, chunk.journal) {
        let bind = |sql: &str| scope.query(sql).arrays(&statement.arrays);
        return watch.around(conn, journal, bind, |conn, keys| {
            statement.send(conn, scope, |query, conn| query.texts(keys).execute(conn))
        });
    }
    // Logging the staff out does only what any logout does.
    let sent = match statement.destroys && !statement.triggers.is_empty() && chunk.reach.goal != Goal::Cut {
        true => collateral::around(conn, chunk, statement, scope)?,
        false => send(conn, statement, scope)?,
    };
    let kind = if let Capture::Returned { kind, .. } = statement.capture { kind } else { Kind::Rows };
    if let Some(journal) = chunk.journal {
        sent.drafts.into_iter().try_for_each(|drafts| journal.store(conn, kind, drafts))?;
    }
    Ok(sent.rows)
}

pub fn send(conn: &mut PgConnection, statement: &Statement, scope: &Scope) -> Result<Outcome> {
    let Capture::Returned { parts, .. } = &statement.capture else {
        return Ok(Outcome { rows: statement.run(conn, scope)?, ..Outcome::default() });
    };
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
