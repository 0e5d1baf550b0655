//! Creates the work tables, and writes the statement that puts rows into one. Each of the policy's expressions is
//! evaluated there, and nowhere else.

use itertools::Itertools;

use super::reach::Reach;
use super::work::{Kind, Phase, SERIAL_BITS};
use super::{derived, doubts, late, pins};
use crate::catalog::{self, Column, Family};
use crate::plan::tenancy::Way;
use crate::plan::work::copy_name;
use crate::plan::{Link, Plan, Rule, Table};
use crate::policy::Role;
use crate::split::statement::{Effect, Statement};
use crate::split::values::{self, Value};
use crate::split::{Fate, Goal, entries};
use crate::sql::{self, Condition};
use crate::vault::large_objects;

/// Unlinking one takes a lock until the commit, and a server has room for only a few thousand.
const BYTES_PER_LARGE_OBJECT: u64 = 32 << 10;

/// Rows of one table under one rule, and what to note of each.
#[derive(Clone)]
pub struct Listing<'a> {
    pub table: &'a Table,
    pub rule: &'a Rule,
    /// What follows the table in FROM.
    pub join: String,
    pub condition: Condition,
    pub fate: Fate,
    /// For rows whose fate may be another with the same values: the expression that says which.
    pub choice: Option<String>,
    pub tenant: String,
    pub via: String,
    pub head: String,
}

impl<'a> Listing<'a> {
    /// The rows that have their tenant by `way`.
    pub fn along(table: &'a Table, rule: &'a Rule, way: &Way, fate: Fate) -> Listing<'a> {
        Listing::joined(table, rule, way.join(), way.tenant.clone(), fate)
            .only(way.condition.clone())
            .only(rule.condition.clone())
    }

    pub fn joined(table: &'a Table, rule: &'a Rule, join: String, tenant: String, fate: Fate) -> Listing<'a> {
        let (via, head) = ("NULL".to_owned(), "NULL".to_owned());
        Listing { table, rule, join, condition: Condition::Always, fate, choice: None, tenant, via, head }
    }

    pub fn only(self, condition: impl Into<Condition>) -> Listing<'a> {
        Listing { condition: sql::all![self.condition, condition], ..self }
    }
}

pub fn create_work_tables(reach: &Reach) -> Statement {
    let mut script = vec![include_str!("prepare.sql").to_owned()];
    let cycles = derived::order(reach).into_iter().filter(|group| group.is_cycle);
    let cyclic = cycles.flat_map(|group| group.tables).collect_vec();
    for table in reach.tables() {
        script.push(format!(
            "CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {}, NULL::bigint AS ob_id, NULL::bigint AS ob_head, \
             NULL::bigint AS ob_mark, NULL::bigint AS ob_basis, NULL::bigint AS ob_bytes, NULL::timestamptz AS ob_date, \
             NULL::{} AS ob_tenant, NULL::offboard.fate AS ob_fate, NULL::int AS ob_rule, NULL::int AS ob_via, \
             NULL::text[] AS ob_values, NULL::tid AS ob_place, NULL::int AS ob_by, NULL::text AS ob_ahead, \
             NULL::boolean AS ob_is_root FROM {} WITH NO DATA;",
            table.work(),
            copies(reach, table).iter().map(|(value, name)| format!("{value} AS {name}")).join(", "),
            reach.plan.leaver_type(),
            table.scan(),
        ));
        if cyclic.contains(&table.id) || may_list_twice(reach, table) {
            let identity = table.identity().iter().map(|part| &part.copy).join(", ");
            script.push(format!("CREATE UNIQUE INDEX ON {} ({identity});", table.work()));
        }
    }
    Statement::new("create the work tables", script.join("\n")).with(Effect::Script)
}

/// Whether two statements can find the same row. Only then is an index worth its cost.
fn may_list_twice(reach: &Reach, table: &Table) -> bool {
    let plan = reach.plan;
    table.rules.iter().any(|rule| match rule.role() {
        // A function can change its answer between two statements.
        _ if rule.index > 0 || rule.spec.claimed.is_some() => true,
        Role::Staff | Role::Part => true,
        Role::Object if plan.is_erasure() => true,
        _ if late::links_to_blocks(reach, table, rule).next().is_some() => true,
        // A key may have been removed more than once.
        _ if reach.goal != Goal::Split && plan.links_of(&rule.lineage()).any(|link| plan.outlives_target(link)) => true,
        role if role.follows() && !rule.tenant.is_empty() && plan.policy.tenant.system.is_some() => true,
        _ => plan
            .links_of(&rule.lineage())
            .any(|link| !plan.finds_one_row(link) || !link.names_tenant && rule.tenant.contains(&link.id)),
    })
}

/// What a work row copies from its row, as `(expression, name)`.
fn copies(reach: &Reach, table: &Table) -> Vec<(String, String)> {
    let is_used = |link: &&Link| {
        let parent = reach.ends(link).1;
        reach.removes_from(parent)
            || pins::may_lead_out(reach, link)
            || table.rules.iter().any(|rule| rule.parents.contains(&link.id) || doubts::may_cross(reach, link, rule))
            || (parent.rules.iter().any(|rule| reach.plan.can_move(parent, rule)) && reach.lists(parent))
    };
    let outgoing = reach.plan.links_of(&table.outgoing).filter(is_used).collect_vec();
    let targets = reach.plan.links_of(&table.incoming).flat_map(|link| &link.targets);
    let copy = |column: &Column| (table.column(&column.name), copy_name(column));
    let filters = outgoing.iter().filter_map(|link| Some((link.filter.clone()?, format!("ob_l{}", link.id))));
    let identity = table.identity().into_iter().map(|part| (part.source, part.copy));
    identity
        .chain(targets.chain(outgoing.iter().flat_map(|link| &link.columns)).map(copy))
        .chain(filters)
        .unique_by(|(_, name)| name.clone())
        .collect()
}

pub fn list(reach: &Reach, purpose: &str, listing: Listing) -> Statement {
    let Listing { table, rule, join, condition, fate, choice, tenant, via, head } = listing;
    let plan = reach.plan;
    let phase = match (fate, rule.role()) {
        (Fate::Move, _) => Phase::Moves,
        (Fate::Anonymise, Role::Tenant) => Phase::Tenant,
        (Fate::Anonymise, _) => Phase::Staff,
        _ => Phase::Removals,
    };
    let or_null = |is_wanted: bool, value: String| if is_wanted { value } else { "NULL".to_owned() };
    let basis = values::basis(plan, table, rule);
    let results = values::of(plan, table, rule, fate).iter().map(|value| result(plan, table, value, &basis)).join(", ");
    let noted = [
        format!("{} + nextval('pg_temp.ob_ids')", Kind::new(table, phase).0 << SERIAL_BITS),
        head,
        values::mark(plan, table, rule).unwrap_or_else(|| "NULL".to_owned()),
        or_null(entries::memory(plan, table, rule, fate).is_some(), basis),
        if fate == Fate::Move { "0".to_owned() } else { bytes(table) },
        or_null(fate != Fate::Move || plan.remembers_date(table, rule), plan.dated_at(table, rule)),
        tenant,
        format!("({})::offboard.fate", choice.unwrap_or_else(|| format!("'{fate}'"))),
        rule.index.to_string(),
        via,
        or_null(!results.is_empty(), format!("ARRAY[{results}]")),
        // Places repeat across partitions.
        or_null(
            phase == Phase::Removals && table.relation.kind == catalog::Kind::Table && !table.key.is_empty(),
            table.column("ctid"),
        ),
    ];
    let sql = format!(
        "INSERT INTO {}\nSELECT {}, {}\nFROM {}{join}\nWHERE {condition}\nON CONFLICT DO NOTHING",
        table.work(),
        copies(reach, table).iter().map(|(value, _)| value).join(", "),
        noted.join(", "),
        table.scan(),
    );
    Statement::new(format!("list {purpose} of {}", table.name()), sql).decides(table)
}

/// What the value gave in an earlier round, while the row's own part in it is unchanged; or else what it gives now.
fn result(plan: &Plan, table: &Table, value: &Value, basis: &str) -> String {
    let (now, name) = (format!("{} COLLATE \"default\"", value.sql), sql::literal(value.text));
    if !value.is_remembered {
        return now;
    }
    let holds = format!("ob_e.results ? {name} AND ob_e.basis IS NOT DISTINCT FROM {basis}");
    format!("(coalesce({}, ARRAY[{now}]))[1]", plan.entry(table, &format!("ARRAY[ob_e.results ->> {name}]"), &holds))
}

/// The size of the row's long values, which is known without reading them.
fn bytes(table: &Table) -> String {
    let sizes = table.relation.columns.iter().filter_map(|column| {
        let size = match column.family {
            Family::Text if column.base_type != "name" => "octet_length",
            Family::Bytes => "octet_length",
            Family::Citext | Family::Json | Family::Array | Family::Other => "pg_column_size",
            _ => return None,
        };
        Some(format!("coalesce({size}({}), 0)", table.column(&column.name)))
    });
    let objects = large_objects::columns(table);
    let objects = (!objects.is_empty()).then(|| {
        let named = large_objects::named_in(table, objects);
        format!("{BYTES_PER_LARGE_OBJECT}::bigint * cardinality(array_remove({named}, NULL))")
    });
    ["0::bigint".to_owned()].into_iter().chain(sizes).chain(objects).join(" + ")
}
