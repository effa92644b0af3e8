//! Callers that are told to wait do not return together.

use std::{collections::BTreeMap, ops::RangeInclusive};

use futures::future::join_all;
use persevere::{
    Policy, RetryBudget,
    breaker::{CircuitBreaker, Trip},
    observe::Event,
};

use crate::support::*;

const DEMAND: Duration = ms(10_000);

fn busy<E>(_: &Error<E>) -> Verdict {
    Verdict::RetryAfter(DEMAND)
}

fn fails_once() -> Script {
    Script::new().fail_after(ZERO, 429).succeed_after(ZERO, 7)
}

/// Runs 1,000 calls at once, which must all succeed, and gives the wait of each in milliseconds.
async fn waits_of(call: impl AsyncFn(&Script) -> Result<u8, Error<u16>>) -> Vec<u128> {
    let caller = async |_| {
        let script = fails_once();
        call(&script).await.unwrap();
        starts(&script)[1]
    };
    join_all((0..1000).map(caller)).await
}

/// The most of `times` that are the same.
fn largest_group(times: &[u128]) -> usize {
    let mut groups = BTreeMap::new();
    times.iter().for_each(|time| *groups.entry(time).or_insert(0) += 1);
    groups.into_values().max().unwrap()
}

/// For 1,000 even draws from 500 or more values, this fails less than once in 10¹⁵ runs.
#[track_caller]
fn assert_fill(times: &[u128], range: RangeInclusive<u128>) {
    let (first, last) = (*times.iter().min().unwrap(), *times.iter().max().unwrap());
    let margin = (range.end() - range.start()) / 20;
    assert!((*range.start()..range.start() + margin).contains(&first), "the first is at {first}");
    assert!((range.end() - margin..=*range.end()).contains(&last), "the last is at {last}");
    assert!(largest_group(times) < 30, "{} return together", largest_group(times));
}

#[tokio::test(start_paused = true)]
async fn a_crowd_under_the_default_policy_gets_through_a_rate_limit_and_none_returns_early() {
    let (began, policy) = (Instant::now(), Policy::default());
    let admitted = RefCell::new(BTreeMap::new());
    let caller = async |_| {
        let not_before = Cell::new(began);
        let request = || {
            assert!(Instant::now() >= not_before.replace(Instant::now() + DEMAND));
            let mut admitted = admitted.borrow_mut();
            let in_window = admitted.entry(began.elapsed().as_millis() / 100).or_insert(0);
            *in_window += 1;
            ready(if *in_window <= 10 { Ok(()) } else { Err(429) })
        };
        policy.apply(defer(request), busy).await
    };
    let results = join_all((0..1000).map(caller)).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_waits_out_an_open_circuit_returns_spread_out() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(ms(30_000)).build();
    breaker.try_acquire().unwrap().failure("down");
    let began = Instant::now();
    let caller = async |index: u64| {
        sleep(ms(20 * index)).await;
        defer(|| ready(Ok::<_, u16>(began.elapsed().as_millis())))
            .circuit_breaker(&breaker)
            .retry_when(always, exponential(ms(100)).full_jitter().retries(1))
            .await
            .unwrap()
    };
    let returns = join_all((0..1000).map(caller)).await;

    for (index, time) in (0..).zip(&returns) {
        let demand = 30_000 - 20 * index;
        assert!((30_000..=30_000 + demand / 2).contains(time), "caller {index} at {time}");
    }
    assert!(largest_group(&returns) < 20);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_with_no_wait_of_its_own_spreads_a_demand_too() {
    let schedule = immediate().jitter(0.2);
    let waits = waits_of(async |it| defer(|| it.call()).retry_when(busy, schedule).await).await;
    assert_fill(&waits, 10_000..=12_000);
}

#[tokio::test(start_paused = true)]
async fn a_policy_spreads_a_demand_by_the_jitter_of_the_schedule_that_it_runs() {
    let under = async |policy: Policy| {
        waits_of(async |it| policy.apply(defer(|| it.call()), busy).await).await
    };
    assert_fill(&under(Policy::default()).await, 10_000..=15_000);
    assert_fill(
        &under(Policy::default().schedule(fixed(ms(5)).jitter(0.1))).await,
        10_000..=11_000,
    );
    assert_eq!(under(Policy::default().schedule(fixed(ms(5)))).await, [10_000; 1000]);
    assert_fill(&under(Policy::new(ms(12_000))).await, 10_000..=11_000);
}

#[tokio::test(start_paused = true)]
async fn the_rule_that_matches_decides_the_spread() {
    let (exact, jittered) = (fixed(ms(5)), fixed(ms(5)).full_jitter());
    let under = async |other, matching| {
        waits_of(async |it| {
            defer(|| it.call()).retry_when(is(503), other).or_when(busy, matching).await
        })
        .await
    };
    assert_fill(&under(exact, jittered).await, 10_000..=15_000);
    assert_eq!(under(jittered, exact).await, [10_000; 1000]);
}

#[tokio::test(start_paused = true)]
async fn the_nearest_limit_narrows_the_range_and_no_caller_gives_up_for_the_addition() {
    let (near, far) = (ms(12_000), ms(13_000));
    for (within, total, outer) in [(near, far, far), (far, near, far), (far, far, near)] {
        let waits = waits_of(async |it| {
            defer(|| it.call())
                .retry_when(busy, fixed(ms(5)).full_jitter().within(within))
                .give_up_early()
                .timeout_total(total)
                .as_attempt()
                .timeout_each(outer)
                .await
        });
        assert_fill(&waits.await, 10_000..=11_000);
    }
}

#[tokio::test(start_paused = true)]
async fn time_that_the_schedule_blocks_is_not_left_for_the_addition() {
    for seed in 0..20 {
        let slow = from_fn(|_| {
            block(ms(1999));
            Some(ZERO)
        });
        let script = fails_once();
        let chain = defer(|| script.call()).retry_when(busy, slow.full_jitter().seed(seed));
        chain.timeout_total(ms(12_000)).await.unwrap();
        assert_eq!(starts(&script), [0, 11_999]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_cannot_fit_still_fails_at_once_and_costs_the_budget_nothing() {
    let budget = RetryBudget::builder().percent(0).build();
    let before = budget.remaining();
    for (demand, total) in [(DEMAND, Some(DEMAND)), (HOUR, Some(DEMAND)), (Duration::MAX, None)] {
        let script = down();
        let chain = defer(|| script.call())
            .retry_when(|_| Verdict::RetryAfter(demand), immediate().full_jitter())
            .budget(&budget);
        let error = chain.timeout_total(total).await.unwrap_err();
        let outcome = (error.stop_reason(), error.retry_after(), error.elapsed());
        assert_eq!(outcome, (Some(NoTimeLeft), Some(demand), ZERO));
    }
    assert_eq!(budget.remaining(), before);
}

#[tokio::test(start_paused = true)]
async fn a_spread_wait_is_always_paid_for() {
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    for seed in 0..20 {
        let script = down();
        let chain = defer(|| script.call())
            .retry_when(busy, immediate().full_jitter().seed(seed))
            .budget(&empty)
            .timeout_total(ms(10_100));
        assert_eq!(chain.await.unwrap_err().stop_reason(), Some(BudgetSpent));
    }
}

#[tokio::test(start_paused = true)]
async fn the_addition_does_not_make_a_long_demand_endless() {
    let centuries = HOUR * 24 * 365 * 580;
    for seed in 0..20 {
        let (script, wait) = (down(), Cell::new(ZERO));
        let chain = defer(|| script.call())
            .retry_when(|_| Verdict::RetryAfter(centuries), immediate().full_jitter().seed(seed))
            .on_retry(|_, planned| wait.set(planned));
        assert!(poll!(pin!(chain)).is_pending());
        assert!((centuries..Duration::MAX).contains(&wait.get()));
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_events_and_the_next_step_have_the_real_wait_and_the_error_has_the_demand() {
    let (script, hooked, previous) = (down(), Cell::new(None), Cell::new(ZERO));
    let (sender, events) = std::sync::mpsc::channel();
    let schedule = from_fn(|step| {
        previous.set(step.previous());
        (step.retry() == 1).then_some(ZERO)
    });
    let error = defer(|| script.call())
        .retry_when(busy, schedule.full_jitter().seed(7))
        .on_retry(|error, wait| hooked.set(Some((error.retry_after(), wait))))
        .observe("call", move |_: &str, event: &Event<'_>| {
            if let Event::RetryScheduled { wait, .. } = event {
                sender.send(*wait).unwrap();
            }
        })
        .await
        .unwrap_err();

    let real = script.starts()[1];
    assert!(real > DEMAND);
    assert_eq!(hooked.get(), Some((Some(DEMAND), real)));
    assert_eq!((events.try_recv(), previous.get()), (Ok(real), real));
    assert_eq!(error.retry_after(), Some(DEMAND));
}

#[tokio::test(start_paused = true)]
async fn a_demand_below_the_schedules_wait_changes_nothing() {
    for (seed, demand) in (0..20).zip([ZERO, ms(9_999)].into_iter().cycle()) {
        let schedule = fixed(ms(12_000)).jitter(0.5).min_delay(DEMAND).seed(seed);
        let script = fails_once();
        let chain = defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(demand), schedule);
        chain.await.unwrap();
        assert_eq!(Some(script.starts()[1]), schedule.preview().next());
    }
}

#[tokio::test(start_paused = true)]
async fn a_demand_equal_to_the_schedules_floor_is_spread() {
    let schedule = exponential(ms(100)).full_jitter().min_delay(DEMAND);
    let waits = waits_of(async |it| defer(|| it.call()).retry_when(busy, schedule).await).await;
    assert_fill(&waits, 10_000..=15_000);
}

#[tokio::test(start_paused = true)]
async fn an_explanation_holds_for_calls_that_are_told_to_wait() {
    let schedule = fixed(ms(1000)).full_jitter().min_delay(ms(900)).retries(5);
    let total = ms(10_000);
    for policy in [Policy::new(total).attempt_timeout(ms(1)).schedule(schedule), Policy::new(total)]
    {
        // The bounds leave out waits for the budget, which these 200 callers would spend.
        let policy = policy.no_budget();
        let explanation = policy.explain();
        let below_every_wait = *explanation.waits()[0].start() - ms(1);
        let caller = async |demand| {
            let script = down();
            let call = policy.apply(defer(|| script.call()), |_| Verdict::RetryAfter(demand));
            (call.await.unwrap_err(), script.starts())
        };
        for (error, starts) in join_all([below_every_wait; 200].map(&caller)).await {
            assert!(Some(error.elapsed()) <= explanation.worst_case());
            assert!(Some(error.attempts()) <= explanation.most_attempts());
            for (pair, range) in starts.windows(2).zip(explanation.waits()) {
                assert!(range.contains(&(pair[1] - pair[0])));
            }
        }
        // A longer demand leaves the total and the count of attempts as bounds.
        for (error, _) in join_all([ms(3000); 200].map(&caller)).await {
            assert_eq!(error.kind(), Failed);
            assert!(error.elapsed() < total);
            assert!(Some(error.attempts()) <= explanation.most_attempts());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn decorrelated_waits_spread_a_demand_too() {
    let schedule = decorrelated(ms(100), ms(5000));
    let waits = waits_of(async |script| defer(|| script.call()).retry_when(busy, schedule).await);
    assert_fill(&waits.await, 10_000..=15_000);
}
