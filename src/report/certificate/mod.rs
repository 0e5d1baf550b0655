//! What became of a departed tenant's data, as of today, for someone outside: no internal reason, account or constraint.

pub mod page;
pub mod signed;
mod wording;

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::verify;
use crate::app::App;
use crate::db::{self, query};
use crate::declined::refuse;
use crate::plan::Plan;
use crate::requests::{Request, State};
use crate::split::receipt::Counts;
use crate::tenants::departed::{self, Scope};
use crate::vault;

type Time = DateTime<Utc>;

#[derive(Serialize)]
pub struct Certificate {
    pub format: u32,
    pub request: i64,
    /// The database's time.
    pub issued_at: Time,
    pub issuer: Option<String>,
    /// As `ssh-keygen` names it.
    pub signing_key: String,
    pub tenant: Tenant,
    pub requested_at: Time,
    pub completed_at: Time,
    /// What the split did, by table.
    pub rows: BTreeMap<String, Counts>,
    /// What was deleted once nothing needed it any more.
    pub swept: BTreeMap<String, u64>,
    pub files: Files,
    /// The name of the tenant that received the rows that moved, if the issuer did not.
    pub successor: Option<String>,
    /// By the table of rows that stayed after all, how many of their followers had been deleted already.
    pub went_ahead: BTreeMap<String, u64>,
    /// When the copy for an undo went. Until then, `undo_until`.
    pub final_at: Option<Time>,
    pub undo_until: Option<Time>,
    pub export: Option<Export>,
    /// By table, the shared rows that have the tenant's key. `None` if they could not be counted.
    pub shared: Option<BTreeMap<String, u64>>,
    pub is_held: bool,
    pub backups_lapse_at: Option<Time>,
    #[serde(flatten)]
    pub today: Today,
}

#[derive(Serialize)]
pub struct Tenant {
    pub id: String,
    pub name: String,
    pub display_name: String,
    /// One customer, whose table and key the names then are.
    pub is_person: bool,
}

/// The receipt's, less what is internal.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    pub deleted: u64,
    pub swept: u64,
    pub retained: u64,
    pub blocked: u64,
    pub older_versions: u64,
    pub archived: u64,
    pub kept: u64,
    pub missing: u64,
    pub left_for_a_day: u64,
    pub containers_empty: Option<bool>,
    pub store_keeps_copies: Map<String, Value>,
    pub dismissed: Vec<Dismissed>,
}

#[derive(Serialize, Deserialize)]
pub struct Dismissed {
    pub task: String,
    pub target: String,
}

#[derive(Serialize, Deserialize)]
pub struct Export {
    pub store: String,
    pub bytes: u64,
    /// 0.1.0 took none.
    pub sha256: Option<String>,
    pub expires_at: Time,
}

/// What the records say now.
#[derive(Serialize, Deserialize)]
pub struct Today {
    pub kept: Vec<Kept>,
    /// The wiped rows that remain, by table.
    pub anonymised: BTreeMap<String, u64>,
    /// How many of those the application has written to again.
    pub written_since: u64,
    /// When each export that still exists expires.
    pub exports_kept_until: Vec<Time>,
    /// Whether files or messages of the tenant's are still in the outbox.
    pub has_work_left: bool,
    /// The key has been another tenant's too, or was seen in use again, so these may not all be this request's.
    pub is_key_reused: bool,
    /// It was done again after a backup had been restored.
    pub is_repeated: bool,
    pub purged: Since,
    pub restored: Since,
    pub deleted_since: DeletedSince,
    /// When the files' copies for an undo last left their store.
    pub copies_deleted_at: Option<Time>,
    pub confirmed: Vec<Confirmed>,
    /// The outside services whose order to erase is still in the outbox.
    pub unconfirmed: Vec<String>,
    pub search: Option<Search>,
}

/// Blocks of one table that are kept for the same reason.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub table: String,
    #[serde(skip_serializing)]
    rule: String,
    #[serde(skip_serializing)]
    needed: bool,
    #[serde(skip_serializing)]
    last_date: String,
    #[serde(default)]
    pub why: String,
    pub blocks: u64,
    pub rows: u64,
    pub first_expiry: Time,
    pub last_expiry: Time,
    pub is_held: bool,
    pub is_lapsed: bool,
    /// They are not purged while a split of theirs can be undone.
    pub awaits_undo: bool,
}

/// What the cleanup has deleted, which no receipt counts.
#[derive(Serialize, Deserialize)]
pub struct DeletedSince {
    pub files: u64,
    pub last_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Since {
    pub blocks: u64,
    pub last_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Confirmed {
    pub service: String,
    pub when: String,
    pub at: Time,
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub searched_at: Time,
    pub traces: u64,
    /// Those that the policy accepts, which `traces` leaves out.
    pub allowed: u64,
    /// How many tables and stores it could not read.
    pub unread: u64,
}

fn require_done(Request { id, state, .. }: &Request) -> Result<()> {
    if *state != State::Done {
        refuse!("request {id} is {state}, and only one that is done has a certificate");
    }
    Ok(())
}

/// Call it on one snapshot, once the key has been read.
pub fn read(conn: &mut PgConnection, app: &App, request: &Request) -> Result<Certificate> {
    require_done(request)?;
    let id = request.id;
    let (receipt, settings) = (request.read_receipt()?, &app.settings.certificate);
    let mut today: Today = query(include_str!("today.sql")).int(id).rows(conn)?.remove(0);
    let plan = vault::draft_plan(conn, app)?;
    for kept in &mut today.kept {
        kept.why = why(conn, plan.as_ref(), kept)?;
    }
    let completed_at = request.finished_at.unwrap_or(request.created_at);
    let lapse = |backups| completed_at.checked_add_signed(chrono::TimeDelta::from_std(backups).ok()?);
    Ok(Certificate {
        format: 1,
        request: id,
        issued_at: query("SELECT now()").value(conn)?,
        issuer: settings.issuer.clone(),
        signing_key: app.seal()?.signer_fingerprint(),
        tenant: Tenant {
            id: request.tenant().to_owned(),
            name: request.tenant_name.clone(),
            display_name: request.display_name.clone(),
            is_person: request.person().is_some(),
        },
        requested_at: request.created_at,
        completed_at,
        rows: receipt.tables.into_iter().filter(|(_, counts)| *counts != Counts::default()).collect(),
        swept: receipt.swept,
        successor: receipt.successor.map(|successor| successor.name),
        went_ahead: receipt.went_ahead,
        export: receipt.files.get("export").map(Export::deserialize).transpose()?,
        files: Files::deserialize(Value::Object(receipt.files))?,
        final_at: request.final_at,
        undo_until: request.undo_until,
        shared: shared(conn, plan.as_ref(), request),
        is_held: departed::is_held(conn, request.tenant())?,
        backups_lapse_at: settings.backups.and_then(lapse),
        today,
    })
}

/// A policy or a grant that needs mending does not keep the certificate back.
fn shared(conn: &mut PgConnection, plan: Option<&Plan>, request: &Request) -> Option<BTreeMap<String, u64>> {
    let mut tables = BTreeMap::new();
    if request.person().is_none() {
        let (plan, scope) = (plan?, Scope::only(request.tenant()));
        let found = db::rehearse(conn, |conn| verify::shared(conn, plan, &scope)).ok()?;
        found.into_iter().filter(|it| it.count > 0).for_each(|it| *tables.entry(it.place).or_default() += it.count);
    }
    Some(tables)
}

fn why(conn: &mut PgConnection, plan: Option<&Plan>, kept: &Kept) -> Result<String> {
    let rules = plan.and_then(|plan| plan.table(&kept.table)).into_iter().flat_map(|table| &table.rules);
    let rule = rules.into_iter().find(|rule| rule.filter_text() == kept.rule).map(|rule| &rule.spec);
    // A `retain` that has been shortened since does not explain their dates.
    let mut explains = |retain: String| {
        let reaches = query("SELECT offboard.expiry($1::timestamptz, $2::interval, $3::boolean) >= $4::timestamptz");
        let year_end = rule.is_some_and(|rule| rule.from_year_end).to_string();
        let terms = [&kept.last_date, &retain, &year_end, &kept.last_expiry.to_rfc3339()];
        terms.into_iter().fold(reaches, |reaches, term| reaches.text(term.as_str())).value(conn)
    };
    Ok(match (rule.and_then(|rule| rule.reason.as_ref()), rule.and_then(|rule| rule.retain)) {
        _ if kept.needed => "other kept records refer to them".to_owned(),
        (Some(reason), _) => reason.get_ref().clone(),
        (None, Some(retain)) if explains(retain.to_string())? => format!("a retention period of {}", retain.in_words()),
        (None, _) => "a retention period".to_owned(),
    })
}
