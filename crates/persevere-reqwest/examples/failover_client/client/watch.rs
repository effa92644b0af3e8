//! Watches for topics: one long poll for all of them, in a loop that is a chain.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::StreamExt;
use persevere::{
    observe::Observer,
    prelude::*,
    schedule::{fixed, linear},
};
use reqwest::Method;
use tokio::sync::{Notify, futures::Notified};
use tokio_util::sync::CancellationToken;

use super::{
    error::ClientError,
    settings::Settings,
    wire::{self, Endpoint, Resource},
};

/// The least time between two polls, so that an agent which answers at once is not hammered.
pub const PAUSE: Duration = Duration::from_millis(100);
const BACKOFF_STEP: Duration = Duration::from_secs(1);
const BACKOFF_CAP: Duration = Duration::from_secs(30);

type Callback = Box<dyn FnOnce(Result<Resource, ClientError>) + Send>;
type Answer = Result<Vec<Resource>, persevere::Error<ClientError>>;
type ByTopic = BTreeMap<String, Vec<Callback>>;

/// The client's side of the loop. Dropping it ends the loop.
pub struct Watches(Arc<Shared>);

struct Shared {
    /// `None` once the loop is gone.
    waiting: Mutex<Option<ByTopic>>,
    added: Notify,
    closed: CancellationToken,
    ended: CancellationToken,
}

impl Watches {
    pub fn start(
        endpoint: Endpoint,
        settings: &Settings,
        closed: CancellationToken,
    ) -> Result<Self, ClientError> {
        // The last sixth is for the answer to travel in.
        let read_timeout = settings.read_timeout;
        let window_ms = u32::try_from(read_timeout.as_millis() * 5 / 6).unwrap_or(u32::MAX);
        if window_ms == 0 {
            return Err(ClientError::ReadTimeoutTooShort(read_timeout));
        }
        let shared = Arc::new(Shared {
            waiting: Mutex::new(Some(ByTopic::new())),
            added: Notify::new(),
            closed,
            ended: CancellationToken::new(),
        });
        let poller = Poller { shared: Arc::clone(&shared), endpoint, read_timeout, window_ms };
        tokio::spawn(poller.run(Arc::clone(&settings.watch_observer)));
        Ok(Self(shared))
    }

    pub fn add(&self, topic: &str, callback: Callback) -> Result<(), ClientError> {
        match &mut *self.0.waiting() {
            Some(waiting) if !self.0.closed.is_cancelled() => {
                waiting.entry(topic.to_owned()).or_default().push(callback);
            }
            _ => return Err(self.0.why_gone()),
        }
        self.0.added.notify_waiters();
        Ok(())
    }

    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }
}

impl Drop for Watches {
    fn drop(&mut self) {
        self.0.closed.cancel();
    }
}

impl Shared {
    fn waiting(&self) -> MutexGuard<'_, Option<ByTopic>> {
        self.waiting.lock().expect("no callback runs under the lock")
    }

    fn why_gone(&self) -> ClientError {
        if self.closed.is_cancelled() { ClientError::Closed } else { ClientError::WatchLoopGone }
    }
}

/// The task's side of the loop.
struct Poller {
    shared: Arc<Shared>,
    endpoint: Endpoint,
    read_timeout: Duration,
    window_ms: u32,
}

impl Poller {
    async fn run(self, observer: Arc<dyn Observer + Send + Sync>) {
        // Each round of `repeat` counts afresh, so a success resets the backoff.
        let mut rounds = pin!(
            defer(|| self.next_answer())
                .flatten_errors()
                .retry_when(|_| true, linear(BACKOFF_STEP).max_delay(BACKOFF_CAP))
                .repeat(fixed(PAUSE))
                .cancel_on(self.shared.closed.cancelled())
                .observe("watch", observer)
        );
        while let Some(Ok(topics)) = rounds.next().await {
            for topic in topics {
                let callbacks =
                    self.shared.waiting().as_mut().and_then(|all| all.remove(&topic.name));
                for callback in callbacks.into_iter().flatten() {
                    notify(callback, Ok(topic.clone()));
                }
            }
        }
    }

    /// Idles until there is something to watch, and polls again when there is more. Neither is a
    /// success or a failure, so neither touches the backoff.
    async fn next_answer(&self) -> Answer {
        let (names, added) = self.watched().await;
        // The first poll is never dropped for a newer one. Otherwise a steady flow of watches would
        // cut every poll of a slow agent short, and hide a hung one from the read timeout.
        tokio::select! {
            biased;
            answer = self.long_poll(names).timeout_each(self.read_timeout) => answer,
            answer = self.poll_for_added(added) => answer,
        }
    }

    /// Keeps one more poll up to date with the watches, from when one is `added`.
    async fn poll_for_added(&self, added: Notified<'_>) -> Answer {
        outdated(added).await;
        loop {
            let (names, added) = self.watched().await;
            tokio::select! {
                biased;
                answer = self.long_poll(names).timeout_each(self.read_timeout) => return answer,
                () = outdated(added) => {}
            }
        }
    }

    /// The watched names, as soon as there is one, and a signal of the next watch.
    async fn watched(&self) -> (Vec<String>, Notified<'_>) {
        loop {
            // Listening begins before the names are read, so no watch can fall between the two.
            let added = self.shared.added.notified();
            let names: Vec<_> =
                self.shared.waiting().iter().flat_map(ByTopic::keys).cloned().collect();
            if !names.is_empty() {
                return (names, added);
            }
            added.await;
        }
    }

    /// The agent names every topic that exists, so one made between two polls is not missed.
    async fn long_poll(&self, names: Vec<String>) -> Result<Vec<Resource>, ClientError> {
        let window = ("window_ms", &*self.window_ms.to_string());
        let request = self.endpoint.request(Method::POST, "watch", window);
        wire::list(request.body(serde_json::to_vec(&names)?).send().await?).await
    }
}

/// However the task ends, by a close, a panic or its runtime's shutdown, the watchers hear of it.
impl Drop for Poller {
    fn drop(&mut self) {
        let waiting = self.shared.waiting().take();
        for callback in waiting.into_iter().flat_map(ByTopic::into_values).flatten() {
            notify(callback, Err(self.shared.why_gone()));
        }
        self.shared.ended.cancel();
    }
}

/// Gathers the watches that come close together into one new poll.
async fn outdated(added: Notified<'_>) {
    added.await;
    tokio::time::sleep(PAUSE).await;
}

fn notify(callback: Callback, result: Result<Resource, ClientError>) {
    // The panic hook has reported it, and the other watchers are not to blame.
    let _ = catch_unwind(AssertUnwindSafe(|| callback(result)));
}
