//! How far a download has got, and whether a response continues it (RFC 9110, 13.1.5 and 14).

use std::time::Duration;

use http::{
    HeaderMap, HeaderName, HeaderValue, StatusCode,
    header::{
        ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_RANGE,
        LAST_MODIFIED, RANGE,
    },
};
use reqwest::Response;

/// A position in one version of one file.
pub(super) struct Place {
    /// The offset of the first byte that the caller has not had.
    next: u64,
    /// The offset after the last byte that the caller is to get.
    end: Option<u64>,
    /// Of the whole file.
    length: Option<u64>,
    version: Version,
}

#[derive(PartialEq)]
struct Version {
    /// After redirects, since a validator holds for one file only. Hosts and signatures may vary.
    path: String,
    validator: HeaderValue,
    encoding: Option<HeaderValue>,
}

impl Version {
    fn of(response: &Response) -> Option<Self> {
        let headers = response.headers();
        Some(Self {
            path: response.url().path().to_owned(),
            validator: strong_validator(headers)?.clone(),
            encoding: headers.get(CONTENT_ENCODING).cloned(),
        })
    }
}

impl Place {
    /// The start of `response`'s body, if the server can be asked for the rest of it.
    pub(super) fn at_start_of(response: &Response) -> Option<Self> {
        let headers = response.headers();
        if text(headers, ACCEPT_RANGES).is_some_and(|unit| unit.eq_ignore_ascii_case("none")) {
            return None;
        }
        let declared = text(headers, CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let (next, end, length) = match response.status() {
            StatusCode::OK => (0, declared, declared),
            StatusCode::PARTIAL_CONTENT if declared.is_some() => {
                let part = Part::of(headers)?;
                (part.start, Some(part.end), part.length)
            }
            _ => return None,
        };
        Some(Self { next, end, length, version: Version::of(response)? })
    }

    pub(super) fn offset(&self) -> u64 {
        self.next
    }

    /// How many bytes are still to come, if that is known.
    pub(super) fn remaining(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.next))
    }

    pub(super) fn advance(&mut self, bytes: u64) {
        self.next = self.next.saturating_add(bytes);
    }

    pub(super) fn ask_for_the_rest(&self, headers: &mut HeaderMap) {
        let range = match self.end.filter(|&end| Some(end) != self.length) {
            Some(end) => format!("bytes={}-{}", self.next, end - 1),
            None => format!("bytes={}-", self.next),
        };
        headers.insert(RANGE, range.parse().expect("it is ASCII"));
        headers.insert(IF_RANGE, self.version.validator.clone());
    }

    /// Checks everything again, since a server may honour `Range` and ignore `If-Range`.
    pub(super) fn continue_with(&mut self, response: &Response) -> Result<(), String> {
        const CHANGED: &str = "the file has changed";
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() && Version::of(response).as_ref() != Some(&self.version) {
            return Err(CHANGED.to_owned());
        }
        if status != StatusCode::PARTIAL_CONTENT {
            return Err(format!("the server answered the range with HTTP {status}"));
        }
        let part = Part::of(headers)
            .filter(|part| part.start == self.next)
            .ok_or("the server sent another range")?;
        if self.length.zip(part.length).is_some_and(|(before, now)| before != now) {
            return Err(CHANGED.to_owned());
        }
        // A client that decompresses a body removes its length. Offsets count the packed bytes.
        if self.end.is_none() && !headers.contains_key(CONTENT_LENGTH) {
            return Err("the body may be compressed".to_owned());
        }
        self.length = self.length.or(part.length);
        self.end = self.end.or(self.length);
        // Otherwise a part that ends early would pass for the end of the file.
        self.end.map(drop).ok_or_else(|| "the server does not tell the file's length".to_owned())
    }
}

/// What a `Content-Range` says.
struct Part {
    start: u64,
    end: u64,
    length: Option<u64>,
}

impl Part {
    fn of(headers: &HeaderMap) -> Option<Self> {
        let (unit, rest) = text(headers, CONTENT_RANGE)?.split_once(' ')?;
        let (range, length) = rest.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (start, end) = (first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?);
        let length = if length == "*" { None } else { Some(length.parse().ok()?) };
        let is_valid = start < end && length.is_none_or(|length| end <= length);
        (unit.eq_ignore_ascii_case("bytes") && is_valid).then_some(Self { start, end, length })
    }
}

/// A value that changes whenever any byte of the file does.
fn strong_validator(headers: &HeaderMap) -> Option<&HeaderValue> {
    if let Some(tag) = headers.get(ETAG) {
        return tag.as_bytes().starts_with(b"\"").then_some(tag);
    }
    // A file could change again within the second that its date names.
    let time = |name| httpdate::parse_http_date(text(headers, name)?).ok();
    let age = time(DATE)?.duration_since(time(LAST_MODIFIED)?).ok()?;
    headers.get(LAST_MODIFIED).filter(|_| age >= Duration::from_secs(1))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
