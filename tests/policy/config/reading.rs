//! What people type gives the same policy as the clean form.

use persevere::{
    Policy,
    breaker::{CircuitBreakerBuilder, CircuitBreakers, State},
    config::ScheduleConfig,
    schedule::*,
};
use serde::{Deserialize, de::value::MapDeserializer};

use super::{canonical, json};
use crate::support::*;

#[test]
fn durations_read_as_people_type_them() {
    for (clean, typed) in [
        (
            "500ms",
            &["500ms", " 500 ms\t", "500MS", "0.5s", "0,5s", "0,500s", "500 millis", "PT0.5S"][..],
        ),
        ("1.5s", &["1.5 s", "1,5s", "1.5\u{a0}s", "1s 500ms", "1500ms", "+1.5s", "1.5 Seconds"]),
        (
            "30s",
            &["PT30S", "pt30s", "30S", "\"30s\"", "' 30s '", "“30s”", "30s\r\n", "\u{feff}30s"],
        ),
        ("1m30s", &["1m30s", "1m 30s", "1M30S", "1 min, 30 sec", "1.5m", "PT1M30S", "00:01:30"]),
        ("45s", &["‘45s’"]),
        ("1m", &["PT1M", "1 MIN", "60s"]),
        ("1h30m", &["1H30M", "90 minutes"]),
        ("1d12h", &["1d12h", "P1DT12H", "36h"]),
        ("14d", &["2w", "14 Days", "P2W"]),
        ("5µs", &["5us", "5µs"]),
        ("0s", &["0", "0s", "0.0", " 0 ", "PT0S"]),
        ("forever", &["forever", "Unlimited"]),
        ("182500d", &["182500d"]),
    ] {
        for text in typed {
            let in_json = serde_json::from_value(serde_json::json!({ "total": text }));
            let alone = text.parse::<Policy>();
            assert_eq!(canonical(&in_json.expect(text)), format!("total={clean}"), "{text:?}");
            assert_eq!(canonical(&alone.expect(text)), format!("total={clean}"), "{text:?}");
        }
    }
}

#[test]
fn a_bare_number_is_taken_if_it_is_zero_or_its_field_gives_the_unit() {
    for (toml, total) in [
        ("total = 0", "0s"),
        ("total_ms = 1500", "1.5s"),
        ("total_ms = '1500'", "1.5s"),
        ("total_secs = 1.5", "1.5s"),
        ("total_secs = 0.30000000000000004", "300ms"),
        ("total_secs = 0.7999999999999999", "800ms"),
        ("total_secs = 86400000.1", "1000d100ms"),
        ("total_ms = '5.'", "5ms"),
        ("total_secs = 90", "1m30s"),
        ("totalSecs = 90", "1m30s"),
        ("total-minutes = 2", "2m"),
        ("total_days = 0.5", "12h"),
        ("total = 00:01:30", "1m30s"),
        ("", "1m"),
    ] {
        assert_eq!(canonical(&toml::from_str(toml).expect(toml)), format!("total={total}"));
    }
}

#[test]
fn every_format_and_spelling_gives_one_policy() {
    let clean = "total=30s, attempt_timeout=2s, retries=4, \
        schedule.shape=exponential, schedule.delay=100ms, schedule.factor=1.5, schedule.jitter=0.5, \
        breaker.trip=rate, breaker.percent=50, breaker.min_calls=10, breaker.period=1m, breaker.open_for=1m, breaker.probes=1, \
        budget.percent=10, budget.floor_per_second=10, budget.window=10s";
    let toml = r#"
        total = "30s"
        attempt_timeout = "2s"
        retries = 4
        schedule = { shape = "exponential", delay = "100ms", factor = 1.5, jitter = 0.5 }
        breaker = { percent = 50, min_calls = 10, period = "1m" }
        budget.percent = 10
    "#;
    let loose_json = r#"{
        "Total": "PT30S", "attemptTimeout": "2 s", "retries": 4.0,
        "schedule": {"shape": " Exponential ", "delayMs": 100, "factor": "1.5", "jitter": "50 %", "maxDelay": null},
        "breaker": "rate percent=50 min-calls=10 period=60s", "budget.percent": "10"
    }"#;
    let loose_line = "\"30s; ATTEMPT_TIMEOUT = 2 s\r\nretries='4',schedule=exponential schedule.delay=0,1s \
        schedule.factor=1.5 schedule.jitter=.5, breaker='percent=50, min_calls=10, period=1 m' budget=10;\"";
    // As crates that read the environment hand it over: every value is a string.
    let variables = [
        ("TOTAL_MS", "30000"),
        ("ATTEMPT_TIMEOUT", "'2s'"),
        ("RETRIES", " 4"),
        ("SCHEDULE", "exponential, delay=100ms, factor=1.5, jitter=0.5"),
        ("BREAKER", "\"percent=50 min_calls=10 period=1m\""),
        ("BUDGET", "percent=10"),
    ];
    let variables = MapDeserializer::<_, serde::de::value::Error>::new(variables.into_iter());

    assert_eq!(canonical(&toml::from_str(toml).unwrap()), clean);
    assert_eq!(canonical(&json(loose_json).unwrap()), clean);
    assert_eq!(canonical(&loose_line.parse().unwrap()), clean);
    assert_eq!(canonical(&Policy::deserialize(variables).unwrap()), clean);
}

#[test]
fn comments_and_stray_spaces_stay_out_of_a_name() {
    let clean = canonical(&"total=5s, breaker.failures=1, breaker.name=db#1".parse().unwrap());
    assert!(clean.ends_with(r#"probes=1, breaker.name="db#1""#), "{clean}");
    for line in [
        "# it's the house rule\ntotal=5s # checked\nbreaker.failures=1 breaker.name=db#1 # breaker.probes=9",
        "'5s breaker.failures=1 breaker.name=db#1' # checked",
    ] {
        assert_eq!(canonical(&line.parse().expect(line)), clean);
    }
    let padded = json(r#"{"total": "5s", "breaker": {"failures": 1, "name": " db#1 "}}"#);
    assert_eq!(canonical(&padded.unwrap()), clean);
}

#[test]
fn each_shape_is_read_by_its_name() {
    for (line, shape) in [
        ("never", never()),
        ("immediate", immediate()),
        ("fixed delay=1s", fixed(secs(1))),
        ("linear delay=1s", linear(secs(1))),
        ("fibonacci delay=1s", fibonacci(secs(1))),
        ("exponential delay=1s", exponential(secs(1))),
        ("decorrelated delay=1s max_delay=9s", decorrelated(secs(1), secs(9))),
    ] {
        assert_eq!(line.parse(), Ok(shape));
    }
}

#[test]
fn a_list_of_delays_is_a_list_or_text() {
    for toml in [
        r#"delays = [0, "1.5s", "1m 30s"]"#,
        "delays_ms = [0, 1500, 90000]",
        "delays_ms = '0,1500,90000'",
        "delays = '0s,1.5s, 1m 30s'",
    ] {
        let schedule: ScheduleConfig = toml::from_str(toml).expect(toml);
        assert!(
            persevere::schedule::Backoff::new(schedule).preview().eq([ZERO, ms(1500), secs(90)]),
            "{toml}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn settings_sit_in_a_users_own_struct_and_govern_calls() {
    #[derive(Deserialize)]
    struct Service {
        billing: Policy,
        search: Policy,
        reconnect: Backoff,
        #[serde(flatten)]
        guards: Guards,
    }
    #[derive(Deserialize)]
    struct Guards {
        per_host: CircuitBreakerBuilder,
    }
    let service: Service = toml::from_str(
        r#"
        search = "2s"
        reconnect = "exponential delay=1s max_delay=30s"
        per_host.failures = 1
        [billing]
        schedule.delays = ["1s", "5s", "9s"]
        breaker.failures = 3
        "#,
    )
    .unwrap();

    let script = down();
    assert!(service.billing.run(|| script.call()).await.unwrap_err().is_rejected());
    assert_eq!(script.starts(), [ZERO, secs(1), secs(6)]);
    assert_eq!(service.search.explain().worst_case(), Some(secs(2)));
    assert_eq!(service.reconnect, exponential(secs(1)).max_delay(secs(30)));
    let hosts = CircuitBreakers::<String>::new(service.guards.per_host);
    hosts.get("a").try_acquire().unwrap().failure("down");
    assert_eq!(hosts.get("a").state(), State::Open);
}
