//! Folders that the policy takes to be numbered by one table's keys, while the store has higher numbers than that table.

use anyhow::Result;
use itertools::Itertools;

use super::Witness;
use crate::catalog::Column;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::sampling::Lookup;
use crate::plan::{FileSource, Table};
use crate::policy::Piece;
use crate::policy::writing::quoted;
use crate::sql;

/// The numbers tried past the highest key. Each is a call to the store.
const TRIED: i64 = 12;
/// Fewer folders may be those of the last rows, deleted since.
const TELLING: usize = 4;

impl<'a> Witness<'a> {
    pub(super) fn folder_problems(&self) -> Result<Vec<Diagnostic>> {
        let (mut found, tenants) = (Vec::new(), self.plan.tenant_table());
        for container in self.plan.policy.tenant.containers.iter().filter(|_| !tenants.allows(Code::WrongFolder)) {
            let place = container.get_ref();
            let [Piece::Text(before), Piece::Key, Piece::Text(after)] = place.pieces()[..] else { continue };
            let numbers = self.past_the_last(tenants, self.plan.tenant_key())?;
            if self.are_there(&place.store, numbers.iter().map(|number| format!("{before}{number}{after}"))) {
                found.push(wrong_folder(&place.template, tenants).at(container.span()));
            }
        }
        for source in self.plan.file_sources().iter().filter(|source| source.is_prefix) {
            let Some((column, (owner, key))) = self.numbering(source) else { continue };
            let numbers = self.past_the_last(owner, key)?;
            let name = sql::ident(&column.name);
            let lookup = Lookup {
                rows: Some(format!(
                    "SELECT {name}, ({})::text AS ob_folder FROM (SELECT (ob_v ->> 0)::{} AS {name}) {}",
                    source.key,
                    column.base_type,
                    source.table.alias()
                )),
                select: "rtrim(ob_folder, '/')".to_owned(),
                ..Lookup::of(&source.table.relation, &[column])
            };
            let folders = self.discovery.sample.look_up(&lookup, numbers.iter().map(|number| vec![number.as_str()]))?;
            if self.are_there(source.store, folders.unwrap_or_default().into_values().unique()) {
                found.push(wrong_folder(source.text.get_ref(), owner).at(source.text.span()));
            }
        }
        Ok(found)
    }

    /// The one column that a prefix reads, if it is a link, with the table and the key that it points at.
    fn numbering(&self, source: &FileSource<'a>) -> Option<(&'a Column, (&'a Table, &'a Column))> {
        let reads = self.plan.reads(source.table, source.text);
        let is_open = !reads.reads_other_rows() && !source.table.allows(Code::WrongFolder);
        let name = reads.own.iter().exactly_one().ok().filter(|_| is_open)?;
        let column = source.table.relation.column(name)?;
        let mut links = self.links_from(source.table, name).filter(|link| link.columns.len() == 1);
        match (links.next(), links.next()) {
            (Some(link), None) => Some((column, (&self.plan.tables[link.parent], &link.targets[0]))),
            (None, _) => source.table.relation.is_keyed_by(column).then_some((column, (source.table, column))),
            _ => None,
        }
    }

    fn past_the_last(&self, table: &Table, key: &Column) -> Result<Vec<String>> {
        let highest = self.discovery.sample.highest(&table.relation, key)?;
        let past = |highest: i64| (1..=TRIED).filter_map(move |step| highest.checked_add(step * (1 + highest / 50)));
        Ok(highest.into_iter().flat_map(past).map(|number| number.to_string()).collect())
    }

    /// In a whole account a folder is a bucket, and a guess could name a stranger's.
    fn are_there(&self, store: &str, folders: impl Iterator<Item = String>) -> bool {
        let stores = self.discovery.sample.stores();
        let Some(store) = stores.iter().find(|one| one.name == store && !one.is_account()) else { return false };
        folders.filter(|folder| store.has_files(folder).unwrap_or_default()).take(TELLING).count() == TELLING
    }
}

fn wrong_folder(entry: &str, owner: &Table) -> Diagnostic {
    let message = format!(
        "{} is a folder for each row of `{}`, but the store has such folders past its highest key; if they are numbered \
         by something else, a split would delete another tenant's files",
        quoted(entry),
        owner.name()
    );
    let help = "on the rule of the table whose keys those are, write files = [{ prefix = \"'FOLDER/' || id\" }] instead\n\
                if the policy is right, add allow = [\"wrong-folder\"]";
    Diagnostic::warning(Code::WrongFolder, message, help)
}
