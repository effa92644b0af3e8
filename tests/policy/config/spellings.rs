//! Switching a setting off, counting attempts, and the breaker's rate and time limit.

use persevere::{
    Policy,
    breaker::{CircuitBreakerBuilder, State},
    config::to_line,
    schedule::{Backoff, fixed},
};

use super::{canonical, json};
use crate::support::*;

#[track_caller]
fn read(line: &str) -> String {
    canonical(&line.parse().expect(line))
}

#[track_caller]
fn refusal(line: &str) -> String {
    line.parse::<Policy>().expect_err(line).to_string()
}

#[test]
fn the_budget_is_on_unless_it_is_switched_off() {
    let has_budget = |line: &str| line.parse::<Policy>().unwrap().settings().budget.is_some();
    assert!(has_budget("total=1m"));
    for word in ["none", "Off", "FALSE", " 'off' ", "off # for now"] {
        assert!(!has_budget(&format!("BUDGET={word}")));
    }
    assert!(json(r#"{"budget": false}"#).unwrap().settings().budget.is_none());
}

#[test]
fn what_is_optional_can_be_switched_off() {
    for (rest, fields) in [
        ("total=1m", &["attempt_timeout", "attempt_timeout_ms", "BREAKER"][..]),
        ("breaker.failures=5", &["breaker.slow_after"]),
        ("schedule=never", &["schedule.within", "schedule.max_delay", "schedule.jitter"]),
    ] {
        let (key, value) = rest.split_once('=').unwrap();
        for field in fields {
            for word in ["none", "Off", "FALSE", " 'off' ", "off # for now"] {
                assert_eq!(read(&format!("{rest} {field}={word}")), read(rest));
            }
            for word in ["false", r#""None""#, r#""'off'""#] {
                let in_json = json(&format!(r#"{{"{key}": "{value}", "{field}": {word}}}"#));
                let in_toml = toml::from_str(&format!("'{key}' = '{value}'\n'{field}' = {word}"));
                assert_eq!(canonical(&in_json.unwrap()), read(rest));
                assert_eq!(canonical(&in_toml.unwrap()), read(rest));
            }
        }
    }
}

#[test]
fn off_is_refused_where_it_is_ambiguous_and_is_still_a_name() {
    for line in ["total=none", "retries=off", "schedule=none", "breaker=true", "budget=on"] {
        refusal(line);
    }
    assert_eq!(
        refusal("breaker=off breaker.failures=5"),
        r#"`breaker` = "off": it is both switched off and set; keep one of the two"#
    );
    assert!(read("breaker.failures=1 breaker.name=off").ends_with("breaker.name=off"));
}

#[test]
fn max_attempts_counts_the_first_attempt_too() {
    for name in ["max_attempts", "maxAttempts", "MAX_ATTEMPTS", "max-attempts"] {
        assert_eq!(read(&format!("{name}=3")), "total=1m, retries=2");
        assert_eq!(format!("fixed delay=1s {name}=3").parse(), Ok(fixed(secs(1)).retries(2)));
        let both = format!("immediate {name}=3 retries=2").parse::<Backoff>();
        assert_eq!(both.unwrap_err().field(), name);
    }
    assert_eq!(read("max_attempts=1"), "total=1m, retries=0");
    assert_eq!(read("max_attempts=unlimited"), "total=1m");
    assert!(
        refusal("max_attempts=0")
            .starts_with(r#"`max_attempts` = "0": write a whole number from 1 to"#)
    );
    assert_eq!(
        refusal("retries=2 max_attempts=3"),
        r#"`max_attempts` = "3": `retries` is also set to "2"; keep one of the two"#
    );
}

#[test]
fn a_percent_of_calls_is_a_rate_of_the_last_calls() {
    let toml = "breaker = { percent = 50, calls = 10, min_calls = 5 }";
    let policy: Policy = toml::from_str(toml).unwrap();
    let breaker = policy.breaker().unwrap();
    for failed in [true, false, true, false, true] {
        let permit = breaker.try_acquire().unwrap();
        if failed { permit.failure("down") } else { permit.success() }
    }
    assert_eq!(breaker.state(), State::Open);
    assert!(
        refusal("breaker='percent=50 calls=4 min_calls=5'").contains("not be more than `calls`")
    );
}

#[test]
fn a_rate_of_the_last_calls_and_slow_after_come_back() {
    for limit in ["1.5s", "forever"] {
        let line = format!(
            "trip=rate_in_last, percent=50, min_calls=5, calls=10, open_for=1m, probes=1, slow_after={limit}"
        );
        assert_eq!(to_line(&line.parse::<CircuitBreakerBuilder>().unwrap()).unwrap(), line);
    }
    let zero = refusal("breaker.failures=5 breaker.slow_after=0");
    assert!(zero.starts_with("`breaker.slow_after` = 0: must be more than zero"), "{zero}");
}

#[test]
fn a_schedule_that_was_read_has_the_warnings_of_one_in_code() {
    for (schedule, expected) in [
        ("exponential delay=1s max_delay=0", "max_delay of 0s"),
        ("fixed delay=5s max_delay=5ms", "max_delay of 5ms"),
        ("delays=5s,6s max_delay=5ms", "max_delay of 5ms"),
        ("exponential delay=0 retries=3", "come to zero"),
        ("exponential delay=1s factor=0.5 retries=2", "shrink"),
        ("fixed delay=5s within=1s", "no retry can happen"),
    ] {
        let policy: Policy = format!("10s schedule='{schedule}'").parse().unwrap();
        assert!(policy.explain().warnings()[0].to_string().contains(expected), "{schedule}");
    }
}

#[test]
fn propagate_deadline_is_a_switch_that_is_written_only_when_it_is_on() {
    let written =
        |text: &str| text.parse::<Policy>().and_then(|it| persevere::config::to_line(&it));
    for on in ["true", "TRUE", "'true'"] {
        let line = written(&format!("total=5s propagateDeadline={on}")).unwrap();
        assert_eq!(line, "total=5s, propagate_deadline=true");
    }
    for off in ["false", "False"] {
        assert_eq!(written(&format!("total=5s propagate_deadline={off}")).unwrap(), "total=5s");
    }
    let error = written("propagate_deadline=5s").unwrap_err();
    assert_eq!(error.to_string(), r#"`propagate_deadline` = "5s": write true or false"#);
    let policy: Policy = toml::from_str("propagate_deadline = true").unwrap();
    assert_eq!(toml::to_string(&policy).unwrap(), "total = \"1m\"\npropagate_deadline = true\n");
}
