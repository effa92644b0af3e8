//! The headers that a call sends and reads.

use std::time::Duration;

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, DATE, SERVER};
use tonic::Status;

const TIMEOUT: &str = "grpc-timeout";
const PREVIOUS_ATTEMPTS: &str = "grpc-previous-rpc-attempts";
pub(crate) const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// The units of a timeout in nanoseconds, finest first.
const UNITS: [(u8, u128); 6] = [
    (b'n', 1),
    (b'u', 1_000),
    (b'm', 1_000_000),
    (b'S', 1_000_000_000),
    (b'M', 60_000_000_000),
    (b'H', 3_600_000_000_000),
];

/// The protocol allows eight digits.
const LARGEST_TIMEOUT: u128 = 99_999_999;

pub(crate) fn timeout(headers: &HeaderMap) -> Result<Option<Duration>, Status> {
    let Some(value) = headers.get(TIMEOUT) else { return Ok(None) };
    let parse = || {
        let (unit, digits) = value.as_bytes().trim_ascii().split_last()?;
        let (_, nanos) = UNITS.iter().find(|(letter, _)| letter == unit)?;
        let nanos = u128::from(number(digits)?) * nanos;
        Some(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)))
    };
    parse().map(Some).ok_or_else(|| {
        Status::invalid_argument("grpc-timeout must be a number and one of H, M, S, m, u and n")
    })
}

/// Rounds down, so that the server never has longer than the client.
pub(crate) fn set_timeout(headers: &mut HeaderMap, timeout: Duration) {
    let mut values = UNITS.iter().map(|&(unit, nanos)| (timeout.as_nanos() / nanos, unit));
    let (value, unit) =
        values.find(|&(value, _)| value <= LARGEST_TIMEOUT).unwrap_or((LARGEST_TIMEOUT, b'H'));
    let text = format!("{value}{}", char::from(unit));
    headers.insert(TIMEOUT, text.try_into().expect("digits and a letter"));
}

/// Also removes a count that a handler has copied from another call.
pub(crate) fn set_previous_attempts(headers: &mut HeaderMap, attempts: u32) {
    match attempts {
        0 => headers.remove(PREVIOUS_ATTEMPTS),
        _ => headers.insert(PREVIOUS_ATTEMPTS, attempts.into()),
    };
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

/// Trailers have no content type, so they are neither gRPC nor a page.
pub(crate) fn is_page(headers: &HeaderMap) -> bool {
    headers.contains_key(CONTENT_TYPE) && !is_grpc(headers)
}

/// Makes the metadata of a failure fit to be logged, and to be passed on by a handler.
pub(crate) fn tidy_failure(headers: &mut HeaderMap) {
    // The length of a proxy's page would make the handler's own response malformed.
    headers.remove(CONTENT_LENGTH);
    // `Debug` hides a sensitive value, and any of the application's may be a cookie or a token.
    for (name, value) in headers.iter_mut() {
        if name != PUSHBACK && ![CONTENT_TYPE, DATE, SERVER].contains(name) {
            value.set_sensitive(true);
        }
    }
}

/// Saturates.
pub(crate) fn number(digits: &[u8]) -> Option<u64> {
    let push = |number: u64, digit: &u8| {
        let digit = char::from(*digit).to_digit(10)?;
        Some(number.saturating_mul(10).saturating_add(digit.into()))
    };
    digits.iter().try_fold(0, push).filter(|_| !digits.is_empty())
}
