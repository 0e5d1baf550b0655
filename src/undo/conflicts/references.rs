//! Holds the images against the links: no row comes back without what it refers to, or attached to a namesake of that.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::Trial;
use super::image::Image;
use crate::catalog::Action;
use crate::plan::tombstones::is_tombstone;
use crate::plan::work::{copied, copy_of};
use crate::plan::{Link, TableId};
use crate::policy::Role;
use crate::sql;
use crate::undo::statements::lets_go;

impl Trial<'_> {
    /// Nulls the references to `doubtful` tables that the database would have nulled. Returns whether there were any.
    pub(super) fn null_references(&mut self, conn: &mut PgConnection, doubtful: &[TableId]) -> Result<bool> {
        let (plan, mut has_nulled) = (&*self.undo.plan, false);
        for link in plan.links.iter().filter(|link| doubtful.contains(&link.parent) && lets_go(plan, link)) {
            let (column, test) = (&link.columns[0].name, sql::any_of(self.dangles(link)).to_string());
            let is_asked = |image: &&mut Image| image.has_new_rows && image.touches(std::slice::from_ref(column));
            let Some(image) = self.images.get_mut(&link.child).filter(is_asked) else { continue };
            let count = image.let_go(conn, column, &test)?;
            let why = format!("`{column}` would be NULL, since its row of {} is gone", plan.tables[link.parent].name());
            self.note(plan.tables[link.child].name(), &why, count);
            has_nulled |= count > 0;
        }
        Ok(has_nulled)
    }

    /// Asks the links of the tables that are `doubtful`. Returns the tables in which more rows were skipped.
    pub(super) fn check_references(&mut self, conn: &mut PgConnection, doubtful: &[TableId]) -> Result<Vec<TableId>> {
        let (plan, mut skipped) = (&*self.undo.plan, Vec::new());
        for link in &plan.links {
            let (child, parent) = (&plan.tables[link.child], &plan.tables[link.parent]);
            let own =
                child.relation.columns.iter().map(|column| column.name.clone()).filter(|name| link.has_column(name));
            let (own, targets) =
                (own.collect_vec(), link.targets.iter().map(|column| column.name.clone()).collect_vec());
            let mut tests = Vec::new();
            if doubtful.contains(&link.parent) {
                // Sessions are not journaled, so it is no news that what hung from one stays away.
                let is_session = |rule| plan.is_or_follows(parent, rule, |rule| rule.role() == Role::Session);
                let is_news = !parent.rules.iter().any(is_session);
                let why =
                    is_news.then(|| format!("the row of {} that it refers to by {} is gone", parent.name(), link.name));
                // Removed rows get their NULL in the next round.
                let is_visible = lets_go(plan, link).then_some("ob_tid IS NOT NULL");
                let dangling = self.dangles(link).into_iter().map(|test| sql::all![is_visible, test].to_string());
                tests.extend(dangling.map(|test| (child, &own, why.clone(), test)));
                let why = format!("the account in {} was anonymised when another tenant left", parent.name());
                tests.extend(self.lost_its_account(link).map(|test| (child, &own, Some(why), test)));
            }
            if doubtful.contains(&link.child) {
                let why = format!("a row of {} that stays where it is has it by {}", child.name(), link.name);
                tests.extend(self.is_tied_down(link).map(|test| (parent, &targets, Some(why), test)));
            }
            for (table, columns, why, test) in tests {
                let Some(image) = self.images.get_mut(&table.id).filter(|image| image.touches(columns)) else {
                    continue;
                };
                let refusals = image.refuse(conn, plan, columns, &test)?;
                skipped.extend((refusals.count > 0).then_some(table.id));
                if let Some(why) = why {
                    self.note_refusals(table.name(), &why, refusals);
                }
            }
        }
        Ok(skipped)
    }

    /// The conditions under which a row of the link's child would point at nothing, or at a stranger.
    fn dangles(&self, link: &Link) -> Vec<String> {
        let plan = &self.undo.plan;
        let (child, parent, image) =
            (&plan.tables[link.child], &plan.tables[link.parent], self.images.get(&link.parent));
        let is_in = |rows: String| {
            let (targets, joins) = (copy_of(parent, &link.targets), link.joins(child.columns(), copied("ob_p")));
            format!("EXISTS (SELECT FROM (SELECT {targets} FROM {rows}) ob_p WHERE {joins})")
        };
        // A row that keeps its wiped value is not there for those that had the old one.
        let is_held = format!("ob_held && {}", sql::literals(link.targets.iter().map(|column| &column.name)));
        // That one element of a list comes back says nothing of the others.
        let stays_away = image.filter(|_| !link.is_list()).map(|image| {
            format!("NOT {}", is_in(format!("{} WHERE NOT ob_is_skipped AND NOT {is_held}", image.scan())))
        });
        let is_absent = link.enforced.then(|| format!("NOT {}", is_in(parent.scan())));
        let with_skips = image.filter(|image| image.has_skips);
        let is_skipped = with_skips
            .map(|image| is_in(format!("{} WHERE ob_is_skipped AND ob_tid IS NULL OR {is_held}", image.scan())));
        let tests = is_absent.into_iter().chain(is_skipped);
        tests.map(|test| sql::all![link.is_set(child), stays_away.clone(), test].to_string()).collect()
    }

    /// True for a membership whose holder worked for another tenant too, and was wiped with that one.
    fn lost_its_account(&self, link: &Link) -> Option<String> {
        let (plan, tenant) = (&self.undo.plan, sql::literal(&self.undo.tenant));
        let people = &plan.tables[link.parent];
        people.rules.iter().flat_map(|rule| &rule.through).find(|through| through.link == link.id).map(|through| {
            let is_anothers = format!("{} <> {tenant}", people.tombstone(&people.key_as_stored(), "ob_t.tenant_id"));
            let is_wiped = plan.has_parent(link, link.filter(), sql::all![is_anothers, is_tombstone(people)]);
            sql::all![is_wiped, sql::not(&through.has_ended)].to_string()
        })
    }

    /// True for a moved row whose key has the tenant in it, and that a row refers to which does not go back with it.
    fn is_tied_down(&self, link: &Link) -> Option<String> {
        let plan = &self.undo.plan;
        let (child, parent) = (&plan.tables[link.child], &plan.tables[link.parent]);
        (link.enforced && link.on_update != Action::Cascade && plan.is_tied(link)).then(|| {
            let (oid, place) = (child.column("tableoid"), child.column("ctid"));
            let goes_too = self.images.get(&link.child).map(|image| {
                let columns = sql::literals(link.columns.iter().map(|column| &column.name));
                format!(
                    "({oid}, {place}) NOT IN (SELECT ob_oid, ob_tid FROM {} \
                     WHERE ob_tid IS NOT NULL AND NOT ob_is_skipped AND ob_changed && {columns})",
                    image.name()
                )
            });
            format!(
                "(ob_oid, ob_tid) IN (SELECT tableoid, ctid FROM {} WHERE {})",
                parent.scan(),
                plan.is_pointed_at(link, sql::all![goes_too])
            )
        })
    }
}
