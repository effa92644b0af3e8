use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_reused_stream_pauses_after_each_error_and_resets_after_a_success() {
    let accepted = stream::iter([Err(24), Err(24), Ok(1), Err(24), Ok(2)]);
    let clients = reuse_stream(accepted).retry_when(is(24), exponential(ms(10))).reset_on_item();
    assert_eq!(drain(clients).await, (vec![30, 40], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_does_not_drop_it_and_it_is_not_polled_after_its_end() {
    let once = stream::unfold(true, |is_first| async move {
        sleep(ms(25)).await;
        is_first.then_some((1, false))
    });
    let feed = reuse_stream(once).timeout_each(ms(10)).retry_when(Error::is_timeout, immediate());
    assert_eq!(drain(feed.repeat(fixed(ms(1)).retries(2))).await, (vec![25], Ok(())));
}

#[tokio::test(start_paused = true)]
async fn the_closures_that_connect_can_have_the_attempt() {
    let (seen, script) =
        (RefCell::new(Vec::new()), down().item_after(ZERO, 4).fail_after(ZERO, 503));
    let connect = |cursor, attempt: persevere::Attempt| {
        seen.borrow_mut().push((cursor, attempt.number(), attempt.remaining()));
        script.connect()
    };
    let feed = resume_stream(
        0,
        |from| with_attempt(move |it| connect(from, it)),
        |cursor, item| *cursor += item,
    );
    feed.retry_when(always, fixed(ms(10)).retries(2)).timeout_total(ms(100)).count().await;
    defer_connect(|| with_attempt(|attempt| connect(9, attempt))).count().await;
    assert_eq!(
        seen.take(),
        [(0, 1, Some(ms(100))), (0, 2, Some(ms(90))), (4, 3, Some(ms(80))), (9, 1, None)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_that_is_taken_for_a_failure_shares_the_backoff_and_is_observed_as_one() {
    use persevere::observe::{Event, Outcome};
    let (script, failed) = (down().end_after(ZERO), Cell::new(0));
    let count = |_: &str, event: &Event| {
        let has_failed = matches!(event, Event::AttemptEnded { outcome: Outcome::Failed(_), .. });
        failed.update(|count| count + u8::from(has_failed));
    };
    let feed = defer_stream(|| script.stream())
        .fail_on_end(|| 410)
        .retry_when(always, exponential(ms(10)).retries(3));
    assert_eq!(
        (summary(drain(feed.observe("", count)).await.1), failed.get()),
        ((Failed, 4, 70, Some(410)), 4)
    );
}

#[tokio::test(start_paused = true)]
async fn each_go_at_a_reused_stream_is_one_attempt_whether_it_fails_or_times_out() {
    let items = stream::iter([Ok(1), Ok(2), Err(24)]).chain(stream::pending());
    let feed = reuse_stream(items).timeout_each(ms(10)).retry_when(always, immediate().retries(2));
    let (times, end) = drain(feed).await;
    assert_eq!((times, summary(end)), (vec![0, 0], (AttemptTimeout, 3, 20, Some(24))));
}

#[tokio::test(start_paused = true)]
async fn a_filter_can_tell_which_limit_passed() {
    use persevere::{TimeoutKind::*, testing::ErrorBuilder};

    // The first attempt never connects, the second gives no item, and the others give one.
    let connect = |attempt: persevere::Attempt| async move {
        if attempt.number() == 1 {
            std::future::pending::<()>().await;
        }
        let items = futures::stream::iter((attempt.number() > 2).then_some(1));
        Ok::<_, u16>(items.chain(futures::stream::pending()))
    };
    let mut seen = Vec::new();
    let note = |error: &Error<u16>| {
        seen.push((error.timeout().unwrap(), error.elapsed()));
        true
    };
    let feed = defer_connect(|| with_attempt(connect))
        .timeout_connect(ms(10))
        .timeout_each(ms(30))
        .timeout_first(ms(20))
        .retry_when(note, immediate())
        .timeout_total(ms(70));
    let last = feed.collect::<Vec<_>>().await.pop().unwrap().unwrap_err();

    assert_eq!(seen, [(Connect, ms(10)), (FirstItem, ms(30)), (Each, ms(60))]);
    assert_eq!(last.timeout(), Some(Total));
    for kind in [Connect, FirstItem, Each, Total] {
        assert_eq!(ErrorBuilder::<u16>::timed_out(kind).build().timeout(), Some(kind));
    }
    assert_eq!(ErrorBuilder::<u16>::new(persevere::ErrorKind::Cancelled).build().timeout(), None);
}
