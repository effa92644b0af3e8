//! A call that has its slot and then waits for another guard still keeps to the quota and to a pause.

use std::future::ready;
use std::pin::pin;

use futures::future::{join, join_all};
use futures::poll;
use persevere::{Bulkhead, Cost, Guard, Policy, RateLimiter, prelude::*};
use tokio::time::sleep;

use crate::world::*;

/// The starts of `count` calls, which wait for a bulkhead until `meanwhile` ends.
async fn held_up(
    world: &World,
    limiter: &(impl Guard<u16, Admit: Send, Permit: Send> + Clone + Send + 'static),
    count: usize,
    meanwhile: impl Future<Output = ()>,
) -> Vec<u64> {
    let bulkhead = Bulkhead::new(1);
    let busy = bulkhead.try_acquire().unwrap();
    let mut callers = Vec::new();
    for _ in 0..count {
        let world = world.clone();
        let work = defer(move || ready(Ok::<_, u16>(world.now())));
        let call = work.bulkhead(&bulkhead).guard(limiter.clone());
        callers.push(tokio::spawn(async { call.await.unwrap() }));
        flush().await;
    }
    meanwhile.await;
    drop(busy);
    starts(callers).await
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn none_is_sent_during_a_ban_whichever_process_received_it() {
    for (banned, released_after) in [(0, 0), (0, 100), (1, 100)] {
        let world = World::new();
        let both = world.processes::<2>(RateLimiter::builder(60, secs(60)).burst(60));
        let ban = async {
            both[banned].pause(secs(30));
            sleep(ms(released_after)).await;
        };
        let starts = held_up(&world, &both[0], 3, ban).await;
        assert_eq!(starts, [30_000, 31_000, 32_000], "{banned}, {released_after}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn no_burst_follows_a_ban_that_ended_during_the_wait() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(60, secs(60)).burst(60));
    let ban = async {
        b.pause(secs(5));
        sleep(secs(5)).await;
    };
    assert_eq!(held_up(&world, &a, 3, ban).await, [5000, 6000, 7000]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_policy_refuses_one_for_whom_the_ban_is_too_long() {
    let (world, bulkhead) = (World::new(), Bulkhead::new(1));
    let [a, b] = world.processes(per_second(10));
    let policy = Policy::new(secs(5)).no_retry().bulkhead(&bulkhead).guard(a);
    let busy = bulkhead.try_acquire().unwrap();
    let ban = async {
        sleep(ms(100)).await;
        b.pause(secs(30));
        // The call shares this task, so it has just been checked, and that holds for 25 ms.
        sleep(ms(26)).await;
        drop(busy);
    };
    let call = async { policy.apply(defer(|| ready(Ok::<(), u16>(()))), |_| false).await };
    let error = join(call, ban).await.0.unwrap_err();
    assert_eq!((error.retry_after(), error.attempts()), (Some(ms(29_974)), 0));
    assert_eq!((bulkhead.in_use(), world.now()), (0, 126));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_quota_counts_an_attempt_from_its_start_as_the_local_limiter_does() {
    for (burst, wait) in [(5, 500), (5, 1500), (1, 900), (1, 1500), (3, 4000)] {
        let world = World::new();
        let [limiter] = world.processes(per_second(5).burst(burst));
        let mut starts = held_up(&world, &limiter, 25, sleep(ms(wait))).await;
        starts.sort_unstable();
        assert!(starts.windows(6).all(|it| it[5] - it[0] >= 1000), "{burst}, {wait}: {starts:?}");

        let local = per_second(5).burst(burst).build();
        let mut expected = held_up(&World::new(), &local, 25, sleep(ms(wait))).await;
        expected.sort_unstable();
        assert_eq!(starts, expected, "{burst}, {wait}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_rate_is_kept_after_slots_have_lapsed() {
    for (ban, first) in [(0, 2000), (100, 2000), (3000, 4500)] {
        let world = World::new();
        let [limiter] = world.processes(per_second(5).burst(5));
        let meanwhile = async {
            sleep(ms(1500)).await;
            limiter.pause(ms(ban));
        };
        let mut starts = held_up(&world, &limiter, 40, meanwhile).await;
        starts.sort_unstable();
        assert_eq!(starts, Vec::from_iter((0..40).map(|place| first + place * 200)), "{ban}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_slot_that_is_still_good_is_moved_and_not_paid_for_again() {
    let world = World::new();
    let [a, b] = world.processes(per_second(5));
    assert_eq!(held_up(&world, &a, 5, sleep(ms(900))).await, [900; 5]);
    assert_eq!(wait_of(b.try_acquire().await), secs(1));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn only_a_call_that_waited_takes_another_trip() {
    for (wait, trips) in [(None, 1), (Some(10), 1), (Some(500), 2)] {
        let (world, bulkhead) = (World::new(), Bulkhead::new(1));
        let [limiter] = world.processes(per_second(10));
        match wait {
            Some(wait) => assert_eq!(held_up(&world, &limiter, 1, sleep(ms(wait))).await, [wait]),
            None => defer(|| sleep(secs(1))).bulkhead(&bulkhead).guard(&limiter).await.unwrap(),
        }
        flush().await;
        assert_eq!(world.trips(), trips, "{wait:?}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn calls_in_one_task_do_not_keep_each_other_asking_a_distant_server() {
    let (world, bulkhead) = (World::new(), Bulkhead::new(1));
    world.state().link = Link::Slow(ms(60));
    let [limiter] = world.processes(RateLimiter::builder(600, secs(60)));
    let busy = bulkhead.try_acquire().unwrap();
    let call = async || defer(|| sleep(ms(1))).bulkhead(&bulkhead).guard(&limiter).await.unwrap();
    let release = async {
        sleep(secs(5)).await;
        let trips = world.trips();
        sleep(secs(20)).await;
        // The end of the first sleep polled them all, and they shared one check.
        assert_eq!(world.trips(), trips + 1);
        drop(busy);
    };
    join(join_all((0..12).map(|_| call())), release).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_late_call_settles_its_estimate_or_is_refunded_once() {
    for is_dropped in [false, true] {
        let (world, bulkhead) = (World::new(), Bulkhead::new(1));
        let [a, b] = world.processes(RateLimiter::builder(10, secs(3600)).burst(10));
        let (busy, cost) = (bulkhead.try_acquire().unwrap(), Cost::estimate(6));
        {
            let work = defer(|| async { cost.settle(2) });
            let mut call = pin!(work.bulkhead(&bulkhead).guard(&a).cost(&cost));
            for _ in 0..2 {
                assert!(poll!(&mut call).is_pending());
                flush().await;
            }
            sleep(secs(1)).await;
            drop(busy);
            assert!(poll!(&mut call).is_pending());
            if !is_dropped {
                call.await.unwrap();
            }
        }
        flush().await;
        b.try_acquire_many(if is_dropped { 10 } else { 8 }).await.unwrap();
        b.try_acquire().await.unwrap_err();
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn an_outage_keeps_late_calls_to_the_share_and_to_a_ban() {
    for (wait, ban) in [(900, 0), (2500, 0), (900, 3000)] {
        let world = World::new();
        world.state().link = Link::Down;
        let [limiter] = world.processes(per_second(50));
        let meanwhile = async {
            sleep(ms(wait)).await;
            limiter.pause(ms(ban));
        };
        let mut starts = held_up(&world, &limiter, 20, meanwhile).await;
        starts.sort_unstable();
        assert!(starts.windows(6).all(|it| it[5] - it[0] >= 1000), "{wait}, {ban}: {starts:?}");
        assert!(starts[0] >= wait + ban && starts[19] <= wait + ban + 4200, "{starts:?}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn slots_from_before_an_outage_are_taken_from_the_share() {
    for (link, first) in [(Link::Down, 500), (Link::Silent, 755)] {
        let world = World::new();
        let [limiter] = world.processes(per_second(100).burst(100));
        let outage = async {
            sleep(ms(500)).await;
            world.state().link = link;
        };
        assert_eq!(held_up(&world, &limiter, 3, outage).await, [first, first + 100, first + 200]);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn two_stacked_limiters_serve_a_crowd_at_the_lower_rate() {
    for (link, share) in [(Link::Up, 1), (Link::Slow(ms(40)), 1), (Link::Down, 10)] {
        for (outer, inner) in [(10, 5), (5, 10)] {
            let (world, other) = (World::new(), World::new());
            (world.state().link, other.state().link) = (link, link);
            let [outer] = world.processes(per_second(outer * share));
            let [inner] = other.processes(per_second(inner * share));
            let work = || defer(|| ready(Ok::<_, u16>(world.now())));
            let call = async || work().guard(&inner).guard(&outer).await.unwrap();
            let all = join_all((0..40).map(|_| call()));
            let mut starts = tokio::time::timeout(secs(12), all).await.unwrap();
            starts.sort_unstable();
            assert!(starts.windows(6).all(|it| it[5] - it[0] >= 1000), "{starts:?}");
        }
    }
}
