//! Columns that point at several tables, with a type beside them that says which.

use anyhow::Result;
use itertools::Itertools;

use super::names::Names;
use crate::catalog::{Column, Relation, words};
use crate::evidence::sampling::{Cell, Field, Lookup, Sample, Shape};
use crate::policy::writing::sql_name;
use crate::sql;

/// Django's types are rows of this table.
const CONTENT_TYPES: &str = "django_content_type";

pub struct Type<'a> {
    pub filter: String,
    pub cells: Vec<&'a Cell>,
    /// Those that its name suggests.
    pub tables: Vec<&'a Relation>,
}

/// The type column of `key` and the types in the sample, unless it points at one table or none.
pub fn of<'a>(
    table: &'a Relation,
    key: &'a Field<'a>,
    sample: &'a Sample<'a>,
    names: &Names<'a>,
) -> Result<Option<(&'a Column, Vec<Type<'a>>)>> {
    let is_plain = !key.place.is_in_json() && !key.place.is_list;
    let Some(subject) = words::subject(&key.place.label).filter(|_| is_plain) else { return Ok(None) };
    let kinds = table.columns.iter().filter(|column| column.is_named_like_a_type() && *column != key.place.column);
    if let Some(kind) = kinds.clone().find(|kind| is_type_of(kind, &subject)) {
        let types = types(table, key, kind, sample, names)?;
        let named = names.in_full(table, &subject);
        let is_copy = match named.first() {
            Some(parent) => is_copied(table, key, kind, parent, &types, sample)?,
            None => false,
        };
        return Ok((!is_copy).then_some((kind, types)));
    }
    // `row_id` beside `table_name`: only the values say that the two belong together.
    if names.suggested(table, &subject).is_empty()
        && names.person(table, &subject).is_none()
        && key.place.column.looks_like_link()
    {
        for kind in kinds.filter(|kind| !kind.looks_like_link() && !is_anothers(table, kind, key.place.column)) {
            let types = types(table, key, kind, sample, names)?;
            let says_table = words::has(&kind.name, &["table", "model"]) || words::ends_in(&key.place.label, &VAGUE);
            if says_table && 2 * types.iter().filter(|one| !one.tables.is_empty()).count() > types.len() {
                return Ok(Some((kind, types)));
            }
        }
    }
    Ok(None)
}

/// Whether a column beside `key` is named as its type.
pub fn has_type_column(table: &Relation, key: &Column) -> bool {
    let mut kinds = table.columns.iter().filter(|column| column.is_named_like_a_type() && *column != key);
    words::subject(&key.name).is_some_and(|subject| kinds.any(|kind| is_type_of(kind, &subject)))
}

/// Whether `kind` is named as the type of a key with that subject.
fn is_type_of(kind: &Column, subject: &[String]) -> bool {
    let name = words::of(&kind.name);
    let is_django = subject.last().is_some_and(|word| word == "object") && name.ends_with(&words::of("type_id"));
    is_django || name.strip_prefix(subject).is_some_and(|rest| rest.len() == 1 || rest[0] == "content")
}

/// Whether `kind` goes better with another column than with `key`. Any small number beside it would find a row, so
/// `batch_id` must not borrow the `model_type` of `model_id`, nor `transaction_id` the `table_name` of `row_id`.
fn is_anothers(table: &Relation, kind: &Column, key: &Column) -> bool {
    let is_vague = |column: &Column| words::ends_in(&column.name, &VAGUE) && !table.has_foreign_key_on(&column.name);
    table.columns.iter().filter(|other| *other != key).any(|other| {
        words::subject(&other.name).is_some_and(|subject| is_type_of(kind, &subject))
            || is_vague(other) && !is_vague(key)
    })
}

/// Links whose names say nothing of what they point at.
const VAGUE: [&str; 10] = [
    "object_id",
    "row_id",
    "record_id",
    "entity_id",
    "item_id",
    "resource_id",
    "target_id",
    "subject_id",
    "ref_id",
    "reference_id",
];

fn types<'a>(
    table: &'a Relation,
    key: &'a Field<'a>,
    kind: &Column,
    sample: &'a Sample<'a>,
    names: &Names<'a>,
) -> Result<Vec<Type<'a>>> {
    let rows = sample.of(table);
    let groups = key.cells.iter().filter_map(|cell| Some((rows.value(&kind.name, cell.0)?, cell))).into_group_map();
    let content_types = names.in_full(table, &words::of(CONTENT_TYPES)).pop().filter(|_| kind.looks_like_link());
    let mut models = None;
    if let Some((types, id)) = content_types.and_then(|types| Some((types, types.column("id")?))) {
        let lookup = Lookup { select: "app_label || '.' || model".to_owned(), ..Lookup::of(types, &[id]) };
        models = sample.look_up(&lookup, groups.keys().map(|id| vec![*id]))?;
    }
    let column = sql_name(&kind.name);
    let typed = |(value, cells): (&str, Vec<&'a Cell>)| {
        let model = models.as_ref().and_then(|models| models.get(&vec![value]));
        let name = model.map_or(value, String::as_str);
        let filter = match model.and_then(|model| model.split_once('.')) {
            // Its number differs from one database to the next.
            Some((app, model)) => format!(
                "{column} = (SELECT id FROM {CONTENT_TYPES} WHERE app_label = {} AND model = {})",
                sql::literal(app),
                sql::literal(model)
            ),
            None => format!("{column} = {}", sql::literal(value)),
        };
        let can_show = name.parse::<u16>().is_ok()
            || name.split([':', '.', '\\', '/', ' ']).all(|part| part.is_empty() || Shape::is_name(part));
        can_show.then(|| Type { filter, cells, tables: names.suggested(table, &words::of(name)) })
    };
    Ok(groups.into_iter().sorted_by_key(|(value, _)| *value).filter_map(typed).collect())
}

/// Whether `kind` only repeats something of the one `parent` that the key is named for, as `document_type` may.
fn is_copied(
    table: &Relation,
    key: &Field,
    kind: &Column,
    parent: &Relation,
    types: &[Type],
    sample: &Sample,
) -> Result<bool> {
    if !types.is_empty() && types.iter().all(|one| one.tables.is_empty()) {
        return Ok(true);
    }
    let own = words::of(&kind.name);
    let is_original = |column: &&Column| column.is_named_like_a_type() && own.ends_with(&words::of(&column.name));
    let (Some(original), Some(id)) = (parent.columns.iter().find(is_original), parent.column("id")) else {
        return Ok(false);
    };
    let rows = sample.of(table);
    let tuple = |(row, _): &Cell| rows.tuple([key.place.name.as_str(), &kind.name], *row);
    let tuples: Vec<_> = key.cells.iter().filter_map(tuple).unique().collect();
    let count = tuples.len();
    Ok(sample.look_up(&Lookup::of(parent, &[id, original]), tuples)?.is_none_or(|found| 2 * found.len() >= count))
}
