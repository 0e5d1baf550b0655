//! `DELETE /api/tenant`, which only queues a request and watches it, and `GET` of a request.

use std::time::Duration;

use axum::Json;
use axum::extract;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use super::auth::{Reader, Writer};
use super::body::{self, Body, Number};
use super::refusal::Refusal;
use crate::app::App;
use crate::keys::Power;
use crate::requests::verification::{Field, Rejection};
use crate::requests::{NewRequest, Request, State, intake};
use crate::tenants::successor::Unfit;
use crate::{files, ledger, requests};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// An unknown field is refused: a caller who sends `dryRun` must not lose a tenant.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Deletion {
    #[serde(deserialize_with = "body::id")]
    tenant_id: String,
    name: String,
    display_name: String,
    #[serde(default, deserialize_with = "body::reason")]
    reason: Option<String>,
    #[serde(default, deserialize_with = "body::optional_id")]
    successor_id: Option<String>,
    successor_name: Option<String>,
}

pub async fn create(
    writer: Writer,
    extract::State(Server { app, nudge, .. }): extract::State<Server>,
    Body(deletion): Body<Deletion>,
) -> Result<Response, Refusal> {
    let new = NewRequest {
        tenant_id: deletion.tenant_id.clone(),
        tenant_name: deletion.name.clone(),
        display_name: deletion.display_name.clone(),
        reason: deletion.reason.clone(),
        successor_id: deletion.successor_id.clone(),
        successor_name: deletion.successor_name.clone(),
        api_key: Some(writer.may(Power::Request)?.name),
        ..NewRequest::default()
    };
    intake::check_lengths(&new).map_err(|why| Refusal::refused(StatusCode::BAD_REQUEST, why))?;
    let plan = app.plan().await?;
    let submit = move |conn: &mut diesel::PgConnection| match intake::submit(conn, &plan, &new)? {
        Ok(id) => requests::get(conn, id).map(Ok),
        Err(rejection) => Ok(Err(rejection)),
    };
    let mut request = app.db.transaction(submit).await?.map_err(|rejection| refuse(rejection, &deletion))?;
    nudge.notify_one();
    let _ = tokio::time::timeout(LONGEST_WAIT, app.stop.run_until_cancelled(watch(&app, &mut request))).await;

    if let Some(answer) = unconfirmed(&app, &request).await {
        return Ok(answer);
    } else if request.state.is_open() {
        return Ok(accepted(&request));
    } else if request.state != State::Done {
        // Not a 5xx, which clients repeat by themselves: each repeat would be a new request.
        let refusal = Refusal::new(StatusCode::CONFLICT, message(&request)).hint("Mend the cause, and then call again");
        return Ok((location(&request), refusal).into_response());
    }
    let mut deleted = json!({
        "message": format!("Tenant '{}' deleted successfully", request.display_name),
        "tenantName": request.tenant_name,
        "tenantDisplayName": request.display_name,
        "storageContainerDeleted": request.receipt.as_ref().is_some_and(files::containers_are_gone),
        "requestId": request.id,
    });
    // Left out rather than null, so that with no undo window the answer has only the usual fields.
    if let Some(until) = request.undo_until {
        deleted["undoUntil"] = json!(until);
    }
    Ok(Json(deleted).into_response())
}

pub async fn show(
    _: Reader,
    extract::State(Server { app, .. }): extract::State<Server>,
    Number(number): Number,
) -> Result<Json<Value>, Refusal> {
    let request = app.db.transaction(move |conn| requests::find(conn, number)).await?;
    let unknown = || Refusal::new(StatusCode::NOT_FOUND, format!("Request not found with ID '{number}'"));
    let mut request = request.ok_or_else(unknown)?;
    files::archives::name_in(&app, number, request.receipt.as_mut()).await?;
    Ok(Json(describe(&request)))
}

/// The answer for a request that goes on after the call.
pub fn accepted(request: &Request) -> Response {
    (StatusCode::ACCEPTED, location(request), Json(describe(request))).into_response()
}

/// The answer if the ledger cannot be brought up to date. The request is queued all the same.
pub async fn unconfirmed(app: &App, request: &Request) -> Option<Response> {
    let error = app.off_thread(ledger::confirm).await.err()?;
    Some((location(request), Refusal::from(error)).into_response())
}

fn location(request: &Request) -> [(HeaderName, String); 1] {
    [(header::LOCATION, format!("/api/requests/{}", request.id))]
}

/// Keeps `request` up to date for as long as it may end soon.
async fn watch(app: &App, request: &mut Request) {
    let (id, has_long_grace) = (request.id, app.settings.worker.grace >= LONGEST_WAIT);
    // A pending request with an error waits for a person: the brake, a legal hold or the policy.
    let is_parked = |request: &Request| request.state == State::Pending && (has_long_grace || request.error.is_some());
    while request.state.is_open() && !is_parked(request) {
        tokio::time::sleep(LOOK_EVERY).await;
        // The request is queued whatever happens here, and the caller must hear that.
        if let Ok(latest) = app.db.transaction(move |conn| requests::get(conn, id)).await {
            *request = latest;
        }
    }
}

fn refuse(rejection: Rejection, deletion: &Deletion) -> Refusal {
    match rejection {
        Rejection::Malformed(_) | Rejection::Unknown | Rejection::Left => Refusal::no_tenant(&deletion.tenant_id),
        Rejection::Differs { field, expected } => {
            let (words, field, given) = match field {
                Field::TenantName => ("name", "name", &deletion.name),
                Field::DisplayName => ("display name", "displayName", &deletion.display_name),
            };
            let error = format!("Tenant {words} mismatch: {field} was given as '{given}', expected '{expected}'");
            Refusal::new(StatusCode::BAD_REQUEST, error)
                .hint("All three identifiers (tenantId, name, displayName) must match exactly")
        }
        Rejection::OtherForm(_)
        | Rejection::Successor(Unfit::Incomplete | Unfit::Unknown | Unfit::Differs | Unfit::Itself) => {
            Refusal::refused(StatusCode::BAD_REQUEST, rejection)
        }
        Rejection::System
        | Rejection::Protected
        | Rejection::Leaving(_)
        | Rejection::Successor(_)
        | Rejection::Person(_) => Refusal::refused(StatusCode::CONFLICT, rejection),
    }
}

fn message(request: &Request) -> String {
    let outcome = match request.state {
        State::Done => "is deleted",
        State::Undoing => "is being restored",
        State::Undone => "is restored",
        state if state.is_open() => "is not deleted yet",
        _ => "was not deleted",
    };
    let subject =
        request.person().map_or_else(|| format!("Tenant '{}'", request.display_name), |_| "The person".to_owned());
    format!("{subject} {outcome}. Request {}: {}", request.id, request.progress())
}

pub fn describe(request: &Request) -> Value {
    json!({
        "message": message(request),
        "requestId": request.id,
        "tenantId": request.tenant_id,
        "tenantName": request.tenant_name,
        "tenantDisplayName": request.display_name,
        "successorId": request.successor_id,
        "successorName": request.successor_name,
        "state": request.state,
        "error": request.error,
        "reason": request.reason,
        "requestedBy": request.requested_by,
        "apiKey": request.api_key,
        "createdAt": request.created_at,
        "notBefore": request.not_before,
        "suspendedAt": request.suspended_at,
        "startedAt": request.started_at,
        "splitAt": request.split_at,
        "finishedAt": request.finished_at,
        "undoUntil": request.undo_until,
        "receipt": request.receipt,
    })
}
