//! A seeded simulation on paused time: 1,000 callers with mixed deadlines share one service, which
//! is healthy, slow, rate-limited, down, and then back.

mod callers;
mod load;
mod server;
mod storms;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use callers::{Call, crowd};
use persevere::{
    Bulkhead, Policy, RateLimiter, RetryBudget,
    breaker::{BreakerEvent, CircuitBreaker, State, Trip},
    schedule::exponential,
};
use server::{PHASE, Phase, Server};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const ATTEMPT_TIMEOUT: Duration = ms(2000);
const OPEN_FOR: Duration = ms(5000);

struct Run {
    server: Server,
    calls: Vec<Call>,
    /// When the circuit changed, and to what.
    changes: Vec<(Duration, State)>,
}

impl Run {
    #[tokio::main(flavor = "current_thread", start_paused = true)]
    async fn new(seed: u64, trip: Trip, change: impl FnOnce(Policy) -> Policy) -> Self {
        let (server, changes) = (Server::new(seed), Arc::new(Mutex::new(Vec::new())));
        let (began, heard) = (server.began, changes.clone());
        let breaker = CircuitBreaker::builder(trip).open_for(OPEN_FOR).listener(move |event| {
            if let BreakerEvent::StateChanged { to, .. } = event {
                heard.lock().unwrap().push((began.elapsed(), *to));
            }
        });
        let policy = Policy::new(ms(20_000))
            .attempt_timeout(ATTEMPT_TIMEOUT)
            .circuit_breaker(&breaker.build())
            .budget(&RetryBudget::default());
        let waits = exponential(ms(100)).jitter(0.5).retries(3);
        let calls = crowd(seed, &server, &change(policy), waits).await;
        let changes = changes.lock().unwrap().clone();
        Self { server, calls, changes }
    }

    fn calls_in(&self, phase: Phase) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| Phase::at(call.began) == Some(phase))
    }

    fn assert_breaker_judges_the_server(&self) {
        let (down, back) = (Phase::Down.begins(), Phase::Back.begins());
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
            let (calls, requests) = (self.calls_in(phase).count(), self.server.requests_in(phase));
            // The budget's share and floor, and what the window before has left over.
            let most = match phase {
                Phase::Down => 1500,
                _ => calls + calls / 5 + calls / 15 + 10 * (PHASE.as_secs() as usize + 10),
            };
            assert!(calls > 5000 && requests <= most, "{phase:?}: {requests} for {calls} calls");
        }
        assert_eq!(self.server.early_returns(), 0);
    }
}

#[test]
fn a_healthy_service_is_never_shut_a_dead_one_always_is_and_load_stays_bounded() {
    let trips = [Trip::consecutive(5), Trip::rate_in_last(50, 20, 100), Trip::in_last(5, 50)];
    for (seed, trip) in (1..).zip(trips) {
        let run = Run::new(seed, trip, |policy| policy);
        run.assert_breaker_judges_the_server();
        run.assert_load_is_bounded();
        assert!(run.server.busiest(ms(1)) <= 12, "callers returned together");

        for phase in [Phase::Healthy, Phase::Slow] {
            let ends_in_phase = |call: &&Call| Phase::at(call.began + ms(1000)) == Some(phase);
            let (hurried, patient): (Vec<&Call>, _) =
                run.calls_in(phase).filter(ends_in_phase).partition(|call| call.limit < ms(1000));
            assert!(patient.iter().all(|call| call.succeeded), "{phase:?}");
            assert!(hurried.iter().filter(|call| !call.succeeded).count() > 1000, "{phase:?}");
        }
        assert!(run.calls.iter().all(|call| call.took <= call.limit));
    }
}

#[test]
fn limits_hold_in_every_phase_and_their_queues_shut_no_healthy_service() {
    let (bulkhead, limiter) = (Bulkhead::new(100), RateLimiter::new(300, ms(1000)));
    let run =
        Run::new(4, Trip::consecutive(5), |policy| policy.bulkhead(&bulkhead).rate_limit(&limiter));
    run.assert_breaker_judges_the_server();
    run.assert_load_is_bounded();
    assert_eq!((run.server.most_at_once.get(), run.server.busiest(ms(1000))), (100, 300));
    assert_eq!((bulkhead.in_use(), bulkhead.waiting(), limiter.waiting()), (0, 0, 0));
}

#[test]
fn an_adaptive_limit_does_not_shrink_for_hurried_callers_or_a_service_that_is_only_slower() {
    let bulkhead = Bulkhead::builder(50).adaptive(5..=1000).build();
    let run = Run::new(5, Trip::consecutive(5), |policy| policy.bulkhead(&bulkhead));
    run.assert_breaker_judges_the_server();
    run.assert_load_is_bounded();
    for phase in [Phase::Healthy, Phase::Slow] {
        let patient = Vec::from_iter(run.calls_in(phase).filter(|call| call.limit > ms(1000)));
        let succeeded = patient.iter().filter(|call| call.succeeded).count();
        assert!(
            succeeded * 100 >= patient.len() * 95,
            "{phase:?}: {succeeded} of {}",
            patient.len()
        );
    }
}
