//! What the schema does not declare: links, files and secrets, found by name and held against a sample of rows.
//!
//! `sources` lists the places that may hold another row's key. `named` tries the tables that a source's name suggests,
//! and `valued` every other. A small number proves a link only together with a name, since any table may have it.

mod files;
mod folders;
mod found;
mod named;
mod names;
mod private;
mod probes;
mod secrets;
mod sources;
mod types;
mod valued;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
pub use files::{FileColumn, Reading};
pub use found::{Found, target_exists};
pub use names::TenantNames;

use self::names::Names;
use super::sampling::{Place, Sample};
use crate::catalog::{Catalog, Column, Relation};

pub struct Discovery<'a> {
    pub sample: &'a Sample<'a>,
    /// Those that no foreign key declares.
    pub links: Vec<Found<'a>>,
    pub riddles: Vec<Riddle<'a>>,
    pub files: Vec<FileColumn<'a>>,
    pub secrets: Vec<(&'a Relation, &'a Place<'a>)>,
    /// The table, the place and the other table of each link that a name suggests.
    hints: HashSet<(i64, String, i64)>,
}

/// A column that is named like a link, while neither its name nor its values say whether it is one.
pub struct Riddle<'a> {
    pub table: &'a Relation,
    pub column: &'a Column,
    /// The column that says which table it points at.
    pub kind: Option<&'a Column>,
    /// The one type that is not understood, as a condition, with the sampled rows that have it.
    pub of_type: Option<(String, Vec<usize>)>,
}

/// What became of one source.
enum Verdict<'a> {
    Links(Vec<Found<'a>>),
    NoLink,
    Unknown,
}

impl<'a> Discovery<'a> {
    /// It blocks, on the database and on the stores.
    pub fn of(catalog: &'a Catalog, sample: &'a Sample<'a>, tenant: Option<TenantNames<'a>>) -> Result<Discovery<'a>> {
        let tenants = tenant.as_ref().map(|tenant| tenant.table);
        let names = Names::new(catalog, tenant);
        let mut sources = Vec::new();
        for table in catalog.tables() {
            sources.extend(sources::of(table, sample, &names)?);
        }
        let mut verdicts = HashMap::new();
        for (at, source) in sources.iter().enumerate() {
            verdicts.extend(named::link(source, sample, &names)?.map(|found| (at, Verdict::Links(vec![found]))));
        }
        let open: Vec<_> = sources.iter().enumerate().filter(|(at, _)| !verdicts.contains_key(at)).collect();
        verdicts.extend(valued::links(catalog, &open, sample, &names)?);

        let (mut links, mut riddles) = (Vec::<Found>::new(), Vec::new());
        for (at, source) in sources.iter().enumerate() {
            match verdicts.remove(&at).unwrap_or(Verdict::Unknown) {
                Verdict::Links(found) => links.extend(found.into_iter().filter(|found| !found.repeats_a_foreign_key())),
                Verdict::Unknown => riddles.extend(source.riddle()),
                Verdict::NoLink => {}
            }
        }
        for found in &mut links {
            found.is_tenant_in_json = found.is_proven() && found.place().is_in_json() && names.is_tenant_column(found);
        }
        let files = files::find(catalog, sample, &links, tenants);
        let hints = sources.iter().flat_map(|source| {
            source.hints.iter().map(|hint| (source.table.oid, source.place.name.clone(), hint.parent.oid))
        });
        Ok(Discovery { sample, links, riddles, files, secrets: secrets::find(catalog, sample), hints: hints.collect() })
    }

    /// Whether the name of the column, or of a type beside it, speaks for a link to `parent`.
    pub fn suggests(&self, child: &Relation, column: &Column, parent: &Relation) -> bool {
        self.hints.contains(&(child.oid, column.name.clone(), parent.oid))
    }
}
