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
        assert_eq!(policy.reload(new).is_ok(), file[..end].contains("hour"), "{}", &file[..end]);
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
