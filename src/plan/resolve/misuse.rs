//! The uses of a list, of a field or of a wiped column that a split could not honour.

use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::model::LinkId;
use crate::policy::Role;

pub fn of_links(plan: &Plan, errors: &mut Vec<Diagnostic>) {
    for (table, rule) in plan.rules() {
        let through: Vec<LinkId> = rule.through.iter().map(|membership| membership.link).collect();
        let parent = if rule.role() == Role::Record { "object" } else { "parent" };
        let uses = [
            ("tenant", &rule.tenant),
            (parent, &rule.parents),
            ("owner", &rule.owners),
            ("signed_by", &rule.signers),
            ("through", &through),
        ];
        // A row that outlasts the split must still find its way once the tenant and its staff are wiped.
        let goes_first =
            |key: &str| key == "owner" || (key != "signed_by" && (rule.role() == Role::Owned || rule.role().follows()));
        for (key, link) in uses.iter().flat_map(|(key, links)| plan.links_of(links).map(move |link| (*key, link))) {
            let (code, why, help) = if link.is_list() {
                let help =
                    "a list can be under `detach`, `holds` or a part's `of`; one value in JSON is written with ->>";
                let why = "it is a list, whose elements may lead to different tenants";
                (Code::Unsupported, why.to_owned(), help.to_owned())
            } else if key == "signed_by" && link.is_in_json() {
                let help = "keep the signer in a column of their own".to_owned();
                (Code::Unsupported, "a block could not say who signed it".to_owned(), help)
            } else if let Some(target) = plan.wiped_target(link).filter(|_| !link.is_constraint && !goes_first(key)) {
                let why = format!(
                    "it refers to `{}.{target}`, which is wiped while such a row can remain",
                    plan.tables[link.parent].name()
                );
                (Code::CarriedUpdate, why, format!("add `{target}` to `keep`, or refer to the primary key"))
            } else {
                continue;
            };
            let message = format!("{} cannot be the `{key}` of `{}`: {why}", link.name, table.name());
            errors.push(Diagnostic::error(code, message, help).at(rule.span()));
        }
    }
}
