//! The entries of one chunk that share a table, a rule, a fate and a tenant.

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Outdated;
use super::rows::{Binder, Field, Rows, field};
use crate::catalog::Family;
use crate::plan::work::copy_name;
use crate::plan::{Plan, Rule, Table};
use crate::policy::Role;
use crate::split::decide::Reach;
use crate::split::entries::{self, Memory};
use crate::split::{Fate, values};
use crate::sql;
use crate::tenants::departed::Scope;

/// Where a row that goes was when it was decided. That finds it in half the time that its key takes.
const PLACE: &str = "ob_place";

/// It says all that keeping its entries takes, since the plan may have changed by then.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pack {
    pub table: String,
    pub rule: usize,
    pub fate: Fate,
    pub tenant: String,
    /// Some of its rows are not in the unit of the row that they follow.
    pub is_apart: bool,
    /// The columns that name a row's entry.
    pub key: Vec<String>,
    pub memory: Option<Memory>,
    pub rows: Rows,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    Rows(Pack),
    Blocks(Rows),
}

impl Body {
    pub fn rows(&self) -> &Rows {
        match self {
            Body::Rows(Pack { rows, .. }) | Body::Blocks(rows) => rows,
        }
    }

    pub fn pack_mut(&mut self) -> Option<&mut Pack> {
        match self {
            Body::Rows(pack) => Some(pack),
            Body::Blocks(_) => None,
        }
    }

    /// Takes out the rows of `units`, if it has any.
    pub fn split_off(&mut self, conn: &mut PgConnection, scope: &Scope, units: &[i64]) -> Result<Option<Body>> {
        let taken = match self {
            Body::Rows(pack) => Body::Rows(Pack { rows: pack.rows.split_off(conn, scope, units)?, ..pack.clone() }),
            Body::Blocks(rows) => Body::Blocks(rows.split_off(conn, scope, units)?),
        };
        Ok((taken.rows().count > 0).then_some(taken))
    }
}

/// What the work rows of one pack share.
#[derive(Deserialize)]
pub struct Group {
    pub chunk: usize,
    pub rule: usize,
    pub fate: Fate,
    pub tenant: String,
    pub is_apart: bool,
}

/// What is packed of a work row `ob_w`, beside its unit and its block.
pub fn fields(plan: &Plan, table: &Table) -> Vec<Field> {
    let own = |name: &str, sql_type: &str| field(name, sql_type, format!("ob_w.{name}"));
    let identity = table.identity().into_iter().map(|part| own(&part.copy, &part.base_type));
    let targets = plan.links_of(&table.incoming).flat_map(|link| &link.targets);
    let dated = table.rules.iter().any(|rule| plan.remembers_date(table, rule));
    let most = |rule: &Rule| [Fate::Move, Fate::Anonymise].map(|fate| values::of(plan, table, rule, fate).len());
    let is_unmarked = table.rules.iter().all(|rule| values::mark(plan, table, rule).is_none());
    let remembers = |(rule, fate): (&Rule, Fate)| entries::memory(plan, table, rule, fate).is_some();
    let is_forgotten = !table.rules.iter().cartesian_product(Fate::APPLIED).any(remembers);
    let results = 0..table.rules.iter().flat_map(most).max().unwrap_or_default();
    identity
        .chain(targets.map(|column| own(&copy_name(column), &column.base_type)))
        .chain([
            own(PLACE, "tid"),
            own("ob_mark", "bigint").unless(is_unmarked),
            own("ob_basis", "bigint").unless(is_forgotten),
        ])
        .chain(dated.then(|| own("ob_date", "timestamptz")))
        .chain(table.rules.iter().any(|rule| rule.role().follows()).then(|| own("ob_ahead", "text")))
        .chain(results.map(|at| field(values::name(at), "text", format!("ob_w.ob_values[{}]", at + 1))))
        .unique_by(|field| field.name.clone())
        .collect()
}

impl Pack {
    pub fn new(reach: &Reach, table: &Table, group: Group, rows: Rows) -> Pack {
        let Group { rule, fate, tenant, is_apart, .. } = group;
        let key =
            if table.key.is_empty() { vec!["ob_basis".to_owned()] } else { table.key.iter().map(copy_name).collect() };
        let memory = Pack::memory(reach, table, &table.rules[rule], fate);
        Pack { table: table.name().to_owned(), rule, fate, tenant, is_apart, key, memory, rows }
    }

    pub fn table<'p>(&self, plan: &'p Plan) -> Result<&'p Table> {
        plan.table(&self.table).context(Outdated)
    }

    pub fn in_table<'a>(&'a self, table: &'a Table) -> Placed<'a> {
        Placed { table, rule: &table.rules[self.rule], pack: self }
    }

    /// From now on its rows are found by their keys.
    pub fn forget_places(&mut self) {
        self.rows.clear(PLACE);
    }

    /// The other goals change nothing that the policy's SQL reads of a row that stays, but they too let go of parts.
    pub fn memory(reach: &Reach, table: &Table, rule: &Rule, fate: Fate) -> Option<Memory> {
        entries::memory(reach.plan, table, rule, fate).filter(|_| reach.is_whole() || rule.role() == Role::Part)
    }
}

/// A pack, with its place in the plan that it was decided under.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub table: &'a Table,
    pub rule: &'a Rule,
    pub pack: &'a Pack,
}

impl Placed<'_> {
    pub fn fate(&self) -> Fate {
        self.pack.fate
    }

    /// Its keys and the columns `more`, as `ob_w`.
    pub fn rows(&self, binder: &Binder, more: &[&str]) -> String {
        let identity = self.table.identity();
        let names = identity.iter().map(|part| part.copy.as_str()).chain(more.iter().copied());
        format!("({}) ob_w", binder.select(&self.pack.rows, names))
    }

    /// Its rows in their table, with `more` of each in `ob_w`.
    pub fn joined(&self, binder: &Binder, more: &[&str]) -> String {
        let (is_row, place) = (self.table.is_row("ob_w"), self.is_in_place());
        let rows = self.rows(binder, &[more, place.as_ref().map_or(&[], |_| &[PLACE])].concat());
        // The place may be another row's by now. IS TRUE keeps the key's index out of it.
        let on = place.map_or(is_row.clone(), |is_there| sql::all![is_there, format!("({is_row}) IS TRUE")]);
        format!("{} JOIN {rows} ON {on}", self.table.scan())
    }

    /// True for a joined row that is where it was. `None` if that is not known.
    pub fn is_in_place(&self) -> Option<String> {
        self.pack.rows.has(PLACE).then(|| format!("{} = ob_w.{PLACE}", self.table.column("ctid")))
    }

    /// True for its rows in their table, once they are locked.
    pub fn has_row(&self, binder: &Binder) -> String {
        if let Some(places) = binder.column(&self.pack.rows, PLACE) {
            return format!("{} = ANY ({places})", self.table.column("ctid"));
        }
        match self.table.key.as_slice() {
            // One scan of the index, which is cheaper than one for each row.
            [key]
                if key.family != Family::Array
                    && let Some(keys) = binder.column(&self.pack.rows, &copy_name(key)) =>
            {
                format!("{} = ANY ({keys})", self.table.column(&key.name))
            }
            _ => format!("EXISTS (SELECT FROM {} WHERE {})", self.rows(binder, &[]), self.table.is_row("ob_w")),
        }
    }
}
