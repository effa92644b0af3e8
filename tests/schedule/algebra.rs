use persevere::schedule::*;

use crate::{ms, waits};

#[test]
fn and_goes_on_while_both_do_with_the_longer_wait() {
    let (rising, flat) = (linear(ms(10)).retries(5), fixed(ms(25)).retries(4));
    assert_eq!(waits(rising.and(flat), 9), [25, 25, 30, 40]);
    assert_eq!(waits(flat.and(rising), 9), [25, 25, 30, 40]);
}

#[test]
fn or_goes_on_while_either_does_with_the_shorter_wait() {
    let (rising, flat) = (linear(ms(10)).retries(5), fixed(ms(25)).retries(4));
    assert_eq!(waits(rising.or(flat), 9), [10, 20, 25, 25, 50]);
    assert_eq!(waits(flat.or(rising), 9), [10, 20, 25, 25, 50]);
}

#[test]
fn then_counts_the_second_schedule_from_one() {
    assert_eq!(waits(fixed(ms(1)).then(2, linear(ms(10)).retries(3)), 9), [1, 1, 10, 20, 30]);
    assert_eq!(waits(fixed(ms(1)).then(0, linear(ms(10))), 2), [10, 20]);
    let after_the_last = from_fn(|step| Some(step.previous() + ms(1)));
    assert_eq!(waits(fixed(ms(50)).then(1, after_the_last), 4), [50, 1, 2, 3]);
}

#[test]
fn elapsed_time_runs_on_across_then() {
    assert_eq!(waits(fixed(ms(10)).then(2, fixed(ms(5)).within(ms(30))), 9), [10, 10, 5, 5]);
}

#[test]
fn a_first_schedule_that_stops_early_stops_the_whole() {
    assert_eq!(waits(fixed(ms(1)).retries(1).then(2, fixed(ms(9))), 9), [1]);
}

#[test]
fn a_limit_after_a_combination_governs_all_of_it() {
    assert_eq!(
        waits(fixed(ms(9)).then(1, linear(ms(3))).max_delay(ms(7)).retries(4), 9),
        [7, 3, 6, 7]
    );
}
