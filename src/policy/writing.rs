//! Spells values as a policy has them, for drafts and for the lines that a diagnostic offers.

use itertools::Itertools;

use crate::sql;

pub fn quoted(text: &str) -> String {
    let toml = toml::Value::from(text).to_string();
    // Triple quotes next to the text's own look like a mistake. JSON's escapes are TOML's too.
    match toml.starts_with("\"\"\"") || toml.starts_with("'''") {
        true => serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007F"),
        false => toml,
    }
}

pub fn one_or_list(names: &[&str]) -> String {
    alone_or_listed(&names.iter().map(|name| quoted(name)).collect_vec())
}

/// Of items that are TOML already.
pub fn alone_or_listed(items: &[String]) -> String {
    if let [item] = items { item.clone() } else { list(items) }
}

/// Of items that are TOML already. A long list has an item a line, so that moving one to another rule is one cut.
pub fn list(items: &[String]) -> String {
    const WIDTH: usize = 90;
    let line = items.join(", ");
    if line.len() <= WIDTH { format!("[{line}]") } else { format!("[\n    {},\n]", items.iter().join(",\n    ")) }
}

/// A `[[reference]]`, whose ends are as in `table(column)`.
pub fn reference(from: &str, to: &str, filter: Option<&str>) -> String {
    let filter = filter.map(|filter| format!("\nwhere = {}", quoted(filter))).unwrap_or_default();
    format!("[[reference]]\nfrom = {}\nto = {}{filter}", quoted(from), quoted(to))
}

/// A column's name in an expression, without quotes where it plainly needs none.
pub fn sql_name(name: &str) -> String {
    const RESERVED: [&str; 3] = ["current_", "session_user", "system_user"];
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    let is_no_keyword = (name.contains('_') || ["id", "type", "kind", "args", "data"].contains(&name))
        && !RESERVED.iter().any(|word| name.starts_with(word));
    if is_plain && is_no_keyword { name.to_owned() } else { sql::ident(name) }
}
