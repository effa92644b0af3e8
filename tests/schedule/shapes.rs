use std::{sync::Arc, time::Duration};

use persevere::schedule::*;

use crate::{at_retry, ms, waits};

#[test]
fn each_shape_gives_its_sequence() {
    assert_eq!(waits(never(), 5), [0; 0]);
    assert_eq!(waits(immediate(), 3), [0, 0, 0]);
    assert_eq!(waits(fixed(ms(7)), 3), [7, 7, 7]);
    assert_eq!(waits(linear(ms(7)), 4), [7, 14, 21, 28]);
    assert_eq!(waits(exponential(ms(50)), 5), [50, 100, 200, 400, 800]);
    assert_eq!(waits(fibonacci(ms(10)), 7), [10, 10, 20, 30, 50, 80, 130]);
    assert_eq!(waits(delays([ms(3), ms(1), ms(2)]), 9), [3, 1, 2]);
    assert_eq!(waits(from_fn(|step| (step.retry() < 3).then(|| ms(5) * step.retry())), 9), [5, 10]);
}

#[test]
fn a_decimal_factor_gives_exact_waits() {
    assert_eq!(waits(exponential(ms(100)).factor(1.5), 3), [100, 150, 225]);
    assert_eq!(waits(exponential(ms(1000)).factor(1.1), 4), [1000, 1100, 1210, 1331]);
    assert_eq!(waits(exponential(ms(100)).factor(1.0), 3), [100, 100, 100]);
    assert_eq!(waits(exponential(ms(100)).factor(0.5), 3), [100, 50, 25]);
    assert_eq!(waits(exponential(ms(100)).factor(0.0), 3), [100, 0, 0]);
}

#[test]
fn exponential_from_a_nanosecond_keeps_growing_past_32_and_64_bits() {
    let schedule = exponential(Duration::from_nanos(1));
    for doublings in 0..90 {
        assert_eq!(at_retry(schedule, doublings + 1).unwrap().as_nanos(), 1 << doublings);
    }
    assert_eq!(at_retry(schedule, 96), Some(Duration::MAX));
}

#[test]
fn fibonacci_is_exact_until_it_saturates() {
    let schedule = fibonacci(Duration::from_nanos(1));
    assert_eq!(at_retry(schedule, 100).unwrap().as_nanos(), 354_224_848_179_261_915_075);
    assert_eq!(at_retry(schedule, u32::MAX), Some(Duration::MAX));
}

#[test]
fn a_zero_wait_stays_zero_however_it_grows() {
    for shape in [linear, exponential, fibonacci] {
        assert_eq!(at_retry(shape(Duration::ZERO), u32::MAX), Some(Duration::ZERO));
    }
}

#[test]
fn decorrelated_draws_from_the_base_to_three_times_the_last_wait() {
    let first_waits: Vec<_> =
        (0..5000).map(|_| waits(decorrelated(ms(10), ms(500)), 1)[0]).collect();
    assert_eq!(first_waits.iter().min().zip(first_waits.iter().max()), Some((&10, &30)));

    let run = waits(decorrelated(ms(10), ms(500)).seed(1), 10_000);
    assert!(run.windows(2).all(|pair| (10..=500.min(3 * pair[0])).contains(&pair[1])));
    let at_the_cap = run.iter().filter(|&&wait| wait == 500).count();
    assert!((1..100).contains(&at_the_cap), "it reaches the cap but is not stuck: {at_the_cap}");
}

#[test]
fn the_cap_of_decorrelated_wins_over_its_base() {
    assert_eq!(waits(decorrelated(ms(100), ms(30)), 2), [30, 30]);
}

#[test]
fn delays_takes_any_cloneable_source() {
    static LIST: [Duration; 2] = [ms(1), ms(2)];
    assert_eq!(waits(delays(&LIST), 9), [1, 2]);
    assert_eq!(waits(delays(LIST.to_vec()), 9), [1, 2]);
    assert_eq!(waits(delays((1..).map(ms)), 3), [1, 2, 3]);
    assert_eq!(waits(delays(Vec::<Duration>::new()), 9), [0; 0]);
}

#[test]
fn every_kind_of_schedule_can_be_a_static() {
    static FULL: Backoff = exponential(ms(8))
        .factor(3.0)
        .max_delay(ms(50))
        .min_delay(ms(9))
        .jitter(0.0)
        .seed(1)
        .within(ms(999))
        .retries(3);
    static BOTH: Backoff<And> = fixed(ms(2)).and(linear(ms(1)));
    static EITHER: Backoff<Or> = fixed(ms(2)).or(linear(ms(1)));
    static STAGED: Backoff<Then> = immediate().then(1, fixed(ms(5)));
    static LISTED: Backoff<Delays<[Duration; 1]>> = delays([ms(4)]);
    static COMPUTED: Backoff<FromFn> = from_fn(|step| Some(step.elapsed()));
    static ERASED: &(dyn Schedule + Sync) = &fixed(ms(6)).or(never());

    assert_eq!(waits(FULL, 9), [9, 24, 50]);
    assert_eq!(waits(BOTH, 3), [2, 2, 3]);
    assert_eq!(waits(EITHER, 3), [1, 2, 2]);
    assert_eq!(waits(STAGED, 2), [0, 5]);
    assert_eq!(waits(LISTED, 2), [4]);
    assert_eq!(waits(COMPUTED, 1), [0]);
    assert_eq!(waits(ERASED, 1), [6]);
}

#[test]
fn a_schedule_is_forwarded_through_pointers() {
    let boxed: Box<dyn Schedule> = Box::new(linear(ms(1)));
    let shared: Arc<dyn Schedule> = Arc::new(linear(ms(2)));
    assert_eq!(waits(&boxed, 2), [1, 2]);
    assert_eq!(waits(Backoff::new(boxed).retries(1), 2), [1]);
    assert_eq!(waits(shared, 2), [2, 4]);
}

#[test]
fn a_senseless_constant_panics_where_it_is_written_and_names_the_argument() {
    let refusal = |build: &dyn Fn() -> Backoff| {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(build)).unwrap_err();
        *panic.downcast::<&str>().unwrap()
    };
    for factor in [f64::NAN, -1.0, f64::INFINITY] {
        assert!(refusal(&|| exponential(ms(1)).factor(factor)).contains("`factor` must be"));
    }
    assert!(refusal(&|| fixed(ms(1)).factor(2.0)).contains("only to `exponential"));
    for fraction in [f64::NAN, -1.0, 2.0] {
        assert!(refusal(&|| fixed(ms(1)).jitter(fraction)).contains("jitter: `fraction`"));
    }
}

#[test]
fn debug_shows_the_settings() {
    let text =
        format!("{:?}", exponential(ms(100)).factor(1.5).jitter(0.25).and(from_fn(|_| None)));
    for part in
        ["100ms", "Exponential, factor: 1.5", "jitter: 0.25", "within: forever", "FromFn { .. }"]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}
