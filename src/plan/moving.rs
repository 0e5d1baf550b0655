//! What a move does to references. Each must lead to the same row afterwards, unless the policy says otherwise: a
//! number that is unique per tenant finds a stranger's row in the tenant that receives it.

use itertools::Itertools;

use super::Plan;
use super::model::{Link, Rule, TENANT_TABLE};
use super::tenancy::Tenants;
use crate::catalog::{Action, Column};
use crate::sql::{self, Condition};

/// A row that moves under `rule`, as a statement sees it.
pub struct Mover<'a> {
    pub rule: &'a Rule,
    /// Names a column as it is before the move.
    pub old: &'a dyn Fn(&Column) -> String,
    /// Names the value that was decided for a column under `move`. `DEFAULT` has none.
    pub given: &'a dyn Fn(&Column) -> Option<String>,
}

impl Plan {
    /// The link's columns whose targets a `move` of its parent sets.
    pub fn renumbered<'a>(&'a self, link: &'a Link) -> impl Iterator<Item = &'a Column> {
        let is_set = |target: &Column| self.tables[link.parent].rules.iter().any(|rule| rule.gives(target));
        link.columns.iter().zip(&link.targets).filter(move |(_, target)| is_set(target)).map(|(column, _)| column)
    }

    /// Whether `move` points the link at another row, rather than keeping up with its parent's new number.
    pub fn points_elsewhere(&self, rule: &Rule, link: &Link) -> bool {
        let mut names = rule.spec.moves.iter().map(|given| given.column.get_ref());
        names.any(|name| link.has_column(name) && self.renumbered(link).all(|column| column.name != *name))
    }

    /// Whether ON UPDATE takes the link along. It finds no row whose own move, in the same statement, wrote the link.
    pub fn is_carried(&self, rule: &Rule, link: &Link) -> bool {
        link.enforced && link.on_update == Action::Cascade && !self.writes_link(rule, link)
    }

    /// Whether a row that moves without the link's parent would lose it, or find another.
    pub fn can_lose_parent(&self, rule: &Rule, link: &Link) -> bool {
        let is_to_tenant =
            link.parent == TENANT_TABLE || link.columns.iter().all(|column| self.is_own_tenant(rule, column));
        let is_detached = self.is_broken_by_move(rule, link) && rule.detach(link).is_some();
        // But for a late one, which has its parent's new number already.
        let never_moves_alone = rule.role().follows() && rule.parents == [link.id] && !rule.repoints(link);
        self.writes_link(rule, link)
            && !(is_to_tenant || is_detached || never_moves_alone || self.points_elsewhere(rule, link))
    }

    /// True for a row whose move changes the link, and leaves it set.
    pub fn changes_link(&self, row: &Mover, link: &Link) -> Condition {
        let differs = |column: &Column| format!("{} IS DISTINCT FROM {}", self.moved(row, column), (row.old)(column));
        let changes = sql::any_of(link.columns.iter().filter(|column| self.writes(row.rule, column)).map(differs));
        sql::all![link.is_set(&self.tables[link.child]), changes, row.keeps(link)]
    }

    /// Why a row must not move without the link's parent.
    pub fn loss_of_parent(&self, rule: &Rule, link: &Link) -> String {
        format!(
            "a row of `{}` would move without the row of `{}` that it refers to by {}, and lose it or find another tenant's; {}",
            self.tables[link.child].name(),
            self.tables[link.parent].name(),
            link.name,
            self.ways_to_let_go(rule, link),
        )
    }

    /// What the policy can say of a link that a move breaks.
    pub fn ways_to_let_go(&self, rule: &Rule, link: &Link) -> String {
        let column = self.telling_column(rule, link);
        let name = &column.name;
        let repoint = format!("point it at a row of the tenant that receives it with move = {{ {name} = \"…\" }}");
        match column.required || rule.repoints(link) {
            true => repoint,
            false => format!("add detach = [\"{name}\"] to null the reference, or {repoint}"),
        }
    }

    /// The column by which the policy would name the link.
    pub fn telling_column<'a>(&self, rule: &Rule, link: &'a Link) -> &'a Column {
        link.columns.iter().rfind(|column| !self.says_whose(rule, &column.name)).unwrap_or(&link.columns[0])
    }

    /// Given that the two are linked and both move: true if they no longer match afterwards.
    pub fn drift_apart(&self, child: &Mover, parent: &Mover, link: &Link) -> Condition {
        let is_alike = |(column, target): (&Column, &Column)| {
            !child.rule.gives(column)
                && !parent.rule.gives(target)
                && self.is_own_tenant(child.rule, column) == self.is_own_tenant(parent.rule, target)
        };
        // A row that moves for its parent's sake is not meant to leave it.
        let is_bound = self.is_tied(link) && child.rule.parents.iter().chain(&child.rule.owners).contains(&link.id);
        if link.columns.iter().zip(&link.targets).all(is_alike)
            || self.is_carried(child.rule, link)
            || (self.points_elsewhere(child.rule, link) && !is_bound)
        {
            return Condition::Never;
        }
        let matches = link.joins(|column| self.moved(child, column), |target| self.moved(parent, target));
        sql::all![format!("({matches}) IS NOT TRUE"), child.keeps(link)]
    }

    /// The column's value after the move, or NULL if that cannot be known beforehand.
    fn moved(&self, row: &Mover, column: &Column) -> String {
        let (old, base_type) = ((row.old)(column), &column.base_type);
        if row.rule.gives(column) {
            format!("({})::{base_type}", (row.given)(column).as_deref().unwrap_or("NULL"))
        } else if self.is_own_tenant(row.rule, column) {
            let is_departed = self.is_one_of(&old, column, Tenants::Open);
            format!("(CASE WHEN {is_departed} THEN {}::text::{base_type} ELSE {old} END)", self.destination_key())
        } else {
            old
        }
    }

    fn is_own_tenant(&self, rule: &Rule, column: &Column) -> bool {
        self.links_of(&rule.tenant).any(|link| link.names_tenant && link.columns[0].name == column.name)
    }

    pub(super) fn writes(&self, rule: &Rule, column: &Column) -> bool {
        rule.gives(column) || self.is_own_tenant(rule, column)
    }

    fn writes_link(&self, rule: &Rule, link: &Link) -> bool {
        link.columns.iter().any(|column| self.writes(rule, column))
    }
}

impl Rule {
    /// Whether its `move` sets the column.
    fn gives(&self, column: &Column) -> bool {
        self.spec.moves.iter().any(|given| *given.column.get_ref() == column.name)
    }
}

impl Mover<'_> {
    /// False where `move` lets go of the link with a NULL.
    fn keeps(&self, link: &Link) -> Condition {
        sql::all_of(link.columns.iter().filter_map(self.given).map(|value| format!("{value} IS NOT NULL")))
    }
}
