//! Gives blocked rows the files of a `files` entry that the policy did not have when they were blocked.

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
use serde_json::json;

use super::rows::{self, Misfit, Which};
use super::shapes;
use crate::app::App;
use crate::db::{locks, query};
use crate::files::queue_files;
use crate::files::record::key_hash;
use crate::outbox::PARTS_PER_ITEM;
use crate::plan::{CREATE_FILE_LIST, FileSource, Plan, Stored};
use crate::seal::Seal;
use crate::sql;

const NOTE_SOURCE: &str = "UPDATE offboard.shapes SET shape = jsonb_set(shape, '{files}', coalesce(shape -> 'files', '[]') || $2) WHERE id = $1";

/// Call this only with an approved policy. Each entry is evaluated once for the rows of each stored shape.
pub fn adopt_declared_files(app: &App, plan: &Plan) -> Result<()> {
    let sources = plan.file_sources();
    let is_behind = |stored: &Stored| new_sources(stored, &sources).next().is_some();
    if sources.is_empty() || !app.db.blocking(|conn| shapes(conn, Some(plan), None))?.iter().any(is_behind) {
        return Ok(());
    }
    let seal = app.seal()?;
    app.db.blocking(|conn| {
        locks::work(conn, app.settings.worker.lock_timeout)?;
        query(CREATE_FILE_LIST).execute(conn)?;
        let all = shapes(conn, Some(plan), None)?;
        let reads_other_rows = |source: &FileSource| {
            let mut texts = source.rule.spec.filter.iter().chain([source.text]);
            texts.any(|text| plan.reads(source.table, text).reads_other_rows())
        };
        let behind = all.iter().filter(|stored| is_behind(stored)).map(|stored| stored.id).collect_vec();
        let needs_all = all.iter().flat_map(|stored| new_sources(stored, &sources)).any(reads_other_rows);
        rows::stage(conn, &seal, if needs_all { Which::All } else { Which::Shapes(&behind) })?;
        for stored in &all {
            for source in new_sources(stored, &sources) {
                // Without a subquery, no table of the application's is locked.
                let others = if reads_other_rows(source) { &all[..] } else { &[] };
                let collected = query(collect(others, stored, source)).execute(conn);
                let table = source.table.name();
                collected.with_context(|| format!("cannot read the `files` of {table} from its blocked rows"))?;
                query(NOTE_SOURCE).int(stored.id).json(json!([source.name()])).execute(conn)?;
            }
        }
        without_the_known(conn, &seal)?;
        queue_files(conn, &seal, &app.settings, None)
    })
}

/// Takes out of `pg_temp.ob_files` what its blocks have on record already.
fn without_the_known(conn: &mut PgConnection, seal: &Seal) -> Result<()> {
    let listed = query("SELECT json_build_array(ctid::text, key, is_prefix) FROM pg_temp.ob_files");
    listed.pages(conn, PARTS_PER_ITEM, |conn, page: Vec<(String, String, bool)>| {
        let hashed = |(place, key, is_prefix): (String, String, bool)| {
            (place, key_hash(seal, if is_prefix { key.trim_end_matches('/') } else { &key }))
        };
        let (places, hashes): (Vec<_>, Vec<_>) = page.into_iter().map(hashed).unzip();
        query(include_str!("without_the_known.sql")).texts(&places).texts(&hashes).execute(conn).map(drop)
    })
}

fn new_sources<'a>(stored: &'a Stored, sources: &'a [FileSource]) -> impl Iterator<Item = &'a FileSource<'a>> {
    let is_its = |source: &&FileSource| stored.table.is_some_and(|table| table.id == source.table.id);
    sources.iter().filter(is_its).filter(|source| !stored.shape.files.contains(&source.name()))
}

/// Lists the keys that `source` gives for the rows of one shape.
fn collect(others: &[Stored], stored: &Stored, source: &FileSource) -> String {
    let FileSource { is_prefix, rule, .. } = source;
    let key = format!("{} COLLATE \"C\"", source.own_key());
    format!(
        "INSERT INTO pg_temp.ob_files SELECT ob_b.tenants[1], {}, ob_value, {is_prefix}, ob_b.id \
         FROM ({}) ob_e JOIN offboard.blocks ob_b USING (id) WHERE ob_value <> ''",
        sql::literal(source.store),
        rows::evaluate(others, stored, &key, &format!("{} WHERE {}", source.each(), rule.condition), Misfit::Fails),
    )
}
