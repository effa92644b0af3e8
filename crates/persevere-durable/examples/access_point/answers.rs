//! The queues' hooks, which give whoever handed a document in its final answer.

use std::sync::Arc;
use std::time::Duration;

use persevere::prelude::*;
use persevere_durable::{Finished, Status};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::Result;
use crate::gateway::Gateway;
use crate::messages::{Incoming, Outgoing};
use crate::transport;

pub async fn outbound(gateway: Arc<Gateway>, finished: Finished<Outgoing>) -> Result<()> {
    let code = if finished.status == Status::Done { "delivered" } else { "refused" };
    send(&gateway, code, finished).await
}

/// Only the first run that ends answers. That need not be run 1, which a replay can overtake.
pub async fn inbound(gateway: Arc<Gateway>, finished: Finished<Incoming>) -> Result<()> {
    let runs = &gateway.answering_runs;
    runs.job(&finished.run).id(&finished.id).enqueue().await?;
    if runs.get(&finished.id).await?.and_then(|first| first.payload) != Some(finished.run) {
        return Ok(());
    }
    let code = match finished.status {
        // It asked for no confirmation, and wants to hear only of a failure.
        Status::Done => return Ok(()),
        Status::Confirmed => "accepted",
        // The watchdog's fallback: the backend has the document, but has said nothing.
        Status::Unconfirmed => &gateway.config.fallback_code,
        _ => "refused",
    };
    send(&gateway, code, finished).await
}

async fn send<T>(gateway: &Gateway, code: &str, finished: Finished<T>) -> Result<()> {
    let answer = json!({ "id": finished.id, "answer": code, "detail": finished.message });
    let request = gateway.client.post(gateway.addresses.answers.clone()).json(&answer);
    let limit = Duration::from_millis(gateway.config.call_timeout_ms);
    transport::exchange::<IgnoredAny>(request).timeout_total(limit).await?;
    Ok(())
}
