//! How a server says when to come back.

use std::time::Duration;

use tonic::Status;
use tonic_types::StatusExt;

use crate::headers::{PUSHBACK, number};

/// A longer wait ends the call, so that a call with no deadline does not hang on it.
const LONGEST: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pushback {
    Absent,
    /// From A6's header.
    Exactly(Duration),
    /// From a `google.rpc.RetryInfo` in the details.
    AtLeast(Duration),
    DoNotRetry,
}

impl Pushback {
    pub(crate) fn of(status: &Status) -> Self {
        match read(status) {
            (exactly, at_least) if exactly.max(at_least) > Some(LONGEST) => Self::DoNotRetry,
            (exactly @ Some(wait), at_least) if exactly >= at_least => Self::Exactly(wait),
            (_, Some(wait)) => Self::AtLeast(wait),
            _ => Self::Absent,
        }
    }
}

/// The wait that the server has named, however long. A mere ban on retries names none.
pub(crate) fn named_wait(status: &Status) -> Option<Duration> {
    let (exactly, at_least) = read(status);
    exactly.max(at_least).filter(|&wait| wait < Duration::MAX)
}

/// The header's wait, which is for ever if it is no number, and that of the details.
fn read(status: &Status) -> (Option<Duration>, Option<Duration>) {
    let at_least = status.get_details_retry_info().and_then(|info| info.retry_delay);
    let mut values = status.metadata().as_ref().get_all(PUSHBACK).iter();
    let exactly = values.next().map(|value| {
        let millis = number(value.as_bytes().trim_ascii());
        let millis = millis.filter(|_| values.all(|other| other == value));
        millis.map_or(Duration::MAX, Duration::from_millis)
    });
    (exactly, at_least)
}

/// Rounds up, so that whoever waits that long is not early. A wait that does not fit the 32 bits
/// which other clients read forbids the retry.
pub(crate) fn demand(status: &mut Status, wait: Duration) {
    let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(-1);
    status.metadata_mut().insert(PUSHBACK, millis.into());
}

pub(crate) fn forbid_retry(status: &mut Status) {
    demand(status, Duration::MAX);
}
