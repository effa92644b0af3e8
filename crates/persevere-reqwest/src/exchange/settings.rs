//! What the caller has chosen for one call.

use std::time::Duration;

use persevere::Cost;

use crate::policy::HttpPolicy;

pub(crate) struct Settings<'a> {
    pub(crate) policy: &'a HttpPolicy,
    pub(crate) idempotent: Option<bool>,
    pub(crate) reading: Reading,
    pub(crate) limit_key: Option<&'a str>,
    pub(crate) cost: Option<&'a Cost>,
}

/// How an accepted response's body is read.
#[derive(Clone, Copy, Default)]
pub(crate) enum Reading {
    /// By the caller, until the total ends.
    #[default]
    WithinTotal,
    /// Within the attempt, up to this many bytes.
    IntoMemory(u32),
    /// By the caller, until the server is silent for this long.
    Stream(Duration),
}
