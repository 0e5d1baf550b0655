//! Looks in what has been decided for signs that the policy is wrong.

mod fallbacks;
mod ownerless;
pub mod stock;

use itertools::Itertools;
pub use ownerless::{is_ownerless, spared_by};

use super::collisions;
use super::executor::{Step, each};
use super::reach::Reach;
use super::work::{has_fate, has_rule, uses_link};
use crate::diagnostic::Code;
use crate::evidence::doubts::Suspicion;
use crate::plan::work::copied;
use crate::plan::{Link, Membership, Rule, Table, Tenants};
use crate::policy::writing::quoted;
use crate::policy::{Role, Through};
use crate::split::statement::{Effect, Statement};
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

/// Later rounds see tables that earlier ones have emptied, so only the first can tell that a rule matches nothing.
pub fn steps(reach: &Reach, is_first: bool) -> Vec<Step> {
    let links = reach.plan.links.iter().filter(|_| reach.goal != Goal::Cut);
    let whole = links.clone().filter(|_| reach.is_whole());
    each(itertools::chain!(
        links.filter_map(|link| crosses_out(reach, link)),
        whole.clone().flat_map(|link| crosses_in(reach, link)),
        whole.clone().flat_map(|link| ownerless::doubts(reach, link)),
        whole.filter_map(|link| kept_by_need(reach, link)),
        reach.tables().flat_map(|table| collisions::doubts(reach, table)),
        reach.rules().filter(|_| reach.is_whole()).flat_map(|(table, rule)| fallbacks::doubts(reach, table, rule)),
        reach.rules().filter(|_| is_first).filter_map(|(table, rule)| unmatched_rule(table, rule)),
        reach.rules().filter(|_| is_first).flat_map(|(table, rule)| unmatched_through(reach, table, rule)),
    ))
}

/// `rows` is what follows FROM, and has a work row `ob_w` for the tenant.
fn ask(suspicion: Suspicion, purpose: String, count: &str, rows: String) -> Statement {
    let sql =
        format!("SELECT ob_w.ob_tenant::text AS tenant, {count}::bigint AS rows FROM {rows} GROUP BY ob_w.ob_tenant");
    Statement::new(purpose, sql).with(Effect::Doubts(suspicion))
}

/// The column by which the policy would name the link. In a composite key, that is the one beside the tenant's.
pub fn column<'l>(reach: &Reach, link: &'l Link) -> &'l str {
    let others = reach.plan.links_of(&reach.ends(link).0.outgoing).filter(|other| other.id != link.id);
    let own = link.columns.iter().find(|column| !others.clone().any(|other| other.has_column(&column.name)));
    &own.unwrap_or(&link.columns[link.columns.len() - 1]).name
}

/// Whether the link is meant to join tenants, for rows under `rule`.
fn joins_tenants(reach: &Reach, link: &Link, rule: &Rule) -> bool {
    let (child, parent) = reach.ends(link);
    rule.role() == Role::Session
        || rule.owners.contains(&link.id)
        || rule.signers.contains(&link.id)
        || (rule.role() == Role::Record && rule.parents.contains(&link.id))
        || parent.rules.iter().flat_map(|staff| &staff.through).any(|through| through.link == link.id)
        || parent.rules.iter().any(|part| part.of.contains(&link.id))
        || child.crosses(link)
}

/// Whether a row under `rule` that is to go could point at a live tenant's through `link`.
pub(super) fn may_cross(reach: &Reach, link: &Link, rule: &Rule) -> bool {
    let says_whose = rule.lineage().first() == Some(&link.id) || rule.parents.first() == Some(&link.id);
    let is_asked =
        if reach.is_whole() { rule.role().can_go() } else { rule.role().can_go() && !rule.role().becomes_tombstone() };
    reach.goal != Goal::Cut
        && is_asked
        && !says_whose
        && !joins_tenants(reach, link, rule)
        && !reach.ends(link).1.is_left_alone()
}

fn crosses_out(reach: &Reach, link: &Link) -> Option<Statement> {
    let (child, parent) = reach.ends(link);
    let is_asked = has_rule("ob_w", child, |rule| may_cross(reach, link, rule));
    if !reach.lists(child) || is_asked.is_never() {
        return None;
    }
    // Anyone who works for two tenants leaves their mark on the rows of both.
    let is_shared_account = parent.under(|rule| !rule.through.is_empty());
    let is_live = sql::any_of(reach.plan.belongs(parent, Tenants::Neighbours));
    // A tenant in JSON may be a mere mention, in the row of someone who has no tie to it.
    let is_overruled = |rule: &Rule| {
        rule.parents.contains(&link.id)
            && reach.plan.links_of(&rule.parents).any(Link::is_in_json)
            && reach.lists(parent)
    };
    let is_stranger = child.rules.iter().any(is_overruled).then(|| reach.is_not_listed(parent, Condition::Always));
    let crosses = sql::all![sql::any!["ob_w.ob_fate = 'anonymise'", sql::not(is_shared_account), is_stranger], is_live];
    if crosses.is_never() {
        return None;
    }
    let columns = link.columns.iter().map(copied("ob_w")).unique().join(", ");
    let rows = format!(
        "(SELECT {columns}, ob_tenant, ob_fate, count(*) AS ob_n FROM {} ob_w WHERE {} GROUP BY {columns}, ob_tenant, ob_fate) ob_w \
         WHERE EXISTS (SELECT FROM {} WHERE {})",
        child.work(),
        sql::all![has_fate("ob_w", &Fate::LOSING_FILES), is_asked, uses_link(link, "ob_w")],
        parent.scan(),
        sql::all![link.joins(copied("ob_w"), parent.columns()), crosses],
    );
    let name = column(reach, link);
    let target = if link.names_tenant {
        "a live tenant".to_owned()
    } else {
        format!("a live tenant's row in `{}`", parent.name())
    };
    let cause = format!("would be removed or wiped, although `{name}` refers to {target}");
    let mend = match () {
        () if child.has(Role::Tenant) => format!("if `{name}` is wrong, correct it in the tenant's row"),
        // A list cannot say whose a row is.
        () if link.is_list() => "if such a row is that tenant's too, have the application hand it over".to_owned(),
        () => format!("if such a row is that tenant's, write tenant = {} in its rule", quoted(name)),
    };
    let suspicion = Suspicion::new(Code::Crosses, child, Some(name), cause, mend);
    Some(
        ask(suspicion, format!("find what crosses by {}", link.name), "sum(ob_n)", rows)
            .when(child, &Fate::LOSING_FILES),
    )
}

fn crosses_in(reach: &Reach, link: &Link) -> Option<Statement> {
    let (child, accounts) = reach.ends(link);
    let asked = child.rules.iter().filter(|rule| {
        !rule.role().is_left_alone() && rule.lineage().first() != Some(&link.id) && !joins_tenants(reach, link, rule)
    });
    let is_live = sql::any_of(asked.flat_map(|rule| reach.plan.belongs_under(child, rule, Tenants::Neighbours)));
    if !reach.lists(accounts) || !accounts.has(Role::Staff) || is_live.is_never() {
        return None;
    }
    let rows = referrers(reach, link, sql::all!["ob_w.ob_fate = 'anonymise'", is_live]);
    let name = column(reach, link);
    let cause =
        format!("of a live tenant would be left with `{name}` referring to a wiped account in `{}`", accounts.name());
    // Under `through`, a row of nobody's would keep its person's account.
    let proviso = match is_ownerless(reach, child).is_never() {
        true => String::new(),
        false => format!("make them one of its members, or else, if every row of `{}` has a tenant, ", child.name()),
    };
    let mend = match reach.plan.is_erasure() {
        true => "have that tenant delete its rows about the person, or let go of them".to_owned(),
        false => format!(
            "if that person works for the live tenant, {proviso}add {} to `through` in the rule of `{}`",
            quoted(&format!("{}({name})", child.name())),
            accounts.name()
        ),
    };
    let suspicion = Suspicion::new(Code::Crosses, child, Some(name), cause, mend);
    Some(
        ask(suspicion, format!("find who is named by {}", link.name), "count(*)", rows)
            .when(accounts, &[Fate::Anonymise]),
    )
}

/// The rows that point through `link` at the work row `ob_w`.
pub fn referrers(reach: &Reach, link: &Link, condition: Condition) -> String {
    let (child, parent) = reach.ends(link);
    let (elements, name) = link.elements(child);
    let refers = sql::all![link.each().joins(name, copied("ob_w")), link.filter(), condition];
    format!("{}{elements}, {} ob_w WHERE {refers}", child.scan(), parent.work())
}

fn kept_by_need(reach: &Reach, link: &Link) -> Option<Statement> {
    let (child, parent) = reach.ends(link);
    let follows = child.rules.iter().any(|rule| rule.role().follows() && rule.parents.contains(&link.id));
    if !follows || !reach.can_block(child) || child.allows(Code::KeptByNeed) {
        return None;
    }
    let needers = reach.plan.links_of(&child.incoming).filter(|link| reach.can_block(reach.ends(link).0));
    let is_needed = sql::any_of(needers.map(|need| {
        format!(
            "EXISTS (SELECT FROM {} ob_n WHERE ob_n.ob_fate = 'block' AND ob_n.ob_via IS DISTINCT FROM {} AND {})",
            need.unnested(&reach.ends(need).0.work()),
            need.id,
            super::work::points_at(&need.each(), "ob_n", "ob_w"),
        )
    }));
    let dragged = format!("ob_w.ob_fate = 'block' AND ob_w.ob_via = {0} AND ob_w.ob_by = {0}", link.id);
    let rows = format!("{} ob_w WHERE {}", child.work(), sql::all![dragged, sql::not(is_needed)]);
    let name = column(reach, link);
    let cause = format!(
        "would be kept in the vault only for following, by `{name}`, rows of `{}` that a block needs",
        parent.name()
    );
    let mend =
        format!("to have them deleted, write role = \"owned\" and tenant = {} in place of `parent`", quoted(name));
    let suspicion = Suspicion::new(Code::KeptByNeed, child, Some(name), cause, mend);
    Some(ask(suspicion, format!("find what is kept along {}", link.name), "count(*)", rows).when(child, &[Fate::Block]))
}

fn unmatched_rule(table: &Table, rule: &Rule) -> Option<Statement> {
    let is_harsher = has_rule("ob_w", table, |later| later.index > rule.index && destroys_more(later, rule));
    if is_harsher.is_never() || table.allows(Code::UnmatchedRule) {
        return None;
    }
    let rows = format!(
        "{} ob_w WHERE {} AND {is_harsher} AND NOT EXISTS (SELECT FROM {} WHERE {})",
        table.work(),
        has_fate("ob_w", &Fate::LOSING_FILES),
        table.scan(),
        rule.condition,
    );
    let cause = format!(
        "would be removed or wiped under a later rule, while the `{}` rule with where = {} matches no row of any tenant",
        rule.role(),
        quoted(rule.filter_text()),
    );
    let suspicion = Suspicion::new(Code::UnmatchedRule, table, None, cause, "correct that `where`".to_owned());
    Some(
        ask(suspicion, format!("try the rules of {}", table.name()), "count(*)", rows).when(table, &Fate::LOSING_FILES),
    )
}

/// A `where` under `through` that no membership meets makes nobody staff, and every account stays.
fn unmatched_through(reach: &Reach, accounts: &Table, rule: &Rule) -> Vec<Statement> {
    let is_asked = reach.goal == Goal::Split && !accounts.allows(Code::UnmatchedRule);
    let ask_about = |(through, written): (&Membership, &Through)| {
        let link = &reach.plan.links[through.link];
        let (list, filter) = (reach.ends(link).0, written.filter.as_ref().filter(|_| is_asked)?.get_ref());
        let is_unwiped = format!(
            "EXISTS (SELECT FROM {} WHERE {})",
            accounts.scan(),
            sql::all![
                link.joins(copied("ob_w"), accounts.columns()),
                &rule.condition,
                reach.is_not_listed(accounts, Condition::Always)
            ]
        );
        let rows = format!(
            "{} ob_w WHERE {} AND {is_unwiped} AND NOT EXISTS (SELECT FROM {} WHERE {})",
            list.work(),
            has_fate("ob_w", &Fate::GOING),
            list.scan(),
            sql::expression(filter),
        );
        let cause = format!(
            "would stay unwiped, while where = {} under `through` matches no row of `{}` in any tenant",
            quoted(filter),
            list.name()
        );
        let suspicion = Suspicion::new(Code::UnmatchedRule, accounts, None, cause, "correct that `where`".to_owned());
        let statement = ask(suspicion, format!("try the members in {}", list.name()), "count(*)", rows);
        (reach.lists(list) && !link.is_list()).then(|| statement.when(list, &Fate::GOING))
    };
    rule.through.iter().zip(&rule.spec.through).filter_map(ask_about).collect()
}

fn destroys_more(rule: &Rule, than: &Rule) -> bool {
    let rank = |rule: &Rule| match rule.role() {
        Role::Shared | Role::View => 0,
        Role::Customer => 1,
        Role::Object if rule.spec.can_move() => 2,
        Role::Object | Role::Record => 3,
        Role::Follows | Role::Part | Role::Staff | Role::Tenant => 4,
        Role::Owned | Role::Session => 5,
    };
    let is_shorter = rule.spec.retain.zip(than.spec.retain).is_some_and(|(own, other)| !own.is_at_least(other));
    rank(rule) > rank(than) || is_shorter
}
