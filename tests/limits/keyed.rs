//! Rate limiters and bulkheads by key.

use std::hash::{Hash, Hasher};

use fastrand::Rng;
use tokio::time::advance;

use crate::support::*;

fn flood(tenants: &RateLimiters<String>, keys: std::ops::Range<u32>) -> usize {
    keys.filter(|key| tenants.get(&format!("flood {key}")).try_acquire().is_ok()).count()
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_refills_no_quota_and_lifts_no_pause() {
    for settings in
        [per_minute(5), RateLimiter::builder(1, MINUTE), RateLimiter::builder(1, MINUTE).burst(5)]
    {
        let tenants = RateLimiters::with_limit(settings, 20);
        drain(&tenants.get("spent"));
        tenants.get("banned").pause(5 * MINUTE);
        advance(SECOND).await;
        flood(&tenants, 0..2000);
        assert!(tenants.get("spent").next_wait() >= 59 * SECOND);
        assert_eq!(tenants.get("banned").next_wait(), 299 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_passes_its_quota_however_often_it_is_forgotten() {
    for (seed, burst) in [(0, 10), (1, 10), (2, 4), (3, 4)] {
        let tenants =
            RateLimiters::<u8>::with_limit(RateLimiter::builder(10, MINUTE).burst(burst), 3);
        let (mut rng, began, mut spent) =
            (Rng::with_seed(seed), Instant::now(), vec![Vec::new(); 8]);
        for _ in 0..3000 {
            advance(ms(rng.u64(..600))).await;
            let (key, cost) = (rng.u8(..8), rng.u32(1..4));
            if tenants.get(&key).try_acquire_many(cost).is_ok() {
                spent[usize::from(key)].push((began.elapsed(), cost));
            }
        }
        assert!(spent.iter().all(|spent| most_in_any(MINUTE, spent) <= 10), "{spent:?}");
        // In 15 minutes, the three keys that it has room for could have spent 450.
        let used: u32 = spent.iter().flatten().map(|it| it.1).sum();
        assert!(used > 225, "{used}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_grows_no_memory() {
    let tenants = RateLimiters::with_limit(per_minute(5), 100);
    let full = allocation_counter::measure(|| _ = flood(&tenants, 0..100)).bytes_current;
    let more = allocation_counter::measure(|| _ = flood(&tenants, 100..20_000)).bytes_current;
    assert!(full < 100 * 1000 && more < full / 2, "{full} and {more} bytes");
}

#[tokio::test(start_paused = true)]
async fn a_flood_leaves_regular_keys_alone_and_new_ones_are_served_a_period_after_it() {
    let tenants = RateLimiters::with_limit(per_minute(60), 20);
    let call = |key: &str| tenants.get(key).try_acquire().is_ok();
    assert!(call("regular") && call("regular"));
    for second in 0..100 {
        flood(&tenants, second * 100..(second + 1) * 100);
        advance(SECOND).await;
    }
    assert_eq!(drain(&tenants.get("regular")), 60);
    advance(MINUTE).await;
    assert_eq!(drain(&tenants.get("new")), 60);
}

#[tokio::test(start_paused = true)]
async fn keys_that_come_and_go_slowly_each_get_their_whole_quota() {
    let tenants = RateLimiters::<u32>::with_limit(per_minute(5), 10);
    for key in 0..100 {
        assert_eq!(drain(&tenants.get(&key)), 5);
        advance(6 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_bulkhead_in_use_is_never_forgotten_and_the_registry_shrinks_again() {
    let tenants = Bulkheads::<u32>::with_limit(Bulkhead::builder(1), 10);
    let permits = Vec::from_iter((0..200).map(|key| tenants.get(&key).try_acquire().unwrap()));
    assert!((200..1000).all(|key| tenants.get(&key).try_acquire().is_ok()));
    assert!((0..200).all(|key| tenants.get(&key).try_acquire().is_err()));
    drop(permits);
    (1000..1300).for_each(|key| drop(tenants.get(&key)));
    assert!(format!("{tenants:?}").contains("len: 10,"), "{tenants:?}");
}

#[test]
fn keys_with_the_same_hash_are_kept_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Poor(u32);
    impl Hash for Poor {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    impl std::fmt::Display for Poor {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            self.0.fmt(f)
        }
    }
    let tenants = Bulkheads::<Poor>::with_limit(Bulkhead::builder(1), 4);
    let _held = [1, 2].map(|key| tenants.get(&Poor(key)).try_acquire().unwrap());
    assert!((3..20).all(|key| tenants.get(&Poor(key)).try_acquire().is_ok()));
    assert_eq!([1, 2].map(|key| tenants.get(&Poor(key)).in_use()), [1, 1]);
}

#[test]
fn threads_that_flood_a_registry_get_no_second_quota_for_a_key() {
    let tenants =
        RateLimiters::<u32>::with_limit(RateLimiter::builder(50, 600 * MINUTE).burst(50), 4);
    let work = |thread: u32| {
        let admitted = (1..2000).filter(|key| {
            drop(tenants.get(&(key * 4 + thread)));
            tenants.get(&0).try_acquire().is_ok()
        });
        admitted.count()
    };
    let threads = std::thread::scope(|scope| {
        [0, 1, 2].map(|it| scope.spawn(move || work(it))).map(|it| it.join())
    });
    assert_eq!(threads.into_iter().flatten().sum::<usize>(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_policy_takes_the_limit_key_or_else_the_hooks_or_the_calls() {
    let tenants = RateLimiters::new(per_minute(5));
    let policy = Policy::default().rate_limits(&tenants);
    let hook = |_| async { Ok("hook".to_owned()) };
    policy.run(ok).await.unwrap();
    policy.run(ok).key("call").cost(2).await.unwrap();
    policy.run(ok).key("call").before_attempt(hook).cost(3).await.unwrap();
    policy.run(ok).limit_key("tenant").key("call").before_attempt(hook).cost(4).await.unwrap();
    assert_eq!(["", "call", "hook", "tenant"].map(|key| drain(&tenants.get(key))), [4, 3, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_waits_for_its_own_bulkhead_holds_no_shared_permit() {
    let policy = Policy::default().bulkheads(&Bulkheads::new(Bulkhead::builder(1)));
    let tenants = ["north", "north", "south", "east"];
    let calls = |policy: &Policy| tenants.map(|it| policy.run(|| sleep(SECOND)).limit_key(it));
    assert_eq!(ends(calls(&policy)).await, [1000, 2000, 1000, 1000]);
    assert_eq!(ends(calls(&policy.bulkhead(&Bulkhead::new(2)))).await, [1000, 2000, 1000, 2000]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_chooses_no_key_leaves_the_calls_own() {
    let tenants = RateLimiters::new(per_minute(5));
    let policy = Policy::default().rate_limits(&tenants);
    policy.run(ok).key("call").before_attempt(|_| ok()).await.unwrap();
    assert_eq!(["", "call"].map(|key| drain(&tenants.get(key))), [5, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_keys_adaptive_limit_learns_how_its_own_calls_end() {
    let tenants = Bulkheads::new(Bulkhead::builder(20).adaptive(1..=100));
    for _ in 0..3 {
        let call = || defer(pending::<()>).timeout_each(SECOND).guard(&tenants).limit_key("slow");
        join_all((0..20).map(|_| call())).await;
    }
    assert!(tenants.get("slow").limit() < 20);
    assert_eq!(tenants.get("other").limit(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_limiter_whose_handle_is_kept_stays_that_of_its_key() {
    let tenants = RateLimiters::with_limit(per_minute(5), 4);
    let kept = tenants.get("kept");
    (0..20).for_each(|key| drop(tenants.get(&key.to_string())));
    assert_eq!((drain(&kept), drain(&tenants.get("kept"))), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn the_key_that_has_spent_least_makes_room() {
    let tenants = RateLimiters::<u8>::with_limit(per_minute(60), 3);
    for (key, cost) in [(0, 50), (1, 2), (2, 40)] {
        tenants.get(&key).try_acquire_many(cost).unwrap();
    }
    // A new key starts as if it had spent as much as the one that was forgotten.
    assert_eq!(drain(&tenants.get(&3)), 58);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_come_twice_is_spared_although_it_has_spent_least() {
    let tenants = RateLimiters::<u8>::with_limit(per_minute(60), 4);
    (0..2).for_each(|_| tenants.get(&0).try_acquire().unwrap());
    (1..20).for_each(|key| _ = tenants.get(&key).try_acquire_many(10));
    assert_eq!(drain(&tenants.get(&0)), 58);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_leaves_the_idle_bulkhead_of_a_regular_key_alone() {
    let tenants = Bulkheads::<u32>::with_limit(Bulkhead::builder(1), 10);
    let (regular, visitor) = (0, 1);
    for key in [regular, visitor, regular] {
        tenants.get(&key);
    }
    (2..100).for_each(|key| drop(tenants.get(&key)));
    let is_built_again =
        |key| allocation_counter::measure(|| drop(tenants.get(&key))).count_total > 0;
    assert_eq!([regular, visitor].map(is_built_again), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn where_most_keys_have_come_twice_the_one_that_has_spent_least_makes_room() {
    for (regulars, visitor) in [(2, 40), (40, 2)] {
        let tenants = RateLimiters::<u8>::with_limit(per_minute(60), 3);
        for (key, cost) in [(0, 1), (0, regulars - 1), (1, 1), (1, regulars - 1), (2, visitor)] {
            tenants.get(&key).try_acquire_many(cost).unwrap();
        }
        assert_eq!(drain(&tenants.get(&3)), 58, "{regulars}, {visitor}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_charged_no_more_than_the_forgotten_one_has_spent() {
    let tenants = RateLimiters::<u8>::with_limit(per_minute(60), 1);
    for _ in 0..2 {
        tenants.get(&0).try_acquire_many(10).unwrap();
        advance(20 * SECOND).await;
    }
    assert_eq!(drain(&tenants.get(&1)), 40);
}

#[tokio::test(start_paused = true)]
async fn a_keys_permit_outlasts_a_wait_for_another_guard() {
    let (tenants, shared) = (Bulkheads::new(Bulkhead::builder(1)), Bulkhead::new(1));
    let busy = shared.try_acquire().unwrap();
    let call = || defer(|| sleep(SECOND)).bulkhead(&shared).guard(&tenants).limit_key("north");
    let (mut first, mut second) = (pin!(call()), pin!(call()));
    assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());
    drop(busy);
    assert_eq!(timed(first.timeout_total(MINUTE)).await.1, 1000);
}
