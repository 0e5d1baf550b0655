//! Drafts a policy from the schema and a sample of the rows.
//!
//! `links` joins what was discovered to the foreign keys, `tenant` picks the tenant's table, `roles` places the others,
//! `ways` and `people` complete their ways to it, and `render` writes them out. Each guess is under an `undecided`
//! line, which `check` refuses, so no draft can run unread.

mod columns;
mod entry;
mod links;
mod others;
mod owned;
mod people;
mod render;
mod roles;
mod rules;
mod sessions;
mod tenant;
mod tense;
mod update;
mod ways;

use anyhow::Result;
pub use update::update;

use self::entry::Entry;
use self::links::Schema;
use self::tenant::Tenant;
use crate::app::App;
use crate::catalog::Catalog;
use crate::evidence::discovery::Discovery;
use crate::evidence::sampling::Sample;
use crate::plan;
use crate::policy::Policy;

/// The text of a policy, with `tenant_table` as the tenant or else the likeliest table. It blocks.
pub fn policy(app: &App, tenant_table: Option<&str>, schema_only: bool) -> Result<String> {
    let catalog = &app.db.blocking(Catalog::load)?;
    let no_rows = Sample::empty(catalog);
    // Which table is the tenant's says what `org_id` means, so it is chosen first, by keys and names.
    let by_names = Discovery::of(catalog, &no_rows, None)?;
    let (table, rivals) = tenant::choose(&Schema::new(catalog, &by_names), tenant_table)?;
    let table = catalog.relation(&table).expect("it was chosen from the catalog");

    let sample = if schema_only { Sample::empty(catalog) } else { Sample::read(app, catalog, |_| Vec::new())? };
    let discovery = Discovery::of(catalog, &sample, Some(tenant::names(table)))?;
    let schema = Schema::new(catalog, &discovery);
    let tenant = Tenant::new(&schema, table);
    let mut entries = roles::place(&schema, &tenant, vec![tenant.entry(&rivals)]);
    Ok(complete(&schema, &mut entries, |entries| render::policy(&schema, &tenant, entries)))
}

/// Adds what is said of single columns, and returns what `render` makes of the entries.
fn complete(schema: &Schema, entries: &mut [Entry], render: impl Fn(&[Entry]) -> String) -> String {
    entries.iter_mut().for_each(|entry| columns::propose(schema.discovery, entry));
    // The compiler knows best which columns cannot be wiped and which references need a choice.
    let first = Policy::read(&render(entries)).0;
    let errors = first.map(|policy| plan::draft(&policy, schema.catalog).1).unwrap_or_default();
    for remedy in errors.into_iter().filter_map(|error| error.remedy) {
        if let Some(entry) = entries.iter_mut().find(|entry| entry.table.name == remedy.table) {
            entry.take(remedy);
        }
    }
    render(entries)
}
