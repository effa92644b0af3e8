//! What a file watcher sees while a file is being written.

use persevere::{Bulkhead, ErrorKind, Policy};

use super::{line, read};
use crate::support::secs;

const EMPTY: &str = "the new settings are empty; write at least `total`";

fn toml(text: &str) -> Policy {
    toml::from_str(text).unwrap()
}

#[tokio::test(start_paused = true)]
async fn no_beginning_of_a_file_closes_a_circuit_or_refills_a_quota() {
    let file = r#"
        total = "10s"
        retries = 0

        [breakers]
        failures = 1

        [rate_limits]
        calls = "3 per hour"
        burst = 3
    "#;
    let policy = toml(file);
    let call = async |key, result: Result<(), u16>| {
        policy.run(|| async { result }).key(key).await.map_err(|error| error.kind())
    };
    assert_eq!(call("down", Err(503)).await, Err(ErrorKind::Failed));
    for _ in 0..3 {
        call("busy", Ok(())).await.unwrap();
    }
    for end in 0..file.len() {
        let Ok(new) = toml::from_str(&file[..end]) else { continue };
        assert_eq!(
            policy.reload(new).is_ok(),
            file[..end].contains("burst = 3"),
            "{}",
            &file[..end]
        );
        for _ in 0..2 {
            assert_eq!(call("down", Ok(())).await, Err(ErrorKind::CircuitOpen), "{end}");
            assert_eq!(call("busy", Ok(())).await, Err(ErrorKind::Refused), "{end}");
            policy.reload(toml(file)).unwrap();
        }
    }
}

#[test]
fn a_guard_is_removed_only_by_switching_it_off() {
    for (field, value) in [
        ("breaker", "'failures=5'"),
        ("breakers", "'failures=5'"),
        ("bulkhead", "5"),
        ("bulkheads", "5"),
        ("rate_limit", "5/s"),
        ("rate_limits", "5/s"),
    ] {
        let policy = read(&format!("total=9s {field}={value}"));
        let before = line(&policy);
        for new in [read("total=1s"), Policy::new(secs(1))] {
            let expected = format!(r#"`{field}`: missing, but in use; to remove it, write "off""#);
            assert_eq!(policy.reload(new).unwrap_err().to_string(), expected);
            assert_eq!(line(&policy), before);
        }
        policy.reload(read(&format!("total=1s {field}=off"))).unwrap();
        policy.reload(read("total=2s")).unwrap();
        assert_eq!(line(&policy), "total=2s");
    }
}

#[test]
fn a_refused_reload_changes_none_of_the_guards_that_it_has() {
    let policy = read("breaker.failures=5 budget=5 rate_limits=5/s");
    let before = line(&policy);
    policy.reload(read("breaker.failures=1 budget=1")).unwrap_err();
    assert_eq!(line(&policy), before);
}

#[test]
fn empty_settings_replace_only_empty_ones() {
    // The last is what `#[serde(default)]` makes of an empty file.
    for empty in [toml(""), toml("# retries = 0"), toml("").total(secs(1)), Policy::default()] {
        let policy = read("retries=0");
        assert_eq!(policy.reload(empty.clone()).unwrap_err().to_string(), EMPTY);
        assert_eq!(line(&policy), "total=1m, retries=0");
        assert_eq!(toml("").no_retry().reload(empty), Ok(()));
    }
    assert_eq!(Policy::new(secs(1)).reload(toml("")).unwrap_err().to_string(), EMPTY);
}

#[test]
fn code_that_follows_code_means_what_it_leaves_out() {
    let policy = Policy::new(secs(1)).bulkhead(&Bulkhead::new(1));
    policy.reload(read("total=2s")).unwrap_err();
    policy.reload(Policy::default()).unwrap();
    assert_eq!(line(&policy), "total=1m");
}

#[test]
fn no_beginning_of_a_file_resets_a_field() {
    let file = r#"
        bulkhead.limit = 5
        rate_limit.calls = "3 per hour"
        breaker.failures = 5
        breaker.period = "1m"
        breaker.open_for = "10m"
        total = "10s"
        attempt_timeout_ms = 500
        max_attempts = 1
        propagate_deadline = true
        budget.percent = 5
        budget.window = "20s"
        schedule.shape = "exponential"
        schedule.delay = "1s"
        schedule.factor = 3
        schedule.jitter = 0.5
        bulkhead.max_limit = 9
        rate_limit.burst = 3"#;
    let lines = Vec::from_iter(file.lines().skip(1));
    let policy = toml(file);
    let before = line(&policy);
    // Each line is the last in its turn.
    for first in 0..lines.len() {
        let lines = [&lines[first..], &lines[..first]].concat();
        for end in 0..lines.len() {
            let text = lines[..end].join("\n");
            let Ok(new) = toml::from_str(&text) else { continue };
            assert!(policy.reload(new).is_err(), "{text}");
            assert_eq!(line(&policy), before);
        }
        policy.reload(toml(&lines.join("\n"))).unwrap();
    }
}

#[test]
fn a_field_goes_back_to_its_default_by_saying_so() {
    let rest = "total=9s breaker.failures=5 budget.percent=5";
    for (field, value) in
        [("retries", "0"), ("schedule", "never"), ("breaker.probes", "2"), ("budget.window", "9s")]
    {
        let policy = read(&format!("{rest} {field}={value}"));
        let expected = format!(r#"`{field}`: missing, but in use; to reset it, write "default""#);
        assert_eq!(policy.reload(read(rest)).unwrap_err().to_string(), expected);
        policy.reload(read(&format!("{rest} {field}=default"))).unwrap();
        assert_eq!(line(&policy), line(&read(rest)));
        policy.reload(read(rest)).unwrap();
    }
    // It would read as a breaker with default settings, and mean none.
    "breaker=default".parse::<Policy>().unwrap_err();
}

#[test]
fn another_spelling_or_variant_leaves_nothing_out() {
    for (old, new) in [
        ("retries=2", "max_attempts=2"),
        ("total_ms=500", "2s"),
        ("attempt_timeout=off total=1s", "total=1s"),
        ("rate_limit='calls=5 period=1s'", "rate_limit=9/s"),
        ("breaker='failures=5 period=1s'", "breaker='consecutive failures=5'"),
        ("breaker='percent=5 min_calls=5 calls=9'", "breaker='failures=5 period=1s'"),
        ("breaker='failures=5 open_for=1s'", "breaker=off"),
        ("schedule='fixed delay=1s jitter=0.5'", "schedule='delays=1s jitter_around=0.5'"),
        ("budget.percent=5", "budget=off"),
    ] {
        assert_eq!(read(old).reload(read(new)), Ok(()), "{old}");
    }
    assert_eq!(read("1s retries=2").no_retry().reload(read("2s")), Ok(()));
    assert_eq!(read("1s retries=2").reload(read("2s").no_retry()), Ok(()));
}

#[test]
fn a_table_that_is_cut_after_its_name_resets_nothing() {
    let policy = toml("total = '9s' \n [budget] \n percent = 5");
    let error = policy.reload(toml("total = '9s' \n [budget]")).unwrap_err();
    assert!(error.to_string().starts_with("`budget.percent`: missing"), "{error}");

    // YAML reads `schedule:` as a null.
    let json = |text: &str| serde_json::from_str::<Policy>(text).unwrap();
    for (table, value) in [("schedule", "never"), ("budget", "5")] {
        let cut = json(&format!(r#"{{"total": "9s", "{table}": null}}"#));
        let error = read(&format!("9s {table}={value}")).reload(cut).unwrap_err();
        assert!(error.to_string().starts_with(&format!("`{table}`: missing")), "{error}");
    }
    let error = Policy::new(secs(1)).reload(json(r#"{"breaker": null}"#)).unwrap_err();
    assert_eq!(error.to_string(), EMPTY);
    let whole = json(r#"{"total": "9s", "attempt_timeout": null}"#);
    assert_eq!(read("9s attempt_timeout=1s").reload(whole), Ok(()));
}

#[test]
fn a_shape_that_has_no_factor_leaves_none_out() {
    let policy = read("schedule='exponential delay=1s factor=3'");
    policy.reload(read("schedule='Exponential delay=1s'")).unwrap_err();
    assert_eq!(policy.reload(read("schedule='fixed delay=1s'")), Ok(()));
}

#[test]
fn a_refusal_names_every_field_as_the_present_text_has_it() {
    let policy = read("9s max_attempts=2 breaker='failures=5 period=1m'");
    assert_eq!(
        policy.reload(read("9s breaker.failures=5")).unwrap_err().to_string(),
        r#"`max_attempts`, `breaker.period`: missing, but in use; to reset them, write "default""#
    );
    policy.reload(read("9s max_attempts=default breaker='failures=5 period=default'")).unwrap();
}

#[test]
fn default_is_read_as_people_type_it() {
    for typed in ["Default", " DEFAULT\r", "'default'", "“default”", "default # as before"] {
        let policy = read("9s budget=5 schedule=never");
        let new = serde_json::json!({"total": "9s", "budget": typed, "schedule": typed});
        policy.reload(serde_json::from_value(new).unwrap()).unwrap();
        assert_eq!(line(&policy), "total=9s", "{typed}");
    }
}

#[test]
fn empty_settings_are_still_refused_after_a_reload() {
    let policy = read("retries=0");
    policy.reload(read("retries=1")).unwrap();
    assert_eq!(policy.reload(toml("")).unwrap_err().to_string(), EMPTY);
    assert_eq!(line(&policy), "total=1m, retries=1");
}

#[test]
fn a_reloaded_policy_switches_off_only_what_its_latest_text_does() {
    let (policy, source) = (read("total=9s bulkhead=5"), read("total=1s bulkhead=off"));
    source.reload(read("total=2s")).unwrap();
    let error = policy.reload(source.clone()).unwrap_err();
    assert_eq!(error.to_string(), r#"`bulkhead`: missing, but in use; to remove it, write "off""#);
    source.reload(read("total=3s bulkhead=off")).unwrap();
    policy.reload(source).unwrap();
    assert_eq!(line(&policy), "total=3s");
}
