//! The `Retry-After` header (RFC 9110, section 10.2.3).

use std::time::{Duration, SystemTime};

use http::{
    HeaderMap,
    header::{DATE, RETRY_AFTER},
};

/// The longest wait that `headers` ask for. What is malformed or past asks for none.
///
/// A date counts from the response's own `Date`, so that a wrong clock on either side does no
/// harm, and from `now` if there is none.
pub(crate) fn requested_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let sent = || httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok();
    let wait = |text: &str| {
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            // Digits fail to parse only by being too many.
            return Some(text.parse().map_or(Duration::MAX, Duration::from_secs));
        }
        httpdate::parse_http_date(text).ok()?.duration_since(sent().unwrap_or(now)).ok()
    };
    headers.get_all(RETRY_AFTER).iter().filter_map(|value| wait(value.to_str().ok()?.trim())).max()
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    const NOW: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
    const IN_TWO_MINUTES: [&str; 4] = [
        "120",
        "Sun, 06 Nov 1994 08:51:37 GMT",
        "Sunday, 06-Nov-94 08:51:37 GMT",
        "Sun Nov  6 08:51:37 1994",
    ];

    fn wait_for<T: AsRef<[u8]>>(values: &[T]) -> Option<Duration> {
        let value = |text: &T| (RETRY_AFTER, HeaderValue::from_bytes(text.as_ref()).unwrap());
        requested_wait(&values.iter().map(value).collect(), httpdate::parse_http_date(NOW).unwrap())
    }

    #[test]
    fn without_a_date_header_every_form_counts_from_the_local_clock() {
        for text in IN_TWO_MINUTES.into_iter().chain([" 120\t", "000000000000000000000000120"]) {
            assert_eq!(wait_for(&[text]), Some(Duration::from_secs(120)), "{text}");
        }
    }

    #[test]
    fn what_is_malformed_or_past_asks_for_no_wait() {
        for text in ["", "+5", "-5", "1.5", "1 2", "120s", "１２", "Sun, 06 Nov 1994 08:49:36 GMT"]
        {
            assert_eq!(wait_for(&[text]), None, "{text}");
        }
    }

    #[test]
    fn the_longest_of_several_headers_counts() {
        assert_eq!(wait_for(&["5", "junk", "30", "7"]), Some(Duration::from_secs(30)));
    }

    #[test]
    fn arbitrary_text_never_panics_and_digits_always_count() {
        let mut random = fastrand::Rng::with_seed(9110);
        let mut dates = 0;
        for _ in 0..100_000 {
            // Mutants of valid values reach far deeper into the date parser than noise does.
            let start = random.choice(IN_TWO_MINUTES.into_iter().chain([""]).collect::<Vec<_>>());
            let mut text = start.unwrap().as_bytes().to_vec();
            for _ in 0..random.choice([1, 1, 2, 4, 40]).unwrap() {
                let byte = match random.u8(..4) {
                    0 => random.u8(0x80..),
                    1 => random.u8(b' '..=b'~'),
                    _ => random.u8(b'0'..=b'9'),
                };
                let at = random.usize(..=text.len());
                let end = text.len().min(at + random.usize(..2));
                text.splice(at..end, (random.u8(..4) > 0).then_some(byte));
            }

            let wait = wait_for(&[&text]);
            let text = text.trim_ascii();
            if !text.is_empty() && text.iter().all(u8::is_ascii_digit) {
                let seconds = text.iter().fold(0_u64, |sum, digit| {
                    sum.saturating_mul(10).saturating_add(u64::from(digit - b'0'))
                });
                assert_eq!(wait.map(|wait| wait.as_secs()), Some(seconds));
            } else if wait.is_some() {
                assert!(text.starts_with(b"Sun"), "{}", text.escape_ascii());
                dates += 1;
            }
        }
        assert!(dates > 100, "only {dates} mutants were dates");
    }
}
