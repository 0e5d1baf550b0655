//! A picture such as `avatars/default.png`, which the application's code may need when no row names it any more.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use crate::diagnostic::Code;
use crate::evidence::doubts::{Doubt, Suspicion};
use crate::evidence::marks::choice::STAND_INS;
use crate::files::claims::named_by_rows;
use crate::plan::{FileSource, Table, files};
use crate::policy::writing::{quoted, sql_name};
use crate::split::Fate;
use crate::split::decide::Decision;
use crate::split::decide::work::has_fate;
use crate::split::statement::Statement;
use crate::sql::{self, Condition};

/// The stand-ins that an ordinary picture is not called after, as one is in `no-parking.jpg` or `blank-wall.jpg`.
const SURE: &str = "default|fallback|placeholder";
const PICTURES: &str = "avatar|banner|cover|icon|image|img|logo|photo|pic|picture|profile|thumb|thumbnail|user";

pub fn doubts(conn: &mut PgConnection, decision: &Decision) -> Result<Vec<Doubt>> {
    let mut doubts = Vec::new();
    for (table, rule) in decision.reach.rules() {
        if table.allows(Code::StockFile) || decision.count(table, &Fate::LOSING_FILES) == 0 {
            continue;
        }
        for (at, source) in files::sources(table, rule).enumerate().filter(|(_, source)| !source.is_prefix) {
            let purpose = format!("look for stock pictures in {}", table.name());
            let mut ask = |sql: String| -> Result<Vec<(String, u64)>> {
                Statement::new(&purpose, sql).send(conn, decision.scope, |query, conn| query.column(conn))
            };
            let found = candidates(&source, at);
            let tally = |test: Condition| {
                format!(
                    "SELECT json_build_array(ob_tenant::text, sum(ob_n)) FROM {found} WHERE {test} GROUP BY ob_tenant"
                )
            };
            // The second statement is slow to plan, and seldom needed.
            if !ask(tally(Condition::Always))?.is_empty() {
                let tenants = ask(tally(is_at_risk(decision, &source)))?;
                doubts.extend(tenants.iter().map(|(tenant, rows)| suspicion(&source).raised_by(tenant, *rows)));
            }
        }
    }
    Ok(doubts)
}

/// As `ob_stock`. A key with a number, but for a size or a version, was made for its row.
fn candidates(source: &FileSource, at: usize) -> String {
    let words = STAND_INS.split(' ').join("|");
    let sure = format!("(^|[/_-])({SURE})s?([_-][a-z]+)*");
    let alone = format!("(^|/)(({PICTURES})[_-]?)*({words})s?([_-]?({PICTURES}|available))*");
    let pattern = format!(r"({sure}|{alone})(/[a-z_-]+)?\.(png|jpe?g|gif|webp|svg|ico)$");
    let [size, hump, parted] =
        [r"[_@-]?[0-9]+(x[0-9]+|x|px)\M|\mv[0-9]+/", "([a-z])([A-Z])", r"\1-\2"].map(sql::literal);
    let name = format!("regexp_replace(regexp_replace(ob_key, {size}, '', 'g'), {hump}, {parted}, 'g')");
    format!(
        "(SELECT ob_tenant, ob_key AS ob_name, count(*) AS ob_n FROM (SELECT ob_tenant, ob_values FROM {} ob_w WHERE {} AND ob_rule = {}) ob_w, {} \
         WHERE CASE WHEN ob_key ~* '{words}' THEN {name} !~ '[0-9]' AND {name} ~* {} END GROUP BY 1, 2) ob_stock",
        source.table.work(),
        has_fate("ob_w", &Fate::LOSING_FILES),
        source.rule.index,
        source.keys_in(&format!("ob_values[{}]", at + 1)),
        sql::literal(&pattern),
    )
}

/// No remaining row keeps the file, and it is in no container of the tenant's, nor in a folder that is called after it.
fn is_at_risk(decision: &Decision, source: &FileSource) -> Condition {
    let (reach, tenants) = (&decision.reach, decision.reach.plan.tenant_table());
    let goes = |table: &Table| sql::not(reach.is_not_listed(table, has_fate("ob_x", &Fate::LOSING_FILES)));
    let is_it = |key: &str, _| format!("{key} = ob_stock.ob_name").into();
    let names = [&reach.plan.tenant_key().name, reach.plan.policy.tenant.name.get_ref()];
    let [key, name] = names.map(|name| format!("{}::text COLLATE \"default\"", tenants.column(name)));
    let is_leaver = format!("FROM {} WHERE {key} = ob_stock.ob_tenant::text", tenants.scan());
    let is_outside = (!reach.plan.policy.tenant.containers.is_empty()).then(|| {
        format!(
            "NOT EXISTS (SELECT FROM ({}) ob_in WHERE store = {} AND starts_with(ob_stock.ob_name, prefix || '/'))",
            reach.plan.select_containers(&format!("SELECT {key} {is_leaver}")),
            sql::literal(source.store)
        )
    });
    sql::all![
        is_outside,
        format!("NOT EXISTS ({})", named_by_rows(reach.plan, Some(source.store), &goes, is_it)),
        format!("NOT EXISTS (SELECT {is_leaver} AND ARRAY[{key}, {name}] && string_to_array(ob_stock.ob_name, '/'))"),
    ]
}

fn suspicion(source: &FileSource) -> Suspicion {
    let entry = source.text.get_ref();
    let cause = format!(
        "would take along the file under {}, although it is named like a stock picture, which your code may need",
        quoted(entry)
    );
    let by_entry = source.is_plain().then(|| {
        let value = source.column.map_or_else(|| entry.clone(), sql_name);
        format!(", or write that entry with key = {}", quoted(&format!("nullif({value}, 'ITS KEY')")))
    });
    let mend = format!("to keep it, take it out of these rows{}", by_entry.unwrap_or_default());
    Suspicion::new(Code::StockFile, source.table, Some(entry), cause, mend)
}
