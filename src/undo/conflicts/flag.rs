//! Enables the tenant in its image, as the undo will at its end. A partial index or a check may then refuse its row.

use std::collections::btree_map::Entry;

use anyhow::Result;
use diesel::PgConnection;

use super::Trial;
use super::image::Image;
use crate::db::{self, query};
use crate::plan::model::TENANT_TABLE;

/// Puts the disabled flag back in the FROM item that it is given, and returns the columns that it has written.
pub type Enable = dyn Fn(&mut PgConnection, &str) -> Result<Vec<String>> + Send + Sync;

impl Trial<'_> {
    pub(super) fn check_flag(&mut self, conn: &mut PgConnection, enable: &Enable) -> Result<()> {
        let (plan, tenant) = (&*self.undo.plan, &*self.undo.tenant);
        if plan.is_erasure() || plan.disabled_column().is_none() {
            return Ok(());
        }
        let (table, is_tenant) = (plan.tenant_table(), plan.is_tenant());
        let image = match self.images.entry(TENANT_TABLE) {
            Entry::Vacant(entry) => entry.insert(Image::create(conn, table)?),
            Entry::Occupied(entry) => entry.into_mut(),
        };
        let (name, alias, scan) = (image.name(), table.alias(), table.scan());
        let fetch = format!(
            "INSERT INTO {name} SELECT {alias}.*, 0, '{{}}', tableoid, ctid FROM {scan} WHERE {is_tenant} ON CONFLICT DO NOTHING"
        );
        query(fetch).text(tenant).execute(conn)?;
        let columns = enable(conn, &image.scan())?;
        image.written.extend(columns.iter().filter_map(|name| Some(table.relation.column(name)?.name.as_str())));
        let mark = |changed: &str| {
            let update = format!("UPDATE {name} {alias} SET ob_changed = {changed} WHERE {is_tenant}");
            query(update).text(tenant).texts(&columns)
        };

        // An old value gives way first. What is left is the flag's own conflict, for which no line is skipped.
        mark("ARRAY(SELECT unnest(ob_changed) EXCEPT SELECT unnest($2))").execute(conn)?;
        let mut others = self.images.split_off(&(TENANT_TABLE + 1));
        self.check_constraints(conn)?;
        db::rehearse(conn, |conn| {
            mark("ob_changed || $2").execute(conn)?;
            self.check_constraints(conn)
        })?;
        self.images.append(&mut others);
        Ok(())
    }
}
