//! What calls see of a reload.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::{FutureExt, StreamExt, stream};
use persevere::{ErrorKind, Policy, observe::Event, prelude::*};
use tokio::time::sleep;

use super::{line, read};
use crate::support::{Calls, Gate, Log, down, secs};

#[tokio::test(start_paused = true)]
async fn running_calls_finish_under_the_old_settings_and_later_ones_take_the_new() {
    let policy = read("total=10s attempt_timeout=3s schedule=fixed schedule.delay=1s");
    let (old, new) = (Calls::new().hang(), Calls::new().hang());
    let later = async {
        sleep(secs(1)).await;
        policy
            .reload(read("total=5s attempt_timeout=1s schedule=fixed schedule.delay=2s"))
            .unwrap();
        policy.run(|| new.call()).await
    };
    let (first, second) = tokio::join!(policy.run(|| old.call()), later);

    assert_eq!(
        (first.unwrap_err().elapsed(), old.starts()),
        (secs(10), [0, 4, 8].map(secs).into())
    );
    assert_eq!((second.unwrap_err().elapsed(), new.starts().len()), (secs(4), 2));
}

#[tokio::test(start_paused = true)]
async fn a_running_stream_keeps_its_limit_on_silence() {
    let policy = read("idle_timeout=30s retries=0");
    let silent = || policy.apply(defer_stream(stream::pending::<Result<(), u16>>), |_| true);
    let mut old = Box::pin(silent());
    assert!(old.next().now_or_never().is_none());

    policy.reload(read("idle_timeout=2s retries=0")).unwrap();
    assert_eq!(Box::pin(silent()).next().await.unwrap().unwrap_err().elapsed(), secs(2));
    assert_eq!(old.next().await.unwrap().unwrap_err().elapsed(), secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_static_policy_reloads_and_a_total_of_zero_keeps_its_meaning() {
    static POLICY: Policy = Policy::new(secs(10));
    let call = || POLICY.run(pending::<Result<(), u16>>);

    POLICY.reload(read("total=0")).unwrap();
    assert_eq!(call().await.map_err(|it| (it.attempts(), it.elapsed())), Err((1, secs(60))));
    POLICY.reload(Policy::new(secs(0))).unwrap();
    assert_eq!(call().await.map_err(|it| (it.attempts(), it.elapsed())), Err((0, secs(0))));
}

#[test]
fn bad_settings_change_nothing_and_name_their_fault() {
    let policy = read("total=10s bulkhead=3 breaker.failures=5");
    let before = line(&policy);
    let text = "total=1s bulkhead=9 breaker.failures=0";
    let error = text.parse().map(|new| policy.reload(new)).unwrap_err();
    assert_eq!((error.field(), line(&policy)), ("breaker.failures", before));
}

#[tokio::test(start_paused = true)]
async fn observers_and_guards_of_your_own_stay_and_those_of_the_new_policy_are_not_used() {
    let log = Log::default();
    let with_own = |policy: Policy, name| {
        let heard = log.clone();
        policy.guard(Gate::new(name, 9, &log)).observe(name, move |name: &str, event: &Event| {
            if let Event::AttemptStarted { .. } = event {
                heard.push(format!("{name} hears"));
            }
        })
    };
    let policy = with_own(read("bulkhead=1"), "old");
    policy.reload(with_own(read("bulkhead=off"), "new")).unwrap();
    policy.run(|| async { 7 }).await.unwrap();
    assert_eq!(log.take(), ["old hears", "old 1: succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_may_reload_its_own_policy() {
    let policy = read("retries=2 breaker.failures=9");
    let (own, script) = (policy.clone(), down());
    let observed = policy.clone().observe("", move |_: &str, _: &Event| {
        own.reload(read("retries=0 breaker.failures=2")).unwrap();
    });
    let error = observed.run(|| script.call()).await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, 2));
}

#[cfg(feature = "tower")]
#[tokio::test(start_paused = true)]
async fn a_reload_reaches_a_tower_service() {
    use tower::{Layer, ServiceExt, service_fn};

    let policy = read("retries=0");
    let service = persevere::tower::PolicyLayer::new(policy.clone(), |()| Some(()))
        .layer(service_fn(|()| async { Err::<(), _>(503) }));
    assert_eq!(service.clone().oneshot(()).await.unwrap_err().attempts(), 1);
    policy.reload(read("retries=2")).unwrap();
    assert_eq!(service.oneshot(()).await.unwrap_err().attempts(), 3);
}

#[test]
fn a_call_allocates_nothing_after_a_reload() {
    let policy = read("total=10s");
    let observed = policy.clone().observe("db", |_: &str, _: &Event| {});
    policy.reload(read("total=5s schedule=immediate breaker.failures=5 bulkhead=2")).unwrap();
    let calls = || {
        for policy in [&policy, &policy.clone().no_retry(), &observed] {
            assert_eq!(policy.run(|| async { 7 }).now_or_never(), Some(Ok(7)));
        }
    };
    calls();
    assert_eq!(allocation_counter::measure(calls).count_total, 0);
}

#[test]
fn threads_see_whole_settings_and_reloads_that_race_do_not_mix() {
    let numbered = |n: u64| read(&format!("total={n}s retries={n} bulkhead={n}"));
    let (policy, is_over) = (numbered(1), AtomicBool::new(false));
    let follower = policy.clone().observe("", |_: &str, _: &Event| {});
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                for settings in [policy.settings(), follower.settings()] {
                    assert_eq!(settings.total, settings.retries.map(|n| secs(n.into())));
                }
            }
        });
        let reloads = [2, 3].map(|n| {
            let (policy, new) = (&policy, numbered(n));
            scope.spawn(move || (0..2_000).for_each(|_| policy.reload(new.clone()).unwrap()))
        });
        let ends = reloads.map(|thread| thread.join().is_ok());
        is_over.store(true, Relaxed);
        assert_eq!(ends, [true; 2]);
    });
    assert!([2, 3].map(|n| line(&numbered(n))).contains(&line(&follower)));
}
