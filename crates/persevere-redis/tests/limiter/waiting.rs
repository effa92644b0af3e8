//! Order, and what each answer costs in trips.

use persevere::{Cost, RateLimiter};
use tokio::time::sleep;

use crate::world::*;

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_lone_caller_takes_one_trip_for_each_call_however_long_it_waits() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(10, secs(3600)));
    for n in 0..5 {
        limiter.acquire_many(2).await.unwrap();
        assert_eq!((world.now(), world.trips()), (n * 720_000, n as usize + 1));
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn busy_processes_take_turns_fill_every_slot_and_take_one_trip_for_each() {
    let world = World::new();
    let mut queues = Vec::new();
    for process in world.processes::<4>(per_second(10)) {
        queues.push(world.calls(&process, 25).await);
    }
    let mut all = Vec::new();
    for queue in queues {
        let starts = starts(queue).await;
        assert!(
            starts.is_sorted() && starts[1..].windows(2).all(|it| it[1] - it[0] <= 400),
            "{starts:?}"
        );
        all.extend(starts);
    }
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter((0..100).map(|n| n * 100)));
    // Each process takes one more, to get its first turn.
    assert_eq!(world.trips(), 100 + 4);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_rate_above_that_of_trips_is_kept() {
    let world = World::new();
    world.state().link = Link::Slow(ms(2));
    let [a, b] = world.processes(per_second(5000));
    let callers = [world.calls(&a, 2500).await, world.calls(&b, 2500).await];
    let last = starts(callers.into_iter().flatten()).await.into_iter().max().unwrap();
    assert!(
        (1000..1010).contains(&last) && world.trips() < 250,
        "{last} ms, {} trips",
        world.trips()
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_certain_refusal_takes_no_trip() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(5, secs(60)).burst(5).max_wait(secs(1)));
    let never = limiter.acquire_many(6).await.unwrap_err();
    assert_eq!(never.reason(), "a cost of 6 can never fit its burst of 5");
    assert_eq!(world.trips(), 0);

    limiter.acquire_many(5).await.unwrap();
    for left in (2..=60).rev() {
        assert_eq!(wait_of(limiter.acquire().await), secs(left));
        sleep(secs(1)).await;
    }
    assert_eq!(world.trips(), 1);
    limiter.acquire().await.unwrap();
    assert_eq!((world.now(), world.trips()), (60_000, 2));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_refusal_is_not_certain_while_another_process_may_settle() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(1000, secs(60)).burst(1000));
    let cost = Cost::estimate(800);
    a.acquire_many(&cost).await.unwrap();
    b.try_acquire_many(700).await.unwrap_err();

    // From a thread that has no runtime.
    std::thread::spawn(move || cost.settle(300)).join().unwrap();
    sleep(ms(1)).await;
    b.try_acquire_many(700).await.unwrap();
    b.try_acquire().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_waiter_moves_up_when_its_own_process_settles() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(1000, secs(60)).burst(1000));
    let cost = Cost::estimate(800);
    limiter.acquire_many(&cost).await.unwrap();
    let waiter = world.call(&limiter, 700).await;
    sleep(secs(2)).await;
    cost.settle(100);
    assert_eq!(waiter.await.unwrap(), 2000);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn callers_who_come_together_are_refused_at_once_beyond_max_wait() {
    let world = World::new();
    let [limiter] = world.processes(per_second(10).max_wait(ms(250)));
    let call = || async { (limiter.acquire().await.is_ok(), world.now()) };
    let answers = futures::future::join_all((0..5).map(|_| call())).await;
    assert_eq!(answers, [(true, 0), (true, 100), (true, 200), (false, 0), (false, 0)]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_large_cost_is_not_starved_by_the_small_ones_of_another_process() {
    let world = World::new();
    let [small, large] = world.processes(per_second(100).burst(100));
    let _flood = world.calls(&small, 1000).await;
    assert_eq!(world.call(&large, 100).await.await.unwrap(), 1000);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_dropped_waiter_spends_nothing_at_any_stage() {
    // While it has a ticket, while its trip is under way, and when it has its slot.
    for dropped_at in [500, 991, 997] {
        let world = World::new();
        let [a, b, c] = world.processes(per_second(1));
        a.acquire().await.unwrap();
        let waiter = world.call(&b, 1).await;
        world.state().link = Link::Slow(ms(5));
        sleep(ms(dropped_at)).await;
        world.state().link = Link::Up;
        waiter.abort();
        sleep(ms(1000 - dropped_at)).await;
        assert_eq!(c.try_acquire().await, Ok(()), "dropped at {dropped_at}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_slot_that_is_given_back_is_not_granted_beside_a_later_one() {
    let world = World::new();
    let [a, b] = world.processes(per_second(100));
    let [first, second, third] = world.calls(&a, 3).await.try_into().unwrap();
    sleep(ms(9)).await;
    second.abort();
    flush().await;
    assert_eq!(starts([first, third, world.call(&b, 1).await]).await, [0, 20, 30]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_ticket_of_a_process_that_died_expires() {
    let world = World::new();
    let cut_off = world.with_own_link();
    let ([a, c], [dead]) = (world.processes(per_second(1)), cut_off.processes(per_second(1)));
    a.acquire().await.unwrap();
    let waiter = world.call(&dead, 1).await;
    cut_off.state().link = Link::Down;
    waiter.abort();

    sleep(ms(1249)).await;
    c.try_acquire().await.unwrap_err();
    sleep(ms(1)).await;
    c.try_acquire().await.unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_waiter_that_is_not_polled_blocks_nobody_and_does_not_use_an_old_slot() {
    let world = World::new();
    let [limiter] = world.processes(per_second(1));
    let mut forgotten = Box::pin(limiter.acquire());
    assert!(futures::poll!(&mut forgotten).is_pending());
    assert_eq!(starts(world.calls(&limiter, 2).await).await, [1000, 2000]);
    forgotten.await.unwrap();
    assert_eq!(world.now(), 3000);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_lone_callers_trip_ends_in_time_although_it_is_not_polled_again() {
    let world = World::new();
    world.state().link = Link::Slow(ms(5));
    let [limiter] = world.processes(per_second(1).burst(2));
    limiter.acquire().await.unwrap();
    let mut forgotten = Box::pin(limiter.acquire());
    assert!(futures::poll!(&mut forgotten).is_pending());
    assert_eq!(world.trips(), 2, "it sends its request itself");

    sleep(ms(500)).await;
    assert_eq!((wait_of(limiter.try_acquire().await), world.trips()), (ms(500), 2));
    assert!(limiter.is_shared());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn keys_share_trips_and_each_gets_its_own_answers() {
    let world = World::new();
    let limiter = world.builder(per_second(10).burst(10)).by_key().build();
    let call = async |key: u32, cost| limiter.get(&key.to_string()).try_acquire_many(cost).await;
    let first = futures::future::join_all((0..1000).map(|key| call(key, 1 + key % 10))).await;
    assert!(first.iter().all(Result::is_ok));
    assert_eq!(world.trips(), 4);

    let other = world.builder(per_second(10).burst(10)).by_key().build();
    let call = async |key: u32| other.get(&key.to_string()).try_acquire_many(3).await.is_ok();
    let second = futures::future::join_all((0..2000).map(|n| call(n / 2))).await;
    let expected = (0..2000).map(|n| 1 + n / 2 % 10 + 3 * (1 + n % 2) <= 10);
    assert_eq!(second, Vec::from_iter(expected));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_waiter_takes_two_trips_at_most_however_busy_other_processes_are() {
    let world = World::new();
    let mut floods = Vec::new();
    for busy in world.processes::<3>(per_second(1)) {
        floods.push(world.calls(&busy, 50).await);
    }
    let own = world.with_own_link();
    let [limiter] = own.processes(per_second(1));
    for n in 1..=10 {
        limiter.acquire().await.unwrap();
        assert_eq!(own.trips(), 2 * n);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_queue_that_runs_late_makes_up_for_25_ms_of_it() {
    for (late, expected) in [(20, [0, 120, 200, 300]), (90, [0, 190, 265, 365])] {
        let world = World::new();
        let [limiter] = world.processes(per_second(10));
        let callers = futures::future::join_all((0..4).map(|_| world.call(&limiter, 1))).await;
        tokio::time::advance(ms(100 + late)).await;
        assert_eq!(starts(callers).await, expected);
    }
}
