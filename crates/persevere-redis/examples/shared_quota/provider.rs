//! A service that notes when each request came, and can ban its whole account.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;

#[derive(Clone, Default)]
pub struct Provider(Arc<Mutex<Account>>);

#[derive(Default)]
struct Account {
    requests: Vec<Instant>,
    banned_until: Option<Instant>,
}

impl Provider {
    /// Gives its URL.
    pub async fn serve(&self) -> std::io::Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(self.clone()))
                .into_future(),
        );
        Ok(url)
    }

    pub fn ban(&self, time: Duration) {
        self.0.lock().unwrap().banned_until = Some(Instant::now() + time);
    }

    pub fn requests_since(&self, time: Instant) -> Vec<Instant> {
        self.0.lock().unwrap().requests.iter().copied().filter(|&at| at >= time).collect()
    }
}

async fn answer(State(provider): State<Provider>) -> Response {
    let (mut account, now) = (provider.0.lock().unwrap(), Instant::now());
    account.requests.push(now);
    match account.banned_until.filter(|&end| end > now) {
        Some(end) => {
            let seconds = (end - now).as_secs_f64().ceil().to_string();
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response()
        }
        None => StatusCode::OK.into_response(),
    }
}
