//! Replays what Project Reactor did, to the millisecond. `tests/data/reactor.md` has the format.

use std::{cell::RefCell, future::pending, pin::pin, time::Duration};

use futures::{Stream, StreamExt};
use persevere::{
    Error, ErrorKind,
    prelude::*,
    schedule::{Backoff, exponential, fixed, immediate},
};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

#[derive(Deserialize)]
struct Case {
    id: String,
    attempts: Vec<Behaviour>,
    each_ms: Option<u64>,
    retry: Retry,
    total_ms: Option<u64>,
    expect: Trace,
}

#[derive(Deserialize)]
struct Behaviour {
    #[serde(default)]
    items_after_ms: Vec<u64>,
    #[serde(default)]
    after_ms: u64,
    then: String,
}

#[derive(Deserialize)]
struct Retry {
    kind: String,
    retries: u32,
    #[serde(default)]
    delay_ms: u64,
    max_delay_ms: Option<u64>,
    multiplier: Option<f64>,
    on: Vec<String>,
    #[serde(default)]
    reset_on_item: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct Trace {
    starts_ms: Vec<u128>,
    #[serde(default)]
    items_ms: Vec<u128>,
    end_ms: u128,
    outcome: String,
}

async fn gap(millis: u64) {
    if millis > 0 {
        sleep(Duration::from_millis(millis)).await;
    }
}

impl Behaviour {
    fn items(&self) -> impl Stream<Item = Result<(), &str>> {
        async_stream::try_stream! {
            for &millis in &self.items_after_ms {
                gap(millis).await;
                yield ();
            }
            self.end().await?;
        }
    }

    async fn end(&self) -> Result<(), &str> {
        gap(self.after_ms).await;
        match self.then.as_str() {
            "ok" | "complete" => Ok(()),
            "hang" => pending().await,
            failure => Err(failure),
        }
    }
}

impl Retry {
    fn matches(&self, error: &Error<&str>) -> bool {
        let retried = |name: &str| self.on.iter().any(|on| on == name);
        error.failed_with(|failure| retried(failure)) || (error.is_timeout() && retried("timeout"))
    }

    fn schedule(&self) -> Backoff {
        let delay = Duration::from_millis(self.delay_ms);
        let shape = match self.kind.as_str() {
            "immediate" => immediate(),
            "fixed" => fixed(delay),
            "backoff" => exponential(delay).factor(self.multiplier.unwrap()),
            other => panic!("unknown kind of retry: {other}"),
        };
        shape
            .retries(self.retries)
            .max_delay(self.max_delay_ms.map_or(Duration::MAX, Duration::from_millis))
    }
}

/// One case being played, and what it has done so far.
struct Replay<'a> {
    case: &'a Case,
    began: Instant,
    trace: RefCell<Trace>,
}

impl<'a> Replay<'a> {
    fn new(case: &'a Case) -> Self {
        Self { case, began: Instant::now(), trace: RefCell::default() }
    }

    fn start(&self) -> &'a Behaviour {
        let starts = &mut self.trace.borrow_mut().starts_ms;
        starts.push(self.began.elapsed().as_millis());
        &self.case.attempts[starts.len().min(self.case.attempts.len()) - 1]
    }

    fn finish(&self, result: Result<&str, Error<&str>>) {
        let mut trace = self.trace.take();
        trace.end_ms = self.began.elapsed().as_millis();
        trace.outcome = String::from(result.unwrap_or_else(|error| {
            assert_eq!(error.attempts() as usize, trace.starts_ms.len(), "{}", self.case.id);
            assert_eq!(error.elapsed(), self.began.elapsed(), "{}", self.case.id);
            match error.kind() {
                ErrorKind::AttemptTimeout => "each_timeout",
                ErrorKind::TotalTimeout => "total_timeout",
                _ => error.into_failure().unwrap(),
            }
        }));
        assert_eq!(trace, self.case.expect, "{}", self.case.id);
    }
}

fn cases(lines: &str) -> Vec<Case> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn futures_do_what_a_mono_did() {
    let cases = cases(include_str!("../data/reactor-mono.jsonl"));
    assert_eq!(cases.len(), 301);
    for case in &cases {
        let replay = Replay::new(case);
        let result = defer(|| replay.start().end())
            .timeout_each(case.each_ms.map(Duration::from_millis))
            .retry_when(|error| case.retry.matches(error), case.retry.schedule())
            .timeout_total(case.total_ms.map(Duration::from_millis))
            .await;
        replay.finish(result.map(|()| "ok"));
    }
}

#[tokio::test(start_paused = true)]
async fn streams_do_what_a_flux_did() {
    let cases = cases(include_str!("../data/reactor-flux.jsonl"));
    assert_eq!(cases.len(), 201);
    for case in &cases {
        let replay = Replay::new(case);
        let retrying = defer_stream(|| replay.start().items())
            .timeout_each(case.each_ms.map(Duration::from_millis))
            .retry_when(|error| case.retry.matches(error), case.retry.schedule());

        let total = case.total_ms.map(Duration::from_millis);
        let mut items = pin!(if case.retry.reset_on_item {
            retrying.reset_on_item().timeout_total(total).left_stream()
        } else {
            retrying.timeout_total(total).right_stream()
        });
        let result = loop {
            match items.next().await {
                Some(Ok(())) => {
                    replay.trace.borrow_mut().items_ms.push(replay.began.elapsed().as_millis())
                }
                Some(Err(error)) => break Err(error),
                None => break Ok("complete"),
            }
        };
        replay.finish(result);
    }
}
