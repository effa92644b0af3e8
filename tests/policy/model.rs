//! A policy is the chain that the manual says it is, on random settings, callees and callers.

use std::time::Duration;

use fastrand::Rng;
use futures::future::{LocalBoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use persevere::breaker::{CircuitBreaker, Class};
use persevere::observe::Event;
use persevere::prelude::*;
use persevere::schedule::{Backoff, fixed};
use persevere::{Bulkhead, Error, Policy, RateLimiter, Verdict};
use tokio::time::{Instant, sleep};

use crate::support::*;

const CASES: u64 = 600;

/// Each side of a comparison makes its own from the same seed.
struct Case {
    total: Duration,
    attempt: Option<Duration>,
    schedule: Backoff,
    breaker: CircuitBreaker,
    bulkhead: Bulkhead,
    limiter: RateLimiter,
    gates: [Gate; 2],
    log: Log,
    rng: Rng,
}

impl Case {
    fn new(seed: u64) -> Self {
        let (mut rng, log) = (Rng::with_seed(seed), Log::default());
        // It is never open for longer than a wait, so no retry is rejected ahead of its wait.
        let wait = ms(rng.u64(1..5) * 10);
        Self {
            total: ms(rng.u64(0..30) * 10),
            attempt: rng.bool().then(|| ms(rng.u64(1..8) * 10)),
            schedule: fixed(wait).retries(rng.u32(0..5)),
            breaker: breaker(rng.u32(1..5), wait),
            bulkhead: Bulkhead::new(rng.u32(1..3)),
            limiter: RateLimiter::new(1, ms(rng.u64(1..4) * 10)),
            gates: ["inner", "outer"].map(|name| Gate::new(name, rng.u32(2..9), &log)),
            log,
            rng,
        }
    }

    fn policy(&self) -> Policy {
        let policy = Policy::new(self.total).schedule(self.schedule).no_budget();
        policy.attempt_timeout(self.attempt.unwrap_or_default())
    }

    fn observer(&self) -> impl Fn(&str, &Event) + Send + Sync + use<> {
        let log = self.log.clone();
        move |_: &str, event: &Event| log.push(format!("{event:?}"))
    }

    fn time(&mut self) -> Duration {
        ms(self.rng.u64(0..7) * 10)
    }

    fn script(&mut self) -> Calls {
        (0..4).fold(Calls::new(), |script, _| match self.rng.u8(..8) {
            0 => script.hang(),
            1 | 2 => script.succeed_after(self.time(), "ok"),
            kind => {
                script.fail_after(self.time(), [404, 429, 503, 503, 503][usize::from(kind - 3)])
            }
        })
    }
}

fn filter(error: &Error<u16>) -> Verdict {
    match error.failure() {
        Some(404) => Verdict::Stop,
        Some(429) => Verdict::RetryAfter(ms(50)),
        _ => Verdict::Retry,
    }
}

fn class(status: &u16) -> Class {
    if *status == 404 { Class::Success } else { Class::Failure }
}

type Outcome = Result<&'static str, Error<u16>>;

/// All that three callers see. Some have a deadline of their own, and some go away.
async fn trace(
    seed: u64,
    call: impl Fn(&Case, Calls) -> LocalBoxFuture<'_, Outcome>,
) -> Vec<String> {
    let mut case = Case::new(seed);
    let callers = [(); 3].map(|()| (case.script(), case.time(), case.time() * 3, case.rng.u8(..4)));
    let (case, call, began) = (&case, &call, Instant::now());
    let calls =
        callers.into_iter().zip(0..).map(|((script, start, patience, kind), index)| async move {
            // Callers that differ by a millisecond never race for a guard.
            sleep(start + ms(index)).await;
            let call = call(case, script.clone());
            let outcome = match kind {
                0 => tokio::time::timeout(patience, call).await.ok(),
                1 => Some(call.timeout_total(patience).propagate_deadline().flatten_errors().await),
                _ => Some(call.await),
            };
            let outcome =
                outcome.map(|it| it.map_err(|error| (error.to_string(), format!("{error:?}"))));
            case.log.push(format!("{outcome:?} at {:?}, {:?}", began.elapsed(), script.attempts()));
        });
    join_all(calls).await;
    case.log.push(format!("{:?}", case.breaker.state()));
    case.log.take()
}

async fn assert_same(
    policy: impl Fn(&Case, Calls) -> LocalBoxFuture<'_, Outcome>,
    chain: impl Fn(&Case, Calls) -> LocalBoxFuture<'_, Outcome>,
) {
    for seed in 0..CASES {
        assert_eq!(trace(seed, &policy).await, trace(seed, &chain).await, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_without_guards_is_its_chain() {
    assert_same(
        |case, script| case.policy().apply(defer(move || script.call()), filter).boxed_local(),
        |case, script| {
            defer(move || script.call())
                .timeout_each(case.attempt)
                .retry_when(filter, case.schedule)
                .give_up_early()
                .timeout_total(case.total)
                .boxed_local()
        },
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_policy_without_guards_shows_the_same_limits_to_a_breaker_in_its_call() {
    assert_same(
        |case, script| {
            let call = defer(move || script.call()).circuit_breaker(&case.breaker);
            case.policy().apply(call, filter).boxed_local()
        },
        |case, script| {
            defer(move || script.call())
                .circuit_breaker(&case.breaker)
                .timeout_each(case.attempt)
                .retry_when(filter, case.schedule)
                .give_up_early()
                .timeout_total(case.total)
                .boxed_local()
        },
    )
    .await;
}

macro_rules! with_limit {
    ($name:ident, $method:ident, $field:ident) => {
        #[tokio::test(start_paused = true)]
        async fn $name() {
            assert_same(
                |case, script| {
                    let [inner, outer] = case.gates.clone();
                    let policy = case.policy().circuit_breaker(&case.breaker).guard(inner);
                    let policy = policy.guard(outer).$method(&case.$field);
                    let policy = policy.observe("db", case.observer());
                    policy.apply(defer(move || script.call()), filter).classify(class).boxed_local()
                },
                |case, script| {
                    defer(move || script.call())
                        .timeout_each(case.attempt)
                        .$method(&case.$field)
                        .guard(&case.gates[0])
                        .guard(&case.gates[1])
                        .circuit_breaker(&case.breaker)
                        .classify(class)
                        .retry_when(filter, case.schedule)
                        .give_up_early()
                        .timeout_total(case.total)
                        .observe("db", case.observer())
                        .boxed_local()
                },
            )
            .await;
        }
    };
}

with_limit!(a_policy_with_guards_and_a_bulkhead_is_its_chain, bulkhead, bulkhead);
with_limit!(a_policy_with_guards_and_a_rate_limit_is_its_chain, rate_limit, limiter);

#[tokio::test(start_paused = true)]
async fn with_no_total_and_instant_connections_a_policy_on_a_stream_is_its_chain() {
    async fn trace(seed: u64, under_policy: bool) -> Vec<String> {
        let mut case = Case::new(seed);
        let script = (0..8).fold(Calls::new(), |script, _| match case.rng.u8(..6) {
            0 => script.hang(),
            1 | 2 => script.fail_after(case.time(), 503),
            _ => script.item_after(case.time(), "item"),
        });
        let (script, idle) = (script.end_after(ZERO), case.time() + ms(10));
        let feed = defer_stream(|| script.stream());
        let items = if under_policy {
            let policy = case.policy().total(Duration::MAX).idle_timeout(idle);
            let policy = policy.guard(case.gates[0].clone()).circuit_breaker(&case.breaker);
            policy.apply(feed, filter).boxed_local()
        } else {
            feed.timeout_connect(case.attempt)
                .timeout_each(idle)
                .guard(&case.gates[0])
                .circuit_breaker(&case.breaker)
                .retry_when(filter, case.schedule)
                .reset_after(secs(10))
                .give_up_early()
                .boxed_local()
        };
        let began = Instant::now();
        items.for_each(async |it| case.log.push(format!("{it:?} at {:?}", began.elapsed()))).await;
        case.log.push(format!("{:?} {:?}", case.breaker.state(), script.attempts()));
        case.log.take()
    }
    for seed in 0..CASES {
        assert_eq!(trace(seed, true).await, trace(seed, false).await, "seed {seed}");
    }
}
