//! Values inside a JSON column. Each counts as a column of its table, of text or of a list of texts, named by its path.

use super::model::Table;
use crate::catalog::{Column, Family};
use crate::policy::JsonPath;
use crate::sql;

/// Past the 1,600 columns that a table can have.
const FIRST_NUMBER: i16 = 2_000;

#[derive(Debug, Clone)]
pub struct Field {
    pub column: Column,
    /// The column that it lies in.
    pub holder: Column,
    path: JsonPath,
    reading: Reading,
}

#[derive(Debug, Clone)]
enum Reading {
    Direct,
    /// One value that does not parse must not fail every tenant's split.
    Guarded,
    /// Before `migrate`, which brings the guard.
    Impossible,
}

impl Table {
    /// A column, or a field that the policy uses.
    pub fn find(&self, name: &str) -> Option<&Column> {
        self.relation.column(name).or_else(|| Some(&self.field(name)?.column))
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.column.name == name)
    }

    /// The column that is written in order to change `column`.
    pub fn holder<'a>(&'a self, column: &'a Column) -> &'a Column {
        self.field(&column.name).map_or(column, |field| &field.holder)
    }

    /// What `holder(column)` becomes when `column` is given the SQL text `value`. `held` is what it was.
    pub fn given(&self, column: &Column, held: &str, value: &str) -> String {
        let Some(field) = self.field(&column.name) else { return format!("{value}::text::{}", column.base_type) };
        let is_number = format!("jsonb_typeof({}) = 'number' AND {value}::text ~ '^-?[0-9]+$'", field.json(held));
        field.replaced(
            held,
            &format!("CASE WHEN {is_number} THEN {value}::text::jsonb ELSE to_jsonb({value}::text) END"),
        )
    }

    /// The field at `path`, or `None` unless that is in a column of JSON or of text.
    pub(super) fn add_field(&mut self, path: JsonPath, is_migrated: bool) -> Option<Column> {
        let holder = self.relation.column(&path.column).filter(|column| column.can_hold_json())?.clone();
        let name = path.to_string();
        // An index on a path has parsed every value, and serves only the plain operators.
        let is_parsed = holder.family == Family::Json
            && self.relation.indexes.iter().any(|index| {
                index.uses.contains(&holder.name) && index.expressions.as_ref().is_some_and(|text| text.contains("->"))
            });
        let reading = match () {
            () if holder.base_type == "jsonb" || is_parsed => Reading::Direct,
            () if is_migrated => Reading::Guarded,
            () => Reading::Impossible,
        };
        if self.field(&name).is_none() {
            let (base_type, family) = if path.is_list { ("text[]", Family::Array) } else { ("text", Family::Text) };
            let column = Column {
                number: FIRST_NUMBER + self.fields.len() as i16,
                generated: holder.generated,
                ..Column::plain(&name, base_type, family)
            };
            self.fields.push(Field { column, holder, path, reading });
        }
        self.find(&name).cloned()
    }
}

impl Field {
    /// Its value, given its holder's.
    pub fn value(&self, held: &str) -> String {
        match self.path.is_list {
            true => texts_in(&self.json(held)),
            false => format!("({}{})", self.document(held), self.path.operators()),
        }
    }

    /// Its holder, with JSON's null in its place.
    pub fn nulled(&self, held: &str) -> String {
        self.replaced(held, "'null'::jsonb")
    }

    /// Its holder, without those of its elements for whose text `is_gone` holds.
    pub fn without(&self, held: &str, is_gone: impl Fn(&str) -> String) -> String {
        let list = self.json(held);
        let kept = format!(
            "(SELECT coalesce(jsonb_agg(ob_v ORDER BY ob_n), '[]') FROM jsonb_array_elements({list}) WITH ORDINALITY ob_e (ob_v, ob_n) \
             WHERE NOT ({}))",
            is_gone("(ob_v #>> '{}')")
        );
        let alone = is_gone(&format!("({list} #>> '{{}}')"));
        self.replaced(
            held,
            &format!("CASE WHEN jsonb_typeof({list}) = 'array' THEN {kept} WHEN {alone} THEN 'null' ELSE {list} END"),
        )
    }

    fn document(&self, held: &str) -> String {
        match self.reading {
            Reading::Direct => held.to_owned(),
            Reading::Guarded => format!("offboard.as_json({held}::text)"),
            Reading::Impossible => "NULL::jsonb".to_owned(),
        }
    }

    fn json(&self, held: &str) -> String {
        format!("({}::jsonb #> {})", self.document(held), self.path.as_array())
    }

    /// A document without the field stays as it is.
    fn replaced(&self, held: &str, json: &str) -> String {
        let document = match self.path.is_whole() {
            true => json.to_owned(),
            false => format!("jsonb_set({}::jsonb, {}, {json})", self.document(held), self.path.as_array()),
        };
        let document = match self.reading {
            Reading::Guarded => format!("offboard.as_written({document})"),
            _ => document,
        };
        format!("CASE WHEN {} <> 'null' THEN ({document})::{} ELSE {held} END", self.json(held), self.holder.base_type)
    }
}

/// The elements of the `jsonb` array, as a `text[]`. A value that is no array is its own only element.
pub fn texts_in(json: &str) -> String {
    format!("ARRAY(SELECT ob_j #>> {} FROM jsonb_path_query({json}, 'lax $[*]') ob_j)", sql::literal("{}"))
}
