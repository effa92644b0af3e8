//! `map_failure`, `flatten_errors` and `check`.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn map_failure_changes_the_type_for_what_is_below() {
    let script = Script::new().fail_after(ms(10), 503).fail_after(ms(10), 404);
    let chain = defer(|| script.call()).map_failure(|status| status >= 500);
    let chain = chain.retry_when(|error| error.failed_with(|&transient| transient), immediate());
    assert_eq!(summary(chain.await), (Failed, 2, 20, Some(false)));
}

#[tokio::test(start_paused = true)]
async fn map_failure_also_maps_a_failure_that_a_deadline_finds_waiting() {
    let script = Script::new().item_after(ms(5), 1).fail_after(ZERO, 503);
    let chain = defer_stream(|| script.stream())
        .retry_when(always, fixed(HOUR))
        .map_failure(|status| status + 1);
    let (items, end) = drain(chain.timeout_total(ms(100))).await;
    assert_eq!((items, summary(end)), (vec![5], (TotalTimeout, 1, 100, Some(504))));
}

#[tokio::test(start_paused = true)]
async fn an_inner_chains_error_is_retried_not_passed_on_as_a_value() {
    let script = down();
    let chain =
        defer(|| script.call().timeout_each(ms(100))).retry_when(always, immediate().retries(2));
    let result: Result<u8, Error<Error<u16>>> = chain.await;
    assert_eq!(
        summary(Err::<(), _>(result.unwrap_err().into_failure().unwrap())),
        (Failed, 1, 0, Some(503))
    );
    assert_eq!(script.starts().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn flatten_takes_the_inner_kind_reason_and_hint() {
    let script = down();
    let timed_out =
        defer(|| defer(|| script.call()).retry_when(always, fixed(HOUR)).timeout_total(ms(100)));
    assert_eq!(summary(timed_out.flatten_errors().await), (TotalTimeout, 1, 100, Some(503)));

    let refused =
        defer(|| defer(|| script.call()).retry_when(|_| Verdict::RetryAfter(HOUR), never()));
    let error = refused.flatten_errors().await.unwrap_err();
    assert_eq!((error.stop_reason(), error.retry_after()), (Some(ScheduleSpent), Some(HOUR)));
    assert_eq!(error.into_failure(), Ok(503));
}

#[tokio::test(start_paused = true)]
async fn flatten_keeps_the_outer_kind_when_the_outer_chain_ends_it() {
    let script = down();
    let waiting = || defer(|| script.call().timeout_each(HOUR)).retry_when(always, fixed(HOUR));
    let expected = (TotalTimeout, 1, 100, Some(503));
    assert_eq!(summary(waiting().timeout_total(ms(100)).flatten_errors().await), expected);
    assert_eq!(summary(waiting().flatten_errors().timeout_total(ms(100)).await), expected);
}

#[tokio::test(start_paused = true)]
async fn flatten_serves_streams() {
    let script = Script::new().item_after(ms(10), 1).hang();
    let chain = defer_stream(|| script.stream().timeout_each(ms(100))).flatten_errors();
    let (items, end) = drain(chain.retry_when(Error::is_timeout, immediate().retries(1))).await;
    assert_eq!((items, summary(end)), (vec![10, 120], (AttemptTimeout, 2, 220, None)));
}

#[tokio::test(start_paused = true)]
async fn check_turns_an_unwanted_value_into_a_failure() {
    let script = Script::new().succeed_after(ms(10), 0).succeed_after(ms(10), 7).hang();
    let checked =
        || defer(|| script.call()).check(|&value| if value == 0 { Err(425) } else { Ok(()) });
    Verifier::future(checked().retry_when(is(425), fixed(ms(5))))
        .expect_ok(7)
        .expect_elapsed(ms(25))
        .verify()
        .await;
    assert_eq!(summary(checked().timeout_each(ms(10)).await), (AttemptTimeout, 1, 10, None));
    assert_eq!(script.drops().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unwanted_item_ends_its_connection() {
    let script = Script::new().item_after(ms(10), 1).item_after(ms(10), 0).hang();
    let chain =
        defer_stream(|| script.stream()).check(|&item| if item == 0 { Err(425) } else { Ok(()) });
    let (items, end) = drain(chain.retry_when(always, fixed(ms(100)).retries(1))).await;
    assert_eq!((items, summary(end)), (vec![10, 130], (Failed, 2, 140, Some(425))));
    assert_eq!(drops(&script), [20, 140]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_below_check_drops_the_attempt_and_keeps_the_failure_above() {
    let script = down().hang();
    let checked = defer(|| script.call()).retry_when(always, immediate()).check(|_| Ok(()));
    let mut chain = pin!(checked.timeout_total(ms(100)));
    assert_eq!(summary(chain.as_mut().await), (TotalTimeout, 2, 100, Some(503)));
    assert_eq!(drops(&script), [100]);
}

#[tokio::test(start_paused = true)]
async fn flattened_errors_count_the_attempts_of_the_inner_chains() {
    let script = down();
    let inner = || defer(|| script.call()).retry_when(always, immediate().retries(3));
    assert_eq!(summary(defer(inner).flatten_errors().await), (Failed, 4, 0, Some(503)));

    let twice = fixed(ms(100)).retries(2);
    let above = || defer(inner).flatten_errors().retry_when(always, twice);
    assert_eq!(summary(above().await).1, 12);
    assert_eq!(summary(above().timeout_total(ms(150)).await), (TotalTimeout, 8, 150, Some(503)));
    assert_eq!(summary(defer(inner).retry_when(always, twice).flatten_errors().await).1, 12);

    let never_starts = || script.call().timeout_total(ZERO);
    assert_eq!(summary(defer(never_starts).flatten_errors().await).1, 0);
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_counts_its_own_inner_attempts() {
    let script = Script::new().fail_after(ZERO, 503).fail_after(ZERO, 503).succeed_after(ZERO, 1);
    let script = script.fail_after(ZERO, 503);
    let inner = || defer(|| script.call()).retry_when(always, immediate().retries(1));
    let round = defer(inner).flatten_errors().retry_when(always, immediate().retries(1));
    assert_eq!(summary(drain(round.repeat(immediate())).await.1).1, 4);
}
