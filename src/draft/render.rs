//! Writes the draft out, with the comments that guide its reader.

use indexmap::IndexMap;
use itertools::Itertools;

use super::entry::{Body, Entry, Group};
use super::links::Schema;
use super::rules::{self, bodies};
use super::tenant::Tenant;
use crate::catalog::Family;
use crate::evidence::discovery::{Found, Riddle};
use crate::policy::writing::{list, one_or_list, quoted, reference, sql_name};

const PREFACE: &str = "\
A draft from `offboard init`, guessed from names, keys and a sample of the rows.

Search for `undecided`. Answer each question, correct what is wrong, and delete the line.
`offboard check` refuses the policy until none is left. As it stands, the draft deletes
everything of a tenant, so ask of each table:

  Must it be kept for years?       role = \"object\", retain = \"5 years\", date = \"created_at\"
  Is it history of such a row?     role = \"record\", object = \"COLUMN\"
  Does it outlive the tenant?      role = \"customer\", or an `object` with `owner` or `claimed`";

const REFERENCES: &str = "\
LINKS WITH NO FOREIGN KEY
Found by the columns' names or by their values. Each counts as a foreign key: delete those that are wrong.";

const POLYMORPHIC: &str = "\
LINKS TO SEVERAL TABLES
Neither the schema nor the rows say where these point. Copy each once for every such type.";

pub fn policy(schema: &Schema, tenant: &Tenant, entries: &[Entry]) -> String {
    let unread = schema.discovery.sample.unread();
    let unread = unread.first_key_value().map(|(_, why)| {
        comment(&format!(
            "These tables could not be read, and were judged by their names ({why}).\nLet offboard's role read them, and draft again: {}",
            unread.keys().join(", ")
        ))
    });
    [comment(PREFACE)].into_iter().chain(unread).chain([additions(schema, tenant, entries, &[])]).join("\n\n")
}

/// The rules of `entries`, and the references of those and of `links`. Empty if there are none.
pub fn additions(schema: &Schema, tenant: &Tenant, entries: &[Entry], links: &[&Found]) -> String {
    let mut blocks = Vec::new();
    for (group, members) in &entries.iter().sorted_by_key(|entry| entry.group).chunk_by(|entry| entry.group) {
        let (heading, mut question) = introduction(group);
        blocks.push(heading_of(heading));
        let mut alike: IndexMap<Vec<Body>, Vec<&str>> = IndexMap::new();
        let size =
            |bodies: &[Body]| (bodies.len(), bodies[0].questions.len(), bodies[0].keys.len() + bodies[0].lists.len());
        for (bodies, entry) in
            members.map(|entry| (bodies(tenant, entry), entry)).sorted_by_key(|(bodies, _)| size(bodies))
        {
            alike.entry(bodies).or_default().push(&entry.table.name);
        }
        let header = if group == Group::Tenant { "[tenant]" } else { "[[rule]]" };
        for (bodies, tables) in &alike {
            blocks.extend(bodies.iter().map(|body| section(header, tables, body, question.take())));
        }
    }

    let with_rows = entries.iter().filter(|entry| entry.group < Group::Frameworks);
    let own = with_rows.clone().flat_map(|entry| {
        let found = schema.from(entry.table).iter().filter_map(|link| rules::reference(tenant, entry, link));
        found.chain(entry.references.iter().cloned())
    });
    for (at, reference) in own.chain(links.iter().map(|found| found.reference())).enumerate() {
        if at == 0 {
            blocks.push(heading_of(REFERENCES));
        }
        blocks.push(reference + &undecided((at == 0).then_some("Is each of the links from here on real?")));
    }
    let templates = with_rows.flat_map(|entry| schema.riddles(entry.table)).filter_map(template).collect_vec();
    if !templates.is_empty() {
        blocks.push(heading_of(POLYMORPHIC));
    }
    blocks.into_iter().chain(templates).map(|block| block + "\n").join("\n")
}

fn template(riddle: &Riddle) -> Option<String> {
    let kind = riddle.kind?;
    let any =
        format!("{} = {}", sql_name(&kind.name), if kind.family == Family::Integer { "NUMBER" } else { "'TYPE'" });
    let from = format!("{}({})", riddle.table.name, riddle.column.name);
    let filter = riddle.of_type.as_ref().map_or(&any, |(filter, _)| filter);
    Some(comment(&reference(&from, "TABLE(id)", Some(filter))))
}

/// A group's heading, and the one question that stands for all its rules.
fn introduction(group: Group) -> (&'static str, Option<&'static str>) {
    match group {
        Group::Tenant => (
            "THE TENANT\nA request must repeat its `name` and `display_name`. Its row is wiped, but for `keep`, then deleted.",
            None,
        ),
        Group::People => (
            "ACCOUNTS\nStaff are wiped, then deleted once nothing refers to them. With `through`, someone who also\n\
             works for another tenant keeps the account. To keep customers' accounts, put a rule with\n\
             role = \"customer\" and a `where` first.",
            None,
        ),
        Group::Sessions => (
            "SESSIONS\nThe staff's are deleted before anything else.",
            Some("Does deleting the rows in this group do no more than log someone out?"),
        ),
        Group::Customers => ("CUSTOMERS\nWith role = \"customer\" they move to the system tenant.", None),
        Group::Retained => {
            ("PERHAPS KEPT BY LAW\nAn `object` is stored out of sight until its `retain` has passed.", None)
        }
        Group::Owned => (
            "THE TENANT'S OWN\nDeleted. A row that a retained row refers to is retained with it.",
            Some("May every table in this group be deleted? Take out those that must be retained or moved."),
        ),
        Group::Follows => (
            "DETAILS\nEach row is deleted, retained or moved with its `parent`.",
            Some("Does every row in this group belong to its parent?"),
        ),
        Group::Parts => (
            "PARTS\nOther rows point at these. Each goes when the last of its owners goes.",
            Some("Is each table in this group made for its owners, and not a catalogue?"),
        ),
        Group::Unknown => ("NOT KNOWN\nThe schema does not say whose these rows are. Choose a role for each.", None),
        Group::Catalogues => (
            "CATALOGUES\nLinked to the tenants' tables, but leading to no tenant. Left alone.",
            Some("Is this group free of any one tenant's data? Rows made for one owner are a `part`."),
        ),
        Group::Unconnected => (
            "UNCONNECTED\nNo link joins these to a tenant, so they are left alone. Job queues and logs often hold\n\
             tenants' data all the same: declare a [[reference]], or let the application expire it.",
            Some("Is this group free of tenants' data?"),
        ),
        Group::Frameworks => ("THE FRAMEWORK'S TABLES\nLeft alone.", None),
        Group::Views => ("MATERIALIZED VIEWS\nRefreshed after a split.", None),
    }
}

fn section(header: &str, tables: &[&str], body: &Body, question: Option<&str>) -> String {
    let keys = body.keys.iter().map(|(key, value)| format!("{key} = {value}"));
    let lists = body
        .lists
        .iter()
        .sorted_by_key(|(key, _)| **key != "of")
        .map(|(key, items)| format!("{key} = {}", list(items)));
    let start = [header.to_owned(), format!("table = {}", one_or_list(tables))];
    start.into_iter().chain(keys).chain(lists).chain(body.notes.iter().map(|note| comment(note))).join("\n")
        + &undecided(question.into_iter().chain(body.questions.iter().map(String::as_str)))
}

/// One line, so that one deletion answers it.
fn undecided<'a>(questions: impl IntoIterator<Item = &'a str>) -> String {
    let text = questions.into_iter().join(" ");
    if text.is_empty() { text } else { format!("\nundecided = {}", quoted(&text.replace(char::is_control, " "))) }
}

fn heading_of(text: &str) -> String {
    comment(&format!("{}\n{text}", "-".repeat(98)))
}

fn comment(text: &str) -> String {
    text.lines().map(|line| format!("# {}", line.replace(char::is_control, " ")).trim_end().to_owned()).join("\n")
}
