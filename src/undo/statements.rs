//! Fits the journal's lines to today's tables. The same SQL serves the trial and the undo itself.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Undo;
use super::lines::{IN_USE, Lines};
use crate::catalog::{Action, Column, Event};
use crate::journal::{Change, Part};
use crate::plan::{Link, Plan, Stored, Table};
use crate::sql::{self, Condition};
use crate::vault::restore;

/// Lines of removed or changed rows, with their table as it is today.
pub struct Fitted<'a> {
    pub lines: &'a Lines<'a>,
    pub table: &'a Table,
    pub stored: Stored<'a>,
    pub work: Work<'a>,
}

pub enum Work<'a> {
    /// Each column that gets a value, and the SQL for it.
    Insert(Vec<(&'a Column, String)>),
    Revert(Revert<'a>),
}

pub struct Revert<'a> {
    change: &'a Change,
    tenant: &'a str,
    /// Those of the change's columns that still exist.
    pub columns: Vec<Paired<'a>>,
}

/// A column whose old value is `ob_o<at>`, and whose new one is `ob_n<at>`.
pub struct Paired<'a> {
    pub at: usize,
    pub column: &'a Column,
    pub is_identity: bool,
    pub is_anchor: bool,
    pub is_written: bool,
    /// A migration has given it another type since.
    pub is_retyped: bool,
    /// It is an array of references.
    is_list: bool,
}

/// `None` for lines that are no rows. The error is a table's name, and why none of its lines can go back.
pub type Fit<'a> = Option<Result<Fitted<'a>, (String, String)>>;

pub fn fit<'a>(conn: &mut PgConnection, undo: &'a Undo, lines: &'a Lines<'a>) -> Result<Fit<'a>> {
    let (plan, tenant) = (&*undo.plan, &*undo.tenant);
    let (Part::Removed { table: name, shape } | Part::Changed(Change { table: name, shape, .. })) = &lines.part else {
        return Ok(None);
    };
    let stored = Stored::new(Some(plan), 0, name.clone(), shape.clone());
    let misfit = |why: String| Ok(Some(Err((name.clone(), why))));
    let Some(table) = stored.table else {
        return misfit(format!("the table is gone; if it was renamed, add was = {name:?} to its rule"));
    };
    let event = if matches!(lines.part, Part::Changed(_)) { Event::Update } else { Event::Insert };
    if let Some(rule) = table.relation.rewrites.iter().find(|rewrite| rewrite.event == event) {
        return misfit(format!(
            "CREATE RULE {} would rewrite it; disable that until the undo ends",
            sql::ident(&rule.name)
        ));
    }
    let work = match &lines.part {
        Part::Changed(change) => {
            let moved = change.anchors.iter().filter(|name| change.written.contains(name));
            if let Some(lost) = shape.key.iter().chain(moved).find(|name| stored.column(name).is_none()) {
                return misfit(format!("`{lost}`, by which its rows are known, is gone"));
            }
            let pair = |(at, name): (usize, &String)| {
                let column = stored.column(name)?;
                let is_identity = (shape.key.is_empty() && !column.generated) || shape.key.contains(name);
                let is_retyped = !column.generated
                    && shape
                        .columns
                        .iter()
                        .any(|then| then.name == *name && then.declared_type != column.declared_type);
                let (is_anchor, is_written) = (change.anchors.contains(name), change.written.contains(name));
                let is_list = plan.links_of(&table.outgoing).any(|link| link.is_list() && link.columns[0] == *column);
                Some(Paired {
                    at,
                    column,
                    is_identity,
                    is_anchor,
                    is_written: is_written && !column.generated,
                    is_retyped,
                    is_list,
                })
            };
            Work::Revert(Revert {
                change,
                tenant,
                columns: change.columns.iter().enumerate().filter_map(pair).collect(),
            })
        }
        _ => match restore::as_stored(conn, plan, &stored)? {
            Ok(values) => {
                let nulled = |column: &Column| {
                    plan.links_of(&table.outgoing).any(|link| lets_go(plan, link) && link.columns[0] == *column)
                };
                let unless_skipped = |(column, value): (&'a Column, String)| match nulled(column) {
                    true => {
                        (column, format!("CASE WHEN NOT {} THEN {value} END", lines.is_skipped(Some(&column.name))))
                    }
                    false => (column, value),
                };
                Work::Insert(values.into_iter().map(unless_skipped).collect())
            }
            Err(column) => return misfit(format!("`{}` is new, and needs a value; give it a default", column.name)),
        },
    };
    Ok(Some(Ok(Fitted { lines, table, stored, work })))
}

/// Whether the database would have nulled the link, had its row been there when its target went.
pub fn lets_go(plan: &Plan, link: &Link) -> bool {
    let says_whose = plan.tables[link.child].rules.iter().any(|rule| rule.lineage().contains(&link.id));
    let is_optional = matches!(&link.columns[..], [column] if !column.required && !column.null_checked);
    link.on_delete == Action::SetNull && is_optional && !says_whose
}

impl Fitted<'_> {
    /// The SQL for what a removed row gets in that column.
    pub fn inserted(&self, column: &Column) -> Option<&str> {
        let Work::Insert(values) = &self.work else { return None };
        values.iter().find(|(own, _)| *own == column).map(|(_, value)| value.as_str())
    }
}

impl Revert<'_> {
    pub fn written(&self) -> impl Iterator<Item = &Paired<'_>> {
        self.columns.iter().filter(|pair| pair.is_written)
    }

    pub fn is_wipe(&self) -> bool {
        self.change.is_wipe && !self.change.shape.key.is_empty()
    }

    /// Whether the column's old value comes back whatever a job has made of the blank.
    fn overrules(&self, pair: &Paired) -> bool {
        self.is_wipe() && pair.is_written && !pair.is_anchor && !pair.is_identity
    }

    /// The columns of its key, if it has one.
    pub fn key(&self) -> impl Iterator<Item = &Column> {
        let is_keyed = !self.change.shape.key.is_empty();
        self.columns.iter().filter(move |pair| is_keyed && pair.is_identity).map(|pair| pair.column)
    }

    /// The places in a line of a column's two values.
    pub fn fields(&self, pair: &Paired) -> [usize; 2] {
        [pair.at + 1, self.change.columns.len() + pair.at + 1]
    }

    /// A column by which the rows are found, and whose values a migration may have rewritten.
    pub fn retyped_identity(&self) -> Option<&Column> {
        self.columns.iter().find(|pair| pair.is_retyped && (pair.is_identity || pair.is_anchor)).map(|pair| pair.column)
    }

    /// For RETURNING: true if a column has not got its old value, since it had a newer one.
    pub fn keeps_newer(&self, table: &Table) -> Condition {
        let changed = self.written().filter(|pair| !pair.is_anchor);
        sql::any_of(changed.map(|pair| format!("NOT ({} OR {})", pair.is_back(table), pair.was_left_alone())))
    }

    /// True if an old value would take the place of one that was written since.
    pub fn overwrites(&self, table: &Table) -> Condition {
        let overruling = self.columns.iter().filter(|pair| self.overrules(pair));
        sql::any_of(
            overruling.map(|pair| {
                format!("({} AND NOT ({} OR {}))", pair.wins(), pair.is_as_left(table), pair.is_back(table))
            }),
        )
    }

    /// What follows SET.
    pub fn assignments(&self, table: &Table) -> String {
        self.written().map(|pair| format!("{} = {}", sql::ident(&pair.column.name), self.value(table, pair))).join(", ")
    }

    /// What a written column becomes. A value that someone has changed since is kept, but in a tombstone, and for
    /// the tenant in a document and the references that were taken out of a list.
    pub fn value(&self, table: &Table, pair: &Paired) -> String {
        let is_within = |field: &&Paired| field.at != pair.at && table.holder(field.column).name == pair.column.name;
        let kept = self.columns.iter().filter(is_within).fold(table.column(&pair.column.name), |held, field| {
            let (old, new) = (format!("ob_w.ob_o{}", field.at), format!("ob_w.ob_n{}", field.at));
            format!("(CASE WHEN {old} <> {new} THEN {} ELSE {held} END)", table.given(field.column, &held, &old))
        });
        let is_detached_list = pair.is_list && self.change.anchors.is_empty();
        let kept = if is_detached_list { pair.with_lost_elements(&kept) } else { kept };
        let gets_old = sql::any![pair.is_as_left(table), self.overrules(pair).then(|| pair.wins())];
        format!("CASE WHEN {gets_old} THEN ob_w.ob_o{} ELSE {kept} END", pair.at)
    }

    /// The lines in `source` as `ob_w`, and the condition that joins them to their rows in `target`, which goes by the table's name.
    pub fn matches(&self, fitted: &Fitted, target: &str, source: &str) -> (String, Condition) {
        let Fitted { lines, table, .. } = fitted;
        let values = self.columns.iter().flat_map(|pair| {
            let is_wanted =
                (pair.is_written && !pair.is_anchor).then(|| sql::not(lines.is_skipped(Some(&pair.column.name))));
            ["o", "n"].into_iter().zip(self.fields(pair)).map(move |(age, field)| {
                let value = format!("CAST({} AS {})", lines.field(field), pair.column.base_type);
                match &is_wanted {
                    // The row is known by its new values, so a skipped one is made the old one too.
                    Some(is_wanted) if pair.is_identity && age == "o" => {
                        let new = format!("CAST({} AS {})", lines.field(self.fields(pair)[1]), pair.column.base_type);
                        format!("CASE WHEN {is_wanted} THEN {value} ELSE {new} END AS ob_o{}", pair.at)
                    }
                    Some(is_wanted) if !pair.is_identity => {
                        format!("CASE WHEN {is_wanted} THEN {value} END AS ob_{age}{}", pair.at)
                    }
                    _ => format!("{value} AS ob_{age}{}", pair.at),
                }
            })
        });
        let wins = self.columns.iter().filter(|pair| self.overrules(pair)).map(|pair| {
            let [is_in_use, is_held] = [IN_USE, &pair.column.name].map(|name| lines.is_skipped(Some(name)));
            format!("NOT ({is_in_use} OR {is_held}) AS ob_wins{}", pair.at)
        });
        let rows = format!("SELECT ob_line, {} FROM {source}", values.chain(wins).format(", "));
        let identity = self.columns.iter().filter(|pair| pair.is_identity);
        if !self.change.shape.key.is_empty() {
            let is_row = identity.map(|pair| {
                format!("{} = {}", table.column(&pair.column.name), pair.as_today(&format!("ob_w.ob_n{}", pair.at)))
            });
            let anchors = self.columns.iter().filter(|pair| pair.is_anchor && !pair.is_identity);
            return (
                format!("({rows} OFFSET 0) ob_w"),
                sql::all_of(
                    is_row.chain(anchors.map(|pair| pair.is_as_left(table))).chain(is_not_erased(table, self.tenant)),
                ),
            );
        }
        // Rows that are alike are paired off one by one.
        let left = as_text(identity.clone().map(|pair| pair.as_today(&format!("ob_n{}", pair.at))));
        let now = as_text(identity.map(|pair| pair.as_today(&table.column(&pair.column.name))));
        let (oid, place) = (table.column("tableoid"), table.column("ctid"));
        let paired = format!(
            "(WITH ob_r AS (SELECT *, {left} AS ob_all, row_number() OVER (PARTITION BY {left}) AS ob_nth FROM ({rows}) ob_v) \
             SELECT * FROM ob_r JOIN (SELECT {oid} AS ob_in, {place} AS ob_at, {now} AS ob_all, row_number() OVER (PARTITION BY {now}) AS ob_nth \
             FROM {target} WHERE {now} IN (SELECT ob_all FROM ob_r)) ob_t USING (ob_all, ob_nth) OFFSET 0) ob_w"
        );
        (paired, format!("{oid} = ob_w.ob_in AND {place} = ob_w.ob_at").into())
    }
}

impl Paired<'_> {
    /// True while the row has the value that the split gave it.
    fn is_as_left(&self, table: &Table) -> String {
        self.is_same(&table.column(&self.column.name), &format!("ob_w.ob_n{}", self.at))
    }

    /// True while the row has its old value.
    fn is_back(&self, table: &Table) -> String {
        self.is_same(&table.column(&self.column.name), &format!("ob_w.ob_o{}", self.at))
    }

    fn was_left_alone(&self) -> String {
        self.is_same(&format!("ob_w.ob_n{}", self.at), &format!("ob_w.ob_o{}", self.at))
    }

    /// True if the old value comes back over a later one. Where the wipe took nothing, a backfill stays.
    fn wins(&self) -> String {
        format!("(ob_w.ob_wins{} AND NOT {})", self.at, self.was_left_alone())
    }

    /// As text, since not every type can be compared.
    fn is_same(&self, one: &str, other: &str) -> String {
        let [one, other] = [one, other].map(|value| self.as_today(value));
        format!("{one}::text COLLATE \"C\" IS NOT DISTINCT FROM {other}::text COLLATE \"C\"")
    }

    /// With the scale or the precision that the column has now. Only for comparing, since such a cast may cut a value.
    fn as_today(&self, value: &str) -> String {
        let Column { declared_type, base_type, .. } = self.column;
        match self.is_retyped && declared_type != base_type {
            true => format!("(CASE num_nulls({value}) WHEN 0 THEN {value}::{declared_type}::{base_type} END)"),
            false => value.to_owned(),
        }
    }

    /// The list `held`, and after it the elements that the split took out and that it lacks.
    fn with_lost_elements(&self, held: &str) -> String {
        let (at, held) = (self.at, format!("{held}::{}", self.column.base_type));
        format!(
            "CASE WHEN array_ndims({held}) = 1 OR cardinality({held}) = 0 THEN {held} || ARRAY(\
             SELECT ob_v FROM unnest(ob_w.ob_o{at}) WITH ORDINALITY ob_e (ob_v, ob_n) \
             WHERE ob_v IS NOT NULL AND (ob_v = ANY (ob_w.ob_n{at}) OR ob_v = ANY ({held})) IS NOT TRUE ORDER BY ob_n) ELSE {held} END"
        )
    }
}

/// A row as one text. Each value is cast by itself, as the journal's were, which drops the padding of a `char(n)`.
pub fn as_text(values: impl Iterator<Item = String>) -> String {
    format!("ROW({})::text COLLATE \"C\"", values.map(|value| format!("{value}::text")).format(", "))
}

/// A person who has been erased since stays where they are. `undone` is their key if it is that erasure which is undone.
fn is_not_erased(table: &Table, undone: &str) -> Option<String> {
    let is_another = format!("offboard.is_person(ob_t.tenant_id) AND ob_t.tenant_id <> {}", sql::literal(undone));
    let is_erased = || table.tombstone(&table.key_as_stored(), &is_another);
    table.rules.iter().any(|rule| rule.is_customer).then(|| format!("{} IS NOT TRUE", is_erased()))
}
