//! The wait that a response asks for: `Retry-After` (RFC 9110, section 10.2.3) and its relatives.

use std::time::{Duration, SystemTime};

use http::{
    HeaderMap, StatusCode,
    header::{DATE, RETRY_AFTER},
};

/// The longest wait that `headers` ask for. What is malformed or past asks for none.
///
/// A date counts from the response's own `Date`, so that a wrong clock on either side does no
/// harm, and from `now` if there is none.
pub(crate) fn requested_wait(
    status: StatusCode,
    headers: &HeaderMap,
    now: SystemTime,
) -> Option<Duration> {
    let sent = || httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok();
    let until = |time: SystemTime| time.duration_since(sent().unwrap_or(now)).ok();

    let retry_after = items(headers, RETRY_AFTER.as_str());
    let in_seconds = retry_after.iter().filter_map(|item| seconds(item));
    // Two of the three forms of a date have a comma of their own.
    let pairs = retry_after.windows(2).map(|pair| pair.join(", "));
    let by_date = (retry_after.iter().map(|&item| item.to_owned()).chain(pairs))
        .filter_map(|text| until(httpdate::parse_http_date(&text).ok()?));
    let in_millis = ["retry-after-ms", "x-ms-retry-after-ms"]
        .into_iter()
        .flat_map(|name| items(headers, name))
        .filter_map(seconds)
        .map(|number| if number == Duration::MAX { number } else { number / 1000 });

    in_seconds
        .chain(by_date)
        .chain(in_millis)
        .max()
        .or_else(|| until(quota_reset(status, headers)?))
}

/// A proxy may join a repeated header into one, with commas.
fn items<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).collect()
}

/// Digits with an optional fraction, read without the rounding of a float.
fn seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    if digits.peek().is_none() || !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    // Digits fail to parse only by being too many.
    Some(format!("0{whole}").parse().map_or(Duration::MAX, |whole| Duration::new(whole, nanos)))
}

/// When a spent quota starts again, as GitHub states it.
fn quota_reset(status: StatusCode, headers: &HeaderMap) -> Option<SystemTime> {
    if !matches!(status.as_u16(), 403 | 429) || headers.get("x-ratelimit-remaining")? != "0" {
        return None;
    }
    let since_epoch = seconds(headers.get("x-ratelimit-reset")?.to_str().ok()?)?;
    // Some servers count milliseconds under the same name, which would be a wait of millennia.
    (since_epoch.as_secs() <= u32::MAX.into()).then(|| SystemTime::UNIX_EPOCH + since_epoch)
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
        let headers = values.iter().map(value).collect();
        requested_wait(
            StatusCode::SERVICE_UNAVAILABLE,
            &headers,
            httpdate::parse_http_date(NOW).unwrap(),
        )
    }

    #[test]
    fn without_a_date_header_every_form_counts_from_the_local_clock() {
        for text in IN_TWO_MINUTES.into_iter().chain([" 120\t", "000000000000000000000000120"]) {
            assert_eq!(wait_for(&[text]), Some(Duration::from_secs(120)), "{text}");
        }
    }

    #[test]
    fn what_is_malformed_or_past_asks_for_no_wait() {
        for text in [
            "",
            "+5",
            "-5",
            ".",
            "1.2.3",
            "1e3",
            "NaN",
            "1 2",
            "120s",
            "１２",
            "Sun, 06 Nov 1994 08:49:36 GMT",
        ] {
            assert_eq!(wait_for(&[text]), None, "{text}");
        }
    }

    #[test]
    fn fractions_are_exact_and_a_joined_header_is_read_item_by_item() {
        let [_, date, old_date, _] = IN_TWO_MINUTES;
        for (text, millis) in [
            ("0.5", 500),
            (".25", 250),
            ("2.", 2000),
            ("1.100000000000000000000000000000000000000000", 1100),
            ("120, 120", 120_000),
            ("5,30 , junk,", 30_000),
            (&format!("{date}, {old_date}"), 120_000),
            (&format!("7, {date}"), 120_000),
            (&format!("{date}, 121"), 121_000),
        ] {
            assert_eq!(wait_for(&[text]), Some(Duration::from_millis(millis)), "{text}");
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
        let has_number = |text: &[u8]| {
            let is_number = |item: &[u8]| item.iter().all(|byte| b"0123456789.".contains(byte));
            text.split(|&byte| byte == b',').any(|item| is_number(item.trim_ascii()))
        };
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
            } else if wait.is_some() && !has_number(text) {
                assert!(text.windows(3).any(|word| word == b"Sun"), "{}", text.escape_ascii());
                dates += 1;
            }
        }
        assert!(dates > 100, "only {dates} mutants were dates");
    }
}
