//! SQL about one tenant's own row and its people.

use itertools::Itertools;

use super::Plan;
use super::model::{Table, key_text};
use super::tenancy::Tenants;
use crate::catalog::{Column, Family};
use crate::policy::{Disabled, Role};
use crate::sql::{self, Condition};

impl Plan {
    /// Selects `key`, `name`, `display_name`, `is_disabled`, `is_system` and `is_protected` of the tenants that meet `condition`.
    pub fn select_tenants(&self, condition: &str) -> String {
        let (table, tenant) = (self.tenant_table(), &self.policy.tenant);
        let key = table.column(&self.tenant_key().name);
        format!(
            "SELECT {key}::text AS key, {}::text AS name, {}::text AS display_name, {} AS is_disabled, \
             ({key} = {}) IS TRUE AS is_system, {key} = ANY ({}::{}[]) AS is_protected FROM {} WHERE {condition}",
            table.column(tenant.name.get_ref()),
            table.column(tenant.display_name.get_ref()),
            self.is_disabled(),
            self.system_key(),
            sql::literals(tenant.protected.iter().map(|key| key.get_ref())),
            self.tenant_key().base_type,
            table.scan(),
        )
    }

    /// As `select_tenants`, in key order: up to `$3` of those after the key `$1`, if there is one, and not among `$2`.
    pub fn select_tenant_page(&self) -> String {
        let key = self.tenant_table().column(&self.tenant_key().name);
        let key_type = &self.tenant_key().base_type;
        let condition = format!("($1::text IS NULL OR {key} > $1::{key_type}) AND {key} <> ALL ($2::{key_type}[])");
        format!("{} ORDER BY {key} LIMIT $3", self.select_tenants(&condition))
    }

    /// True for the tenant whose key is the text `$1`, compared as the key's type.
    pub fn is_tenant(&self) -> String {
        format!("{} = $1::{}", self.tenant_table().column(&self.tenant_key().name), self.tenant_key().base_type)
    }

    pub fn is_disabled(&self) -> Condition {
        let disabled = self.policy.tenant.disabled.as_ref();
        disabled.map_or(Condition::Never, |disabled| is_disabled(self.tenant_table(), disabled))
    }

    pub fn disabled_column(&self) -> Option<&Column> {
        self.tenant_table().relation.column(self.policy.tenant.disabled.as_ref()?.column.get_ref())
    }

    /// Sets the `column` of tenant `$1` to the SQL `value`, and selects its earlier text.
    pub fn set_disabled(&self, column: &str, value: &str) -> String {
        let table = self.tenant_table();
        let (scan, is_tenant) = (table.scan(), self.is_tenant());
        format!(
            "UPDATE {scan} SET {} = {value} FROM (SELECT {}::text AS ob_before FROM {scan} WHERE {is_tenant} FOR NO KEY UPDATE) ob_old \
             WHERE {is_tenant} RETURNING ob_before",
            sql::ident(column),
            table.column(column),
        )
    }

    /// Selects the text of the key of each of the staff of the tenants in `$1`, or `None` if the policy has no staff.
    pub fn staff_keys(&self) -> Option<String> {
        self.select_by_role(&[Role::Staff], |table| key_text(&table.key, table.columns()))
    }

    /// Whether a customer can come to match a `staff` rule by what its tenant's split deletes.
    pub fn tells_customers_by_other_rows(&self) -> bool {
        self.rules().filter(|(_, rule)| rule.role() == Role::Customer).any(|(table, rule)| {
            rule.spec.filter.as_ref().is_some_and(|filter| self.reads(table, filter).reads_other_rows())
        })
    }

    /// Selects `value` for each row of the tenants in `$1` that has one of `roles`.
    pub fn select_by_role(&self, roles: &[Role], value: impl Fn(&Table) -> String) -> Option<String> {
        let selects = self
            .rules()
            .filter(|(_, rule)| roles.contains(&rule.role()))
            .flat_map(|(table, rule)| {
                self.belongs_under(table, rule, Tenants::Scope).into_iter().map(move |theirs| (table, theirs))
            })
            .map(|(table, theirs)| format!("SELECT {} FROM {} WHERE {theirs}", value(table), table.scan()))
            .join(" UNION ALL ");
        (!selects.is_empty()).then_some(selects)
    }

    /// The statement that creates the system tenant, with a stand-in for each required column.
    pub fn system_tenant_insert(&self) -> String {
        let (table, tenant) = (self.tenant_table(), &self.policy.tenant);
        let value = |column: &Column| match column.family {
            _ if column == self.tenant_key() => {
                Some(tenant.system.as_ref().map_or("<key>".to_owned(), |key| sql::literal(key.get_ref())))
            }
            _ if column.name == *tenant.name.get_ref() => Some("'system'".to_owned()),
            _ if column.name == *tenant.display_name.get_ref() => Some("'System'".to_owned()),
            _ if !column.required || column.has_default => None,
            _ if let Some(link) = self.links_of(&table.outgoing).find(|link| link.has_column(&column.name)) => {
                Some(format!("<a key of {}>", self.tables[link.parent].name()))
            }
            Family::Text | Family::Citext => Some("'-'".to_owned()),
            Family::Timestamp | Family::Date => Some("now()".to_owned()),
            Family::Boolean => Some("false".to_owned()),
            Family::Json | Family::Array => Some("'{}'".to_owned()),
            _ => Some(format!("<{}>", column.declared_type)),
        };
        let (names, values): (Vec<String>, Vec<String>) =
            table.relation.columns.iter().filter_map(|column| Some((sql::ident(&column.name), value(column)?))).unzip();
        let overriding = if self.tenant_key().has_default { " OVERRIDING SYSTEM VALUE" } else { "" };
        format!(
            "INSERT INTO {} ({}){overriding} VALUES ({});",
            table.relation.sql(),
            names.join(", "),
            values.join(", ")
        )
    }
}

/// With `no = "NULL"`, `yes` is a value such as `now()` that a row never equals.
fn is_disabled(table: &Table, disabled: &Disabled) -> Condition {
    let Some(flag) = table.relation.column(disabled.column.get_ref()) else { return Condition::Never };
    let (column, [yes, no]) =
        (table.column(&flag.name), [&disabled.yes, &disabled.no].map(|text| sql::expression(text.get_ref())));
    format!(
        "CASE WHEN {no} IS NULL THEN {column} IS NOT NULL ELSE {column} IS NOT DISTINCT FROM {yes}::{} END",
        flag.base_type
    )
    .into()
}
