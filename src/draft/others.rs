//! Places the relations from which no link leads to a tenant.

use std::collections::HashSet;

use itertools::Itertools;

use super::entry::{Entries, Entry, Group};
use super::links::{Link, Schema};
use super::people;
use crate::catalog::{Kind, Relation, UPLOADS, words};
use crate::evidence::discovery::{Reading, target_exists};
use crate::policy::writing::{quoted, reference, sql_name};

/// Fewer rows than this may each have chosen another entry of a catalogue by chance.
const TELLING_USES: usize = 8;
/// Tables that mostly have a row for each owner, however few those are.
const OWN_DETAILS: [&str; 8] =
    ["config", "configuration", "setting", "preference", "profile", "detail", "credential", "metadata"];

const FRAMEWORKS: [&str; 22] = [
    "__EFMigrationsHistory",
    "__diesel_schema_migrations",
    "__drizzle_migrations",
    "_prisma_migrations",
    "_sqlx_migrations",
    "SequelizeMeta",
    "alembic_version",
    "ar_internal_metadata",
    "auth_group",
    "auth_group_permissions",
    "auth_permission",
    "data_migrations",
    "databasechangelog",
    "databasechangeloglock",
    "django_content_type",
    "django_migrations",
    "flyway_schema_history",
    "goose_db_version",
    "knex_migrations",
    "knex_migrations_lock",
    "migrations",
    "schema_migrations",
];

pub fn place<'a>(schema: &Schema<'a>, entries: &mut Entries<'a>) {
    let placed = || entries.values().filter(|entry| entry.group < Group::Unknown).map(|entry| entry.table);
    let (connected, going) = (connected(schema, placed().collect()), placed().map(|table| table.oid).collect());
    for relation in &schema.relations {
        entries.entry(relation.oid).or_insert_with(|| {
            let mut entry = entry(schema, relation, &going, connected.contains(&relation.oid));
            ask_about_links(schema, &going, &mut entry);
            entry
        });
    }
}

/// A table that is left alone, and may yet point at one of those that are `going`, gets a question of its own.
fn ask_about_links(schema: &Schema, going: &HashSet<i64>, entry: &mut Entry) {
    let links =
        schema.from(entry.table).iter().filter(|link| going.contains(&link.parent.oid)).map(|link| link.column());
    let columns =
        links.chain(schema.riddles(entry.table).map(|riddle| riddle.column.name.as_str())).unique().join(", ");
    if !columns.is_empty() && matches!(entry.group, Group::Catalogues | Group::Unconnected) {
        let table = &entry.table.name;
        entry.ask(format!(
            "May the rows of {table} stay, whatever {columns} points at? If they are a tenant's, make it `follows`, with a [[reference]]."
        ));
    }
}

fn entry<'a>(schema: &Schema<'a>, table: &'a Relation, going: &HashSet<i64>, is_connected: bool) -> Entry<'a> {
    let shared = |group: Group, reason: &str| {
        let mut entry = Entry::with_role(table, group, "shared");
        entry.name("reason", &[reason]);
        entry
    };
    let unknown = |note: String| {
        let mut entry = Entry::with_role(table, Group::Unknown, "undecided");
        entry.note(note);
        entry
    };
    let mut to_people =
        schema.from(table).iter().filter(|link| !link.is_list() && people::holds_accounts(schema, link.parent));
    let typed = schema.riddles(table).find_map(|riddle| Some((riddle.column, riddle.kind?)));
    match (table.kind, typed, to_people.next()) {
        (Kind::MaterializedView, ..) => Entry::with_role(table, Group::Views, "view"),
        (Kind::Foreign, ..) => shared(Group::Unconnected, "a foreign table, which only a hook can clear"),
        _ if FRAMEWORKS.contains(&table.bare_name.as_str()) => {
            shared(Group::Frameworks, "the framework's own bookkeeping")
        }
        (_, Some((key, kind)), _) => unknown(format!(
            "Likely role = \"follows\" and parent = {:?}, with a [[reference]] for each {}; see the end of this file.",
            key.name, kind.name
        )),
        _ if people::holds_accounts(schema, table) => unknown(
            "Accounts with no tenant: role = \"staff\" with `through`, or \"shared\" if they outlive every tenant."
                .to_owned(),
        ),
        (.., Some(link)) if table.name == UPLOADS => unknown(uploads(schema, link, going)),
        (.., Some(link)) => unknown(format!(
            "It leads only to an account. If its rows are that person's: role = \"follows\", parent = {column}\n\
             If they are everyone's: role = \"shared\", reason = \"ours\", {} = [{column}]",
            if link.is_optional() { "detach" } else { "holds" },
            column = quoted(link.column()),
        )),
        _ if let Some(advice) = part_or_directory(schema, table, going) => unknown(advice),
        _ if is_connected => shared(Group::Catalogues, "a catalogue that every tenant uses"),
        _ => shared(Group::Unconnected, "holds no tenant's data"),
    }
}

/// The choice for a table that tenants' rows point at, and whose rows may be made for those. No search looks for a
/// catalogue's, so nothing later would show the mistake.
fn part_or_directory(schema: &Schema, table: &Relation, going: &HashSet<i64>) -> Option<String> {
    let owners = schema.to(table).iter().filter(|link| going.contains(&link.child.oid) && !link.is_mention());
    let owners = Some(owners.collect_vec()).filter(|owners| !owners.is_empty())?;
    let sign = schema.discovery.private_column(table, None).or_else(|| unshared(schema, table, &owners))?;
    Some(format!(
        "{sign}. If each row is there for those that point at it: role = \"part\", of = [{}]\n\
         If they are everyone's: role = \"shared\", reason = \"a directory\", allow = [\"not-shared\"]",
        owners.iter().map(|link| quoted(&format!("{}({})", link.child.name, link.column()))).join(", ")
    ))
}

/// An entry of a catalogue is used again and again.
fn unshared(schema: &Schema, table: &Relation, owners: &[&Link]) -> Option<String> {
    let uses = |link: &&Link| {
        let field = schema.discovery.sample.of(link.child).field(link.column());
        field.into_iter().flat_map(|field| field.values()).collect_vec()
    };
    let uses = owners.iter().map(uses).collect_vec();
    let is_telling =
        uses.iter().any(|uses| uses.len() >= TELLING_USES) || words::ends_in(&table.bare_name, &OWN_DETAILS);
    (is_telling && uses.iter().all(|uses| uses.iter().all_unique())).then(|| "No row was seen in use twice".to_owned())
}

/// Offers the rule by which a file's row follows the row that names it, and its `uploader` only if there is none.
fn uploads(schema: &Schema, uploader: &Link, going: &HashSet<i64>) -> String {
    let (table, owner) = (uploader.child, uploader.column());
    let found = schema
        .discovery
        .files
        .iter()
        .filter(|files| files.reading == Reading::Key && !files.place.is_in_json() && !files.place.is_list);
    // The rows may be hidden from the sample, as by row-level security.
    let unseen = schema.tables().filter(|holder| schema.discovery.sample.of(holder).count == 0).flat_map(|holder| {
        holder.columns.iter().filter(|column| holder.seems_to_name_files(column)).map(move |column| (holder, column))
    });
    let files = found.map(|files| (files.table, files.place.column)).chain(unseen);
    let references = files.filter(|(holder, _)| going.contains(&holder.oid)).filter_map(|(holder, column)| {
        let name = table.column("name")?;
        let ends = [(format!("{}.{}", table.bare_name, sql_name(&name.name)), name, column)];
        let to = format!("{}({})", holder.name, column.name);
        Some(reference(&format!("{UPLOADS}(name)"), &to, Some(&target_exists(holder, ends.into_iter()))))
    });
    let references = references.unique().join("\n");
    let parents = if references.is_empty() { quoted(owner) } else { format!("[\"name\", {}]", quoted(owner)) };
    format!(
        "`{owner}` says who uploaded a file, and not whose it is. Give each column that names these files a reference\n\
         from `name`, and list `name` first, so that only a file that no row names goes with its uploader:\n\
         role = \"follows\"\nparent = {parents}\nfiles = [\"name\"]\n{references}"
    )
}

/// The tables that links join to those in `open`, in either direction.
fn connected<'a>(schema: &Schema<'a>, mut open: Vec<&'a Relation>) -> HashSet<i64> {
    let mut seen: HashSet<i64> = HashSet::new();
    while let Some(table) = open.pop() {
        if seen.insert(table.oid) {
            open.extend(schema.from(table).iter().map(|link| link.parent));
            open.extend(schema.to(table).iter().map(|link| link.child));
        }
    }
    seen
}
