//! An error names the field, the value and the fix, in every format.

use persevere::{Policy, schedule::Backoff};
use serde::{
    Deserialize,
    de::value::{self, MapDeserializer},
};
use serde_json::json;

use super::json;

/// Asserts that JSON and TOML both refuse `settings` with a message that has `expected`.
#[track_caller]
fn assert_refused(settings: serde_json::Value, expected: &str) {
    let in_json = json(&settings.to_string()).expect_err(expected).to_string();
    assert!(in_json.starts_with(expected), "{in_json}");
    let in_toml = toml::from_str::<Policy>(&toml::to_string(&settings).unwrap()).unwrap_err();
    assert!(in_toml.message().starts_with(expected), "{in_toml}");
}

#[test]
fn a_bad_duration_is_refused_with_its_fix() {
    const TOO_LONG: &str = r#"more than 500 years; for no limit write "forever""#;
    const MALFORMED: &str = r#"write a duration such as "500ms", "1m30s" or "1d 12h", of at most 500 years, or "forever""#;
    for (values, problem) in [
        (&["30"][..], r#"a bare number is ambiguous; write "30s" or "30ms""#),
        (&["", "  ", "''"], "the value is empty; write a duration"),
        (&["-5s", "-5", "-PT5S", "5s ago"], "a duration cannot be negative"),
        (&["1M", "5 M", "1d 5M"], "`M` is ambiguous; write `m` for minutes, or a month in days"),
        (&["1mo", "P1M", "1y"], "months and years have no fixed length; write days"),
        (&["1,500ms", "1,000,000ms"], "the comma is ambiguous; write a point for a fraction"),
        (&["182501d", "9999999999999s", "1h 9999999999999s"], TOO_LONG),
        (&["99999999999999999999999999s", "PT99999999999999999999H"], MALFORMED),
        (&["10000000000000000000ns", ".5s", "1.5d", "5μs", "−5s", "inf", "infinite"], MALFORMED),
        (&["0.0000001ms", "0.0001us"], "too short to tell from zero"),
        (&["soon", "5 parsecs", "1:30", "1s 1s", "NaN", "1 500ms", "５s", "1e3s"], MALFORMED),
        (&[",5s", "5,s"], MALFORMED),
    ] {
        for value in values {
            assert_refused(json!({ "total": value }), &format!("`total` = {value:?}: {problem}"));
            let error = format!("total={value}").parse::<Policy>().expect_err(value);
            assert_eq!(error.field(), "total");
            assert!(error.to_string().contains(problem), "{error}");
        }
    }
}

#[test]
fn any_other_bad_setting_is_refused_by_its_path() {
    let fixed = |field: &str, value: serde_json::Value| json!({ "schedule": { "shape": "fixed", "delay": "1s", field: value } });
    for (settings, message) in [
        (json!({"total": 30}), "`total` = 30: a bare number is ambiguous"),
        (json!({"total": 1.5}), r#"`total` = 1.5: a bare number is ambiguous; write "1.5s""#),
        (json!({"total": true}), "`total` = true: write a duration"),
        (json!({"total": {"secs": 1, "nanos": 0}}), "`total` = {…}: write a duration"),
        (json!({"total_ms": "5s"}), r#"`total_ms` = "5s": the field's name gives the unit"#),
        (json!({"total_ms": -1}), "`total_ms` = -1: a duration cannot be negative"),
        (
            json!({"total_secs": i64::MAX}),
            "`total_secs` = 9223372036854775807: more than 500 years",
        ),
        (json!({"total_days": 1e12 + 0.5}), "`total_days` = 1000000000000.5: more than 500 years"),
        (json!({"total_days": 2e14 + 0.5}), "`total_days` = 200000000000000.5: more than 500"),
        (json!({"total_ms": 1e-7}), "`total_ms` = 1e-7: too short to tell from zero"),
        (json!({"total_secs": 1e-12}), "`total_secs` = 1e-12: too short to tell from zero"),
        (json!({"total_ms": 1e300}), "`total_ms` = 1e300: too long"),
        (json!({"total": "1s", "total_ms": 5}), r#"`total_ms` = 5: `total` is also set to "1s""#),
        (json!({"totl": "1s"}), r#"`totl`: unknown field; the fields are total, attempt_timeout,"#),
        (json!({"a\nb": "c\nd"}), r#"`a\nb`: unknown field"#),
        (json!({"retries": -1}), "`retries` = -1: write a whole number from 0 to 4294967295, or"),
        (json!({"retries": 2.5}), "`retries` = 2.5: write a whole number"),
        (json!({"retries": "1.000"}), r#"`retries` = "1.000": write a whole number"#),
        (json!({"retries": 4294967296_u64}), "`retries` = 4294967296: write a whole number"),
        (json!({"schedule": ""}), r#"`schedule.shape` = "": the value is empty"#),
        (
            json!({"schedule": "expo"}),
            r#"`schedule.shape` = "expo": write one of exponential, fixed,"#,
        ),
        (json!({"schedule": {"delay": "1s"}}), "`schedule.shape`: missing; write one of"),
        (json!({"schedule": "fixed"}), "`schedule.delay`: missing; the shape `fixed` needs it"),
        (json!({"schedule": "fixed dealy=1s"}), r#"`schedule.dealy`: unknown field"#),
        (
            json!({"schedule": "exponential delay=1s factor=NaN"}),
            r#"`schedule.factor` = "NaN": write a number"#,
        ),
        (
            json!({"schedule": "exponential delay=1s factor=-2"}),
            r#"`schedule.factor` = "-2": write a number"#,
        ),
        (fixed("factor", json!(2)), "`schedule.factor` = 2: does not apply to the shape `fixed`"),
        (fixed("jitter", json!(50)), "`schedule.jitter` = 50: write a fraction from 0 to 1"),
        (fixed("max_delays", json!(5)), "`schedule.max_delays`: unknown field"),
        (json!({"schedule": {"delays": ["1s", 5]}}), "`schedule.delays[1]` = 5: a bare number"),
        (json!({"schedule": {"delays": []}}), "`schedule.delays` = []: the list is empty"),
        (
            json!({"schedule": {"delays": "0,5s"}}),
            r#"`schedule.delays` = "0,5s": the comma after 0"#,
        ),
        (
            json!({"schedule": {"delays": vec!["1s"; 1001]}}),
            "`schedule.delays`: more than 1000 entries",
        ),
        (json!({"breaker": {}}), "`breaker.failures`: missing; the trip `consecutive` needs it"),
        (json!({"breaker": {"failures": 0}}), "`breaker.failures` = 0: must be at least 1"),
        (
            json!({"breaker": "failures=5 calls=3"}),
            "`breaker.failures` = 5: must not be more than `calls`",
        ),
        (json!({"breaker": "failures=5 probes=0"}), "`breaker.probes` = 0: must be at least 1"),
        (
            json!({"breaker": "failures=5 min_calls=9"}),
            r#"`breaker.min_calls` = "9": does not apply to the trip `consecutive`"#,
        ),
        (
            json!({"breaker": "percent=101 min_calls=1 period=1s"}),
            "`breaker.percent` = 101: must be from 1 to 100",
        ),
        (json!({"breaker": {"percent": 0.5}}), "`breaker.percent` = 0.5: write a whole percentage"),
        (json!({"breaker": "name='db"}), r#"`breaker` = "name='db": a quote is not closed"#),
        (json!({"breaker": "name='d'b"}), r#"`breaker` = "name='d'b": text follows a closing"#),
        (json!({"budget": {"window": 10}}), "`budget.window` = 10: a bare number"),
        (json!({"budget": [[[[[1]]]]]}), "`budget[0][0][0]`: nested deeper than any setting"),
    ] {
        assert_refused(settings, message);
    }
}

#[test]
fn null_stands_only_for_what_may_be_absent() {
    assert!(json(r#"{"attempt_timeout": null, "schedule": null, "breaker": null}"#).is_ok());
    let error = json(r#"{"total": null}"#).unwrap_err().to_string();
    assert!(error.starts_with("`total` = null: the value is empty"), "{error}");
}

#[test]
fn a_repeated_field_is_refused_although_json_allows_it() {
    let error = json(r#"{"total": "1s", "total": "2s"}"#).unwrap_err().to_string();
    assert!(error.starts_with(r#"`total` = "2s": `total` is also set to "1s""#), "{error}");
}

#[test]
fn an_empty_variable_is_not_the_default() {
    assert_eq!("".parse::<Policy>().unwrap_err().field(), "total");
}

#[test]
fn a_backoff_refuses_a_list() {
    assert_eq!("delays=1s, 2s".parse::<Backoff>().unwrap_err().field(), "delays");
}

#[test]
fn each_limit_on_size_is_exact() {
    for (piece, most, problem) in [
        ("x", 128, "too long"),
        ("total=1s ", 1000, "more than 1000 entries"),
        (" ", 65_536, "longer than 65536 bytes"),
    ] {
        let error = |count| piece.repeat(count).parse::<Policy>().unwrap_err().to_string();
        assert!(!error(most).contains(problem), "{}", error(most));
        assert!(error(most + 1).contains(problem), "{}", error(most + 1));
    }
}

#[test]
fn a_value_of_a_kind_that_no_setting_has_is_refused_by_its_field() {
    let bytes = MapDeserializer::<_, value::Error>::new([("total", &b"1s"[..])].into_iter());
    assert_eq!(
        Policy::deserialize(bytes).unwrap_err().to_string(),
        r#"invalid type: byte array, expected text, a number, a list or a table for "total""#
    );
}

#[test]
fn a_mistake_in_a_line_is_blamed_on_its_own_field() {
    for (line, field, problem) in [
        ("total= retries=1", "total", "the value is empty"),
        ("retries_ms=3", "retries_ms", "unknown field"),
        ("breaker.failures=3 breaker_probs=2", "breaker.probs", "unknown field"),
    ] {
        let error = line.parse::<Policy>().expect_err(line);
        assert_eq!(error.field(), field, "{error}");
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn a_key_that_is_too_long_for_any_field_is_refused_unread() {
    for filler in ["-", "_", "a-", "__"] {
        let key = format!("total{}", filler.repeat(60_000 / filler.len()));
        for key in [key.clone(), format!("schedule.{key}"), format!("breaker_{key}")] {
            let line = format!("{key}=1s").parse::<Policy>().unwrap_err().to_string();
            let in_json = json(&json!({ key: "1s" }).to_string()).unwrap_err().to_string();
            assert!(line.contains("unknown field") && line.len() < 400, "{line}");
            assert!(in_json.contains("unknown field") && in_json.len() < 400, "{in_json}");
        }
    }
}

#[test]
fn a_spelling_that_the_manual_does_not_show_is_refused_with_one_that_it_does() {
    const UNITS: &str = "a duration's name may end in _ms, _secs, _minutes, _hours, _days";
    for (line, field, fix) in [
        ("total_s=5", "total_s", UNITS),
        ("total_millis=5", "total_millis", UNITS),
        ("fixed_total=5s", "fixed_total", "the fields are total,"),
        ("schedule=fixed schedule.delaySeconds=5", "schedule.delaySeconds", UNITS),
        ("retries=infinity", "retries", r#"or "unlimited""#),
        ("propagate_deadline=yes", "propagate_deadline", "write true or false"),
        ("propagate_deadline=0", "propagate_deadline", "write true or false"),
        ("budget=20%", "budget.percent", "without the sign, such as 20"),
        ("schedule='exponential delay=1s factor=1,5'", "schedule.factor", "such as 2 or 1.5"),
        ("schedule.delays='1s; 2s'", "schedule.delays[0]", "write a duration such as"),
        ("schedule.delays=[1s, 2s]", "schedule.delays[0]", "write a duration such as"),
    ] {
        let error = line.parse::<Policy>().expect_err(line);
        assert_eq!(error.field(), field, "{error}");
        assert!(error.to_string().contains(fix), "{error}");
    }
}

#[test]
fn a_comma_with_no_digit_before_it_is_not_taken_for_one_between_thousands() {
    assert_refused(json!({ "total": ",500s" }), r#"`total` = ",500s": write a duration such as"#);
}
