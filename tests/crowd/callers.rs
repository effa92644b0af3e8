//! The simulated callers. Each makes a call about every two seconds, with a deadline of its own.

use std::{cell::Cell, time::Duration};

use fastrand::Rng;
use futures::{StreamExt, stream::FuturesUnordered};
use persevere::{Error, Policy, Verdict, breaker::Class, prelude::*, schedule::Backoff};
use tokio::time::{Instant, sleep};

use crate::{
    ms,
    server::{Phase, RETRY_AFTER, Server},
};

const CALLERS: u64 = 1000;

pub struct Call {
    pub began: Duration,
    /// The caller's deadline.
    pub limit: Duration,
    pub took: Duration,
    pub succeeded: bool,
}

pub async fn crowd(seed: u64, server: &Server, policy: &Policy, waits: Backoff) -> Vec<Call> {
    let callers = (0..CALLERS).map(|id| {
        let seed = seed * CALLERS + id;
        caller(Rng::with_seed(seed), server, policy.clone().schedule(waits.seed(seed)))
    });
    callers.collect::<FuturesUnordered<_>>().concat().await
}

async fn caller(mut rng: Rng, server: &Server, policy: Policy) -> Vec<Call> {
    let mut calls = Vec::new();
    loop {
        sleep(ms(rng.u64(..4000))).await;
        let began = server.began.elapsed();
        if Phase::at(began).is_none() {
            return calls;
        }
        let limit = ms(rng.choice([5, 10, 100, 500, 5000, 30_000]).unwrap());
        let not_before = Cell::default();
        let call = policy.apply(defer(|| server.request(&not_before)), verdict).classify(class);
        let succeeded = match rng.u8(..3) {
            0 => call.timeout_total(limit).await.is_ok(),
            1 => call.timeout_total_at(Instant::now() + limit).await.is_ok(),
            _ => PersevereExt::timeout_total(call, limit).propagate_deadline().await.is_ok(),
        };
        calls.push(Call { began, limit, took: server.began.elapsed() - began, succeeded });
    }
}

fn verdict(error: &Error<u16>) -> Verdict {
    if error.failed_with(|&status| status == 429) {
        Verdict::RetryAfter(RETRY_AFTER)
    } else {
        (!error.is_rejected()).into()
    }
}

fn class(&status: &u16) -> Class {
    if status == 429 { Class::Ignored } else { Class::Failure }
}
