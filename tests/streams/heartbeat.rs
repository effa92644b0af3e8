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
