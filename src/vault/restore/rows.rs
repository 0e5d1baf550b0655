//! Puts the rows of some blocks back in their tables, and gives their objects to the receiving tenant.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use diesel::PgConnection;
use itertools::Itertools;
use serde_json::Value;

use super::statements::Restore;
use super::{large_objects, namesakes, totals};
use crate::db::{self, query};
use crate::plan::{Table, TableId};
use crate::policy::Role;
use crate::seal::Seal;
use crate::tenants::departed::Scope;
use crate::vault::rows::{self, Which};
use crate::vault::{Block, ids};

pub struct Rows<'a> {
    restore: &'a Restore<'a>,
    blocks: &'a [Block],
    scope: Scope,
    staging: Vec<String>,
    /// The objects that will have the key that they had.
    heads: Vec<(&'a Table, &'a Block)>,
    /// The old and the new oid of some large objects.
    renumbered: Vec<(i64, i64)>,
}

impl<'a> Rows<'a> {
    /// Opens the blocks, refuses what cannot work, and puts the large objects back.
    pub fn new(
        conn: &mut PgConnection,
        seal: &Seal,
        restore: &'a Restore<'a>,
        blocks: &'a [Block],
        scope: Scope,
    ) -> Result<Rows<'a>> {
        rows::stage(conn, seal, Which::Blocks(&ids(blocks)))?;
        let tables = blocks
            .iter()
            .map(|block| (restore.plan.table(&block.object_table).expect("the caller has checked"), block));
        let objects: Vec<&Table> = tables.clone().filter(|(_, block)| !block.needed).map(|(table, _)| table).collect();
        namesakes::refuse_strangers(conn, restore, blocks)?;
        let mut heads = Vec::new();
        for (table, block) in tables {
            let has_new_key = !block.awaits_object && namesakes::steps_aside(conn, restore, table, block)?;
            heads.extend((!has_new_key && !block.needed).then_some((table, block)));
        }
        // Among its records, only one that heads a block of its own changes hands.
        let is_alone = |head: &&&Table| !head.has(Role::Record) || objects.iter().all(|other| other.id == head.id);
        let changing_hands: BTreeSet<TableId> = objects.iter().filter(is_alone).map(|head| head.id).collect();
        let staging = restore.stage(&changing_hands).map_err(|(table, column)| {
            anyhow!(
                "`{0}.{1}` needs a value that the block does not have; give one with --set {0}.{1}=VALUE",
                table.name(),
                column.name
            )
        })?;
        let renumbered = large_objects::put_back(conn, seal, &ids(blocks))?;
        Ok(Rows { restore, blocks, scope, staging, heads, renumbered })
    }

    /// The needed blocks in `given` change hands too. Returns how many files the visible objects stop naming.
    pub fn put_back(&self, conn: &mut PgConnection, given: &[i64]) -> Result<usize> {
        let Rows { restore, blocks, .. } = self;
        for sql in &self.staging {
            let staged = query(sql).ints(&ids(blocks)).ints(given).execute(conn);
            staged.map_err(|error| with_remedy(error, "cannot read a stored value as today's type"))?;
        }
        for (old, new) in &self.renumbered {
            for sql in restore.renumber() {
                query(sql).int(*old).int(*new).execute(conn)?;
            }
        }
        for sql in restore.detach() {
            self.scope.query(&sql).execute(conn)?;
        }
        let tables = restore.groups().into_iter().flat_map(|group| group.tables).unique();
        let rows: u64 = totals::keeping(conn, &tables.map(|id| &restore.plan.tables[id]).collect_vec(), |conn| {
            let insert =
                |sql| query(sql).load::<u64>(conn).map_err(|error| with_remedy(error, "cannot put the rows back"));
            restore.insert().into_iter().map(insert).flatten_ok().sum()
        })?;
        ensure!(rows == blocks.iter().map(|block| block.rows).sum::<u64>(), "a trigger swallowed some of the rows");
        self.heads.iter().map(|(table, block)| hand_over(conn, restore, &self.scope, table, block)).sum()
    }
}

/// `--set` helps only against a value that its type or a constraint refuses.
fn with_remedy(error: anyhow::Error, what: &'static str) -> anyhow::Error {
    if db::has_sqlstate(&error, &["22", "23"]) {
        anyhow!("{what}: {}; --set TABLE.COLUMN=VALUE gives a column another value", db::describe(&error))
    } else {
        error.context(what)
    }
}

/// The object may have stayed visible, held by another tenant's record. Returns how many files it stops naming.
fn hand_over<'a>(
    conn: &mut PgConnection,
    restore: &Restore<'a>,
    scope: &Scope,
    table: &'a Table,
    block: &Block,
) -> Result<usize> {
    let files = |conn: &mut PgConnection| match restore.files_of(table) {
        Some(sql) => scope.query(&sql).text(block.object_key.as_str()).column::<Value>(conn),
        None => Ok(Vec::new()),
    };
    let before = files(conn)?;
    if let Some(sql) = restore.hand_over(table) {
        scope.query(&sql).text(block.object_key.as_str()).execute(conn)?;
    }
    let after = files(conn)?;
    let unnamed_files = before.iter().filter(|file| !after.contains(file)).count();
    let Some(sql) = restore.is_handed_over(table) else { return Ok(unnamed_files) };
    let is_theirs: Vec<bool> = scope.query(&sql).text(block.object_key.as_str()).column(conn)?;
    // A key that includes the tenant has changed with it.
    let has_new_key = is_theirs.is_empty() && restore.has(table);
    ensure!(
        is_theirs == [true] || has_new_key,
        "the object of {} would not be the tenant's: another live tenant has it today, or it has its tenant through a \
         column that --set must point at one of the tenant's rows",
        block.subject(),
    );
    Ok(unnamed_files)
}
