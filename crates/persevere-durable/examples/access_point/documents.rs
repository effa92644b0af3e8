//! The routes by which documents and confirmations come in. A real gateway would authenticate
//! these in its own protocol.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use persevere_durable::{Confirmation, Error, ErrorKind};

use crate::gateway::Gateway;
use crate::messages::{Incoming, Outgoing};

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/outbound/{id}", put(send))
        .route("/inbound/{id}", put(receive))
        .route("/inbound/{id}/confirmation", post(confirm))
}

pub struct ApiError(StatusCode, String);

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
    Json(incoming): Json<Incoming>,
) -> Result<StatusCode, ApiError> {
    gateway.inbound.job(&incoming).id(checked(id)?).needs_confirmation().enqueue().await?;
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
