//! How two columns are compared. Where a foreign key can join them it is as that would, since its cascade will.

use serde::Deserialize;

use super::{Column, Family};

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Collation {
    /// Quoted, with its schema.
    name: String,
    /// Whether only the same bytes are equal.
    is_deterministic: bool,
}

impl Column {
    /// Whether `=` works between the two as they are.
    pub fn compares_with(&self, other: &Column) -> bool {
        self.base_type == other.base_type
            || (self.family == other.family && matches!(self.family, Family::Integer | Family::Text))
    }

    /// What follows its value so that `=` is the one of `target`. `None` if only their texts are sure to compare.
    pub fn cast_to_meet(&self, target: &Column) -> Option<&'static str> {
        match (self.is_padded(), target.is_padded()) {
            _ if !(self.compares_with(target) || self.is_time() && target.is_time()) => None,
            (false, true) => Some("::bpchar"),
            (true, false) => Some("::text"),
            _ => Some(""),
        }
    }

    /// What follows its value to choose between two collations: the target's if that is lenient, and else its own.
    pub fn collate_to_meet(&self, target: &Column) -> String {
        let chosen = match (&self.collation, &target.collation) {
            _ if !(self.is_text() && target.is_text()) => None,
            (_, Some(other)) if !other.is_deterministic => Some(other),
            (Some(own), other) if !own.is_deterministic || other.as_ref().is_some_and(|other| other != own) => {
                Some(own)
            }
            _ => None,
        };
        chosen.map_or(String::new(), |collation| format!(" COLLATE {}", collation.name))
    }

    /// Its `value`, with the text form that the same value has in `other`: 10, and not 10.00.
    pub fn spelt_as(&self, other: &Column, value: String) -> String {
        let has_other_form = (self.is_time() && other.is_time()) || (self.family == Family::Text && other.is_padded());
        if self.base_type == "numeric" && other.family == Family::Integer {
            format!("trim_scale({value})")
        } else if has_other_form && self.base_type != other.base_type {
            format!("{value}::{}", other.base_type)
        } else {
            value
        }
    }

    /// Whether it holds the uuids of `target` as text, which some platforms write in capitals.
    pub fn may_be_in_capitals(&self, target: &Column) -> bool {
        self.is_text() && target.family == Family::Uuid
    }

    /// Whether an index on it serves a comparison with `target`.
    pub fn meets_uncast(&self, target: &Column) -> bool {
        self.cast_to_meet(target) == Some("")
            || self.may_be_in_capitals(target) && self.family == Family::Text && !self.is_padded()
    }

    /// As `spelt_as`, for a column that points at `target`. "C" folds case far faster than any locale.
    pub fn spelt_as_key(&self, target: &Column, value: String) -> String {
        if self.may_be_in_capitals(target) {
            format!("lower({value} COLLATE \"C\")")
        } else {
            self.spelt_as(target, value)
        }
    }

    /// Whether trailing spaces count for nothing.
    fn is_padded(&self) -> bool {
        self.base_type == "bpchar"
    }
}
