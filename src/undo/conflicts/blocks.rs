//! A block comes back whole, or stays whole.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::{Taken, Trial};
use crate::catalog::Column;
use crate::db::query;
use crate::journal::{self, Kind};
use crate::plan::TableId;
use crate::plan::model::key_text;
use crate::sql;
use crate::undo::statements::{Fitted, Paired, Work};
use crate::undo::{blocks, lines};

const BLOCKS: &str = "blocks";
const ERASED: &str = "it has rows of a person who has been erased since, so it stays in the vault; \
    if that was a mistake too, undo it first";

impl Trial<'_> {
    /// Fills `ob_joined`, and finds the blocks that are not as the split left them.
    pub(super) fn list_blocks(&mut self, conn: &mut PgConnection, taken: &Taken, is_resumed: bool) -> Result<()> {
        let undo = self.undo;
        conn.batch_execute(
            "CREATE TEMP TABLE ob_joined (ob_line bigint, id bigint, gained bigint, size bigint, stays boolean DEFAULT false) ON COMMIT DROP",
        )?;
        for listed in journal::list(conn, undo.request, &[Kind::Blocks])? {
            for lines in lines::of(&listed, &listed.read(conn, &undo.seal)?)? {
                let lines = lines.on_trial();
                let insert = format!(
                    "INSERT INTO pg_temp.ob_joined SELECT ob_line, id, gained, size FROM ({}) was",
                    blocks::select(&lines)
                );
                lines.query(insert).execute(conn)?;
            }
        }
        conn.batch_execute("ANALYZE pg_temp.ob_joined")?;
        let gone = "SELECT id FROM pg_temp.ob_joined EXCEPT SELECT id FROM offboard.blocks";
        self.keep(conn, "it has been restored or purged since", gone)?;
        let is_erased = format!(
            "EXISTS (SELECT FROM unnest(b.tenants) leaver WHERE offboard.is_person(leaver) AND leaver <> {})",
            sql::literal(&undo.tenant)
        );
        let grown = "SELECT id FROM pg_temp.ob_joined j JOIN offboard.blocks b USING (id) \
                     GROUP BY id, b.size, b.tenants HAVING b.size <> min(coalesce(j.size, 0)) + sum(gained)";
        self.keep(conn, ERASED, &format!("{grown} AND {is_erased}"))?;
        self.keep(conn, "another tenant's rows have joined it since; undo that tenant's request first", grown)?;
        let ids = format!("SELECT unnest('{{{}}}'::bigint[])", taken.blocks.iter().format(","));
        self.keep(conn, "a different file is at one of its old keys now", &ids)?;
        if !is_resumed {
            // An erased person's object may have waited for another tenant's records, and is then filed under that one.
            let claimable = undo.plan.tables.iter().filter(|table| table.rules.iter().any(|rule| rule.spec.can_move()));
            let claimable = sql::literals(claimable.flat_map(|table| &table.names));
            let others = format!(
                "SELECT json_build_array({is_erased}, count(*)) FROM offboard.blocks b WHERE ($2 = ANY (tenants) \
                 OR object_table = ANY ({claimable}) AND id IN (SELECT block_id FROM offboard.blocks_naming WHERE person = $2 UNION SELECT unnest($3))) \
                 AND blocked_at >= (SELECT split_at FROM offboard.decommission_requests WHERE id = $1) \
                 AND NOT EXISTS (SELECT FROM pg_temp.ob_joined j WHERE j.id = b.id) GROUP BY b.tenants"
            );
            let left = "it has rows of the tenant that went when another tenant left or a customer let go; undo that tenant's request first, or skip this and use `offboard blocks restore`";
            for (is_erased, count) in
                query(others).int(undo.request).text(&*undo.tenant).ints(&self.claimed).column::<(bool, u64)>(conn)?
            {
                self.note(BLOCKS, if is_erased { ERASED } else { left }, count);
            }
        }
        self.skip_kept_rows(conn).map(drop)
    }

    /// A block does not name the person who was detached from its object, or who had it by a row that has gone.
    pub(super) fn note_claims(&mut self, conn: &mut PgConnection, fitted: &Fitted) -> Result<()> {
        let (plan, Fitted { lines, table, work, .. }) = (&self.undo.plan, fitted);
        let (objects, values): (Vec<_>, Vec<_>) = match work {
            Work::Revert(revert) => {
                let field = |pair: &Paired| format!("CAST({} AS {})", lines.field(pair.at + 1), pair.column.base_type);
                (vec![(*table, &table.key)], revert.columns.iter().map(|pair| (pair.column, field(pair))).collect())
            }
            Work::Insert(values) => {
                let loose = plan
                    .links_of(&table.outgoing)
                    .filter(|link| !link.enforced && !link.is_list() && link.filter.is_none());
                let by_key = loose.filter(|link| link.targets == plan.tables[link.parent].key);
                (by_key.map(|link| (&plan.tables[link.parent], &link.columns)).collect(), values.clone())
            }
        };
        let value = |column: &Column| {
            values.iter().find(|(own, _)| *own == column).map_or("NULL".to_owned(), |(_, value)| value.clone())
        };
        for (object, key) in objects.into_iter().filter(|(_, key)| !key.is_empty()) {
            let select = format!(
                "SELECT id FROM offboard.blocks WHERE NOT awaits_object AND {} AND object_key IN (SELECT {} COLLATE \"C\" FROM {})",
                object.is_named_by("object_table"),
                key_text(key, value),
                lines.select(1)
            );
            self.claimed.extend(lines.query(select).column::<i64>(conn)?);
        }
        Ok(())
    }

    /// Returns the tables in which more rows were skipped.
    pub(super) fn check_blocks(&mut self, conn: &mut PgConnection, is_resumed: bool) -> Result<Vec<TableId>> {
        let images = self.images.values().filter(|image| image.has_blocked_rows);
        let rows =
            images.map(|image| format!("UNION ALL SELECT ob_block, ob_is_skipped FROM {}", image.name())).join(" ");
        // A row that could not even be read, or that a trigger took first, is in no image.
        let is_short = if is_resumed { "false" } else { "gained > coalesce(found, 0)" };
        let broken = format!(
            "SELECT id FROM (SELECT id, sum(gained) AS gained FROM pg_temp.ob_joined GROUP BY id) j LEFT JOIN (\
             SELECT id, count(*) AS found, bool_or(is_skipped) AS has_skips FROM (SELECT NULL::bigint, false {rows}) r (id, is_skipped) \
             GROUP BY id) r USING (id) WHERE has_skips OR {is_short}"
        );
        match self.keep(conn, "not all of its rows can come back, so it stays in the vault", &broken)? {
            0 => Ok(Vec::new()),
            _ => self.skip_kept_rows(conn),
        }
    }

    pub(super) fn skip_blocks(&self, conn: &mut PgConnection) -> Result<()> {
        let select = "SELECT ob_line, NULL::text FROM pg_temp.ob_joined WHERE stays";
        query(lines::skipping(self.undo.request, select)).execute(conn).map(drop)
    }

    fn keep(&mut self, conn: &mut PgConnection, why: &str, ids: &str) -> Result<u64> {
        let update =
            format!("UPDATE pg_temp.ob_joined SET stays = true WHERE NOT stays AND id IN ({ids}) RETURNING id");
        let count = query(update).column::<i64>(conn)?.into_iter().unique().count() as u64;
        self.note(BLOCKS, why, count);
        Ok(count)
    }

    fn skip_kept_rows(&mut self, conn: &mut PgConnection) -> Result<Vec<TableId>> {
        let mut tables = Vec::new();
        for image in self.images.values_mut().filter(|image| image.has_blocked_rows) {
            let update = format!(
                "UPDATE {} SET ob_is_skipped = true WHERE NOT ob_is_skipped AND ob_block IS NOT NULL \
                 AND NOT EXISTS (SELECT FROM pg_temp.ob_joined WHERE id = ob_block AND NOT stays)",
                image.name()
            );
            if query(update).execute(conn)? > 0 {
                image.has_skips = true;
                tables.push(image.table.id);
            }
        }
        Ok(tables)
    }
}
