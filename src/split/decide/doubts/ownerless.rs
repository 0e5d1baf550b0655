//! Rows that belong to no tenant, and keep something of a tenant's: a row, a whole account, or a tombstone.

use itertools::Itertools;

use super::{ask, column, referrers};
use crate::catalog::words;
use crate::diagnostic::Code;
use crate::evidence::discovery::target_exists;
use crate::evidence::doubts::Suspicion;
use crate::plan::{Link, LinkId, Membership, Rule, Table, Tenants};
use crate::policy::writing::{one_or_list, quoted};
use crate::policy::{Role, is_listed};
use crate::split::decide::Reach;
use crate::split::decide::work::has_fate;
use crate::split::statement::Statement;
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

/// Those rows of the link's child that meet `rows`, while `ob_w` is the work row with `fate` that they refer to.
struct Holding {
    fate: Fate,
    rows: Condition,
    cause: String,
    mend: String,
}

pub fn doubts(reach: &Reach, link: &Link) -> Vec<Statement> {
    let (child, parent) = reach.ends(link);
    if !reach.lists(parent) || child.allows(Code::OwnerlessHolder) {
        return Vec::new();
    }
    let statement = |Holding { fate, rows, cause, mend }| {
        let suspicion = Suspicion::new(Code::OwnerlessHolder, child, Some(column(reach, link)), cause, mend);
        ask(suspicion, format!("find who holds by {}", link.name), "count(*)", referrers(reach, link, rows))
            .when(parent, &[fate])
    };
    let holdings = [of_rows(reach, link), of_accounts(reach, link), of_tombstones(reach, link)];
    let by_rule = child.rules.iter().map(|rule| on_nobodys_thing(reach, rule, link));
    holdings.into_iter().chain(by_rule).flatten().filter(|holding| !holding.rows.is_never()).map(statement).collect()
}

/// True for a row of `table` that should have a tenant and has none.
pub fn is_ownerless(reach: &Reach, table: &Table) -> Condition {
    let is_nobodys = |rule: &Rule| {
        let first = rule.lineage().first().map(|id| &reach.plan.links[*id]);
        let has_tenant = rule.role() == Role::Tenant
            || first.is_some_and(|link| link.names_tenant && link.is_set(table).is_always());
        (!has_tenant && !rule.role().is_left_alone()).then(|| {
            sql::all![&rule.condition, sql::not(sql::any_of(reach.plan.belongs_under(table, rule, Tenants::Any)))]
        })
    };
    sql::all![sql::any_of(table.rules.iter().filter_map(is_nobodys)), reach.is_not_listed(table, Condition::Always)]
}

fn of_rows(reach: &Reach, link: &Link) -> Option<Holding> {
    let ((child, parent), name) = (reach.ends(link), column(reach, link));
    let holds = sql::not(child.under(|rule| reach.detach(rule, link).is_some()));
    let mut listing = child.rules.iter().filter(|rule| rule.lineage().contains(&link.id));
    let lineages = child.rules.iter().flat_map(Rule::lineage).collect_vec();
    let has_person = reach.plan.links_of(&lineages).any(|way| way.id != link.id && reach.ends(way).1.has(Role::Staff));
    let letting_go = (has_person && !link.is_set(child).is_always() && !lineages.contains(&link.id))
        .then(|| format!("if such a row is its own person's, add detach = [{}] to its rule; ", quoted(name)));
    reach.removes_from(parent).then(|| Holding {
        fate: Fate::Held,
        rows: sql::all![
            format!("ob_w.ob_fate = 'held' AND ob_w.ob_by = {}", link.id),
            holds,
            is_ownerless(reach, child)
        ],
        cause: format!("with no tenant would keep rows of `{}` from going, through `{name}`", parent.name()),
        mend: format!(
            "{}if such a row belongs with what it refers to, {}",
            letting_go.unwrap_or_default(),
            listing.find_map(|rule| falling_back(reach, rule, link)).unwrap_or_else(|| adding_way(reach, link))
        ),
    })
}

/// The lines by which `link` decides for the rows that have no other way.
fn adding_way(reach: &Reach, link: &Link) -> String {
    let (plan, child, name) = (reach.plan, reach.ends(link).0, column(reach, link));
    let with_it = |ways: &[LinkId]| {
        let names = plan.links_of(ways).map(|way| column(reach, way)).chain([name]);
        names.unique().map(quoted).join(", ")
    };
    match &child.rules[..] {
        [rule] if rule.role().follows() && !rule.parents.is_empty() => {
            format!("write parent = [{}] in its rule", with_it(&rule.parents))
        }
        [rule] if plan.gives_tenant(link) => format!("write tenant = [{}] in its rule", with_it(&rule.tenant)),
        rules => {
            let ways = rules.iter().flat_map(Rule::lineage).unique().filter(|id| *id != link.id);
            let ways = ways.filter(|id| !plan.tables[plan.links[*id].parent].has(Role::Staff)).collect_vec();
            format!(
                "put a rule before its others, with role = \"follows\", parent = {}, where = {} and no `tenant`",
                quoted(name),
                quoted(&sql::all![plan.none_set_as_written(&ways), link.is_set(child)].to_string())
            )
        }
    }
}

fn of_accounts(reach: &Reach, link: &Link) -> Option<Holding> {
    let (memberships, accounts) = reach.ends(link);
    let is_spared = spared_by(reach, link);
    (!is_spared.is_never()).then(|| Holding {
        fate: Fate::Kept,
        rows: sql::all![
            has_fate("ob_w", &[Fate::Kept]),
            is_ownerless(reach, memberships),
            format!("EXISTS (SELECT FROM {} WHERE {})", accounts.scan(), sql::all![accounts.is_row("ob_w"), is_spared]),
        ],
        cause: format!(
            "with no tenant would keep accounts in `{}` from being wiped, although they work for no other tenant",
            accounts.name()
        ),
        mend: format!(
            "if `{}` does not say who works where, take it out of `through` in the rule of `{}`; if it does, give such rows a tenant or delete them",
            memberships.name(),
            accounts.name()
        ),
    })
}

/// True for an account that has a membership of nobody's by `link`, and no other kind of reason to be spared.
pub fn spared_by(reach: &Reach, link: &Link) -> Condition {
    let (plan, accounts) = (reach.plan, reach.ends(link).1);
    let has = |through: &Membership, kind: Condition| {
        plan.is_pointed_at(&plan.links[through.link], sql::all![plan.is_live_membership(through, Tenants::Gone), kind])
    };
    let is_nobodys = |through: &Membership| is_ownerless(reach, reach.ends(&plan.links[through.link]).0);
    let is_asked =
        |through: &&Membership| reach.goal == Goal::Split && through.link == link.id && !is_nobodys(through).is_never();
    sql::any_of(accounts.rules.iter().filter_map(|staff| {
        let through = staff.through.iter().find(is_asked)?;
        let no_other = staff.through.iter().map(|list| format!("NOT {}", has(list, sql::not(is_nobodys(list)))));
        let is_homeless = plan.has_no_live_home(accounts, staff);
        Some(sql::all![&staff.condition, is_homeless, has(through, is_nobodys(through)), no_other.collect_vec()])
    }))
}

/// A log's row on something that was deleted long ago has lost its way, but still names the tenant or one of its staff.
fn of_tombstones(reach: &Reach, link: &Link) -> Option<Holding> {
    let ((child, parent), name) = (reach.ends(link), column(reach, link));
    let is_asked = |rule: &&Rule| {
        keeps_tombstone(reach, rule, link) && (rule.role().follows() || rule.lineage().contains(&link.id))
    };
    let rules = child.rules.iter().filter(is_asked);
    let way = rules.clone().find_map(|rule| falling_back(reach, rule, link))?;
    let has_lost_its_way = |rule: &Rule| {
        let dangles = loose_ways(reach, rule, link).into_iter().map(|(way, decides)| {
            let has_parent = reach.plan.has_parent(way, Condition::Always, Condition::Always);
            sql::all![decides, way.is_set(child), format!("NOT {has_parent}")]
        });
        sql::all![&rule.condition, sql::any_of(dangles)]
    };
    Some(Holding {
        fate: Fate::Anonymise,
        rows: sql::all![
            has_fate("ob_w", &[Fate::Anonymise]),
            sql::any_of(rules.map(has_lost_its_way)),
            reach.is_not_listed(child, Condition::Always)
        ],
        cause: format!(
            "whose parent no longer exists would stay, although `{name}` refers to a wiped row of `{}`",
            parent.name()
        ),
        mend: format!("if such a row always belongs with that one, even where its parent was a live tenant's, {way}"),
    })
}

/// Whether a row under `rule` that stays would keep a tombstone by `link`, and the policy has not said so.
fn keeps_tombstone(reach: &Reach, rule: &Rule, link: &Link) -> bool {
    let is_settled = rule.detach(link).is_some() || is_listed(&rule.spec.holds, column(reach, link));
    reach.ends(link).1.has_tombstones() && !is_settled
}

/// A person's note on a template for everyone has a way that decides, and that leads to no tenant.
fn on_nobodys_thing(reach: &Reach, rule: &Rule, link: &Link) -> Option<Holding> {
    let (plan, (child, parent), name) = (reach.plan, reach.ends(link), column(reach, link));
    let is_plain = |rule: &Rule| matches!(rule.role(), Role::Owned | Role::Follows);
    let is_theirs = rule.lineage().contains(&link.id) || words::names_the_person(name, &parent.relation);
    if !is_plain(rule) || !is_theirs || link.is_list() || !keeps_tombstone(reach, rule, link) {
        return None;
    }
    let earlier = rule.lineage().into_iter().take_while(|id| *id != link.id).collect_vec();
    let ends_nowhere = |way: &Link| {
        let things = reach.ends(way).1;
        let has_no_way = |rule: &Rule| sql::all![&rule.condition, plan.none_set(things, &rule.lineage())];
        let wayless = things.rules.iter().filter(|rule| is_plain(rule) && things.id != child.id).map(has_no_way);
        let leads_there = match sql::any![things.under(|rule| rule.role().is_left_alone()), wayless.collect_vec()] {
            Condition::Sql(is_nobodys) => {
                let joins = way.joins(child.columns(), things.columns());
                format!("EXISTS (SELECT FROM {} WHERE {joins} AND {is_nobodys})", things.scan()).into()
            }
            constant => constant,
        };
        let ahead = earlier.iter().copied().take_while(|id| plan.links[*id].columns != way.columns).collect_vec();
        sql::all![plan.none_set(child, &ahead), way.is_set(child), leads_there]
    };
    let ways = plan.links_of(&earlier).filter(|way| way.columns != link.columns);
    let such = sql::any_of(ways.map(ends_nowhere));
    let filter = sql::all![rule.spec.filter.as_ref().map(|text| sql::expression(text.get_ref())), &such];
    Some(Holding {
        fate: Fate::Anonymise,
        rows: sql::all![
            has_fate("ob_w", &[Fate::Anonymise]),
            &rule.condition,
            such,
            reach.is_not_listed(child, Condition::Always)
        ],
        cause: format!(
            "whose parent belongs to no tenant would stay, although `{name}` refers to a wiped row of `{}`",
            parent.name()
        ),
        mend: format!(
            "if such a row belongs with that one, put a copy of its rule before it, with role = \"follows\", parent = {}, \
             where = {} and no `tenant`",
            quoted(name),
            quoted(&filter.to_string())
        ),
    })
}

/// The rule's ways that are asked before `link` and can point at nothing, each with when it decides.
fn loose_ways<'a>(reach: &Reach<'a>, rule: &Rule, link: &Link) -> Vec<(&'a Link, Condition)> {
    let earlier = rule.lineage().into_iter().take_while(|id| *id != link.id).collect_vec();
    let is_loose = |way: &Link| {
        let is_tenant_column = way.names_tenant && !rule.parents.contains(&way.id);
        let can_dangle = way.can_dangle && reach.plan.filter_given_target(way).is_none();
        can_dangle && !way.is_constraint && !way.is_list() && !is_tenant_column && way.columns != link.columns
    };
    let ways = reach.plan.deciding(reach.ends(link).0, &earlier).filter(|(way, _)| is_loose(way));
    ways.map(|(way, decides)| (&reach.plan.links[way.id], decides)).collect()
}

/// The lines by which `link` decides when the rule's earlier ways point at nothing. `None` if none of them can.
fn falling_back(reach: &Reach, rule: &Rule, link: &Link) -> Option<String> {
    let line = |(way, _): (&Link, Condition)| {
        let (child, parent) = reach.ends(way);
        let ends = way.columns.iter().zip(&way.targets).map(|(own, target)| (child.column(&own.name), own, target));
        let leads = target_exists(&parent.relation, ends);
        let filter = way.filter.iter().cloned().chain([leads]).join(" AND ");
        format!("where = {} in the reference from {} to `{}`", quoted(&filter), way.name, parent.name())
    };
    let lines = loose_ways(reach, rule, link).into_iter().map(line).reduce(|all, one| format!("{all}, and {one}"))?;
    let parents = rule.spec.parent.iter().map(|name| name.get_ref().as_str()).chain([column(reach, link)]);
    let new_way = (!rule.lineage().contains(&link.id))
        .then(|| format!("parent = {} in its rule, and ", one_or_list(&parents.collect_vec())));
    Some(format!("write {}{lines}", new_way.unwrap_or_default()))
}
