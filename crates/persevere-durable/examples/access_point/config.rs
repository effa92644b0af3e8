use std::collections::HashMap;
use std::path::{Path, PathBuf};

use persevere::breaker::CircuitBreakerBuilder;
use persevere::config::ScheduleConfig;
use reqwest::Url;
use serde::Deserialize;

use crate::error::Result;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub interval_ms: u64,
    pub lookup_timeout_ms: u64,
    pub call_timeout_ms: u64,
    pub defer_every_ms: u64,
    pub defer_within_ms: u64,
    pub confirm_within_ms: u64,
    #[serde(default = "acknowledged")]
    pub fallback_code: String,
    pub breaker: CircuitBreakerBuilder,
    pub sending: ScheduleConfig,
    pub forwarding: ScheduleConfig,
    /// The file that these settings came from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

fn acknowledged() -> String {
    "acknowledged".to_owned()
}

impl Config {
    pub const BUILT_IN: &str = include_str!("config.toml");

    pub fn read(path: &Path) -> Result<Self> {
        let read = || Result::<Self>::Ok(toml::from_str(&std::fs::read_to_string(path)?)?);
        let config = read().map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self { path: Some(path.to_owned()), ..config })
    }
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
