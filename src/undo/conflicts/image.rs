//! The rows of one table as an undo would leave them.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::Trial;
use crate::catalog::{Column, Family};
use crate::db::{self, query};
use crate::journal::Part;
use crate::journal::anchors;
use crate::plan::{Plan, Table};
use crate::sql;
use crate::undo::lines::{self, Lines};
use crate::undo::statements::{self, Fitted, Revert, Work};

/// Beside the table's columns: the journal's lines about the row; where it lies today, if it is visible; its block; the
/// columns that get another value; those of them that must not; the references that it comes back without; and whether
/// the row is left as it is.
const OWN_COLUMNS: &str = "ADD ob_image_row bigint, ADD ob_lines bigint[], ADD ob_oid oid, ADD ob_tid tid, ADD ob_block bigint, \
    ADD ob_changed text[] DEFAULT '{}', ADD ob_held text[] DEFAULT '{}', ADD ob_nulled text[] DEFAULT '{}', \
    ADD ob_is_skipped boolean DEFAULT false";

const SHOWN_VALUES: usize = 20;
const SHOWN_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct Refusals {
    pub count: u64,
    /// What the first of them have in the columns.
    pub values: Vec<String>,
}

pub struct Image<'a> {
    pub table: &'a Table,
    pub has_new_rows: bool,
    pub has_blocked_rows: bool,
    pub has_skips: bool,
    pub written: BTreeSet<&'a str>,
    /// The columns that will take their default, which is not known here.
    pub unknown: BTreeSet<&'a str>,
}

impl<'a> Trial<'a> {
    pub(super) fn replay(&mut self, conn: &mut PgConnection, lines: &Lines, is_resumed: bool) -> Result<()> {
        let (plan, request) = (&*self.undo.plan, self.undo.request);
        let skip = |conn: &mut PgConnection, column: Option<&str>, condition: &str| -> Result<u64> {
            let column = column.map_or("NULL".to_owned(), sql::literal);
            let select = format!(
                "WITH ob_l AS (SELECT * FROM {}) SELECT ob_line, {column}::text FROM ob_l WHERE {condition}",
                lines.select(1)
            );
            Ok(lines.query(lines::skipping(request, &select)).column::<u64>(conn)?.iter().sum())
        };
        if let Part::Echoed { table } = &lines.part
            && let Some(table) = plan.table(table)
        {
            self.echoes.entry(table.id).or_default().insert(lines.pack.id);
        }
        let fitted = match statements::fit(conn, self.undo, lines)? {
            None => return Ok(()),
            Some(Err((table, why))) => return skip(conn, None, "true").map(|count| self.note(&table, &why, count)),
            Some(Ok(fitted)) => fitted,
        };
        let table = &plan.tables[fitted.table.id];
        for (then, now) in fitted.stored.replaced() {
            if !matches!(&lines.part, Part::Changed(change) if !change.written.contains(&then.name)) {
                let why = match fitted.stored.column(&then.name) {
                    Some(old) => format!(
                        "`{}` is new, and would stay empty; skip this, and fill it from `{}`",
                        now.name, old.name
                    ),
                    None => format!(
                        "`{}` is gone; if `{}` has replaced it, add it again until the undo is done",
                        then.name, now.name
                    ),
                };
                self.note(table.name(), &why, lines.left(conn)?);
            }
        }
        for (column, fields, is_alone) in retyped(&fitted) {
            let length =
                column.max_length.map_or(String::new(), |most| format!(" OR length(rtrim(ob_v, ' ')) > {most}"));
            let misfits = format!(
                "ARRAY[{0}] && ARRAY(SELECT ob_v FROM (SELECT DISTINCT unnest(ARRAY[{0}]) FROM ob_l OFFSET 0) ob_d (ob_v) \
                 WHERE NOT offboard.fits(ob_v, {1}){length})",
                fields.iter().map(|at| lines.field(*at)).join(", "),
                sql::literal(&column.declared_type),
            );
            let count = skip(conn, is_alone.then_some(&column.name), &misfits)?;
            self.note(table.name(), &format!("`{}` no longer takes the value that it had", column.name), count);
        }
        if let Work::Revert(revert) = &fitted.work
            && revert.is_wipe()
            && !is_resumed
        {
            self.note_those_in_use(conn, &fitted, revert)?;
        }
        if plan.is_erasure() {
            self.note_claims(conn, &fitted)?;
        }
        let image = match self.images.entry(table.id) {
            Entry::Vacant(entry) => entry.insert(Image::create(conn, table)?),
            Entry::Occupied(entry) => entry.into_mut(),
        };
        let revert = match &fitted.work {
            Work::Insert(values) => return image.insert(conn, &fitted, values),
            Work::Revert(revert) if revert.written().next().is_none() => return Ok(()),
            Work::Revert(revert) => revert,
        };
        let found = image.revert(conn, &fitted, revert)?;
        if let Some(column) = revert.retyped_identity() {
            let why = format!("the row is not found, perhaps because `{}` has another type now", column.name);
            self.note(table.name(), &why, lines.left(conn)?.saturating_sub(found));
        }
        Ok(())
    }
}

/// The columns that may refuse a stored value, each with its places in a line, and whether it can be skipped alone.
fn retyped<'f>(fitted: &'f Fitted) -> Vec<(&'f Column, Vec<usize>, bool)> {
    let Fitted { stored, work, .. } = fitted;
    let then = stored.shape.columns.iter().zip(&stored.columns).enumerate();
    let changed = then.filter_map(|(at, (then, now))| {
        now.filter(|now| !now.generated && (now.declared_type != then.declared_type || now.family == Family::Enum))
            .zip(Some(at))
    });
    let places = |(column, at): (&'f Column, usize)| match work {
        Work::Insert(_) => Some((column, vec![at + 1], false)),
        Work::Revert(revert) => {
            let pair = revert.columns.iter().find(|pair| pair.column == column)?;
            Some((column, revert.fields(pair).to_vec(), !pair.is_anchor && !pair.is_identity))
        }
    };
    changed.filter_map(places).collect()
}

impl<'a> Image<'a> {
    pub fn create(conn: &mut PgConnection, table: &'a Table) -> Result<Image<'a>> {
        let (written, unknown) = Default::default();
        let image = Image { table, has_new_rows: false, has_blocked_rows: false, has_skips: false, written, unknown };
        let columns = table.relation.columns.iter();
        let columns =
            columns.map(|column| format!("CAST({0} AS {1}) AS {0}", sql::ident(&column.name), column.base_type));
        let (name, scan) = (image.name(), table.scan());
        conn.batch_execute(&format!(
            "CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {} FROM {scan} WITH NO DATA; ALTER TABLE {name} {OWN_COLUMNS}; \
             CREATE UNIQUE INDEX ON {name} (ob_oid, ob_tid) WHERE ob_tid IS NOT NULL",
            columns.format(", ")
        ))?;
        Ok(image)
    }

    pub fn name(&self) -> String {
        format!("pg_temp.ob_image{}", self.table.id)
    }

    /// For FROM and UPDATE, under the table's own name.
    pub fn scan(&self) -> String {
        format!("{} {}", self.name(), self.table.alias())
    }

    fn insert(&mut self, conn: &mut PgConnection, fitted: &Fitted, values: &[(&Column, String)]) -> Result<()> {
        let is_given = |column: &Column| column.generated || fitted.inserted(column).is_some();
        let defaulted = self.table.relation.columns.iter().filter(|column| column.has_default && !is_given(column));
        self.unknown.extend(defaulted.map(|column| column.name.as_str()));
        let insert = format!(
            "WITH ob_new AS (INSERT INTO {} ({}, ob_image_row, ob_lines, ob_block) SELECT {}, ob_line, ARRAY[ob_line], {}::bigint FROM {} \
             RETURNING ob_block) SELECT to_json(count(ob_block) > 0)::text AS json FROM ob_new",
            self.name(),
            values.iter().map(|(column, _)| sql::ident(&column.name)).format(", "),
            values.iter().map(|(_, value)| value).format(", "),
            fitted.lines.field(fitted.stored.shape.columns.len() + 1),
            fitted.lines.select(1),
        );
        self.has_new_rows = true;
        self.has_blocked_rows |= fitted.lines.query(insert).load::<bool>(conn)?[0];
        Ok(())
    }

    /// Returns how many lines found their row.
    fn revert(&mut self, conn: &mut PgConnection, fitted: &Fitted, revert: &Revert) -> Result<u64> {
        let (table, name) = (self.table, self.name());
        let written = revert.written().filter_map(|pair| table.relation.column(&pair.column.name));
        self.written.extend(written.map(|column| column.name.as_str()));
        let (rows, is_its) = revert.matches(fitted, &table.scan(), &fitted.lines.select(1));
        let (oid, place) = (table.column("tableoid"), table.column("ctid"));
        let fetch = format!(
            "INSERT INTO {name} SELECT {}.*, ob_w.ob_line, '{{}}', {oid}, {place} FROM {} JOIN {rows} ON {is_its} \
             ON CONFLICT DO NOTHING",
            table.alias(),
            table.scan(),
        );
        fitted.lines.query(fetch).execute(conn)?;
        let differs = revert.written().map(|pair| {
            format!(
                "CASE WHEN ({})::text COLLATE \"C\" IS DISTINCT FROM {}::text COLLATE \"C\" THEN {} END",
                revert.value(table, pair),
                table.column(&pair.column.name),
                sql::literal(&pair.column.name)
            )
        });
        let (rows, is_its) = revert.matches(fitted, &self.scan(), &fitted.lines.select(1));
        let update = format!(
            "UPDATE {} SET {}, ob_lines = ob_lines || ob_w.ob_line, ob_changed = ob_changed || array_remove(ARRAY[{}]::text[], NULL) \
             FROM {rows} WHERE {is_its}",
            self.scan(),
            revert.assignments(table),
            differs.format(", "),
        );
        let key = revert.key().map(|column| sql::ident(&column.name)).join(", ");
        if key.is_empty() {
            // With no index, a nested loop on a low estimate would be quadratic.
            return db::without_loops(conn, |conn| fitted.lines.query(update).execute(conn));
        }
        // And so would reading the whole image for each pack.
        let index =
            format!("CREATE INDEX IF NOT EXISTS ob_image{}_key ON {name} ({key}); ANALYZE {name} ({key})", table.id);
        conn.batch_execute(&index)?;
        fitted.lines.query(update).execute(conn)
    }

    /// The planner often expects one dangling row where all are, and would read the whole image for each.
    pub fn prepare_for_joins(&self, conn: &mut PgConnection, plan: &Plan) -> Result<()> {
        let targets =
            plan.links_of(&self.table.incoming).map(|link| link.targets.iter().map(|it| &it.name).collect_vec());
        let keys = targets.unique().filter(|names| self.has_new_rows && self.table.relation.is_unique_on(names));
        let name = self.name();
        let indexes = keys
            .map(|names| format!("CREATE INDEX ON {name} ({});", names.iter().map(|it| sql::ident(it)).format(", ")));
        Ok(conn.batch_execute(&format!("{} ANALYZE {name}", indexes.format(" ")))?)
    }

    /// Whether the undo can break a constraint on those columns.
    pub fn touches(&self, columns: &[String]) -> bool {
        let is_among = |names: &BTreeSet<&str>| columns.iter().any(|name| names.contains(name.as_str()));
        (self.has_new_rows || is_among(&self.written)) && !is_among(&self.unknown)
    }

    /// Of the rows that meet `condition`, keeps those `columns` from getting their old values; or if that is not enough,
    /// skips the row.
    pub fn refuse(
        &mut self,
        conn: &mut PgConnection,
        plan: &Plan,
        columns: &[String],
        condition: &str,
    ) -> Result<Refusals> {
        let shown = columns.iter().filter_map(|name| self.table.relation.column(name)).map(|column| {
            let value = match self.table.why_secret(column) {
                Some(_) => "'(secret)'".to_owned(),
                None => {
                    format!("coalesce(left({}::text, {SHOWN_CHARACTERS}), 'NULL')", self.table.column(&column.name))
                }
            };
            format!("{} || {value} COLLATE \"default\"", sql::literal(&format!("{} = ", column.name)))
        });
        let shown = shown.format(", ");
        let anchors = sql::literals(anchors(plan, self.table).iter().filter(|name| columns.contains(name)));
        let columns = sql::literals(columns);
        let update = format!(
            "WITH ob_refused AS (UPDATE {} SET ob_held = ob_held || ARRAY(SELECT unnest(ob_changed) INTERSECT SELECT unnest({columns})), \
             ob_is_skipped = NOT ob_changed && {columns} OR ob_changed && {anchors} \
             WHERE NOT ob_is_skipped AND NOT ob_held && {columns} AND (ob_tid IS NULL OR ob_changed && {columns}) AND {condition} \
             RETURNING array_to_string(ARRAY[{shown}]::text[], ', ') AS ob_values) \
             SELECT json_build_array(count(*), ARRAY(SELECT DISTINCT encode(textsend(ob_values), 'hex') FROM ob_refused ORDER BY 1 LIMIT {SHOWN_VALUES}))::text AS json \
             FROM ob_refused",
            self.scan()
        );
        let (count, values): (u64, Vec<String>) = query(update).load(conn)?.remove(0);
        self.has_skips |= count > 0;
        // As bytes, since in a database in SQL_ASCII they may be any.
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Refusals { count, values: values.iter().map(hex::decode).map_ok(text).try_collect()? })
    }

    /// Skips the rows that those lines are about. Returns how many.
    pub fn skip(&mut self, conn: &mut PgConnection, lines: &[i64]) -> Result<u64> {
        let update = format!(
            "UPDATE {0} SET ob_is_skipped = true WHERE ob_image_row IN (\
             SELECT ob_image_row FROM {0}, unnest(ob_lines) ob_line WHERE ob_line IN (SELECT unnest($1)))",
            self.name()
        );
        self.has_skips = true;
        db::without_loops(conn, |conn| query(update).ints(lines).execute(conn))
    }

    /// Has the removed rows that meet `condition` come back without `column`. Returns how many.
    pub fn let_go(&mut self, conn: &mut PgConnection, column: &str, condition: &str) -> Result<u64> {
        let (name, nulled) = (sql::ident(column), sql::literals([column]));
        let update = format!(
            "UPDATE {} SET {name} = NULL, ob_nulled = ob_nulled || {nulled} WHERE ob_tid IS NULL AND NOT ob_is_skipped AND {condition}",
            self.scan()
        );
        query(update).execute(conn).inspect(|count| self.has_skips |= *count > 0)
    }

    /// Whether a row that was removed stays so.
    pub fn has_lost_rows(&self, conn: &mut PgConnection) -> Result<bool> {
        query(format!("SELECT EXISTS (SELECT FROM {} WHERE ob_is_skipped AND ob_tid IS NULL)", self.name())).value(conn)
    }

    pub fn note_skips(&self, conn: &mut PgConnection, request: i64) -> Result<()> {
        let select = format!(
            "SELECT ob_line, ob_column FROM {}, unnest(ob_lines) ob_line, \
             unnest(CASE WHEN ob_is_skipped THEN '{{NULL}}' ELSE ob_held || ob_nulled END) ob_column",
            self.name()
        );
        if self.has_skips { query(lines::skipping(request, &select)).execute(conn).map(drop) } else { Ok(()) }
    }

    pub fn require_rights(&self, conn: &mut PgConnection) -> Result<()> {
        let ask = query("SELECT json_build_array(has_table_privilege($1::oid, 'INSERT'), current_user)");
        let (may_insert, role): (bool, String) = ask.int(self.table.relation.oid).value(conn)?;
        let (table, role) = (self.table.relation.sql(), sql::ident(&role));
        ensure!(
            may_insert || !self.has_new_rows,
            "the role {role} may not put rows back; GRANT INSERT ON {table} TO {role};"
        );
        Ok(())
    }
}
