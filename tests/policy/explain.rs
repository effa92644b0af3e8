//! An explanation is true of what runs.

use std::time::Duration;

use persevere::{
    Policy, RetryBudget,
    schedule::{decorrelated, delays, exponential, fixed, from_fn, immediate, linear, never},
};

use crate::support::*;

fn warnings(policy: Policy) -> Vec<String> {
    policy.explain().warnings().iter().map(ToString::to_string).collect()
}

#[test]
fn the_default_explains_itself() {
    let policy = Policy::default().circuit_breaker(&breaker(5, secs(30)));
    assert_eq!(
        policy.explain().to_string(),
        "worst case: 1m\n\
         attempts: at most 15\n\
         waits: 125ms to 250ms, 250ms to 500ms, 500ms to 1s, 1s to 2s, 2s to 4s, 4s to 8s, 6s to 12s (8 times)\n\
         breaker: opens for 30s when failures in a row reach 5\n\
         budget: 100 retries, refilled by 20% of answered calls and 2 a second; in a crowd, a retry may wait for it while the total lasts\n\
         warning: the breaker opens at failure 5, so one call that keeps failing can open it for every caller"
    );
}

#[test]
fn what_has_no_bound_is_given_none() {
    let endless = Policy::new(Duration::MAX).attempt_timeout(secs(1)).schedule(fixed(secs(2)));
    let endless = endless.no_budget().explain();
    assert_eq!((endless.worst_case(), endless.most_attempts()), (None, None));
    assert_eq!(
        endless.to_string(),
        "worst case: no limit\nattempts: can be more than 100000, of up to 1s each\nwaits: 2s and so on"
    );
    assert_eq!(
        Policy::new(ZERO).explain().to_string(),
        "worst case: 0s\nattempts: at most 0\nwarning: a total of zero leaves no time, so nothing runs"
    );

    let hot = Policy::default().schedule(immediate()).explain();
    assert_eq!((hot.worst_case(), hot.most_attempts()), (Some(secs(60)), None));
}

#[test]
fn without_jitter_both_bounds_are_reached_exactly() {
    within_a_month(async {
        let limited = |total| Policy::new(total).attempt_timeout(secs(2));
        for policy in [
            limited(ZERO),
            limited(secs(60)).no_retry(),
            limited(secs(60)).schedule(never()),
            limited(secs(60)).schedule(linear(secs(1))).retries(3),
            limited(secs(60)).schedule(immediate().retries(4)),
            limited(secs(60)).schedule(fixed(Duration::from_micros(1500)).retries(4)),
            limited(secs(60)).schedule(delays([3, 1, 5].map(secs))),
            limited(secs(10)).schedule(fixed(secs(1))),
            limited(Duration::MAX).schedule(exponential(secs(1)).retries(9)),
            limited(Duration::MAX).schedule(fixed(secs(1)).within(secs(9))),
            Policy::new(secs(10)).schedule(fixed(secs(5))),
            Policy::new(secs(10)).schedule(fixed(secs(10))),
        ] {
            let explanation = policy.explain();
            let (quick, hung) = (down(), Calls::new().hang());
            let most = policy.run(|| quick.call()).await.unwrap_err().attempts();
            let longest = policy.run(|| hung.call()).await.unwrap_err().elapsed();
            assert_eq!(explanation.most_attempts(), Some(most), "{explanation}");
            assert_eq!(explanation.worst_case(), Some(longest), "{explanation}");
        }
    });
}

#[tokio::test(start_paused = true)]
async fn no_run_leaves_the_bounds() {
    let second = secs(1);
    let mut policies = [ms(1), ms(7), ms(200), secs(60), secs(3600)].map(Policy::new).to_vec();
    for base in [secs(20), Duration::MAX].map(|total| Policy::new(total).attempt_timeout(secs(2))) {
        let base = || base.clone().retries(12);
        policies.extend([
            base(),
            base().schedule(exponential(ms(100)).full_jitter().seed(1)),
            base().schedule(decorrelated(ms(100), secs(4))),
            base().schedule(exponential(second).jitter(0.9).within(secs(7))),
            base().schedule(fixed(secs(8)).jitter(0.9).within(secs(5))),
            base().schedule(fixed(second).within(secs(3)).or(fixed(secs(4)).within(secs(15)))),
            base().schedule(immediate().then(2, linear(second).jitter(0.3)).and(fixed(ms(10)))),
            base().schedule(from_fn(|step| Some(ms(1 + (step.random() * 900.0) as u64)))),
            base().schedule(from_fn(|step| Some(secs(1 + step.elapsed().as_secs() / 4)))),
        ]);
    }
    for policy in policies {
        let explanation = policy.explain();
        for latency in (0..60).map(|round| ms(round % 20 * 100)) {
            let script = Calls::new().fail_after(latency, 503);
            let error = policy.run(|| script.call()).await.unwrap_err();
            assert!(
                error.attempts() <= explanation.most_attempts().unwrap(),
                "{error}\n{explanation}"
            );
            assert!(
                error.elapsed() <= explanation.worst_case().unwrap(),
                "{error:?}\n{explanation}"
            );
            for (starts, range) in script.starts().windows(2).zip(explanation.waits()) {
                let wait = starts[1] - starts[0] - latency;
                assert!(range.contains(&wait), "{wait:?} is not in {range:?}\n{policy:?}");
            }
        }
    }
}

#[test]
fn sound_policies_have_no_warning() {
    for policy in [
        Policy::new(ms(200)),
        Policy::new(Duration::MAX).attempt_timeout(Duration::MAX).retries(3),
        Policy::default().attempt_timeout(secs(59)).retries(14),
        Policy::default().schedule(fixed(secs(600))).no_retry(),
        Policy::default().schedule(fixed(secs(7))),
        Policy::default().schedule(fixed(secs(7)).and(fixed(secs(1)).within(secs(70)))),
        // Its count depends on the time, so it plans no more retries than fit.
        Policy::default().schedule(from_fn(|step| {
            (step.retry() == 1 || step.elapsed() > ZERO).then_some(secs(40))
        })),
        // It would overflow at a retry that no call reaches.
        Policy::default().schedule(from_fn(|step| Some(secs(1 << step.retry())))),
    ] {
        assert_eq!(warnings(policy), [""; 0]);
    }
}

#[test]
fn settings_that_defeat_each_other_are_named() {
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    let house = Policy::default;
    for (policy, warning) in [
        (
            house().attempt_timeout(secs(90)),
            "the attempt timeout of 1m30s is not below the total of 1m, so a hung attempt is never retried",
        ),
        (
            house().schedule(fixed(secs(60))),
            "the first wait of 1m does not fit in the total of 1m, so no retry can happen",
        ),
        (
            Policy::new(ms(1)),
            "the first wait of 1ms does not fit in the total of 1ms, so no retry can happen",
        ),
        (house().retries(15), "the total has room for at most 14 of the 15 retries"),
        (
            house().schedule(exponential(secs(1)).retries(100)),
            "the total has room for at most 5 of the 100 retries",
        ),
        (
            house().schedule(delays([1, 5, 300].map(secs))),
            "the total has room for at most 2 of the 3 retries",
        ),
        (
            house().schedule(immediate().retries(2)).retries(5),
            "the schedule ends after 2 of the 5 retries",
        ),
        (house().budget(&empty), "the budget is always empty, so no retry can happen"),
        (
            house().budget(&RetryBudget::builder().window(ZERO).build()),
            "the budget is always empty, so no retry can happen",
        ),
    ] {
        assert_eq!(warnings(policy), [warning]);
    }
}

#[test]
fn with_endpoints_the_breaker_is_described_and_checked_as_theirs() {
    let hosts = persevere::Endpoints::new([persevere::Endpoint::new("west", ())]);
    let policy = Policy::default().circuit_breaker(&crate::support::breaker(1, secs(1)));
    let explanation = policy.failover(&hosts).explain();
    let text = explanation.to_string();
    assert!(
        text.contains("\nbreakers by endpoint: opens for 1s when failures in a row reach 1"),
        "{text}"
    );
    assert_eq!(explanation.warnings(), []);

    let brief = Policy::default().circuit_breaker(&crate::support::breaker(1, secs(0)));
    assert_eq!(brief.failover(&hosts).explain().warnings().len(), 1);
}

#[test]
fn a_budget_with_no_reserve_is_explained_by_what_it_earns() {
    let budget = RetryBudget::builder().floor_per_second(0).percent(10).build();
    let text = Policy::default().budget(&budget).explain().to_string();
    assert!(text.contains("retries for 10% of answered calls"), "{text}");
}

#[test]
fn it_names_no_limit_on_an_outage_if_there_is_no_total() {
    let text = Policy::new(Duration::MAX).idle_timeout(secs(5)).explain().to_string();
    assert!(text.contains("silence up to 5s") && !text.contains("each outage"), "{text}");
}
