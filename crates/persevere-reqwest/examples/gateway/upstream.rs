//! One request to one provider.

use std::time::Duration;

use futures_util::{Stream, stream};
use persevere::Policy;
use persevere_reqwest::SendWith;
use reqwest::{Client, Response, StatusCode};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request is at fault, so every provider would say the same.
    #[error("the provider has declined the request with {0}")]
    Declined(StatusCode),
    #[error(transparent)]
    Call(#[from] persevere_reqwest::Error),
    #[error("the answer has broken off")]
    Body(#[from] reqwest::Error),
}

/// The tokens of the answer to `prompt`, starting with the one that has the number `from`.
pub fn generate(
    client: &Client,
    provider: &str,
    prompt: String,
    from: u32,
) -> impl Future<Output = Result<impl Stream<Item = Result<String, Failure>> + use<>, Failure>> + use<>
{
    // This only judges the response and reads `Retry-After`. The gateway's policy has the limits.
    static ONCE: Policy = Policy::new(Duration::MAX);
    let call = client.post(format!("{provider}/generate/{from}")).body(prompt).send_with(&ONCE);
    async move {
        match call.no_retry().await? {
            response if response.status().is_success() => Ok(lines(response)),
            response => Err(Failure::Declined(response.status())),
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
            let Some(chunk) = response.chunk().await? else { return Ok(None) };
            buffer.extend(chunk);
        }
    })
}
