//! Every answer that is not a success: `{error, hint}`.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::db;
use crate::declined::{Absent, Refused};
use crate::diagnostic::Misfit;
use crate::ledger::{Standstill, Unconfirmed};
use crate::requests::verification::Rejection;
use crate::split::rehearsal::TooLarge;
use crate::tenants::person;
use crate::tenants::successor::Unfit;

#[derive(Debug, Clone, Serialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    pub error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Refusal {
        Refusal { status, error: error.into(), hint: None }
    }

    pub fn hint(self, hint: &'static str) -> Refusal {
        Refusal { hint: Some(hint), ..self }
    }

    pub fn no_tenant(id: &str) -> Refusal {
        Refusal::new(StatusCode::NOT_FOUND, format!("Tenant not found with ID '{id}'"))
    }

    pub fn refused(status: StatusCode, why: impl Display) -> Refusal {
        Refusal::new(status, format!("Refused: {why}"))
    }

    pub fn unavailable() -> Refusal {
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The database cannot be read")
            .hint("Try again later; the daemon's log has the cause")
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Refusal {
        let why = db::describe(&error);
        if let Some(status) = declined_with(&error) {
            return Refusal::refused(status, why);
        }
        tracing::warn!(error = why, "cannot answer over HTTP");
        if error.is::<Unconfirmed>() {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why).hint("Do not repeat the call")
        } else if db::is_transient(&error) || error.is::<Misfit>() || error.is::<Standstill>() {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why).hint("Try again later")
        } else {
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, why)
        }
    }
}

/// `None` for a fault.
fn declined_with(error: &anyhow::Error) -> Option<StatusCode> {
    let is_refused = error.is::<Refused>() || error.is::<Rejection>() || error.is::<Unfit>() || error.is::<TooLarge>();
    match error.downcast_ref() {
        Some(refusal) => Some(status_about_person(refusal)),
        None if error.is::<Absent>() => Some(StatusCode::NOT_FOUND),
        None => is_refused.then_some(StatusCode::CONFLICT),
    }
}

pub fn status_about_person(refusal: &person::Refusal) -> StatusCode {
    use person::Refusal::{Differs, Erased, NoColumn, NoCustomers, Unknown};
    match refusal {
        Unknown(_) | Erased => StatusCode::NOT_FOUND,
        NoCustomers | NoColumn(_) | Differs(_) => StatusCode::BAD_REQUEST,
        _ => StatusCode::CONFLICT,
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}

impl From<PathRejection> for Refusal {
    fn from(rejection: PathRejection) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]);
        (self.status, challenge, Json(self)).into_response()
    }
}
