//! What outside services are told before and after a split.

use anyhow::{Context, Result, ensure};
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Handle;
use uuid::Uuid;

use super::item::{Address, Gate, Task, Waits};
use crate::app::App;
use crate::db::{self, query};
use crate::hooks::Endpoint;
use crate::plan::{Plan, is_person};
use crate::policy::{self, When};
use crate::seal::Seal;
use crate::sql;

const LONGEST_BODY_MIB: usize = 8;

/// One message, which has the same id at each try.
#[derive(Serialize, Deserialize)]
pub struct Hook {
    pub when: When,
    id: Uuid,
    /// `None` if its query failed when it was queued, and is to be run when it is sent.
    pub body: Option<String>,
}

impl Task for Hook {
    const NAME: &str = "hook";
    type Part = ();

    fn waits(&self) -> Waits {
        let gates: &[Gate] = match self.when {
            When::Before | When::Undone => &[],
            When::After => &[Gate::Split, Gate::Hold, Gate::Policy],
            When::Final => &[Gate::Final, Gate::Hold, Gate::Policy],
        };
        Waits { gates, ..Waits::default() }
    }
}

/// Takes each `after` and `final` hook's rows, so it must be called before any row changes.
pub fn queue_after_hooks(conn: &mut PgConnection, seal: &Seal, plan: &Plan, request: i64, tenant: &str) -> Result<()> {
    [When::After, When::Final].into_iter().try_for_each(|when| queue(conn, seal, plan, when, request, tenant))
}

/// Whatever an earlier try of the request left is kept as it is.
pub fn queue(conn: &mut PgConnection, seal: &Seal, plan: &Plan, when: When, request: i64, tenant: &str) -> Result<()> {
    // The tenant is leaving again. If it stays after all, this request sends its own `tenant.restored`.
    if when == When::After || when == When::Before && plan.policy.hooks.iter().any(|hook| hook.when == when) {
        let stale = "DELETE FROM offboard.outbox WHERE tenant_id = $1 AND data ->> 'when' = 'undone'";
        query(stale).text(tenant).execute(conn)?;
    }
    // The key has come back into use since an earlier request queued these, and they would pass for this one's.
    if when == When::After {
        let stale = "DELETE FROM offboard.outbox WHERE tenant_id = $1 AND request_id <> $2 AND data ->> 'when' IN ('after', 'final')";
        query(stale).text(tenant).int(request).execute(conn)?;
    }
    for hook in plan.policy.hooks.iter().filter(|hook| hook.when == when && !is_person(tenant)) {
        let name: &str = hook.name.get_ref();
        let note = "UPDATE offboard.decommission_requests SET before_hooks = array_append(before_hooks, $2) \
                    WHERE id = $1 AND array_position(before_hooks, $2) IS NULL";
        let queued = "SELECT FROM offboard.outbox WHERE request_id = $1 AND target = $2 AND data -> 'when' = $3";
        if when == When::Before && query(note).int(request).text(name).execute(conn)? == 0
            || query(queued).int(request).text(name).json(json!(when)).execute(conn)? > 0
        {
            continue;
        }
        let body = match conn.transaction(|conn| body(conn, plan, name, tenant)) {
            // The tenant stays, so its rows can be read later, and it need not stay disabled meanwhile.
            Err(error) if when == When::Undone && !db::is_transient(&error) => None,
            body => Some(body?),
        };
        Address::new(Some(request), tenant, name).queue_one(conn, seal, &Hook { when, id: Uuid::new_v4(), body })?;
    }
    Ok(())
}

/// What the hook of that name says of the tenant's rows as they are now.
pub fn body(conn: &mut PgConnection, plan: &Plan, name: &str, tenant: &str) -> Result<String> {
    let hook = plan.policy.hooks.iter().find(|hook| hook.name.get_ref() == name);
    let hook = hook.with_context(|| format!("the policy has no hook `{name}`; add it again, or dismiss this"))?;
    let event = match hook.when {
        When::Before => "tenant.leaving",
        When::After => "tenant.left",
        When::Final => "tenant.erased",
        When::Undone => "tenant.restored",
    };
    let staff = plan.staff_keys().unwrap_or_else(|| "SELECT '' WHERE false".to_owned());
    let successor = if plan.successor.is_some() { " 'successor', $3," } else { "" };
    let key_type = &plan.tenant_key().base_type;
    let select = format!(include_str!("hook_body.sql"), staff = staff, successor = successor, key_type = key_type);
    let select = query(select).texts(&[tenant.to_owned()]).text(event).json(json!(plan.successor));
    let body = define_rows(conn, plan, hook).and_then(|()| select.value::<String>(conn));
    let body = body.with_context(|| format!("in the query of hook `{name}`"))?;
    conn.batch_execute("DROP FUNCTION pg_temp.ob_hook_rows")?;
    ensure!(
        body.len() <= LONGEST_BODY_MIB << 20,
        "the message for hook `{name}` is over {LONGEST_BODY_MIB} MiB; make its query select less"
    );
    Ok(body)
}

/// As a function, the query gets `$1` in the key's own type, and being STABLE it cannot write.
fn define_rows(conn: &mut PgConnection, plan: &Plan, hook: &policy::Hook) -> Result<()> {
    let select = hook.query.as_ref().map_or("SELECT WHERE false", |text| text.get_ref().trim().trim_end_matches(';'));
    let body = format!("SELECT coalesce(json_agg(ob_row.*), '[]') FROM {} ob_row", sql::expression(select));
    Ok(conn.batch_execute(&format!(
        "CREATE FUNCTION pg_temp.ob_hook_rows({}) RETURNS json LANGUAGE sql STABLE AS {}",
        plan.tenant_key().base_type,
        sql::literal(&body)
    ))?)
}

impl Hook {
    pub fn deliver(&self, app: &App, name: &str, body: String) -> Result<()> {
        let hook = app.settings.hooks.get(name);
        let hook = hook.with_context(|| format!("the settings have no [hooks.{name}]; add it"))?;
        let endpoint = Endpoint::new(hook).with_context(|| format!("in [hooks.{name}]"))?;
        let id = format!("msg_{}", self.id.simple());
        let delivery = app.stop.run_until_cancelled(endpoint.deliver(&id, body));
        Handle::current().block_on(delivery).context("offboard is stopping")?
    }
}
