//! What each kind of schedule adds to a demanded wait. Every draw here has a fixed seed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use persevere::schedule::*;

use crate::ms;

const NO_DEADLINE: Duration = Duration::MAX;

/// The steps of a crowd whose calls are 50 ms old.
fn crowd(retry: u32, demand: Duration) -> impl Iterator<Item = Step> {
    (0..2000).map(move |seed| Step::new(retry, ms(50), ms(0), seed).waiting_at_least(demand))
}

/// The most that is added to a demand of 100 ms. It checks that the crowd fills the range evenly.
#[track_caller]
fn most_added_at(retry: u32, schedule: impl Schedule, time_left: Duration) -> u128 {
    let added = |step: Step| (step.spread_wait(&schedule, time_left) - ms(100)).as_millis();
    let all: Vec<_> = crowd(retry, ms(100)).map(added).collect();
    let most = *all.iter().max().unwrap();
    let even = all.len() / (most as usize + 1);
    for addition in 0..=most {
        let callers = all.iter().filter(|&&it| it == addition).count();
        assert!((even / 2..=even * 2).contains(&callers), "{callers} callers add {addition} ms");
    }
    most
}

#[track_caller]
fn most_added(schedule: impl Schedule) -> u128 {
    most_added_at(1, schedule, NO_DEADLINE)
}

const EXACT: Backoff = fixed(ms(10));
const JITTERED: Backoff = EXACT.jitter(0.3);

/// A user's schedule, which does not say that it has jitter.
struct Opaque;

impl Schedule for Opaque {
    fn delay(&self, step: &Step) -> Option<Duration> {
        JITTERED.delay(step)
    }
}

#[test]
fn the_addition_is_up_to_the_jitter_of_the_demand_and_at_most_half() {
    let added = [0.0, 0.1, 0.5, 0.8, 1.0].map(|fraction| most_added(EXACT.jitter(fraction)));
    assert_eq!(added, [0, 10, 50, 50, 50]);
    assert_eq!(most_added(immediate().full_jitter()), 50);
}

#[test]
fn a_schedule_that_names_no_jitter_stays_exact() {
    assert_eq!(most_added(Opaque), 0);
    assert_eq!(most_added(Backoff::new(Opaque).retries(3)), 0);
    assert_eq!(most_added(from_fn(|step| Some(ms(10).mul_f64(step.random())))), 0);
    assert_eq!(most_added(decorrelated(ms(1), ms(10))), 50);
}

#[test]
fn any_shape_can_be_given_jitter_and_the_widest_holds() {
    assert_eq!(most_added(Backoff::new(Opaque).jitter(0.2)), 20);
    assert_eq!(most_added(decorrelated(ms(1), ms(10)).jitter(0.2)), 50);
    assert_eq!(most_added(delays([ms(1)]).jitter(0.2)), 20);
    assert_eq!(most_added(Backoff::new(JITTERED)), 30);
    assert_eq!(most_added(Backoff::new(JITTERED).jitter(0.1)), 30);
    assert_eq!(most_added(Backoff::new(JITTERED).jitter(0.4)), 40);
}

#[test]
fn a_pointer_has_the_jitter_of_its_schedule() {
    assert_eq!(most_added(&JITTERED as &dyn Schedule), 30);
    assert_eq!(most_added(Box::new(JITTERED) as Box<dyn Schedule>), 30);
    assert_eq!(most_added(Arc::new(JITTERED) as Arc<dyn Schedule + Send + Sync>), 30);
}

#[cfg(feature = "serde")]
#[test]
fn a_configured_schedule_has_its_jitter_and_its_within() {
    let read = |text: &str| text.parse::<persevere::config::ScheduleConfig>().unwrap();
    assert_eq!(most_added(read("delays=10ms")), 0);
    assert_eq!(most_added(read("delays=10ms, jitter=0.3")), 30);
    assert_eq!(most_added(read("shape=fixed, delay=10ms, jitter=0.3, within=170ms")), 10);
}

#[test]
fn neither_a_cap_nor_a_floor_changes_the_addition() {
    assert_eq!(most_added(JITTERED.max_delay(ms(5))), 30);
    assert_eq!(most_added(JITTERED.max_delay(ms(110))), 30);
    assert_eq!(most_added(JITTERED.min_delay(ms(100))), 30);
}

#[test]
fn a_limit_narrows_the_range_to_half_of_what_the_demand_leaves() {
    for (left, most) in [(0, 0), (1, 0), (2, 1), (21, 10), (60, 30), (1000, 30)] {
        assert_eq!(most_added_at(1, JITTERED, ms(100 + left)), most);
        assert_eq!(most_added(JITTERED.within(ms(150 + left))), most);
    }
    assert_eq!(most_added_at(1, JITTERED.within(ms(170)), ms(110)), 5);
    assert_eq!(most_added_at(1, JITTERED.within(ms(160)), ms(120)), 5);
}

#[test]
fn a_limit_that_the_demand_passes_narrows_nothing() {
    assert_eq!(most_added_at(1, JITTERED, ms(99)), 30);
    assert_eq!(most_added(JITTERED.within(ms(149))), 30);
}

#[test]
fn a_within_binds_jitter_that_is_written_inside_outside_or_beside_it() {
    let limited = EXACT.within(ms(170));
    assert_eq!(most_added(Backoff::new(JITTERED).within(ms(170))), 10);
    assert_eq!(most_added(Backoff::new(limited).jitter(0.3)), 10);
    assert_eq!(most_added(JITTERED.and(limited)), 10);
    assert_eq!(most_added(limited.and(JITTERED)), 10);
}

#[test]
fn and_and_or_have_the_wider_jitter() {
    let slight = EXACT.jitter(0.1);
    assert_eq!([most_added(slight.and(JITTERED)), most_added(JITTERED.and(slight))], [30, 30]);
    assert_eq!([most_added(slight.or(JITTERED)), most_added(JITTERED.or(slight))], [30, 30]);
}

#[test]
fn each_part_of_an_or_keeps_its_own_within_and_one_that_has_stopped_has_no_say() {
    assert_eq!(most_added(JITTERED.or(EXACT.within(ms(170)))), 30);
    assert_eq!(most_added(JITTERED.within(ms(170)).or(EXACT)), 10);
    assert_eq!(most_added(EXACT.within(ms(170)).or(EXACT.within(ms(190))).jitter(0.5)), 20);

    assert_eq!(most_added_at(2, JITTERED.retries(1).or(EXACT), NO_DEADLINE), 0);
    assert_eq!(most_added(EXACT.or(JITTERED.within(ms(149)))), 0);
    assert_eq!(most_added(never().or(EXACT.within(ms(170))).jitter(0.5)), 10);
}

#[test]
fn then_has_the_jitter_and_the_within_of_the_part_that_is_running() {
    let schedule = EXACT.then(1, JITTERED.within(ms(170)).then(1, JITTERED));
    assert_eq!([1, 2, 3].map(|retry| most_added_at(retry, schedule, NO_DEADLINE)), [0, 10, 30]);
}

#[test]
fn a_seed_fixes_the_addition_at_any_depth() {
    let seeded = JITTERED.seed(7);
    let schedules: [&dyn Schedule; 5] = [
        &seeded,
        &EXACT.and(seeded),
        &seeded.or(EXACT),
        &EXACT.then(0, seeded),
        &EXACT.and(JITTERED).seed(7),
    ];
    for schedule in schedules {
        let wait = |step: Step| step.spread_wait(schedule, NO_DEADLINE);
        let waits: BTreeSet<_> = crowd(1, ms(100_000)).map(wait).collect();
        assert_eq!(waits.len(), 1);
        assert!(waits.first() > Some(&ms(100_000)));
    }
}

#[test]
fn a_demand_that_is_zero_tiny_or_endless_stays_as_it_is() {
    for demand in [Duration::ZERO, Duration::from_nanos(1), ms(1), Duration::MAX] {
        let schedule = EXACT.full_jitter();
        assert!(crowd(1, demand).all(|step| step.spread_wait(&schedule, NO_DEADLINE) == demand));
    }
}

#[test]
fn a_demand_does_not_change_the_schedules_own_wait() {
    for (demanding, plain) in crowd(1, ms(100)).zip(crowd(1, ms(0))) {
        assert_eq!(JITTERED.delay(&demanding), JITTERED.delay(&plain));
    }
}
