//! Notes the wiped rows that keep what has been written to them, since an undo forgets the tombstones as it begins.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Trial;
use crate::plan::Tenants;
use crate::plan::tombstones::is_unchanged;
use crate::sql;
use crate::tenants::changed;
use crate::tenants::departed::{self, Scope};
use crate::undo::lines::{self, IN_USE};
use crate::undo::statements::{Fitted, Revert};

impl Trial<'_> {
    pub(super) fn note_those_in_use(
        &mut self,
        conn: &mut PgConnection,
        fitted: &Fitted,
        revert: &Revert,
    ) -> Result<()> {
        let (undo, table) = (self.undo, fitted.table);
        let (rows, is_its) = revert.matches(fitted, &table.scan(), &fitted.lines.select(5));
        let mut note = |condition: String| -> Result<u64> {
            let (scan, in_use) = (table.scan(), sql::literal(IN_USE));
            let select =
                format!("SELECT ob_line, {in_use}::text FROM {scan} JOIN {rows} ON {is_its} WHERE {condition}");
            let insert = Scope::only(&undo.tenant).query(&lines::skipping(undo.request, &select));
            Ok(fitted.lines.bind(insert).column::<u64>(conn)?.iter().sum())
        };
        let tombstone = |value: &str| table.tombstone(&table.key_as_stored(), value);
        let rejoined = table.rules.iter().flat_map(|rule| undo.plan.live_memberships(rule, Tenants::Gone));
        let is_live = format!("{} IS NOT TRUE", tombstone("ob_t.tenant_id = ANY ($1)"));
        note(sql::any![is_live, rejoined.collect_vec()].to_string())?;
        // Only the operator knows whether that was a backfill or a comeback, and either way a value would be lost.
        let is_changed = format!("NOT {}", tombstone(&is_unchanged(table, "ob_t.marks")));
        let count = note(sql::all![is_changed, revert.overwrites(table)].to_string())?;
        let lift = if count > 0 && departed::is_held(conn, &undo.tenant)? { "lift its legal hold, and " } else { "" };
        let item = changed::typed_item(&undo.tenant);
        let why = format!(
            "it has changed since it was wiped; to get its old values, first {lift}run `offboard approve {item}`"
        );
        self.note(table.name(), &why, count);
        Ok(())
    }
}
