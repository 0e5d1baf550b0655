//! Times and counts, worded the same on a terminal and on a page.

use chrono::{DateTime, Utc};
use itertools::Itertools;

pub fn time(at: DateTime<Utc>) -> String {
    at.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// As "2030-01-31 to 2031-06-30", or the one day if both are on it.
pub fn days(first: DateTime<Utc>, last: DateTime<Utc>) -> String {
    [first.date_naive(), last.date_naive()].iter().dedup().join(" to ")
}

/// As "1 row" or "3 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A regular verb after that many: "stays" or "stay".
pub fn verb(number: u64, verb: &str) -> String {
    format!("{verb}{}", if number == 1 { "s" } else { "" })
}

/// At most `width` characters, the last of which shows that there were more.
pub fn clip(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        text.to_owned()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

/// As a shell would need it, since a command may be pasted.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
