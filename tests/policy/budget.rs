//! The budget that a policy has by default. `tests/crowd` has it under load.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, pending};
use futures::{FutureExt, poll};
use persevere::breaker::{CircuitBreaker, Trip};
use persevere::observe::Event;
use persevere::schedule::{fixed, immediate};
use persevere::{Error, ErrorKind, Policy, RetryBudget, StopReason, Verdict, defer};
use tokio::time::{Instant, sleep};

use crate::support::{ms, secs};

async fn down() -> Result<(), u16> {
    Err(503)
}

fn left(policy: &Policy) -> (u32, u32) {
    policy.settings().budget.map(|budget| (budget.remaining(), budget.waiting())).unwrap()
}

/// Spends the whole budget in no time.
async fn drain(policy: &Policy) {
    let once = policy.clone().schedule(immediate()).retries(1);
    while left(policy).0 > 0 {
        once.run(down).await.unwrap_err();
    }
}

/// Fails once, and then gives the time since it was made.
fn second_try(policy: &Policy) -> impl Future<Output = Result<Duration, Error<u16>>> + use<> {
    let (began, mut has_failed) = (Instant::now(), false);
    policy.run(move || {
        let answer = if has_failed { Ok(began.elapsed()) } else { Err(503) };
        has_failed = true;
        std::future::ready(answer)
    })
}

#[tokio::test(start_paused = true)]
async fn a_lone_caller_makes_every_retry_on_time() {
    let policy = Policy::default().schedule(fixed(ms(1))).retries(1000);
    for _ in 0..3 {
        let error = policy.run(down).await.unwrap_err();
        assert_eq!((error.attempts(), error.elapsed()), (1001, secs(1)));
    }
    let error = policy.attempt_timeout(ms(1)).run(pending::<Result<(), u16>>).await.unwrap_err();
    assert_eq!((error.attempts(), error.elapsed()), (1001, ms(2001)));
}

#[tokio::test(start_paused = true)]
async fn clones_share_the_budget_even_if_they_were_made_before_the_first_call() {
    static POLICY: Policy = Policy::new(Duration::from_secs(60));
    let clone = POLICY.clone().total(secs(1));
    drain(&POLICY).await;
    assert_eq!((left(&clone), left(&Policy::default())), ((0, 0), (100, 0)));
}

#[tokio::test(start_paused = true)]
async fn with_no_budget_a_crowd_makes_every_retry() {
    let policy = Policy::default().retries(3).no_budget();
    let errors = join_all((0..500).map(|_| policy.run(down))).await;
    assert!(errors.iter().all(|error| error.as_ref().unwrap_err().attempts() == 4));
}

#[tokio::test(start_paused = true)]
async fn time_gives_two_retries_a_second_and_five_answers_give_one() {
    let policy = Policy::default();
    drain(&policy).await;
    sleep(secs(3)).await;
    assert_eq!(left(&policy), (6, 0));
    for (calls, remaining) in [(4, 6), (1, 7), (1000, 100)] {
        join_all((0..calls).map(|_| policy.run(|| async {}))).await;
        assert_eq!(left(&policy), (remaining, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_its_turn_and_the_events_say_so() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    let policy = Policy::default().schedule(fixed(ms(100)));
    drain(&policy).await;
    let policy = policy.observe("", move |_: &str, event: &Event| match event {
        Event::RetryScheduled { budget_left, .. } => {
            heard.lock().unwrap().push(format!("{budget_left:?} left"));
        }
        Event::BudgetWaited { waited, .. } => heard.lock().unwrap().push(format!("{waited:?}")),
        _ => {}
    });
    assert_eq!(second_try(&policy).await, Ok(ms(500)));
    assert_eq!(*events.lock().unwrap(), ["Some(0) left", "400ms"]);
    assert_eq!(left(&policy), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_turn_does_not_come_fails_with_its_own_error() {
    let policy = Policy::default().schedule(fixed(ms(100)));
    drain(&policy).await;
    let ending = |error: Error<u16>| (error.kind(), error.elapsed(), error.stop_reason());
    let expected = (ErrorKind::Failed, ms(200), Some(StopReason::BudgetSpent));
    let hurried = policy.run(down).timeout_total(ms(200));
    let (short, hurried) = tokio::join!(second_try(&policy.clone().total(ms(200))), hurried);
    assert_eq!(short.map_err(ending), Err(expected));
    assert_eq!(hurried.map_err(ending), Err(expected));
    assert_eq!(left(&policy), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_comes_after_the_schedules_within_is_passed_on() {
    let policy = Policy::default().schedule(fixed(ms(100)).within(ms(300)));
    drain(&policy).await;
    assert_eq!(second_try(&policy).await.unwrap_err().attempts(), 1);
    assert_eq!(left(&policy), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_or_stopped_leaves_the_queue_and_takes_no_retry() {
    let policy = Policy::default().schedule(immediate());
    drain(&policy).await;
    let mut served = second_try(&policy).boxed();
    assert!(poll!(&mut served).is_pending());
    let stopped = policy.run(down).stop_on(sleep(ms(100))).await;
    assert_eq!((stopped.unwrap_err().attempts(), left(&policy)), (1, (0, 1)));
    sleep(ms(400)).await;
    assert_eq!(left(&policy), (0, 0));
    drop(served);
    assert_eq!(left(&policy), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_does_not_hold_up_the_others_for_long() {
    let policy = Policy::default().schedule(immediate());
    drain(&policy).await;
    let mut calls = [(); 3].map(|()| second_try(&policy).boxed());
    for call in &mut calls {
        assert!(poll!(call).is_pending());
    }
    assert_eq!((&mut calls[0]).await, Ok(ms(5500)));
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_ends_all_waits_at_the_next_turn() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(20)).build();
    let policy = Policy::default().schedule(immediate());
    drain(&policy).await;
    let policy = policy.circuit_breaker(&breaker);
    for error in join_all((0..20).map(|_| policy.run(down))).await {
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::CircuitOpen && error.elapsed() <= ms(500), "{error:?}");
    }
    assert_eq!(left(&policy), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_budget_which_a_flood_of_keys_does_not_refill() {
    let policy = Policy::default();
    let of = |key| policy.settings().budget_for(key).unwrap().remaining();
    while of("down") > 0 {
        policy.clone().schedule(immediate()).retries(1).run(down).key("down").await.unwrap_err();
    }
    let memory = allocation_counter::measure(|| {
        (0..100_000).for_each(|key| drop(policy.run(down).key(key.to_string())));
    });
    assert!(memory.bytes_max < 100_000, "{memory:?}");
    assert_eq!((of("down"), of("up"), left(&policy).0), (0, 100, 100));
}

#[tokio::test(start_paused = true)]
async fn a_second_key_replaces_the_first() {
    let policy = Policy::default().schedule(immediate()).retries(1);
    policy.run(down).key("a").key("b").await.unwrap_err();
    policy.run(down).key("a").key("").await.unwrap_err();
    let of = |key| policy.settings().budget_for(key).unwrap().remaining();
    assert_eq!(["a", "b", ""].map(of), [100, 99, 99]);
}

/// Timed from its planned start, a woken retry would seem to take no time. All others would then
/// look slow beside it, and earn nothing back.
#[tokio::test(start_paused = true)]
async fn a_woken_retry_is_timed_from_when_it_started() {
    let policy = Policy::default().attempt_timeout(ms(100)).schedule(fixed(secs(1)));
    let (began, mut takes) = (Instant::now(), [secs(1), ms(40)].into_iter());
    let answer = |time| sleep(time).map(Ok::<(), u16>);
    // After its timeout it pays at once, for a retry at 1.1 s that is woken at 0.2 s.
    let woken = policy.run(|| answer(takes.next().unwrap()));
    let woken = woken.wake_on(|| tokio::time::sleep_until(began + ms(200)));
    let others = async {
        sleep(ms(110)).await;
        let policy = policy.clone().schedule(immediate());
        let calls = (0..200).map(|_| {
            let mut is_first = true;
            policy.run(move || {
                let fails = std::mem::take(&mut is_first);
                sleep(ms(if fails { 100 - 1 } else { 40 }))
                    .map(move |()| if fails { Err(503) } else { Ok(()) })
            })
        });
        assert!(join_all(calls).await.iter().all(Result::is_ok));
        began.elapsed()
    };
    let (woken, took) = tokio::join!(woken, others);
    assert_eq!((woken, took), (Ok(()), ms(110 + 99 + 40 + 40)));
}

#[tokio::test(start_paused = true)]
async fn idle_keys_are_searched_for_only_when_the_number_of_keys_has_doubled() {
    let policy = Policy::default();
    let settings = policy.settings();
    let of = |key: &str| settings.budget_for(key).unwrap();
    // A search forgets this key, so that its budget has to be made again.
    let has_searched = || allocation_counter::measure(|| drop(of("idle"))).count_total > 0;
    of("idle");
    let (mut in_use, mut searches) = (Vec::new(), Vec::new());
    for key in 1..=1000 {
        in_use.push(of(&key.to_string()));
        searches.extend(has_searched().then_some(key));
    }
    assert_eq!(searches, [64, 126, 250, 498, 994]);
}

#[tokio::test(start_paused = true)]
async fn a_slower_answer_lets_no_more_retries_start_if_it_took_over_a_quarter_of_its_limit() {
    for (limit, expected) in
        [(399, &[500, 510, 510][..]), (400, &[500, 510, 510, 610, 610, 610, 610])]
    {
        let policy = Policy::default().schedule(immediate()).attempt_timeout(ms(limit));
        drain(&policy).await;
        let (began, retries) = (Instant::now(), &Mutex::new(Vec::new()));
        let call = |_| {
            let mut has_failed = false;
            policy.run(move || {
                let is_retry = std::mem::replace(&mut has_failed, true);
                async move {
                    if !is_retry {
                        return down().await;
                    }
                    let at = began.elapsed().as_millis();
                    retries.lock().unwrap().push(at);
                    sleep(ms(if at == 500 { 10 } else { 100 })).await;
                    Ok(())
                }
            })
        };
        tokio::time::timeout(ms(650), join_all((0..20).map(call))).await.unwrap_err();
        assert_eq!(*retries.lock().unwrap(), expected, "{limit} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn answers_to_calls_that_cannot_retry_give_nothing() {
    let policy = Policy::default();
    drain(&policy).await;
    join_all((0..10).map(|_| policy.clone().no_retry().run(|| async {}))).await;
    assert_eq!(left(&policy), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_free_after_a_demand_of_a_second_if_the_callee_has_answered_others() {
    for (demand, has_answered, remaining) in [(1000, true, 4), (1000, false, 3), (999, true, 3)] {
        let policy = Policy::default().schedule(fixed(secs(2))).retries(1);
        drain(&policy).await;
        let filter = |_: &Error<u16>| Verdict::RetryAfter(ms(demand));
        let other = async {
            if has_answered {
                policy.run(|| async {}).await.unwrap();
            }
        };
        let (result, ()) = tokio::join!(biased; policy.apply(defer(down), filter), other);
        let found = (result.unwrap_err().attempts(), left(&policy).0);
        assert_eq!(found, (2, remaining), "{demand} ms, {has_answered}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_schedule_is_over_gives_up_only_if_the_retries_of_others_fail() {
    for (retry_takes, all_retry) in [(secs(30), true), (secs(0), false)] {
        let policy = Policy::default().schedule(immediate()).retries(1);
        drain(&policy).await;
        let call = |_| {
            let mut waits = [secs(0), retry_takes].into_iter();
            policy.run(move || sleep(waits.next().unwrap()).then(|()| down()))
        };
        let results = join_all((0..20).map(call)).await;
        assert_eq!(results.into_iter().all(|it| it.unwrap_err().attempts() == 2), all_retry);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_a_budget_that_time_does_not_refill() {
    let budget = RetryBudget::builder().floor_per_second(0).build();
    let error = Policy::default().budget(&budget).run(down).await.unwrap_err();
    assert_eq!((error.elapsed(), error.stop_reason()), (ms(0), Some(StopReason::BudgetSpent)));
}

#[tokio::test(start_paused = true)]
async fn an_answered_retry_lets_two_more_start_unless_an_attempt_has_failed_meanwhile() {
    for (has_failed, expected) in [(false, &[500, 510, 510][..]), (true, &[500, 510])] {
        let policy = Policy::default().schedule(immediate());
        drain(&policy).await;
        let (began, retries) = (Instant::now(), &Mutex::new(Vec::new()));
        let call = async |fails_at| {
            let mut is_retry = false;
            let attempt = || {
                let is_retry = std::mem::replace(&mut is_retry, true);
                retries.lock().unwrap().extend(is_retry.then(|| began.elapsed().as_millis()));
                sleep(ms(if is_retry { 10 } else { fails_at }))
                    .map(move |()| if is_retry { Ok(()) } else { Err(503) })
            };
            policy.run(attempt).await
        };
        let calls = [0, 0, 0, if has_failed { 505 } else { 0 }].map(call);
        tokio::time::timeout(ms(515), join_all(calls)).await.unwrap_err();
        assert_eq!(*retries.lock().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn answered_retries_never_raise_it_above_its_reserve() {
    let policy = Policy::default().schedule(immediate());
    for _ in 0..10 {
        second_try(&policy).await.unwrap();
    }
    assert_eq!(left(&policy), (100, 0));
}

#[tokio::test(start_paused = true)]
async fn once_a_timeout_has_found_no_retry_none_gets_one_until_the_callee_answers() {
    // The first to time out is alone at that moment, so its retry is free.
    for (has_answered, retries) in [(false, 1), (true, 4)] {
        let policy = Policy::default().schedule(immediate()).retries(1).attempt_timeout(ms(100));
        let hang = async || policy.run(pending::<Result<(), u16>>).await.unwrap_err().attempts();
        drain(&policy).await;
        tokio::join!(hang(), hang());
        sleep(secs(2)).await;
        if has_answered {
            policy.run(|| async {}).await.unwrap();
        }
        let attempts: u32 = join_all((0..4).map(|_| hang())).await.iter().sum();
        assert_eq!(attempts - 4, retries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_callers_first_retry_is_paid_for_if_it_can_be_and_is_else_free() {
    let policy = Policy::default().schedule(fixed(ms(1))).retries(1);
    drain(&policy).await;
    sleep(ms(100)).await;
    assert_eq!(second_try(&policy).await, Ok(ms(1)));
    sleep(secs(1)).await;
    policy.run(down).await.unwrap_err();
    assert_eq!(left(&policy), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_waiter_behind_one_that_leaves_has_the_next_turn_on_time() {
    let policy = Policy::default().schedule(immediate());
    drain(&policy).await;
    let oldest = tokio::spawn(second_try(&policy));
    let [leaves, _newest] = [(); 2].map(|()| tokio::spawn(policy.clone().retries(1).run(down)));
    // The newest has had the first turn by now.
    sleep(ms(600)).await;
    leaves.abort();
    assert_eq!(oldest.await.unwrap(), Ok(secs(1)));
}
