use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_takes_over_when_retries_are_spent_and_repeat_goes_back_to_the_primary() {
    let (primary, mirror) = (down(), Script::new().item_after(ms(100), 1).end_after(ms(100)));
    let feed = defer_stream(|| primary.stream())
        .timeout_each(ms(50))
        .retry_when(always, fixed(ms(10)).retries(1));
    let feed = feed.fallback_stream(is(503), |_| mirror.stream()).repeat(fixed(ms(5)).retries(1));
    assert_eq!(
        (drain(feed).await, starts(&primary)),
        ((vec![110, 325], Ok(())), vec![0, 10, 215, 225])
    );
}

#[tokio::test(start_paused = true)]
async fn its_own_error_ends_the_chain_and_a_total_that_cuts_it_keeps_the_primarys() {
    let primary = down();
    let feed = |mirror: Script| {
        defer_stream(|| primary.stream()).fallback_stream(always, move |_| mirror.stream())
    };
    let broken = Script::new().item_after(ZERO, 1).fail_after(ms(10), 500);
    assert_eq!(summary(drain(feed(broken)).await.1), (Failed, 1, 10, Some(500)));
    let hung = Script::new().hang();
    assert_eq!(
        summary(drain(feed(hung.clone()).timeout_total(ms(10))).await.1),
        (TotalTimeout, 1, 10, Some(503))
    );
    assert_eq!(drops(&hung), [10]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_a_cancellation_and_an_unmatched_error_get_none() {
    let none = |_: &Error<u16>| -> stream::Empty<u8> { panic!("it fell back") };
    let feed = |script: Script| defer_stream(move || script.stream());
    assert_eq!(
        drain(feed(Script::new().end_after(ZERO)).fallback_stream(always, none)).await.1,
        Ok(())
    );
    assert_eq!(summary(drain(feed(down()).fallback_stream(is(404), none)).await.1).0, Failed);
    assert_eq!(
        summary(drain(feed(down()).cancel_on(ready(())).fallback_stream(always, none)).await.1).0,
        Cancelled
    );
}
