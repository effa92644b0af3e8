//! The agent's protocol.

use bytes::Bytes;
use persevere_reqwest::{Answer, Decision};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, retry};
use serde::Deserialize;
use serde_json::Value;

use super::{error::ClientError, read_only};

/// A topic or a template.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Resource {
    pub name: String,
}

#[derive(Clone)]
pub struct Endpoint {
    http: reqwest::Client,
    agent: Url,
}

impl Endpoint {
    pub fn new(agent: Url) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder()
            // So that one attempt at a read is one request too.
            .retry(retry::never())
            // The agent runs beside us.
            .no_proxy()
            .build()?;
        Ok(Self { http, agent })
    }

    pub fn request(
        &self,
        method: Method,
        path: &str,
        (key, value): (&str, &str),
    ) -> RequestBuilder {
        let mut url = self.agent.clone();
        url.set_path(path);
        url.query_pairs_mut().append_pair(key, value);
        self.http.request(method, url)
    }
}

/// A read-only database has changed nothing, so even a delete may go again.
pub fn classify(answer: &Answer<'_>) -> Decision {
    let is_read_only = || {
        let problem: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        problem["reason"].as_str().is_some_and(read_only::blames_database)
    };
    match answer.status() {
        StatusCode::METHOD_NOT_ALLOWED if is_read_only() => Decision::Refused,
        _ => answer.default_decision(),
    }
}

pub async fn one(response: Response) -> Result<Resource, ClientError> {
    Ok(serde_json::from_slice(&successful_body(response).await?)?)
}

pub async fn list(response: Response) -> Result<Vec<Resource>, ClientError> {
    match successful_body(response).await?.trim_ascii() {
        [] => Ok(Vec::new()),
        body => Ok(serde_json::from_slice(body)?),
    }
}

async fn successful_body(response: Response) -> Result<Bytes, ClientError> {
    match response.status() {
        status if status.is_success() => Ok(response.bytes().await?),
        StatusCode::NOT_FOUND => Err(ClientError::NotFound),
        StatusCode::CONFLICT => Err(ClientError::Exists),
        status => Err(ClientError::Rejected { status, body: response.text().await? }),
    }
}
