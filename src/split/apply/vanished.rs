//! Rows that a trigger has deleted ahead of their own chunk. What the manifest has of them is all that is left.

use anyhow::Result;
use diesel::PgConnection;

use super::{counts, files, remove};
use crate::split::Fate;
use crate::split::chunk::Chunk;
use crate::split::decide::Reach;
use crate::split::manifest::pack::Body;
use crate::split::receipt::Receipt;
use crate::tenants::departed::Scope;

/// Lists the files of those among the `spared`, keeps their keys, and counts them.
pub fn settle(conn: &mut PgConnection, reach: &Reach, spared: &[Body], scope: &Scope) -> Result<Receipt> {
    let mut vanished = Vec::new();
    // A row without a key may only have changed its place.
    for placed in Chunk::new(reach, spared)?.with(&[Fate::Delete]).filter(|pack| !pack.table.key.is_empty()) {
        let (mut pack, table) = (placed.pack.clone(), placed.table);
        let is_gone = format!("NOT EXISTS (SELECT FROM {} WHERE {})", table.scan(), table.is_row("ob_w"));
        pack.rows = pack.rows.take_if(conn, scope, |_| is_gone)?;
        vanished.extend((pack.rows.count > 0).then_some(Body::Rows(pack)));
    }
    let chunk = Chunk::new(reach, &vanished)?;
    for statement in files::list(&chunk, &[]).into_iter().chain(remove::keep_keys(&chunk)) {
        statement.run(conn, scope)?;
    }
    Ok(counts(&chunk))
}
