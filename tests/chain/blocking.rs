//! User code can block, so the clock is read again after it.

use std::task::Poll;

use persevere::{Policy, observe::Event};

use crate::support::*;

/// Blocks for a second, and gives its argument back.
fn slowly<T>(value: T) -> T {
    block(ms(1000));
    value
}

const ONE_ATTEMPT_THEN_THE_TOTAL: (ErrorKind, u32, u128, Option<u16>) =
    (TotalTimeout, 1, 1000, Some(503));

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_after_user_code_has_blocked_past_the_total() {
    let script = down();
    let call = || defer(|| script.call());
    let total = ms(500);

    let results = [
        defer(|| slowly(script.call())).retry_when(always, immediate()).timeout_total(total).await,
        defer(|| script.call().map(slowly))
            .retry_when(always, immediate())
            .timeout_total(total)
            .await,
        call().map_failure(slowly).retry_when(always, immediate()).timeout_total(total).await,
        call().retry_when(|_| slowly(true), immediate()).timeout_total(total).await,
        call().retry_when(always, from_fn(|_| slowly(Some(ZERO)))).timeout_total(total).await,
        call()
            .retry_when(always, &Box::new(std::sync::Arc::new(from_fn(|_| slowly(Some(ZERO))))))
            .timeout_total(total)
            .await,
        call()
            .retry_when(always, immediate())
            .on_retry(|_, _| slowly(()))
            .timeout_total(total)
            .await,
        call().fallback(|_| slowly(true), |_| ready(Ok(7))).timeout_total(total).await,
        defer(|| ready(Ok(7)))
            .check(|_| slowly(Err(503)))
            .retry_when(always, immediate())
            .timeout_total(total)
            .await,
        call()
            .retry_when(always, immediate())
            .observe("", |_: &str, event: &Event| {
                if let Event::RetryScheduled { .. } = event {
                    slowly(());
                }
            })
            .timeout_total(total)
            .await,
    ];
    for (row, result) in results.into_iter().enumerate() {
        assert_eq!(summary(result), ONE_ATTEMPT_THEN_THE_TOTAL, "row {row}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_starts_no_attempt_after_its_schedule_has_blocked_past_the_total() {
    let (script, policy) = (down(), Policy::new(ms(500)).schedule(from_fn(|_| slowly(Some(ZERO)))));
    assert_eq!(summary(policy.run(|| script.call()).await), (Failed, 1, 1000, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn a_blocking_destructor_counts_too() {
    struct SlowToDrop;

    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            slowly(());
        }
    }

    let hangs = || async {
        let _held = SlowToDrop;
        pending::<()>().await;
    };
    let chain =
        defer(hangs).timeout_each(ms(100)).retry_when(always, immediate()).timeout_total(ms(500));
    assert_eq!(summary(chain.await), (TotalTimeout, 1, 1100, None));
}

#[tokio::test(start_paused = true)]
async fn a_blocking_cancel_signal_counts_too() {
    let signal = std::future::poll_fn(|_| slowly(Poll::<()>::Pending));
    let chain = defer(|| ready(7)).cancel_on(signal).timeout_total(ms(500));
    assert_eq!(summary(chain.await), (TotalTimeout, 0, 1000, None));
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_whole_after_a_blocking_filter_and_hook() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(|_| slowly(true), fixed(ms(50)).retries(1));
    assert!(chain.on_retry(|_, _| slowly(())).await.is_err());
    assert_eq!(starts(&script), [0, 2050]);
}

#[tokio::test(start_paused = true)]
async fn within_counts_the_time_that_a_filter_blocked() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(|_| slowly(true), fixed(ms(50)).within(ms(500)));
    assert_eq!(summary(chain.await), (Failed, 1, 1000, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_next_attempt_gets_its_whole_limit_after_a_blocking_one() {
    let script = Script::new().fail_after(ZERO, 503).hang();
    let chain =
        defer(|| script.call().map(slowly)).timeout_each(ms(100)).retry_when(is(503), immediate());
    assert_eq!(summary(chain.await), (AttemptTimeout, 2, 1100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_blocks_past_its_limit_and_then_hangs_is_cut_at_once() {
    let chain = async { slowly(pending::<()>()).await }.timeout_each(ms(100));
    assert_eq!(summary(chain.await), (AttemptTimeout, 1, 1000, None));
}

#[tokio::test(start_paused = true)]
async fn a_blocking_source_gives_the_same_result_with_and_without_a_total() {
    for total in [None, Some(HOUR)] {
        let source = stream::once(async {
            block(ms(60));
            sleep(ms(10)).await;
        });
        assert_eq!(
            drain(source.timeout_each(ms(50)).timeout_total(total)).await,
            (vec![70], Ok(()))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_no_longer_fits_after_a_blocking_hook_is_given_up() {
    let script = down();
    let early = defer(|| script.call())
        .retry_when(always, fixed(ms(800)))
        .give_up_early()
        .on_retry(|_, _| slowly(()));
    assert_eq!(summary(early.timeout_total(ms(1500)).await), (Failed, 1, 1000, Some(503)));
    let demanded = defer(|| script.call())
        .retry_when(|_| Verdict::RetryAfter(ms(800)), immediate())
        .on_retry(|_, _| slowly(()));
    assert_eq!(summary(demanded.timeout_total(ms(1500)).await), (Failed, 1, 1000, Some(503)));
}
