//! One budget across chains, tiers, arms and hedges.

use futures::StreamExt;
use futures::future::join_all;
use persevere::ErrorKind::{Failed, TotalTimeout};
use persevere::prelude::*;
use persevere::schedule::{fixed, immediate};
use persevere::{RetryBudget, StopReason};
use tokio::time::advance;

use super::*;
use crate::support::*;

/// What it has left is the number of calls less the number of retries.
fn a_retry_a_call() -> RetryBudget {
    RetryBudget::builder().percent(100).floor_per_second(0).build()
}

async fn call_with(budget: &RetryBudget, service: &Service) -> Result<(), Error<u16>> {
    defer(|| service.call()).retry_when(|_| true, immediate().retries(3)).budget(budget).await
}

#[tokio::test(start_paused = true)]
async fn two_tiers_sharing_three_retries_make_four_calls() {
    let (budget, service) = (budget_of(3), Service::new([DOWN]));
    let error = defer(|| service.call())
        .retry_when(|_| true, immediate().retries(2))
        .budget(&budget)
        .retry_when(|_| true, immediate().retries(3))
        .budget(&budget)
        .await
        .unwrap_err();
    assert_eq!(
        (service.starts().len(), error.attempts(), error.stop_reason()),
        (4, 4, Some(StopReason::BudgetSpent))
    );
    assert_eq!(error.into_failure(), Ok(503));
}

#[tokio::test(start_paused = true)]
async fn successes_refill_a_spent_budget() {
    let budget = RetryBudget::default();
    while budget.try_retry() {}
    assert_eq!(ending(call_with(&budget, &Service::new([DOWN, OK])).await), (Failed, 1, ms(0)));
    for _ in 0..100 {
        call_with(&budget, &Service::new([OK])).await.unwrap();
    }
    call_with(&budget, &Service::new([DOWN, OK])).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn virtual_time_refills_a_spent_budget() {
    let budget = RetryBudget::default();
    while budget.try_retry() {}
    for (wait, attempts) in [(9999, 1), (1, 4)] {
        advance(ms(wait)).await;
        assert_eq!(ending(call_with(&budget, &Service::new([DOWN])).await).1, attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn spawned_chains_together_retry_no_more_than_the_budget() {
    let (budget, service) = (RetryBudget::default(), Service::new([(10, Err(503))]));
    let tasks = vec![(budget, service.clone()); 1000].into_iter();
    join_all(
        tasks.map(|(budget, service)| {
            tokio::spawn(async move { call_with(&budget, &service).await })
        }),
    )
    .await;
    assert_eq!(service.starts().len(), 1000 + 200 + 100);
}

#[tokio::test(start_paused = true)]
async fn a_call_earns_once_however_many_tiers_and_hedges_share_the_budget() {
    let (budget, service) = (a_retry_a_call(), Service::new([DOWN]));
    let result = defer(|| service.call())
        .hedge(ms(100), 1)
        .budget(&budget)
        .retry_when(|_| true, immediate().retries(5))
        .budget(&budget)
        .retry_when(|_| true, immediate().retries(5))
        .budget(&budget)
        .await;
    assert_eq!((ending(result), budget.remaining()), ((Failed, 2, ms(0)), 0));
}

#[tokio::test(start_paused = true)]
async fn tiers_with_different_budgets_keep_their_own_accounts() {
    let (inner, outer, service) = (a_retry_a_call(), budget_of(2), Service::new([DOWN]));
    let retried = defer(|| service.call()).retry_when(|_| true, immediate()).budget(&inner);
    let result = retried.retry_when(|_| true, immediate()).budget(&outer).await;
    // The call earns one inner retry, and the outer tier's two retries earn none.
    assert_eq!(ending(result), (Failed, 1 + 1 + 2, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_is_a_call() {
    let (budget, service) = (a_retry_a_call(), Service::new([OK]));
    let rounds = defer(|| service.call())
        .retry_when(|_| true, immediate())
        .budget(&budget)
        .repeat(fixed(ms(10)));
    assert_eq!((rounds.take(7).count().await, budget.remaining()), (7, 7));
}

#[tokio::test(start_paused = true)]
async fn a_budget_governs_every_arm() {
    let (budget, service) = (budget_of(3), Service::new([DOWN, NOT_FOUND, DOWN, NOT_FOUND]));
    let result = defer(|| service.call())
        .retry_when(|error| error.failed_with(|status| *status == 503), immediate())
        .budget(&budget)
        .or_when(|_| true, immediate().retries(50))
        .await;
    assert_eq!(ending(result), (Failed, 4, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn only_a_retry_that_can_happen_is_paid_for() {
    let (budget, service) = (budget_of(3), Service::new([DOWN]));
    let call = || defer(|| service.call());
    let errors = [
        call().retry_when(|_| false, immediate()).budget(&budget).await,
        call().retry_when(|_| true, immediate().retries(0)).budget(&budget).await,
        call().retry_when(|_| true, fixed(ms(500))).budget(&budget).timeout_total(ms(100)).await,
    ];
    let reasons = [StopReason::NotRetryable, StopReason::ScheduleSpent, StopReason::NoTimeLeft];
    assert_eq!(
        (errors.map(|error| error.unwrap_err().stop_reason()), budget.remaining()),
        (reasons.map(Some), 3)
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_draw_on_the_budget_and_a_refused_one_ends_nothing() {
    let (budget, service) = (budget_of(2), Service::new([(700, Ok(())), HANG]));
    defer(|| service.call()).hedge(ms(100), 5).budget(&budget).await.unwrap();
    assert_eq!((service.starts(), budget.remaining()), (vec![0, 100, 200], 0));
}

#[tokio::test(start_paused = true)]
async fn hedges_and_retries_spend_one_allowance() {
    let (budget, service) = (budget_of(3), Service::new([(150, Err(503)), DOWN, HANG]));
    let hedged = defer(|| service.call()).hedge(ms(100), 2).budget(&budget);
    let result =
        hedged.retry_when(|_| true, immediate()).budget(&budget).timeout_total(ms(900)).await;
    assert_eq!(
        (ending(result), service.starts()),
        ((TotalTimeout, 4, ms(900)), vec![0, 100, 150, 250])
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_a_rejection_is_paid_for() {
    let (budget, breaker, service) =
        (budget_of(3), touchy().open_for(ms(100)).build(), Service::new([OK]));
    fail(&breaker, 1);
    let guarded = defer(|| service.call()).circuit_breaker(&breaker);
    guarded.retry_when(Error::is_rejected, immediate()).budget(&budget).await.unwrap();
    assert_eq!((service.starts(), budget.remaining()), (vec![100], 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_rejected_again_and_again_earns_once() {
    let (breaker, service) = (touchy().build(), Service::new([OK]));
    fail(&breaker, 1);
    let budget = persevere::RetryBudget::builder().percent(100).floor_per_second(0).build();
    let inner = defer(|| service.call()).circuit_breaker(&breaker);
    let inner = inner.retry_when(|_| false, immediate()).budget(&budget);
    let rejections = std::cell::Cell::new(0);
    let counted = |_: &str, event: &persevere::observe::Event| {
        let is_rejection = matches!(event, persevere::observe::Event::Rejected { .. });
        rejections.update(|count| count + u32::from(is_rejection));
    };
    tokio::time::advance(secs(60)).await;
    let _probe = breaker.try_acquire().unwrap();
    inner.retry_when(|_| true, immediate().retries(50)).observe("", counted).await.unwrap_err();
    assert_eq!((rejections.get(), budget.remaining()), (51, 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_and_a_hedge_below_it_count_the_call_once() {
    let (budget, service) = (a_retry_a_call(), Service::new([OK]));
    let retry = defer(|| service.call()).retry_when(|_| true, immediate()).budget(&budget);
    retry.hedge(ms(100), 1).budget(&budget).await.unwrap();
    assert_eq!(budget.remaining(), 1);
}
