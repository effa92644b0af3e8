//! The queues' payloads, and the reply to a delivery.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Incoming {
    pub document: String,
    /// Its sender wants an answer only if it is refused.
    #[serde(default)]
    pub failures_only: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub network: String,
    pub receiver: String,
    pub document: String,
}

/// What an endpoint or the backend answers when it has taken a document.
#[derive(Deserialize)]
pub struct Receipt {
    #[serde(rename = "receipt")]
    _receipt: String,
}
