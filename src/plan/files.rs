//! Where rows name files.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::Plan;
use super::fields::texts_in;
use super::model::{Rule, Table};
use crate::catalog::{Column, Family};
use crate::policy::{FileKey, Text};
use crate::sql::{self, Condition};

/// Collects the files of rows that go, for the outbox.
pub const CREATE_FILE_LIST: &str = "CREATE TEMP TABLE IF NOT EXISTS pg_temp.ob_files \
     (tenant text, store text, key text, is_prefix boolean, block bigint) ON COMMIT DROP";

/// Well-formed UTF-8 without a NUL, in hex.
const UTF8: &str = "^(0[1-9a-f]|[1-7].|(c[2-9a-f]|d.|e0[ab].|e[1-9abcef][89ab].|ed[89].\
                    |(f0[9ab].|f[1-3][89ab].|f48.)[89ab].)[89ab].)*$";

static LITERAL: LazyLock<Regex> = LazyLock::new(|| Regex::new("'((?:[^']|'')*)'").unwrap());

/// One entry of a rule's `files`. The rows that it applies to are those that meet `rule.condition`.
pub struct FileSource<'a> {
    pub table: &'a Table,
    pub rule: &'a Rule,
    pub store: &'a str,
    /// The key or the prefix, as a text expression over [`FileSource::rows`]. NULL means no file.
    pub key: String,
    /// As `key`, but for a prefix that is hollow, so that the policy's own expression can be indexed.
    pub as_written: String,
    /// For a column with several files, their names or URLs as an array.
    list: Option<String>,
    /// False for what the column's default names, such as a stock picture, which is the application's.
    is_own: Option<String>,
    base: Option<&'a Text>,
    /// The column, when the entry reads no more than that.
    pub column: Option<&'a str>,
    pub is_prefix: bool,
    /// As the policy has it, for `Plan::reads`.
    pub text: &'a Text,
}

impl Plan {
    pub fn file_sources(&self) -> Vec<FileSource<'_>> {
        self.tables.iter().flat_map(Table::file_sources).collect()
    }
}

impl Table {
    pub fn file_sources(&self) -> impl Iterator<Item = FileSource<'_>> {
        self.rules.iter().flat_map(|rule| sources(self, rule))
    }
}

pub fn sources<'a>(table: &'a Table, rule: &'a Rule) -> impl Iterator<Item = FileSource<'a>> {
    rule.spec.files.iter().map(move |files| {
        let (key, column) = match &files.key {
            FileKey::Column(name) => (table.column(name.get_ref()), Some(name.get_ref())),
            FileKey::Expression(text) | FileKey::Prefix(text) => (sql::expression(text.get_ref()), None),
        };
        let found = column.and_then(|name| table.relation.column(name));
        let list = found.and_then(|column| list_in(column, &key));
        let written = format!("{}::text", if list.is_some() { "ob_file" } else { &key });
        let as_written = files.base.iter().fold(written.clone(), |url, base| key_in_url(&url, base.get_ref()));
        let hollow = if let FileKey::Prefix(text) = &files.key { hollow_prefixes(text.get_ref()) } else { Vec::new() };
        FileSource {
            table,
            rule,
            store: &files.store,
            text: files.key.text(),
            is_own: found.and_then(|column| is_no_default(column, &written)),
            key: match hollow.is_empty() {
                true => as_written.clone(),
                false => format!(
                    "CASE WHEN rtrim({as_written}, '/') <> ALL ({}) THEN {as_written} END",
                    sql::literals(&hollow)
                ),
            },
            as_written,
            list,
            base: files.base.as_ref(),
            column: column.map(String::as_str),
            is_prefix: matches!(files.key, FileKey::Prefix(_)),
        }
    })
}

/// What a prefix such as `'thumbnails/' || image` may give when the row's part is empty: everybody's folder.
fn hollow_prefixes(expression: &str) -> Vec<String> {
    let literals = LITERAL.captures_iter(expression).map(|literal| literal.extract());
    let parts = literals.filter(|(quoted, _)| *quoted != expression.trim());
    // In the pattern of `format`, it is what comes before the first value.
    let heads = parts.filter_map(|(_, [text])| text.split('%').next()).map(|head| head.trim_matches('/'));
    let heads = heads.filter(|head| !head.is_empty()).map(|head| head.replace("''", "'")).collect_vec();
    heads.iter().cloned().chain((2..=heads.len()).map(|count| heads[..count].join("/"))).collect()
}

/// The files in `value` as an array, if the column has several.
fn list_in(column: &Column, value: &str) -> Option<String> {
    match column.family {
        Family::Array => Some(value.to_owned()),
        Family::Json => Some(texts_in(&format!("{value}::jsonb"))),
        _ => None,
    }
}

fn is_no_default(column: &Column, written: &str) -> Option<String> {
    let default = format!("({})", column.default_sql.as_ref()?);
    let named = list_in(column, &default).unwrap_or(format!("ARRAY[{default}]"));
    Some(format!("({written} = ANY ({named}::text[])) IS NOT TRUE"))
}

/// What follows `base` in `url`, decoded and without its query. NULL for a URL that leads elsewhere.
fn key_in_url(url: &str, base: &str) -> String {
    let (scheme, rest) = base.split_once("//").filter(|(scheme, _)| !scheme.contains('/')).unzip();
    let (host, path) = rest.map_or(("", base), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let exactly = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() };
    let in_any_case = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        false => exactly(c),
    };
    // A neighbour's row keeps a file however it spells the way to the same server.
    let start = match scheme {
        None => "(?!//)".to_owned(),
        Some("" | "http:" | "https:") => "(?:[hH][tT][tT][pP][sS]?:)?//".to_owned(),
        Some(scheme) => scheme.chars().map(in_any_case).chain(["//".to_owned()]).collect(),
    };
    // S3 reads a plus in a path as a space, and writes its own URLs so.
    let is_s3 = [".amazonaws.com", ".cloudfront.net"].iter().any(|domain| host.to_lowercase().ends_with(domain));
    let host: String = host.chars().map(in_any_case).collect();
    let path: String = path.trim_end_matches('/').chars().map(exactly).collect();
    // After a bare scheme, as in `file://`, the key starts at once.
    let slash = if rest == Some("") { "" } else { "/" };
    let pattern = sql::literal(&format!("^{start}{host}{path}{slash}([^?#]*)"));
    let path = format!("substring({url} COLLATE \"C\" FROM {pattern})");
    let path = if is_s3 { format!("replace({path}, '+', ' ')") } else { path };
    format!("({})", format!(include_str!("url_key.sql"), path = path, utf8 = UTF8).trim_end())
}

impl FileSource<'_> {
    /// For FROM: the table, with a row once for each file that it names.
    pub fn rows(&self) -> String {
        format!("{}{}", self.table.scan(), self.each())
    }

    /// What follows a row of the table in FROM, for `key` to be read.
    pub fn each(&self) -> String {
        self.list.as_ref().map_or(String::new(), |list| format!(" CROSS JOIN LATERAL unnest({list}) ob_file"))
    }

    /// All that one row names, as one text.
    pub fn value(&self) -> String {
        match &self.list {
            Some(list) => format!("ARRAY(SELECT {} FROM unnest({list}) ob_file)::text", self.own_key()),
            None => self.own_key(),
        }
    }

    /// As `key`, but NULL for a file that is the application's.
    pub fn own_key(&self) -> String {
        self.is_own.iter().fold(self.key.clone(), |key, is_own| format!("CASE WHEN {is_own} THEN {key} END"))
    }

    /// A FROM item with each key of such a `value`, as `ob_key`.
    pub fn keys_in(&self, value: &str) -> String {
        let keys = if self.list.is_some() { format!("unnest({value}::text[])") } else { value.to_owned() };
        format!("LATERAL (SELECT {keys}) ob_keys (ob_key)")
    }

    /// Whether `key` is the column as it stands, which an index on that can find.
    pub fn is_plain(&self) -> bool {
        self.list.is_none() && self.base.is_none()
    }

    /// The same for as long as the policy has the entry, for the same rows.
    pub fn name(&self) -> String {
        let text = self.base.iter().fold(self.text.to_string(), |column, base| format!("{column} under {base}"));
        serde_json::json!([self.store, text, self.is_prefix, self.rule.filter_text()]).to_string()
    }

    /// A FROM item with the key of each row that has an entry, and as `ob_key` what an expression gave before the split.
    /// One that the policy no longer has is taken for this one's earlier form. `wanted` may test `ob_key` and `ob_text`.
    pub fn remembered(&self, wanted: impl Into<Condition>) -> Option<String> {
        let all = self.table.rules.iter().flat_map(|rule| {
            let assigned = rule.spec.moves.iter().chain(&rule.spec.set).map(|assignment| &assignment.value);
            rule.spec.files.iter().map(|files| files.key.text()).chain(assigned)
        });
        let others = sql::literals(all.map(|text| text.get_ref()).filter(|text| *text != self.text.get_ref()));
        let results = "entries, jsonb_each_text(results) ob_r (ob_text, ob_key)";
        let wanted = sql::all![format!("ob_text <> ALL ({others}) AND ob_key IS NOT NULL"), wanted];
        (self.column.is_none() && !self.table.key.is_empty()).then(|| self.table.registered(results, "ob_key", wanted))
    }

    /// Adds the files of the tombstones that `rows` joins to, as `ob_w` with `ob_tenant`, to the list. What their wipe
    /// wrote, such as a stock picture, is the application's.
    pub fn collect(&self, rows: &str, condition: impl Into<Condition>) -> String {
        let is_their_own = self.column.map(|name| {
            let wiped = self.table.tombstone(&self.table.key_as_stored(), &format!("marks -> {}", sql::literal(name)));
            format!("to_jsonb({}) IS DISTINCT FROM {wiped}", self.table.column(name))
        });
        format!(
            "INSERT INTO pg_temp.ob_files SELECT ob_w.ob_tenant::text, {}, {key}, {}, NULL FROM {} JOIN {rows} ob_w ON {} WHERE {}",
            sql::literal(self.store),
            self.is_prefix,
            self.rows(),
            self.table.is_row("ob_w"),
            sql::all![condition, is_their_own, format!("{} IS NOT NULL", self.own_key())],
            key = self.own_key(),
        )
    }
}
