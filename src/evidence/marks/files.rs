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

pub fn of_key(key: &str) -> Option<Print> {
    Print::anywhere(key).filter(|_| key.contains('/') && stem(key).is_some())
}

/// A store may have it under any folders, and so it counts only in one that is named by its row's `key`.
pub fn of_name(key: &str, name: &str) -> Option<Print> {
    let is_telling = stem(name)?.len() >= HEAD && !name.contains(['/', '@', ',']);
    is_telling.then(|| Print::anywhere(&format!("{key}/{name}")))?
}

/// A name that was not drawn at random counts only with its folder, unless that is a version such as `v2`.
pub fn mentioned(text: &str) -> impl Iterator<Item = Print> {
    let prints = MENTION.captures_iter(text).filter_map(|found| {
        let (all, folder, stem) = (&found[0], found.get(1).map_or("", |folder| folder.as_str()), &found[2]);
        let is_drawn = stem.len() >= 4 * HEAD && stem.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let is_filed = !folder.is_empty() && stem.len() >= HEAD && !folder.starts_with('v');
        (is_drawn || is_filed).then(|| Print::anywhere(if is_drawn { &all[folder.len()..] } else { all }))?
    });
    prints.take(MOST_MENTIONS)
}

/// What comes before its ending, if it has one.
fn stem(name: &str) -> Option<&str> {
    let (stem, ending) = name.rsplit_once('.')?;
    let is_ending = (2..=4).contains(&ending.len())
        && ending.starts_with(|c: char| c.is_ascii_alphabetic())
        && ending.chars().all(|c| c.is_ascii_alphanumeric());
    is_ending.then_some(stem)
}
