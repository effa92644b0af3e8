//! No error shows the value of an unknown field.

use persevere::{Policy, breaker::CircuitBreakerBuilder};
use serde_json::json;

#[track_caller]
fn assert_hidden(error: impl std::error::Error) {
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}

#[test]
fn an_unknown_field_is_named_alone() {
    assert_eq!(
        toml::from_str::<Policy>("db_password = 'hunter2'").unwrap_err().message(),
        "`db_password`: unknown field; the fields are total, attempt_timeout, idle_timeout, first_item_timeout, retries, max_attempts, schedule, breaker, breakers, budget, bulkhead, bulkheads, rate_limit, rate_limits, propagate_deadline"
    );
}

#[test]
fn no_table_shows_it_at_any_depth() {
    for settings in [
        json!({"db_password": "hunter2"}),
        json!({"db": {"password": "hunter2"}}),
        json!({"db": ["hunter2"]}),
        json!({"breaker": {"failures": 5, "password": "hunter2"}}),
        json!({"budget.password": "hunter2"}),
        json!({"schedule_password": "hunter2"}),
        json!({"total": {"password": "hunter2"}}),
        json!({"schedule": {"delays": "1s, password=hunter2"}}),
        json!({"password=hunter2": 1}),
    ] {
        assert_hidden(super::json(&settings.to_string()).unwrap_err());
        assert_hidden(toml::from_str::<Policy>(&toml::to_string(&settings).unwrap()).unwrap_err());
    }
    let long = json!({"db_password": "hunter2".repeat(10_000)});
    assert_hidden(serde_json::from_value::<Policy>(long).unwrap_err());
}

#[test]
fn no_line_shows_it_however_malformed() {
    for field in [
        "password=hunter2",
        "password='hunter2",
        "password='x'hunter2",
        "password=hunter2=",
        "password=hunter2==",
        "password= hunter2=",
        "password==hunter2",
        "password=hunter2 =x",
        "password: hunter2",
        "password2:hunter2",
        "password_2:hunter2",
        "password: hunter2=",
        "password:hunter2=",
        "url=postgres://me:hunter2@db?ssl=on",
        r#"{"password": "hunter2"}"#,
    ] {
        for before in ["", "total=5s ", "total='5s ", "breaker.", "breaker='failures=5 ", "= "] {
            for after in ["", ", retries=1", "'", " total=1s"] {
                let line = format!("{before}{field}{after}");
                assert_hidden(line.parse::<Policy>().expect_err(&line));
                assert_hidden(line.parse::<CircuitBreakerBuilder>().expect_err(&line));
                assert_hidden(
                    serde_json::from_value::<Policy>(json!({"budget": line})).unwrap_err(),
                );
            }
        }
    }
}

#[test]
fn a_colon_in_a_known_value_does_not_hide_a_later_typing_mistake() {
    let error = "breaker.failures=3 breaker.name=a:80 totl=3s".parse::<Policy>().unwrap_err();
    assert_eq!(error.field(), "totl");
}

#[test]
fn a_malformed_line_is_shown_up_to_the_first_value_of_an_unknown_field() {
    for (line, shown) in [
        ("total=5s retries='1", "total=5s retries='1"),
        ("total=5s,retries='1", "total=5s,retries='1"),
        ("total='until 12:30", "total='until 12:30"),
        ("total='5s password=x", "total='5s password=…"),
        ("total='5s password=", "total='5s password="),
    ] {
        let error = line.parse::<Policy>().unwrap_err();
        assert_eq!(error.to_string(), format!("\"{shown}\": a quote is not closed"));
    }
}
