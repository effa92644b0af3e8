use persevere::{
    Policy,
    config::to_line,
    guard::{BulkheadBuilder, RateLimiterBuilder},
};

use super::{canonical, json};

#[test]
fn a_rate_means_the_same_however_it_is_typed() {
    let expected = "total=1m, rate_limit.calls=100, rate_limit.period=1m, rate_limit.burst=1";
    for line in [
        "rate_limit=100/m",
        "rate_limit=100/min",
        "rateLimit = 100 / 60s",
        "RATE_LIMIT='100 Per Minute'",
        "rate-limit=100/PT1M",
        "rate_limit.calls=100 rate_limit.period_secs=60",
        "rate_limit_calls=100 RATE_LIMIT_PERIOD=1m rate_limit_max_wait=forever",
        expected,
    ] {
        assert_eq!(
            line.parse().map(|policy| canonical(&policy)),
            Ok(expected.to_owned()),
            "{line}"
        );
    }
    assert_eq!(
        canonical(&json(r#"{"rate_limit": {"calls": 100, "period": "1m"}}"#).unwrap()),
        expected
    );
}

#[test]
fn every_setting_is_read_and_written_again() {
    let policy: Policy = toml::from_str(
        r#"
        bulkhead = { limit = 20, min_limit = 2, max_limit = 200, max_queue = 50, max_wait = "100ms", name = "db" }
        rate_limit = { calls = "10/s", burst = 5, max_wait = 0, name = "api" }
        "#,
    )
    .unwrap();
    let expected = "total=1m, bulkhead.limit=20, bulkhead.min_limit=2, bulkhead.max_limit=200, \
        bulkhead.max_queue=50, bulkhead.max_wait=100ms, bulkhead.name=db, rate_limit.calls=10, \
        rate_limit.period=1s, rate_limit.burst=5, rate_limit.max_wait=0s, rate_limit.name=api";
    assert_eq!(canonical(&policy), expected);
    assert_eq!(canonical(&json(&serde_json::to_string(&policy).unwrap()).unwrap()), expected);

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let calls = futures::future::join_all([(); 6].map(|()| policy.run(|| async {})));
    let admitted = runtime.unwrap().block_on(calls).into_iter().flatten().count();
    assert_eq!(admitted, 5);
}

#[test]
fn a_limit_is_read_on_its_own_from_a_lone_value_and_can_be_switched_off() {
    assert_eq!("10".parse::<BulkheadBuilder>(), Ok(persevere::Bulkhead::builder(10)));
    assert_eq!(
        to_line(&"5/s burst=2".parse::<RateLimiterBuilder>().unwrap()).unwrap(),
        "calls=5, period=1s, burst=2"
    );
    assert_eq!(
        canonical(&json(r#"{"bulkhead": 8, "rate_limit": false}"#).unwrap()),
        "total=1m, bulkhead.limit=8"
    );
    assert_eq!(canonical(&"bulkhead=off rate_limit=none".parse().unwrap()), "total=1m");
}

#[test]
fn a_senseless_limit_is_an_error_that_names_it() {
    for (line, expected) in [
        ("bulkhead=0", "`bulkhead.limit` = 0: must be at least 1"),
        (
            "bulkhead.max_queue=5",
            "`bulkhead.limit`: missing; write how many attempts may run at once",
        ),
        (
            "bulkhead=5 bulkhead.min_limit=1",
            "`bulkhead.max_limit`: missing; an adaptive bulkhead needs it",
        ),
        ("bulkhead=5 bulkhead.max_limit=4", "`bulkhead.max_limit` = 4: must not be below `limit`"),
        (
            "rate_limit=100",
            r#"`rate_limit.period`: missing; write it, a rate such as "100/s" or "1/2s", or "off""#,
        ),
        ("rate_limit=0/s", "`rate_limit.calls` = 0: must be at least 1"),
        ("rate_limit=5/0s", "`rate_limit.period` = 0: must be more than zero"),
        ("rate_limit=5/s rate_limit.burst=0", "`rate_limit.burst` = 0: must be at least 1"),
        (
            "rate_limit=5/s rate_limit.period=2s",
            r#"`rate_limit.period` = "1s": `period` is also set to "2s"; keep one of the two"#,
        ),
    ] {
        assert_eq!(line.parse::<Policy>().unwrap_err().to_string(), expected);
    }
}

#[test]
fn limits_by_key_and_the_settings_of_a_quota_are_read_and_written_again() {
    let policy: Policy = toml::from_str(
        r#"
        bulkheads = 4
        rate_limit = { calls = "60/min", per_call = true, max_pause = "1h" }
        rate_limits = { calls = "9000/min", burst = 9000 }
        "#,
    )
    .unwrap();
    let expected = "total=1m, bulkheads.limit=4, rate_limit.calls=60, rate_limit.period=1m, \
        rate_limit.burst=1, rate_limit.max_pause=1h, rate_limit.per_call=true, \
        rate_limits.calls=9000, rate_limits.period=1m, rate_limits.burst=9000";
    assert_eq!(canonical(&policy), expected);
    assert_eq!(canonical(&expected.parse().unwrap()), expected);
    assert!(policy.explain().to_string().contains("rate limits by key: 9000 in 1m, in bursts"));

    let unbounded: RateLimiterBuilder = "calls=1/s, max_pause=off".parse().unwrap();
    assert_eq!(unbounded.quota().max_pause, std::time::Duration::MAX);
    assert_eq!(to_line(&unbounded).unwrap().parse(), Ok(unbounded));
}
