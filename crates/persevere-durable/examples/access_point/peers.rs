//! Stand-ins for the services around the gateway, each on a loopback port of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::config::Addresses;
use crate::error::Result;
use crate::transport;

#[derive(Debug, Clone, Copy, Default)]
pub enum Health {
    #[default]
    Up,
    Answers(u16),
    #[cfg(test)]
    Babbles,
    #[cfg(test)]
    Hangs,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub key: Option<String>,
    pub body: Value,
}

#[derive(Default)]
pub struct Mind {
    pub health: Health,
    pub calls: Vec<Call>,
    /// A directory's receivers and their endpoints.
    pub listings: HashMap<String, String>,
}

#[derive(Clone, Copy)]
pub enum Role {
    Directory,
    Verifier,
    Backend,
    /// Takes whatever comes, and gives a receipt.
    Mailbox,
}

#[derive(Clone)]
pub struct Peer {
    pub url: Url,
    role: Role,
    mind: Arc<Mutex<Mind>>,
}

impl Peer {
    pub async fn start(role: Role) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?).parse()?;
        let peer = Self { url, role, mind: Arc::default() };
        let served = peer.clone();
        let routes = Router::new().fallback(|uri, headers, body| served.serve(uri, headers, body));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(peer)
    }

    pub fn mind(&self) -> MutexGuard<'_, Mind> {
        self.mind.lock().expect("no peer panics")
    }

    pub fn list(&self, receiver: &str, endpoint: &Url) {
        self.mind().listings.insert(receiver.to_owned(), endpoint.to_string());
    }

    async fn serve(self, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
        let key =
            headers.get("Idempotency-Key").and_then(|key| key.to_str().ok()).map(str::to_owned);
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        self.mind().calls.push(Call { key, body: body.clone() });
        let health = self.mind().health;
        match health {
            Health::Up => match self.reply(&uri, &body).await {
                Some(reply) => Json(reply).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            },
            Health::Answers(status) => {
                StatusCode::from_u16(status).unwrap_or_default().into_response()
            }
            #[cfg(test)]
            Health::Babbles => "<html>".into_response(),
            #[cfg(test)]
            Health::Hangs => std::future::pending().await,
        }
    }

    async fn reply(&self, uri: &Uri, body: &Value) -> Option<Value> {
        let document = body["document"].as_str().unwrap_or_default();
        match self.role {
            Role::Directory => {
                let url = self.url.join(&uri.to_string()).ok()?;
                let (_, receiver) = url.query_pairs().next()?;
                return Some(json!({ "endpoint": self.mind().listings.get(&*receiver)? }));
            }
            Role::Verifier => return Some(json!({ "valid": !document.contains("forged") })),
            // It books invoices on the spot, and never gets round to anything else.
            Role::Backend if document.contains("invoice") && body["confirm_at"].is_string() => {
                let confirmation = transport::client().ok()?.post(body["confirm_at"].as_str()?);
                confirmation.body("booked").send().await.ok()?;
            }
            Role::Backend | Role::Mailbox => {}
        }
        Some(json!({ "receipt": "received" }))
    }
}

pub struct Peers {
    pub directory: Peer,
    pub endpoint: Peer,
    pub verifier: Peer,
    pub backend: Peer,
    pub answers: Peer,
}

impl Peers {
    /// The network "trade" has the receivers "acme" and "bolt", which share one endpoint.
    pub async fn start() -> Result<Self> {
        let peers = Self {
            directory: Peer::start(Role::Directory).await?,
            endpoint: Peer::start(Role::Mailbox).await?,
            verifier: Peer::start(Role::Verifier).await?,
            backend: Peer::start(Role::Backend).await?,
            answers: Peer::start(Role::Mailbox).await?,
        };
        for receiver in ["acme", "bolt"] {
            peers.directory.list(receiver, &peers.endpoint.url);
        }
        Ok(peers)
    }

    pub fn addresses(&self) -> Addresses {
        Addresses {
            directories: [("trade".to_owned(), self.directory.url.clone())].into(),
            verifier: self.verifier.url.clone(),
            backend: self.backend.url.clone(),
            answers: self.answers.url.clone(),
        }
    }

    /// The final answers that have come for a document.
    pub fn answers_for(&self, id: &str) -> Vec<String> {
        let mind = self.answers.mind();
        let answers = mind.calls.iter().filter(|call| call.body["id"] == id);
        answers.filter_map(|call| call.body["answer"].as_str().map(str::to_owned)).collect()
    }
}
