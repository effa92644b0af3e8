use std::collections::HashMap;

use persevere::breaker::CircuitBreakerBuilder;
use persevere::config::ScheduleConfig;
use reqwest::Url;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub interval_ms: u64,
    pub lookup_timeout_ms: u64,
    pub call_timeout_ms: u64,
    pub defer_every_ms: u64,
    pub defer_within_ms: u64,
    pub confirm_within_ms: u64,
    pub breaker: CircuitBreakerBuilder,
    pub sending: ScheduleConfig,
    pub forwarding: ScheduleConfig,
}

impl Config {
    pub const BUILT_IN: &str = include_str!("config.toml");
}

/// Where the services around the gateway are.
#[derive(Debug, Clone)]
pub struct Addresses {
    /// Each network has a directory of its receivers.
    pub directories: HashMap<String, Url>,
    pub verifier: Url,
    pub backend: Url,
    /// Whoever handed a document in hears its final answer here.
    pub answers: Url,
}
