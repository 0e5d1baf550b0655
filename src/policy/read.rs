//! Reads the policy's text, and says what is wrong with it where no schema is needed to tell.

use std::str::FromStr;

use itertools::Itertools;
use toml::Spanned;
use toml::de::DeTable;

use super::section::{Problems, Section, UNDECIDED, Value};
use super::{
    Columns, Container, DEFAULT_STORE, Disabled, FileKey, Files, Hook, JsonPath, Policy, Reference, Role, Rule, Tenant,
    Text, Through, syntax, whole_schema,
};
use crate::diagnostic::{Code, Diagnostic};
use crate::spelling;

const TENANT_KEYS: [&str; 9] =
    ["column", "name", "display_name", "system", "protected", "disabled", "keep", "set", "containers"];
const RULE_KEYS: [&str; 5] = ["role", "where", "tenant", "triggers", "reason"];
/// What both [tenant] and any rule take.
const TABLE_KEYS: [&str; 11] =
    ["table", "files", "detach", "holds", "secret", "export", "unlinked", "allow", "crosses", "echoes", "was"];

impl Policy {
    /// Every problem, and as much of the policy as could be read, so that it can still be held against the schema.
    pub fn read(source: &str) -> (Option<Policy>, Vec<Diagnostic>) {
        let (document, errors) = DeTable::parse_recoverable(source);
        if !errors.is_empty() {
            return (None, syntax::problems(source, &errors));
        }
        let problems = Problems::default();
        let root = Section::root(document.get_ref(), &problems);
        root.allow(&["tenant", "rule", "reference", "hook"], "the policy");
        root.require("tenant", "{ table = \"accounts\", … }");

        let tenant = root.get("tenant").and_then(|value| tenant(&root.nested("[tenant]", value)?));
        let rules: Vec<Rule> = root.sections("rule", "this [[rule]]").iter().flat_map(rules).collect();
        let references: Vec<Reference> =
            root.sections("reference", "this [[reference]]").iter().filter_map(reference).collect();
        let hooks: Vec<Hook> = root.sections("hook", "this [[hook]]").iter().filter_map(hook).collect();
        for hook in hooks.iter().duplicates_by(|hook| hook.name.get_ref()) {
            root.bad_value(hook.name.span(), format!("two hooks are named `{}`", hook.name), "give each its own name");
        }
        (tenant.map(|tenant| Policy { tenant, rules, references, hooks }), problems.take())
    }
}

fn tenant(section: &Section) -> Option<Tenant> {
    section.allow(&[&TENANT_KEYS[..], &TABLE_KEYS].concat(), "[tenant]");
    for (key, example) in
        [("table", "\"accounts\""), ("column", "\"account_id\""), ("name", "\"slug\""), ("display_name", "\"name\"")]
    {
        section.require(key, example);
    }
    Some(Tenant {
        column: section.texts("column"),
        system: section.text("system"),
        protected: section.texts("protected"),
        disabled: section.get("disabled").and_then(|value| disabled(&section.nested("`disabled`", value)?)),
        containers: section.list("containers").into_iter().filter_map(|value| container(section, value)).collect(),
        row: rule(section, section.text("table")?, Role::Tenant),
        name: section.text("name")?,
        display_name: section.text("display_name")?,
    })
}

fn disabled(section: &Section) -> Option<Disabled> {
    section.allow(&["column", "yes", "no"], "`disabled`");
    for (key, example) in [("column", "\"is_disabled\""), ("yes", "\"true\""), ("no", "\"false\"")] {
        section.require(key, example);
    }
    Some(Disabled { column: section.text("column")?, yes: section.text("yes")?, no: section.text("no")? })
}

fn container<'a>(tenant: &Section<'a>, value: &'a Value<'a>) -> Option<Spanned<Container>> {
    let (store, kind, template) = if value.get_ref().is_table() {
        located(tenant, "a container", value, ["prefix", "bucket"])?
    } else {
        (DEFAULT_STORE.to_owned(), "prefix", tenant.scalar("containers", value)?)
    };
    Some(Spanned::new(value.span(), Container { store, template: template.into_inner(), is_bucket: kind == "bucket" }))
}

fn files<'a>(rule: &Section<'a>, value: &'a Value<'a>) -> Option<Files> {
    if !value.get_ref().is_table() {
        let key = FileKey::Column(rule.scalar("files", value)?);
        return Some(Files { store: DEFAULT_STORE.to_owned(), key, base: None });
    }
    let title = "an entry of `files`";
    if ["url", "base"].iter().any(|key| value.get_ref().get(*key).is_some()) {
        return url(&rule.nested(title, value)?);
    }
    let (store, kind, sql) = located(rule, title, value, ["key", "prefix"])?;
    Some(Files { store, key: if kind == "key" { FileKey::Expression(sql) } else { FileKey::Prefix(sql) }, base: None })
}

fn url(section: &Section) -> Option<Files> {
    section.allow(&["url", "base", "store"], "an entry of `files` with a `url`");
    section.require("url", "\"avatar_url\"");
    section.require("base", "\"https://cdn.example/\"");
    let base = section.text("base")?;
    let is_rooted = ["http://", "https://", "/"].iter().any(|start| base.get_ref().starts_with(start));
    if !(is_rooted || base.get_ref().contains("://")) || base.get_ref().contains(['?', '#']) {
        let help = "write what comes before the key in each URL, as in \"https://cdn.example/\" or \"/media/\"";
        section.bad_value(base.span(), format!("`{base}` is not the start of a URL"), help);
        return None;
    }
    Some(Files { store: store(section), key: FileKey::Column(section.text("url")?), base: Some(base) })
}

fn store(section: &Section) -> String {
    section.text("store").map_or(DEFAULT_STORE.to_owned(), Spanned::into_inner)
}

/// `{ KIND = "…", store = "…" }`, with exactly one of two kinds.
fn located<'a>(
    parent: &Section<'a>,
    title: &str,
    value: &'a Value<'a>,
    kinds: [&'static str; 2],
) -> Option<(String, &'static str, Text)> {
    let section = parent.nested(title, value)?;
    section.allow(&[kinds[0], kinds[1], "store"], title);
    let Ok(kind) = kinds.into_iter().filter(|kind| section.get(kind).is_some()).exactly_one() else {
        let message = format!("{title} needs `{}` or `{}`", kinds[0], kinds[1]);
        section.bad_value(value.span(), message, "give exactly one of the two");
        return None;
    };
    Some((store(&section), kind, section.text(kind)?))
}

fn rules(section: &Section) -> Vec<Rule> {
    section.require("table", "\"invoices\"");
    section.require("role", "\"owned\"");
    // A rule whose role is unreadable still claims its tables, or each would be reported again as having none.
    let role = role(section).unwrap_or(Role::Shared);
    let mut rules: Vec<Rule> = section.texts("table").into_iter().map(|table| rule(section, table, role)).collect();
    if rules.len() > 1 && rules.iter().any(|rule| !rule.was.is_empty()) {
        let span = rules[0].was[0].span();
        section.bad_value(span, "`was` names one table's former name", "give that table a rule of its own");
        rules.iter_mut().for_each(|rule| rule.was.clear());
    }
    if let Some(rule) = rules.iter().find(|rule| whole_schema(rule.table.get_ref()).is_some()) {
        let named = ["where", "tenant", "triggers", "files", "detach", "holds", "secret", "export", "unlinked", "was"];
        if role != Role::Shared || named.iter().any(|key| section.get(key).is_some()) {
            section.bad_value(
                rule.table.span(),
                format!("`{}` takes in tables that nobody has looked at, so it can only be left alone", rule.table),
                "give it the role `shared` and a `reason`; a table that needs more takes a rule of its own",
            );
        }
    }
    rules
}

fn role(section: &Section) -> Option<Role> {
    let text = section.text("role")?;
    if text.get_ref() == UNDECIDED {
        let message =
            format!("the role of {} is undecided", section.texts("table").iter().map(|t| format!("`{t}`")).join(", "));
        let help =
            "choose a role, as the draft's comment under it offers; `shared`, with a `reason`, leaves a table alone";
        section.report(Diagnostic::error(Code::Undecided, message, help).at(text.span()));
        return None;
    }
    let role = section.word("role")?;
    let (keys, required): (&[&str], Option<(&str, &str)>) = match role {
        Role::Customer => (&["move", "keep", "set"], None),
        Role::Staff => (&["keep", "signature", "set", "through"], None),
        Role::Session => (&["parent"], None),
        Role::Object => (&["owner", "claimed", "date", "retain", "from", "move"], Some(("retain", "\"5 years\""))),
        Role::Record => (&["object", "date", "signed_by"], Some(("object", "\"patient_id\""))),
        Role::Follows => (&["parent", "move"], Some(("parent", "\"invoice_id\""))),
        Role::Part => (&["of", "keep", "set"], Some(("of", "[\"attachments(blob_id)\"]"))),
        Role::Shared => (&[], Some(("reason", "\"a catalogue that every tenant uses\""))),
        Role::Owned | Role::View => (&[], None),
        Role::Tenant => {
            let help = "describe the tenant's table under [tenant]";
            section.bad_value(text.span(), "`tenant` is not a role for a rule", help);
            return None;
        }
    };
    section.allow(&[keys, &RULE_KEYS, &TABLE_KEYS].concat(), &format!("a rule with the role `{role}`"));
    if let Some((key, example)) = required {
        section.require(key, example);
    }
    Some(role)
}

fn rule(section: &Section, table: Text, role: Role) -> Rule {
    let links = |key: &str| -> Vec<Text> {
        section.texts(key).iter().map(|name| Spanned::new(name.span(), JsonPath::normalise(name.get_ref()))).collect()
    };
    Rule {
        table,
        role,
        filter: section.text("where"),
        tenant: links("tenant"),
        files: section.list("files").into_iter().filter_map(|value| files(section, value)).collect(),
        detach: links("detach"),
        holds: links("holds"),
        secret: section.texts("secret"),
        export: section.texts("export"),
        unlinked: section.texts("unlinked"),
        allow: section.texts("allow").into_iter().filter_map(|text| allowed(section, text)).collect(),
        crosses: links("crosses"),
        echoes: section.word("echoes"),
        triggers: section.texts("triggers"),
        was: section.texts("was"),
        moves: section.assignments("move"),
        keep: section.texts("keep"),
        signature: section.texts("signature"),
        set: section.assignments("set"),
        through: section.list("through").into_iter().filter_map(|value| through(section, value)).collect(),
        parent: links("parent"),
        owner: links("owner"),
        claimed: section.text("claimed"),
        date: section.text("date"),
        retain: section.text("retain").and_then(|text| section.parsed(text)).map(Spanned::into_inner),
        from_year_end: section.word::<CountsFrom>("from") == Some(CountsFrom::YearEnd),
        object: links("object"),
        signed_by: links("signed_by"),
        of: section.texts("of").into_iter().filter_map(|text| section.parsed(text)).collect(),
        reason: section.text("reason"),
    }
}

/// Only the warnings and doubts that a sound policy can be left with.
fn allowed(section: &Section, text: Text) -> Option<Code> {
    let codes = [
        Code::HeldSession,
        Code::MissingIndex,
        Code::MoveCollision,
        Code::SeveralPaths,
        Code::TiedRecord,
        Code::NotLogins,
        Code::NotShared,
        Code::WrongFolder,
        Code::WrongLink,
        Code::OwnerlessHolder,
        Code::UnmatchedRule,
        Code::KeptByNeed,
        Code::MissingFiles,
        Code::StockFile,
        Code::Trace,
    ];
    let found = codes.into_iter().find(|code| <&str>::from(code).eq_ignore_ascii_case(text.get_ref()));
    if found.is_none() {
        let names = codes.map(Into::into);
        let help = spelling::suggest(text.get_ref(), names, &format!("write one of {}", names.join(", ")));
        section.bad_value(text.span(), format!("`{text}` is not a warning that can be allowed"), help);
    }
    found
}

#[derive(PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
enum CountsFrom {
    Date,
    YearEnd,
}

fn through<'a>(rule: &Section<'a>, value: &'a Value<'a>) -> Option<Through> {
    if !value.get_ref().is_table() {
        return Some(Through { table: rule.scalar("through", value)?, filter: None, ended: None });
    }
    let section = rule.nested("`through`", value)?;
    section.allow(&["table", "where", "ended"], "`through`");
    section.require("table", "\"memberships\"");
    Some(Through { table: section.text("table")?, filter: section.text("where"), ended: section.text("ended") })
}

fn reference(section: &Section) -> Option<Reference> {
    section.allow(&["from", "to", "where"], "[[reference]]");
    section.require("from", "\"comments(subject_id)\"");
    section.require("to", "\"reports(id)\"");
    let [from, to]: [Option<Spanned<Columns>>; 2] = ["from", "to"].map(|key| section.parsed(section.text(key)?));
    let (from, to) = (from?, to?);
    if from.get_ref().columns.len() != to.get_ref().columns.len() {
        let message = "`from` and `to` have different numbers of columns";
        section.bad_value(to.span(), message, "list the columns in matching pairs");
        return None;
    }
    Some(Reference { from, to, filter: section.text("where") })
}

fn hook(section: &Section) -> Option<Hook> {
    section.allow(&["name", "when", "query"], "[[hook]]");
    section.require("name", "\"billing\"");
    section.require("when", "\"after\"");
    Some(Hook { query: section.text("query"), when: section.word("when")?, name: section.text("name")? })
}

/// Splits at each comma, but for those in the quoted keys of a path.
fn listed(columns: &str) -> impl Iterator<Item = &str> {
    let (has_paths, mut is_quoted) = (JsonPath::start(columns).is_some(), false);
    columns.split(move |c| {
        is_quoted ^= has_paths && c == '\'';
        c == ',' && !is_quoted
    })
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(text: &str) -> Result<Columns, String> {
        text.trim()
            .strip_suffix(')')
            .and_then(|open| {
                let at = open[..JsonPath::start(open).unwrap_or(open.len())].rfind('(')?;
                Some((&open[..at], &open[at + 1..]))
            })
            .map(|(table, columns)| Columns {
                table: table.trim().to_owned(),
                columns: listed(columns).map(|column| JsonPath::normalise(column.trim())).collect(),
            })
            .filter(|parsed| !parsed.table.is_empty() && parsed.columns.iter().all(|column| !column.is_empty()))
            .ok_or_else(|| format!("`{text}` does not name a table's columns; write it as \"table(column)\""))
    }
}
