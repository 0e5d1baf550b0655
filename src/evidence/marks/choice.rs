//! Which of a tenant's values identify it or its people, rather than a plan, a country or a time zone.

use std::net::IpAddr;
use std::sync::LazyLock;

use heck::ToSnakeCase;
use itertools::Itertools;
use regex::Regex;

use super::print::{HEAD, Print, SAFE_DIGITS};
use super::{Kind, Marks, files};
use crate::catalog::{Column, Family, Index};
use crate::plan::{Plan, Rule, Table};
use crate::scan::Cell;

/// A column with one of these words in its name holds one of a few values, which others have too.
const CATEGORIES: &str = "agent browser category city class code color colour country currency department designation \
    device format gender group icon industry job jobtitle kind lang language layout level locale method mode model \
    nationality occupation os permission permissions plan platform position price product profession pronouns provider \
    province rank reason region role roles scope sector seniority source speciality specialty state status step style \
    subject template theme tier timezone title town type tz unit version zone";
/// A file with one of these words in its name stands in for those of everybody who has none.
pub const STAND_INS: &str = "anonymous blank default fallback generic missing no noavatar none placeholder unknown";
/// Mailboxes and logins that are a service's, not a person's.
const SERVICES: &str = "administrator anonymous donotreply mailerdaemon noreply notifications postmaster superuser";
const SENDERS: &str = "from reply sender";
const PHONES: &str = "cell fax mobile phone tel telephone";
/// Columns that say who someone is or where they live, in whatever table.
const PERSONAL: &str = "fullname lastname familyname surname attendeename customername clientname contactname \
    patientname guestname recipientname payername holdername accountholder payer street streetaddress iban";
const LOGINS: &str = "login username";
/// A value that so many of the tenant's people share is none of theirs.
const COMMON: usize = 3;
/// A word with fewer letters may be anybody's surname, or in any sentence.
const RARE_WORD: usize = 12;
/// More words before `<address>` are a sentence.
const LONGEST_NAME: usize = 4;
/// Of one value, so that a mailing list does not crowd out the other rows.
const MOST_ADDRESSES: usize = 20;

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[[:alnum:]._%+'\x80-\x{10ffff}-]+@[^\s@<>,;:()\\/'\x22]+\.[[:alpha:]]{2,}").unwrap());
/// Dates, and constants such as `past_due`.
static COMMONPLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}([ T].*)?|[a-z]+(_[a-z]+)+|[A-Z]+(_[A-Z]+)+)$").unwrap());

/// A column that marks are taken from.
pub struct Source<'a> {
    table: &'a Table,
    pub column: &'a Column,
    pub is_key: bool,
    is_unique: bool,
}

pub fn sources<'a>(plan: &'a Plan, table: &'a Table) -> Vec<Source<'a>> {
    let is_link = |column: &Column| plan.links_of(&table.outgoing).any(|link| link.has_column(&column.name));
    let source = |column: &'a Column| {
        let is_whole = |index: &Index| index.columns.len() == 1;
        let is_unique = table.relation.unique_indexes(&column.name).any(is_whole);
        Source { table, column, is_key: key_column(table) == Some(column), is_unique }
    };
    let is_telling = |source: &Source| match source.column.family {
        _ if source.is_key => true,
        Family::Text | Family::Citext => true,
        Family::Uuid => source.is_unique || table.has_tombstones(),
        Family::Json | Family::Array => Cell::has_words(source.column),
        _ => false,
    };
    table.relation.columns.iter().filter(|column| !is_link(column)).map(source).filter(is_telling).collect()
}

/// The column that others would point at: the key, or what it has beside a time or a tenant.
fn key_column(table: &Table) -> Option<&Column> {
    let key = only_key(table).or_else(|| table.key.iter().find(|part| part.name == "id"));
    key.filter(|key| key.is_text() || matches!(key.family, Family::Integer | Family::Uuid))
}

fn only_key(table: &Table) -> Option<&Column> {
    table.key.iter().filter(|part| !part.is_time()).exactly_one().ok()
}

/// Where each tenant numbers its own rows, a plain `id` is as likely a neighbour's.
fn is_own_key(table: &Table, key: &str) -> bool {
    only_key(table).is_some() || of_key(key).is_some_and(|print| !print.is_plain())
}

/// The SQL `value` of `column`; for a surname, after the given name, since neither tells much alone.
pub fn with_given_name(table: &Table, column: &Column, value: &str) -> String {
    let is_named = |column: &Column, names: &str| column.is_text() && is_among(&squeezed(&column.name), names);
    let mut given = table.relation.columns.iter().filter(|other| is_named(other, "firstname givenname given forename"));
    match given.next().filter(|_| is_named(column, "lastname familyname family surname")) {
        Some(given) => format!("concat_ws(' ', left({}::text, 100), {value})", table.column(&given.name)),
        None => value.to_owned(),
    }
}

impl Source<'_> {
    /// Adds the marks among `values`, which are of rows that go, or that are anonymised under `wiped_by`.
    pub fn add(&self, marks: &mut Marks, values: &[&str], wiped_by: Option<&Rule>) {
        let (table, column) = (self.table.name(), &*self.column.name);
        if self.is_key {
            let (addresses, keys): (Vec<&str>, Vec<&str>) = values.iter().partition(|value| is_address(value));
            marks.add(table, column, Kind::Address, addresses.into_iter().filter_map(of_address));
            let keys = keys.into_iter().filter(|key| is_own_key(self.table, key));
            return marks.add(table, column, Kind::Key, keys.flat_map(of_key));
        } else if self.is_kept(wiped_by) {
            return;
        }
        let others = values.iter().copied().filter(|value| !is_address(value)).counts();
        let others = others.into_iter().filter(|(_, count)| *count < COMMON).map(|(value, _)| value);
        let is_personal = wiped_by.is_some() || is_among(&squeezed(column), PERSONAL);
        match () {
            () if matches!(self.column.family, Family::Json | Family::Array) => {}
            () if is_personal => {
                marks.add(table, column, Kind::Value, others.filter_map(|value| self.of_personal(value)))
            }
            () if self.is_named(PHONES) => marks.add(table, column, Kind::Value, others.filter_map(of_token)),
            () if self.is_unique => marks.add(table, column, Kind::Key, others.filter_map(of_token)),
            () => {}
        }
    }

    /// The same for the addresses and the files that `values` name, however long. Each is given with its row's key.
    pub fn add_mentions<'v>(
        &self,
        marks: &mut Marks,
        values: impl Iterator<Item = (Option<&'v str>, &'v str)>,
        wiped_by: Option<&Rule>,
    ) {
        let (table, column) = (self.table, &*self.column.name);
        if self.is_key || self.is_kept(wiped_by) {
            return;
        }
        let mut values = values.collect_vec();
        if !self.is_named(SENDERS) {
            let found = values.iter().flat_map(|(_, value)| addresses(value, wiped_by.is_some()));
            marks.add(table.name(), column, Kind::Address, found.filter_map(of_address));
        }
        values.retain(|(_, value)| !is_stand_in(value));
        if table.file_sources().any(|source| source.column == Some(column)) {
            marks.add(table.name(), column, Kind::Value, values.iter().filter_map(|(_, value)| files::of_key(value)));
        }
        // An expression or a prefix may be about any column.
        if table.file_sources().all(|source| source.column.is_some_and(|name| name != column)) {
            marks.add(
                table.name(),
                column,
                Kind::File,
                values.iter().filter_map(|(key, name)| {
                    files::of_name((*key)?, name).filter(|_| key.is_some_and(|key| is_own_key(table, key)))
                }),
            );
        }
        marks.add(table.name(), column, Kind::File, values.iter().flat_map(|(_, value)| files::mentioned(value)));
    }

    fn is_kept(&self, wiped_by: Option<&Rule>) -> bool {
        let is_wiped =
            |rule: &Rule| rule.wipes.iter().chain(&rule.signature).any(|wipe| wipe.column == self.column.name);
        wiped_by.is_some_and(|rule| !is_wiped(rule))
    }

    fn of_personal(&self, value: &str) -> Option<Print> {
        if !self.is_unique && self.is_named(CATEGORIES) || is_among(&squeezed(value), SERVICES) || is_stand_in(value) {
            return None;
        }
        let words = value.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).count();
        let is_own_wording = value.chars().any(char::is_alphabetic)
            && (self.is_unique || !COMMONPLACE.is_match(value) && !self.column.has_default)
            && (words > 1
                || value.chars().count() >= RARE_WORD
                || !value.is_ascii() && value.len() > 2 * value.chars().count());
        let is_named = self.is_named(LOGINS) || self.is_named(PHONES) && value.len() > 6;
        let anywhere = of_token(value).or_else(|| Print::anywhere(value).filter(|_| is_own_wording));
        anywhere.or_else(|| (is_named && words > 0).then(|| Print::plain(value)))
    }

    fn is_named(&self, words: &str) -> bool {
        has_word(&self.column.name, words)
    }
}

/// A key counts anywhere if it looks drawn at random, and otherwise under a link's name.
pub fn of_key(value: &str) -> Option<Print> {
    let is_drawn = value.len() >= 2 * HEAD && value.chars().all(|c| c.is_ascii_alphanumeric());
    let anywhere = of_token(value).or_else(|| Print::anywhere(value).filter(|_| is_drawn));
    anywhere.or_else(|| (!value.is_empty()).then(|| Print::plain(value)))
}

pub fn of_name(value: &str) -> Option<Print> {
    let anywhere = Print::anywhere(value).filter(|_| value.chars().any(char::is_alphabetic));
    anywhere.or_else(|| of_key(value))
}

/// Letters with digits, a long number, or a telephone's.
fn of_token(value: &str) -> Option<Print> {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_telling = match value.chars().any(char::is_alphabetic) {
        _ if COMMONPLACE.is_match(value) || value.parse::<IpAddr>().is_ok() => false,
        true => digits > 0,
        false => digits >= SAFE_DIGITS || digits >= 9 && value.trim_start_matches(['+', '-']).len() > digits,
    };
    Print::anywhere(value).filter(|_| is_telling)
}

fn of_address(address: &str) -> Option<Print> {
    Print::anywhere(address).filter(|_| !is_among(&squeezed(address.split('@').next().unwrap_or_default()), SERVICES))
}

/// As `/img/default-avatar.png` is. In a folder with a number, such a file may be one person's.
fn is_stand_in(value: &str) -> bool {
    let Some((folders, file)) = value.split('?').next().and_then(|path| path.rsplit_once('/')) else {
        return value.rsplit_once('.').is_some_and(|(name, _)| is_among(name, STAND_INS));
    };
    !value.contains(' ')
        && file.contains('.')
        && !folders.contains(|c: char| c.is_ascii_digit())
        && has_word(file, STAND_INS)
}

fn is_address(value: &str) -> bool {
    value.contains('@') && ADDRESS.find(value).is_some_and(|found| found.len() == value.trim().len())
}

/// Any address in a wiped value is its person's. Elsewhere, one in prose may be anybody's.
fn addresses(value: &str, is_wiped: bool) -> impl Iterator<Item = &str> {
    let found = value.contains('@').then(|| ADDRESS.find_iter(value)).into_iter().flatten();
    let found = found.filter(move |found| is_wiped || is_an_item(&value[..found.start()], &value[found.end()..]));
    found.take(if is_wiped { usize::MAX } else { MOST_ADDRESSES }).map(|found| found.as_str())
}

/// Whether the address between these, with the name in `Name <address>`, is a whole value, array element or JSON string.
fn is_an_item(mut before: &str, mut after: &str) -> bool {
    let (opening, closing): (&[char], &[char]) = match before.trim_start().as_bytes() {
        [b'{', ..] if before.ends_with(['{', ',']) => (&['{', ','], &[',', '}']),
        [b'[' | b'{', ..] => (&['"'], &['"']),
        _ => (&[], &[]),
    };
    if let Some((named, rest)) = before.strip_suffix('<').zip(after.strip_prefix('>')) {
        let start = named.rfind(opening).map_or(0, |at| at + 1);
        if named[start..].split_whitespace().nth(LONGEST_NAME).is_none() {
            (before, after) = (&named[..start], rest);
        }
    }
    let field = before.strip_suffix('"').and_then(|rest| rest.trim_end_matches([' ', '[']).strip_suffix("\":"));
    (before.trim().is_empty() && after.trim().is_empty() || before.ends_with(opening) && after.starts_with(closing))
        && !field.and_then(|field| field.rsplit('"').next()).is_some_and(|name| has_word(name, SENDERS))
}

fn has_word(name: &str, words: &str) -> bool {
    name.to_snake_case().split('_').any(|word| is_among(word, words))
}

pub fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|one| one == word)
}

/// A name without its style: `org_id` and `orgId` are both `orgid`.
pub fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
