//! All the marks of a search, and how a text is searched for them. Each word of it costs one look-up in a table,
//! however many tenants are searched for.

use super::names::{Meaning, Names};
use super::sieve::Sieve;
use super::{joined, pairs};
use crate::catalog::Family;
use crate::evidence::marks::print::{self, HEAD, Words, is_letter};
use crate::evidence::marks::{Kind, Marks};
use crate::plan::{Plan, TableId};

/// A mark's place in the index. The same marks give the same places.
pub type MarkId = u32;

/// Where some marks come from.
pub struct Origin {
    /// Its place among the tenants of the search.
    pub tenant: usize,
    /// `None` if it has been dropped.
    pub table: Option<TableId>,
    pub table_name: String,
    pub column: String,
    pub kind: Kind,
    /// Under which names they count, if they are plain.
    pub meaning: Option<Meaning>,
}

pub struct Index {
    origins: Vec<Origin>,
    /// Each mark's hash and origin, in order.
    marks: Vec<(u64, u32)>,
    /// By the first bits of a hash, where the marks that have them start.
    starts: Vec<MarkId>,
    /// By the hash of a head.
    heads: Vec<Head>,
    /// Of those hashes.
    first_letters: Sieve,
    /// Of the marks that count only under a name, and of those that count anywhere.
    plain: Sieve,
    distinctive: Sieve,
    pub names: Names,
    /// Whether any key is a number so long that it counts in any column.
    pub has_long_numbers: bool,
}

/// The marks that start with the heads that share a place.
#[derive(Clone, Copy, Default)]
struct Head {
    /// The most letters that any has.
    reach: u8,
    /// More of the head's hash, or 0 if several heads have the place.
    check: u8,
}

impl Head {
    fn check_of(hash: u32) -> u8 {
        (hash >> 24) as u8 | 1
    }

    fn add(&mut self, hash: u32, letters: u8) {
        let is_alone = self.reach == 0 || self.check == Head::check_of(hash);
        *self = Head { reach: self.reach.max(letters), check: if is_alone { Head::check_of(hash) } else { 0 } };
    }
}

/// What reading one text takes, kept for the next.
#[derive(Default)]
pub struct Scratch {
    words: Words,
    readable: Vec<u8>,
}

/// Gets a mark, and whether it is all of the text.
pub type Found<'a> = &'a mut dyn FnMut(MarkId, bool);

impl Index {
    pub fn new(plan: &Plan, tenants: Vec<Marks>) -> Index {
        let prints = |is_plain: bool| {
            let all = tenants.iter().flat_map(|one| &one.sets).flat_map(|set| &set.prints);
            all.filter(move |print| print.is_plain() == is_plain)
        };
        let [plain, distinctive] = [true, false].map(|is_plain| prints(is_plain).map(|print| print.0 as u32).collect());
        let first_letters = prints(false).map(|print| print.1).collect();
        let size = (8 * prints(false).count()).next_power_of_two().max(1 << 16);
        let mut heads = vec![Head::default(); size];
        prints(false).for_each(|print| heads[print.1 as usize % size].add(print.1, print.2));

        let (mut origins, mut marks) = (Vec::new(), Vec::new());
        let mut has_long_numbers = false;
        let sets = tenants.into_iter().enumerate().flat_map(|(at, one)| one.sets.into_iter().map(move |set| (at, set)));
        for (tenant, set) in sets {
            marks.extend(set.prints.iter().map(|print| (print.0, origins.len() as u32)));
            let table = plan.table(&set.table).map(|table| table.id);
            let column = table.and_then(|id| plan.tables[id].relation.column(&set.column));
            has_long_numbers |= column.is_some_and(|column| column.family == Family::Integer)
                && !set.prints.iter().all(|print| print.is_plain());
            let meaning = match set.kind {
                _ if !set.prints.iter().any(|print| print.is_plain()) => None,
                Kind::Name | Kind::Key => table.map(Meaning::Row),
                Kind::Address | Kind::Value | Kind::File => Some(Meaning::Column(set.column.clone())),
            };
            origins.push(Origin { tenant, table, table_name: set.table, column: set.column, kind: set.kind, meaning });
        }
        marks.sort_unstable();
        let start = |bucket: usize| marks.partition_point(|mark| bucket_of(mark.0) < bucket) as MarkId;
        let starts = (0..=bucket_of(u64::MAX)).map(start).collect();
        let named = origins.iter().filter(|origin| matches!(origin.meaning, Some(Meaning::Column(_))));
        let names = Names::new(plan, named.map(|origin| &*origin.column));
        Index { origins, marks, starts, heads, first_letters, plain, distinctive, names, has_long_numbers }
    }

    pub fn origin(&self, mark: MarkId) -> &Origin {
        &self.origins[self.marks[mark as usize].1 as usize]
    }

    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// Whether any plain mark counts under a name with that meaning.
    pub fn has_plain(&self, meaning: &Meaning) -> bool {
        self.origins.iter().any(|origin| origin.meaning.as_ref() == Some(meaning))
    }

    /// Searches one value. `meaning` is that of its column's name.
    pub fn search(&self, value: &[u8], meaning: Option<&Meaning>, scratch: &mut Scratch, found: Found) {
        let text = print::readable(value, &mut scratch.readable);
        if let Some(meaning) = meaning {
            let mut named = |value: &[u8]| self.plain(value, || Some(meaning), &mut |mark, _| found(mark, true));
            if matches!(text.first(), Some(b'{' | b'[')) { pairs::values(text, named) } else { named(text) }
        }
        pairs::each(text, |at, value| {
            let by_type = || self.names.get(&pairs::name_by_type(text, at)?);
            self.plain(value, || self.names.get(&pairs::name(text, at)).or_else(by_type), found)
        });
        joined::each(text, |at, number| self.plain(number, || joined::meaning(&self.names, text, at, number), found));
        if text.len() >= HEAD {
            scratch.words.read(text);
            self.anywhere(text, &scratch.words, found);
        }
    }

    /// Searches the name of a folder for a key of the table that the folder above is called after, as in `fairs/10/`.
    pub fn in_folder(&self, above: &str, folder: &str, found: Found) {
        let is_a_year = folder.parse().is_ok_and(|number: u16| (1990..2100).contains(&number));
        let meaning = || self.names.table(above.as_bytes()).filter(|_| !is_a_year).map(|table| &table.meaning);
        self.plain(folder.as_bytes(), meaning, found);
    }

    /// Few values are marks, so the name is read last.
    fn plain<'m>(&self, value: &[u8], meaning: impl FnOnce() -> Option<&'m Meaning>, found: Found) {
        let mut marks = self.with_hash(&self.plain, print::of_plain(value)).peekable();
        if let Some(meaning) = marks.peek().and_then(|_| meaning()) {
            marks
                .filter(|mark| self.origin(*mark).meaning.as_ref() == Some(meaning))
                .for_each(|mark| found(mark, false));
        }
    }

    fn anywhere(&self, text: &[u8], words: &Words, found: Found) {
        let (letters, starts) = (words.letters(), words.starts());
        for (first, start) in starts.iter().enumerate() {
            let rest = &letters[start.in_letters as usize..];
            if rest.len() < HEAD {
                return;
            }
            let hash = print::of_head(rest);
            if !self.first_letters.may_have(hash) {
                continue;
            }
            let Head { reach, check } = self.heads[hash as usize & (self.heads.len() - 1)];
            if (check != 0) & (check != Head::check_of(hash)) {
                continue;
            }
            for (last, word) in starts.iter().enumerate().skip(first) {
                let end = starts.get(last + 1).map_or(letters.len(), |next| next.in_letters as usize);
                let length = end - start.in_letters as usize;
                if length > usize::from(reach) {
                    break;
                }
                for mark in self.with_hash(&self.distinctive, print::of_letters(&rest[..length], last - first + 1)) {
                    let after = &text[word.in_text as usize + end - word.in_letters as usize..];
                    if self.origin(mark).kind != Kind::Address || stands_alone(&text[..start.in_text as usize], after) {
                        found(mark, length == letters.len());
                    }
                }
            }
        }
    }

    fn with_hash(&self, sieve: &Sieve, hash: u64) -> impl Iterator<Item = MarkId> {
        let first = if sieve.may_have(hash as u32) { self.starts[bucket_of(hash)] as usize } else { self.marks.len() };
        let near = (first..self.marks.len()).take_while(move |at| self.marks[*at].0 <= hash);
        near.filter(move |at| self.marks[*at].0 == hash).map(|at| at as MarkId)
    }
}

fn bucket_of(hash: u64) -> usize {
    (hash >> 48) as usize
}

/// False for an address that is only part of another: `ann@mail.co` in `mary.ann@mail.co` or `ann@mail.co.uk`.
/// Several words before it, as in `reset-token-ann@mail.co`, are no one's given name.
fn stands_alone(before: &[u8], after: &[u8]) -> bool {
    let is_joint = |byte: &&u8| matches!(byte, b'_' | b'-');
    let joints = before.iter().rev().take_while(|byte| is_letter(**byte) || is_joint(byte)).filter(is_joint);
    (!matches!(before, [.., letter, b'.' | b'_' | b'-'] if is_letter(*letter)) || joints.take(2).count() == 2)
        && !matches!(after, [b'.' | b'-', letter, ..] if is_letter(*letter))
}
