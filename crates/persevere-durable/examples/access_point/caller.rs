//! Talks to a gateway from outside, as its users and its operator would.

use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};

use crate::error::Result;
use crate::transport;

pub struct Caller {
    client: Client,
    url: Url,
    token: String,
}

impl Caller {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Ok(Self { client: transport::client()?, url: url.parse()?, token: token.trim().to_owned() })
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an http URL has a path").extend(segments);
        self.client.request(method, url)
    }

    pub async fn send(&self, id: &str, network: &str, receiver: &str) -> Result<()> {
        let body = json!({ "network": network, "receiver": receiver, "document": "an order" });
        self.request(Method::PUT, &["outbound", id])
            .json(&body)
            .send()
            .await?
            .error_for_status()?;
        Ok(())
    }

    pub async fn receive(&self, id: &str, document: &str) -> Result<()> {
        let body = json!({ "document": document });
        self.request(Method::PUT, &["inbound", id]).json(&body).send().await?.error_for_status()?;
        Ok(())
    }

    pub async fn breakers(&self) -> Result<Vec<Value>> {
        let request =
            self.request(Method::GET, &["ops", "breakers"]).header("X-Token", &self.token);
        Ok(transport::exchange(request).await?)
    }

    pub async fn reset(&self, key: &str) -> Result<StatusCode> {
        self.operate(&["ops", "breakers", key, "reset"]).await
    }

    pub async fn replay(&self, queue: &str, id: &str) -> Result<StatusCode> {
        self.operate(&["ops", "jobs", queue, id, "replay"]).await
    }

    async fn operate(&self, path: &[&str]) -> Result<StatusCode> {
        Ok(self.request(Method::POST, path).header("X-Token", &self.token).send().await?.status())
    }
}
