use crate::support::*;

async fn ending(feed: impl Stream<Item = Result<u8, Error<u16>>>) -> (Vec<u128>, String) {
    let (items, end) = drain(feed).await;
    (items, end.map_or_else(|error| error.to_string(), |()| "end".into()))
}

#[tokio::test(start_paused = true)]
async fn timeout_first_replaces_the_item_limit_whether_it_is_longer_or_shorter() {
    let script = Script::new().item_after(ms(50), 1).item_after(ms(50), 2).end_after(ZERO);
    let feed = |each, first| script.stream().timeout_each(ms(each)).timeout_first(ms(first));
    assert_eq!(
        ending(feed(20, 100)).await,
        (vec![50], "attempt deadline of 20ms passed after 1 attempt".into())
    );
    assert_eq!(
        ending(feed(100, 20)).await,
        (vec![], "first-item deadline of 20ms passed after 1 attempt".into())
    );
    assert_eq!(ending(feed(50, 50)).await, (vec![50, 100], "end".into()));
    assert_eq!(ending(script.stream().timeout_each(ms(20)).timeout_first(None)).await.0, [50]);
}

#[tokio::test(start_paused = true)]
async fn alone_it_limits_only_the_first_item_of_each_connection() {
    let script =
        Script::new().item_after(ms(10), 1).item_after(HOUR, 2).fail_after(ZERO, 503).hang();
    let feed =
        defer_stream(|| script.stream()).timeout_first(ms(20)).retry_when(is(503), immediate());
    let (items, end) = drain(feed).await;
    assert_eq!((items.len(), summary(end)), (2, (AttemptTimeout, 2, 3_600_030, Some(503))));
    assert_eq!(
        summary(drain(script.stream().timeout_first(ZERO)).await.1),
        (AttemptTimeout, 0, 0, None)
    );
}

#[tokio::test(start_paused = true)]
async fn timeout_connect_limits_connecting_and_nothing_else() {
    let script = Script::new()
        .connect_after(ms(11))
        .hang()
        .connect_after(ms(10))
        .item_after(HOUR, 1)
        .end_after(HOUR);
    let feed = || defer_connect(|| script.connect()).timeout_connect(ms(10));
    assert_eq!(
        ending(feed()).await,
        (vec![], "connect deadline of 10ms passed after 1 attempt".into())
    );
    assert_eq!(ending(feed()).await, (vec![3_600_010], "end".into()));
}

#[tokio::test(start_paused = true)]
async fn all_three_limits_start_again_for_each_connection() {
    let script =
        Script::new().hang().connect_after(ms(5)).hang().item_after(ms(90), 1).hang().hang();
    let feed = defer_connect(|| script.connect()).timeout_connect(ms(10)).timeout_each(ms(30));
    let (_, end) =
        drain(feed.timeout_first(ms(100)).retry_when(always, immediate().retries(3))).await;
    assert_eq!((starts(&script), summary(end).2), (vec![0, 10, 110, 230], 240));
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_the_first_poll_meets_is_kept_under_an_outer_item_limit() {
    let script = Script::new().fail_after(ZERO, 429).item_after(ZERO, 1).end_after(ZERO);
    let inner =
        defer_stream(|| script.stream()).retry_when(|_| Verdict::RetryAfter(HOUR), immediate());
    let feed = inner.as_attempt().timeout_each(ms(5000)).retry_when(always, fixed(ms(10)));
    assert_eq!(
        (drain(feed).await, starts(&script)),
        ((vec![3_600_000], Ok(())), vec![0, 3_600_000])
    );
}

#[tokio::test(start_paused = true)]
async fn timeout_first_does_not_replace_an_item_limit_above_as_attempt() {
    let inner = Script::new().item_after(ms(50), 1).stream().timeout_each(ms(20));
    assert_eq!(
        ending(inner.as_attempt().timeout_first(ms(100))).await,
        (vec![], "attempt deadline of 20ms passed after 1 attempt".into())
    );
}

#[tokio::test(start_paused = true)]
async fn timeout_first_takes_a_type_that_is_a_future_too_as_a_stream() {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    struct Both;

    impl Future for Both {
        type Output = ();

        fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
            Poll::Ready(())
        }
    }

    impl futures::Stream for Both {
        type Item = u8;

        fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<u8>> {
            Poll::Ready(Some(7))
        }
    }

    assert_eq!(Both.timeout_first(ms(1)).take(2).collect::<Vec<_>>().await, [Ok(7), Ok(7)]);
}
