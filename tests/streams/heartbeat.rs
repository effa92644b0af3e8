use crate::support::*;

#[tokio::test(start_paused = true)]
async fn beats_fill_each_silence_and_the_idle_limit_keeps_running() {
    let script = Script::new().item_after(ms(25), 1).item_after(ms(10), 2).hang();
    let (began, feed) =
        (Instant::now(), script.stream().timeout_each(ms(30)).heartbeat(ms(10), || 0));
    let seen: Vec<_> = feed.map(|item| (began.elapsed().as_millis(), item.ok())).collect().await;
    assert_eq!(
        seen,
        [
            (10, Some(0)),
            (20, Some(0)),
            (25, Some(1)),
            (35, Some(2)),
            (45, Some(0)),
            (55, Some(0)),
            (65, None)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn beats_go_on_between_connections_and_reset_no_schedule() {
    let script = down();
    let feed = defer_stream(|| script.stream())
        .retry_when(always, fixed(ms(25)).retries(1))
        .reset_on_item();
    let (beats, end) = drain(feed.heartbeat(ms(10), || 0)).await;
    assert_eq!((beats, summary(end)), (vec![10, 20], (Failed, 2, 25, Some(503))));
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_gets_no_stale_beats_and_a_cancelled_next_moves_none() {
    let mut feed = pin!(Script::new().hang().stream().timeout_each(None).heartbeat(ms(10), || 0));
    feed.next().await;
    sleep(HOUR).await;
    let began = Instant::now();
    assert!(tokio::time::timeout(ms(6), feed.next()).await.is_err());
    assert_eq!((feed.next().await, began.elapsed()), (Some(Ok(0)), ms(10)));
}

#[tokio::test(start_paused = true)]
async fn no_silence_at_all_does_not_spin() {
    let feed = Script::new().hang().stream().timeout_total(ms(3)).heartbeat(ZERO, || 0);
    assert_eq!(drain(feed).await.0, [1, 2]);
}

/// Takes 2.5 s. Each step begins only when the one before has been polled to its end.
async fn five_steps() -> Result<u8, u16> {
    for _ in 0..5 {
        sleep(ms(500)).await;
    }
    Ok(1)
}

/// The first thing that is no beat, for a consumer that spends 10 s on each beat.
async fn after_slow_beats(
    feed: impl Stream<Item = Result<u8, Error<u16>>>,
) -> Result<u8, ErrorKind> {
    let mut feed = pin!(feed);
    loop {
        match feed.next().await.unwrap() {
            Ok(0) => sleep(ms(10_000)).await,
            other => return other.map_err(|error| error.kind()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_consumer_spends_on_a_beat_trips_no_limit_but_a_total() {
    let (limit, every) = (ms(5000), ms(1000));
    let source = || defer_stream(|| stream::once(five_steps()));
    let each = source().timeout_each(limit).heartbeat(every, || 0);
    assert_eq!(after_slow_beats(each).await, Ok(1));
    let first = source().timeout_first(limit).heartbeat(every, || 0);
    assert_eq!(after_slow_beats(first).await, Ok(1));
    let connect = defer_connect(|| five_steps().map(|item| Ok(stream::iter([item]))));
    assert_eq!(
        after_slow_beats(connect.timeout_connect(limit).heartbeat(every, || 0)).await,
        Ok(1)
    );
    let polls = defer(five_steps).timeout_each(limit).repeat(immediate());
    assert_eq!(after_slow_beats(polls.heartbeat(every, || 0)).await, Ok(1));
    let total = source().timeout_total(limit).heartbeat(every, || 0);
    assert_eq!(after_slow_beats(total).await, Err(TotalTimeout));
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_with_connection_events_on_either_side() {
    use persevere::ConnectionEvent::Item;
    let source = || defer_stream(|| stream::once(five_steps())).timeout_each(ms(5000));
    let as_beat = |event: Result<_, _>| event.map(|it| if let Item(item) = it { item } else { 0 });
    let below = source().heartbeat(ms(1000), || 0).connection_events();
    assert_eq!(after_slow_beats(below.map(as_beat)).await, Ok(1));
    let above = source().connection_events().heartbeat(ms(1000), || Item(0));
    assert_eq!(after_slow_beats(above.map(as_beat)).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_source_times_out_once_the_consumer_has_waited_for_the_limit() {
    let (began, feed) = (Instant::now(), Script::new().hang().stream().timeout_each(ms(5000)));
    assert_eq!(after_slow_beats(feed.heartbeat(ms(1000), || 0)).await, Err(AttemptTimeout));
    assert_eq!(began.elapsed(), ms(5000 + 4 * 10_000));
}
