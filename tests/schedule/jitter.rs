use std::{collections::BTreeSet, time::Duration};

use persevere::schedule::*;

use crate::{at_retry, ms, waits};

fn drawn(schedule: impl Schedule) -> BTreeSet<u64> {
    waits(schedule, 10_000).into_iter().collect()
}

#[test]
fn jitter_draws_every_whole_millisecond_of_its_range_and_no_other() {
    assert_eq!(drawn(fixed(ms(100)).jitter(0.3)), (70..=100).collect());
    assert_eq!(drawn(fixed(ms(20)).full_jitter()), (0..=20).collect());
    assert_eq!(drawn(fixed(ms(100)).jitter(0.0)), [100].into());
    assert_eq!(drawn(fixed(Duration::from_micros(10_500)).jitter(0.2)), [9, 10].into());
    assert_eq!(drawn(fixed(Duration::from_micros(10_500)).jitter(0.1)), [10].into());
}

#[test]
fn every_whole_percentage_reaches_its_lower_end() {
    for percent in 0..=100 {
        let schedule = fixed(ms(100)).jitter(percent as f64 / 100.0).seed(percent);
        assert_eq!(waits(schedule, 2000).into_iter().min(), Some(100 - percent));
    }
}

#[test]
fn draws_are_uniform() {
    let mut counts = [0; 10];
    for wait in waits(fixed(ms(9)).full_jitter().seed(3), 100_000) {
        counts[wait as usize] += 1;
    }
    assert!(counts.iter().all(|count| (9_600..10_400).contains(count)), "{counts:?}");
}

#[test]
fn a_range_with_no_whole_millisecond_leaves_the_wait_alone() {
    for wait in [Duration::from_micros(900), Duration::from_micros(1_900), Duration::MAX] {
        assert_eq!(at_retry(fixed(wait).jitter(0.1), 1), Some(wait));
    }
}

#[test]
fn waits_stay_spread_below_a_cap_wherever_it_is_written() {
    let past_the_cap = exponential(ms(800));
    let spread: BTreeSet<_> = (250..=500).collect();
    assert_eq!(drawn(past_the_cap.max_delay(ms(500)).jitter(0.5)), spread);
    assert_eq!(drawn(past_the_cap.jitter(0.5).max_delay(ms(500))), spread);
    assert_eq!(drawn(never().then(0, past_the_cap.jitter(0.5)).max_delay(ms(500))), spread);
    assert_eq!(drawn(exponential(ms(100)).max_delay(ms(500)).jitter(0.5)).last(), Some(&500));
}

#[test]
fn the_minimum_applies_after_jitter() {
    assert_eq!(drawn(fixed(ms(20)).min_delay(ms(15)).full_jitter()), (15..=20).collect());
}

#[test]
fn a_seed_fixes_the_draws_and_another_gives_others() {
    let seeded = |seed| waits(fixed(ms(1000)).full_jitter().seed(seed), 20);
    assert_eq!(seeded(7), seeded(7));
    assert_ne!(seeded(7), seeded(8));
}

#[test]
fn seeded_waits_are_the_same_in_every_release() {
    assert_eq!(waits(fixed(ms(1000)).full_jitter().seed(7), 5), [614, 706, 240, 187, 310]);
    assert_eq!(
        waits(decorrelated(ms(100), ms(9000)).then(2, fixed(ms(99)).jitter(0.5)).seed(7), 4),
        [102, 135, 68, 85]
    );
}

#[test]
fn a_seed_covers_only_what_is_written_before_it() {
    let jittered = fixed(ms(1000)).full_jitter();
    let partly = jittered.seed(7).then(10, jittered);
    let (one, other) = (waits(partly, 20), waits(partly, 20));
    assert_eq!(one[..10], other[..10]);
    assert_ne!(one[10..], other[10..]);

    let wholly = waits(jittered.then(10, jittered).seed(7), 20);
    assert_eq!(wholly, waits(jittered.then(10, jittered).seed(7), 20));
    assert_ne!(wholly[..10], wholly[10..], "each part has draws of its own");
}

#[test]
fn unseeded_calls_draw_independently_on_any_thread() {
    let call = || waits(fixed(ms(1000)).full_jitter(), 20);
    let calls = [
        call(),
        call(),
        std::thread::spawn(call).join().unwrap(),
        std::thread::spawn(call).join().unwrap(),
    ];
    assert_eq!(BTreeSet::from(calls).len(), 4);
}
