//! Drafts a policy from the schema and a sample of the rows.
//!
//! `links` joins what was discovered to the foreign keys, `tenant` picks the tenant's table, `roles` places the others,
//! `ways` and `people` complete their ways to it, and `render` writes them out. Each guess is under an `undecided`
//! line, which `check` refuses, so no draft can run unread.

mod blanks;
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
use itertools::Itertools;
pub use update::update;

use self::entry::Entry;
use self::links::Schema;
use self::tenant::Tenant;
use crate::app::App;
use crate::catalog::{Catalog, Column};
use crate::evidence::discovery::Discovery;
use crate::evidence::sampling::Sample;
use crate::plan;
use crate::policy::Policy;
use crate::policy::writing::quoted;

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
    complete(app, &schema, &mut entries, |entries| render::policy(&schema, &tenant, entries))
}

/// Adds what is said of single columns, and returns what `render` makes of the entries.
fn complete(app: &App, schema: &Schema, entries: &mut [Entry], render: impl Fn(&[Entry]) -> String) -> Result<String> {
    entries.iter_mut().for_each(|entry| columns::propose(schema.discovery, entry));
    // The compiler knows best which columns cannot be wiped and which references need a choice.
    let first = Policy::read(&render(entries)).0;
    let errors = first.map(|policy| plan::draft(&policy, schema.catalog).1).unwrap_or_default();
    let remedies = errors.into_iter().filter_map(|error| error.remedy).unique().collect_vec();
    for entry in entries.iter_mut() {
        let (table, mut set) = (entry.table, Vec::new());
        for remedy in remedies.iter().filter(|remedy| remedy.table == table.name) {
            let is_target = schema.to(table).iter().any(|link| link.found.is_none() && link.target == remedy.column);
            let is_refused = |column: &&Column| remedy.key == "keep" && column.is_text() && !is_target;
            match table.column(&remedy.column).filter(is_refused) {
                Some(column) if let Some(value) = app.db.blocking(|conn| blanks::accepted(conn, table, column))? => {
                    set.push(format!("{} = {}", quoted(&column.name), quoted(&value)));
                }
                // No later search would look for a kept value, so `check` must ask.
                Some(column) if column.is_named_like_personal_data() => {}
                _ => entry.take(remedy),
            }
        }
        if !set.is_empty() {
            entry.set("set", format!("{{ {} }}", set.join(", ")));
        }
    }
    Ok(render(entries))
}
