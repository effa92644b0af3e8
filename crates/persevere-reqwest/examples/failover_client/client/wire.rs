//! The agent's protocol.

use bytes::Bytes;
use persevere_reqwest::{Answer, Decision};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect, retry};
use serde::Deserialize;

use super::ClientError;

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
            // So that a refused connection proves that nothing was sent.
            .redirect(redirect::Policy::none())
            // So that one attempt is one request.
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
    #[derive(Deserialize)]
    struct Problem {
        reason: String,
    }

    match (answer.status(), serde_json::from_slice(answer.body())) {
        (StatusCode::METHOD_NOT_ALLOWED, Ok(Problem { reason })) if blames_database(&reason) => {
            Decision::Refused
        }
        (StatusCode::TOO_MANY_REQUESTS, _) => Decision::Refused,
        _ => answer.default_decision(),
    }
}

/// Whether `reason` says that the database, and not some field, is read-only.
fn blames_database(reason: &str) -> bool {
    const FILLERS: [&str; 6] = ["", "is", "in", "now", "currently", "temporarily"];
    let reason = reason.to_lowercase().replace("readonly", "read only");
    let words: Vec<_> = reason
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !FILLERS.contains(word))
        .collect();
    let says_so = |three: &[&str]| {
        matches!(three, ["database", "read", "only"] | ["read", "only", "database"])
    };
    words.windows(3).any(says_so) && !words.contains(&"field")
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
