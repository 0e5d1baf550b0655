//! Tells logins from other sessions and tokens. They go at once and for good, even those of people who stay, so a name
//! such as `chat_sessions` is not enough.

use crate::catalog::{Column, Relation, words};

/// Any other token, such as an API key, may be serving another tenant.
const NAMES: [&str; 7] =
    ["session", "session_token", "refresh_token", "login_token", "remember_token", "reset_token", "password_reset"];
/// A name of only these words needs no other sign.
const PLAIN_WORDS: [&str; 10] =
    ["session", "token", "refresh", "login", "remember", "reset", "password", "user", "auth", "account"];
const SIGNS: [&str; 4] = ["user_agent", "sid", "session_key", "jti"];

pub fn are_logins(table: &Relation) -> bool {
    let is_a_sign = |column: &Column| {
        (column.is_named_like_a_secret() && !column.is_number()) || words::ends_in(&column.name, &SIGNS)
    };
    let is_plain = words::of(&table.bare_name).iter().all(|word| words::has(word, &PLAIN_WORDS))
        && table.columns.iter().filter(|column| column.looks_like_link()).count() <= 1;
    words::ends_in(&table.bare_name, &NAMES)
        && (is_plain || table.columns.iter().any(is_a_sign))
        && !table.columns.iter().any(Column::is_more_than_a_login_has)
}
