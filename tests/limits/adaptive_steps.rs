//! The exact step that an adaptive bulkhead takes after each window of attempts.

use End::*;
use persevere::{Guard, guard::Outcome};
use tokio::time::sleep_until;

use crate::support::*;

#[derive(Clone, Copy)]
enum End {
    Answered,
    Overloaded,
    TimedOut,
    OutOfTotal,
    Dropped,
}

/// Starts all the attempts at once, and ends each group of them after its milliseconds. Gives the new
/// limit. Fifty or more attempts make exactly one window.
async fn mixed(bulkhead: &Bulkhead, groups: &[(u32, u64, End)]) -> u32 {
    let hang = || defer(pending::<Result<(), u16>>);
    let timeout = hang().timeout_each(ms(0)).await.unwrap_err();
    let total = hang().timeout_total(ms(0)).await.unwrap_err();
    // The window before has left one attempt to skip: its own last.
    bulkhead.try_acquire().unwrap().success();

    let began = Instant::now();
    let start =
        |&(count, ..): &(u32, u64, End)| Vec::from_iter((0..count).map(|_| bulkhead.try_acquire()));
    for (permits, &(_, latency, end)) in
        Vec::from_iter(groups.iter().map(start)).into_iter().zip(groups)
    {
        sleep_until(began + ms(latency)).await;
        for permit in permits.into_iter().map(Result::unwrap) {
            match end {
                Answered => permit.success(),
                Overloaded => permit.overloaded(),
                TimedOut => bulkhead.finish(permit, Outcome::Failed(&timeout)),
                OutOfTotal => bulkhead.finish(permit, Outcome::Failed(&total)),
                Dropped => bulkhead.finish(permit, Outcome::<u16>::Dropped),
            }
        }
    }
    bulkhead.limit()
}

/// The limit after each of these windows, which use the whole limit and are answered in so many milliseconds.
async fn limits<const N: usize>(bulkhead: &Bulkhead, latencies: [u64; N]) -> [u32; N] {
    let mut limits = [0; N];
    for (limit, latency) in limits.iter_mut().zip(latencies) {
        *limit = mixed(bulkhead, &[(bulkhead.limit(), latency, Answered)]).await;
    }
    limits
}

/// One that is past the attempts that it leaves out at first, but for the one that `mixed` makes.
fn warmed_up(limit: u32) -> Bulkhead {
    let bulkhead = Bulkhead::builder(limit).adaptive(1..=1000).build();
    (1..50).for_each(|_| bulkhead.try_acquire().unwrap().success());
    bulkhead
}

/// A limit of 200, just after a probe has found a baseline of one second.
async fn settled() -> Bulkhead {
    let bulkhead = warmed_up(200);
    assert_eq!(limits(&bulkhead, [1000, 1000]).await, [100, 200]);
    bulkhead
}

async fn step(groups: &[(u32, u64, End)]) -> u32 {
    mixed(&settled().await, groups).await
}

#[tokio::test(start_paused = true)]
async fn it_steers_to_one_and_a_half_times_the_baseline_and_rounds_strong_growth_up() {
    let mut steps = Vec::new();
    for latency in [875, 1000, 1170, 1400, 1500, 1625, 2000, 3500] {
        steps.push(step(&[(200, latency, Answered)]).await);
    }
    assert_eq!(steps, [300, 300, 257, 214, 200, 185, 150, 100]);
}

#[tokio::test(start_paused = true)]
async fn a_cut_starts_from_what_is_in_use_and_takes_half_of_the_limit_at_most() {
    assert_eq!(step(&[(160, 1625, Answered)]).await, 185);
    assert_eq!(step(&[(160, 2000, Answered)]).await, 120);
    assert_eq!(step(&[(160, 10, Overloaded)]).await, 144);
    assert_eq!(step(&[(160, 3500, Answered)]).await, 100);
}

#[tokio::test(start_paused = true)]
async fn latency_does_not_move_a_limit_of_which_less_than_half_is_used() {
    assert_eq!(step(&[(99, 1000, Answered)]).await, 200);
    assert_eq!(step(&[(99, 3500, Answered)]).await, 200);
    assert_eq!(step(&[(100, 1000, Answered)]).await, 300);
}

#[tokio::test(start_paused = true)]
async fn a_cut_that_does_not_help_is_followed_by_a_probe_for_a_new_baseline() {
    assert_eq!(limits(&settled().await, [2000; 4]).await, [150, 75, 150, 225]);
    assert_eq!(limits(&settled().await, [2000, 1500, 2500]).await, [150, 150, 90]);
}

#[tokio::test(start_paused = true)]
async fn a_probe_goes_on_while_latency_halves_with_the_limit() {
    let steps = limits(&warmed_up(400), [4000, 2000, 1125, 750, 1125]).await;
    assert_eq!(steps, [200, 100, 50, 100, 100]);
}

#[tokio::test(start_paused = true)]
async fn every_twentieth_window_is_followed_by_a_probe_once_callers_are_held_back() {
    let bulkhead = settled().await;
    assert_eq!(limits(&bulkhead, [1500; 19]).await, [200; 19]);
    assert_eq!(limits(&bulkhead, [1500]).await, [100]);

    let bulkhead = settled().await;
    for _ in 0..25 {
        assert_eq!(mixed(&bulkhead, &[(199, 1500, Answered)]).await, 200);
    }
    assert_eq!(limits(&bulkhead, [1500]).await, [100]);
}

#[tokio::test(start_paused = true)]
async fn a_faster_service_is_probed_at_once_and_a_much_faster_one_halves_the_gap_to_the_baseline() {
    assert_eq!(step(&[(200, 825, Answered)]).await, 100);
    // With a permit to spare there is no probe, and the limit stands at 1.5 times the baseline.
    for (latency, baseline) in [(750, 1000), (500, 750)] {
        let bulkhead = settled().await;
        assert_eq!(mixed(&bulkhead, &[(199, latency, Answered)]).await, 300);
        assert_eq!(mixed(&bulkhead, &[(299, baseline * 3 / 2, Answered)]).await, 300);
    }
}

#[tokio::test(start_paused = true)]
async fn more_than_one_overload_in_ten_cuts_a_tenth_or_as_much_as_latency_asks() {
    for end in [Overloaded, TimedOut] {
        assert_eq!(step(&[(20, 10, end), (180, 1000, Answered)]).await, 300);
        assert_eq!(step(&[(21, 10, end), (179, 1000, Answered)]).await, 180);
        assert_eq!(step(&[(21, 10, end), (179, 2000, Answered)]).await, 150);
    }
}

#[tokio::test(start_paused = true)]
async fn cut_attempts_take_a_tenth_if_they_are_most_and_half_if_they_are_all() {
    for end in [Dropped, OutOfTotal] {
        assert_eq!(step(&[(100, 501, end), (100, 1000, Answered)]).await, 300);
        assert_eq!(step(&[(101, 501, end), (99, 1000, Answered)]).await, 180);
        assert_eq!(step(&[(200, 501, end)]).await, 100);
        assert_eq!(step(&[(200, 500, end)]).await, 200, "these callers were in a hurry");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_attempt_adds_to_the_latency_only_if_it_was_slow_and_not_refused() {
    for end in [TimedOut, Dropped] {
        assert_eq!(step(&[(20, 1250, end), (180, 1500, Answered)]).await, 200);
        assert_eq!(step(&[(180, 1500, Answered), (20, 3000, end)]).await, 182);
    }
    assert_eq!(step(&[(180, 1500, Answered), (20, 3000, Overloaded)]).await, 200);
}

#[tokio::test(start_paused = true)]
async fn no_attempt_weighs_more_than_four_usual_ones_unless_those_took_no_time() {
    assert_eq!(step(&[(175, 1000, Answered), (25, 3_600_000, Answered)]).await, 218);
    assert_eq!(limits(&warmed_up(200), [0, 0, 0, 1000]).await, [100, 200, 300, 150]);
}

#[tokio::test(start_paused = true)]
async fn a_window_with_no_answer_sets_no_baseline() {
    let bulkhead = warmed_up(200);
    assert_eq!(mixed(&bulkhead, &[(200, 10, Overloaded)]).await, 180);
    assert_eq!(mixed(&bulkhead, &[(179, 1000, Answered)]).await, 270);
}

#[tokio::test(start_paused = true)]
async fn a_window_is_fifty_attempts_after_those_that_were_running_when_it_began() {
    let bulkhead = Bulkhead::builder(100).adaptive(1..=100).build();
    let _running = [(); 9].map(|()| bulkhead.try_acquire().unwrap());
    let overloads_until_cut = || {
        let limit = bulkhead.limit();
        (1..1000).find(|_| {
            bulkhead.try_acquire().unwrap().overloaded();
            bulkhead.limit() < limit
        })
    };
    assert_eq!([(); 2].map(|()| overloads_until_cut()), [Some(50 + 50), Some(10 + 50)]);
}
