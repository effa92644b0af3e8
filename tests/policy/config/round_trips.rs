//! What is written reads back the same, or is not written.

use std::{fmt::Debug, str::FromStr, time::Duration};

use persevere::{
    Policy, RetryBudget,
    breaker::{CircuitBreaker, Trip},
    config::{ConfigError, ScheduleConfig, Settings, to_line},
    observe::Event,
    schedule::*,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::support::*;

/// `settings` after a trip through each format.
fn read_back<T>(settings: &T) -> [T; 3]
where
    T: Settings + Serialize + DeserializeOwned + FromStr<Err = ConfigError>,
{
    [
        to_line(settings).unwrap().parse().unwrap(),
        toml::from_str(&toml::to_string(settings).unwrap()).unwrap(),
        serde_json::from_str(&serde_json::to_string(settings).unwrap()).unwrap(),
    ]
}

#[track_caller]
fn assert_all_like<T: Debug>(copies: [T; 3], original: &T) {
    assert_eq!(copies.map(|copy| format!("{copy:?}")), [(); 3].map(|()| format!("{original:?}")));
}

#[test]
fn every_shape_and_modifier_comes_back() {
    let odd = Duration::new(90_061, 1);
    for shape in [
        never(),
        immediate(),
        fixed(Duration::MAX),
        fixed(Duration::from_nanos(1)),
        linear(odd),
        fibonacci(Duration::new(60, 1500)),
        exponential(ms(100)).factor(1.1),
        exponential(ms(100)).factor(1e300),
        decorrelated(ms(10), secs(3)),
    ] {
        let modified = shape.retries(7).within(odd).max_delay(secs(2)).min_delay(ms(1));
        for schedule in [shape, modified.jitter(0.3), shape.jitter(1.0 / 3.0), shape.jitter(1e-9)] {
            assert_eq!(read_back(&schedule), [schedule; 3]);
        }
    }
    for waits in [vec![], vec![ZERO], vec![ZERO, ms(5), odd], vec![secs(1); 1000]] {
        let list = ScheduleConfig::from(delays(waits).full_jitter());
        assert_all_like(read_back(&list), &list);
    }
}

#[test]
fn a_modifier_that_is_not_set_is_not_written() {
    assert_eq!(to_line(&fixed(secs(1))).unwrap(), "shape=fixed, delay=1s");
}

#[test]
fn every_trip_and_any_name_comes_back() {
    let trips = [
        Trip::consecutive(u32::MAX),
        Trip::in_last(3, 10),
        Trip::in_period(3, Duration::MAX),
        Trip::rate(50, 0, ms(1500)),
    ];
    for trip in trips {
        for name in ["", "db", "42", "a=b, probes=9", "it's \"up\"", "\"", "a #b", "a\nb", "größe;"]
        {
            let settings = CircuitBreaker::builder(trip).open_for(ZERO).probes(2).name(name);
            assert_all_like(read_back(&settings), &settings);
            let policy = Policy::default().circuit_breaker(&settings.build());
            assert_all_like(read_back(&policy), &policy);
        }
    }
}

#[test]
fn a_policy_comes_back_with_the_same_explanation() {
    let budget = RetryBudget::builder().percent(150).floor_per_second(0).window(secs(90));
    assert_all_like(read_back(&budget), &budget);
    for policy in [
        Policy::default(),
        "total=0".parse().unwrap(),
        Policy::default().no_budget(),
        Policy::new(Duration::MAX).retries(3),
        Policy::default().no_retry().attempt_timeout(ms(250)),
        Policy::default().schedule(exponential(secs(1)).retries(50)).budget(&budget.build()),
        Policy::default().schedule(delays(vec![secs(1), secs(600)])),
    ] {
        for copy in read_back(&policy) {
            assert_eq!(copy.explain(), policy.explain());
        }
    }
}

#[test]
fn state_and_observers_are_not_settings() {
    let open = breaker(1, secs(60));
    open.try_acquire().unwrap().failure("down");
    let policy = Policy::default().circuit_breaker(&open).observe("db", |_: &str, _: &Event| {});
    assert_all_like(read_back(&policy), &Policy::default().circuit_breaker(&breaker(1, secs(60))));
}

#[test]
fn what_would_not_come_back_is_not_written() {
    let house = Policy::default;
    for (policy, field) in [
        (house().schedule(from_fn(|_| None)), "schedule"),
        (house().schedule(immediate().then(1, fixed(secs(1)))), "schedule"),
        (house().schedule(fixed(secs(1)).full_jitter().seed(7)), "schedule.seed"),
        (house().schedule(delays(vec![secs(1); 1001])), "schedule.delays"),
        (
            house().circuit_breaker(
                &CircuitBreaker::builder(Trip::consecutive(1)).name(" db").build(),
            ),
            "breaker.name",
        ),
        (house().circuit_breaker(&breaker(1, secs(u64::MAX))), "breaker.open_for"),
    ] {
        let error = to_line(&policy).unwrap_err();
        assert_eq!(error.field(), field);
        assert_eq!(serde_json::to_string(&policy).unwrap_err().to_string(), error.to_string());
    }
}
