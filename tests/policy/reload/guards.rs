//! What guards and budgets keep through a reload.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use persevere::breaker::{BreakerEvent, CircuitBreaker, CircuitBreakers, State, Trip};
use persevere::{
    Bulkhead, Endpoint, Endpoints, ErrorKind, Policy, schedule::immediate, with_attempt,
};
use tokio::time::{Instant, sleep};

use super::{line, read};
use crate::support::{Log, ms, secs};

async fn down() -> Result<(), u16> {
    Err(503)
}

/// When an attempt of a new call starts, from now, or why none does.
async fn start(policy: &Policy, key: &str) -> Result<Duration, ErrorKind> {
    let now = Instant::now();
    policy.run(|| async { now.elapsed() }).key(key).await.map_err(|error| error.kind())
}

#[tokio::test(start_paused = true)]
async fn open_circuits_stay_open_also_by_key() {
    let policy = read("retries=0 breaker.failures=1 breakers.failures=1");
    for key in ["", "down"] {
        policy.run(down).key(key).await.unwrap_err();
    }
    sleep(secs(10)).await;
    let breaker = |table| format!("{table}.failures=5 {table}.open_for=30s");
    policy
        .reload(read(&format!("total=1s {} {}", breaker("breaker"), breaker("breakers"))))
        .unwrap();

    sleep(secs(20) - ms(1)).await;
    for key in ["", "down"] {
        assert_eq!(start(&policy, key).await, Err(ErrorKind::CircuitOpen));
    }
    assert!(start(&policy, "up").await.is_ok());
    sleep(ms(1)).await;
    assert!(start(&policy, "").await.is_ok() && start(&policy, "down").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn listeners_stay_for_the_keys_to_come() {
    let (log, touchy) = (Log::default(), CircuitBreaker::builder(Trip::consecutive(9)));
    let heard = log.clone();
    let hosts = CircuitBreakers::new(touchy.listener(move |event| {
        if let BreakerEvent::StateChanged { name, to, .. } = event {
            heard.push(format!("{name} {to}"));
        }
    }));
    let policy = Policy::default().circuit_breakers(&hosts);
    start(&policy, "old").await.unwrap();

    policy.reload(read("retries=0 breakers.failures=1")).unwrap();
    for key in ["old", "new"] {
        policy.run(down).key(key).await.unwrap_err();
    }
    assert_eq!(log.take(), ["old open", "new open"]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_is_added_guards_every_clone_and_one_that_is_removed_none() {
    let policy = read("retries=0");
    let changed = policy.clone().bulkhead(&Bulkhead::new(5));
    policy.reload(read("retries=0 breaker.failures=1")).unwrap();
    changed.run(down).await.unwrap_err();
    assert_eq!(policy.breaker().unwrap().state(), State::Open);
    assert_eq!(start(&policy, "").await, Err(ErrorKind::CircuitOpen));

    policy.reload(read("retries=0 breaker=off")).unwrap();
    assert!(start(&policy, "").await.is_ok() && start(&changed, "").await.is_ok());
}

#[test]
fn settings_that_were_read_can_be_loaded_again_and_into_several_policies() {
    let text = "breaker.failures=1 breakers.failures=1 budget=1 bulkhead=1 rate_limit=1/s";
    let (strict, lax) = (read(text), read(&text.replace('1', "9")));
    let [one, other] = [(); 2].map(|()| Policy::default());
    other.reload(strict.clone()).unwrap();
    one.reload(strict.clone()).unwrap();
    one.reload(lax).unwrap();
    assert_eq!([line(&strict), line(&other)], [&*line(&read(text)); 2]);
}

#[tokio::test(start_paused = true)]
async fn permits_stay_out_also_by_key() {
    for table in ["bulkhead", "bulkheads"] {
        for (limit, expected) in [(1, 9), (2, 5), (3, 0)] {
            let policy = read(&format!("{table}=2"));
            let running = [5, 9].map(|time| policy.run(move || sleep(secs(time))).key("a"));
            let later = async {
                policy.reload(read(&format!("total=30s {table}={limit}"))).unwrap();
                start(&policy, "a").await
            };
            let (ended, started) = tokio::join!(biased; join_all(running), later);
            assert_eq!((ended, started), (vec![Ok(()); 2], Ok(secs(expected))), "{table} {limit}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_stays_spent_also_by_key() {
    for table in ["rate_limit", "rate_limits"] {
        let quota = |calls| format!("{table}={calls}/m {table}.burst={calls} {table}.max_wait=0");
        let policy = read(&quota(3));
        for _ in 0..3 {
            start(&policy, "a").await.unwrap();
        }
        for calls in [3, 2, 3] {
            policy.reload(read(&format!("total=5s {}", quota(calls)))).unwrap();
            assert_eq!(start(&policy, "a").await, Err(ErrorKind::Refused), "{table} {calls}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn endpoints_stay_with_their_open_circuits() {
    let hosts = Endpoints::new([Endpoint::new("down", Err(503)), Endpoint::new("up", Ok(()))]);
    let (policy, failed) = (read("total=9s").failover(&hosts), Cell::new(0));
    let call = |attempt| {
        failed.set(failed.get() + u32::from(hosts[attempt].is_err()));
        std::future::ready(hosts[attempt])
    };
    for _ in 0..10 {
        policy.run(|| with_attempt(call)).await.unwrap();
        policy.reload(read("total=5s")).unwrap();
    }
    assert_eq!(failed.get(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_debt_of_a_budget_stays_whichever_budget_follows() {
    let of = |floor| format!("budget.floor_per_second={floor} budget.percent=0");
    let own = String::from("total=1m");
    for (before, after, left) in [
        (&own, &own, 100 - 30),
        (&own, &of(5), 50 - 30),
        (&of(5), &own, 100 - 30),
        (&of(5), &of(20), 200 - 30),
        (&of(5), &of(1), 0),
    ] {
        let policy = read(before);
        let once = policy.clone().schedule(immediate()).retries(1);
        for _ in 0..30 {
            once.run(down).key("a").await.unwrap_err();
        }
        policy.reload(read(after)).unwrap();
        let budget = once.settings().budget_for(if before == after { "a" } else { "" }).unwrap();
        assert_eq!(budget.remaining(), left, "{before} to {after}");

        sleep(secs(1)).await;
        assert!(budget.remaining() > left, "a debt is never more than the whole budget");
    }
}

#[test]
fn a_borrowed_breaker_outlives_its_removal_and_asking_again_allocates_nothing() {
    let policy = read("breaker.failures=1 breaker.name=old");
    let old = policy.breaker();
    policy.reload(read("breaker=off")).unwrap();
    assert!(policy.breaker().is_none());
    policy.reload(read("breaker.failures=1 breaker.name=new")).unwrap();
    let names = [old, policy.breaker()].map(|it| it.map(CircuitBreaker::name));
    assert_eq!(names, [Some("old"), Some("new")]);

    policy.reload(read("breaker.failures=2")).unwrap();
    assert_eq!(allocation_counter::measure(|| assert!(policy.breaker().is_some())).count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn a_guard_or_a_budget_that_a_reload_adds_in_code_is_shared_with_its_handle() {
    let (bulkhead, budget) = (Bulkhead::new(1), persevere::RetryBudget::builder().build());
    let policy = Policy::default();
    policy.reload(Policy::default().bulkhead(&bulkhead).budget(&budget)).unwrap();
    let _held = bulkhead.try_acquire().unwrap();
    assert!(budget.try_retry());
    let settings = policy.settings();
    assert_eq!(settings.bulkhead.unwrap().in_use(), 1);
    assert_eq!(settings.budget.unwrap().remaining(), budget.remaining());
}
