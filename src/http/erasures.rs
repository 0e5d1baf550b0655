//! `POST /api/erasures`, which only queues a person's erasure.

use axum::extract;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;

use super::auth::Writer;
use super::body::{self, Body};
use super::refusal::{Refusal, status_about_person};
use super::{Server, requests};
use crate::keys::Power;
use crate::requests::erasure::{self, NewErasure};
use crate::requests::verification::Rejection;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Erasure {
    table: String,
    #[serde(deserialize_with = "body::id")]
    key: String,
    confirm_column: String,
    confirm_value: String,
    #[serde(default, deserialize_with = "body::reason")]
    reason: Option<String>,
}

pub async fn create(
    writer: Writer,
    extract::State(Server { app, nudge, .. }): extract::State<Server>,
    Body(Erasure { table, key, confirm_column, confirm_value, reason }): Body<Erasure>,
) -> Result<Response, Refusal> {
    let api_key = writer.may(Power::Erase)?;
    if [&table, &key, &confirm_column, &confirm_value].iter().any(|text| text.contains('\0')) {
        return Err(Refusal::refused(StatusCode::BAD_REQUEST, "no text may have a NUL character"));
    }
    let confirm = (confirm_column, confirm_value);
    let new = NewErasure { table, key, confirm, reason, requested_by: None, api_key: Some(api_key.name) };
    new.check_lengths().map_err(|why| Refusal::refused(StatusCode::BAD_REQUEST, why))?;
    let plan = app.plan().await?;
    let submitted = app.db.transaction(move |conn| erasure::submit(conn, &plan, &new)).await?;
    let request = submitted.map_err(|rejection| Refusal::refused(status_of(&rejection), rejection))?;
    nudge.notify_one();
    Ok(requests::unconfirmed(&app, &request).await.unwrap_or_else(|| requests::accepted(&request)))
}

fn status_of(rejection: &Rejection) -> StatusCode {
    match rejection {
        Rejection::Person(refusal) => status_about_person(refusal),
        _ => StatusCode::CONFLICT,
    }
}
