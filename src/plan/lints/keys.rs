//! What is wrong with keys.

use itertools::Itertools;

use crate::catalog::Column;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Plan, Table};
use crate::policy::Reference;
use crate::policy::writing::quoted;

/// A reference must name all of a key. By a part, it finds other tenants' rows too.
pub fn partial(plan: &Plan) -> Vec<Diagnostic> {
    plan.policy.references.iter().filter_map(|reference| error(plan, reference)).collect()
}

fn error(plan: &Plan, reference: &Reference) -> Option<Diagnostic> {
    let (from, to) = (reference.from.get_ref(), reference.to.get_ref());
    let (child, parent) = (plan.catalog.relation(&from.table)?, plan.catalog.relation(&to.table)?);
    if parent.is_unique_on(&to.columns) {
        return None;
    }
    let keys =
        parent.indexes.iter().filter(|index| index.unique && to.columns.iter().all(|name| index.uses.contains(name)));
    let key = keys.min_by_key(|index| (!index.primary, index.uses.len()))?;
    let rest: Vec<&Column> =
        key.uses.iter().filter(|name| !to.columns.contains(name)).filter_map(|name| parent.column(name)).collect();
    let companions: Option<Vec<&Column>> =
        rest.iter().map(|part| child.companion(from.columns.last()?, part)).collect();
    let whole = |table: &str, added: &[&Column], given: &[String]| {
        quoted(&format!("{table}({})", added.iter().map(|column| &column.name).chain(given).join(", ")))
    };
    let suffices = |id: &Column| key.primary && id.suffices_without(&rest);
    let help = match companions {
        Some(companions) => format!(
            "name all of it:\nfrom = {}\nto = {}",
            whole(&from.table, &companions, &from.columns),
            whole(&to.table, &rest, &to.columns)
        ),
        None if to.columns.iter().filter_map(|name| parent.column(name)).any(suffices) => return None,
        None => format!(
            "write to = {} with a column for each under `from`; or if these values are unique alone, give them a unique index",
            whole(&to.table, &rest, &to.columns)
        ),
    };
    let message = format!(
        "`{}` is only part of a key of `{}`, so a row of `{}` could be taken for another tenant's",
        to.columns.join(", "),
        to.table,
        from.table
    );
    Some(Diagnostic::error(Code::PartOfKey, message, help).at(reference.to.span()))
}

/// A stored key would name no row, or another, and what blocks need would be taken for unneeded.
pub fn changed(plan: &Plan) -> Vec<Diagnostic> {
    let error = |(table, _): (&Table, _)| {
        let message =
            format!("the key of `{}` has changed since departed tenants' rows in it were filed", table.name());
        let help =
            "run `offboard approve` before the old key's columns are dropped, and they are filed under the new one";
        Diagnostic::error(Code::ChangedKey, message, help).at(table.span())
    };
    plan.changed_keys().map(error).collect()
}
