use std::{error::Error as _, io};

use persevere::delivery::Deliveries;
use persevere::{Interrupted, StopReason};

use crate::support::*;

/// Fails once with `failure`, and is then cut by a total of 1.5 s.
async fn cut_after<E>(failure: E) -> Error<E> {
    let mut failure = Some(failure);
    let call = || {
        let failure = failure.take();
        async { if let Some(failure) = failure { Err::<(), E>(failure) } else { pending().await } }
    };
    defer(call).retry_when(always, immediate()).timeout_total(ms(1500)).await.unwrap_err()
}

async fn failed_with<E>(failure: E) -> Error<E> {
    ready(Err::<(), E>(failure)).timeout_each(HOUR).await.unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn each_kind_reads_as_one_line_with_the_last_failure() {
    assert_eq!(
        cut_after("HTTP 503").await.to_string(),
        "total deadline of 1.5s passed after 2 attempts; last failure: HTTP 503"
    );
    assert_eq!(failed_with("HTTP 404").await.to_string(), "failed after 1 attempt: HTTP 404");
    assert_eq!(
        pending::<()>().timeout_each(ms(20)).await.unwrap_err().to_string(),
        "attempt deadline of 20ms passed after 1 attempt"
    );
    assert_eq!(
        defer(|| ready(())).cancel_on(ready(())).await.unwrap_err().to_string(),
        "cancelled after 0 attempts"
    );
    assert_eq!(
        [NotRetryable, ScheduleSpent, BudgetSpent, NoTimeLeft].map(|reason| reason.to_string()),
        ["not retryable", "schedule spent", "budget spent", "no time left"]
    );
}

#[tokio::test(start_paused = true)]
async fn debug_shows_every_field() {
    assert_eq!(
        format!("{:?}", cut_after(503).await),
        "Error { kind: TotalTimeout, attempts: 2, elapsed: 1.5s, stop_reason: Some(NoTimeLeft), retry_after: None, last_failure: Some(503) }"
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_keeps_the_last_failure_but_is_not_that_failure() {
    let error = cut_after(io::Error::other("refused")).await;
    assert!(error.is_timeout() && !error.is_rejected() && !error.failed_with(|_| true));
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().to_string(), "refused");
    assert_eq!(error.into_failure().unwrap_err().kind(), TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn the_operations_own_timeout_is_not_the_chains() {
    let error = failed_with(io::Error::from(io::ErrorKind::TimedOut)).await;
    assert!(!error.is_timeout() && error.stop_reason().is_none());
    assert!(
        error.failed_with(|failure| failure.kind() == io::ErrorKind::TimedOut)
            && !error.failed_with(|_| false)
    );
}

#[tokio::test(start_paused = true)]
async fn an_errors_time_stands_still_and_counts_in_equality() {
    let after =
        |wait| sleep(wait).map(|()| Err::<(), _>(503)).timeout_each(HOUR).map(Result::unwrap_err);
    let (error, same, later) = (after(ms(10)).await, after(ms(10)).await, after(ms(20)).await);
    assert_eq!(error.elapsed(), ms(10));
    assert_eq!(error, same);
    assert_ne!(error, later);
}

#[tokio::test(start_paused = true)]
async fn into_inner_gives_an_anyhow_error_back_as_it_was() {
    let error = failed_with(anyhow::Error::new(std::fmt::Error).context("while printing"))
        .await
        .into_inner();
    assert!(error.downcast_ref::<std::fmt::Error>().is_some());

    let error = cut_after(anyhow::anyhow!("HTTP 503")).await.into_inner();
    let interrupted = error.downcast_ref::<Interrupted>().unwrap();
    assert_eq!(
        (interrupted.kind(), interrupted.attempts(), interrupted.elapsed()),
        (TotalTimeout, 2, ms(1500))
    );
    assert_eq!((interrupted.last_failure(), interrupted.retry_after()), (Some("HTTP 503"), None));
    assert_eq!(
        error.to_string(),
        "total deadline of 1.5s passed after 2 attempts; last failure: HTTP 503"
    );
}

#[tokio::test(start_paused = true)]
async fn into_inner_serves_boxed_errors_and_enums() {
    #[derive(Debug, thiserror::Error)]
    enum ApiError {
        #[error("HTTP {0}")]
        Status(u16),
        #[error(transparent)]
        Interrupted(#[from] Interrupted),
    }

    assert!(matches!(failed_with(ApiError::Status(404)).await.into_inner(), ApiError::Status(404)));
    let cut = cut_after(ApiError::Status(503)).await.into_inner();
    assert!(matches!(cut, ApiError::Interrupted(cut) if cut.last_failure() == Some("HTTP 503")));
    assert!(
        cut_after(Box::<dyn std::error::Error + Send + Sync>::from("x"))
            .await
            .into_inner()
            .is::<Interrupted>()
    );
}

#[tokio::test(start_paused = true)]
async fn as_an_io_error_only_a_timeout_is_timed_out() {
    assert_eq!(
        cut_after(io::Error::other("refused")).await.into_inner().kind(),
        io::ErrorKind::TimedOut
    );
    let cancelled =
        defer(pending::<io::Result<()>>).cancel_on(ready(())).await.unwrap_err().into_inner();
    assert_eq!(cancelled.kind(), io::ErrorKind::Other);
    assert_eq!(cancelled.downcast::<Interrupted>().unwrap().kind(), Cancelled);
}

#[tokio::test(start_paused = true)]
async fn interrupted_keeps_the_hint() {
    let chain = defer(pending::<anyhow::Result<()>>)
        .timeout_each(ms(1))
        .retry_when(|_| Verdict::RetryAfter(HOUR), never());
    let interrupted: Interrupted = chain.await.unwrap_err().into_inner().downcast().unwrap();
    assert_eq!((interrupted.kind(), interrupted.retry_after()), (AttemptTimeout, Some(HOUR)));
}

#[tokio::test(start_paused = true)]
async fn an_interruption_tells_what_its_error_told() {
    use persevere::breaker::{CircuitBreaker, Trip};

    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    let mut told = Vec::new();
    for _ in 0..2 {
        let silent = defer(std::future::pending::<std::io::Result<()>>);
        let error = silent.circuit_breaker(&breaker).timeout_total(ms(10)).await.unwrap_err();
        let cut = error.into_inner().downcast::<Interrupted>().unwrap();
        told.push((cut.is_timeout(), cut.is_rejected(), cut.stop_reason()));
    }
    assert_eq!(told, [(true, false, Some(StopReason::NoTimeLeft)), (false, true, None)]);
}

#[tokio::test(start_paused = true)]
async fn a_question_mark_gives_an_io_error_back_as_it_was_and_a_deadline_as_timed_out() {
    async fn read(limit: u64) -> io::Result<()> {
        Ok(async { Err::<(), _>(io::Error::from_raw_os_error(2)) }.timeout_total(ms(limit)).await?)
    }
    assert_eq!(read(1).await.unwrap_err().raw_os_error(), Some(2));
    assert_eq!(read(0).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn the_last_failure_of_a_timeout_can_be_mapped_and_taken_out() {
    let script = down();
    let chain = defer(|| script.call()).retry_when(always, fixed(ms(20))).timeout_total(ms(50));
    let error = chain.await.unwrap_err();
    assert_eq!(error.failure(), None);
    assert_eq!(error.clone().into_inner_with(|interrupted| interrupted.attempts() as u16), 3);

    let mapped = error.map_failure(|status| format!("HTTP {status}"));
    assert_eq!(
        mapped.to_string(),
        "total deadline of 50ms passed after 3 attempts; last failure: HTTP 503"
    );
    assert_eq!(mapped.into_last_failure().as_deref(), Some("HTTP 503"));

    let failed = defer(|| script.call()).await.unwrap_err();
    assert_eq!(failed.failure(), Some(&503));
    assert_eq!(failed.into_inner_with(|_| 0), 503);
}

#[tokio::test(start_paused = true)]
async fn an_error_without_a_failure_becomes_an_io_error() {
    let timeout = sleep(HOUR).timeout_each(ms(5)).await.unwrap_err().into_io_error();
    assert_eq!(timeout.kind(), std::io::ErrorKind::TimedOut);
    assert_eq!(timeout.downcast::<persevere::Interrupted>().unwrap().kind(), AttemptTimeout);
    let cancelled = sleep(HOUR).into_chain().cancel_on(ready(())).await.unwrap_err();
    assert_eq!(cancelled.into_io_error().kind(), std::io::ErrorKind::Other);
}

#[tokio::test(start_paused = true)]
async fn a_built_error_is_what_a_chain_would_give() {
    use persevere::testing::ErrorBuilder;

    let script = down();
    let chain = defer(|| script.call()).retry_when(always, fixed(ms(20))).timeout_total(ms(50));
    let built = ErrorBuilder::new(TotalTimeout).attempts(3).elapsed(ms(50)).last_failure(503);
    assert_eq!(chain.await, Err(built.build()));

    for kind in [Failed, AttemptTimeout, TotalTimeout, CircuitOpen, Cancelled, Refused] {
        let error = ErrorBuilder::new(kind).last_failure(503).retry_after(HOUR).build();
        assert_eq!((error.kind(), error.retry_after()), (kind, Some(HOUR)));
        assert_eq!(error.failure().is_some(), kind == Failed);
        assert_eq!(error.attempts() == 0, error.is_rejected());
    }
}

#[test]
#[should_panic(expected = "needs a `last_failure`")]
fn a_built_failure_needs_its_error() {
    let _ = persevere::testing::ErrorBuilder::<u16>::new(Failed).build();
}

#[tokio::test(start_paused = true)]
async fn a_refusal_can_be_read_from_the_operations_own_error_type() {
    let limiter = persevere::RateLimiter::builder(1, HOUR).max_wait(ZERO).build();
    limiter.try_acquire().unwrap();
    let error = defer(pending::<io::Result<()>>).rate_limit(&limiter).await.unwrap_err();
    let interrupted = error.into_inner().downcast::<Interrupted>().unwrap();
    let refusal = interrupted.refusal().unwrap();
    assert_eq!((refusal.guard(), refusal.retry_after()), ("rate limiter", Some(HOUR)));
}

#[test]
fn deliveries_count_the_attempts_that_are_not_ruled_out() {
    for (sent, ruled_out, may_have_run, may_repeat) in [
        (0, 0, false, false),
        (1, 0, true, false),
        (1, 1, false, false),
        (2, 0, true, true),
        (2, 1, true, false),
        (3, 1, true, true),
    ] {
        let mut deliveries = Deliveries::default();
        (0..sent).for_each(|_| deliveries.sent());
        (0..ruled_out).for_each(|_| deliveries.rule_out());
        let found = (deliveries.may_have_run(), deliveries.possible_repeat().is_some());
        assert_eq!(found, (may_have_run, may_repeat), "{sent} sent, {ruled_out} ruled out");
    }
}
