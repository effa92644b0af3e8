use persevere::{
    prelude::*,
    schedule::{fixed, immediate},
    testing::{ExploreError, Explorer},
};

use crate::support::*;

/// A refusal, a connection that gives an item and stalls, and one that gives two and ends.
fn connections() -> Script {
    let script =
        Script::new().fail_after(ms(5), 503).connect_after(ms(10)).item_after(ms(10), 1).hang();
    script.item_after(ms(20), 2).item_after(ms(20), 3).end_after(ms(0))
}

#[tokio::test(start_paused = true)]
async fn a_silence_that_is_too_long_gives_a_script_that_repeats_it() {
    let error = Explorer::stream(|script: Script, _| {
        defer_connect(move || script.connect())
            .timeout_each(ms(100))
            .retry_when(|_| true, fixed(ms(50)).retries(2))
    })
    .behaviours(connections())
    .never_silent_longer_than(ms(200))
    .explore()
    .await
    .unwrap_err();

    let ExploreError::Violated(found) = &error else { panic!("{error}") };
    assert!(
        error.to_string().starts_with(
            r#"a run breaks "never silent for longer than 200ms": its consumer waited for 210ms"#
        ),
        "{error}"
    );
    assert_eq!(
        crate::explore::script_of(found),
        "Script::new()
    .connect_after(Duration::from_millis(10))
    .item_after(Duration::from_millis(10), 1)
    .hang()
    .fail_after(Duration::from_millis(5), 503)
    .fail_after(Duration::from_millis(5), 503)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_bounds_the_silence_and_a_property_sees_all_that_was_yielded() {
    let report = Explorer::stream(|script: Script, _| {
        let feed = defer_connect(move || script.connect()).timeout_each(ms(100));
        feed.retry_when(|_| true, fixed(ms(50)).retries(2)).heartbeat(ms(30), || 0)
    })
    .behaviours(connections())
    .never_silent_longer_than(ms(30))
    .always("it ends with its last item or an error", |run| {
        matches!(run.output().last(), Some(Ok(3) | Err(_)))
    })
    .explore()
    .await
    .unwrap();
    assert_eq!(
        (report.runs(), report.longest_silence(), report.is_exhaustive()),
        (15, ms(30), true)
    );
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_never_ends_is_cut_at_the_depth_and_a_retried_error_is_found_after_items() {
    let explorer = || {
        Explorer::stream(|script: Script, _| {
            defer_stream(move || script.stream()).retry_when(|_| true, immediate())
        })
        .behaviours(Script::new().item_after(ms(0), 1).fail_after(ms(1), 404))
    };
    assert!(explorer().explore().await.unwrap().to_string().contains("cut 1 run short"));
    assert!(explorer().never_retries(404).explore().await.is_err());
}
