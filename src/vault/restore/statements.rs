//! SQL that takes blocks out of the vault and back into today's tables.
//!
//! The rows of each shape are first staged, in today's types, in a temporary table `ob_r<shape>`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::totals;
use crate::catalog::Column;
use crate::plan::model::{Detach, Link, Table, TableId, key_text};
use crate::plan::tenancy::Tenants;
use crate::plan::work::{copied, copy_of};
use crate::plan::{FileSource, Plan, ShapeColumn, Stored, graph, wipe};
use crate::policy::Role;
use crate::sql;
use crate::vault::large_objects;
use crate::vault::pack;

/// A value for a column in all restored rows of a table, as text.
pub type Values = BTreeMap<(TableId, String), String>;

pub struct Restore<'a> {
    pub plan: &'a Plan,
    /// Each with a table.
    pub shapes: &'a [Stored<'a>],
    /// The key of the tenant that gets the objects.
    pub to: &'a str,
    /// What the operator gave, which overrides what was stored.
    pub given: &'a Values,
    /// What the table's other rows got when a column was added.
    pub backfills: &'a Values,
    /// The split let its rows refer to a neighbour's without the policy saying so.
    pub may_cross: bool,
}

impl<'a> Restore<'a> {
    /// Stages the rows of the blocks in `$1`, once they are opened; all rows of those in `$2` change hands.
    /// Fails with a column that has no value.
    pub fn stage(&self, heads: &BTreeSet<TableId>) -> Result<Vec<String>, (&'a Table, &'a Column)> {
        let changing_hands = self.changing_hands(heads);
        let stage = |stored: &Stored<'a>| {
            let table = table_of(stored);
            let values =
                self.values(stored, Some(changing_hands.contains(&table.id))).map_err(|column| (table, column))?;
            let values =
                values.iter().map(|(column, value)| format!("{value} AS {}", sql::ident(&column.name))).collect_vec();
            Ok(format!(
                "CREATE TEMP TABLE {} ON COMMIT DROP AS WITH ob_rows AS (SELECT {}block_id, block_id = ANY ($2) AS ob_is_given, row_number() OVER () AS ob_n FROM pg_temp.ob_vault \
                 WHERE block_id = ANY ($1) AND shape_id = {}) SELECT {}, block_id AS ob_block FROM ob_rows",
                staging(stored),
                (1..=stored.columns.len()).map(|at| format!("fields[{at}] AS {}, ", pack::field_name(at))).join(""),
                stored.id,
                values.join(", "),
            ))
        };
        self.shapes.iter().map(stage).collect()
    }

    /// Each column that gets a value, and the SQL for it in today's type. With `None`, no row changes hands.
    pub fn values<'t>(
        &self,
        stored: &Stored<'t>,
        changes_hands: Option<bool>,
    ) -> Result<Vec<(&'t Column, String)>, &'t Column> {
        let mut values = Vec::new();
        for column in table_of(stored).relation.columns.iter().filter(|column| !column.generated) {
            let value = self.value(stored, column, changes_hands).map_err(|()| column)?;
            values.extend(value.map(|value| (column, format!("CAST({value} AS {})", column.base_type))));
        }
        Ok(values)
    }

    /// Whether rows of `table` come back.
    pub fn has(&self, table: &Table) -> bool {
        self.shapes.iter().any(|stored| table_of(stored).id == table.id)
    }

    /// Selects the keys that the staged rows of `table` in block `$1` have: the objects', if it has any.
    pub fn staged_keys(&self, table: &Table) -> Option<String> {
        let its = self.shapes.iter().filter(|stored| table_of(stored).id == table.id);
        let key = key_text(&table.key, |column| sql::ident(&column.name));
        let selects = (its.max_set_by_key(|stored| stored.shape.role == Role::Object).into_iter())
            .filter(|stored| !table.key.is_empty() && table.key.iter().all(|column| self.is_staged(stored, column)))
            .map(|stored| format!("SELECT {key} FROM {} WHERE ob_block = $1", staging(stored)))
            .join(" UNION ALL ");
        (!selects.is_empty()).then_some(selects)
    }

    /// `None` leaves the column to its default.
    fn value(&self, stored: &Stored, column: &Column, changes_hands: Option<bool>) -> Result<Option<String>, ()> {
        let table = table_of(stored);
        let key = (table.id, column.name.clone());
        // Rows may have both a column and the one that it replaced. That one counts where the newer is not yet filled.
        let rank = |then: &ShapeColumn| (then.secret, then.name != column.name, then.number != column.number);
        let places = stored.columns.iter().positions(|today| *today == Some(column));
        let places = places.sorted_by_key(|at| rank(&stored.shape.columns[*at])).collect_vec();
        let at = places.first().copied();
        let names_tenant = |link: &&Link| link.holders[0] == column.name && link.filter.is_none();
        Ok(match (self.given.get(&key), at) {
            (Some(given), _) => Some(sql::literal(given)),
            (_, Some(at))
                if let Some((link, changes_hands)) = self.tenant_links(table).find(names_tenant).zip(changes_hands) =>
            {
                let field = pack::field_name(at + 1);
                let to =
                    table.given(&link.columns[0], &format!("{field}::{}", column.base_type), &sql::literal(self.to));
                Some(format!(
                    "CASE WHEN {field} IS NOT NULL AND ({changes_hands} OR ob_is_given) THEN ({to})::text ELSE {field} END"
                ))
            }
            (_, Some(at)) if !stored.shape.columns[at].secret => {
                Some(format!("coalesce({})", places.iter().map(|at| pack::field_name(at + 1)).format(", ")))
            }
            (_, Some(_)) if column.required && !column.has_default => Some(wipe::blank(table, column).map_err(drop)?),
            (_, None) if self.backfills.contains_key(&key) => Some(sql::literal(&self.backfills[&key])),
            (_, None) if column.required && !column.has_default => return Err(()),
            _ => None,
        })
    }

    /// The tables whose rows go to the new tenant: the heads, what follows them, and what a composite key ties to those.
    /// Every other row keeps its author.
    fn changing_hands(&self, heads: &BTreeSet<TableId>) -> BTreeSet<TableId> {
        let mut tables = heads.clone();
        loop {
            let is_composite = |link: &Link| {
                link.columns.len() > 1
                    && self.tenant_links(&self.plan.tables[link.child]).any(|own| link.has_column(&own.columns[0].name))
            };
            // A parent of which the block has no row is not theirs.
            let follows = |link: &Link| {
                let goes = |parent: TableId| tables.contains(&parent) || !self.has(&self.plan.tables[parent]);
                self.plan.tables[link.child].rules.iter().any(|rule| {
                    let mut others = self.plan.links_of(&rule.parents).filter(|other| other.parent != other.child);
                    rule.role().follows() && rule.parents.contains(&link.id) && others.all(|other| goes(other.parent))
                })
            };
            let joining: Vec<TableId> = (self.plan.links.iter())
                .filter_map(|link| match (tables.contains(&link.child), tables.contains(&link.parent)) {
                    (false, true) if is_composite(link) || follows(link) => Some(link.child),
                    (true, false) if is_composite(link) => Some(link.parent),
                    _ => None,
                })
                .filter(|id| self.has(&self.plan.tables[*id]))
                .collect();
            if joining.is_empty() {
                return tables;
            }
            tables.extend(joining);
        }
    }

    fn tenant_links(&self, table: &'a Table) -> impl Iterator<Item = &'a Link> {
        let plan = self.plan;
        let firsts = table.rules.iter().filter_map(|rule| rule.tenant.first());
        firsts.map(move |id| &plan.links[*id]).filter(|link| link.names_tenant)
    }

    /// Nulls each staged reference under `detach` whose target is neither visible nor coming back.
    pub fn detach(&self) -> Vec<String> {
        let mut statements = Vec::new();
        for stored in self.shapes {
            let table = table_of(stored);
            for reference in stored.shape.references.iter().filter(|reference| !reference.detach.is_empty()) {
                let today = |names: &[String]| {
                    names.iter().map(|name| stored.column(name).cloned()).collect::<Option<Vec<Column>>>()
                };
                let Some((columns, nulled)) = today(&reference.columns).zip(today(&reference.detach)) else { continue };
                for link in self.plan.links_of(&table.outgoing).filter(|link| link.columns == columns) {
                    let parent = &self.plan.tables[link.parent];
                    let staged = self
                        .shapes
                        .iter()
                        .filter(|other| table_of(other).id == parent.id)
                        .map(|other| format!("{} {}", staging(other), parent.alias()));
                    let (each, present) = (link.each(), staged.chain([self.meant(link)]).collect_vec());
                    let is_absent = |name: &dyn Fn(&Column) -> String| {
                        let (join, targets) = (each.joins(name, copied("ob_p")), copy_of(parent, &link.targets));
                        let is_not_in =
                            |rows| format!("NOT EXISTS (SELECT FROM (SELECT {targets} FROM {rows}) ob_p WHERE {join})");
                        sql::all_of(present.iter().map(is_not_in))
                    };
                    let columns = nulled.iter().map(|column| column.name.clone()).collect();
                    let is_gone =
                        |element: &str| format!("{element} IS NOT NULL AND {}", is_absent(&|_| element.to_owned()));
                    statements.push(format!(
                        "UPDATE {} {} SET {} WHERE {}",
                        staging(stored),
                        table.alias(),
                        self.plan.detaching(&Detach { link: link.id, columns, listed: true }, is_gone),
                        sql::all![link.is_set(table), (!link.is_list()).then(|| is_absent(&table.columns()))],
                    ));
                }
            }
        }
        statements
    }

    /// The visible rows that a staged reference can mean. A neighbour's `owned` row that has the key was given it
    /// since, or the split would have doubted the link.
    fn meant(&self, link: &Link) -> String {
        let (child, parent) = (&self.plan.tables[link.child], &self.plan.tables[link.parent]);
        let owned =
            parent.rules.iter().filter(|rule| rule.role() == Role::Owned && !self.may_cross && !child.crosses(link));
        let is_strangers = sql::any_of(owned.map(|rule| {
            let is_of = |tenants| sql::any_of(self.plan.belongs_under(parent, rule, tenants));
            sql::all![is_of(Tenants::Neighbours), sql::not(is_of(Tenants::Scope))]
        }));
        format!("{} WHERE {}", parent.scan(), sql::not(is_strangers))
    }

    /// Makes the staged rows name the large object `$2` instead of `$1`.
    pub fn renumber(&self) -> Vec<String> {
        let renumber = |stored: &Stored, column: &Column| {
            let name = sql::ident(&column.name);
            let value = match column.base_type.as_str() {
                "oid" => format!("CASE {name} WHEN $1::oid THEN $2::oid ELSE {name} END"),
                _ => format!("array_replace({name}::oid[], $1::oid, $2::oid)"),
            };
            self.is_staged(stored, column).then(|| format!("UPDATE {} SET {name} = {value}", staging(stored)))
        };
        let columns = |stored| {
            large_objects::columns(table_of(stored)).into_iter().filter_map(move |column| renumber(stored, column))
        };
        self.shapes.iter().flat_map(columns).collect()
    }

    fn is_staged(&self, stored: &Stored, column: &Column) -> bool {
        !column.generated && matches!(self.value(stored, column, None), Ok(Some(_)))
    }

    /// The tables whose rows come back, parents first.
    pub fn groups(&self) -> Vec<graph::Group> {
        let edges = self.plan.links.iter().map(|link| (link.parent, link.child));
        graph::ordered(self.shapes.iter().map(|stored| table_of(stored).id), edges)
    }

    /// A statement for each group. Each selects, as `json`, how many rows it inserted.
    pub fn insert(&self) -> Vec<String> {
        let insert = |group: &graph::Group| {
            let shapes = self.shapes.iter().filter(|stored| group.tables.contains(&table_of(stored).id));
            let inserts = shapes.clone().map(|stored| self.insert_staged(stored));
            let total = shapes.map(|stored| format!("(SELECT count(*) FROM ob_i{})", stored.id)).join(" + ");
            format!("WITH {} SELECT ({total})::text AS json", inserts.format(", "))
        };
        self.groups().iter().map(insert).collect()
    }

    fn insert_staged(&self, stored: &Stored) -> String {
        let relation = &table_of(stored).relation;
        let columns = relation.columns.iter().filter(|column| self.is_staged(stored, column));
        let columns = columns.map(|column| sql::ident(&column.name)).join(", ");
        let (id, target, staged) = (stored.id, relation.sql(), staging(stored));
        format!(
            "ob_i{id} AS (INSERT INTO {target} ({columns}) OVERRIDING SYSTEM VALUE \
             SELECT {columns} FROM {staged} RETURNING *), ob_k{id} AS (INSERT INTO {} TABLE ob_i{id})",
            totals::inserted(table_of(stored))
        )
    }

    /// Gives the object whose key is `$5` to the tenant in `$1`, if it is still visible and no live tenant's.
    pub fn hand_over(&self, table: &'a Table) -> Option<String> {
        let column = &self.tenant_links(table).next()?.columns[0];
        let is_unclaimed = sql::any_of(
            [Tenants::Gone, Tenants::System]
                .map(|tenants| self.plan.is_one_of(&table.column(&column.name), column, tenants)),
        );
        let holder = &table.holder(column).name;
        let set =
            format!("{} = {}", sql::ident(holder), table.given(column, &table.column(holder), &sql::literal(self.to)));
        let is_new = sql::not(self.plan.is_one_of(&table.column(&column.name), column, Tenants::Scope));
        Some(format!(
            "UPDATE {} SET {set} WHERE {} AND {is_unclaimed} AND {is_new}",
            table.scan(),
            table.has_key("$5")?
        ))
    }

    /// Selects the store and the key, as a pair, of each file that the row whose key is `$5` names.
    pub fn files_of(&self, table: &Table) -> Option<String> {
        let is_row = table.has_key("$5")?;
        let selects = (self.plan.file_sources().iter().filter(|source| source.table.id == table.id))
            .map(|source @ FileSource { store, key, rule, .. }| {
                let condition = sql::all![is_row.clone(), &rule.condition, format!("{key} <> ''")];
                format!(
                    "SELECT json_build_array({}, {key}) FROM {} WHERE {condition}",
                    sql::literal(store),
                    source.rows()
                )
            })
            .join(" UNION ALL ");
        (!selects.is_empty()).then_some(selects)
    }

    /// Selects whether the row whose key is `$5` is the tenant's in `$1`; no row if there is none.
    pub fn is_handed_over(&self, table: &Table) -> Option<String> {
        let heads = table.rules.iter().filter(|rule| !rule.role().is_left_alone());
        let theirs = sql::any_of(heads.flat_map(|rule| self.plan.belongs_under(table, rule, Tenants::Scope)));
        Some(format!("SELECT ({theirs}) IS TRUE FROM {} WHERE {}", table.scan(), table.has_key("$5")?))
    }
}

fn staging(stored: &Stored) -> String {
    format!("pg_temp.ob_r{}", stored.id)
}

fn table_of<'a>(stored: &Stored<'a>) -> &'a Table {
    stored.table.expect("a restore is refused if a table is gone")
}
