use std::{
    pin::Pin,
    task::{Context, Poll},
};

use persevere::{Resubscribe, testing::ScriptStream};

use crate::support::*;

/// A request that can be sent again. It notices if it is copied after it has been polled.
struct Request<const STREAM: bool> {
    script: Script,
    running: Option<ScriptStream<u8, u16>>,
}

impl<const STREAM: bool> Request<STREAM> {
    fn new(script: &Script) -> Self {
        Self { script: script.clone(), running: None }
    }

    fn poll_running(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<u8, u16>>> {
        self.running.get_or_insert_with(|| self.script.stream()).poll_next_unpin(cx)
    }
}

impl<const STREAM: bool> Resubscribe for Request<STREAM> {
    fn resubscribe(&self) -> Self {
        assert!(self.running.is_none(), "the original has been polled");
        Self::new(&self.script)
    }
}

impl Future for Request<false> {
    type Output = Result<u8, u16>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_running(cx).map(Option::unwrap)
    }
}

impl Stream for Request<true> {
    type Item = Result<u8, u16>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_running(cx)
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_is_retried_without_defer() {
    let script = down().succeed_after(ms(10), 7);
    assert_eq!(Request::<false>::new(&script).retry_when(always, fixed(ms(5))).await, Ok(7));
    assert_eq!(
        Request::<false>::new(&script).infallible().retry_when(always, never()).await,
        Ok(Ok(7))
    );
    assert_eq!(starts(&script), [0, 5, 15]);
}

#[tokio::test(start_paused = true)]
async fn it_is_retried_under_an_attempt_timeout_and_in_tiers() {
    let script = Script::new().hang();
    let chain = Request::<false>::new(&script)
        .timeout_each(ms(100))
        .retry_when(always, immediate().retries(1));
    let task = tokio::spawn(chain.retry_when(always, fixed(ms(5)).retries(1)));
    assert_eq!(summary(task.await.unwrap()), (AttemptTimeout, 4, 405, None));
    assert_eq!(drops(&script), [100, 200, 305, 405]);
}

#[tokio::test(start_paused = true)]
async fn it_is_hedged_and_repeated() {
    let script = Script::new().hang().succeed_after(ms(5), 7);
    assert_eq!(Request::<false>::new(&script).timeout_each(HOUR).hedge(ms(10), 1).await, Ok(7));
    let rounds = Request::<false>::new(&script).timeout_each(HOUR).repeat(immediate().retries(1));
    assert_eq!(drain(rounds).await, (vec![5, 10], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_stream_reconnects_without_defer() {
    let script = Script::new().item_after(ms(10), 1).fail_after(ms(500), 503);
    let direct = Request::<true>::new(&script).retry_when(always, immediate().retries(1));
    assert_eq!(drain(direct).await.0, [10, 520]);
    let limited = Request::<true>::new(&script)
        .timeout_each(ms(100))
        .retry_when(always, immediate().retries(1));
    assert_eq!(drain(limited).await.0, [10, 120]);
}

#[tokio::test(start_paused = true)]
async fn it_is_repeated_with_a_summary_of_each_round() {
    let script = Script::new().succeed_after(ms(5), 7);
    let round = Request::<false>::new(&script).timeout_each(HOUR).with_summary();
    assert_eq!(drain(round.repeat(immediate().retries(1))).await, (vec![5, 10], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_subscribed_to_again_through_concurrent_calls() {
    let script = down().item_after(ZERO, 7).end_after(ZERO);
    let outputs = Request::<true>::new(&script).map_concurrent(2, ready);
    let (times, end) = drain(outputs.retry_when(always, fixed(ms(10)))).await;
    assert_eq!((times, end), (vec![10], Ok(())));
}
