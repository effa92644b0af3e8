use persevere::ConnectionEvent;

use crate::support::*;

fn line(event: Result<ConnectionEvent<u8>, Error<u16>>) -> String {
    match event {
        Ok(ConnectionEvent::Connected { .. }) => "connected".into(),
        Ok(ConnectionEvent::Item(item)) => format!("item {item}"),
        Ok(ConnectionEvent::Lost { error: Some(error), wait, .. }) => {
            format!("{error}; wait {wait:?}")
        }
        Ok(ConnectionEvent::Lost { wait, .. }) => format!("closed; wait {wait:?}"),
        Ok(other) => panic!("{other:?}"),
        Err(error) => format!("error: {error}"),
    }
}

#[tokio::test(start_paused = true)]
async fn they_come_in_order_with_the_items_even_within_one_poll() {
    let script =
        down().item_after(ZERO, 1).fail_after(ZERO, 500).connect_after(ms(5)).end_after(ZERO);
    let script = script.connect_after(ZERO).fail_after(ZERO, 404);
    let feed = defer_connect(|| script.connect()).retry_when(|error| !is(404)(error), immediate());
    let feed =
        feed.repeat(fixed(ms(10))).fallback_stream(always, |_| stream::iter([Ok(9), Err(410)]));
    assert_eq!(
        feed.connection_events().map(line).collect::<Vec<_>>().await,
        [
            "failed after 1 attempt: 503; wait 0ns",
            "connected",
            "item 1",
            "failed after 2 attempts: 500; wait 0ns",
            "connected",
            "closed; wait 10ms",
            "connected",
            "failed after 1 attempt: 404; wait 0ns",
            "connected",
            "item 9",
            "error: failed after 4 attempts: 410",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_or_an_end_waits_for_the_events_before_it() {
    let events = |script: Script| {
        defer_stream(move || script.stream()).connection_events().map(line).collect::<Vec<_>>()
    };
    assert_eq!(events(down()).await, ["connected", "error: failed after 1 attempt: 503"]);
    assert_eq!(events(Script::new().end_after(ZERO)).await, ["connected"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_next_loses_no_event_and_no_item() {
    let script = Script::new().connect_after(ms(10)).item_after(ZERO, 1).fail_after(ms(10), 503);
    let feed = || {
        defer_connect(|| script.connect())
            .retry_when(always, fixed(ms(10)).retries(2))
            .connection_events()
            .map(line)
    };
    let (mut hurried, mut seen) = (pin!(feed()), Vec::new());
    loop {
        match tokio::time::timeout(ms(3), hurried.next()).await {
            Ok(Some(line)) => seen.push(line),
            Ok(None) => break,
            Err(_) => {}
        }
    }
    assert_eq!((seen.len(), seen), (9, feed().collect().await));
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_consumer_spends_on_an_event_trips_no_limit() {
    // Each step begins only when the one before has been polled to its end.
    async fn two_steps() {
        sleep(ms(5)).await;
        sleep(ms(5)).await;
    }
    let connect = || {
        two_steps()
            .map(|()| Ok(stream::once(two_steps()).map(|()| Ok(1)).chain(stream::iter([Err(503)]))))
    };
    let feed = defer_connect(connect).timeout_connect(ms(12)).timeout_each(ms(22));
    let feed = feed.retry_when(is(503), immediate().retries(1)).connection_events().map(line);
    let lines: Vec<_> = feed.then(|line| sleep(HOUR).map(|()| line)).collect().await;
    assert_eq!(lines[3..], ["connected", "item 1", "error: failed after 2 attempts: 503"]);
}

#[tokio::test(start_paused = true)]
async fn a_feed_with_everything_can_be_spawned_with_borrowed_arguments() {
    async fn connect(
        url: &str,
        from: usize,
    ) -> Result<impl Stream<Item = Result<usize, u16>>, u16> {
        Ok(stream::iter([Ok(from + url.len())]))
    }
    let task = tokio::spawn(async {
        let url = String::from("url");
        let breaker =
            persevere::breaker::CircuitBreaker::builder(persevere::breaker::Trip::consecutive(9))
                .build();
        let feed = resume_stream(0, |from| connect(&url, from), |from, item| *from = *item)
            .timeout_connect(HOUR)
            .timeout_each(HOUR)
            .timeout_first(HOUR)
            .fail_on_end(|| 410)
            .circuit_breaker(&breaker)
            .healthy_after(HOUR)
            .retry_when(always, immediate().retries(1))
            .fallback_stream(always, |_| stream::iter([url.len()]))
            .repeat(immediate().retries(0))
            .heartbeat(HOUR, || url.len())
            .connection_events();
        let reused = reuse_stream(connect(&url, 0).await.unwrap()).retry_when(always, immediate());
        (feed.count().await, reused.count().await)
    });
    assert_eq!(task.await.unwrap(), (8, 1));
}

#[tokio::test(start_paused = true)]
async fn a_total_below_keeps_the_last_failure_even_if_that_is_still_behind_an_event() {
    let script = down();
    let feed = |waits| {
        let feed = defer_stream(|| script.stream()).retry_when(always, waits);
        let feed = feed.connection_events().timeout_total(ms(50)).map(line);
        feed.then(|line| sleep(ms(50)).map(|()| line)).collect::<Vec<_>>()
    };
    for waits in [fixed(HOUR), never()] {
        assert_eq!(
            feed(waits).await,
            [
                "connected",
                "error: total deadline of 50ms passed after 1 attempt; last failure: 503"
            ]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_behind_an_event_comes_out_before_whatever_ends_the_stream() {
    async fn slowly(
        feed: impl Stream<Item = Result<ConnectionEvent<u8>, Error<u16>>>,
    ) -> Vec<String> {
        feed.map(line).then(|line| sleep(ms(2000)).map(|()| line)).collect().await
    }
    let cursor = Cell::new(0);
    let feed = || {
        let connect = |from| ready(Ok(stream::iter(from..).map(Ok)));
        resume_stream(0, connect, |_, item| cursor.set(item + 1)).connection_events()
    };
    let soon = || sleep(ms(1000));
    for lines in [
        slowly(feed().timeout_total(ms(1000))).await,
        slowly(feed().with_summary().timeout_total(ms(1000)).map(|it| it.map(|it| it.0))).await,
        slowly(feed().cancel_on(soon())).await,
        slowly(feed().stop_on(soon())).await,
    ] {
        assert_eq!((&lines[..2], lines.len()), (&["connected", "item 0"].map(String::from)[..], 3));
        assert!(lines[2].starts_with("error: "), "{lines:?}");
    }
    assert_eq!(cursor.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_cursor_stays_if_the_stream_is_dropped_with_an_item_behind_an_event() {
    let connect = |from: u8| ready(Ok::<_, u16>(stream::iter(from..)));
    let feed = resume_stream(0, connect, |_, _| panic!("nothing was delivered"));
    assert_eq!(feed.connection_events().take(1).map(line).collect::<Vec<_>>().await, ["connected"]);
}

#[tokio::test(start_paused = true)]
async fn a_loss_can_have_the_typed_error_whatever_observes_it() {
    async fn losses(
        feed: impl Stream<Item = Result<ConnectionEvent<u8, u16>, Error<u16>>>,
    ) -> Vec<(ErrorKind, Option<u16>)> {
        let lost = feed.filter_map(async |event| match event {
            Ok(ConnectionEvent::Lost { error, .. }) => error,
            _ => None,
        });
        lost.map(|error| (error.kind(), error.failure().copied())).collect().await
    }
    let feed = || {
        let script = down().fail_after(ms(1), 410).hang().end_after(ZERO);
        defer_stream(move || script.stream()).timeout_each(ms(5))
    };
    let expected = [(Failed, Some(503)), (Failed, Some(410)), (AttemptTimeout, None)];
    let ignore = |_: &str, _: &persevere::observe::Event| {};

    let retried = feed().retry_when(always, immediate()).observe("", ignore);
    let events = retried.connection_events().lost_as(Clone::clone).observe("", ignore);
    assert_eq!(losses(events).await, expected);
    let applied = persevere::Policy::new(HOUR).apply(feed(), always);
    assert_eq!(losses(applied.connection_events().lost_as(Clone::clone)).await, expected);
    let repeated = feed().repeat(immediate().retries(3)).continue_when(always);
    assert_eq!(losses(repeated.connection_events().lost_as(Clone::clone)).await, expected);
}
