use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_drops_a_running_attempt_in_the_same_poll() {
    let script = Script::new().hang();
    let mut chain = pin!(defer(|| script.call()).cancel_on(sleep(ms(100))));
    assert_eq!(summary(chain.as_mut().await), (Cancelled, 1, 100, None));
    assert_eq!(drops(&script), [100]);
}

#[tokio::test(start_paused = true)]
async fn it_cuts_a_wait_short_and_keeps_the_last_failure() {
    for (signal, total, kind) in [(100, 200, Cancelled), (200, 100, TotalTimeout)] {
        let script = down();
        let chain =
            defer(|| script.call()).retry_when(always, fixed(HOUR)).cancel_on(sleep(ms(signal)));
        assert_eq!(summary(chain.timeout_total(ms(total)).await), (kind, 1, 100, Some(503)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_has_already_come_runs_nothing() {
    let script = down();
    assert_eq!(
        summary(defer(|| script.call()).cancel_on(ready(())).await),
        (Cancelled, 0, 0, None)
    );
}

#[tokio::test(start_paused = true)]
async fn it_ends_a_stream_that_is_always_ready() {
    let (close, closed) = tokio::sync::oneshot::channel();
    Verifier::stream(defer_stream(|| stream::repeat(7)).cancel_on(closed))
        .expect_ok(7)
        .then(|| close.send(()).unwrap())
        .expect_err(Cancelled)
        .expect_end()
        .verify()
        .await;
}

#[tokio::test(start_paused = true)]
async fn the_cancellation_of_a_flattened_chain_is_not_retried() {
    let chain = defer(|| defer(pending::<()>).cancel_on(sleep(ms(10)))).flatten_errors();
    assert_eq!(
        summary(chain.retry_when(always, immediate().retries(2)).await),
        (Cancelled, 1, 10, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_starts_no_work_after_a_cancellation() {
    let chain = defer(pending::<()>).cancel_on(sleep(ms(10))).fallback(always, |_| ready(Ok(())));
    assert_eq!(summary(chain.await), (Cancelled, 1, 10, None));
}
