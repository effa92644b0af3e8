//! A policy's breaker settings are those of its endpoints.

use std::cell::Cell;

use persevere::breaker::State;
use persevere::{Endpoint, Endpoints, Policy, with_attempt};
use tokio::time::sleep;

use super::read;
use crate::support::{breaker, secs};

type Hosts = Endpoints<Result<(), u16>>;

fn hosts() -> Hosts {
    Endpoints::new([Endpoint::new("down", Err(503)), Endpoint::new("up", Ok(()))])
}

/// How many of 20 calls go to the endpoint that is down.
async fn failures(policy: &Policy, hosts: &Hosts) -> u32 {
    let failed = Cell::new(0);
    let call = |attempt| {
        failed.set(failed.get() + u32::from(hosts[attempt].is_err()));
        std::future::ready(hosts[attempt])
    };
    for _ in 0..20 {
        policy.run(|| with_attempt(call)).await.unwrap();
    }
    failed.get()
}

#[tokio::test(start_paused = true)]
async fn endpoints_take_the_settings_however_the_policy_has_got_them() {
    let policies: [fn(&Hosts) -> Policy; 4] = [
        |hosts| read("breaker.failures=2").failover(hosts),
        |hosts| read("breakers.failures=2").failover(hosts),
        |hosts| Policy::default().circuit_breaker(&breaker(2, secs(60))).failover(hosts),
        |hosts| Policy::default().failover(hosts).circuit_breaker(&breaker(2, secs(60))),
    ];
    for policy in policies {
        let hosts = hosts();
        assert_eq!(failures(&policy(&hosts), &hosts).await, 2);
        let breakers = hosts.iter().map(|it| (it.breaker().name(), it.breaker().state()));
        assert_eq!(Vec::from_iter(breakers), [("down", State::Open), ("up", State::Closed)]);
    }
}

#[tokio::test(start_paused = true)]
async fn they_follow_reloads_also_in_a_clone_and_their_circuits_stay_open() {
    for is_clone in [false, true] {
        let (hosts, mut original) = (hosts(), read("total=9s"));
        let policy = original.clone().failover(&hosts);
        if !is_clone {
            original = policy.clone();
        }
        original.reload(read("breaker.failures=7")).unwrap();
        assert_eq!(failures(&policy, &hosts).await, 7);

        original.reload(read("breaker.failures=9 breaker.open_for=1h")).unwrap();
        assert_eq!(failures(&policy, &hosts).await, 0);
        sleep(secs(600)).await;
        assert_eq!(failures(&policy, &hosts).await, 0);

        original.reload(read("breaker=off")).unwrap();
        hosts.iter().for_each(|it| it.breaker().reset());
        assert_eq!(failures(&policy, &hosts).await, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_was_given_to_an_endpoint_keeps_its_settings() {
    let down = Endpoint::new("down", Err(503)).circuit_breaker(&breaker(3, secs(60)));
    let hosts = Endpoints::new([down, Endpoint::new("up", Ok(()))]);
    let policy = read("breaker.failures=1").failover(&hosts);
    policy.reload(read("breaker.failures=2")).unwrap();
    assert_eq!(failures(&policy, &hosts).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_policy_with_no_breaker_leaves_a_shared_list_as_it_is() {
    let hosts = hosts();
    let (strict, plain) =
        (read("breaker.failures=1").failover(&hosts), read("9s").failover(&hosts));
    assert_eq!(failures(&strict, &hosts).await, 1);
    plain.reload(read("5s")).unwrap();
    hosts.iter().for_each(|it| it.breaker().reset());
    assert_eq!(failures(&strict, &hosts).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_only_built_and_then_refused_changes_no_endpoint() {
    let hosts = hosts();
    let build = |text| read(text).failover(&hosts);
    let policy = build("breaker.failures=3 bulkhead=9");
    assert_eq!(failures(&policy, &hosts).await, 3);

    policy.reload(build("breaker.failures=1")).unwrap_err();
    hosts.iter().for_each(|it| it.breaker().reset());
    assert_eq!(failures(&policy, &hosts).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_from_before_a_reload_does_not_bring_the_old_settings_back() {
    let hosts = hosts();
    let policy = read("breaker.failures=2").failover(&hosts);
    let old = policy.run(|| async { 7 });
    policy.reload(read("breaker=off")).unwrap();
    assert_eq!((old.await, failures(&policy, &hosts).await), (Ok(7), 5));
}
