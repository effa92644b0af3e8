//! Verify, then forward to the backend. The queue then awaits the backend's confirmation.

use std::sync::Arc;
use std::time::Duration;

use persevere::prelude::*;
use persevere_durable::{AttemptOutcome, Job, Setback};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::gateway::Gateway;
use crate::messages::{Incoming, Receipt};
use crate::transport::{exchange, guarded};

const REFUSED: &str = "the verifier refused the document";

#[derive(Serialize, Deserialize)]
enum Progress {
    Verified,
}

#[derive(Deserialize)]
struct Verdict {
    valid: bool,
}

pub async fn receive(gateway: Arc<Gateway>, mut job: Job<Incoming>) -> Result<(), Setback> {
    if job.progress::<Progress>()?.is_none() && !passed_in_an_earlier_run(&gateway, &job).await? {
        verify(&gateway, &job.payload).await?;
        job.save_progress(&Progress::Verified).await?;
    }
    let confirm_at = format!("{}/inbound/{}/confirmation", gateway.url, job.id());
    let confirm_at = (!job.payload.failures_only).then_some(confirm_at);
    let request = gateway.client.post(gateway.addresses.backend.clone());
    let request = request
        .header("Idempotency-Key", job.id())
        .json(&json!({ "document": job.payload.document, "confirm_at": confirm_at }));
    let breaker = gateway.breakers.get("backend");
    guarded(&breaker, gateway.config.call_timeout_ms, exchange::<Receipt>(request)).await?;
    Ok(())
}

/// A replay only forwards again, but never lets a document through that has not passed. It clears
/// the progress, so the history must tell: the verifier's only mark there is its refusal.
async fn passed_in_an_earlier_run(gateway: &Gateway, job: &Job<Incoming>) -> Result<bool, Setback> {
    use AttemptOutcome::{CircuitOpen, Done, Failed, Retry};
    if job.run() == 1 {
        return Ok(false);
    }
    let record = gateway.inbound.get(job.id()).await.map_err(Setback::defer)?;
    Ok(record.iter().flat_map(|record| &record.history).any(|attempt| {
        matches!(attempt.outcome, Done | Retry | Failed | CircuitOpen)
            && attempt.error.as_deref() != Some(REFUSED)
    }))
}

/// The document is not to blame for a verifier that is down, so that costs it no attempt.
async fn verify(gateway: &Gateway, incoming: &Incoming) -> Result<(), Setback> {
    let request = gateway.client.post(gateway.addresses.verifier.clone()).json(incoming);
    let limit = Duration::from_millis(gateway.config.call_timeout_ms);
    match exchange(request).timeout_total(limit).await {
        Ok(Verdict { valid: true }) => Ok(()),
        Ok(Verdict { valid: false }) => Err(Setback::fail(REFUSED)),
        Err(error) => {
            Err(Setback::defer(format_args!("the verifier is down: {}", Setback::from(error))))
        }
    }
}
