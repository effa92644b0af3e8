//! A control-plane client that rides out a change of the database's leader.

mod error;
mod read_only;
mod settings;
pub mod watch;
mod wire;

use std::{sync::Arc, time::Duration};

pub use error::ClientError;
use persevere_reqwest::{Call, HttpPolicy, SendWith};
use reqwest::{Method, StatusCode, Url};
pub use settings::Settings;
use tokio_util::sync::CancellationToken;
use watch::Watches;
use wire::Endpoint;
pub use wire::Resource;

const REASON_LIMIT: u32 = 16 << 10;
const BODY_LIMIT: u32 = 4 << 20;

/// Clones share one watch loop, which ends when one is closed or the last is dropped.
#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    policy: HttpPolicy,
    read_timeout: Duration,
    retry: bool,
    closed: CancellationToken,
    watches: Arc<Watches>,
}

impl Client {
    /// Spawns the watch loop, so it needs a runtime.
    pub fn new(agent: Url, settings: Settings) -> Result<Self, ClientError> {
        let (endpoint, closed) = (Endpoint::new(agent)?, CancellationToken::new());
        let watches = Arc::new(Watches::start(endpoint.clone(), &settings, closed.clone())?);
        let policy = HttpPolicy::new(settings.policy)
            .peek_when(|status| status == StatusCode::METHOD_NOT_ALLOWED, REASON_LIMIT)
            .classify(wire::classify);
        let read_timeout = settings.read_timeout;
        Ok(Self { endpoint, policy, read_timeout, retry: true, closed, watches })
    }

    /// The same client, for calls that make one attempt only.
    pub fn no_retry(&self) -> Self {
        Self { retry: false, ..self.clone() }
    }

    pub async fn get_or_create_topic(&self, name: &str) -> Result<Resource, ClientError> {
        wire::one(self.call(Method::PUT, "topics", ("name", name)).await?).await
    }

    /// Fails if the topic exists. As a POST, it is not repeated once it may have arrived.
    pub async fn create_topic(&self, name: &str) -> Result<Resource, ClientError> {
        wire::one(self.call(Method::POST, "topics", ("name", name)).await?).await
    }

    pub async fn search(&self, prefix: &str) -> Result<Vec<Resource>, ClientError> {
        wire::list(self.call(Method::GET, "topics", ("prefix", prefix)).await?).await
    }

    pub async fn delete_topic(&self, name: &str) -> Result<Vec<Resource>, ClientError> {
        self.delete("topics", name).await
    }

    pub async fn delete_template(&self, name: &str) -> Result<Vec<Resource>, ClientError> {
        self.delete("templates", name).await
    }

    /// Calls `callback` once: when the topic exists, or with the reason why it never will be told.
    pub fn watch(
        &self,
        topic: &str,
        callback: impl FnOnce(Result<Resource, ClientError>) + Send + 'static,
    ) -> Result<(), ClientError> {
        self.watches.add(topic, Box::new(callback))
    }

    /// Cuts every call and the watch short, and returns once the watch loop has ended.
    pub async fn close(&self) {
        self.closed.cancel();
        self.watches.ended().await;
    }

    async fn delete(&self, collection: &str, name: &str) -> Result<Vec<Resource>, ClientError> {
        // HTTP lets a DELETE be repeated, but the repeat would answer "not found".
        let call = self.call(Method::DELETE, collection, ("name", name)).idempotent(false);
        wire::list(call.await?).await
    }

    fn call(&self, method: Method, path: &str, argument: (&str, &str)) -> Call<'_> {
        let call = (self.endpoint.request(method, path, argument))
            .timeout(self.read_timeout)
            .send_with(&self.policy)
            .read_body(BODY_LIMIT)
            .cancel_on(self.closed.cancelled());
        if self.retry { call } else { call.no_retry() }
    }
}
