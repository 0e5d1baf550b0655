//! Copies the blocked rows to the vault, and records their blocks, their shapes and what they need.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use crate::catalog::Column;
use crate::plan::model::key_text;
use crate::plan::needs::{OUTLAST_NEEDERS, has_needs, need_key};
use crate::plan::work::{copied, copy_name, copy_of};
use crate::plan::{Link, Plan, Rule};
use crate::policy::{Role, is_listed};
use crate::seal::Seal;
use crate::split::Fate;
use crate::split::chunk::Chunk;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::packing::block_fields;
use crate::split::manifest::rows::{Binder, Rows, UNIT};
use crate::split::statement::Statement;
use crate::sql;
use crate::tenants::departed::Scope;
use crate::vault::rows::{self, Writer};
use crate::vault::wire::Sent;
use crate::vault::{cover, pack};

pub fn copy(conn: &mut PgConnection, seal: &Seal, chunk: &Chunk, scope: &Scope) -> Result<()> {
    let Some(blocks) = chunk.blocks else { return Ok(()) };
    let plan = chunk.reach.plan;
    let mut writer = record_blocks(blocks).send(conn, scope, |query, conn| Writer::new(conn, seal, query))?;
    for pack in chunk.with(&[Fate::Block]) {
        let shape = record_shape(plan, &pack).send(conn, scope, |query, conn| query.load(conn))?.remove(0);
        let heading = rows::heading(shape, pack.table.name(), &plan.shape(pack.table, pack.rule));
        let push = |row: Sent| writer.push(row.id, shape, &heading, &row.line.0);
        read_rows(chunk, &pack).send(conn, scope, |query, conn| query.each(conn, push))?;
    }
    writer.finish(conn)
}

/// The statements of [`copy`], for showing.
pub fn copying(chunk: &Chunk) -> Vec<Statement> {
    let Some(blocks) = chunk.blocks else { return Vec::new() };
    let each = |pack| [record_shape(chunk.reach.plan, &pack), read_rows(chunk, &pack)];
    [record_blocks(blocks)].into_iter().chain(chunk.with(&[Fate::Block]).flat_map(each)).collect()
}

pub fn settle_needs(chunk: &Chunk) -> Vec<Statement> {
    let Some(blocks) = chunk.blocks else { return Vec::new() };
    let located = chunk.with(&[Fate::Block]).flat_map(|pack| locate_needed(chunk.reach.plan, &pack));
    located.chain([date_needed(blocks)]).collect()
}

/// Selects what a [`Writer`] starts from.
fn record_blocks(blocks: &Rows) -> Statement {
    let binder = Binder::default();
    let rows = binder.select(blocks, block_fields().iter().map(|field| &field.name).filter(|name| *name != UNIT));
    let sql = format!(include_str!("record_blocks.sql"), rows = rows, cover = cover::COLUMNS, next = rows::NEXT_NUMBER);
    binder.statement("record the blocks", sql)
}

/// Selects its id.
fn record_shape(plan: &Plan, Placed { table, rule, .. }: &Placed) -> Statement {
    let shape = serde_json::to_string(&plan.shape(table, rule)).expect("a shape is plain data");
    let sql = format!(
        "WITH ob_s (table_name, shape) AS (VALUES ({}, {}::jsonb)),\n\
         ob_known AS (SELECT id FROM offboard.shapes JOIN ob_s USING (table_name, shape)),\n\
         ob_new AS (INSERT INTO offboard.shapes (table_name, shape) SELECT * FROM ob_s WHERE NOT EXISTS (TABLE ob_known) RETURNING id)\n\
         SELECT min(id)::text AS json FROM (TABLE ob_known UNION ALL TABLE ob_new) ob_either",
        sql::literal(table.name()),
        sql::literal(&shape),
    );
    Statement::new(format!("record the shape of {}", table.name()), sql)
}

/// Reads each row once, for the vault and for the needs.
fn read_rows(chunk: &Chunk, pack: &Placed) -> Statement {
    let (plan, Placed { table, rule, .. }, binder) = (chunk.reach.plan, *pack, Binder::default());
    let is_secret = |column: &Column| is_listed(&rule.spec.secret, &column.name);
    let links = plan.links_of(&table.outgoing).filter(|link| is_need(plan, rule, link)).collect_vec();
    let columns = links.iter().flat_map(|link| &link.columns).unique_by(|column| column.number).cloned().collect_vec();
    let uses = links.iter().map(|link| format!("{} AS ob_l{}", link.is_set(table), link.id));
    let fields = format!("{} AS ob_fields", pack::row_of_table(table, is_secret));
    let selected = ["ob_w.ob_block".to_owned(), fields, copy_of(table, &columns)]
        .into_iter()
        .filter(|list| !list.is_empty())
        .chain(uses)
        .join(", ");
    let needs = links
        .iter()
        .map(|link| format!(",\nob_n{} AS ({})", link.id, record_needs(chunk, &binder, rule, link)))
        .join("");
    let sql = format!(
        "WITH ob_rows AS (SELECT {selected} FROM {}){needs}\nSELECT ob_block AS id, ob_fields AS line FROM ob_rows",
        pack.joined(&binder, &["ob_block"]),
    );
    binder.statement(format!("copy rows of {} to the vault", table.name()), sql)
}

/// Whether a blocked row under `rule` can need what `link` points at.
fn is_need(plan: &Plan, rule: &Rule, link: &Link) -> bool {
    let parent = &plan.tables[link.parent];
    let shares_block = rule.role() == Role::Record
        && rule.parents == [link.id]
        && parent.rules.iter().all(|rule| rule.role() == Role::Object);
    rule.detach(link).is_none_or(|detach| !detach.listed && parent.has_tombstones())
        && !shares_block
        && parent.rules.iter().any(|rule| rule.role() != Role::Shared)
}

fn record_needs(chunk: &Chunk, binder: &Binder, rule: &Rule, link: &Link) -> String {
    let (plan, parent) = (chunk.reach.plan, chunk.reach.ends(link).1);
    let has_element = link.is_list().then(|| format!("{} IS NOT NULL", copied("ob_w")(&link.each().columns[0])));
    let (rows, link) = (link.unnested("ob_rows"), &*link.each());
    let own = |pack: &Placed| {
        binder.select(&pack.pack.rows, link.targets.iter().map(copy_name).chain(["ob_block".to_owned()]))
    };
    let in_blocks = chunk.of(parent, &[Fate::Block, Fate::Held]).iter().map(own).join(" UNION ALL ");
    let in_other_block = (!in_blocks.is_empty()).then(|| {
        let pairs = link.columns.iter().zip(&link.targets);
        let (from, to): (Vec<_>, Vec<_>) =
            pairs.map(|pair| Link::compared(pair, copied("ob_w"), copied("ob_p"))).unzip();
        format!(
            "({}, ob_w.ob_block) NOT IN (SELECT {}, ob_p.ob_block FROM ({in_blocks}) ob_p)",
            from.join(", "),
            to.join(", ")
        )
    });
    let targets = plan.need_targets(link);
    let (side, columns, join) = if targets == link.targets {
        (link.columns.as_slice(), link.columns.iter().map(copied("ob_w")).join(", "), String::new())
    } else {
        (
            targets,
            copy_of(parent, targets),
            format!(" JOIN {} ON {}", parent.scan(), link.joins(copied("ob_w"), parent.columns())),
        )
    };
    // Without a foreign key, a late row can refer to one that is blocked already.
    let held_in = match link.can_dangle && link.targets == parent.key {
        true => format!(
            "(SELECT max(ob_b.id) FROM offboard.blocks ob_b WHERE ob_b.object_key = {} COLLATE \"C\" AND {} AND NOT ob_b.awaits_object \
             AND NOT EXISTS (SELECT FROM {} WHERE {}))",
            key_text(side, copied("ob_w")),
            parent.is_named_by("ob_b.object_table"),
            parent.scan(),
            link.joins(copied("ob_w"), parent.columns()),
        ),
        false => "NULL".to_owned(),
    };
    format!(
        "INSERT INTO offboard.needs (table_name, columns, key, signs, block_ids, held_in) SELECT {}, {}, {}, {}, array_agg(ob_block), {held_in} \
         FROM (SELECT DISTINCT {columns}, ob_block FROM {rows} ob_w{join} WHERE {}) ob_w GROUP BY {}",
        sql::literal(parent.name()),
        plan.need_columns(link),
        need_key(side, targets, copied("ob_w")),
        rule.signers.contains(&link.id),
        sql::all![format!("ob_w.ob_l{}", link.id), has_element, in_other_block],
        side.iter().map(copied("ob_w")).join(", "),
    )
}

/// Notes, for each need, the block that its row now goes into.
fn locate_needed(plan: &Plan, pack: &Placed) -> Vec<Statement> {
    let targets = plan.links_of(&pack.table.incoming).flat_map(|link| &link.targets).map(copy_name).collect_vec();
    let locate = |needs: String| {
        let binder = Binder::default();
        let sql = format!(
            "UPDATE offboard.needs SET held_in = ob_found.ob_block\n\
             FROM (SELECT ob_w.ob_block, unnest(ARRAY(SELECT ob_n.ctid {needs})) AS place FROM {} WHERE {}) ob_found\n\
             WHERE needs.ctid = ob_found.place",
            pack.rows(&binder, &targets.iter().map(String::as_str).chain(["ob_block"]).collect_vec()),
            has_needs(pack.table),
        );
        binder.statement(format!("note where needed rows of {} go", pack.table.name()), sql)
    };
    plan.needs_of(pack.table, copied("ob_w")).into_iter().map(locate).collect()
}

/// What needs a row is blocked no later than it is, so its block can be dated at once.
fn date_needed(blocks: &Rows) -> Statement {
    let binder = Binder::default();
    let is_wanted = format!(
        "EXISTS (SELECT FROM ({}) ob_b WHERE needed OR NOT is_new)",
        binder.select(blocks, ["needed", "is_new"])
    );
    binder.statement("date the needed blocks", format!("{} AND {is_wanted}", OUTLAST_NEEDERS.trim_end()))
}
