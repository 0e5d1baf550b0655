//! API keys, approved edits, tenants that were switched or declared live, restores and purges.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use diesel::Connection;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::Pass;
use super::later::{self, Step};
use crate::db::query;
use crate::keys;
use crate::ledger::missed::Missed;
use crate::tenants::{approval, changed};

const ADD_KEY: &str = "INSERT INTO offboard.api_keys SELECT * FROM jsonb_populate_record(NULL::offboard.api_keys, $1) ON CONFLICT DO NOTHING";

pub(super) fn replay(pass: &mut Pass, missed: &Missed) -> Result<()> {
    let (mut edits, mut switches, mut has_purged) = (Vec::<String>::new(), IndexMap::<&str, Step>::new(), false);
    // By the tenant that received the block.
    let mut restores: HashMap<String, Vec<(usize, Step)>> = HashMap::new();
    let identity = |about: &Value| (text(&about["tenant_id"]), text(&about["created_at"]));
    let undoings = missed.entries().filter(|entry| entry.recorded.action == "request.undoing");
    let undone: HashSet<_> = undoings.map(|entry| identity(&entry.about)).collect();
    for (place, entry) in missed.entries().enumerate() {
        let (subject, detail) = (&entry.recorded.subject, entry.recorded.detail.as_ref().unwrap_or(&Value::Null));
        let name = subject.split_once(' ').map_or("", |(_, name)| name);
        let effect = match &*entry.recorded.action {
            "key.created" if entry.about.is_object() => {
                (query(ADD_KEY).json(entry.about.clone()).execute(pass.conn)? > 0).then_some("Add")
            }
            "key.revoked" => keys::revoke(pass.conn, name, pass.actor).ok().map(|_| "Revoke"),
            "tenant.live_again" => {
                changed::declare_tenant_live(pass.conn, pass.plan, name, pass.actor, None)?.map(|_| "Declare live")
            }
            // It is refused where the backup is from before the account changed.
            "account.live_again" => name.split_once(' ').and_then(|account| {
                let (plan, actor) = (pass.plan, pass.actor);
                let declared =
                    pass.conn.transaction(|conn| changed::declare_account_live(conn, plan, account, actor, None));
                declared.ok().map(|()| "Declare live")
            }),
            action => {
                match action {
                    "policy.approved" => edits.extend(Vec::deserialize(&detail["edits"]).unwrap_or_default()),
                    "tenant.disabled" | "tenant.enabled" => {
                        let (tenant, is_disabled) = (name.to_owned(), action == "tenant.disabled");
                        let was_called = detail["name"].as_str().map(str::to_owned);
                        switches.insert(name, Step::Switch { tenant, name: was_called, is_disabled });
                    }
                    "blocks.purged" => has_purged = true,
                    "block.restored" => {
                        let (was, at) = (Deserialize::deserialize(detail)?, entry.recorded.at);
                        let step = Step::Restore { block: subject.clone(), was, is_blocked_again: false, at };
                        restores.entry(text(&detail["to"])).or_default().push((place, step));
                    }
                    "request.done" if !undone.contains(&identity(&entry.about)) => {
                        for (_, step) in restores.get_mut(&text(&entry.about["tenant_key"])).into_iter().flatten() {
                            if let Step::Restore { is_blocked_again, .. } = step {
                                *is_blocked_again = true;
                            }
                        }
                    }
                    _ => {}
                }
                None
            }
        };
        pass.effects.extend(effect.map(|verb| format!("{verb} {subject} again.")));
    }

    let risky = approval::risky_edits(pass.conn, &pass.plan.policy)?;
    if !risky.is_empty() && risky.iter().all(|edit| edits.contains(edit)) {
        approval::approve(pass.conn, &pass.plan.policy, &edits, pass.actor)?;
        pass.effects.push("Approve the policy's edits again.".to_owned());
    }
    let restores = restores.into_values().flatten().sorted_by_key(|(place, _)| *place);
    for step in switches.into_values().chain(restores.map(|(_, step)| step)).chain(has_purged.then_some(Step::Purge)) {
        later::add(pass.conn, &step)?;
        pass.effects.push(format!("{step} again."));
    }
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
