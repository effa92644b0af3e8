use std::{sync::Arc, time::Duration};

use persevere::{
    Policy,
    observe::{Event, Observer},
    schedule::fixed,
    testing::hold_clock,
};
use reqwest::{Client, redirect};
use tokio::sync::Notify;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Runs `test` on a clock that only the test moves. No deadline fires there by itself, so the
/// hold's limit in real time is what fails a test that waits in vain.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn on_a_held_clock(test: impl Future<Output = ()>) {
    hold_clock(test).real_limit(secs(120)).await;
}

/// Moves the clock on, once the running task has yielded.
pub fn jump(by: Duration) {
    tokio::spawn(tokio::time::advance(by));
}

/// An observer that moves the clock to the end of each wait.
pub fn skip_waits(_: &str, event: &Event<'_>) {
    if let Event::RetryScheduled { wait, .. } | Event::RepeatScheduled { wait, .. } = event {
        jump(*wait);
    }
}

/// An observer that leaves the clock alone and tells when a wait for a retry has begun.
#[derive(Clone, Default)]
pub struct Waiting(Arc<Notify>);

impl Waiting {
    pub async fn begun(&self) {
        self.0.notified().await;
    }
}

impl Observer for Waiting {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        if let Event::RetryScheduled { .. } = event {
            self.0.notify_one();
        }
    }
}

/// Three attempts, a second apart, within ten seconds.
fn three_attempts() -> Policy {
    Policy::new(secs(10)).schedule(fixed(secs(1)).retries(2))
}

/// [`three_attempts`] whose waits pass by themselves.
pub fn policy() -> Policy {
    three_attempts().observe("test", skip_waits)
}

/// [`three_attempts`] whose waits last until the test moves the clock.
pub fn stepped_policy() -> (Policy, Waiting) {
    let waiting = Waiting::default();
    (three_attempts().observe("test", waiting.clone()), waiting)
}

/// `Client::new()`, but deaf to proxies in the environment. It follows redirects.
pub fn http() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

pub fn http_without_redirects() -> Client {
    Client::builder().no_proxy().redirect(redirect::Policy::none()).build().unwrap()
}

/// Text in which a lost, repeated or moved byte shows.
pub fn text_of(length: usize) -> String {
    (0_u32..).flat_map(|n| format!("{n} ").into_bytes()).take(length).map(char::from).collect()
}
