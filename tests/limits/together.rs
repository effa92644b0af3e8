//! A queue with a breaker or a hedge below it.

use std::cell::RefCell;
use std::time::Duration;

use futures::future::join_all;
use persevere::breaker::{CircuitBreaker, Trip};
use persevere::{Bulkhead, ErrorKind, Policy, RateLimiter, RetryBudget, prelude::*};
use tokio::time::{Instant, sleep};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct Service {
    began: Instant,
    starts: RefCell<Vec<u128>>,
}

impl Service {
    fn new() -> Self {
        Self { began: Instant::now(), starts: RefCell::default() }
    }

    async fn answer(&self, after: u64, answer: Result<(), u16>) -> Result<(), u16> {
        self.starts.borrow_mut().push(self.began.elapsed().as_millis());
        sleep(ms(after)).await;
        answer
    }
}

fn breaker(failures: u32) -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(failures)).open_for(ms(1000)).build()
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_queued_when_the_circuit_opens_are_rejected_and_the_probe_goes_first() {
    let (bulkhead, breaker, service) = (Bulkhead::new(5), breaker(5), Service::new());
    let call = |answer| {
        let service = &service;
        defer(move || service.answer(100, answer)).bulkhead(&bulkhead).circuit_breaker(&breaker)
    };
    let results = join_all((0..500).map(|_| call(Err(503)))).await;
    for error in results.into_iter().skip(5).map(Result::unwrap_err) {
        assert_eq!((error.kind(), error.elapsed()), (ErrorKind::CircuitOpen, ms(100)));
    }
    assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (0, 0));

    sleep(ms(1000)).await;
    assert_eq!(call(Ok(())).await, Ok(()));
    assert_eq!(service.starts.take(), [0, 0, 0, 0, 0, 1100]);
}

#[tokio::test(start_paused = true)]
async fn a_policys_calls_leave_a_rate_limiters_queue_when_the_circuit_opens() {
    let (limiter, breaker, service) = (RateLimiter::new(1, ms(200)), breaker(1), Service::new());
    let policy = Policy::default().rate_limit(&limiter).circuit_breaker(&breaker);
    for error in join_all((0..100).map(|_| policy.run(|| service.answer(50, Err(503))))).await {
        assert_eq!(error.unwrap_err().elapsed(), ms(50));
    }
    sleep(ms(1000)).await;
    assert_eq!(policy.run(|| service.answer(0, Ok(()))).await, Ok(()));
    assert_eq!(service.starts.take(), [0, 1050]);
}

#[tokio::test(start_paused = true)]
async fn a_queued_call_keeps_its_place_when_the_circuit_is_only_reset() {
    let (bulkhead, breaker, service) = (Bulkhead::new(1), breaker(1), Service::new());
    let call = |after| {
        let service = &service;
        defer(move || service.answer(after, Ok(()))).bulkhead(&bulkhead).circuit_breaker(&breaker)
    };
    let reset = async {
        sleep(ms(5)).await;
        breaker.reset();
    };
    let (results, ()) = tokio::join!(join_all([10, 20, 40].map(call)), reset);
    assert_eq!((results, service.starts.take()), (vec![Ok(()); 3], vec![0, 10, 30]));
}

#[tokio::test(start_paused = true)]
async fn the_delay_of_a_hedge_counts_from_the_start_of_the_first_attempt() {
    let (bulkhead, service) = (Bulkhead::new(2), Service::new());
    let hold = || defer(|| sleep(ms(1000))).bulkhead(&bulkhead);
    let hedged = defer(|| service.answer(500, Ok(()))).bulkhead(&bulkhead).hedge(ms(100), 1);
    assert_eq!(tokio::join!(hold(), hold(), hedged).2, Ok(()));
    assert_eq!(service.starts.take(), [1000, 1100]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_never_queues_and_one_that_is_left_out_costs_no_budget() {
    let (bulkhead, service) = (Bulkhead::builder(1).max_queue(1).build(), Service::new());
    let call = || defer(|| service.answer(500, Ok(()))).bulkhead(&bulkhead);
    let budget = RetryBudget::default();
    let later = async {
        sleep(ms(150)).await;
        call().await
    };
    let results = tokio::join!(call().hedge(ms(100), 3).budget(&budget), later);
    assert_eq!((results, service.starts.take()), ((Ok(()), Ok(())), vec![0, 500]));
    assert_eq!(budget.remaining(), 100);
}
