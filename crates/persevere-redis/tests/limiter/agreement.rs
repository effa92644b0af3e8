//! For the same times and costs, the script admits exactly what the local limiter does.

use std::time::Duration;

use futures::future::join_all;
use persevere::guard::{Claim, Outcome, RateLimiterBuilder};
use persevere::{Cost, Guard, RateLimiter};
use tokio::time::advance;

use crate::world::*;

/// Random calls, true costs, refunds and pauses. Gives how many were admitted, and how many refused.
async fn compare(settings: RateLimiterBuilder, has_costs: bool, seed: u64) -> (u32, u32) {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
    let (local, quota) = (settings.clone().build(), settings.quota());
    // Two processes do not know of each other's refunds unless costs are estimates.
    let shared = world.processes::<2>(settings);
    let shared = &shared[..if has_costs { 2 } else { 1 }];
    let most = if quota.burst > 1 { quota.burst } else { quota.calls };
    let interval = (quota.period / quota.calls).as_micros() as u64;
    let (mut open, mut counts) = (Vec::new(), (0, 0));

    for step in 0..500 {
        let process = &shared[random.usize(..shared.len())];
        let amount = match random.u8(..10) {
            _ if !has_costs => 1,
            _ if step == 0 => most.min(2),
            0 => random.u32(0..=most + 1),
            _ => random.u32(0..=most.div_ceil(8)),
        };
        let pace = interval.max(1) * u64::from(if has_costs { most.div_ceil(8) } else { 1 });
        match random.u8(..100) {
            _ if step == 0 => {}
            0..30 => advance(Duration::from_micros(random.u64(..=3 * pace))).await,
            30..35 => advance(Duration::from_micros(pace)).await,
            35 => {
                advance(Duration::from_micros(random.u64(..=quota.period.as_micros() as u64))).await
            }
            36 => {
                let wait = Duration::from_micros(random.u64(..=10 * pace));
                local.pause(wait);
                process.pause(wait);
            }
            37..50 if !open.is_empty() => {
                let (costs, process, permits): ([Cost; 2], _, (_, _)) =
                    open.swap_remove(random.usize(open.len().saturating_sub(4)..open.len()));
                if random.bool() {
                    costs.iter().for_each(|cost| cost.settle(amount));
                }
                Guard::<()>::give_back(&local, permits.0, Outcome::Dropped);
                Guard::<()>::give_back(process, permits.1, Outcome::Dropped);
            }
            _ => {}
        }
        flush().await;

        let costs = [(); 2].map(|()| if has_costs { Cost::estimate(amount) } else { 1.into() });
        let claim = |cost: &Cost| Claim::new(None).with_cost(cost).at_once();
        let trips = world.trips();
        let expected = Guard::<()>::admit_claim(&local, &claim(&costs[0])).await;
        let found = Guard::<()>::admit_claim(process, &claim(&costs[1])).await;
        let place = format!("{quota:?}, seed {seed}, step {step}, cost {amount}");
        match (expected, found) {
            (Ok(slot), Ok(permit)) => {
                open.push((costs, process, (slot, permit)));
                counts.0 += 1;
            }
            (Err(expected), Err(found)) => {
                let (expected, found) = (expected.retry_after(), found.retry_after());
                let is_exact = world.trips() > trips || !has_costs;
                assert!(
                    found == expected || (!is_exact && found < expected),
                    "{place}: {found:?}, not {expected:?}"
                );
                counts.1 += 1;
            }
            (expected, found) => panic!("{place}: {found:?}, not {expected:?}"),
        }
    }
    counts
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_script_admits_what_the_local_limiter_does() {
    let (minute, day) = (secs(60), secs(24 * 3600));
    let shapes = [
        (10, secs(1), 1),
        (7, secs(1), 3),
        (60, minute, 60),
        (5, secs(1), 20),
        (90_000, minute, 90_000),
        (30_001, minute, 1),
        (333, ms(10), 150),
        (1_000_003, 30 * day, 5000),
    ];
    for (seed, (calls, period, burst)) in (0..).zip(shapes) {
        let settings = RateLimiter::builder(calls, period).burst(burst);
        let with_costs = compare(settings.clone(), true, seed).await;
        let without = compare(settings, false, seed).await;
        let (admitted, refused) = (with_costs.0 + without.0, with_costs.1 + without.1);
        assert!(admitted > 100 && refused > 20, "{calls}: {with_costs:?} and {without:?}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn callers_who_share_a_trip_are_admitted_as_if_they_came_one_by_one() {
    for (seed, (calls, burst)) in (0..).zip([(100, 100), (100, 40), (50, 120)]) {
        let settings = RateLimiter::builder(calls, secs(10)).burst(burst);
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let (local, [shared]) = (settings.clone().build(), world.processes(settings));
        let (mut admitted, mut refused) = (0, 0);
        for round in 0..60 {
            let (cost, callers) = (random.u32(1..=3), random.usize(2..50));
            let expected =
                Vec::from_iter((0..callers).map(|_| local.try_acquire_many(cost).is_ok()));
            let found = join_all((0..callers).map(|_| shared.try_acquire_many(cost))).await;
            assert_eq!(Vec::from_iter(found.iter().map(Result::is_ok)), expected, "round {round}");
            admitted += expected.iter().filter(|&&it| it).count();
            refused += expected.iter().filter(|&&it| !it).count();
            advance(ms(random.u64(..6000))).await;
        }
        assert!(admitted > 300 && refused > 100, "{admitted} and {refused}");
        assert!(world.trips() < 200, "{} trips", world.trips());
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn sixty_a_minute_can_be_spent_at_once_and_no_minute_has_more() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(60, secs(60)).burst(60));
    assert_eq!(starts(world.calls(&a, 30).await).await, [0; 30]);
    assert_eq!(starts(world.calls(&b, 30).await).await, [0; 30]);
    assert_eq!(starts(world.calls(&a, 60).await).await, [60_000; 60]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_largest_and_smallest_settings_work() {
    let world = World::new();
    let [once] = world.processes(RateLimiter::builder(1, Duration::MAX));
    once.acquire().await.unwrap();
    assert!(wait_of(once.try_acquire().await) > secs(100 * 365 * 24 * 3600));
    once.pause(Duration::MAX);
    flush().await;

    let world = World::new();
    let [flood] =
        world.processes(RateLimiter::builder(u32::MAX, Duration::from_nanos(1)).burst(u32::MAX));
    flood.try_acquire_many(u32::MAX).await.unwrap();
    assert_eq!(wait_of(flood.try_acquire_many(1000).await), Duration::from_nanos(1000));
    assert!(once.is_shared() && flood.is_shared());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_limit_per_call_ignores_costs() {
    let world = World::new();
    let [limiter] = world.processes(per_second(10).per_call());
    let cost = Cost::estimate(500);
    limiter.acquire_many(&cost).await.unwrap();
    cost.settle(900);
    assert_eq!(wait_of(limiter.try_acquire_many(500).await), ms(100));
    assert_eq!(world.trips(), 1);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn new_settings_keep_what_is_spent_and_reach_waiters() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(10, secs(3600)));
    limiter.acquire_many(2).await.unwrap();
    let waiter = world.call(&limiter, 1).await;
    let too_large = tokio::spawn({
        let limiter = limiter.clone();
        async move { limiter.acquire_many(8).await }
    });
    flush().await;

    limiter.set_settings(per_second(5));
    assert_eq!(wait_of(too_large.await.unwrap()), Duration::MAX);
    assert_eq!(waiter.await.unwrap(), 400);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn processes_with_different_settings_all_get_on_and_keep_to_the_highest() {
    let world = World::new();
    let [old] = world.processes(per_second(10));
    let [new] = world.processes(per_second(20).burst(20));
    let (many, few) = (world.calls(&new, 200).await, world.calls(&old, 5).await);
    let (many, few) = (starts(many).await, starts(few).await);

    assert!(few[4] < many[100], "{few:?} beside {many:?}");
    let mut all = [many, few].concat();
    all.sort_unstable();
    assert!(all.windows(21).all(|it| it[20] - it[0] >= 1000), "{all:?}");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_server_clock_that_is_set_back_stops_nothing() {
    let world = World::new();
    let [a, b] = world.processes(per_second(10));
    a.acquire().await.unwrap();
    world.state().epoch_us -= 3_600_000_000;
    assert_eq!(starts(world.calls(&b, 3).await).await, [100, 200, 300]);
}
