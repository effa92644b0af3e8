//! A mock of a model provider, which streams an answer of numbered tokens, one on each line.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::sync::watch;

/// The length of every answer.
pub const TOKENS: u32 = 10;

/// The whole answer to `prompt`, which is the same from every provider.
pub fn answer_to(prompt: &str) -> String {
    (0..TOKENS).map(|number| token(prompt, number)).collect()
}

fn token(prompt: &str, number: u32) -> String {
    format!("{prompt}-{number}\n")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mood {
    Healthy,
    /// Answers 500.
    Fails,
    /// Answers with this status.
    Rejects(StatusCode),
    /// Ends its answer in the middle of the first token, as if that were all.
    EndsEarly,
    /// Answers 429, and asks for a wait of this many seconds.
    Throttles(u32),
    /// Drops the connection in place of the token with this number.
    BreaksAt(u32),
    /// Falls silent in place of the token with this number, until its mood changes.
    StallsAt(u32),
}

#[derive(Clone)]
pub struct Provider {
    pub url: String,
    mood: watch::Sender<Mood>,
    requests: Arc<AtomicU32>,
}

impl Provider {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let provider =
            Self { url, mood: watch::Sender::new(Mood::Healthy), requests: Arc::default() };
        let app = Router::new().route("/generate/{from}", post(generate));
        tokio::spawn(axum::serve(listener, app.with_state(provider.clone())).into_future());
        Ok(provider)
    }

    pub fn set_mood(&self, mood: Mood) {
        self.mood.send_replace(mood);
    }

    /// The requests since this was last asked.
    pub fn take_requests(&self) -> u32 {
        self.requests.swap(0, Relaxed)
    }
}

/// Continues the answer to `prompt` from the token with the number `from`.
async fn generate(
    State(provider): State<Provider>,
    Path(from): Path<u32>,
    prompt: String,
) -> Response {
    provider.requests.fetch_add(1, Relaxed);
    match *provider.mood.borrow() {
        Mood::Fails => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        Mood::Rejects(status) => return status.into_response(),
        Mood::EndsEarly => return prompt.into_response(),
        Mood::Throttles(secs) => {
            return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, secs)]).into_response();
        }
        _ => {}
    }
    let tokens = stream::iter(from..TOKENS).then(move |number| {
        let (mut mood, token) = (provider.mood.subscribe(), token(&prompt, number));
        async move {
            // This lets the server send the token before.
            tokio::task::yield_now().await;
            let mood = mood.wait_for(|&mood| mood != Mood::StallsAt(number)).await.map(|it| *it);
            match mood {
                Ok(mood) if mood != Mood::BreaksAt(number) => Ok(token),
                _ => Err(io::Error::other("the provider has crashed")),
            }
        }
    });
    Body::from_stream(tokens).into_response()
}
