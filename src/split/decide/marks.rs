//! Takes the tenant's marks from a sample of the rows that are about to go or be wiped.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Decision;
use super::work::has_fate;
use crate::catalog::Column;
use crate::db::query;
use crate::evidence::marks::{Marks, choice};
use crate::plan::Table;
use crate::split::Fate;
use crate::split::statement::Statement;
use crate::tenants::Tenant;
use crate::vault::pack;
use crate::vault::wire::Sent;

const SAMPLED_PEOPLE: u64 = 5_000;
const SAMPLED_ROWS: u64 = 500;
/// A longer value is no mark, though a wiped one may have addresses in it.
const LONGEST_VALUE: usize = 256;
const LONGEST_WIPED: usize = 1024;
/// So much of a text is read for the files that it names, unless it is stored in more than `LARGEST_TEXT`.
const READ_FOR_FILES: usize = 8 << 10;
const LARGEST_TEXT: usize = 64 << 10;

/// For a decision about one live tenant, before any of it is applied.
pub fn take(conn: &mut PgConnection, decision: &Decision) -> Result<Marks> {
    let (plan, key) = (decision.reach.plan, &*decision.scope.tenants[0]);
    let tenant: Option<Tenant> = if plan.is_erasure() {
        None
    } else {
        query(plan.select_tenants(&plan.is_tenant())).text(key).rows(conn)?.pop()
    };
    let (name, display_name) = tenant.map(|tenant| (tenant.name, tenant.display_name)).unwrap_or_default();
    let mut marks = Marks::of_request(plan, key, &name.unwrap_or_default(), &display_name.unwrap_or_default());
    // People first, so that an address is known as theirs and not as an invitation's.
    for table in decision.reach.tables().sorted_by_key(|table| !table.has_tombstones()) {
        let (rows, sources) = (decision.count(table, &Fate::LOSING_FILES), choice::sources(plan, table));
        if rows == 0 || sources.is_empty() {
            continue;
        }
        let sample = sample(table, rows, sources.iter().map(|source| source.column));
        let sample: Vec<Sent> = sample.send(conn, decision.scope, |query, conn| query.all(conn))?;
        let read = |row: &Sent| pack::Row(&row.line.0).fields().map(|fields| (usize::try_from(row.id).ok(), fields));
        let sample: Vec<_> = sample.iter().map(read).try_collect()?;
        let key = sources.iter().position(|source| source.is_key);
        for (wiped_by, rows) in sample.into_iter().into_group_map() {
            for (at, source) in sources.iter().enumerate() {
                let values = rows.iter().filter_map(|row| row[at].as_deref());
                let values =
                    values.filter(|value| table.has_tombstones() || value.len() <= LONGEST_VALUE).collect_vec();
                source.add(&mut marks, &values, wiped_by.map(|rule| &table.rules[rule]));
                let keyed =
                    rows.iter().filter_map(|row| Some((key.and_then(|key| row[key].as_deref()), row[at].as_deref()?)));
                source.add_mentions(&mut marks, keyed, wiped_by.map(|rule| &table.rules[rule]));
            }
        }
    }
    Ok(marks.without_repeats())
}

/// Selects the rule that wipes a row, or -1, and its `columns`. The rows are spread evenly, since a log may have only
/// the newest.
fn sample<'a>(table: &Table, rows: u64, columns: impl Iterator<Item = &'a Column>) -> Statement {
    let (most, largest, longest) = match table.has_tombstones() {
        true => (SAMPLED_PEOPLE, LONGEST_WIPED, LONGEST_WIPED),
        false => (SAMPLED_ROWS, LARGEST_TEXT, READ_FOR_FILES),
    };
    let value = |column: &Column| {
        let name = table.column(&column.name);
        let text = choice::with_given_name(table, column, &format!("{name}::text"));
        format!("CASE WHEN pg_column_size({name}) <= {largest} THEN left({text}, {longest}) COLLATE \"C\" END")
    };
    let sql = format!(
        "SELECT CASE WHEN ob_w.ob_fate = 'anonymise' THEN ob_w.ob_rule ELSE -1 END::bigint AS id, {} AS line\n\
         FROM (SELECT * FROM {} ob_w WHERE hashint8(ob_id) % {} = 0 AND {} LIMIT {most}) ob_w JOIN {} ON {}",
        pack::row(columns.map(value)),
        table.work(),
        rows.div_ceil(most),
        has_fate("ob_w", &Fate::LOSING_FILES),
        table.scan(),
        table.is_row("ob_w"),
    );
    Statement::new(format!("take marks from {}", table.name()), sql)
}
