//! What the database role must be allowed, and must be able to see.

use anyhow::Result;
use diesel::PgConnection;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;

use crate::catalog::Kind;
use crate::db::query;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Plan, Table};
use crate::policy::{Echoes, Role};
use crate::words::count;
use crate::{files, sql};

const LOGIN: &str = "SELECT current_user AS role, current_database() AS database, \
     has_database_privilege(current_database(), 'TEMP') AS temporary, \
     EXISTS (SELECT FROM pg_stat_replication WHERE state IS NULL) AS misses_lag";

/// A table's own schema has an error of its own.
const CLOSED_TYPES: &str = "SELECT DISTINCT typnamespace::regnamespace::text FROM pg_attribute \
     JOIN pg_class own ON own.oid = attrelid JOIN pg_type ON pg_type.oid = atttypid \
     WHERE attrelid = ANY ($1::oid[]) AND typnamespace <> relnamespace AND NOT has_schema_privilege(typnamespace, 'USAGE') ORDER BY 1";

#[derive(Deserialize)]
struct Rights {
    usage: bool,
    select: bool,
    insert: bool,
    update: bool,
    delete: bool,
    refresh: bool,
    hides_rows: bool,
}

#[derive(Deserialize)]
struct Partition {
    name: String,
    closed_schema: Option<String>,
}

#[derive(Deserialize)]
struct Login {
    role: String,
    database: String,
    temporary: bool,
    misses_lag: bool,
}

pub fn missing(conn: &mut PgConnection, plan: &Plan) -> Result<Vec<Diagnostic>> {
    let login: Login = query(LOGIN).rows(conn)?.remove(0);
    let role = sql::ident(&login.role);
    let lacks = |what: String, remedy: String| {
        let message = format!("the role {role} may not {what}, so every split would fail");
        Diagnostic::error(Code::MissingPrivilege, message, remedy)
    };
    let mut found = Vec::new();
    if !login.temporary {
        found.push(lacks(
            "create temporary tables".to_owned(),
            format!("GRANT TEMPORARY ON DATABASE {} TO {role};", sql::ident(&login.database)),
        ));
    }
    if login.misses_lag {
        found.push(Diagnostic::warning(
            Code::MissingPrivilege,
            format!("the role {role} cannot see how far the replicas lag, so splits will not wait for them"),
            format!("GRANT pg_read_all_stats TO {role};"),
        ));
    }

    let changed =
        plan.tables.iter().filter(|table| !table.is_left_alone()).map(|table| table.relation.oid).collect_vec();
    for schema in query(CLOSED_TYPES).ints(&changed).column::<String>(conn)? {
        found.push(Diagnostic::warning(
            Code::MissingPrivilege,
            format!("the role {role} may not use the column types in the schema {schema}, so an undo or a restore would fail"),
            format!("GRANT USAGE ON SCHEMA {schema} TO {role};"),
        ));
    }

    let oids: Vec<i64> = plan.tables.iter().map(|table| table.relation.oid).collect();
    let rights: Vec<Rights> = query(include_str!("rights.sql")).ints(&oids).rows(conn)?;
    // Tables that lack the same rights share one error, and one GRANT.
    let mut lacking: IndexMap<(String, bool), Vec<&Table>> = IndexMap::new();
    for (table, rights) in plan.tables.iter().zip(rights).filter(|(table, _)| !table.rules.is_empty()) {
        let (name, target) = (table.name(), table.relation.sql());
        let needs = [
            ("SELECT", is_read(plan, table), rights.select),
            ("UPDATE", is_written(plan, table), rights.update),
            ("DELETE", table.loses_rows() || loses_echoes(table), rights.delete),
        ];
        let absent = needs.iter().filter(|(_, needed, has)| *needed && !has).map(|(name, ..)| name).join(", ");
        let mut problems = Vec::new();
        if !rights.usage && (is_read(plan, table) || table.has(Role::View)) {
            let schema = sql::ident(&table.relation.schema);
            found.push(lacks(format!("use the schema {schema}"), format!("GRANT USAGE ON SCHEMA {schema} TO {role};")));
        }
        if !absent.is_empty() {
            let lacks_insert = table.loses_rows() && !rights.insert;
            lacking.entry((absent, lacks_insert)).or_default().push(table);
        }
        if table.has(Role::View) && !rights.refresh {
            let remedy = format!(
                "make {role} a member of its owner, or from PostgreSQL 17: GRANT MAINTAIN ON {target} TO {role};"
            );
            problems.push(lacks(format!("refresh `{name}`"), remedy));
        }
        if is_followed_by_place(plan, table)
            && let Some(grant) = grant_on_partitions(conn, table, &role)?
        {
            problems.push(lacks(format!("SELECT in each partition of `{name}`, which has no key"), grant));
        }
        if rights.hides_rows && is_read(plan, table) {
            let message = format!(
                "row-level security may hide rows of `{name}` from the role {role}, and they would be forgotten"
            );
            problems.push(Diagnostic::error(Code::RowSecurity, message, format!("ALTER ROLE {role} BYPASSRLS;")));
        }
        found.extend(problems.into_iter().map(|problem| problem.at(table.span())));
    }
    for ((absent, lacks_insert), tables) in lacking {
        let more = match tables.len() as u64 - 1 {
            0 => String::new(),
            others => format!(" and {}", count(others, "other table")),
        };
        let targets = tables.iter().map(|table| table.relation.sql()).join(", ");
        let grant = match lacks_insert {
            true => {
                format!("GRANT {absent}, INSERT ON {targets} TO {role}; -- INSERT is for `undo` and `blocks restore`")
            }
            false => format!("GRANT {absent} ON {targets} TO {role};"),
        };
        found.push(lacks(format!("{absent} in `{}`{more}", tables[0].name()), grant).at(tables[0].span()));
    }
    Ok(found)
}

/// Whether a row that is updated must be found again by `currtid2`, which asks for the partition's own grant.
fn is_followed_by_place(plan: &Plan, table: &Table) -> bool {
    table.relation.kind == Kind::Partitioned
        && table.key.is_empty()
        && table.rules.iter().any(|rule| !rule.detaches.is_empty() || !plan.moved_columns(table, rule).is_empty())
}

fn grant_on_partitions(conn: &mut PgConnection, table: &Table, role: &str) -> Result<Option<String>> {
    let closed: Vec<Partition> = query(include_str!("partitions.sql")).int(table.relation.oid).rows(conn)?;
    let schemas = closed.iter().filter_map(|partition| partition.closed_schema.as_ref()).unique();
    let usage = schemas.map(|schema| format!("GRANT USAGE ON SCHEMA {schema} TO {role}; ")).join("");
    let names = closed.iter().map(|partition| &partition.name).join(", ");
    Ok((!closed.is_empty()).then(|| {
        format!(
            "{usage}GRANT SELECT ON {names} TO {role}; -- later partitions need it too, unless the table gets a key"
        )
    }))
}

fn loses_echoes(table: &Table) -> bool {
    table.rules.iter().any(|rule| rule.spec.echoes == Some(Echoes::Delete))
}

/// Locking a row takes UPDATE too.
fn is_written(plan: &Plan, table: &Table) -> bool {
    let leads_to_tenant =
        |link: &usize| plan.tables[plan.links[*link].child].rules.iter().any(|rule| rule.tenant.contains(link));
    !table.is_left_alone()
        || table.rules.iter().any(|rule| !rule.detaches.is_empty())
        || table.incoming.iter().any(leads_to_tenant)
}

/// A shared table is read if its rows can hold others, or name files or a tenant, or mention a container.
fn is_read(plan: &Plan, table: &Table) -> bool {
    let holds = |link: &usize| !plan.tables[plan.links[*link].parent].is_left_alone();
    is_written(plan, table)
        || loses_echoes(table)
        || files::is_searched(plan, table)
        || table.outgoing.iter().any(holds)
        || table.rules.iter().any(|rule| !rule.spec.files.is_empty() || plan.names_tenant(table, rule).is_some())
}
