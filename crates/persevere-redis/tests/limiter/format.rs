//! What is stored, as `docs/redis-format.md` and `ARCHITECTURE.md` give it. Every later release
//! must pass these unchanged.

use persevere::RateLimiter;
use tokio::time::sleep;

use crate::world::*;

const AT: f64 = EPOCH_US as f64;

/// 10 in 10 s with a burst of 10: 4 were spent at the epoch, and 3 a second later.
fn format_1(tickets: &[[f64; 4]]) -> Vec<u8> {
    let header =
        [AT, AT + 1e6, 0.0, 1e9, 10.0, 6e9, f64::NEG_INFINITY, 0.0, 7.0, tickets.len() as f64];
    let bytes = |numbers: &[f64]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()));
    [bytes(&header), vec![1, 0], bytes(tickets.as_flattened()), bytes(&[AT, 4.0, AT + 1e6, 3.0])]
        .concat()
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn format_1_is_written() {
    let world = World::new();
    let [limiter] = world.processes(RateLimiter::builder(10, secs(10)).burst(10));
    limiter.acquire_many(4).await.unwrap();
    sleep(secs(1)).await;
    limiter.acquire_many(3).await.unwrap();

    let stored: Vec<u8> =
        redis::cmd("GET").arg(world.state_key()).query(&mut *world.state().server).unwrap();
    // The world keeps the time of expiry in front.
    assert_eq!(stored, [(AT + 11_001e3).to_le_bytes().to_vec(), format_1(&[])].concat());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn format_1_is_read() {
    let world = World::new();
    let stored =
        [f64::MAX.to_le_bytes().to_vec(), format_1(&[[42.0, 2.0, 10.0, AT + 60e6]])].concat();
    redis::cmd("SET").arg(world.state_key()).arg(stored).exec(&mut *world.state().server).unwrap();
    sleep(secs(2)).await;

    let [limiter] = world.processes(RateLimiter::builder(10, secs(10)).burst(10));
    assert_eq!(wait_of(limiter.try_acquire_many(2).await), secs(8));
    limiter.try_acquire().await.unwrap();
}
