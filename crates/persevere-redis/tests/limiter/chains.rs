//! The limiter as a guard.

use std::future::ready;
use std::sync::Mutex;

use futures::{StreamExt, future::join_all, stream};
use persevere::schedule::immediate;
use persevere::{Cost, ErrorKind, Policy, RateLimiter, Verdict, prelude::*};
use tokio::time::sleep;

use crate::world::*;

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_wait_past_the_deadline_is_refused_at_once() {
    let world = World::new();
    let [a, b] = world.processes(per_second(1));
    a.acquire().await.unwrap();
    let call = |total| defer(|| ready(Ok::<_, u16>(world.now()))).guard(&b).timeout_total(total);

    let error = call(secs(1)).await.unwrap_err();
    assert!(error.refusal().unwrap().is_for_deadline());
    assert_eq!((error.retry_after(), world.now()), (Some(secs(1)), 0));
    assert_eq!(call(ms(1001)).await, Ok(1000));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_policys_stream_needs_time_only_to_start() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(1, secs(3)));
    let policy = Policy::new(secs(10)).no_retry().guard(limiter);
    let play = async || {
        let source = defer_stream(|| stream::once(sleep(secs(8))).map(Ok::<_, u16>));
        let (began, all) = (world.now(), policy.apply(source, |_| false).collect::<Vec<_>>().await);
        (all[0].as_ref().err().map(|error| error.kind()), world.now() - began)
    };
    for _ in 0..20 {
        // Their slots come after 0, 3, 6, 9 and 12 s of the 10.
        let all = join_all((0..5).map(|_| play())).await;
        assert_eq!(all[..4], [8_000, 11_000, 14_000, 17_000].map(|took| (None, took)));
        assert_eq!(all[4], (Some(ErrorKind::Refused), 0));
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_long_stream_does_not_shorten_the_wait_of_the_calls_after_it() {
    let world = World::new();
    let settings = RateLimiter::builder(1, secs(3));
    let [shared] = world.processes(settings.clone());
    let policy = Policy::new(secs(10)).no_retry();
    for policy in [policy.clone().rate_limit(&settings.build()), policy.guard(shared)] {
        // The second has to wait, and a local limiter times only those.
        let source = || defer_stream(|| stream::once(sleep(secs(3600))).map(Ok::<_, u16>));
        join_all([0, 1].map(|_| policy.apply(source(), |_| false).count())).await;

        let began = world.now();
        let calls = (0..4).map(|_| policy.run(|| async { Ok::<_, u16>(world.now() - began) }));
        assert_eq!(join_all(calls).await, [0, 3000, 6000, 9000].map(Ok));
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_wait_demanded_of_one_policy_pauses_the_other_process() {
    let world = World::new();
    let [a, b] = world.processes(per_second(10)).map(|limiter| Policy::default().guard(limiter));
    let banned = a.schedule(immediate().retries(1));
    let filter = |_: &persevere::Error<u16>| Verdict::RetryAfter(secs(600));
    banned.apply(defer(|| ready(Err::<(), u16>(429))), filter).await.unwrap_err();
    flush().await;

    let b = b.no_retry();
    let error = b.apply(defer(|| ready(Ok::<(), u16>(()))), |_| false).await.unwrap_err();
    assert_eq!((error.retry_after(), error.attempts()), (Some(secs(600)), 0));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn keys_divide_the_quota_only_if_asked_to_and_work_in_a_spawned_task() {
    let settings = per_second(10).burst(10).max_wait(ms(0));
    let (whole, by_key) = (World::new(), World::new());
    let limiters =
        [whole.builder(settings.clone()).build(), by_key.builder(settings).by_key().build()];
    let answers = tokio::spawn(async move {
        let mut answers = Vec::new();
        for limiter in &limiters {
            for tenant in ["north", "north", "south"].map(String::from) {
                let call = defer(|| async { Ok::<_, u16>(tenant.len()) });
                answers.push(call.guard(limiter).limit_key(&tenant).cost(6).await.is_ok());
            }
        }
        answers
    });
    assert_eq!(answers.await.unwrap(), [true, false, false, true, false, true]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_call_that_another_guard_refuses_spends_nothing() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(1, secs(3600)));
    let spent = per_second(1).max_wait(ms(0)).build();
    spent.try_acquire().unwrap();

    defer(|| ready(Ok::<(), u16>(()))).rate_limit(&spent).guard(&a).await.unwrap_err();
    flush().await;
    b.try_acquire().await.unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn under_overload_the_quota_goes_to_calls_that_can_finish() {
    let world = World::new();
    let processes = world.processes::<3>(per_second(20));
    let mut calls = Vec::new();
    for limiter in processes.iter().cycle().take(1000).cloned() {
        let work = || sleep(ms(200));
        calls.push(tokio::spawn(defer(work).guard(limiter).timeout_total(secs(1))));
        sleep(ms(10)).await;
    }
    let answers = futures::future::try_join_all(calls).await.unwrap();
    let served = answers.iter().filter(|it| it.is_ok()).count();
    assert!((200..=220).contains(&served), "{served}");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn an_extra_attempt_starts_after_one_trip_if_a_slot_is_free_and_never_queues() {
    for (burst, expected) in [(1, &[5][..]), (2, &[5, 110]), (3, &[5, 110, 215])] {
        let world = World::new();
        world.state().link = Link::Slow(ms(5));
        let [limiter] = world.processes(RateLimiter::builder(1, secs(1)).burst(burst));
        let starts = Mutex::new(Vec::new());
        let work = defer(|| {
            starts.lock().unwrap().push(world.now());
            async {
                sleep(secs(3)).await;
                Ok::<(), u16>(())
            }
        });
        work.guard(&limiter).cost(1).hedge(ms(100), 2).fatal_when(|_| true).await.unwrap();
        assert_eq!(*starts.lock().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_hedge_that_is_left_out_spends_nothing() {
    let world = World::new();
    world.state().link = Link::Slow(ms(5));
    let daily = |calls| RateLimiter::builder(calls, secs(86_400)).burst(calls);
    let [a, b] = world.processes(daily(3));
    let work = |time| defer(move || sleep(time));

    // The race ends during the extra attempt's trip.
    work(ms(102)).guard(&a).hedge(ms(100), 1).await.unwrap();
    // The server admits it, and then another limit would queue it.
    work(secs(1)).rate_limit(&per_second(2).build()).guard(&a).hedge(ms(100), 1).await.unwrap();
    b.try_acquire().await.unwrap();
    b.try_acquire().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn an_attempt_that_fails_during_the_trip_of_an_extra_one_leaves_the_race_to_it() {
    for (burst, expected) in [(2, Ok(110)), (1, Err(Some(503)))] {
        let world = World::new();
        world.state().link = Link::Slow(ms(5));
        let [limiter] = world.processes(RateLimiter::builder(1, secs(1)).burst(burst));
        // An estimate, so that a refusal takes a trip too.
        let cost = Cost::estimate(1);
        let work = defer(|| async {
            if world.now() > 5 {
                return Ok(world.now());
            }
            sleep(ms(102)).await;
            Err(503_u16)
        });
        let answer = work.guard(&limiter).cost(&cost).hedge(ms(100), 1).await;
        assert_eq!(answer.map_err(|error| error.last_failure().copied()), expected);
        assert_eq!(world.now(), 110);
    }
}
