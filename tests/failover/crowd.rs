//! 200 calls a second under one default policy, with a primary that is in trouble from 20 s to 60 s.

use std::ops::Range;

use persevere::testing::simulation::{Load, Report, Server, ServerError, Simulation};

use crate::support::*;

const TROUBLE: Range<Duration> = secs(20)..secs(60);

/// Four fail while earlier calls still succeed, five open the circuit, and one probes it every 5 s.
const TO_A_DEAD_ONE: usize = 4 + 5 + 40 / 5;

fn healthy() -> Server {
    Server::new(ms(20))
}

fn simulate(servers: [&Server; 2], policy: fn() -> Policy) -> Report {
    let client = || {
        let list = Endpoints::new([Endpoint::new("primary", 0), Endpoint::new("standby", 1)]);
        (policy().failover(&list), list)
    };
    let filter = |error: &Error<ServerError>| match error.failure().and_then(|it| it.retry_after())
    {
        Some(wait) => Verdict::RetryAfter(wait),
        None => (!error.is_rejected()).into(),
    };
    let report = Simulation::new(Load::even(200), secs(80)).clients(1, client).run(
        async |(policy, list)| {
            policy.apply(defer_with(|it| servers[list[it]].call()), filter).await
        },
    );
    println!("{report}");
    report
}

fn requests(report: &Report, server: &Server, during: Range<Duration>) -> usize {
    report.requests(server).iter().filter(|time| during.contains(time)).count()
}

fn slower_than(report: &Report, limit: Duration) -> usize {
    report.calls().iter().filter(|call| call.elapsed > limit).count()
}

#[test]
fn a_dead_primary_makes_no_call_fail_or_wait() {
    let (primary, standby) = (healthy().outage(TROUBLE), healthy());
    let report = simulate([&primary, &standby], Policy::default);
    assert_eq!((report.success_rate(), slower_than(&report, ms(25))), (1.0, 0));
    assert!(requests(&report, &primary, TROUBLE) <= TO_A_DEAD_ONE);
    assert_eq!(requests(&report, &standby, secs(66)..secs(80)), 0);
}

#[test]
fn a_primary_that_fails_every_third_call_never_empties_the_budget() {
    let (primary, standby) = (healthy().errors(TROUBLE, 0.33), healthy());
    let report = simulate([&primary, &standby], Policy::default);
    assert_eq!((report.success_rate(), slower_than(&report, ms(45))), (1.0, 0));
}

#[test]
fn a_hung_primary_makes_no_call_fail_and_holds_up_a_seconds_worth() {
    let (primary, standby) = (healthy().stall(TROUBLE), healthy());
    let report = simulate([&primary, &standby], Policy::default);
    assert_eq!(report.success_rate(), 1.0);
    assert!(slower_than(&report, ms(25)) <= 220, "{}", slower_than(&report, ms(25)));
    assert_eq!(requests(&report, &standby, secs(66)..secs(80)), 0);
}

#[test]
fn with_an_attempt_timeout_no_call_waits_longer_than_that() {
    let (primary, standby) = (healthy().stall(TROUBLE), healthy());
    let report = simulate([&primary, &standby], || Policy::default().attempt_timeout(secs(1)));
    assert_eq!((report.success_rate(), slower_than(&report, ms(1025))), (1.0, 0));
}

#[test]
fn one_request_learns_of_a_ban_for_all() {
    let (primary, standby) = (healthy().rate_limit(TROUBLE, 0, secs(40)), healthy());
    let report = simulate([&primary, &standby], Policy::default);
    assert_eq!((report.success_rate(), slower_than(&report, ms(25))), (1.0, 0));
    assert_eq!(requests(&report, &primary, TROUBLE), 1);
}

#[test]
fn when_both_are_down_they_get_only_probes_and_the_calls_outlast_it() {
    let (primary, standby) = (healthy().outage(TROUBLE), healthy().outage(TROUBLE));
    let report = simulate([&primary, &standby], Policy::default);
    assert_eq!(report.success_rate(), 1.0);
    for server in [&primary, &standby] {
        assert!(requests(&report, server, TROUBLE) <= TO_A_DEAD_ONE);
    }
}
