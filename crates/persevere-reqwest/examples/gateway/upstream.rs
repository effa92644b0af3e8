//! One request to one provider.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::{Stream, stream};
use persevere::Policy;
use persevere_reqwest::SendWith;
use reqwest::{Client, Response, StatusCode};

const PROMPT_AT_FAULT: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request is at fault, so every provider would say the same.
    #[error("the provider has declined the request with {0}")]
    Declined(StatusCode),
    /// Such as a 401 for a key that has expired, which says nothing about the other providers.
    #[error("the provider has answered {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Call(#[from] persevere_reqwest::Error),
    #[error("the answer has broken off")]
    Body(#[from] reqwest::Error),
    #[error("the answer has ended within a token")]
    HalfToken,
}

/// The tokens of the answer to `prompt`, starting with the one that has the number `from`.
pub fn generate(
    client: &Client,
    provider: &str,
    prompt: String,
    from: u32,
) -> impl Future<Output = Result<impl Stream<Item = Result<String, Failure>> + use<>, Failure>> + use<>
{
    // The gateway's policy has the limits and the retries. This one only reads `Retry-After`.
    static ONCE: LazyLock<Policy> = LazyLock::new(|| Policy::new(Duration::MAX).no_retry());
    let call = client.post(format!("{provider}/generate/{from}")).body(prompt).send_with(&*ONCE);
    async move {
        let response = call.await?;
        match response.status() {
            status if status.is_success() => Ok(lines(response)),
            status if PROMPT_AT_FAULT.contains(&status) => Err(Failure::Declined(status)),
            status => Err(Failure::Status(status)),
        }
    }
}

/// Whole lines only, so that a token that is cut in two is asked for again.
fn lines(response: Response) -> impl Stream<Item = Result<String, Failure>> {
    stream::try_unfold((response, Vec::new()), async |(mut response, mut buffer)| {
        loop {
            if let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8_lossy(&buffer[..=end]).into_owned();
                return Ok(Some((line, (response, buffer.split_off(end + 1)))));
            }
            match response.chunk().await? {
                Some(chunk) => buffer.extend(chunk),
                None if buffer.is_empty() => return Ok(None),
                None => return Err(Failure::HalfToken),
            }
        }
    })
}
