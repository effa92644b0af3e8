//! Proofs about random waits.

use std::{cell::Cell, future::pending, time::Duration};

use futures::{StreamExt, stream};
use persevere::{
    Endpoint, Endpoints, Policy,
    guard::Bulkhead,
    prelude::*,
    schedule::{decorrelated, exponential, fixed, from_fn},
    testing::{ExploreError, Explorer, Report, around, replay, seed},
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{explore::counterexample, support::*};

/// Every attempt fails after `latency`.
async fn failing(
    schedule: impl Schedule + Clone,
    latency: Duration,
    longest: Duration,
) -> Result<Report, ExploreError> {
    let build =
        |script: Script, _| defer(move || script.call()).retry_when(|_| true, schedule.clone());
    Explorer::new(build).fail_after([latency], 503).never_longer_than(longest).explore().await
}

#[track_caller]
fn assert_proves(result: Result<Report, ExploreError>, worst_case: Duration) {
    let report = result.unwrap();
    assert_eq!((report.is_exhaustive(), report.worst_case()), (true, worst_case), "{report}");
}

#[track_caller]
fn assert_no_proof(result: Result<Report, ExploreError>, reason: &str) {
    let report = result.unwrap();
    assert!(!report.is_exhaustive());
    assert_says(&report.to_string(), &["no proof", reason]);
}

/// The numbers of the `replay` in a counterexample.
pub fn draws_of(text: &str) -> Vec<f64> {
    let Some((_, rest)) = text.split_once("replay([") else { return Vec::new() };
    rest.split_once("])").unwrap().0.split(", ").map(|it| it.parse().unwrap()).collect()
}

async fn one_wait(script: &Script, schedule: impl Schedule) {
    let schedule = persevere::schedule::Backoff::new(schedule).retries(1);
    let _ = defer(|| script.call()).retry_when(|_| true, schedule).await;
}

#[tokio::test(start_paused = true)]
async fn no_seed_hides_the_longest_waits() {
    seed(0);
    let schedule = fixed(secs(1)).full_jitter().retries(2);
    for schedule in [schedule, schedule.seed(0)] {
        let found = counterexample(failing(schedule, ms(0), ms(1200)).await).to_string();
        assert_says(&found, &["it took 2s", "replay([1.0, 1.0])"]);
        assert_proves(failing(schedule, ms(0), secs(2)).await, secs(2));
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_jitter_has_its_exact_worst_case() {
    let day = secs(86_400);
    let around = fixed(secs(1)).jitter_around(0.5).retries(3);
    assert_proves(failing(around, ms(0), day).await, ms(4500));
    let floored = fixed(secs(1)).full_jitter().min_delay(ms(300)).retries(3);
    assert_proves(failing(floored, ms(0), day).await, secs(3));
    let growing = decorrelated(ms(100), secs(2)).retries(3);
    assert_proves(failing(growing, ms(0), day).await, ms(300 + 900 + 2000));
    let shorter = fixed(secs(1)).full_jitter().or(fixed(secs(2)).full_jitter()).retries(2);
    assert_proves(failing(shorter, ms(0), day).await, secs(2));
}

#[tokio::test(start_paused = true)]
async fn the_wait_that_only_just_fits_is_found_and_replayed() {
    // Both extremes are short: the longest wait does not fit, so the call gives up at once.
    let schedule = fixed(secs(100)).full_jitter().within(ms(77_777)).retries(2);
    assert_proves(failing(schedule, secs(5), secs(83)).await, ms(82_777));

    let found = counterexample(failing(schedule, secs(5), ms(82_776)).await);
    let _jitter = replay(draws_of(&found.to_string()));
    let (script, began) = (Script::new().fail_after(secs(5), 503), Instant::now());
    let _ = defer(|| script.call()).retry_when(|_| true, schedule).await;
    assert_eq!(began.elapsed(), ms(82_777));
}

#[tokio::test(start_paused = true)]
async fn a_policy_inside_the_code_is_explored_also_in_a_task() {
    let explorer = || {
        let service = |script: Script, _| {
            tokio::spawn(
                async move { Policy::new(secs(10)).retries(3).run(|| script.call()).await },
            )
        };
        Explorer::new(service).fail_after([ms(0)], 503)
    };
    assert_proves(explorer().explore().await, ms(250 + 500 + 1000));
    let slow = explorer().succeed_after([secs(9)], 7).fail_after([secs(3)], 503).hang();
    assert_proves(slow.never_longer_than(secs(10)).explore().await, secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_total_that_cuts_only_some_runs_is_proved() {
    let explorer = Explorer::new(|script: Script, _| {
        defer(move || script.call())
            .timeout_each(ms(500))
            .retry_when(|_| true, fixed(ms(400)).full_jitter().retries(2))
            .timeout_total(ms(1500))
    });
    let explorer = explorer.succeed_after(around(ms(500)), 7).fail_after([ms(0)], 503).hang();
    assert_proves(explorer.at_most_attempts(3).explore().await, ms(1500));
}

#[tokio::test(start_paused = true)]
async fn full_jitter_between_two_timeouts_is_proved_in_few_runs() {
    let explore = |retries, total| {
        let schedule = exponential(ms(100)).full_jitter().retries(retries);
        let explorer = Explorer::new(move |script: Script, _| {
            let attempt = defer(move || script.call()).timeout_each(ms(500));
            attempt.retry_when(|_| true, schedule).timeout_total(total)
        });
        explorer.fail_after([ms(10)], 503).hang().depth(retries + 1).max_runs(15_000).explore()
    };
    assert_proves(explore(3, secs(3)).await, ms(4 * 500 + 100 + 200 + 400));
    assert_proves(explore(4, secs(3)).await, secs(3));
}

#[tokio::test(start_paused = true)]
async fn failover_is_proved_although_it_rounds_shares_of_the_time_left() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let hosts = Endpoints::new([Endpoint::new("west", ()), Endpoint::new("east", ())]);
        Policy::new(secs(10)).retries(3).failover(&hosts).run(|| script.call()).await
    });
    assert_proves(explorer.fail_after([ms(10)], 503).hang().explore().await, secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_rounded_share_is_proved_past_a_draw_that_is_not_used() {
    for parts in [2, 3, 10] {
        let explorer = Explorer::new(move |_: Script, _| async move {
            let began = Instant::now();
            for wait in fixed(ms(100)).full_jitter().retries(3).preview().skip(1) {
                sleep(wait).await;
            }
            sleep((secs(1) - began.elapsed()) / parts).await;
        });
        assert_proves(explorer.hang().explore().await, ms(200 + 800u64.div_ceil(parts.into())));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_uses_no_script_spoils_the_proof() {
    // A retry that meets the other task's permit takes a slow way round.
    let explorer = Explorer::new(|script: Script, _| async move {
        let bulkhead = Bulkhead::builder(1).max_wait(ms(0)).build();
        let shared = bulkhead.clone();
        let holder = tokio::spawn(async move {
            sleep(secs(400)).await;
            let _permit = shared.try_acquire();
            sleep(ms(5)).await;
        });
        let schedule = fixed(secs(1000)).full_jitter().retries(1);
        let call = defer(|| script.call()).bulkhead(&bulkhead).retry_when(|_| true, schedule);
        if call.await.is_err_and(|error| error.is_rejected()) {
            sleep(secs(6000)).await;
        }
        holder.abort();
    });
    assert_no_proof(explorer.fail_after([ms(10)], 503).explore().await, "spawned task");
}

#[tokio::test(start_paused = true)]
async fn jitter_in_a_limit_and_in_a_loop_of_the_users_is_explored() {
    let limited = Explorer::new(|script: Script, _| {
        defer(move || script.call()).timeout_each_from(fixed(secs(1)).jitter_around(0.5))
    });
    assert_proves(limited.hang().explore().await, ms(1500));

    let by_hand = Explorer::new(|_: Script, _| async {
        for wait in fixed(secs(1)).full_jitter().retries(3).preview() {
            sleep(wait).await;
        }
    });
    assert_proves(by_hand.hang().explore().await, secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_collision_that_no_extreme_has_is_found() {
    // A lock is held from 40 s to 40.001 s, and whoever meets it backs off for long.
    let explorer = Explorer::new(|script: Script, _| async move {
        let lock = tokio::sync::Mutex::new(());
        let holder = async {
            sleep(secs(40)).await;
            let _held = lock.lock().await;
            sleep(ms(2)).await;
        };
        let caller = async {
            one_wait(&script, fixed(secs(100)).full_jitter()).await;
            if lock.try_lock().is_err() {
                sleep(secs(500)).await;
            }
        };
        futures::join!(holder, caller);
    });
    let result = explorer.fail_after([ms(0)], 503).never_longer_than(secs(100)).explore().await;
    assert_says(&counterexample(result).to_string(), &["it took 540"]);
}

#[tokio::test(start_paused = true)]
async fn a_race_of_two_calls_is_proved_in_both_orders() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let call = |longest| Box::pin(one_wait(&script, fixed(secs(longest)).full_jitter()));
        futures::future::select(call(7), call(9)).await;
    });
    assert_proves(explorer.fail_after([ms(10)], 503).explore().await, ms(7020));
}

#[tokio::test(start_paused = true)]
async fn two_calls_that_can_swap_their_attempts_are_proved() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let call = || one_wait(&script, fixed(secs(1)).jitter(0.5));
        futures::join!(call(), call());
    });
    assert_proves(explorer.fail_after([ms(100)], 503).explore().await, ms(1200));
}

#[tokio::test(start_paused = true)]
async fn a_rule_on_the_clock_that_the_extremes_miss_spoils_the_proof() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let began = Instant::now();
        one_wait(&script, fixed(secs(100)).full_jitter()).await;
        if (secs(10)..secs(15)).contains(&began.elapsed()) {
            sleep_until(began + secs(200)).await;
        }
    });
    assert_no_proof(explorer.fail_after([ms(0)], 503).explore().await, "more ways");
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_draws_for_itself_is_explored_but_not_proved() {
    let falling = from_fn(|step| Some(ms(2000 - (1000.0 * step.random()) as u64))).retries(2);
    assert_says(&counterexample(failing(falling, ms(0), ms(3999)).await).to_string(), &["took 4s"]);
    assert_no_proof(failing(falling, ms(0), secs(4)).await, "`Step::random`");

    // It asks twice, and must get one answer.
    let hump = from_fn(|step| Some(secs(4).mul_f64(step.random() * (1.0 - step.random()))));
    let found = counterexample(failing(hump.retries(1), ms(0), ms(900)).await).to_string();
    let _jitter = replay(draws_of(&found));
    assert!((ms(900)..=secs(1)).contains(&hump.preview().next().unwrap()), "{found}");
}

#[tokio::test(start_paused = true)]
async fn a_property_of_the_users_is_proved_only_by_every_value() {
    let avoiding = |longest, avoided| {
        let explorer = Explorer::new(move |script: Script, _| async move {
            one_wait(&script, fixed(longest).full_jitter()).await;
        });
        let explorer = explorer.fail_after([ms(0)], 503);
        explorer.always("avoids a time", move |run| run.elapsed() != avoided).explore()
    };
    assert_no_proof(avoiding(secs(1000), secs(2000)).await, "`always`");
    assert_proves(avoiding(secs(1), secs(2)).await, secs(1));
    assert_says(&counterexample(avoiding(secs(1), ms(123)).await).to_string(), &["123ms"]);
}

#[tokio::test(start_paused = true)]
async fn too_many_draws_or_runs_give_the_longest_waits_and_no_proof() {
    let explorer = |waits| {
        let sleeper =
            move |_: Script, _| sleep(fixed(secs(1)).full_jitter().retries(waits).preview().sum());
        Explorer::new(sleeper).hang()
    };
    for explorer in [explorer(1000), explorer(3).max_runs(5)] {
        let report = explorer.explore().await.unwrap();
        assert!(report.runs() < 1000 && [1000, 3].map(secs).contains(&report.worst_case()));
        assert_no_proof(Ok(report), "more ways");
    }
}

#[tokio::test(start_paused = true)]
async fn the_silence_of_a_stream_includes_the_longest_waits() {
    let explorer = Explorer::stream(|script: Script, _| {
        let schedule = fixed(secs(1)).full_jitter().retries(2);
        defer_stream(move || script.stream())
            .retry_when(|_| true, schedule)
            .heartbeat(secs(9), || 0)
    });
    let connections = Script::new().item_after(ms(5), 1).fail_after(ms(5), 503);
    let report = explorer.behaviours(connections.fail_after(ms(1), 503)).explore().await.unwrap();
    assert_eq!((report.is_exhaustive(), report.longest_silence()), (true, ms(2011)));
}

#[tokio::test(start_paused = true)]
async fn explorers_in_one_task_keep_their_draws_apart_and_leave_the_thread_random() {
    let schedule = |longest| fixed(secs(longest)).full_jitter().retries(2);
    let (one, other) =
        futures::join!(failing(schedule(1), ms(3), secs(9)), failing(schedule(2), ms(5), secs(9)));
    assert_proves(one, ms(2009));
    assert_proves(other, ms(4015));

    assert!(failing(schedule(1), ms(3), secs(9)).timeout_total(ms(1)).await.is_err());
    assert!(schedule(1000).preview().ne(schedule(1000).preview()));
}

#[tokio::test(start_paused = true)]
async fn a_replay_has_the_shortest_number_that_gives_its_wait() {
    for (wait, share) in [(623, "0.246"), (999, "0.997")] {
        let explorer = Explorer::new(|script: Script, _| async move {
            one_wait(&script, fixed(secs(1)).jitter(0.5)).await;
        });
        let explorer = explorer.fail_after([ms(0)], 503);
        let result = explorer.always("avoids it", move |run| run.elapsed() != ms(wait)).explore();
        assert_says(&counterexample(result.await).to_string(), &[&format!("replay([{share}])")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worst_case_between_the_extremes_is_proved_although_the_order_is_the_same() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let began = Instant::now();
        one_wait(&script, fixed(secs(100)).full_jitter()).await;
        sleep(ms(1) + 2 * (3 * began.elapsed()).min(secs(100) - began.elapsed())).await;
    });
    assert_proves(explorer.fail_after([ms(0)], 503).explore().await, ms(175_001));
}

#[tokio::test(start_paused = true)]
async fn waits_that_cannot_follow_each_other_break_no_property_but_can_spoil_the_proof() {
    // The second wait is at most three times the first, and a short first one is punished.
    let explorer = || {
        let explorer = Explorer::new(|_: Script, _| async {
            let mut first = None;
            for wait in decorrelated(secs(1), secs(20)).retries(2).preview() {
                first.get_or_insert(wait);
                sleep(wait).await;
            }
            sleep(ms(1) + 10 * (secs(3) - first.unwrap())).await;
        });
        explorer.hang()
    };
    let report = explorer().explore().await.unwrap();
    assert_eq!((report.worst_case(), report.is_exhaustive()), (ms(24_001), false));
    assert_no_proof(explorer().never_longer_than(secs(25)).explore().await, "more ways");
}

#[tokio::test(start_paused = true)]
async fn a_property_is_checked_in_the_repeats_of_a_run_too() {
    let runs = Cell::new(0);
    let explorer =
        Explorer::new(|_: Script, _| sleep(secs(u64::from(runs.replace(runs.get() + 1) == 9))));
    let result = explorer.hang().never_longer_than(ms(1)).explore().await;
    assert_says(&counterexample(result).to_string(), &["took 1s"]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_is_cut_before_its_failure_has_no_error() {
    let explorer =
        Explorer::new(|script: Script, _| defer(move || script.call()).timeout_each(ms(10)));
    let explorer = explorer.fail_after([ms(20)], 503);
    assert_proves(
        explorer.always("has no error", |run| run.error_of(0).is_none()).explore().await,
        ms(10),
    );
}

#[tokio::test(start_paused = true)]
async fn a_collision_with_a_timer_that_only_its_wake_up_shows_is_found() {
    let explorer = Explorer::new(|script: Script, _| async move {
        let lock = tokio::sync::Mutex::new(());
        let holder = async {
            sleep(secs(40)).await;
            let held = lock.lock().await;
            sleep(ms(2)).await;
            drop(held);
            pending().await
        };
        let caller = async {
            one_wait(&script, fixed(secs(100)).full_jitter()).await;
            sleep(secs(if lock.try_lock().is_ok() { 0 } else { 500 })).await;
        };
        tokio::select! { biased; () = holder => {}, () = caller => {} }
    });
    let result = explorer.fail_after([ms(0)], 503).never_longer_than(secs(100)).explore().await;
    assert_says(&counterexample(result).to_string(), &["it took 540"]);
}

#[tokio::test(start_paused = true)]
async fn waits_that_cannot_follow_each_other_spoil_the_proof_by_their_silence_too() {
    let explorer = Explorer::stream(|_: Script, _| {
        let began = Instant::now();
        let first_item = async {
            let mut first = None;
            for wait in decorrelated(secs(1), secs(20)).retries(2).preview() {
                first.get_or_insert(wait);
                sleep(wait).await;
            }
            sleep(ms(1) + 10 * (secs(3) - first.unwrap())).await;
        };
        let rest = stream::once(sleep_until(began + secs(31)));
        stream::once(first_item).chain(rest)
    });
    assert_no_proof(explorer.hang().explore().await, "more ways");
}
