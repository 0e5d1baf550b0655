//! The journal's record of deleted files, whose copies are under `offboard-undo/`.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Draft, Journal, Kind, Part};
use crate::db::query;
use crate::seal::Seal;
use crate::stores::key;
use crate::vault::pack::{self, Pack};

const INVENTORY: &str = ".keys";

/// The files of one pack.
pub struct Files {
    pub store: String,
    pub vault: String,
    pub lines: Vec<Line>,
    pub is_copied: bool,
}

#[derive(Clone, Deserialize)]
pub struct Line {
    pub key: String,
    pub state: State,
    /// The size that its copy had when it was seen to be made.
    #[serde(default)]
    pub bytes: Option<u64>,
}

/// What is known of a file's copy.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// There was nothing to copy, or it was not seen to be made.
    Unconfirmed,
    /// It is made, and the file goes.
    Deleted,
    /// It is made, and the file is left to another row, tenant or block.
    Shared,
    /// Another pack has one for the key, and the first is the one that counts.
    Earlier,
}

impl State {
    pub fn is_made(self) -> bool {
        matches!(self, State::Deleted | State::Shared)
    }
}

/// A pack whose copies are being made.
pub struct Recorded {
    pub request: i64,
    pub label: Label,
    pack: i64,
}

/// Names a request's files in the store. It is the same at each try, and after a replay has renumbered the request.
#[derive(PartialEq, Eq, Hash)]
pub struct Label(String);

impl Label {
    /// For a row of `offboard.decommission_requests`, what `new` takes.
    pub const SQL: &str = "(extract(epoch FROM created_at) * 1000000)::bigint || ' ' || tenant_id";

    pub fn new(seal: &Seal, identity: &str) -> Label {
        Label(seal.name("undo request", identity.as_bytes()))
    }

    pub fn of(conn: &mut PgConnection, seal: &Seal, request: i64) -> Result<Label> {
        let select = query(format!("SELECT {} FROM offboard.decommission_requests WHERE id = $1", Label::SQL));
        Ok(Label::new(seal, &select.int(request).value::<String>(conn)?))
    }

    /// `None` unless `key` is an inventory's.
    pub fn of_inventory(key: &str) -> Option<Label> {
        let name = key.strip_prefix(key::UNDO)?.strip_prefix('/')?.strip_suffix(INVENTORY)?;
        name.split_once('.').map(|(label, _)| Label(label.to_owned()))
    }

    pub fn copy_key(&self, seal: &Seal, store: &str, key: &str) -> String {
        format!("{}/{}", key::UNDO, seal.name("undo", format!("{}\0{store}\0{key}", self.0).as_bytes()))
    }
}

impl Files {
    /// Call it before they are copied, so that no copy is unlisted. `None` if the tenant has no open journal.
    pub fn record(&self, conn: &mut PgConnection, journal: &Journal, tenant: &str) -> Result<Option<Recorded>> {
        // Whoever closes the window then finds this pack.
        let is_open = "SELECT id FROM offboard.decommission_requests WHERE id = $1 AND final_at IS NULL FOR SHARE";
        let Some(request) = query(is_open).int(journal.of(tenant)).column(conn)?.pop() else { return Ok(None) };
        let pack = self.add(conn, journal, request)?;
        Ok(Some(Recorded { request, label: Label::of(conn, journal.seal, request)?, pack }))
    }

    /// Records the lines' states, unless the window has closed meanwhile. Call it before any of the files is deleted.
    pub fn confirm(&self, conn: &mut PgConnection, seal: &Seal, recorded: &Recorded) -> Result<()> {
        query("SELECT FROM offboard.decommission_requests WHERE id = $1 FOR SHARE")
            .int(recorded.request)
            .execute(conn)?;
        if query("DELETE FROM offboard.journal WHERE id = $1").int(recorded.pack).execute(conn)? > 0 {
            let journal = Journal::open(conn, seal, Some(recorded.request))?;
            self.add(conn, &journal, recorded.request)?;
        }
        Ok(())
    }

    /// Returns the pack's id. Its count of lines is that of its copies.
    pub fn add(&self, conn: &mut PgConnection, journal: &Journal, request: i64) -> Result<i64> {
        let part = Part::Files { store: self.store.clone(), vault: self.vault.clone(), is_copied: self.is_copied };
        let copies = self.lines.iter().filter(|line| line.state.is_made()).count();
        let mut draft = Draft { lines: copies as i64, ..Draft::default() };
        draft.pack.push(&pack::heading(&part));
        for line in &self.lines {
            draft.pack.push(&serde_json::to_vec(&(&line.key, line.state, line.bytes))?);
        }
        journal.insert(conn, request, Kind::Files, &draft)
    }

    /// `None` for a pack that has been taken meanwhile.
    pub fn of(pack: &Pack) -> Result<Option<Files>> {
        let Some((heading, rows)) = pack.parts().next() else { return Ok(None) };
        let Part::Files { store, vault, is_copied } = serde_json::from_slice(heading)? else { return Ok(None) };
        let lines = rows.iter().map(|row| serde_json::from_slice(row.bytes())).try_collect()?;
        Ok(Some(Files { store, vault, lines, is_copied }))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().map(|line| &line.key)
    }

    pub fn copies(&self, seal: &Seal, label: &Label) -> Vec<String> {
        self.keys().map(|key| label.copy_key(seal, &self.store, key)).collect()
    }

    /// The key of the file that repeats this pack beside its copies, for a backup that lacks the pack.
    pub fn inventory(&self, seal: &Seal, label: &Label) -> Option<String> {
        let name =
            seal.name("undo inventory", format!("{}\0{}\0{}", label.0, self.store, self.keys().join("\0")).as_bytes());
        self.is_copied.then(|| format!("{}/{}.{name}{INVENTORY}", key::UNDO, label.0))
    }

    /// All that the vault's store has for this pack.
    pub fn stored(&self, seal: &Seal, label: &Label) -> Vec<String> {
        self.copies(seal, label).into_iter().chain(self.inventory(seal, label)).unique().collect()
    }
}
