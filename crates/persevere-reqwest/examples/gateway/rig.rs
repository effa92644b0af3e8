//! The gateway and its three providers on loopback, and callers for them.

use std::sync::Arc;

use axum::BoxError;
use futures_util::future::join_all;
use reqwest::{Client, Response, StatusCode};
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};

use crate::gateway::Gateway;
use crate::provider::{Mood, Provider, TOKENS, answer_to};

pub type Result<T> = std::result::Result<T, BoxError>;

pub const SETTINGS: &str = include_str!("settings.toml");

pub struct Rig {
    pub gateway: Arc<Gateway>,
    providers: [Provider; 3],
    client: Client,
    url: String,
    stop: Option<oneshot::Sender<()>>,
    pub server: JoinHandle<std::io::Result<()>>,
}

/// What became of a crowd of requests.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    /// Answers with every token, once and in order.
    pub whole: u32,
    pub over_quota: u32,
    pub failed: u32,
}

/// A request whose status has come, and so its first token.
pub struct Begun {
    prompt: String,
    response: reqwest::Result<Response>,
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let providers =
            [Provider::start().await?, Provider::start().await?, Provider::start().await?];
        let named = ["alpha", "beta", "gamma"].into_iter().zip(providers.iter().map(|it| &*it.url));
        let client = Client::builder().no_proxy().build()?;
        let gateway = Gateway::new(client.clone(), &Vec::from_iter(named), SETTINGS)?;

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, gateway.clone().routes())
            .with_graceful_shutdown(async { drop(stopped.await) });
        let server = tokio::spawn(server.into_future());
        Ok(Self { gateway, providers, client, url, stop: Some(stop), server })
    }

    pub fn set_moods(&self, moods: [Mood; 3]) {
        self.providers.iter().zip(moods).for_each(|(provider, mood)| provider.set_mood(mood));
    }

    /// The requests that each provider has had since this was last asked.
    pub fn take_requests(&self) -> [u32; 3] {
        self.providers.each_ref().map(Provider::take_requests)
    }

    /// The gateway takes no new connection, and ends once its running answers have.
    pub fn drain(&mut self) {
        self.stop = None;
    }

    pub async fn ask(
        &self,
        tenant: &str,
        max_tokens: u32,
        prompt: &str,
    ) -> reqwest::Result<Response> {
        let url = format!("{}/{tenant}/complete/{max_tokens}", self.url);
        self.client.post(url).body(prompt.to_owned()).send().await
    }

    /// Sends requests side by side. Each allows twice the tokens that its answer will have.
    pub async fn begin(&self, tenant: &str, requests: u32) -> Vec<Begun> {
        let begin = async |number| {
            let prompt = format!("{tenant}{number}");
            Begun { response: self.ask(tenant, 2 * TOKENS, &prompt).await, prompt }
        };
        join_all((0..requests).map(begin)).await
    }

    pub async fn load(&self, tenant: &str, requests: u32) -> Tally {
        finish(self.begin(tenant, requests).await).await
    }
}

pub async fn finish(requests: Vec<Begun>) -> Tally {
    let mut tally = Tally::default();
    for Begun { prompt, response } in requests {
        match response {
            Ok(it) if it.status() == StatusCode::TOO_MANY_REQUESTS => tally.over_quota += 1,
            Ok(it) => match it.text().await {
                Ok(text) if text == answer_to(&prompt) => tally.whole += 1,
                _ => tally.failed += 1,
            },
            Err(_) => tally.failed += 1,
        }
    }
    tally
}
