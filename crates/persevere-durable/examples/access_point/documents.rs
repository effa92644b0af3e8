//! The routes by which documents and confirmations come in. A real gateway would authenticate
//! these in its own protocol.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use persevere_durable::{Confirmation, Error, ErrorKind};

use crate::gateway::Gateway;
use crate::messages::{Incoming, Outgoing};

/// When a document reached the gateway, in milliseconds since 1970. A front server may set it.
pub const RECEIVED_AT: &str = "x-received-at";

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/outbound/{id}", put(send))
        .route("/inbound/{id}", put(receive))
        .route("/inbound/{id}/confirmation", post(confirm))
}

/// Notes the time before the body is read, because the sender has been waiting since then.
pub async fn stamp_reception(mut request: Request) -> Request {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    request.headers_mut().entry(RECEIVED_AT).or_insert((now.as_millis() as u64).into());
    request
}

fn received_at(headers: &HeaderMap) -> Result<Option<SystemTime>, ApiError> {
    let Some(value) = headers.get(RECEIVED_AT) else { return Ok(None) };
    let millis = value.to_str().ok().and_then(|text| text.parse().ok());
    let wrong = || ApiError(StatusCode::BAD_REQUEST, format!("{RECEIVED_AT} is not a number"));
    let since = Duration::from_millis(millis.ok_or_else(wrong)?);
    // A time to come would put the watchdog off.
    Ok(UNIX_EPOCH.checked_add(since).map(|time| time.min(SystemTime::now())))
}

pub struct ApiError(pub StatusCode, pub String);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// An id travels on in a header and in a URL, so it keeps to what is plain text in both.
fn checked(id: String) -> Result<String, ApiError> {
    if id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Ok(id);
    }
    Err(ApiError(StatusCode::BAD_REQUEST, "an id has only letters, digits, - and _".to_owned()))
}

async fn send(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    Json(outgoing): Json<Outgoing>,
) -> Result<StatusCode, ApiError> {
    gateway.outbound.job(&outgoing).id(checked(id)?).enqueue().await?;
    Ok(StatusCode::ACCEPTED)
}

async fn receive(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(incoming): Json<Incoming>,
) -> Result<StatusCode, ApiError> {
    let mut job = gateway.inbound.job(&incoming).id(checked(id)?);
    if let Some(time) = received_at(&headers)? {
        job = job.received_at(time);
    }
    // With no confirmation to wait for, the watchdog leaves the document alone.
    if !incoming.failures_only {
        job = job.needs_confirmation();
    }
    job.enqueue().await?;
    Ok(StatusCode::ACCEPTED)
}

async fn confirm(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    note: String,
) -> Result<StatusCode, ApiError> {
    Ok(match gateway.inbound.confirm(&id, &note).await? {
        Confirmation::Accepted | Confirmation::Repeated => StatusCode::NO_CONTENT,
        _ => StatusCode::CONFLICT,
    })
}
