use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_inner_total_is_an_attempt_timeout_and_runs_afresh_each_time() {
    let script = down();
    let burst = || {
        defer(|| script.call())
            .retry_when(always, fixed(ms(40)))
            .timeout_total(ms(100))
            .as_attempt()
    };
    let chain =
        burst().retry_when(|error| error.kind() == AttemptTimeout, fixed(ms(1000)).retries(1));
    assert_eq!(summary(chain.await), (AttemptTimeout, 6, 1200, Some(503)));
    assert_eq!(starts(&script), [0, 40, 80, 1100, 1140, 1180]);

    let error = burst().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "attempt deadline of 100ms passed after 3 attempts; last failure: 503"
    );
    assert_eq!(error.stop_reason(), None);
}

#[tokio::test(start_paused = true)]
async fn an_outer_attempt_timeout_cuts_an_inner_tier_which_then_starts_afresh() {
    let script = down();
    let inner = defer(|| script.call())
        .timeout_each(HOUR)
        .retry_when(always, linear(ms(50)))
        .timeout_total(ms(200));
    let chain =
        inner.as_attempt().timeout_each(ms(150)).retry_when(always, fixed(ms(10)).retries(1));
    assert_eq!(summary(chain.await), (AttemptTimeout, 4, 310, Some(503)));
    assert_eq!(starts(&script), [0, 50, 160, 210]);
}

#[tokio::test(start_paused = true)]
async fn a_cut_tier_forgets_its_own_attempt_timeout() {
    let inner = defer(pending::<()>).timeout_each(ms(150)).timeout_total(ms(100)).as_attempt();
    assert_eq!(
        summary(inner.retry_when(always, immediate().retries(1)).await),
        (AttemptTimeout, 2, 200, None)
    );
}

#[tokio::test(start_paused = true)]
async fn the_outer_total_beats_an_inner_one() {
    let chain = pending::<()>().timeout_total(ms(100)).as_attempt().timeout_total(ms(100));
    assert_eq!(summary(chain.await), (TotalTimeout, 1, 100, None));
}

#[tokio::test(start_paused = true)]
async fn a_streams_outer_limit_counts_inner_waits_and_lets_nothing_start_at_it() {
    let script = down();
    let chain = defer_stream(|| script.stream())
        .retry_when(always, fixed(ms(50)))
        .as_attempt()
        .timeout_each(ms(100));
    assert_eq!(summary(drain(chain).await.1), (AttemptTimeout, 2, 100, Some(503)));
}
