//! Reads one block: its rows, the rows that they need, their signers and their files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, ensure};
use diesel::PgConnection;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::pieces::{self, LargeObject};
use super::rows::{self, Which};
use super::secret_keys;
pub use super::secret_keys::ShownFile;
use super::{Access, Block, get, ids, needed_by, shapes, unlock, with_draft};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::query;
use crate::files;
use crate::plan::{Plan, Shape};
use crate::seal::Seal;

/// A row's columns by name. Each value is its text form, as PostgreSQL printed it.
pub type Row = Map<String, Value>;

#[derive(Serialize)]
pub struct Contents {
    pub block: Block,
    pub needs: Vec<Block>,
    /// By the names that tables and columns had when they were blocked. Without secret columns.
    /// Only [`show`] fills the lists; a block of any size can be read with [`Contents::each_row`].
    pub tables: BTreeMap<String, Vec<Row>>,
    /// By table: the key and the signature of each person whom the rows name as a signer.
    pub signers: BTreeMap<String, Vec<Row>>,
    /// The tables whose signers may be absent or incomplete, since the policy cannot say what their signature is.
    pub signers_left_out: BTreeSet<String>,
    pub files: Vec<ShownFile>,
    pub large_objects: Vec<LargeObject>,
    /// By id: each shape's table, and how many rows it has here.
    #[serde(skip)]
    shapes: BTreeMap<i64, (String, Shape, usize)>,
}

impl Contents {
    pub fn each_row(
        &self,
        conn: &mut PgConnection,
        seal: &Seal,
        table: &str,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let its = |id: i64| self.shapes.get(&id).filter(|(name, ..)| name == table);
        let (blocks, mut seen) = ([vec![self.block.id], ids(&self.needs)].concat(), 0);
        rows::each(conn, seal, Which::Blocks(&blocks), |_, _, shape, rows| {
            let Some((_, shape, _)) = its(shape) else { return Ok(()) };
            for row in rows.iter() {
                let fields = shape.columns.iter().zip(row.fields()?).filter(|(column, _)| !column.secret);
                visit(fields.map(|(column, field)| (column.name.clone(), field.into())).collect())?;
                seen += 1;
            }
            Ok(())
        })?;
        let expected: usize = self.shapes.keys().filter_map(|id| its(*id)).map(|(.., rows)| rows).sum();
        ensure!(seen == expected, "{} has just been purged, restored or added to; try again", self.block.subject());
        Ok(())
    }
}

pub async fn show(app: &App, access: Access) -> Result<Contents> {
    let (mut contents, seal) = (logged(app, access, "block.shown").await?, app.seal()?);
    let fill = move |conn: &mut PgConnection| {
        for table in contents.tables.keys().cloned().collect::<Vec<_>>() {
            let mut rows = Vec::new();
            contents.each_row(conn, &seal, &table, |row| {
                rows.push(row);
                Ok(())
            })?;
            rows.sort_by_cached_key(|row| {
                row.values().map(|value| value.as_str().map(str::to_owned)).collect::<Vec<_>>()
            });
            contents.tables.insert(table, rows);
        }
        Ok(contents)
    };
    app.db.transaction(fill).await
}

pub async fn logged(app: &App, access: Access, action: &'static str) -> Result<Contents> {
    // A misspelt key in the policy may be the one that lists the signature.
    let (is_sound, seal) = (app.policy().is_ok(), unlock(app).await?);
    with_draft(app, move |conn, plan| read(conn, &seal, plan, is_sound, &access, action)).await
}

/// Logs the read as `action` in the same transaction, so that nothing is shown unless that commits.
fn read(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: Option<&Plan>,
    is_sound: bool,
    access: &Access,
    action: &str,
) -> Result<Contents> {
    let block = get(conn, plan, &access.block)?;
    let needs = needed_by(conn, &block, false)?;
    let all = [vec![block.id], ids(&needs)].concat();
    let (stored, files) = (shapes(conn, plan, Some(&all))?, files::blocked_files(conn, seal, &all)?);
    let mut shapes: BTreeMap<_, _> = stored.iter().map(|one| (one.id, (one.name.clone(), one.as_shown(), 0))).collect();
    let signing = stored
        .iter()
        .flat_map(|one| one.shape.references.iter().filter(|link| link.signs).map(move |link| (one, link)));
    let mut signing: Vec<_> = signing.map(|(one, link)| (one, link, BTreeSet::new())).collect();
    let keys: HashSet<_> = files.iter().map(|file| &file.key).collect();
    let mut shown_keys = HashSet::new();
    rows::each(conn, seal, Which::Blocks(&all), |_, _, shape, rows| {
        for row in rows.iter() {
            let fields = row.fields()?;
            for (one, link, people) in signing.iter_mut().filter(|(one, ..)| one.id == shape) {
                let places = link.columns.iter().filter_map(|name| one.position(name));
                people.insert(places.map(|at| fields[at - 1].clone()).collect::<Vec<_>>());
            }
            shown_keys.extend(fields.into_iter().flatten().filter(|field| keys.contains(field)));
            shapes.entry(shape).and_modify(|(.., rows)| *rows += 1);
        }
        Ok(())
    })?;

    // A signer's name is not in the vault: it stays in their tombstone for as long as a block names them.
    let (mut signers, mut signers_left_out) = (BTreeMap::<String, Vec<Row>>::new(), BTreeSet::new());
    for (_, link, keys) in signing {
        let select = plan.and_then(|plan| plan.select_signatures(link));
        if select.is_none() || !is_sound {
            signers_left_out.insert(link.table.clone());
        }
        let Some(select) = select else { continue };
        let (people, found) =
            (signers.entry(link.table.clone()).or_default(), query(select).json(json!(keys)).rows(conn)?);
        people.extend(found.into_iter().filter(|person| !people.contains(person)).collect::<Vec<Row>>());
    }
    let files = secret_keys::withhold(files, plan, &stored, &shown_keys);
    let rows: usize = shapes.values().map(|(.., rows)| rows).sum();
    let detail = Some(json!({ "block": block.id, "rows": rows, "files": files.len() }));
    let Access { actor, reason, .. } = access;
    audit::record(conn, Entry { actor, action, subject: &block.subject(), reason: Some(reason), detail })?;
    let tables = stored.iter().map(|one| (one.name.clone(), Vec::new())).collect();
    let large_objects = pieces::of_blocks(conn, &all)?;
    Ok(Contents { block, needs, tables, signers, signers_left_out, files, large_objects, shapes })
}
