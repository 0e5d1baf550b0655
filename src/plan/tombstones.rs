//! SQL over the tombstones: noticing one that has changed, and trying to delete it.

use itertools::Itertools;

use super::model::{Link, LinkId, Membership, Rule, TENANT_TABLE, Table};
use super::tenancy::Tenants;
use super::work::copy_of;
use super::{Plan, graph};
use crate::policy::Role;
use crate::sql::{self, Condition};

/// What keeps a tombstone, when it is no reference's name.
pub const REFUSED_BY_TRIGGER: &str = "a trigger";
pub const REFUSED_BY_BLOCK: &str = "a blocked row";
const REFUSED_BY_JOURNAL: &str = "a row that an undo may bring back";

/// The statements that try to delete tombstones of one table. `$1` holds their ids.
pub struct Sweep {
    pub lock: String,
    /// Each thing that can keep a tombstone: its name, and a query for the ids of those that it keeps.
    pub obstacles: Vec<(String, String)>,
    /// Selects the ids of those that are unchanged.
    pub intact: String,
    /// Collects the files, keeps the key, and nulls what the policy lists under `detach`.
    pub prepare: Vec<String>,
    /// What that detaches: the link, its columns, and the condition on its child.
    pub detached: Vec<(LinkId, Vec<String>, Condition)>,
    pub delete: String,
    /// Selects a row if it is still there, or if its triggers have taken another along.
    pub remains: String,
}

impl Plan {
    pub fn tables_with_tombstones(&self) -> impl DoubleEndedIterator<Item = &Table> {
        self.tables.iter().filter(|table| table.has_tombstones())
    }

    /// Children first, so that an undo brings back what a row referred to before that row. Otherwise the tenant is last.
    pub fn sweeping_order(&self) -> Vec<&Table> {
        let tables = self.tables_with_tombstones().rev().map(|table| table.id);
        let groups = graph::ordered(tables, self.links.iter().map(|link| (link.child, link.parent)));
        groups.iter().flat_map(|group| group.tables.iter().sorted().rev()).map(|id| &self.tables[*id]).collect()
    }

    /// Selects those of the departed tenants in `$1` whose key is on a row that is not as offboard left it:
    /// `tenant_id`, and `is_changed` for a tombstone, as opposed to a new row since the sweep.
    pub fn returned_tenants(&self) -> String {
        let table = self.tenant_table();
        format!(
            "SELECT ob_d.tenant_id, ob_t.id IS NOT NULL AS is_changed FROM (SELECT tenant_id FROM offboard.departed_tenants WHERE tenant_id = ANY ($1) OFFSET 0) ob_d JOIN {} ON {} = ob_d.tenant_id::{}\n\
             LEFT JOIN offboard.tombstones ob_t ON ob_t.kind = 'tenant' AND ob_t.tenant_id = ob_d.tenant_id\n\
             WHERE ob_t.id IS NULL OR NOT {}",
            table.scan(),
            table.column(&self.tenant_key().name),
            self.tenant_key().base_type,
            is_unchanged(table, "ob_t.marks"),
        )
    }

    /// Selects `id`, `tenant_id`, `key`, `is_changed` and `is_taken_on` for the tombstones of the tenants in `$1`.
    /// An account is taken on by a tenant, outside `$3`, that it now belongs to or is a member of.
    pub fn tombstone_states(&self, table: &Table) -> String {
        let staff = table.rules.iter().filter(|rule| rule.role() == Role::Staff);
        let ties = staff.map(|rule| {
            sql::any![self.live_memberships(rule, Tenants::Gone), self.has_own(table, rule, Tenants::Live)]
        });
        let columns = "id AS ob_id, tenant_id AS ob_tenant, key AS ob_key, marks AS ob_marks";
        format!(
            "SELECT ob_t.ob_id AS id, ob_t.ob_tenant AS tenant_id, ob_t.ob_key AS key, NOT {} AS is_changed, {} IS TRUE AS is_taken_on \
             FROM {} JOIN {} ob_t ON {}",
            is_unchanged(table, "ob_t.ob_marks"),
            sql::any_of(ties),
            table.scan(),
            table.registered("tombstones", columns, "tenant_id = ANY ($1) AND revived_at IS NULL"),
            table.is_row("ob_t"),
        )
    }

    /// True for an anonymised row that someone may be using.
    pub fn is_revived(&self, table: &Table, marks: &str) -> Condition {
        let rejoined = table.rules.iter().flat_map(|rule| self.live_memberships(rule, Tenants::Gone));
        sql::any![sql::not(is_unchanged(table, marks)), rejoined.collect_vec()]
    }

    /// True for a tombstone that nobody is using. Only the cleanup notes the revivals among other tenants' tombstones.
    pub fn is_unrevived(&self, table: &Table) -> Condition {
        let is_unused = sql::not(self.is_revived(table, "ob_t.marks")).to_string();
        sql::any![
            table.has_tombstones().then(|| format!("{} IS TRUE", table.tombstone(&table.key_as_stored(), &is_unused)))
        ]
    }

    /// Forgets the tenants' tombstones whose row is gone.
    pub fn forget_missing(&self, table: &Table) -> String {
        format!(
            "DELETE FROM offboard.tombstones WHERE id IN (SELECT ob_id FROM {} ob_t WHERE NOT EXISTS (SELECT FROM {} WHERE {}))",
            table.registered("tombstones", "id AS ob_id", "tenant_id = ANY ($1)"),
            table.scan(),
            table.is_row("ob_t"),
        )
    }

    /// For each membership table, true for a person with a row in it that is not one of `departed`'s, or that moves.
    /// The `where` of `through` is not asked: any tie to a live tenant keeps an account, until it has `ended`.
    pub fn live_memberships(&self, staff: &Rule, departed: Tenants) -> Vec<String> {
        let live = |through: &Membership| {
            self.is_pointed_at(&self.links[through.link], self.is_live_membership(through, departed))
        };
        staff.through.iter().map(live).collect()
    }

    /// True for such a row of the link's child. One of nobody's counts too, and raises a doubt.
    pub fn is_live_membership(&self, through: &Membership, departed: Tenants) -> Condition {
        let memberships = &self.tables[self.links[through.link].child];
        let ending = memberships.rules.iter().filter(|rule| rule.role() != Role::Customer);
        let is_departeds = sql::any_of(ending.flat_map(|rule| self.belongs_under(memberships, rule, departed)));
        sql::not(sql::any![is_departeds, &through.has_ended])
    }

    pub fn sweep(&self, table: &Table) -> Sweep {
        let chosen = table.registered(
            "tombstones",
            "id AS ob_id, tenant_id AS ob_tenant, marks AS ob_marks, kept_by AS ob_kept_by",
            "id = ANY ($1) AND revived_at IS NULL",
        );
        let rows = format!("{} JOIN {chosen} ob_t ON {}", table.scan(), table.is_row("ob_t"));
        let is_listed = |rule: &Rule, link: &Link| rule.detach(link).is_some_and(|detach| detach.listed);

        let select = |condition: Condition| format!("SELECT ob_t.ob_id FROM {rows} WHERE {condition}");
        let (mut obstacles, mut detached) = (Vec::new(), Vec::new());
        let mut prepare =
            table.file_sources().map(|source| source.collect(&chosen, Condition::Always)).unique().collect_vec();
        for link in self.links_of(&table.incoming) {
            let child = &self.tables[link.child];
            let holds = sql::not(child.under(|rule| is_listed(rule, link)));
            if !holds.is_never() {
                let is_other = if child.id == table.id { sql::not(table.is_row("ob_t")) } else { Condition::Always };
                // One that a trigger refused is tried again, or the joint sweep would take it up and fail aloud.
                let is_asked = link
                    .refuses()
                    .then(|| format!("ob_t.ob_kept_by IS DISTINCT FROM {}", sql::literal(REFUSED_BY_TRIGGER)));
                let is_kept = self.is_pointed_at(link, sql::all![holds, is_other]);
                obstacles.push((link.name.clone(), select(sql::all![is_asked, is_kept])));
            }
            let detaches = child.rules.iter().filter_map(|rule| Some((rule, rule.detach(link)?)));
            for (rule, detach) in detaches.filter(|(_, detach)| detach.listed) {
                let swept = format!("(SELECT {} FROM {rows})", copy_of(table, &link.targets));
                let condition =
                    sql::all![link.points_into(child, &swept, Condition::Always), link.filter(), &rule.condition];
                prepare.push(format!(
                    "UPDATE {} SET {} WHERE {condition}",
                    child.scan(),
                    self.detaching(detach, |element| link.is_among(element, &swept, Condition::Always)),
                ));
                detached.push((link.id, detach.columns.clone(), condition));
            }
        }
        prepare.extend(self.keeping_keys(table, "ob_t.ob_tenant", None, || rows.clone(), table.columns()));
        let pinned = format!(
            "SELECT ob_t.ob_id FROM {rows} JOIN {} ON ob_pin.key = {} AND ob_pin.tenant_id <> ob_t.ob_tenant",
            table.pins(),
            table.key_as_stored()
        );
        obstacles.push((REFUSED_BY_BLOCK.to_owned(), select(self.is_needed(table, table.columns(), false))));
        obstacles.push((REFUSED_BY_JOURNAL.to_owned(), pinned));
        let mut remains = format!("SELECT FROM {rows}");
        // By now the leaver has no row left that could go, so one that a trigger deletes is retained or a neighbour's.
        if !table.relation.delete_triggers.is_empty() {
            let deleted = self.count_deleted();
            prepare.push(format!("SELECT set_config('offboard.deleted', {deleted}::text, true)"));
            remains += &format!(" UNION ALL SELECT WHERE {deleted} > current_setting('offboard.deleted')::bigint + 1");
        }
        Sweep {
            lock: format!("SELECT FROM {rows} FOR UPDATE OF {}", table.alias()),
            obstacles,
            intact: select(is_unchanged(table, "ob_t.ob_marks").into()),
            prepare,
            detached,
            delete: format!("DELETE FROM {} USING {chosen} ob_t WHERE {}", table.scan(), table.is_row("ob_t")),
            remains,
        }
    }

    /// How many rows the session has deleted, but for those that may well go with an account, and for shared ones.
    fn count_deleted(&self) -> String {
        let counts = |rule: &Rule| !rule.role().is_left_alone() && !matches!(rule.role(), Role::Session | Role::Part);
        let oids = self.tables.iter().filter(|table| table.rules.iter().any(counts)).map(|table| table.relation.oid);
        format!(
            "(SELECT sum(pg_stat_get_xact_tuples_deleted(coalesce(relid, root))) \
             FROM unnest('{{{}}}'::oid[]) root LEFT JOIN pg_partition_tree(root) ON true)",
            oids.format(",")
        )
    }

    /// After a rehearsal of the sweep, selects `rows` and `kept_by` for the tombstones of tenant `$1`.
    pub fn tombstones_by_obstacle(&self, table: &Table) -> String {
        let links: String = self
            .links_of(&table.incoming)
            .map(|link| format!("WHEN ob_by = {} THEN {} ", link.id, sql::literal(&link.name)))
            .collect();
        let same = sql::all_of(table.identity().iter().map(|part| format!("ob_t.{0} = ob_w.{0}", part.copy)));
        format!(
            "SELECT count(*) AS rows, CASE WHEN ob_fate IS NULL THEN ob_kept_by WHEN ob_fate <> 'held' THEN NULL {links}ELSE {} END AS kept_by \
             FROM {} ob_t LEFT JOIN {} ob_w ON {same} GROUP BY 2 ORDER BY 2",
            sql::literal(REFUSED_BY_BLOCK),
            table.registered(
                "tombstones",
                "kept_by AS ob_kept_by",
                "tenant_id = $1 AND revived_at IS NULL AND changed_at IS NULL"
            ),
            table.work(),
        )
    }

    /// After a rehearsal of the sweep, selects the id of each tombstone that it would delete.
    pub fn sweepable_tombstones(&self, table: &Table) -> String {
        format!(
            "SELECT id FROM offboard.tombstones JOIN {} ob_w ON key = {} WHERE {} AND ob_w.ob_fate = 'delete'",
            table.work(),
            table.stored_key("ob_w"),
            table.is_named_by("table_name"),
        )
    }

    /// Whether anything can be left that the tombstones' own deletes cannot clear: what a tombstone
    /// still refers to, which may refer back, or rows that a trigger writes.
    pub fn needs_joint_sweep(&self) -> bool {
        let entangles = |rule: &Rule, link: &Link| {
            let is_staffs_tenant = link.parent == TENANT_TABLE && link.child != TENANT_TABLE;
            let is_shared = self.tables[link.parent].rules.iter().all(|rule| rule.role() == Role::Shared);
            rule.role().becomes_tombstone() && !rule.wipes_link(link) && !is_staffs_tenant && !is_shared
        };
        self.rules().any(|(table, rule)| self.links_of(&table.outgoing).any(|link| entangles(rule, link)))
            || self.has_triggers()
    }
}

/// True for a row that some tenant's split has anonymised, and that nobody has changed since.
pub fn is_tombstone(table: &Table) -> String {
    format!("EXISTS (SELECT {} AND {})", table.tombstones_of(&table.key_as_stored()), is_unchanged(table, "ob_t.marks"))
}

impl Table {
    /// `value` of the tombstone `ob_t` with that stored key, or NULL. As a look-up, it never reads other tenants'.
    pub fn tombstone(&self, key: &str, value: &str) -> String {
        format!("(SELECT {value} {} LIMIT 1)", self.tombstones_of(key))
    }

    /// For FROM: its rows that another leaver's journal refers to, as `ob_pin`.
    pub fn pins(&self) -> String {
        format!(
            "(SELECT * FROM offboard.pins WHERE tenant_id IN (SELECT tenant_id FROM offboard.undo_windows) AND {}) ob_pin",
            self.is_named_by("table_name")
        )
    }

    fn tombstones_of(&self, key: &str) -> String {
        let is_its = self.is_named_by("ob_t.table_name");
        format!("FROM offboard.tombstones ob_t WHERE {is_its} AND ob_t.key = {key} AND ob_t.revived_at IS NULL")
    }
}

/// True while the row has every marked value, in the columns that still exist and whatever their type is now.
pub fn is_unchanged(table: &Table, marks: &str) -> String {
    format!(
        "NOT EXISTS (SELECT FROM jsonb_each({marks}) ob_m, LATERAL (SELECT to_jsonb({}.*) -> ob_m.key AS now) ob_c \
         WHERE ob_c.now <> ob_m.value AND ob_c.now #>> '{{}}' IS DISTINCT FROM ob_m.value #>> '{{}}')",
        table.alias()
    )
}
