//! The laws hold for every combination of extreme values: no panic, no wrap, never past a cap.

use std::time::Duration;

use persevere::schedule::*;

use crate::{at_retry, ms};

const DURATIONS: [Duration; 8] = [
    Duration::ZERO,
    Duration::from_nanos(1),
    ms(1),
    Duration::from_secs(1),
    Duration::from_nanos(u64::MAX),
    Duration::new(u64::MAX / 2, 1),
    Duration::new(u64::MAX, 999_999_998),
    Duration::MAX,
];
const RETRIES: [u32; 8] = [1, 2, 33, 65, 129, 1025, u32::MAX - 1, u32::MAX];

fn growing(first: Duration) -> impl Iterator<Item = Backoff> {
    let factors = [1.0, 1.0 + f64::EPSILON, 1.5, 2.0, f64::MAX]
        .map(|factor| exponential(first).factor(factor));
    [fixed(first), linear(first), fibonacci(first)].into_iter().chain(factors)
}

fn shapes() -> impl Iterator<Item = Backoff> {
    DURATIONS.into_iter().flat_map(|first| {
        growing(first).chain([
            decorrelated(first, Duration::MAX),
            exponential(first).factor(f64::MIN_POSITIVE),
        ])
    })
}

#[test]
fn a_growing_shape_never_shrinks() {
    for first in DURATIONS {
        for shape in growing(first) {
            let waits = RETRIES.map(|retry| at_retry(shape, retry).unwrap());
            assert!(waits[0] == first && waits.is_sorted(), "{shape:?} gives {waits:?}");
        }
    }
}

#[test]
fn a_wait_stays_between_its_minimum_and_its_cap() {
    for (seed, shape) in (0..).zip(shapes()) {
        for (cap, floor) in
            DURATIONS.into_iter().flat_map(|cap| DURATIONS.map(|floor| (cap, floor)))
        {
            for fraction in [0.0, f64::MIN_POSITIVE, 0.5, 1.0] {
                let schedule = shape.jitter(fraction).max_delay(cap).min_delay(floor);
                for (retry, previous) in RETRIES.into_iter().zip(DURATIONS) {
                    let wait = schedule.delay(&Step::new(retry, previous, previous, seed)).unwrap();
                    assert!(
                        floor.min(cap) <= wait && wait <= cap,
                        "{schedule:?} gives {wait:?} at {retry}"
                    );
                }
            }
        }
    }
}

#[test]
fn jitter_only_shortens_and_by_no_more_than_its_fraction() {
    for wait in DURATIONS {
        for retry in RETRIES {
            let jittered = at_retry(fixed(wait).jitter(0.5), retry).unwrap();
            assert!(wait / 2 <= jittered && jittered <= wait, "{wait:?} became {jittered:?}");
        }
    }
}

#[test]
fn no_wait_ends_past_within() {
    for shape in shapes() {
        for limit in &DURATIONS[..DURATIONS.len() - 1] {
            let waited = shape
                .within(*limit)
                .preview()
                .take(200)
                .try_fold(Duration::ZERO, Duration::checked_add);
            assert!(waited.is_some_and(|waited| waited <= *limit), "{shape:?} within {limit:?}");
        }
    }
}

#[test]
fn a_handover_at_the_last_count_never_comes() {
    assert_eq!(at_retry(fixed(ms(1)).then(u32::MAX, never()), u32::MAX), Some(ms(1)));
}
