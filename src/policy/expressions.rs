//! The SQL that a policy holds.

use super::{Columns, FileKey, Policy, Text};
use crate::sql;

impl FileKey {
    pub fn text(&self) -> &Text {
        let (FileKey::Column(text) | FileKey::Expression(text) | FileKey::Prefix(text)) = self;
        text
    }
}

impl Policy {
    /// Each expression about a row: the name of its table, its text, and that as SQL. A file's column counts as one.
    pub fn expressions(&self) -> Vec<(String, &Text, String)> {
        let about = |table: &str, text| (table.to_owned(), text, sql::expression(Text::get_ref(text)));
        let mut found = Vec::new();
        for rule in self.all_rules() {
            let table = rule.table.get_ref();
            let values = rule.set.iter().chain(&rule.moves).map(|assignment| &assignment.value);
            let conditions = [&rule.filter, &rule.claimed, &rule.date].into_iter().flatten();
            found.extend(conditions.chain(values).map(|text| about(table, text)));
            found.extend(rule.files.iter().map(|files| match &files.key {
                FileKey::Column(name) => (table.clone(), name, sql::ident(name.get_ref())),
                key => about(table, key.text()),
            }));
            for through in &rule.through {
                let name = through.table.get_ref();
                let tables = [Some(name.clone()), name.parse::<Columns>().ok().map(|named| named.table)];
                for (_, text) in through.conditions() {
                    found.extend(tables.iter().flatten().map(|table| about(table, text)));
                }
            }
        }
        for reference in &self.references {
            found.extend(reference.filter.iter().map(|text| about(&reference.from.get_ref().table, text)));
        }
        let flags = self.tenant.disabled.iter().flat_map(|disabled| [&disabled.yes, &disabled.no]);
        found.extend(flags.map(|text| about(self.tenant.row.table.get_ref(), text)));
        found
    }
}
