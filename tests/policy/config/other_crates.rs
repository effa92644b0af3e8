//! Settings through envy and figment.

use figment::{
    Figment,
    providers::{Format, Serialized, Toml},
};
use persevere::{Policy, schedule::exponential};

use super::canonical;
use crate::support::*;

fn from_variables(variables: &[(&str, &str)]) -> envy::Result<Policy> {
    let owned = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    envy::prefixed("APP_").from_iter(owned)
}

#[test]
fn an_underscore_reaches_into_a_table() {
    let policy = from_variables(&[
        ("APP_SCHEDULE", "fixed"),
        ("APP_SCHEDULE_DELAY", "2s"),
        ("APP_SCHEDULE_MAX_DELAY_MS", "3000"),
        ("APP_BREAKER__FAILURES", "50"),
        ("APP_BREAKER_OPEN_FOR", "5s"),
        ("APP_BUDGET", "off # for now"),
        ("HOME", "/home/me"),
    ]);
    let line =
        "schedule='fixed delay=2s max_delay=3s' breaker='failures=50 open_for=5s' budget=off";
    assert_eq!(canonical(&policy.unwrap()), canonical(&line.parse().unwrap()));
}

#[test]
fn another_variable_with_the_prefix_is_refused_by_its_name() {
    let error = from_variables(&[("APP_DB_PASSWORD", "hunter2")]).unwrap_err().to_string();
    assert!(error.starts_with("`db_password`: unknown field"), "{error}");
}

#[test]
fn over_serialized_defaults_a_field_keeps_its_name_and_a_line_replaces_a_table() {
    let defaults = Policy::default().retries(3).schedule(exponential(secs(1)));
    let merged = |toml| {
        let figment = Figment::from(Serialized::defaults(&defaults)).merge(Toml::string(toml));
        figment.extract().map(|policy| canonical(&policy)).map_err(|error| error.to_string())
    };
    assert_eq!(
        merged("total = '1500ms'\nschedule = 'fixed delay=100ms'").unwrap(),
        "total=1.5s, retries=3, schedule.shape=fixed, schedule.delay=100ms"
    );
    assert!(merged("total_ms = 1500").unwrap_err().contains("`total` is also set"));
    assert!(merged("max_attempts = 2").unwrap_err().contains("`retries` is also set"));
    assert!(merged("schedule.shape = 'fixed'").unwrap_err().contains("does not apply"));
}
