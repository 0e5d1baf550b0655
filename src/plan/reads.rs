//! What the policy's expressions read. The plan knows only if its catalog came from `Catalog::load_for`.

use regex::Regex;

use super::Plan;
use super::model::{Link, Table};
use crate::catalog::Reads;
use crate::policy::Text;
use crate::sql;

impl Plan {
    /// For an expression, or a file's column, that the policy has on `table`.
    pub fn reads(&self, table: &Table, text: &Text) -> &Reads {
        self.catalog.readings.of(&table.relation, text)
    }

    /// For the `where` of a declared reference, if it has one.
    pub fn filter_reads(&self, link: &Link) -> Option<&Reads> {
        link.written_filter.as_ref().map(|text| self.reads(&self.tables[link.child], text))
    }

    /// The `where` of a reference, as if its target were there. `None` unless it asks that by an `EXISTS`.
    /// It goes by the text, since PostgreSQL cannot be asked about a row that has been deleted.
    pub fn filter_given_target(&self, link: &Link) -> Option<String> {
        let (text, target) = (link.written_filter.as_ref()?.get_ref(), &self.tables[link.parent].relation.bare_name);
        let test = format!(r#"(?i)\bEXISTS\s*\(\s*SELECT[\s1*]+FROM\s+(\S+\.)?"?{}\b"#, regex::escape(target));
        let (before, rest) = text.split_at(Regex::new(&test).ok()?.find(text)?.start());
        let is_closed = |end: &usize| {
            let code: String = rest[..*end].split('\'').step_by(2).collect();
            code.matches('(').count() == code.matches(')').count()
        };
        let end = rest.match_indices(')').map(|(at, _)| at + 1).find(is_closed)?;
        Some(sql::expression(&format!("{before}true{}", &rest[end..])))
    }
}
