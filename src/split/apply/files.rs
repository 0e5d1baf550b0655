//! Lists the files of the rows that go or are wiped, for the outbox.

use crate::plan::{CREATE_FILE_LIST, FileSource, TableId, files};
use crate::split::chunk::Chunk;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::Binder;
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, values};
use crate::sql;

pub fn list(chunk: &Chunk, with_entries: &[TableId]) -> Vec<Statement> {
    let mut statements = Vec::new();
    for pack in chunk.with(&Fate::LOSING_FILES) {
        let keyed = files::sources(pack.table, pack.rule).enumerate().map(|(at, source)| (values::name(at), source));
        for (key, source) in keyed.filter(|(key, _)| pack.pack.rows.has(key)) {
            let binder = Binder::default();
            let sql = format!(
                "INSERT INTO pg_temp.ob_files SELECT {}, {}, ob_key, {}, {} FROM ({}) ob_w, {} WHERE ob_key IS NOT NULL",
                sql::literal(&pack.pack.tenant),
                sql::literal(source.store),
                source.is_prefix,
                if pack.fate() == Fate::Block { "ob_block" } else { "NULL" },
                binder.select(&pack.pack.rows, [&key, "ob_block"]),
                source.keys_in(&key),
            );
            statements.push(binder.statement(format!("list the files of {}", pack.table.name()), sql));
        }
    }
    for pack in chunk.with(&[Fate::Block]).filter(|pack| with_entries.contains(&pack.table.id)) {
        let reads_others = |source: &FileSource| chunk.reach.plan.reads(pack.table, source.text).reads_other_rows();
        let sources = files::sources(pack.table, pack.rule).filter(reads_others);
        statements.extend(sources.filter_map(|source| list_earlier(&pack, &source)));
    }
    let create = (!statements.is_empty())
        .then(|| Statement::new("create the list of files", CREATE_FILE_LIST).with(Effect::Script));
    create.into_iter().chain(statements).collect()
}

/// What the entry's expression gave before it was edited. Today's may read what the split has wiped since.
fn list_earlier(pack: &Placed, source: &FileSource) -> Option<Statement> {
    let (binder, entries) =
        (Binder::default(), source.remembered(format!("ob_text <> {}", sql::literal(source.text.get_ref())))?);
    let sql = format!(
        "INSERT INTO pg_temp.ob_files SELECT {}, {}, ob_key, {}, ob_block FROM {} JOIN {entries} ob_e ON {}",
        sql::literal(&pack.pack.tenant),
        sql::literal(source.store),
        source.is_prefix,
        pack.joined(&binder, &["ob_block"]),
        pack.table.is_row("ob_e"),
    );
    Some(binder.statement(format!("list the earlier files of {}", pack.table.name()), sql))
}
