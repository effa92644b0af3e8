use futures::future::join_all;
use persevere::{
    Endpoint, Endpoints, Policy,
    breaker::{CircuitBreaker, Trip},
};
use tokio::sync::{Notify, watch};

use crate::support::*;

/// Runs `call` while `signal` is given at these times.
async fn signalled<T>(signal: &Notify, times: &[u64], call: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let signals = async {
        for &at in times {
            tokio::time::sleep_until(began + ms(at)).await;
            signal.notify_waiters();
        }
    };
    tokio::join!(call, signals).0
}

#[tokio::test(start_paused = true)]
async fn each_signal_ends_one_wait_and_the_schedule_goes_on() {
    let (script, online) = (down(), Notify::new());
    let retry = defer(|| script.call()).retry_when(always, exponential(ms(100)).retries(4));
    let result = signalled(&online, &[10, 250], retry.wake_on(|| online.notified())).await;
    assert_eq!((starts(&script), summary(result).1), (vec![0, 10, 210, 250, 1050], 5));
}

#[tokio::test(start_paused = true)]
async fn a_signal_during_an_attempt_ends_the_wait_after_it_unless_an_item_follows() {
    let (script, online) = (Script::new().fail_after(ms(20), 503), Notify::new());
    let retry = defer(|| script.call()).retry_when(always, fixed(ms(100)).retries(2));
    signalled(&online, &[5, 6], retry.wake_on(|| online.notified())).await.unwrap_err();
    assert_eq!(starts(&script), [0, 20, 140]);

    for (at, second) in [(5, 120), (15, 20)] {
        let script = Script::new().item_after(ms(10), 1).fail_after(ms(10), 503);
        let feed = defer_stream(|| script.stream()).retry_when(always, fixed(ms(100)).retries(1));
        signalled(&online, &[at], feed.wake_on(|| online.notified()).count()).await;
        assert_eq!(starts(&script)[1] - starts(&script)[0], second);
    }
}

#[tokio::test(start_paused = true)]
async fn a_network_that_is_up_all_along_takes_no_wait_away() {
    let (script, (network, state)) = (down(), watch::channel(true));
    let is_up = || {
        let mut state = state.clone();
        async move { state.wait_for(|&up| up).await.is_ok() }
    };
    let retry = defer(|| script.call()).retry_when(always, fixed(ms(100)).retries(3));
    let outage = async {
        for (gap, up) in [(150, false), (70, true)] {
            sleep(ms(gap)).await;
            network.send_replace(up);
        }
    };
    tokio::join!(retry.wake_on(is_up), outage).0.unwrap_err();
    assert_eq!(starts(&script), [0, 100, 200, 220]);
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_or_an_open_circuit_is_not_cut_short() {
    let (script, online) = (down(), Notify::new());
    let demand = |_: &Error<u16>| Verdict::RetryAfter(ms(100));
    let retry = defer(|| script.call()).retry_when(demand, immediate().retries(1));
    signalled(&online, &[10], retry.wake_on(|| online.notified())).await.unwrap_err();
    assert_eq!(starts(&script), [0, 100]);

    let script = down().succeed_after(ZERO, 7);
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(ms(50)).build();
    let policy = Policy::new(HOUR).schedule(fixed(ms(100))).circuit_breaker(&breaker);
    let call = policy.run(|| script.call()).wake_on(|| online.notified());
    assert_eq!(signalled(&online, &[10], call).await, Ok(7));
    assert_eq!(starts(&script), [0, 100]);
}

#[tokio::test(start_paused = true)]
async fn it_wakes_a_crowd_of_calls_and_streams_under_a_policy_in_a_task() {
    let task = tokio::spawn(async {
        let (policy, online) = (Policy::new(HOUR).schedule(fixed(ms(900))), Notify::new());
        let scripts: Vec<_> = (0..20).map(|_| down().succeed_after(ZERO, 7)).collect();
        let both = scripts.chunks(2).map(|pair| {
            let call = policy.run(|| pair[0].call()).wake_on(|| online.notified());
            let feed = policy.apply(defer_stream(|| pair[1].stream()), always);
            futures::future::join(call, feed.wake_on(|| online.notified()).count())
        });
        let all = join_all(Vec::from_iter(both));
        assert_eq!(signalled(&online, &[10], all).await, vec![(Ok(7), 1); 10]);
        assert!(scripts.iter().all(|script| starts(script) == [0, 10]));
    });
    task.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_starts_nothing_after_a_stop() {
    let (script, online) = (Script::new().fail_after(ms(20), 503), Notify::new());
    let retry = defer(|| script.call()).retry_when(always, fixed(HOUR));
    let call = retry.wake_on(|| online.notified()).stop_on(sleep(ms(10)));
    assert_eq!(summary(signalled(&online, &[5], call).await), (Cancelled, 1, 20, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_has_spent_its_cooperative_budget_hears_no_false_signal() {
    let (_network, state) = watch::channel(true);
    let is_up = || {
        let mut state = state.clone();
        async move { state.wait_for(|&up| up).await.is_ok() }
    };
    let script = down();
    let busy = async || {
        while tokio::task::coop::has_budget_remaining() {
            tokio::task::coop::consume_budget().await;
        }
        script.call().await
    };
    defer(busy).retry_when(always, fixed(ms(100)).retries(2)).wake_on(is_up).await.unwrap_err();
    assert_eq!(starts(&script), [0, 100, 200]);
}

#[tokio::test(start_paused = true)]
async fn of_a_crowd_behind_a_half_open_circuit_only_the_probe_is_woken() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(5)).open_for(ms(50)).build();
    let policy = Policy::new(HOUR).schedule(fixed(ms(900))).circuit_breaker(&breaker);
    let online = Notify::new();
    let scripts: Vec<_> = (0..5).map(|_| down().succeed_after(ms(10), 7)).collect();
    let calls = scripts.iter().map(|it| policy.run(|| it.call()).wake_on(|| online.notified()));
    assert_eq!(signalled(&online, &[60], join_all(calls)).await, vec![Ok(7); 5]);
    let retries: Vec<_> = scripts.iter().map(|script| starts(script)[1]).collect();
    assert_eq!(retries, [60, 900, 900, 900, 900]);
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_an_open_circuit_has_refused_is_spent() {
    let (script, online) = (down().succeed_after(ZERO, 7), Notify::new());
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(ms(50)).build();
    let policy = Policy::new(HOUR).schedule(fixed(ms(100))).circuit_breaker(&breaker);
    let call = policy.run(|| script.call()).wake_on(|| online.notified());
    // The second time only polls the call.
    let (answer, ()) = tokio::join!(signalled(&online, &[10], call), sleep(ms(70)));
    assert_eq!((answer, starts(&script)), (Ok(7), vec![0, 100]));
}

#[tokio::test(start_paused = true)]
async fn a_woken_failover_begins_again_at_the_first_endpoint() {
    let endpoints = Endpoints::new([Endpoint::new("a", ()), Endpoint::new("b", ())]);
    let (scripts, online) = ([down().succeed_after(ZERO, 7), down()], Notify::new());
    let call = defer_with(|attempt| scripts[attempt.endpoint().unwrap()].call())
        .failover(&endpoints)
        .retry_when(always, fixed(ms(900)))
        .wake_on(|| online.notified());
    assert_eq!(signalled(&online, &[10], call).await, Ok(7));
    assert_eq!(scripts.each_ref().map(starts), [vec![0, 10], vec![0]]);
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_flaps_takes_a_crowd_no_further_than_its_policys_budget() {
    async fn attempts(signals: &[u64]) -> usize {
        let (policy, online) = (Policy::new(ms(60_000)), Notify::new());
        let script = Script::new().fail_after(ms(5), 503);
        let calls = (0..300).map(|_| policy.run(|| script.call()).wake_on(|| online.notified()));
        let calls = tokio::time::timeout(ms(5000), join_all(calls));
        signalled(&online, signals, calls).await.unwrap_err();
        script.starts().len()
    }
    let signals = Vec::from_iter((1..200).map(|n| n * 20));
    let (quiet, flapping) = (attempts(&[]).await, attempts(&signals).await);
    assert!(flapping <= quiet + 5, "{flapping} attempts, against {quiet} with no signal");
}

#[tokio::test(start_paused = true)]
async fn a_signal_in_one_round_ends_no_wait_of_the_next() {
    let (script, online) =
        (Script::new().succeed_after(ms(10), 1).fail_after(ZERO, 503), Notify::new());
    let round = defer(|| script.call()).retry_when(always, fixed(ms(900)).retries(1));
    let rounds = round.wake_on(|| online.notified()).repeat(fixed(ms(100)));
    signalled(&online, &[5], drain(rounds)).await.1.unwrap_err();
    assert_eq!(starts(&script), [0, 110, 1010]);
}

#[tokio::test(start_paused = true)]
async fn with_no_signal_a_failed_endpoint_rests_for_the_wait_that_was_left_out() {
    let endpoints = Endpoints::new([Endpoint::new("a", ()), Endpoint::new("b", ())]);
    let scripts = [down().succeed_after(ZERO, 1), down().succeed_after(ZERO, 2)];
    let call = defer_with(|attempt| scripts[attempt.endpoint().unwrap()].call())
        .failover(&endpoints)
        .retry_when(always, delays([ms(900), ms(10)]))
        .wake_on(pending::<()>);
    assert_eq!(call.await, Ok(2));
}
