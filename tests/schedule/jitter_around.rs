use std::{collections::BTreeMap, time::Duration};

use persevere::schedule::{Backoff, Step, fixed};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Holds 41,000 seeded waits to a flat histogram over `low..=high` milliseconds.
#[track_caller]
fn assert_uniform(schedule: Backoff, low: u128, high: u128) {
    let mut counts = BTreeMap::<_, u128>::new();
    for wait in schedule.seed(7).preview().take(41_000) {
        *counts.entry(wait.as_millis()).or_default() += 1;
    }
    assert!(counts.keys().copied().eq(low..=high), "{counts:?}");
    let mean = 41_000 / (high - low + 1);
    assert!(counts.values().all(|count| count.abs_diff(mean) < mean / 7), "{counts:?}");
}

#[test]
fn it_is_uniform_on_both_sides_and_does_not_pile_up_at_the_cap() {
    let around = fixed(ms(100)).jitter_around(0.2);
    assert_uniform(around, 80, 120);
    assert_uniform(around.max_delay(ms(110)), 80, 110);
    assert_uniform(around.max_delay(ms(50)), 40, 50);
}

#[test]
fn the_later_jitter_holds() {
    assert_eq!(fixed(ms(100)).jitter_around(0.2).jitter(0.5), fixed(ms(100)).jitter(0.5));
    assert_eq!(fixed(ms(100)).jitter(0.5).jitter_around(0.0), fixed(ms(100)));
}

#[test]
fn a_huge_wait_does_not_wrap() {
    let half = Duration::MAX / 2;
    let schedule = fixed(Duration::MAX - ms(1)).jitter_around(0.4);
    assert!(schedule.preview().take(100).all(|wait| wait > half));
}

#[test]
fn it_only_lengthens_a_demand() {
    let schedule = fixed(ms(1)).jitter_around(0.2);
    let step = |seed| Step::new(1, ms(0), ms(0), seed).waiting_at_least(ms(100));
    let waits = || (0..1000).map(|seed| step(seed).spread_wait(&schedule, Duration::MAX));
    assert_eq!((waits().min(), waits().max()), (Some(ms(100)), Some(ms(120))));
}

#[cfg(feature = "serde")]
#[test]
fn configuration_reads_and_writes_it() {
    use persevere::config::ScheduleConfig;

    let expected = ScheduleConfig::from(fixed(ms(100)).jitter_around(0.2));
    for text in ["jitter_around=0.2", "jitter-around = 20%", "jitterAround=.2, jitter=none"] {
        assert_eq!(format!("shape=fixed, delay=100ms, {text}").parse(), Ok(expected.clone()));
    }
    let json = serde_json::to_string(&expected).unwrap();
    assert_eq!(json, r#"{"shape":"fixed","delay":"100ms","jitter_around":0.2}"#);

    let both = "shape=fixed, delay=1s, jitter=0.5, jitter_around=0.2".parse::<ScheduleConfig>();
    assert_eq!(
        both.unwrap_err().to_string(),
        "`jitter_around`: a schedule has one jitter; remove this or `jitter`"
    );
}
