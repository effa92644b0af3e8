//! Breakers by key.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
use tokio::time::advance;

use crate::support::*;

fn registry_of(limit: u32) -> CircuitBreakers<u32> {
    CircuitBreakers::with_limit(touchy(), limit)
}

fn visit(registry: &CircuitBreakers<u32>, keys: Range<u32>) {
    keys.for_each(|key| succeed(&registry.get(&key), 1));
}

fn trip(registry: &CircuitBreakers<u32>, keys: Range<u32>) {
    keys.for_each(|key| fail(&registry.get(&key), 1));
}

fn keys(registry: &CircuitBreakers<u32>) -> Vec<u32> {
    let mut keys: Vec<_> = registry.list().into_iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn each_key_has_one_breaker_named_after_it() {
    let registry = CircuitBreakers::<String>::new(touchy().name("unused"));
    assert!(registry.list().is_empty());
    fail(&registry.get("a"), 1);
    assert!(!registry.list().is_empty());
    assert_eq!(
        registry.clone().get(&"a".to_owned()).try_acquire().unwrap_err().guard(),
        "circuit 'a'"
    );
    assert_eq!((registry.get("b").state(), registry.list().len()), (State::Closed, 2));
}

#[test]
fn keys_whose_names_are_cut_alike_stay_apart() {
    let registry = CircuitBreakers::<String>::new(touchy());
    let [one, other] = ["1", "2"].map(|end| registry.get(&("k".repeat(10_000) + end)));
    fail(&one, 1);
    assert_eq!((one.name().len(), one.name(), other.state()), (256, other.name(), State::Closed));
}

#[test]
fn threads_that_meet_a_new_key_together_share_its_breaker() {
    let registry = CircuitBreakers::<u32>::new(CircuitBreaker::builder(Trip::consecutive(5)));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| trip(&registry, 0..2000));
        }
    });
    let failures: Vec<_> =
        registry.list().iter().map(|(_, snapshot)| snapshot.failures()).collect();
    assert_eq!(failures, [4; 2000]);
}

#[tokio::test(start_paused = true)]
async fn list_gives_the_story_of_each_key() {
    let registry = CircuitBreakers::<u32>::new(CircuitBreaker::builder(Trip::consecutive(2)));
    fail(&registry.get(&3), 2);
    advance(secs(50)).await;
    fail(&registry.get(&2), 2);
    fail(&registry.get(&1), 1);
    visit(&registry, 0..1);
    advance(secs(18)).await;

    let mut list = registry.list();
    list.sort_by_key(|(key, _)| *key);
    let rows: Vec<_> = list
        .iter()
        .map(|(key, it)| (*key, it.state(), it.retry_after(), it.failures(), it.last_failure()))
        .collect();
    let expected = [
        (0, State::Closed, secs(0), 0, None),
        (1, State::Closed, secs(0), 1, Some("boom")),
        (2, State::Open, secs(42), 2, Some("boom")),
        (3, State::HalfOpen, secs(0), 2, Some("boom")),
    ];
    assert_eq!(rows, expected);
    assert_eq!((list[1].1.open_since(), list[2].1.open_since().is_some()), (None, true));
}

#[tokio::test(start_paused = true)]
async fn new_settings_reach_present_and_future_breakers() {
    let registry = registry_of(10);
    visit(&registry, 0..1);
    registry.set_settings(touchy().open_for(secs(5)));
    let open_period = |key| {
        fail(&registry.get(&key), 1);
        registry.get(&key).snapshot().retry_after()
    };
    assert_eq!([open_period(0), open_period(1)], [secs(5), secs(5)]);
    assert_eq!([registry.reset(&0), registry.reset(&0)], [true, false]);
    assert_eq!(keys(&registry), [1]);
    assert_eq!(open_period(0), secs(5));
}

#[test]
fn listeners_hear_every_key_whatever_the_settings_become() {
    let (registry, log) = (registry_of(10), Log::default());
    let held = registry.get(&1);
    registry.add_listener(log.listener());
    registry.set_settings(touchy().open_for(Duration::MAX));
    trip(&registry, 1..3);
    registry.get(&2).try_acquire().unwrap_err();
    registry.reset(&1);
    assert_eq!(log.lines(), ["1 closed>open", "2 closed>open", "2 rejected", "1 open>closed"]);
    assert_eq!(held.state(), State::Closed);
}

#[test]
fn a_listener_may_use_the_registry() {
    without_deadlock(async {
        let registry = registry_of(10);
        let own = registry.clone();
        registry.add_listener(move |_| {
            visit(&own, 100 + own.list().len() as u32..101 + own.list().len() as u32)
        });
        trip(&registry, 0..1);
        advance(secs(60)).await;
        registry.list();
        registry.reset(&0);
        assert_eq!(keys(&registry), [101, 102]);
    });
}

#[tokio::test(start_paused = true)]
async fn open_and_half_open_breakers_survive_a_flood_of_one_off_keys() {
    let registry = registry_of(1000);
    trip(&registry, 0..1);
    advance(secs(60)).await;
    trip(&registry, 1..2);
    visit(&registry, 2..100_002);
    assert_eq!((registry.list().len(), keys(&registry).len()), (1000, 1000));
    assert_eq!([0, 1].map(|key| registry.get(&key).state()), [State::HalfOpen, State::Open]);
}

#[test]
fn closed_breakers_in_use_outlast_one_off_keys() {
    let registry = CircuitBreakers::with_limit(CircuitBreaker::builder(Trip::consecutive(2)), 100);
    trip(&registry, 0..2);
    let _held = registry.get(&1);
    for batch in 1..100 {
        visit(&registry, batch * 50..batch * 50 + 50);
        registry.get(&0);
    }
    assert_eq!([0, 1].map(|key| registry.get(&key).snapshot().failures()), [1, 1]);
}

#[test]
fn the_limit_holds_even_if_every_breaker_is_held() {
    let registry = registry_of(100);
    let held: Vec<_> = (0..1000).map(|key| registry.get(&key)).collect();
    assert_eq!((held.len(), registry.list().len()), (1000, 100));
}

#[test]
fn an_eviction_passes_over_at_most_64_breakers_in_use() {
    let registry = registry_of(100);
    let _held: Vec<_> = (0..=100).map(|key| registry.get(&key)).collect();
    assert_eq!(keys(&registry), (0..64).chain(65..=100).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn when_all_are_open_a_flood_costs_only_one_of_them() {
    let registry = registry_of(100);
    trip(&registry, 0..100);
    visit(&registry, 100..10_000);
    let open =
        registry.list().iter().filter(|(_, snapshot)| snapshot.state() == State::Open).count();
    assert_eq!((open, registry.list().len()), (99, 100));

    trip(&registry, 10_000..20_000);
    assert_eq!((registry.get(&19_999).state(), registry.list().len()), (State::Open, 100));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_has_recovered_goes_before_any_open_one() {
    for position in 0..9 {
        let registry = registry_of(10);
        trip(&registry, 0..11);
        let mut expected = keys(&registry);
        registry.get(&expected.remove(position)).reset();
        visit(&registry, 99..100);
        expected.push(99);
        assert_eq!(keys(&registry), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn keys_that_tripped_and_never_came_back_make_room_after_an_hour() {
    let registry = registry_of(10);
    trip(&registry, 0..9);
    advance(secs(60)).await;
    let probed = registry.get(&0);
    let _probe = probed.try_acquire().unwrap();

    advance(secs(3599)).await;
    visit(&registry, 100..200);
    assert_eq!(keys(&registry), [0, 1, 2, 3, 4, 5, 6, 7, 8, 199]);

    advance(secs(1)).await;
    visit(&registry, 200..300);
    assert_eq!(keys(&registry).into_iter().filter(|key| *key < 200).collect::<Vec<_>>(), [0]);
}

#[test]
fn forgotten_keys_and_breakers_are_freed() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Key(u32, Arc<()>);
    impl fmt::Display for Key {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fmt(f)
        }
    }

    let (live_keys, live_breakers) = (Arc::new(()), Arc::new(()));
    let registry = CircuitBreakers::with_limit(touchy(), 50);
    for number in 0..30_000 {
        let token = Arc::clone(&live_breakers);
        registry.set_settings(touchy().listener(move |_| drop(Arc::clone(&token))));
        let key = Key(number, Arc::clone(&live_keys));
        fail(&registry.get(&key), number % 2);
        if number % 3 == 0 {
            registry.reset(&key);
        }
    }
    // The registry keeps a key twice: to find its breaker, and to forget it.
    assert_eq!([&live_keys, &live_breakers].map(|token| Arc::strong_count(token) - 1), [100, 50]);
}

#[test]
fn a_reset_forgets_its_own_key_and_leaves_the_order_of_eviction() {
    let registry = registry_of(20_000);
    (0..20_000).for_each(|key| fail(&registry.get(&key), key % 2));
    assert!((6..20_000).all(|key| registry.reset(&key)) && registry.reset(&0));
    assert_eq!(keys(&registry), [1, 2, 3, 4, 5]);
    visit(&registry, 20_000..39_996);
    assert_eq!(keys(&registry)[..5], [1, 3, 4, 5, 20_000]);
}

#[test]
fn the_limit_may_be_anything_but_zero() {
    assert_eq!(panic_message(|| registry_of(0)), "`limit` must be at least 1");
    for (limit, kept) in [(1, 1), (u32::MAX, 5)] {
        let registry = registry_of(limit);
        trip(&registry, 0..5);
        assert_eq!(registry.list().len(), kept);
    }
}
