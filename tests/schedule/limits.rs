use std::time::Duration;

use persevere::schedule::*;

use crate::{at_retry, ms, waits};

#[test]
fn retries_counts_after_the_first_attempt() {
    assert_eq!(waits(fixed(ms(1)).retries(0), 9).len(), 0);
    assert_eq!(waits(fixed(ms(1)).retries(2), 9).len(), 2);
    assert_eq!(at_retry(fixed(ms(1)), u32::MAX), Some(ms(1)));
}

#[test]
fn within_allows_a_wait_that_ends_exactly_at_the_limit() {
    assert_eq!(waits(fixed(ms(4)).within(ms(12)), 9), [4, 4, 4]);
    assert_eq!(waits(fixed(ms(4)).within(ms(11)), 9), [4, 4]);
}

#[test]
fn within_counts_the_time_that_attempts_took() {
    let after =
        |elapsed| fixed(ms(4)).within(ms(10)).delay(&Step::new(1, ms(elapsed), Duration::ZERO, 0));
    assert_eq!((after(6), after(7)), (Some(ms(4)), None));
}

#[test]
fn within_judges_the_wait_as_it_will_be() {
    assert_eq!(waits(fixed(ms(99)).within(ms(10)).max_delay(ms(5)), 9), [5, 5]);
    assert_eq!(waits(fixed(ms(1)).within(ms(10)).min_delay(ms(4)), 9), [4, 4]);
    assert_eq!(waits(Backoff::new(fixed(ms(1)).within(ms(10))).min_delay(ms(4)), 9), [4, 4]);
}

#[test]
fn a_cap_below_the_first_wait_holds_for_every_retry() {
    assert_eq!(waits(exponential(ms(1000)).max_delay(ms(10)).retries(100), 200), [10; 100]);
}

#[test]
fn the_cap_wins_over_the_minimum_in_either_order() {
    assert_eq!(waits(linear(ms(2)).min_delay(ms(5)), 4), [5, 5, 6, 8]);
    assert_eq!(waits(fixed(ms(1)).min_delay(ms(9)).max_delay(ms(5)), 1), [5]);
    assert_eq!(waits(fixed(ms(1)).max_delay(ms(5)).min_delay(ms(9)), 1), [5]);
}

#[test]
fn a_limit_written_twice_only_tightens() {
    for (a, b) in [(2, 5), (5, 2)] {
        assert_eq!(waits(immediate().retries(a).retries(b), 9).len(), 2);
        let (a, b) = (ms(a.into()), ms(b.into()));
        assert_eq!(waits(fixed(ms(9)).max_delay(a).max_delay(b), 1), [2]);
        assert_eq!(waits(immediate().min_delay(a).min_delay(b), 1), [5]);
        assert_eq!(waits(fixed(ms(1)).within(a).within(b), 9).len(), 2);
    }
}
