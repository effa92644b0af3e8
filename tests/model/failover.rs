//! `failover` under a retry, against a model of its documented rules of time.
//!
//! What endpoints remember outlasts a call, so a case is a series of calls over one list.

use std::cell::RefCell;

use fastrand::Rng;
use persevere::breaker::{CircuitBreaker, Trip};
use persevere::{Endpoint, Endpoints, Error, Verdict, prelude::*, schedule::fixed};
use tokio::time::{Instant, sleep};

use crate::case::{Ms, duration, millis};
use crate::drive::seeds;

const EACH: Ms = 50;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Reply {
    Value,
    /// The call's own fault, which is not retried.
    Declined,
    Broken,
    Demand(Ms),
    Nothing,
}

#[derive(Debug)]
struct Case {
    endpoints: usize,
    trip: u32,
    open_for: Ms,
    wait: Ms,
    retries: u32,
    /// The pause before each call.
    pauses: Vec<Ms>,
    /// The attempts take these in turn, each after its latency.
    replies: Vec<(Ms, Reply)>,
}

#[derive(Debug, PartialEq)]
enum Seen {
    Attempt { endpoint: usize, at: Ms },
    End { is_ok: bool, at: Ms },
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        use Reply::*;
        let replies =
            [Value, Value, Declined, Broken, Broken, Broken, Demand(30), Demand(400), Nothing];
        Self {
            endpoints: rng.usize(1..=4),
            trip: rng.u32(1..=3),
            open_for: rng.choice([20, 100, 700]).unwrap(),
            wait: rng.choice([10, 40, 200]).unwrap(),
            retries: rng.u32(..6),
            pauses: (0..12).map(|_| rng.choice([0, 0, 10, 150]).unwrap()).collect(),
            replies: (0..72).map(|_| (10 * rng.u64(..4), rng.choice(replies).unwrap())).collect(),
        }
    }
}

async fn run(case: &Case) -> Vec<Seen> {
    let breaker =
        CircuitBreaker::builder(Trip::consecutive(case.trip)).open_for(duration(case.open_for));
    let endpoint = |index| Endpoint::new(index, index).circuit_breaker(&breaker.clone().build());
    let endpoints = Endpoints::new((0..case.endpoints).map(endpoint));
    let (began, seen) = (Instant::now(), RefCell::new(Vec::new()));
    let mut replies = case.replies.iter();
    let verdict = |error: &Error<Ms>| match error.failure() {
        Some(&Ms::MAX) => Verdict::Stop,
        Some(0) | None => Verdict::Retry,
        Some(&wait) => Verdict::RetryAfter(duration(wait)),
    };
    for &pause in &case.pauses {
        sleep(duration(pause)).await;
        let attempt = |attempt| {
            let (endpoint, at) = (endpoints[attempt], millis(began.elapsed()));
            seen.borrow_mut().push(Seen::Attempt { endpoint, at });
            let &(latency, reply) = replies.next().unwrap();
            async move {
                sleep(duration(latency)).await;
                match reply {
                    Reply::Value => Ok(()),
                    Reply::Declined => Err(Ms::MAX),
                    Reply::Broken => Err(0),
                    Reply::Demand(wait) => Err(wait),
                    Reply::Nothing => std::future::pending().await,
                }
            }
        };
        let call = defer_with(attempt).timeout_each(duration(EACH)).failover(&endpoints);
        let schedule = fixed(duration(case.wait)).retries(case.retries);
        let is_ok = call.retry_when(verdict, schedule).await.is_ok();
        seen.borrow_mut().push(Seen::End { is_ok, at: millis(began.elapsed()) });
    }
    seen.into_inner()
}

/// What all calls know of an endpoint.
#[derive(Clone, Copy, Default)]
struct Health {
    /// In a row. A probe that fails adds one, and so opens the circuit again.
    failures: u32,
    out_until: Ms,
}

/// What one call knows of an endpoint.
#[derive(Clone, Copy, Default)]
struct Visits {
    tries: u32,
    rests_until: Ms,
}

fn predict(case: &Case) -> Vec<Seen> {
    let mut health = vec![Health::default(); case.endpoints];
    let (mut now, mut seen, mut replies) = (0, Vec::new(), case.replies.iter());
    for pause in &case.pauses {
        now += pause;
        let mut visits = vec![Visits::default(); case.endpoints];
        let mut retries = case.retries;
        let is_ok = loop {
            // The first to be free, then the least tried, then the first in the list.
            let free_at = |it: usize| now.max(health[it].out_until).max(visits[it].rests_until);
            let endpoint =
                (0..case.endpoints).min_by_key(|&it| (free_at(it), visits[it].tries)).unwrap();
            now = free_at(endpoint);
            seen.push(Seen::Attempt { endpoint, at: now });
            visits[endpoint].tries += 1;

            let &(latency, reply) = replies.next().unwrap();
            now += if reply == Reply::Nothing { EACH } else { latency };
            let Health { failures, out_until } = &mut health[endpoint];
            match reply {
                Reply::Value => {
                    *failures = 0;
                    break true;
                }
                Reply::Declined => break false,
                Reply::Demand(wait) => *out_until = now + wait,
                Reply::Broken | Reply::Nothing => {
                    *failures += 1;
                    *out_until = now + if *failures >= case.trip { case.open_for } else { 0 };
                }
            }

            let Some(left) = retries.checked_sub(1) else { break false };
            retries = left;
            if (0..case.endpoints).any(|it| visits[it].tries == 0 && health[it].out_until <= now) {
                visits[endpoint].rests_until = now + case.wait;
            } else {
                now += case.wait;
            }
        };
        seen.push(Seen::End { is_ok, at: now });
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn calls_over_one_list_keep_the_time_rules() {
    for seed in seeds() {
        let case = Case::random(&mut Rng::with_seed(seed));
        let (real, expected) = (run(&case).await, predict(&case));
        assert_eq!(real, expected, "MODEL_SEED={seed} MODEL_CASES=1\n{case:?}");
    }
}
