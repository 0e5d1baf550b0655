//! Reads the work tables out as packs, one at a time, so that memory does not grow with the tenant.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pack::{self, Body, Group, Pack};
use super::rows::{Field, Packed, Rows, UNIT, field};
use crate::db::query;
use crate::evidence::marks::Marks;
use crate::plan::{Plan, Table};
use crate::split::decide::Decision;
use crate::split::decide::work::{SERIAL_BITS, unit};
use crate::split::schedule::{self, Schedule, Slot};
use crate::split::statement::Statement;
use crate::split::{Fate, entries};

/// What is to be stored.
pub enum Item {
    Pack {
        slot: Slot,
        is_alone: bool,
        body: Body,
    },
    /// The entries of rows that outlast the manifest.
    Keep(Pack),
    /// Entries that are spent.
    Forget(Vec<i64>),
    Marks(Marks),
    /// For that leaver.
    Pins(String, Vec<Value>),
}

pub type Sink<'s> = &'s mut dyn FnMut(&mut PgConnection, Item) -> Result<()>;

const BLOCK_COLUMNS: [(&str, &str); 13] = [
    ("id", "bigint"),
    ("is_new", "boolean"),
    ("object_table", "text"),
    ("object_key", "text"),
    ("tenants", "text[]"),
    ("needed", "boolean"),
    ("rule", "text"),
    ("dated_at", "timestamptz"),
    ("expires_at", "timestamptz"),
    ("size", "bigint"),
    ("awaits_object", "boolean"),
    ("retain", "interval[]"),
    ("year_end", "boolean[]"),
];

pub fn block_fields() -> Vec<Field> {
    BLOCK_COLUMNS.iter().map(|(name, sql_type)| field(*name, sql_type, *name)).chain([unit_field()]).collect()
}

pub fn row_fields(plan: &Plan, table: &Table, has_blocks: bool) -> Vec<Field> {
    let block = field("ob_block", "bigint", "ob_w.ob_block").unless(!has_blocks);
    pack::fields(plan, table).into_iter().chain([unit_field(), block]).collect()
}

/// Units that must not be parted have one position.
fn unit_field() -> Field {
    field(UNIT, "bigint", format!("ob_w.ob_position & {}", (1_i64 << SERIAL_BITS) - 1))
}

pub fn chunks(conn: &mut PgConnection, decision: &Decision, schedule: &Schedule, sink: Sink) -> Result<()> {
    let (reach, chunk) = (&decision.reach, schedule.chunk("ob_position"));
    let number = "CREATE TEMP TABLE pg_temp.ob_numbered ON COMMIT DROP AS \
                  SELECT *, coalesce(earlier, nextval('offboard.block_ids')) AS id, earlier IS NULL AS is_new FROM pg_temp.ob_blocks";
    Statement::new("number the blocks", number).run(conn, decision.scope)?;
    let fields = block_fields();
    let blocks = format!(
        "SELECT {} FROM ({}) ob_w GROUP BY {chunk}",
        Rows::aggregate(&chunk, &fields),
        schedule.blocks("pg_temp.ob_numbered")
    );
    stream(conn, decision, "pack the blocks", (&blocks, &fields), |conn, chunk: usize, rows| {
        sink(conn, Item::Pack { slot: schedule.slots[chunk], is_alone: false, body: Body::Blocks(rows) })
    })?;

    for table in schedule::tables(decision) {
        let rows = schedule.rows(decision, table);
        let has_blocks = decision.count(table, &[Fate::Block, Fate::Held]) > 0;
        let rows = match has_blocks {
            false => rows,
            true => format!(
                "SELECT ob_w.*, ob_b.id AS ob_block FROM ({rows}) ob_w LEFT JOIN pg_temp.ob_numbered ob_b ON ob_b.unit = {}",
                unit("ob_w")
            ),
        };
        let detached = reach
            .plan
            .links_of(&table.incoming)
            .filter(|link| reach.ends(link).0.rules.iter().any(|rule| rule.detach(link).is_some()));
        // A trigger may write to any row.
        let has_triggers =
            detached.map(|link| reach.ends(link).0).chain([table]).any(|table| !table.relation.triggers.is_empty());
        let fields = row_fields(reach.plan, table, has_blocks);
        let (purpose, select) = (format!("pack the rows of {}", table.name()), grouped(&chunk, &fields, &rows));
        stream(conn, decision, &purpose, (&select, &fields), |conn, group: Group, rows| {
            let slot = schedule.slots[group.chunk];
            // A wipe may pick values that the table does not hold yet, so it must see the wipes before it.
            let is_alone = has_triggers || group.fate == Fate::Anonymise;
            sink(conn, Item::Pack { slot, is_alone, body: Body::Rows(Pack::new(reach, table, group, rows)) })
        })?;
    }
    Ok(())
}

/// The entries to keep and to forget. Staff get theirs at once, since their memberships go before they are wiped.
pub fn outlasting(conn: &mut PgConnection, decision: &Decision, size: u32, sink: Sink) -> Result<()> {
    let reach = &decision.reach;
    for ((table, rule), fate) in
        reach.rules().collect_vec().into_iter().cartesian_product([Fate::Held, Fate::Kept, Fate::Anonymise])
    {
        let Some(memory) = Pack::memory(reach, table, rule, fate).filter(|_| decision.count(table, &[fate]) > 0) else {
            continue;
        };
        let rows = format!(
            "SELECT * FROM {} ob_w WHERE ob_fate = '{fate}' AND ob_rule = {} AND NOT {}",
            table.work(),
            rule.index,
            memory.is_kept(table)
        );
        let fields = pack::fields(reach.plan, table);
        let select = grouped(&format!("ob_id % {} / {size}", 1_i64 << SERIAL_BITS), &fields, &rows);
        let purpose = format!("pack the entries of {}", table.name());
        stream(conn, decision, &purpose, (&select, &fields), |conn, group, rows| {
            sink(conn, Item::Keep(Pack::new(reach, table, group, rows)))
        })?;
    }
    for table in entries::tables(conn, reach.plan)?.into_iter().filter(|table| reach.is_whole() && reach.lists(table)) {
        let spent: Vec<i64> = decision.scope.query(&entries::spent(reach, table)).column(conn)?;
        spent.chunks(size as usize).try_for_each(|ids| sink(conn, Item::Forget(ids.to_vec())))?;
    }
    Ok(())
}

fn grouped(chunk: &str, fields: &[Field], rows: &str) -> String {
    let group = format!("json_build_array({chunk}, ob_rule, ob_fate, ob_tenant::text, bool_or(ob_head IS NULL))");
    format!(
        "SELECT {} FROM ({rows}) ob_w GROUP BY {chunk}, ob_rule, ob_fate, ob_tenant",
        Rows::aggregate(&group, fields)
    )
}

fn stream<T: DeserializeOwned>(
    conn: &mut PgConnection,
    decision: &Decision,
    purpose: &str,
    (select, fields): (&str, &[Field]),
    mut visit: impl FnMut(&mut PgConnection, T, Rows) -> Result<()>,
) -> Result<()> {
    let declare = format!("DECLARE ob_packs NO SCROLL CURSOR FOR {select}");
    Statement::new(purpose, declare).hash_joins_only().send(conn, decision.scope, |declare, conn| {
        declare.execute(conn)?;
        while let Some(next) = query("FETCH 1 FROM ob_packs").all::<Packed>(conn)?.pop() {
            let (about, rows) = next.open(fields)?;
            visit(conn, about, rows)?;
        }
        query("CLOSE ob_packs").execute(conn).map(drop)
    })
}
