//! Look the receiver up in its network's directory, then send.

use std::sync::Arc;

use persevere_durable::{Job, Setback};
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use crate::gateway::Gateway;
use crate::messages::{Outgoing, Receipt};
use crate::transport::{CallError, exchange, guarded};

#[derive(Deserialize)]
struct Listing {
    endpoint: String,
}

pub async fn send(gateway: Arc<Gateway>, job: Job<Outgoing>) -> Result<(), Setback> {
    let endpoint = look_up(&gateway, &job.payload).await?;
    // Thousands of receivers may share an endpoint, and it is the endpoint that goes down.
    let breaker = gateway.breakers.get(&format!("endpoint {endpoint}"));
    let request = gateway.client.post(endpoint).header("Idempotency-Key", job.id());
    let request = request.header("X-Attempt", job.attempt_id()).json(&job.payload);
    guarded(&breaker, gateway.config.call_timeout_ms, exchange::<Receipt>(request)).await?;
    Ok(())
}

async fn look_up(gateway: &Gateway, outgoing: &Outgoing) -> Result<Url, Setback> {
    let Outgoing { network, receiver, .. } = outgoing;
    let Some(mut url) = gateway.addresses.directories.get(network).cloned() else {
        return Err(Setback::fail(format_args!("there is no network {network:?}")));
    };
    let breaker = gateway.breakers.get(&format!("directory {}", url.authority()));
    url.query_pairs_mut().append_pair("receiver", receiver);
    let lookup = async {
        let listing = match exchange::<Listing>(gateway.client.get(url)).await {
            Err(CallError::Status(StatusCode::NOT_FOUND)) => return Err(CallError::NotRegistered),
            other => other?,
        };
        Url::parse(&listing.endpoint).map_err(|error| CallError::Unreadable(error.to_string()))
    };
    guarded(&breaker, gateway.config.lookup_timeout_ms, lookup).await
}
