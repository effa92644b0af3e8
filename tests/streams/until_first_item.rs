use persevere::{Endpoint, Endpoints, Policy};

use crate::{support::*, transform::timed};

/// Fails, hangs, gives an item and fails, and would then give it again.
fn model() -> Script {
    down().hang().item_after(ms(1), 7).fail_after(ms(1), 500).item_after(ms(1), 7).end_after(ZERO)
}

#[tokio::test(start_paused = true)]
async fn failures_and_timeouts_are_retried_before_the_first_item_and_not_after() {
    let script = model();
    let feed = defer_stream(|| script.stream()).timeout_each(ms(10));
    let feed =
        feed.retry_when(is(503), immediate()).until_first_item().or_when(always, immediate());
    let (times, end) = drain(feed.reset_on_item()).await;
    assert_eq!(end.as_ref().unwrap_err().stop_reason(), Some(NotRetryable));
    assert_eq!((times, summary(end)), (vec![11], (Failed, 3, 12, Some(500))));

    let script = Script::new().item_after(ms(1), 7).hang();
    let feed = defer_stream(|| script.stream()).timeout_each(HOUR);
    let (_, end) = drain(feed.retry_when(always, immediate()).until_first_item()).await;
    assert_eq!(summary(end), (AttemptTimeout, 1, 3_600_001, None));
}

#[tokio::test(start_paused = true)]
async fn so_it_is_under_a_policy_also_in_a_task_with_a_slow_consumer() {
    let task = tokio::spawn(async {
        let (script, policy) = (model(), Policy::new(HOUR).idle_timeout(ms(10)));
        let feed = policy.apply(defer_stream(|| script.stream()), always).until_first_item();
        let (times, end) = drain(feed.key("a").then(|item| sleep(HOUR).map(|()| item))).await;
        let error = end.unwrap_err();
        (times.len(), error.into_failure(), script.starts().len())
    });
    assert_eq!(task.await.unwrap(), (1, Ok(500), 3));
}

#[tokio::test(start_paused = true)]
async fn only_an_item_that_reaches_the_retry_counts() {
    let script = model();
    let feed = defer_stream(|| script.stream()).timeout_each(ms(10)).filter_value(|_| false);
    let feed = feed.retry_when(always, immediate()).until_first_item().heartbeat(ms(8), || 0);
    assert_eq!(timed(feed).await, [(8, Ok(0))]);
    assert_eq!(script.starts().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_may_be_retried_again() {
    let script = down().succeed_after(ms(1), 1).fail_after(ZERO, 503).succeed_after(ms(1), 2);
    let feed = defer_stream(|| script.stream()).retry_when(always, immediate()).until_first_item();
    assert_eq!(timed(feed.repeat(immediate().retries(1))).await, [(1, Ok(1)), (2, Ok(2))]);
}

#[tokio::test(start_paused = true)]
async fn a_first_item_that_is_held_above_or_below_is_yielded_once_also_with_endpoints() {
    let script = model();
    let feed =
        defer_stream(|| script.stream()).timeout_each(ms(10)).retry_when(always, immediate());
    let expected = [(12, Ok(7)), (12, Err(Failed))];
    assert_eq!(timed(feed.until_first_item().debounce(HOUR)).await, expected);

    let script = model();
    let endpoints = Endpoints::new(["a", "b", "c", "d"].map(|name| Endpoint::new(name, ())));
    let policy = Policy::new(HOUR).failover(&endpoints);
    let feed = defer_stream(|| script.stream()).timeout_each(ms(10)).sample(HOUR).as_attempt();
    assert_eq!(timed(policy.apply(feed, always).until_first_item()).await, expected);
}
