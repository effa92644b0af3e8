//! Who wins when two things fall due together, or both have by the time of a late poll.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_attempt_that_finishes_at_its_deadlines_wins() {
    let succeeds = Script::new().succeed_after(ms(100), 7);
    assert_eq!(succeeds.call().timeout_each(ms(100)).timeout_total(ms(100)).await, Ok(7));
    let fails = Script::new().fail_after(ms(100), 404);
    let chain = defer(|| fails.call())
        .timeout_each(ms(100))
        .retry_when(is(503), immediate())
        .timeout_total(ms(100));
    assert_eq!(summary(chain.await), (Failed, 1, 100, Some(404)));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_found_finished_wins_however_late_the_poll() {
    let script = Script::new().succeed_after(ms(900), 7);
    let mut chain = pin!(script.call().timeout_each(ms(100)).timeout_total(ms(200)));
    assert!(poll!(&mut chain).is_pending());
    sleep(HOUR).await;
    assert_eq!(chain.await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_retryable_failure_at_the_total_starts_nothing_and_calls_no_hook() {
    let script = Script::new().fail_after(ms(100), 503);
    let chain = defer(|| script.call())
        .retry_when(always, immediate())
        .on_retry(|_, _| panic!("no wait is coming"));
    assert_eq!(summary(chain.timeout_total(ms(100)).await), (TotalTimeout, 1, 100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_total_beats_the_attempts_limit_and_the_end_of_a_wait() {
    assert_eq!(
        summary(pending::<()>().timeout_each(ms(100)).timeout_total(ms(100)).await),
        (TotalTimeout, 1, 100, None)
    );
    let script = down();
    let chain = defer(|| script.call()).retry_when(always, fixed(ms(50))).timeout_total(ms(100));
    assert_eq!(summary(chain.await), (TotalTimeout, 2, 100, Some(503)));
}

#[tokio::test(start_paused = true)]
async fn the_total_wins_also_when_both_are_long_past() {
    for (script, last_failure) in [(Script::new().hang(), None), (down(), Some(503))] {
        let retrying =
            defer(|| script.call()).timeout_each(ms(100)).retry_when(is(503), fixed(ms(50)));
        let mut chain = pin!(retrying.timeout_total(ms(200)));
        assert!(poll!(&mut chain).is_pending());
        sleep(ms(5000)).await;
        assert_eq!(summary(chain.now_or_never().unwrap()), (TotalTimeout, 1, 5000, last_failure));
    }
}

#[tokio::test(start_paused = true)]
async fn the_poll_that_finds_a_deadline_passed_polls_the_operation_once() {
    let polls = Cell::new(0);
    let counting = std::future::poll_fn(|_| {
        polls.set(polls.get() + 1);
        std::task::Poll::<()>::Pending
    });
    assert!(counting.timeout_each(ms(100)).timeout_total(ms(100)).await.is_err());
    assert_eq!(polls.get(), 2);
}

#[tokio::test(start_paused = true)]
async fn past_its_total_a_stream_yields_only_the_item_that_it_was_waiting_for() {
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let mut items = pin!(receiver.timeout_total(ms(100)));
    assert!(poll!(items.next()).is_pending());
    sleep(ms(500)).await;
    (1..=3).for_each(|item| sender.unbounded_send(item).unwrap());
    assert_eq!(items.next().await, Some(Ok(1)));
    assert_eq!(summary(items.next().await.unwrap()), (TotalTimeout, 1, 500, None));
}

#[tokio::test(start_paused = true)]
async fn past_its_total_a_stream_that_was_not_waiting_takes_no_item_from_its_source() {
    let mut source = stream::iter(1..);
    Verifier::stream(source.by_ref().timeout_total(ms(100)))
        .expect_ok(1)
        .stall(ms(99))
        .expect_ok(2)
        .stall(ms(1))
        .expect_err(TotalTimeout)
        .expect_end()
        .verify()
        .await;
    assert_eq!(source.next().await, Some(3));
}

#[tokio::test(start_paused = true)]
async fn an_item_at_its_limit_wins() {
    let script = Script::new().item_after(ms(100), 1).item_after(ms(100), 2).end_after(ms(100));
    assert_eq!(
        drain(script.stream().timeout_each(ms(100)).timeout_total(ms(300))).await,
        (vec![100, 200], Ok(()))
    );
}

/// Holds the thread from `at` for `time`, just ahead of a chain whose timer is also due at `at`.
async fn beside_a_blocking_sibling<F: Future>(at: u64, time: u64, chain: F) -> F::Output {
    futures::join!(sleep(ms(at)).map(|()| block(ms(time))), chain).1
}

#[tokio::test(start_paused = true)]
async fn an_earlier_timer_does_not_let_a_deadline_beat_an_answer_that_came_in_time() {
    let hedged = defer(|| sleep(ms(300))).hedge(ms(100), 1).timeout_total(ms(500));
    assert_eq!(beside_a_blocking_sibling(100, 600, hedged).await, Ok(()));

    // The timer is still armed for the first item's limit, at 300 ms.
    let script = Script::new().item_after(ms(200), 1).item_after(ms(200), 2).end_after(ZERO);
    let items = drain(script.stream().timeout_each(ms(300)));
    assert_eq!(beside_a_blocking_sibling(300, 600, items).await, (vec![200, 900], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn with_no_answer_the_total_still_wins_after_a_blocking_sibling() {
    let chain = defer(pending::<()>)
        .timeout_each(ms(100))
        .retry_when(always, immediate())
        .timeout_total(ms(500));
    assert_eq!(
        summary(beside_a_blocking_sibling(100, 600, chain).await),
        (TotalTimeout, 1, 700, None)
    );
}
