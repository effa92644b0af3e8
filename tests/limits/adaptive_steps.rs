//! The exact step that an adaptive bulkhead takes after each round of attempts.

use persevere::breaker::Class;
use tokio::time::advance;

use crate::support::*;

fn starting_from(limit: u32) -> Bulkhead {
    Bulkhead::builder(limit).adaptive(1..=10_000).build()
}

/// The limit after `count` attempts at once, of which `lost` fail and the others take `millis`.
async fn round(bulkhead: &Bulkhead, count: u32, millis: u64, lost: u32) -> u32 {
    advance(ms(1)).await;
    let mut permits = Vec::from_iter((0..count).map(|_| bulkhead.try_acquire().unwrap()));
    advance(ms(millis)).await;
    permits.drain(..lost as usize).for_each(|permit| permit.overloaded());
    permits.into_iter().for_each(|permit| permit.success());
    bulkhead.limit()
}

/// The limits after rounds that use all of it, each with its latency and its losses.
async fn limits<const N: usize>(bulkhead: &Bulkhead, rounds: [(u64, u32); N]) -> [u32; N] {
    let mut limits = [0; N];
    for (limit, (millis, lost)) in limits.iter_mut().zip(rounds) {
        *limit = round(bulkhead, bulkhead.limit(), millis, lost).await;
    }
    limits
}

#[tokio::test(start_paused = true)]
async fn it_doubles_at_first_while_more_than_half_is_in_use() {
    assert_eq!(limits(&starting_from(50), [(100, 0); 3]).await, [100, 200, 400]);
    assert_eq!(round(&starting_from(100), 50, 100, 0).await, 100);
    assert_eq!(round(&starting_from(100), 51, 100, 0).await, 200);
}

#[tokio::test(start_paused = true)]
async fn more_than_one_loss_in_ten_cuts_it_and_cuts_in_a_row_grow() {
    assert_eq!(round(&starting_from(100), 100, 100, 10).await, 200);
    assert_eq!(round(&starting_from(100), 100, 100, 11).await, 90);
    assert_eq!(limits(&starting_from(1000), [(100, 200); 4]).await, [900, 720, 432, 216]);
}

#[tokio::test(start_paused = true)]
async fn after_a_cut_it_rises_in_small_steps_that_grow() {
    let rounds = [(100, 200), (100, 0), (100, 0), (100, 0)];
    assert_eq!(limits(&starting_from(1000), rounds).await, [900, 918, 942, 974]);
}

#[tokio::test(start_paused = true)]
async fn cuts_that_left_the_errors_are_undone_although_chance_ended_the_fall() {
    /// The limits after rounds that use all of it, and in which every nth attempt fails.
    async fn limits_with_errors(rounds: [usize; 5]) -> [u32; 5] {
        let (bulkhead, mut limits) = (starting_from(100), [0; 5]);
        for (limit, nth) in limits.iter_mut().zip(rounds) {
            let permits = Vec::from_iter(std::iter::from_fn(|| bulkhead.try_acquire().ok()));
            advance(ms(100)).await;
            for (permit, count) in permits.into_iter().zip(1..) {
                if count % nth == 0 { permit.overloaded() } else { permit.success() }
            }
            *limit = bulkhead.limit();
        }
        limits
    }
    assert_eq!(limits_with_errors([5, 5, 11, 4, 5]).await, [90, 72, 73, 147, 294]);
    assert_eq!(limits_with_errors([5, 5, 11, 11, 11]).await, [90, 72, 73, 75, 78]);
}

#[tokio::test(start_paused = true)]
async fn the_round_after_a_cut_is_no_measure_for_later_ones() {
    let rounds = [(100, 200), (70, 0), (100, 0), (100, 0)];
    assert_eq!(limits(&starting_from(1000), rounds).await, [900, 918, 942, 974]);
}

#[tokio::test(start_paused = true)]
async fn a_round_that_happened_to_have_no_slow_call_is_not_taken_as_exact() {
    let bulkhead = starting_from(20);
    assert_eq!(round(&bulkhead, 20, 10, 0).await, 40);
    let mut permits = Vec::from_iter((0..40).map(|_| bulkhead.try_acquire().unwrap()));
    advance(ms(10)).await;
    permits.drain(..31).for_each(|permit| permit.success());
    advance(ms(2490)).await;
    permits.into_iter().for_each(|permit| permit.success());
    assert_eq!(bulkhead.limit(), 80);
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_it_doubles_up_to_half_of_where_it_was() {
    let bulkhead = starting_from(100);
    (0..100).for_each(|_| bulkhead.try_acquire().unwrap().overloaded());
    assert_eq!(bulkhead.limit(), 1);
    assert_eq!(limits(&bulkhead, [(100, 0); 8]).await, [1, 2, 4, 8, 16, 32, 50, 55]);
}

#[tokio::test(start_paused = true)]
async fn growth_that_mostly_made_calls_slower_is_taken_back() {
    for (latency, limit) in [(1400, 400), (1600, 113), (2000, 90), (3900, 90), (4100, 400)] {
        let steps = limits(&starting_from(100), [(1000, 0), (latency, 0)]).await;
        assert_eq!(steps, [200, limit], "{latency} ms");
    }
    let with_room = starting_from(100);
    round(&with_room, 99, 1000, 0).await;
    assert_eq!(round(&with_room, 199, 2000, 0).await, 200);
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_errors_cut_it_but_hurried_callers_and_valid_answers_do_not() {
    /// The limit after 50 answers in 100 ms, and then 50 of these.
    async fn limit_after(answer: Script, attempt_limit: u64, total: u64) -> u32 {
        let bulkhead = Bulkhead::builder(60).adaptive(1..=60).build();
        let policy = Policy::default().attempt_timeout(ms(attempt_limit)).bulkhead(&bulkhead);
        let class = |&status: &u16| if status == 404 { Class::Success } else { Class::Failure };
        for (script, total) in [(&Script::new().succeed_after(ms(100), 1), 5000), (&answer, total)]
        {
            let call = || policy.apply(defer(|| script.call()), |_| false).classify(class);
            join_all((0..50).map(|_| call().timeout_total(ms(total)))).await;
        }
        bulkhead.limit()
    }
    assert_eq!(limit_after(Script::new().hang(), 1000, 5000).await, 54);
    assert_eq!(limit_after(Script::new().hang(), 1000, 120).await, 54);
    assert_eq!(limit_after(Script::new().fail_after(ms(10), 503), 1000, 5000).await, 54);
    assert_eq!(limit_after(Script::new().hang(), 1000, 90).await, 60);
    assert_eq!(limit_after(Script::new().fail_after(ms(100), 404), 1000, 5000).await, 60);
}

#[tokio::test(start_paused = true)]
async fn time_in_its_own_queue_is_not_held_against_the_service() {
    let bulkhead = Bulkhead::builder(20).adaptive(1..=20).build();
    let held = [(); 20].map(|()| bulkhead.try_acquire().unwrap());
    let call = || defer(|| sleep(ms(800))).bulkhead(&bulkhead).timeout_total(SECOND);
    let calls = join_all((0..20).map(|_| call()));
    let (results, ()) = tokio::join!(calls, sleep(ms(300)).map(|()| drop(held)));
    assert!(results.into_iter().all(|it| it.is_err_and(|error| error.attempts() == 1)));
    assert_eq!(bulkhead.limit(), 20);
}

#[tokio::test(start_paused = true)]
async fn calls_that_get_slower_while_fewer_run_do_not_lower_it() {
    let bulkhead = Bulkhead::builder(100).adaptive(1..=100).build();
    assert_eq!(round(&bulkhead, 100, 1000, 0).await, 100);
    assert_eq!(round(&bulkhead, 80, 1300, 0).await, 100);
}

#[tokio::test(start_paused = true)]
async fn errors_that_go_on_at_the_lowest_limit_become_usual_but_an_outage_still_cuts_it() {
    let bulkhead = starting_from(1);
    for lost in [1, 0, 1, 0, 1].repeat(40) {
        round(&bulkhead, 1, 10, lost).await;
    }
    assert_eq!(bulkhead.limit(), 2);
    (0..200).for_each(|_| bulkhead.try_acquire().unwrap().overloaded());
    assert_eq!(bulkhead.limit(), 1);
}

#[tokio::test(start_paused = true)]
async fn quick_errors_after_a_cut_are_weighed_against_the_answers_to_earlier_attempts() {
    for (errors, limit) in [(99, 900), (100, 720)] {
        let bulkhead = starting_from(1000);
        let mut earlier = Vec::from_iter((0..1000).map(|_| bulkhead.try_acquire().unwrap()));
        advance(ms(100)).await;
        earlier.drain(..101).for_each(|permit| permit.overloaded());
        let fail = || bulkhead.try_acquire().unwrap().overloaded();
        fail();
        earlier.into_iter().for_each(|permit| permit.success());
        (1..errors).for_each(|_| fail());
        assert_eq!(bulkhead.limit(), limit, "{errors} errors");
    }
}

/// Whether twenty attempts that hang until `timeout`, and that an answer overtakes, cut the limit.
async fn hangs_cut(bulkhead: &Bulkhead, timeout: u64) -> bool {
    let hang = |_| defer(pending::<()>).timeout_each(ms(timeout)).bulkhead(bulkhead);
    let before = bulkhead.limit();
    tokio::join!(biased; join_all((0..20).map(hang)), round(bulkhead, 1, 10, 0));
    bulkhead.limit() < before
}

/// A bulkhead that has had these many answers, each in these many milliseconds, and room for more.
async fn after_answers(answers: &[(u32, u64)]) -> Bulkhead {
    let bulkhead = starting_from(100);
    for &(count, millis) in answers {
        for first in (0..count).step_by(20) {
            round(&bulkhead, (count - first).min(20), millis, 0).await;
        }
    }
    bulkhead
}

#[tokio::test(start_paused = true)]
async fn overtaken_timeouts_cut_it_only_if_answers_have_lately_come_near_their_limit() {
    let queued = [(100, 10), (60, 8000), (200, 10)];
    for (answers, quiet, timeout, cuts) in [
        (&[(200, 100)][..], 0, 1000, false),
        (&[(200, 100)], 0, 140, true),
        (&[(200, 100), (1, 900), (19, 100)], 0, 1000, false),
        (&queued, 60, 10_000, true),
        (&queued, 600, 10_000, false),
    ] {
        let bulkhead = after_answers(answers).await;
        advance(quiet * SECOND).await;
        assert_eq!(
            hangs_cut(&bulkhead, timeout).await,
            cuts,
            "{answers:?}, {quiet} s, {timeout} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_in_a_hurry_by_the_latency_of_many_answers() {
    for (total, cuts) in [(100, false), (300, true)] {
        let bulkhead = after_answers(&[(1, 10), (98, 200), (1, 10)]).await;
        let hang = |_| defer(pending::<()>).bulkhead(&bulkhead).timeout_total(ms(total));
        join_all((0..20).map(hang)).await;
        assert_eq!(bulkhead.limit() < 100, cuts, "{total} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn growth_that_was_taken_back_returns_unless_calls_have_become_clearly_quicker() {
    for (latency, returns) in [(1000, false), (1500, false), (1750, true), (2000, true)] {
        let steps = limits(&starting_from(100), [(1000, 0), (2000, 0), (latency, 0)]).await;
        assert_eq!(steps, [200, 90, if returns { 400 } else { 92 }], "{latency} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn growth_is_taken_back_if_either_round_has_used_the_whole_limit() {
    for (first, second) in [(99, 200), (100, 199)] {
        let bulkhead = starting_from(100);
        round(&bulkhead, first, 1000, 0).await;
        assert!(round(&bulkhead, second, 2000, 0).await < 100, "{first}, {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn latency_is_compared_with_that_before_the_latest_growth() {
    let rounds = [(1000, 0), (1000, 0), (1000, 0), (2000, 0)];
    assert_eq!(limits(&starting_from(100), rounds).await, [200, 400, 800, 360]);
    let small_steps = [(100, 200), (100, 0), (100, 0), (130, 0)];
    let [.., before, after] = limits(&starting_from(1000), small_steps).await;
    assert!(after < before, "{before}, {after}");
}

#[tokio::test(start_paused = true)]
async fn uneven_calls_must_get_slower_by_more_than_chance_would_make_them() {
    for (factor, is_taken_back) in [(2, false), (3, true)] {
        let bulkhead = starting_from(20);
        for unit in [ms(100), ms(100) * factor] {
            let mut permits = Vec::from_iter(std::iter::from_fn(|| bulkhead.try_acquire().ok()));
            advance(unit).await;
            permits.drain(..permits.len() / 2).for_each(|permit| permit.success());
            advance(unit * 8).await;
            permits.into_iter().for_each(|permit| permit.success());
        }
        assert_eq!(bulkhead.limit() < 40, is_taken_back, "{factor}");
    }
}

/// Whether a hundred callers find the limit cut, in rounds in which these percents of them fail.
async fn cuts(bulkhead: &Bulkhead, percents: impl IntoIterator<Item = u32>) -> bool {
    let mut has_cut = false;
    for percent in percents {
        let before = bulkhead.limit();
        let permits = Vec::from_iter((0..100).map_while(|_| bulkhead.try_acquire().ok()));
        advance(ms(100)).await;
        for (permit, nth) in permits.into_iter().zip(0..) {
            if nth * percent % 100 < percent { permit.overloaded() } else { permit.success() }
        }
        has_cut |= bulkhead.limit() < before;
    }
    has_cut
}

#[tokio::test(start_paused = true)]
async fn errors_stay_usual_while_they_go_on_and_are_forgotten_when_they_stop() {
    let bulkhead = starting_from(100);
    assert!(cuts(&bulkhead, [45; 20]).await);
    assert!(!cuts(&bulkhead, [45; 30]).await);
    assert!(!cuts(&bulkhead, [0; 20]).await);
    assert!(cuts(&bulkhead, [45]).await);
}

#[tokio::test(start_paused = true)]
async fn errors_that_grow_slowly_cut_it_in_the_end() {
    let bulkhead = starting_from(100);
    assert!(!cuts(&bulkhead, 0..25).await);
    assert!(cuts(&bulkhead, 25..60).await);
}

#[tokio::test(start_paused = true)]
async fn stray_errors_excuse_no_timeouts() {
    let bulkhead = starting_from(100);
    assert!(!cuts(&bulkhead, [9; 20]).await);
    let before = bulkhead.limit();
    let hang = |_| defer(pending::<()>).timeout_each(ms(100)).bulkhead(&bulkhead);
    join_all((0..4).map(hang)).await;
    assert!(bulkhead.limit() < before);
}

#[tokio::test(start_paused = true)]
async fn cuts_go_on_below_half_of_the_limit_only_if_they_have_helped() {
    for (earlier, last, goes_on) in [
        (&[60, 60, 60][..], 20, true),
        (&[12, 12, 12], 12, false),
        // The calm rounds of an earlier fall say nothing of this one.
        (&[12, 0, 0, 0, 0, 20, 20, 20], 20, false),
    ] {
        let bulkhead = Bulkhead::builder(100).adaptive(1..=100).build();
        cuts(&bulkhead, earlier.iter().copied()).await;
        assert_eq!(cuts(&bulkhead, [last]).await, goes_on, "{earlier:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cuts_that_have_left_only_a_few_errors_are_not_undone() {
    let bulkhead = starting_from(100);
    cuts(&bulkhead, [12, 12, 12, 5, 5, 5]).await;
    assert!(bulkhead.limit() < 60, "{}", bulkhead.limit());
}

#[tokio::test(start_paused = true)]
async fn cuts_that_cured_nothing_are_undone_in_small_steps_if_calls_had_timed_out() {
    for (begins_with_timeouts, is_back) in [(false, true), (true, false)] {
        let bulkhead = starting_from(100);
        if begins_with_timeouts {
            let call = |nth| defer(move || sleep(ms(if nth < 80 { 90 } else { 200 })));
            join_all((0..100).map(|nth| call(nth).timeout_each(ms(100)).bulkhead(&bulkhead))).await;
        }
        cuts(&bulkhead, [20; 10]).await;
        assert_eq!(bulkhead.limit() >= 200, is_back, "{}", bulkhead.limit());
    }
}
