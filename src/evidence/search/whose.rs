//! Whose a row with a mark in it is, which decides whether that is a trace.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::index::Origin;
use crate::catalog::Column;
use crate::evidence::marks::Kind;
use crate::plan::model::TENANT_TABLE;
use crate::plan::{Plan, Rule, Table, TableId, Tenants, tombstones};
use crate::policy::Role;
use crate::sql::{self, Condition};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Whose {
    Nobody,
    Live,
    /// An account's that is in use, and that leads to no tenant.
    Account,
    System,
    /// The system tenant's own, as opposed to a customer's, and with the address of a person whom it has erased.
    Platform,
    /// A departed tenant's, which deciding accounts for.
    Left,
    /// A tombstone that nobody has taken into use again.
    Wiped,
    /// A shared row that names a departed tenant in its tenant column, for a reason that the policy gives.
    Books,
    /// A materialized view's, and so a copy of rows that are searched themselves, unless it is stale.
    View,
    /// For a file: a row names it, or the outbox has it.
    Claimed,
    /// The caller has asked to pass it over.
    Skipped,
}

/// SQL for the [`Whose`] of a row of `table`.
pub fn expression(plan: &Plan, table: &Table, skipped: Condition) -> String {
    let theirs = |tenants| sql::any_of(plan.belongs(table, tenants));
    let naming = |tenants| sql::any_of(table.rules.iter().filter_map(|rule| plan.names_one_of(table, rule, tenants)));
    let key = table.key_as_stored();
    let is_tombstone = table.has_tombstones().then(|| format!("{} IS NOT NULL", table.tombstone(&key, "true")));
    let has_entry = (!table.is_left_alone()).then(|| {
        format!(
            "EXISTS (SELECT FROM offboard.entries ob_e WHERE {} AND ob_e.key = {key})",
            table.is_named_by("ob_e.table_name")
        )
    });
    let cases = [
        (skipped, "skipped"),
        (table.under(|rule| rule.role() == Role::View), "view"),
        (sql::any![table.has_tombstones().then(|| tombstones::is_tombstone(table))], "wiped"),
        (sql::any![is_tombstone], "left"),
        (theirs(Tenants::Existing), "live"),
        (sql::any![theirs(Tenants::System), table.under(|rule| rule.is_customer)], "system"),
        (sql::any![theirs(Tenants::Gone), has_entry], "left"),
        (is_an_accounts(plan, table, &[]), "account"),
        (naming(Tenants::Gone), "books"),
        (naming(Tenants::Existing), "live"),
    ];
    let cases = cases.into_iter().filter(|(condition, _)| !condition.is_never());
    let cases: String = cases.map(|(condition, whose)| format!("WHEN {condition} THEN '{whose}' ")).collect();
    format!("CASE {cases}WHEN true THEN 'nobody' END")
}

/// True for an account, and for what follows one or is a part of one. Such a row need have no tenant.
fn is_an_accounts(plan: &Plan, table: &Table, path: &[TableId]) -> Condition {
    if path.contains(&table.id) {
        return Condition::Never;
    }
    let path = [path, &[table.id]].concat();
    let far = |id: TableId| Some(is_an_accounts(plan, &plan.tables[id], &path)).filter(|is| !is.is_never());
    let under = |rule: &Rule| match rule.role() {
        Role::Staff | Role::Customer => Condition::Always,
        Role::Part => {
            sql::any_of(plan.links_of(&rule.of).filter_map(|link| Some(plan.is_pointed_at(link, far(link.child)?))))
        }
        role if role.follows() => {
            let parents = plan.deciding(table, &rule.parents);
            sql::any_of(parents.filter_map(|(link, decides)| Some(plan.has_parent(link, decides, far(link.parent)?))))
        }
        _ => Condition::Never,
    };
    sql::any_of(table.rules.iter().map(|rule| sql::all![&rule.condition, under(rule)]))
}

impl Origin {
    /// In a row or a file that has an owner, a small number under a like name is more often chance than a mention.
    pub fn is_small_key(&self) -> bool {
        self.meaning.is_some() && self.kind == Kind::Key && self.table != Some(TENANT_TABLE)
    }
}

/// One mark in one cell.
pub struct Sighting<'a> {
    pub origin: &'a Origin,
    pub table: &'a Table,
    pub column: &'a Column,
    pub whose: Whose,
    /// The mark is all of the cell.
    pub is_whole: bool,
    /// The mark is an erased person's, and not a tenant's.
    pub is_of_a_person: bool,
}

impl Sighting<'_> {
    fn is_at_origin(&self) -> bool {
        self.origin.table == Some(self.table.id) && self.origin.column == self.column.name
    }

    /// Whether it shows that the value is not the departed tenant's alone: someone who stays has the same name or
    /// address, or the row with that key is there after all.
    pub fn disproves_mark(&self, plan: &Plan) -> bool {
        let is_in_use = matches!(self.whose, Whose::Live | Whose::Account | Whose::System);
        let is_account = [Role::Staff, Role::Customer, Role::Tenant].iter().any(|role| self.table.has(*role));
        let is_own_address = self.table.relation.unique_indexes(&self.column.name).next().is_some()
            || self.column.name.eq_ignore_ascii_case("email");
        match self.origin.kind {
            Kind::Key if !self.table.has_tombstones() => {
                self.is_at_origin() && self.is_whole && self.whose != Whose::Skipped
            }
            Kind::File => !matches!(self.whose, Whose::Skipped | Whose::View),
            _ if !is_in_use => false,
            Kind::Key => self.is_at_origin() && self.is_whole,
            Kind::Name => {
                let names = [&plan.policy.tenant.name, &plan.policy.tenant.display_name];
                self.table.id == TENANT_TABLE && names.iter().any(|name| *name.get_ref() == self.column.name)
            }
            Kind::Address => self.is_at_origin() || self.is_whole && is_account && is_own_address,
            // A person's own order may have their name and number.
            Kind::Value => self.is_whole && (is_account || !self.is_of_a_person) || self.is_at_origin(),
        }
    }

    /// An erasure is the system tenant's own duty, so that cannot keep the person's address as a neighbour can.
    fn is_owed(&self, plan: &Plan) -> bool {
        let is_customers = |id: TableId| plan.tables[id].rules.iter().any(|rule| rule.is_customer);
        let is_owned =
            |rule: &Rule| rule.role() == Role::Owned && plan.links_of(&rule.tenant).all(|link| link.names_tenant);
        let is_own = |rule| plan.is_or_follows(self.table, rule, is_owned);
        self.is_of_a_person
            && self.origin.kind == Kind::Address
            && self.origin.table.is_some_and(is_customers)
            && self.table.rules.iter().any(is_own)
    }

    /// Whether a wipe leaves nothing in the column. What the policy keeps, or sets itself, is its choice.
    fn is_blanked(&self) -> bool {
        let name = &self.column.name;
        let blanks = |rule: &Rule| {
            rule.wipes.iter().any(|wipe| wipe.column == *name)
                && rule.spec.set.iter().all(|set| set.column.get_ref() != name)
        };
        self.table.rules.iter().filter(|rule| !rule.wipes.is_empty()).map(blanks).all_equal_value() == Ok(true)
    }

    /// Under whom it is counted. `None` if `verify` has a line for it already, or it says nothing.
    pub fn counts_as(&self, plan: &Plan) -> Option<Whose> {
        let is_personal = matches!(self.origin.kind, Kind::Address | Kind::Value);
        match self.whose {
            Whose::Skipped => None,
            _ if self.origin.kind == Kind::File => None,
            Whose::Books => is_personal.then_some(Whose::Nobody),
            _ if self.origin.kind == Kind::Key && self.is_at_origin() => None,
            Whose::Nobody => Some(Whose::Nobody),
            Whose::System if self.is_owed(plan) => Some(Whose::Platform),
            _ if self.origin.is_small_key() => None,
            Whose::Wiped if !(is_personal && self.is_blanked()) => Some(Whose::Left),
            whose => Some(whose),
        }
    }
}
