//! The tenant's files: those that its exported rows name, and those in its containers that no row names.

use std::io::Write;

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;

use super::archive::Archive;
use super::rows::{Selection, read};
use crate::db::{Blob, query};
use crate::files::{Session, Spool, containers};
use crate::plan::{FileSource, Plan};
use crate::sql;
use crate::stores::{Fault, key};

/// Stores and keys.
pub type Files = Spool<(String, String)>;

/// The files, and the prefixes, that the exported rows name.
pub fn named(conn: &mut PgConnection, plan: &Plan, selections: &[Selection], tenants: &[String]) -> Result<[Files; 2]> {
    let mut found = [Spool::new()?, Spool::new()?];
    for source in plan.file_sources() {
        let FileSource { table, rule, store, column, is_prefix, text, .. } = source;
        // A row that has outlasted its tenant may have built its key from what was wiped then.
        let earlier = format!("ob_e.results ->> {}", sql::literal(text.get_ref()));
        let key = match plan.reads(table, text).reads_other_rows() {
            true => format!("coalesce({}, {})", plan.entry(table, &earlier, "true"), source.key),
            false => source.key.clone(),
        };
        let of_table = selections.iter().filter(|selection| selection.table.id == table.id);
        let exported = of_table.filter(|selection| column.is_none_or(|name| selection.columns.contains(&name)));
        for (_, condition) in exported.flat_map(|s| &s.conditions).filter(|(other, _)| other.index == rule.index) {
            let (store, rows) = (sql::literal(store), source.rows());
            let select = format!(
                "SELECT json_build_array({store}, {key})::text AS json FROM {rows} WHERE {condition} AND {key} <> ''"
            );
            read(conn, &select, tenants, |json| found[usize::from(is_prefix)].push_json(json))?;
        }
    }
    Ok(found)
}

/// Adds what the stores list to the files that rows name. Returns each once, in order.
pub fn gather(session: &Session, tenant: &str, [mut files, prefixes]: [Files; 2]) -> Result<Files> {
    let (plan, stores) = (session.plan()?, &session.app.stores);
    for name in plan.file_sources().iter().map(|source| source.store).unique() {
        stores.confirmed(name)?;
    }
    prefixes.in_batches(|prefixes| {
        let folders = prefixes.into_iter().map(|(store, prefix)| (store, prefix.trim_end_matches('/').to_owned()));
        for (store, folders) in folders.unique().into_group_map() {
            let too_wide = session.too_wide(&store, tenant, &folders)?;
            let is_listed = |folder: &String| key::check_foreign(folder).is_ok() && !too_wide.contains(folder);
            for folder in folders.into_iter().filter(is_listed) {
                match stores.get(&store)?.list(&folder, &mut |file| files.push(&(store.clone(), file.key))) {
                    // Reading it fails in the same way, which puts it in the manifest.
                    Err(error) if error.downcast_ref().is_some_and(Fault::is_of_the_key) => {
                        files.push(&(store.clone(), folder))?
                    }
                    listed => listed.map(drop)?,
                }
            }
        }
        Ok(())
    })?;
    for place in session.containers_of(tenant)? {
        if session.look(|conn, plan| containers::is_own(conn, plan, &place, tenant))? {
            session.survey_all(place.store, &[place.prefix], |file, claim| {
                if claim.is_none() { files.push(&(place.store.to_owned(), file.key)) } else { Ok(()) }
            })?;
        }
    }
    let mut sorted = Spool::new()?;
    session.app.db.blocking(|conn| {
        // As bytes, since the database's encoding may lack a character of a listed name.
        query("CREATE TEMP TABLE ob_export (bytes bytea) ON COMMIT DROP").execute(conn)?;
        files.in_batches(|files| {
            let files = files.iter().map(serde_json::to_vec).try_collect()?;
            query("INSERT INTO pg_temp.ob_export SELECT unnest($1)").byte_lists(files).execute(conn).map(drop)
        })?;
        query("SELECT 0::bigint AS id, bytes FROM pg_temp.ob_export GROUP BY bytes ORDER BY bytes")
            .each(conn, |file: Blob| sorted.push_json(str::from_utf8(&file.bytes)?))
    })?;
    Ok(sorted)
}

pub fn add(session: &Session, archive: &mut Archive<impl Write>, store: &str, key: &str) -> Result<()> {
    if key::check_foreign(key).is_err() {
        return archive.leave_out_file(store, key, "not a key in the store");
    }
    match session.app.stores.get(store)?.fetch(key).with_context(|| format!("cannot read a file in store `{store}`"))? {
        Ok(file) => archive.add_file(store, key, file),
        Err(why) => archive.leave_out_file(store, key, &why),
    }
}
