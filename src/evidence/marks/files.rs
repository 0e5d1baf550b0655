//! The marks of the files that a value names. They show what `files` should have listed, and copies such as thumbnails.

use std::sync::LazyLock;

use regex::Regex;

use super::print::{HEAD, Print};

/// A file's name, and the folder before it if that has a digit.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)([\w-]*[0-9][\w-]*/)?([\w%-]+)\.(?i:png|jpe?g|gif|webp|heic|pdf|docx?|xlsx?|csv|zip|mp[34])\b")
        .unwrap()
});
/// So that one gallery does not crowd out the other rows.
const MOST_MENTIONS: usize = 4;

/// What the policy says of a column.
#[derive(Clone, Copy)]
pub struct Listing {
    /// Its values are files' keys.
    pub is_key: bool,
    /// It, or an expression that may be about it, is under `files`.
    pub is_listed: bool,
}

/// A whole key counts as it is. Otherwise a store may have the file under any folders, and a name that was not drawn at
/// random counts only after a folder of its own: the one in the value, or else the row's `key`.
pub fn of(key: Option<&str>, value: &str, Listing { is_key, is_listed }: Listing) -> Vec<Print> {
    let stem = value.rsplit_once('.').filter(|(_, ending)| is_ending(ending)).map(|(stem, _)| stem);
    let whole = match (stem, value.contains('/')) {
        (Some(_), true) if is_key => Print::anywhere(value),
        (Some(stem), false) if !is_listed && stem.len() >= HEAD && !stem.contains(['@', ',']) => {
            key.and_then(|key| Print::anywhere(&format!("{key}/{value}")))
        }
        _ => None,
    };
    let mentions = MENTION.captures_iter(value).filter_map(|found| {
        let (all, folder, stem) = (&found[0], found.get(1).map_or("", |folder| folder.as_str()), &found[2]);
        let is_drawn = stem.len() >= 4 * HEAD && stem.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let is_dated = folder.len() > 1 && stem.len() >= HEAD && !folder.starts_with('v');
        (is_drawn || is_dated).then(|| Print::anywhere(if is_drawn { &all[folder.len()..] } else { all }))?
    });
    whole.into_iter().chain(mentions.take(MOST_MENTIONS)).collect()
}

fn is_ending(ending: &str) -> bool {
    (2..=4).contains(&ending.len())
        && ending.starts_with(|c: char| c.is_ascii_alphabetic())
        && ending.chars().all(|c| c.is_ascii_alphanumeric())
}
