//! Jitter that repeats.

use std::{collections::BTreeSet, thread, time::Duration};

use futures::{StreamExt, stream};
use persevere::{
    Endpoint, Endpoints, Policy, RateLimiter, Verdict,
    breaker::{CircuitBreaker, Trip},
    guard::{Bulkhead, Bulkheads},
    prelude::*,
    schedule::{decorrelated, fixed, from_fn},
    testing::{replay, seed},
};
use tokio::{runtime::Builder, time::sleep};

use crate::support::*;

type Starts = Vec<Duration>;

/// The starts of the attempts of one call of each kind that draws.
async fn every_kind_of_draw() -> Vec<Starts> {
    let scripts = [(); 6].map(|()| Script::new().fail_after(ms(0), 503));
    let [policy, demand, shape, own, polls, _] = &scripts;
    let jittered = fixed(secs(100)).full_jitter().retries(3);
    let (hangs, limits) = (Script::new().hang(), fixed(secs(100)).jitter(0.5));
    let drawing = from_fn(|step| Some(secs(100).mul_f64(step.random()))).retries(3);
    let default = Policy::new(secs(60));
    let _ = futures::join!(
        default.run(|| policy.call()),
        defer(|| demand.call()).retry_when(|_| Verdict::RetryAfter(secs(200)), jittered),
        defer(|| shape.call()).retry_when(|_| true, decorrelated(secs(9), secs(999)).retries(3)),
        defer(|| own.call()).retry_when(|_| true, drawing),
        defer(|| async { Ok::<_, ()>(polls.call().await) }).retry_until(|_| false, jittered),
        defer(|| hangs.call())
            .timeout_each_from(limits)
            .retry_when(|_| true, fixed(ms(1)).retries(3)),
    );
    let starts = scripts[..5].iter().chain([&hangs]).map(Script::starts);
    starts.chain([jittered.preview().collect()]).collect()
}

fn paused<R>(test: impl Future<Output = R>) -> R {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test)
}

fn on_a_new_thread(number: Option<u64>) -> Vec<Starts> {
    let test = move || {
        number.into_iter().for_each(seed);
        paused(every_kind_of_draw())
    };
    thread::spawn(test).join().unwrap()
}

#[test]
fn a_seed_repeats_every_kind_of_draw_whatever_the_thread_ran_before() {
    let first = on_a_new_thread(Some(0));
    seed(99);
    paused(every_kind_of_draw());
    seed(0);
    assert_eq!(paused(every_kind_of_draw()), first);
}

#[test]
fn another_seed_or_none_changes_every_kind_of_draw() {
    seed(1);
    for (one, other) in [(Some(1), Some(2)), (Some(1), None), (None, None)] {
        for (one, other) in on_a_new_thread(one).into_iter().zip(on_a_new_thread(other)) {
            assert_ne!(one, other);
        }
    }
}

#[test]
fn a_crowd_behind_a_breaker_and_a_budget_repeats_and_is_not_in_step() {
    let crowd = async || {
        seed(3);
        let breaker = CircuitBreaker::builder(Trip::consecutive(300)).build();
        let policy = Policy::new(secs(60)).circuit_breaker(&breaker);
        let scripts = Vec::from_iter((0..200).map(|_| Script::new().fail_after(ms(10), 503)));
        let calls = scripts.iter().cloned().map(|script| {
            let policy = policy.clone();
            tokio::spawn(async move { policy.run(|| script.call()).await.is_ok() })
        });
        futures::future::try_join_all(calls).await.unwrap();
        Vec::from_iter(scripts.iter().map(Script::starts))
    };
    let starts = paused(crowd());
    assert_eq!(paused(crowd()), starts);
    assert!(BTreeSet::from_iter(&starts).len() > 20, "{starts:?}");
}

#[test]
fn concurrent_calls_repeat_through_failover_and_limits() {
    let batch = async |number| {
        seed(number);
        let limiter = RateLimiter::new(20, secs(1));
        let west = Endpoint::new("west", ()).rate_limit(&limiter);
        let hosts = Endpoints::new([west, Endpoint::new("east", ())]);
        let bulkheads = Bulkheads::new(Bulkhead::builder(2).max_wait(secs(5)));
        let policies =
            [Policy::new(secs(9)).failover(&hosts), Policy::new(secs(9)).bulkheads(&bulkheads)];
        let script = Script::new().fail_after(ms(10), 503);
        let calls = stream::iter((0..60).map(Ok::<usize, ()>)).map_concurrent(20, |item| {
            let (policy, script) = (policies[item % 2].clone(), script.clone());
            async move { policy.run(|| script.call()).key((item % 7).to_string()).await.is_ok() }
        });
        assert_eq!(calls.count().await, 60);
        script.starts()
    };
    let starts = paused(batch(1));
    assert_eq!(paused(batch(1)), starts);
    assert_ne!(paused(batch(2)), starts);
}

/// Calls draw in the order in which they wake, so that order must repeat too.
#[tokio::test(start_paused = true)]
async fn new_settings_wake_the_waiters_of_all_keys_in_one_order() {
    let settings = |limit| Bulkhead::builder(limit).max_wait(secs(9)).max_queue(9);
    let bulkheads = Bulkheads::<u8>::new(settings(1));
    let (woken, mut order) = tokio::sync::mpsc::unbounded_channel();
    for key in 0..20 {
        let (bulkhead, woken) = (bulkheads.get(&key), woken.clone());
        tokio::spawn(async move {
            let _permits = (bulkhead.try_acquire().unwrap(), bulkhead.acquire().await.unwrap());
            woken.send(key).unwrap();
        });
    }
    sleep(ms(1)).await;
    bulkheads.set_settings(settings(2));
    for key in 0..20 {
        assert_eq!(order.recv().await, Some(key));
    }
}

/// This is how turmoil runs its hosts.
#[test]
fn runtimes_that_take_turns_on_the_thread_repeat() {
    let simulate = || {
        seed(5);
        let hosts = [(); 2].map(|()| {
            let host = Builder::new_current_thread().enable_time().start_paused(true).build();
            let (host, script) = (host.unwrap(), Script::new().fail_after(ms(0), 503));
            let server = script.clone();
            host.spawn(async move { Policy::new(secs(60)).run(|| server.call()).await });
            (host, script)
        });
        for (host, _) in hosts.iter().cycle().take(100) {
            host.block_on(async { sleep(ms(100)).await });
        }
        hosts.map(|(_, script)| script.starts())
    };
    let [one, other] = simulate();
    assert_ne!(one, other);
    assert_eq!(simulate(), [one, other]);
}

#[test]
fn a_schedule_with_its_own_seed_keeps_its_waits() {
    let waits = |number| {
        seed(number);
        Vec::from_iter(fixed(secs(100)).full_jitter().retries(5).seed(7).preview())
    };
    assert_eq!(waits(1), waits(2));
}

#[test]
fn a_replay_overrides_seeds_until_it_is_dropped_or_used_up() {
    let schedule = fixed(secs(100)).full_jitter().retries(3);
    let seeded = Vec::from_iter(schedule.seed(7).preview());
    let jitter = replay([1.0, 0.0, 0.25, 1.0]);
    assert!(schedule.seed(7).preview().eq([100, 0, 25].map(secs)));
    assert!(schedule.preview().ne(schedule.preview()));
    drop((jitter, replay([1.0])));
    assert!(schedule.seed(7).preview().eq(seeded));
}

#[test]
#[should_panic = "`replay` takes numbers from 0 to 1, not NaN"]
fn a_replay_refuses_what_is_no_share() {
    let _jitter = replay([0.5, f64::NAN]);
}

#[test]
fn a_replayed_share_of_one_is_the_highest_random_number_below_one() {
    let _jitter = replay([1.0]);
    let gap = from_fn(|step| Some(secs(1).mul_f64(f64::from(step.random() < 1.0) * step.random())));
    assert_eq!(gap.preview().next(), Some(secs(1)));
}

#[test]
fn a_wait_that_can_have_only_one_length_uses_up_no_replayed_share() {
    let _jitter = replay([1.0, 0.0]);
    let waits = [ms(0), secs(1)].map(|wait| fixed(wait).full_jitter().preview().next());
    assert_eq!(waits, [Some(ms(0)), Some(secs(1))]);
}
