use std::{cell::RefCell, time::Duration};

use persevere::schedule::*;

use crate::ms;

#[test]
fn a_preview_supposes_that_attempts_take_no_time() {
    let seen = RefCell::new(Vec::new());
    let schedule = from_fn(|step| {
        seen.borrow_mut().push((step.retry(), step.elapsed(), step.previous()));
        (step.retry() < 3).then(|| ms(10) * step.retry())
    });
    let mut preview = schedule.preview();
    assert_eq!(preview.by_ref().count(), 2);
    assert_eq!(preview.next(), None);
    assert_eq!(seen.take(), [(1, ms(0), ms(0)), (2, ms(10), ms(10)), (3, ms(30), ms(20))]);
}

#[test]
fn retry_zero_counts_as_the_first() {
    assert_eq!(Step::new(0, Duration::ZERO, Duration::ZERO, 0).retry(), 1);
}

#[test]
fn the_draw_is_fixed_by_the_seed_and_the_retry() {
    let draw = |retry, seed| Step::new(retry, Duration::ZERO, Duration::ZERO, seed).random();
    // The first output of SplitMix64 from seed 0, as a fraction.
    assert_eq!(draw(1, 0), (0xe220_a839_7b1d_cdaf_u64 >> 11) as f64 / 2_f64.powi(53));
    assert_ne!(draw(1, 0), draw(2, 0));
    assert_ne!(draw(1, 0), draw(1, 1));
}

#[test]
fn a_schedule_of_unknown_type_has_a_preview() {
    let schedule = linear(ms(10)).retries(2);
    let (bare, shared): (&dyn Schedule, &(dyn Schedule + Send + Sync)) = (&schedule, &schedule);
    let boxed: Box<dyn Schedule> = Box::new(schedule);
    for schedule in [bare, &shared, &boxed] {
        assert_eq!(Backoff::new(schedule).preview().collect::<Vec<_>>(), [ms(10), ms(20)]);
    }
}

#[test]
fn a_wait_that_the_caller_demands_must_fit_but_is_not_the_answer() {
    let step = Step::new(1, ms(3), Duration::ZERO, 0);
    let answer = |wait| fixed(ms(1)).within(ms(10)).delay(&step.waiting_at_least(ms(wait)));
    assert_eq!([answer(7), answer(8)], [Some(ms(1)), None]);
}
