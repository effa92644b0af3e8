//! A server that is down, silent or empty.

use persevere::{Cost, RateLimiter};
use persevere_redis::{Reconnecting, SharedRateLimiter};
use tokio::time::sleep;

use crate::world::*;

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn by_default_a_process_keeps_to_a_tenth_with_no_burst() {
    let world = World::new();
    world.state().link = Link::Down;
    let [limiter] = world.processes(per_second(100).burst(100));
    assert_eq!(starts(world.calls(&limiter, 4).await).await, [0, 100, 200, 300]);
    assert!(!limiter.is_shared());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_share_shrinks_to_the_processes_that_the_server_has_seen() {
    let world = World::new();
    let all = [(); 5].map(|()| world.builder(per_second(100).burst(100)).processes(2).build());
    for _ in 0..2 {
        for process in &all {
            process.acquire().await.unwrap();
        }
        sleep(secs(1)).await;
    }
    world.state().link = Link::Down;
    assert_eq!(starts(world.calls(&all[0], 3).await).await, [2000, 2050, 2100]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_silent_server_costs_one_time_limit_and_then_only_probes() {
    let world = World::new();
    world.state().link = Link::Silent;
    let [limiter] = world.processes(per_second(1000));
    for n in 0..1000 {
        limiter.acquire().await.unwrap();
        assert_eq!(world.now(), 255 + n * 10);
    }
    // The first call, four probes in the next 2 s, and then one in 1,255 ms.
    assert_eq!(world.trips(), 1 + 4 + 6);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn waiters_move_to_the_share_and_back_in_their_order() {
    let world = World::new();
    let [limiter] = world.processes(per_second(10));
    let callers = world.calls(&limiter, 6).await;
    sleep(ms(150)).await;
    world.state().link = Link::Down;
    sleep(ms(1100)).await;
    world.state().link = Link::Up;
    // It is lost at 188 ms, and tried 50, 150, 350, 750 and 1,550 ms later.
    assert_eq!(starts(callers).await, [0, 100, 200, 1200, 1738, 1838]);
    assert!(limiter.is_shared());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn an_outage_refills_no_spent_quota() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(10, secs(3600)).burst(10));
    limiter.acquire_many(Cost::estimate(10)).await.unwrap();
    world.state().link = Link::Down;
    assert_eq!(wait_of(limiter.try_acquire().await), secs(3600));
    assert!(!limiter.is_shared());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn the_share_takes_any_cost_that_fits_the_quota_and_settles_it() {
    let world = World::new();
    world.state().link = Link::Down;
    let [limiter] = world.processes(per_second(1000).burst(1000));
    for (actual, wait) in [(100, 1), (1200, 12)] {
        let cost = Cost::estimate(1000);
        limiter.acquire_many(&cost).await.unwrap();
        assert_eq!(wait_of(limiter.try_acquire().await), secs(10));
        cost.settle(actual);
        assert_eq!(wait_of(limiter.try_acquire().await), secs(wait));
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_setting_refuses_instead() {
    let world = World::new();
    let limiter = world.builder(per_second(10)).refuse_when_down().build();
    world.state().link = Link::Down;
    for _ in 0..3 {
        let refusal = limiter.acquire().await.unwrap_err();
        assert_eq!(refusal.reason(), "its server cannot be used: broken pipe");
        assert_eq!((refusal.retry_after(), world.trips()), (Some(secs(1)), 1));
    }
    world.state().link = Link::Up;
    sleep(secs(1)).await;
    limiter.acquire().await.unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_refund_whose_reply_was_lost_counts_once() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(100, secs(3600)).burst(100));
    let cost = Cost::estimate(100);
    a.acquire_many(&cost).await.unwrap();
    world.state().link = Link::Slow(secs(9));
    cost.settle(70);
    flush().await;
    world.state().link = Link::Up;
    sleep(secs(1)).await;

    assert!(a.is_shared());
    b.try_acquire_many(31).await.unwrap_err();
    b.try_acquire_many(30).await.unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn an_admission_whose_reply_was_lost_is_charged_once_and_goes_on() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(100, secs(3600)).burst(100));
    world.state().link = Link::Slow(secs(9));
    let caller = world.call(&a, 40).await;
    world.state().link = Link::Up;
    assert_eq!(caller.await.unwrap(), 255);
    sleep(secs(1)).await;
    b.try_acquire_many(61).await.unwrap_err();
    b.try_acquire_many(60).await.unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn lost_state_gives_one_burst_and_older_refunds_add_nothing_to_it() {
    let world = World::new();
    let [a, b] = world.processes(RateLimiter::builder(10, secs(3600)).burst(10));
    let cost = Cost::estimate(10);
    a.acquire_many(&cost).await.unwrap();
    sleep(ms(1)).await;
    world.lose_state();

    b.try_acquire_many(10).await.unwrap();
    cost.settle(0);
    a.try_acquire().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_pause_holds_in_an_outage_and_reaches_the_server_afterwards() {
    let world = World::new();
    let [a, b] = world.processes(per_second(10));
    world.state().link = Link::Down;
    a.pause(secs(60));
    sleep(secs(5)).await;
    assert_eq!(wait_of(a.try_acquire().await), secs(55));
    world.state().link = Link::Up;
    sleep(secs(5)).await;
    assert_eq!(wait_of(b.try_acquire().await), secs(50));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_dropped_limiter_leaves_no_task() {
    let world = World::new();
    world.state().link = Link::Down;
    let [limiter] = world.processes(per_second(10));
    limiter.acquire().await.unwrap();
    drop(limiter);
    sleep(secs(2)).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[test]
#[ignore = "needs Redis: run it under .ci/redis"]
fn a_limiter_that_outlives_its_runtime_refuses_and_does_not_hang() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let [limiter] = runtime().block_on(async { World::new().processes(per_second(10)) });
    let refusal = runtime().block_on(limiter.acquire()).unwrap_err();
    assert_eq!(refusal.reason(), "the task that asks its server has ended");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_connection_that_panics_hangs_nobody_and_leaves_no_task() {
    struct Panicking(World);
    impl Reconnecting for Panicking {
        async fn send(&self, command: &redis::Cmd) -> redis::RedisResult<redis::Value> {
            let link = self.0.state().link;
            assert!(link == Link::Up);
            self.0.send(command).await
        }
    }
    // In the limiter's task, and in that of a lone caller.
    for earlier_calls in 0..2 {
        let world = World::new();
        let limiter =
            SharedRateLimiter::new(Panicking(world.clone()), &world.name, per_second(1000));
        starts(world.calls(&limiter, earlier_calls).await).await;
        world.state().link = Link::Down;
        world.call(&limiter, 1).await.await.unwrap_err();
        world.state().link = Link::Up;
        limiter.acquire().await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
}
