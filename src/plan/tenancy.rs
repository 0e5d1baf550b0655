//! SQL for "whose row is this?".

use itertools::Itertools;

use super::Plan;
use super::model::{Link, LinkId, Rule, TENANT_TABLE, Table, TableId};
use super::work::{copied, copy_of};
use crate::catalog::{Column, Kind};
use crate::policy::Role;
use crate::policy::writing::sql_name;
use crate::sql::{self, Condition};

/// A set of tenants. The first four are the `text[]` parameters `$1` to `$4`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tenants {
    /// Those that the round is about.
    Scope,
    /// The scope, and the other departed tenants whose rows the round may block along with an object.
    Open,
    /// The scope, and every departed tenant that is under no legal hold.
    Gone,
    /// The open tenants outside the scope, and the system tenant.
    Nearby,
    OpenOrSystem,
    System,
    /// The one that receives what moves.
    Destination,
    /// Any key but those of the departed tenants and the system tenant.
    Live,
    /// The live tenants that have a row.
    Existing,
    /// Those of them that are neither protected nor the successor.
    Neighbours,
    /// All of them, live or not.
    Any,
}

/// One way for a row to have a tenant. The ways of a table do not overlap.
pub struct Way {
    pub condition: Condition,
    /// When the tenant is a parent's: the parents, called `ob_s`, and the join to them.
    pub through: Option<(String, Condition)>,
    /// The tenant's key, in the key's type.
    pub tenant: String,
}

impl Way {
    /// The way as a condition on the row alone.
    pub fn test(&self) -> Condition {
        let parent =
            self.through.as_ref().map(|(parents, join)| format!("EXISTS (SELECT FROM ({parents}) ob_s WHERE {join})"));
        sql::all![&self.condition, parent]
    }

    /// What follows the table in a FROM, so that `tenant` can be selected.
    pub fn join(&self) -> String {
        self.through.as_ref().map_or(String::new(), |(parents, join)| format!(" JOIN ({parents}) ob_s ON {join}"))
    }
}

impl Plan {
    /// Conditions for the rows of `table` that are the tenants'. They do not overlap: query each on its
    /// own, and it can use an index. A shared row is nobody's.
    pub fn belongs(&self, table: &Table, tenants: Tenants) -> Vec<Condition> {
        self.belongs_within(table, tenants, &[])
    }

    /// As `belongs`, for the rows under one rule.
    pub fn belongs_under(&self, table: &Table, rule: &Rule, tenants: Tenants) -> Vec<Condition> {
        self.rule_belongs(table, rule, tenants, &[])
    }

    /// True for a shared row under `rule` that names one of the scope's tenants, or `None` if none can.
    pub fn names_tenant(&self, table: &Table, rule: &Rule) -> Option<Condition> {
        self.names_one_of(table, rule, Tenants::Scope)
    }

    /// As `names_tenant`, for any set of tenants.
    pub fn names_one_of(&self, table: &Table, rule: &Rule, tenants: Tenants) -> Option<Condition> {
        let is_spelling = |column: &&Column| self.is_tenant_column(&column.name);
        let linked = self.links_of(&table.outgoing).filter(|link| link.names_tenant && link.filter.is_none());
        let columns = table.relation.columns.iter().filter(is_spelling).chain(linked.map(|link| &link.columns[0]));
        let tests = columns.map(|column| self.is_one_of(&table.column(&column.name), column, tenants));
        let named = sql::any_of(tests.unique());
        (rule.role() == Role::Shared && table.relation.kind != Kind::Foreign && !named.is_never())
            .then(|| sql::all![&rule.condition, named])
    }

    fn belongs_within(&self, table: &Table, tenants: Tenants, path: &[TableId]) -> Vec<Condition> {
        let owning = table.rules.iter().filter(|rule| !rule.role().is_left_alone());
        owning.flat_map(|rule| self.rule_belongs(table, rule, tenants, path)).collect()
    }

    fn rule_belongs(&self, table: &Table, rule: &Rule, tenants: Tenants, path: &[TableId]) -> Vec<Condition> {
        let path = [path, &[table.id]].concat();
        let direct: Vec<_> = self.ways(table, &rule.lineage(), tenants, &path).iter().map(Way::test).collect();

        // Staff are the tenant's by a membership, and a part with no tenant of its own by an owner.
        let unowned = self.none_set(table, &rule.tenant);
        let of = rule.of.iter().map(|link| (*link, &Condition::Always, &unowned));
        let pointed_at =
            rule.through.iter().map(|through| (through.link, &through.is_staffs, &Condition::Always)).chain(of);
        let mut indirect = Vec::new();
        for (link, filter, condition) in pointed_at.filter(|(link, ..)| !path.contains(&self.links[*link].child)) {
            let link = &self.links[link];
            for theirs in self.belongs_within(&self.tables[link.child], tenants, &path) {
                indirect.push(sql::all![condition, self.is_pointed_at(link, sql::all![filter, theirs])]);
            }
        }
        let not_direct = sql::not(sql::any_of(direct.clone()));
        let indirect = (!indirect.is_empty()).then(|| sql::all![not_direct, sql::any_of(indirect)]);
        direct.into_iter().chain(indirect).map(|way| sql::all![&rule.condition, way]).collect()
    }

    /// The ways of a row to one of `tenants` along `links`, of which the first that is set decides.
    pub fn ways(&self, table: &Table, links: &[LinkId], tenants: Tenants, path: &[TableId]) -> Vec<Way> {
        if table.id == TENANT_TABLE {
            return vec![self.named_in(table, self.tenant_key(), tenants, Condition::Always)];
        }
        let is_own_way = |rule: &Rule| rule.is_customer && rule.tenant == links;
        if tenants == Tenants::Scope
            && table.rules.iter().any(is_own_way)
            && let Some(ways) = self.ways_to_persons(table)
        {
            return ways;
        }
        let path = [path, &[table.id]].concat();
        let along = |(link, condition): (&Link, Condition)| {
            if link.names_tenant {
                let can_be_named = tenants != Tenants::Scope || !self.is_erasure();
                return can_be_named.then(|| vec![self.named_in(table, &link.columns[0], tenants, condition)]);
            }
            let parents: String = match link.parent {
                parent if parent == table.id => self.tree(table, tenants, &path),
                parent if path.contains(&parent) => None,
                parent => self.rows(&self.tables[parent], &link.targets, tenants, &path),
            }?;
            let join = link.joins(table.columns(), copied("ob_s"));
            let removed = self.way_by_removed(link, tenants, condition.clone());
            let way = Way { condition, through: Some((parents, join)), tenant: "ob_s.ob_tenant".to_owned() };
            Some([way].into_iter().chain(removed).collect())
        };
        self.deciding(table, links).filter_map(along).flatten().collect()
    }

    /// Whether the link could stand under `tenant`. One to a person who has only memberships, or to a row of theirs, cannot.
    pub fn gives_tenant(&self, link: &Link) -> bool {
        link.child == link.parent || !self.ways(&self.tables[link.child], &[link.id], Tenants::Open, &[]).is_empty()
    }

    /// The way to the link's parent from those of its children that meet `condition` and have their tenant by `way`.
    pub fn way_from(&self, link: &Link, condition: impl Into<Condition>, way: &Way) -> Way {
        let child = &self.tables[link.child];
        let children = format!(
            "SELECT {}, {} AS ob_tenant FROM {}{} WHERE {}",
            copy_of(child, &link.columns),
            way.tenant,
            child.scan(),
            way.join(),
            sql::all![condition.into(), &way.condition, link.filter()],
        );
        let join = link.joins(copied("ob_s"), self.tables[link.parent].columns());
        Way { condition: Condition::Always, through: Some((children, join)), tenant: "ob_s.ob_tenant".to_owned() }
    }

    /// Each link that can decide, with the condition under which it does, given that it joins.
    pub fn deciding<'a>(
        &'a self,
        table: &'a Table,
        links: &'a [LinkId],
    ) -> impl Iterator<Item = (&'a Link, Condition)> {
        self.links_of(links).enumerate().filter_map(move |(at, link)| {
            let earlier: Vec<_> = self.links_of(&links[..at]).map(|earlier| earlier.is_set(table)).collect();
            let is_reached = !earlier.iter().any(Condition::is_always);
            is_reached.then(|| (link, sql::all_of(earlier.iter().map(sql::not).chain([link.filter()]))))
        })
    }

    /// As `none_set`, for a `where` that a user is to paste.
    pub fn none_set_as_written(&self, links: &[LinkId]) -> Condition {
        sql::all_of(self.links_of(links).map(|link| match &link.columns[..] {
            [only] if link.filter.is_none() && !link.is_in_json() => format!("{} IS NULL", sql_name(&only.name)).into(),
            _ => sql::not(link.is_set(&self.tables[link.child])),
        }))
    }

    /// True for a row that uses none of `links`.
    pub fn none_set(&self, table: &Table, links: &[LinkId]) -> Condition {
        sql::not(sql::any_of(self.links_of(links).map(|link| link.is_set(table))))
    }

    /// True for a row whose own tenant, as opposed to its parent's, is one of `tenants`.
    pub fn has_own(&self, table: &Table, rule: &Rule, tenants: Tenants) -> Condition {
        sql::any_of(self.ways(table, &rule.tenant, tenants, &[]).iter().map(Way::test))
    }

    /// True for a row of the link's parent that a child row meeting `condition` points at.
    pub fn is_pointed_at(&self, link: &Link, condition: impl Into<Condition>) -> String {
        let join = link.each().joins(copied("ob_r"), self.tables[link.parent].columns());
        format!("EXISTS (SELECT FROM {} ob_r WHERE {join})", self.referrers(link, condition))
    }

    /// True for a row of the link's child whose parent exists and meets `condition`.
    pub fn has_parent(&self, link: &Link, decides: impl Into<Condition>, condition: impl Into<Condition>) -> String {
        let (child, parent) = (&self.tables[link.child], &self.tables[link.parent]);
        format!(
            "EXISTS (SELECT FROM (SELECT {} FROM {} WHERE {}) ob_p WHERE {})",
            copy_of(parent, &link.targets),
            parent.scan(),
            condition.into(),
            sql::all![link.joins(child.columns(), copied("ob_p")), decides],
        )
    }

    /// As [`Plan::is_or_follows`], for one row under `rule`. In a tree or a cycle, it goes by the rules alone.
    pub fn is_or_follows_one(
        &self,
        table: &Table,
        rule: &Rule,
        test: &dyn Fn(&Rule) -> bool,
        path: &[TableId],
    ) -> Condition {
        if !self.is_or_follows(table, rule, test) {
            return Condition::Never;
        } else if test(rule) || path.contains(&table.id) {
            return Condition::Always;
        }
        let path = [path, &[table.id]].concat();
        sql::any_of(self.deciding(table, &rule.parents).filter_map(|(link, decides)| {
            let parent = &self.tables[link.parent];
            let under = |rule: &Rule| sql::all![&rule.condition, self.is_or_follows_one(parent, rule, test, &path)];
            let passes = sql::any_of(parent.rules.iter().map(under));
            (!passes.is_never()).then(|| self.has_parent(link, decides, passes))
        }))
    }

    /// True for a part that a row outside the scope has too.
    pub fn has_other_owner(&self, part: &Rule) -> Condition {
        let is_others = |link: &Link| sql::not(sql::any_of(self.belongs(&self.tables[link.child], Tenants::Scope)));
        sql::any_of(self.links_of(&part.of).map(|link| self.is_pointed_at(link, is_others(link))))
    }

    /// False for a row that is a live tenant's by its own tenant column: it remains, whatever its parent does.
    pub fn is_no_neighbours(&self, table: &Table, rule: &Rule) -> Condition {
        sql::any![self.none_set(table, &rule.tenant), self.has_own(table, rule, Tenants::OpenOrSystem)]
    }

    /// False for someone with any tie to a live tenant.
    pub fn works_nowhere_else(&self, table: &Table, staff: &Rule) -> Condition {
        let no_membership = self.live_memberships(staff, Tenants::Gone).into_iter().map(|any| format!("NOT {any}"));
        sql::all![self.has_no_live_home(table, staff), no_membership.collect_vec()]
    }

    pub fn has_no_live_home(&self, table: &Table, staff: &Rule) -> Condition {
        sql::any![self.none_set(table, &staff.tenant), self.has_own(table, staff, Tenants::Gone)]
    }

    /// A query for `columns` and `ob_tenant` of the tenants' rows, or `None` if the table leads to no tenant.
    pub fn rows(&self, table: &Table, columns: &[Column], tenants: Tenants, path: &[TableId]) -> Option<String> {
        self.rows_along(table, columns, |links| self.ways(table, links, tenants, path))
    }

    fn rows_along(&self, table: &Table, columns: &[Column], ways: impl Fn(&[LinkId]) -> Vec<Way>) -> Option<String> {
        let mut selects = Vec::new();
        for lineage in table.rules.iter().map(Rule::lineage).unique() {
            let under = table.under(|rule| rule.lineage() == lineage);
            selects.extend(ways(&lineage).into_iter().map(|way| {
                let condition = sql::all![under.clone(), &way.condition];
                format!(
                    "SELECT {}, {} AS ob_tenant FROM {}{} WHERE {condition}",
                    copy_of(table, columns),
                    way.tenant,
                    table.scan(),
                    way.join()
                )
            }));
        }
        (!selects.is_empty()).then(|| selects.join(" UNION ALL "))
    }

    /// As `rows`, for a table whose rows can have their tenant from others of its rows, to any depth.
    fn tree(&self, table: &Table, tenants: Tenants, path: &[TableId]) -> Option<String> {
        let mut steps = Vec::new();
        let mut columns: Vec<Column> = Vec::new();
        for rule in &table.rules {
            for (link, condition) in self.deciding(table, &rule.lineage()).filter(|(link, _)| link.parent == table.id) {
                steps.push(sql::all![&rule.condition, condition, link.joins(table.columns(), copied("ob_tree"))]);
                columns.extend(
                    link.targets.iter().filter(|target| !columns.contains(target)).cloned().collect::<Vec<Column>>(),
                );
            }
        }
        let roots: String = self.rows_along(table, &columns, |links| {
            let (inward, outward): (Vec<_>, Vec<_>) =
                self.deciding(table, links).partition(|(link, _)| link.parent == table.id);
            let alone = |(link, condition): (&Link, Condition)| {
                let ways = self.ways(table, &[link.id], tenants, path).into_iter();
                ways.map(move |way| Way { condition: sql::all![&condition, way.condition], ..way })
            };
            let mut roots = outward.into_iter().flat_map(alone).collect_vec();
            if !roots.is_empty() {
                roots.extend(
                    inward.into_iter().filter_map(|(link, decides)| self.way_by_removed(link, tenants, decides)),
                );
            }
            roots
        })?;
        Some(format!(
            "WITH RECURSIVE ob_tree AS (({roots}) UNION SELECT {}, ob_tree.ob_tenant FROM {} JOIN ob_tree ON {}) SELECT * FROM ob_tree",
            copy_of(table, &columns),
            table.scan(),
            sql::any_of(steps),
        ))
    }

    fn named_in(&self, table: &Table, column: &Column, tenants: Tenants, condition: Condition) -> Way {
        let condition = sql::all![condition, self.is_one_of(&table.column(&column.name), column, tenants)];
        // Text that is only known not to name some tenants may be no key at all.
        let is_unsure = matches!(tenants, Tenants::Live | Tenants::Existing | Tenants::Any)
            && !column.compares_with(self.tenant_key());
        let value = if is_unsure { "NULL".to_owned() } else { table.column(&column.name) };
        Way { condition, through: None, tenant: self.as_key(&value, column) }
    }

    /// True when `value`, of the type of `column`, is the key of one of `tenants`.
    pub fn is_one_of(&self, value: &str, column: &Column, tenants: Tenants) -> String {
        let set = match tenants {
            Tenants::Existing | Tenants::Neighbours => return self.is_existing(value, column, tenants),
            Tenants::Any => return format!("{value} IS NOT NULL"),
            _ => self.keys_of(tenants),
        };
        let test = if tenants == Tenants::Live { "<> ALL" } else { "= ANY" };
        let (key, value) = (self.tenant_key(), column.spelt_as(self.tenant_key(), value.to_owned()));
        if column.compares_with(key) && !self.is_erasure() {
            format!("{value}{} {test} ({set}::{}[])", column.collate_to_meet(key), key.base_type)
        } else if column.may_be_in_capitals(key) {
            format!("{value}::text {test} ({set} || upper({set}::text)::text[])")
        } else {
            format!("{value}::text {test} ({set})")
        }
    }

    /// The keys of `tenants` as a `text[]`; for the sets that have no end, the keys of those that are not live.
    pub(super) fn keys_of(&self, tenants: Tenants) -> String {
        let system = format!("ARRAY[{}::text]", self.system_key());
        match tenants {
            Tenants::Scope => "$1".to_owned(),
            Tenants::Open => "$2".to_owned(),
            Tenants::Gone if self.is_erasure() => format!("($3 || {system})"),
            Tenants::Gone => "$3".to_owned(),
            Tenants::Nearby => format!("array_remove($4 || {system}, NULL)"),
            Tenants::OpenOrSystem => format!("array_remove($2 || {system}, NULL)"),
            Tenants::System => system,
            Tenants::Destination => format!("ARRAY[{}::text]", self.destination_key()),
            Tenants::Live | Tenants::Existing | Tenants::Neighbours | Tenants::Any => {
                format!("array_remove($3 || {system}, NULL)")
            }
        }
    }

    fn is_existing(&self, value: &str, column: &Column, tenants: Tenants) -> String {
        let (key, protected) = (self.tenant_key(), self.policy.tenant.protected.iter().map(|key| key.get_ref()));
        let exempt = protected.chain(self.successor.iter().map(|successor| &successor.id));
        let exempt = exempt.filter(|_| tenants == Tenants::Neighbours);
        let own = format!("ob_t.{}", sql::ident(&key.name));
        let (value_as, own_as) = Link::compared((column, key), |_| value.to_owned(), |_| own.clone());
        format!(
            "{} AND EXISTS (SELECT FROM {} ob_t WHERE {own_as} = {value_as} AND {own} <> ALL ({}::{}[]))",
            self.is_one_of(value, column, Tenants::Live),
            self.tenant_table().scan(),
            sql::literals(exempt),
            key.base_type,
        )
    }

    /// `value`, of the type of `column`, in the type of the tenant's key.
    fn as_key(&self, value: &str, column: &Column) -> String {
        let detour = if column.compares_with(self.tenant_key()) { "" } else { "::text" };
        format!("{}{detour}::{}", column.spelt_as(self.tenant_key(), value.to_owned()), self.leaver_type())
    }

    /// The system tenant's key, or NULL, in the key's type.
    pub fn system_key(&self) -> String {
        let key = self.policy.tenant.system.as_ref().map_or("NULL".to_owned(), |key| sql::literal(key.get_ref()));
        format!("{key}::{}", self.tenant_key().base_type)
    }
}

impl Rule {
    /// Its links to a tenant: its own, and failing those its parent's or its object's.
    pub fn lineage(&self) -> Vec<LinkId> {
        self.tenant.iter().chain(&self.parents).copied().unique().collect()
    }
}
