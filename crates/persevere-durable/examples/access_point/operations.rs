//! The operator's routes. Each needs the `X-Token` header.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::config::Config;
use crate::documents::ApiError;
use crate::error::Result;
use crate::gateway::Gateway;

#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    pub fn new(secret: &str) -> Result<Self> {
        // HTTP strips the spaces around a header's value, so they could never match.
        match secret.trim() {
            "" => Err("the token is empty".into()),
            secret => Ok(Self(secret.into())),
        }
    }
}

pub fn routes(token: Token) -> Router<Arc<Gateway>> {
    Router::new()
        .route("/ops/breakers", get(list_breakers))
        .route("/ops/breakers/{key}/reset", post(reset_breaker))
        .route("/ops/jobs/{queue}/{id}/replay", post(replay))
        .route_layer(from_fn_with_state(token, require_token))
}

async fn require_token(State(token): State<Token>, request: Request, next: Next) -> Response {
    let given = request.headers().get("X-Token").map_or(&[][..], |value| value.as_bytes());
    // In constant time, so that the time of a refusal does not tell how much of a guess was right.
    if bool::from(given.ct_eq(token.0.as_bytes())) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn list_breakers(State(gateway): State<Arc<Gateway>>) -> Json<Vec<Value>> {
    let mut breakers = gateway.breakers.list();
    breakers.sort_by(|(one, _), (other, _)| one.cmp(other));
    let describe = breakers.iter().map(|(key, breaker)| {
        let open_since = breaker.open_since().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        json!({
            "key": key,
            "state": breaker.state().to_string(),
            "open_since_unix_ms": open_since.map(|since| since.as_millis()),
            "remaining_secs": breaker.retry_after().as_secs_f64(),
            "failures": breaker.failures(),
            "last_failure": breaker.last_failure(),
        })
    });
    Json(describe.collect())
}

/// The breaker starts anew, and all take the settings that the configuration file has now.
async fn reset_breaker(
    State(gateway): State<Arc<Gateway>>,
    Path(key): Path<String>,
) -> Result<StatusCode, ApiError> {
    if let Some(path) = &gateway.config.path {
        let unreadable = |error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}"));
        gateway.breakers.set_settings(Config::read(path).map_err(unreadable)?.breaker);
    }
    Ok(if gateway.breakers.reset(&key) { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

async fn replay(
    State(gateway): State<Arc<Gateway>>,
    Path((queue, id)): Path<(String, String)>,
) -> Result<StatusCode, ApiError> {
    match &*queue {
        "outbound" => gateway.outbound.replay(&id).await?,
        "inbound" => gateway.inbound.replay(&id).await?,
        _ => return Ok(StatusCode::NOT_FOUND),
    }
    Ok(StatusCode::ACCEPTED)
}
