//! A seeded simulation on paused time: 1,000 callers with mixed deadlines share one service, which
//! is healthy, slow, rate-limited, down, and then back.

mod service;
mod storms;

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use persevere::{
    Bulkhead, Error, Policy, RateLimiter, RetryBudget, Verdict,
    breaker::{BreakerEvent, CircuitBreaker, Class, State, Trip},
    prelude::*,
    schedule::exponential,
    testing::simulation::{Call, Latency, Load, Report, ServerError, Simulation, elapsed},
};
use service::{PHASE, Phase, RETRY_AFTER, Service};
use tokio::time::Instant;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const ATTEMPT_TIMEOUT: Duration = ms(2000);
const OPEN_FOR: Duration = ms(5000);

fn verdict(error: &Error<ServerError>) -> Verdict {
    if error.failed_with(|failure| failure.retry_after().is_some()) {
        Verdict::RetryAfter(RETRY_AFTER)
    } else {
        (!error.is_rejected()).into()
    }
}

fn class(failure: &ServerError) -> Class {
    if failure.retry_after().is_some() { Class::Ignored } else { Class::Failure }
}

struct Run {
    service: Service,
    report: Report,
    /// The deadline of each call.
    limits: Vec<Duration>,
    /// When the circuit changed, and to what.
    changes: Vec<(Duration, State)>,
}

impl Run {
    /// Each caller makes a call about every two seconds, with a deadline of its own.
    fn new(seed: u64, trip: Trip, change: impl Fn(Policy) -> Policy) -> Self {
        let changes = Arc::new(Mutex::new(Vec::new()));
        let policy = || {
            let heard = changes.clone();
            let breaker = CircuitBreaker::builder(trip).open_for(OPEN_FOR).listener(move |event| {
                if let BreakerEvent::StateChanged { to, .. } = event {
                    heard.lock().unwrap().push((elapsed(), *to));
                }
            });
            let policy = Policy::new(ms(20_000))
                .attempt_timeout(ATTEMPT_TIMEOUT)
                .schedule(exponential(ms(100)).jitter(0.5).retries(3))
                .circuit_breaker(&breaker.build())
                .budget(&RetryBudget::default());
            change(policy)
        };
        let (service, limits) = (Service::new(), RefCell::new(Vec::new()));
        let rng = RefCell::new(Rng::with_seed(seed));
        let load = Load::closed(1000, Latency::uniform(ms(0)..=ms(4000)));
        let simulation = Simulation::new(load, Phase::Back.time().end).seed(seed);
        let report = simulation.clients(1, policy).run(async |policy| {
            let mut rng = rng.borrow_mut().fork();
            let limit = ms(rng.choice([5, 10, 100, 500, 5000, 30_000]).unwrap());
            limits.borrow_mut().push(limit);
            let (form, not_before) = (rng.u8(..3), Cell::default());
            let request = defer(|| service.request(&not_before, rng.bool()));
            let call = policy.apply(request, verdict).classify(class);
            match form {
                0 => call.timeout_total(limit).await.map_err(drop),
                1 => call.timeout_total_at(Instant::now() + limit).await.map_err(drop),
                _ => PersevereExt::timeout_total(call, limit)
                    .propagate_deadline()
                    .await
                    .map_err(drop),
            }
        });
        let changes = changes.lock().unwrap().clone();
        Self { service, report, limits: limits.take(), changes }
    }

    /// Each with its deadline.
    fn calls(&self) -> impl Iterator<Item = (Call, Duration)> {
        self.report.calls().iter().copied().zip(self.limits.iter().copied())
    }

    fn calls_in(&self, phase: Phase) -> impl Iterator<Item = (Call, Duration)> {
        self.calls().filter(move |(call, _)| phase.time().contains(&call.start))
    }

    /// The most requests in any stretch of this length.
    fn busiest(&self, length: Duration) -> usize {
        let requests = self.service.requests(&self.report);
        let from =
            |(index, &at): (usize, _)| requests[index..].partition_point(|&it| it < at + length);
        requests.iter().enumerate().map(from).max().unwrap_or(0)
    }

    fn assert_breaker_judges_the_server(&self) {
        let (down, back) = (Phase::Down.time().start, Phase::Back.time().start);
        let (opened, _) = *self.changes.first().expect("a dead service was never shut");
        assert!(opened >= down, "a healthy service was shut at {opened:?}");
        assert!(opened <= down + ATTEMPT_TIMEOUT, "a dead service was shut only at {opened:?}");

        let closings = self.changes.iter().filter(|(_, state)| *state == State::Closed);
        let [(closed, _)] = closings.copied().collect::<Vec<_>>()[..] else {
            panic!("it should close once: {:?}", self.changes)
        };
        // The last probe may hang, and a few hurried ones may follow that say nothing.
        assert!((back..back + ATTEMPT_TIMEOUT * 2 + OPEN_FOR).contains(&closed), "{closed:?}");
        assert_eq!(self.changes.last(), Some(&(closed, State::Closed)));
    }

    fn assert_load_is_bounded(&self) {
        for phase in Phase::ALL {
            let report = self.report.during(phase.time());
            let (calls, requests) = (report.calls().len(), self.service.requests(&report).len());
            // The budget's share and floor, and what the window before has left over.
            let most = match phase {
                Phase::Down => 1500,
                _ => calls + calls / 5 + calls / 15 + 10 * (PHASE.as_secs() as usize + 10),
            };
            assert!(calls > 5000 && requests <= most, "{phase:?}: {requests} for {calls} calls");
        }
        assert_eq!(self.service.early_returns.get(), 0);
    }
}

#[test]
fn a_healthy_service_is_never_shut_a_dead_one_always_is_and_load_stays_bounded() {
    let trips = [Trip::consecutive(5), Trip::rate_in_last(50, 20, 100), Trip::in_last(5, 50)];
    for (seed, trip) in (1..).zip(trips) {
        let run = Run::new(seed, trip, |policy| policy);
        run.assert_breaker_judges_the_server();
        run.assert_load_is_bounded();
        assert!(run.busiest(ms(1)) <= 12, "callers returned together");

        for phase in [Phase::Healthy, Phase::Slow] {
            let ends_in_phase =
                |(call, _): &(Call, _)| phase.time().contains(&(call.start + ms(1000)));
            let (hurried, patient): (Vec<_>, _) =
                run.calls_in(phase).filter(ends_in_phase).partition(|(_, limit)| *limit < ms(1000));
            assert!(patient.iter().all(|(call, _)| call.succeeded), "{phase:?}");
            assert!(hurried.iter().filter(|(call, _)| !call.succeeded).count() > 1000, "{phase:?}");
        }
        assert!(run.calls().all(|(call, limit)| call.elapsed <= limit));
    }
}

#[test]
fn limits_hold_in_every_phase_and_their_queues_shut_no_healthy_service() {
    let (bulkhead, limiter) = (Bulkhead::new(100), RateLimiter::new(300, ms(1000)));
    let run =
        Run::new(4, Trip::consecutive(5), |policy| policy.bulkhead(&bulkhead).rate_limit(&limiter));
    run.assert_breaker_judges_the_server();
    run.assert_load_is_bounded();
    assert_eq!((run.service.most_at_once.get(), run.busiest(ms(1000))), (100, 300));
    assert_eq!((bulkhead.in_use(), bulkhead.waiting(), limiter.waiting()), (0, 0, 0));
}

#[test]
fn an_adaptive_limit_does_not_shrink_for_hurried_callers_or_a_service_that_is_only_slower() {
    let bulkhead = Bulkhead::builder(50).adaptive(5..=1000).build();
    let run = Run::new(5, Trip::consecutive(5), |policy| policy.bulkhead(&bulkhead));
    run.assert_breaker_judges_the_server();
    run.assert_load_is_bounded();
    for phase in [Phase::Healthy, Phase::Slow] {
        let patient = Vec::from_iter(run.calls_in(phase).filter(|(_, limit)| *limit > ms(1000)));
        let succeeded = patient.iter().filter(|(call, _)| call.succeeded).count();
        assert!(
            succeeded * 100 >= patient.len() * 95,
            "{phase:?}: {succeeded} of {}",
            patient.len()
        );
    }
}
