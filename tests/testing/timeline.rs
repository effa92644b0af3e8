use std::time::Duration;

use futures::{StreamExt, TryFutureExt};
use persevere::{
    breaker::{CircuitBreaker, Trip},
    prelude::*,
    schedule::{fixed, never},
    testing::{self, Timeline},
};

use crate::support::*;

#[track_caller]
fn assert_draws(timeline: &Timeline, expected: &str) {
    let drawn = format!("\n{timeline}");
    assert!(drawn == expected, "drew:{drawn}\nin place of:{expected}");
}

pub async fn nested_deadlines() -> Timeline {
    let timeline = Timeline::new();
    let server = Script::new().fail_after(ms(200), 503).hang().fail_after(ms(400), 503).hang();
    let _ = defer(|| server.call().map_err(|status| format!("HTTP {status}")))
        .timeout_each(ms(500))
        .retry_when(|_| true, fixed(ms(200)))
        .timeout_total(secs(2))
        .observe("GET /value", timeline.clone())
        .await;
    timeline
}

#[tokio::test(start_paused = true)]
async fn attempts_waits_and_deadlines_share_one_axis() {
    assert_draws(
        &nested_deadlines().await,
        "
GET /value: total deadline of 2s passed after 4 attempts; last failure: HTTP 503
  total      ├───────────────────────────────────┤      0–2s         deadline passed
  attempt 1  ━━━━✗··· ┊                                 0–200ms      failed: HTTP 503; wait 200ms
  attempt 2         ━━━━━━━━━!····                      400ms–900ms  timed out; wait 200ms
  attempt 3                      ━━━━━━━✗·┊··           1.1s–1.5s    failed: HTTP 503; wait 200ms
  attempt 4                                 ━━━━━!   ┊  1.7s–2s      cut by the total
             ┬────────┬────────┬────────┬────────┬────
             0        500ms    1s       1.5s     2s",
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_overlap_each_under_its_own_limit() {
    let (script, timeline) =
        (Script::new().hang().hang().succeed_after(ms(30), 7), Timeline::new());
    let chain = defer(|| script.call()).timeout_each(ms(100)).hedge(ms(45), 2);
    let _ = chain.timeout_total(secs(60)).observe("hedged", timeline.clone()).await;
    assert_draws(
        &timeline,
        "
hedged: succeeded at 120ms, after 3 attempts
  total              ├───────────────────────────────────────→  0–1min      not reached
  attempt 1          ━━━━━━━━━━━━━━━━━━━━━━━━━━━━!              0–100ms     timed out
  attempt 2 (hedge)              ━━━━━━━━━━━━━━━━━━━━━/      ┊  45ms–120ms  dropped
  attempt 3 (hedge)                           ━━━━━━━━✓         90ms–120ms  succeeded
                     ┬─────────────┬─────────────┬────────────
                     0             50ms          100ms",
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_shows_its_items_and_the_limit_that_ended_it() {
    let script = Script::new().item_after(ms(40), 1).item_after(ms(60), 2).hang();
    let script = script.item_after(ms(20), 3).end_after(ms(80));
    let timeline = Timeline::new();
    let chain = defer_stream(|| script.stream()).timeout_each(ms(100));
    chain.retry_when(|_| true, fixed(ms(100))).observe("feed", timeline.clone()).count().await;
    assert_draws(
        &timeline,
        "
feed: succeeded at 400ms, after 2 attempts
  attempt 1  ━━━━●━━━━━●━━━━━━━━!··········             0–200ms      2 items, timed out; wait 100ms
  attempt 2                               ━●━━━━━━━✓ ┊  300ms–400ms  1 item, succeeded
             ┬─────────┬────────┬─────────┬────────┬──
             0         100ms    200ms     300ms    400ms",
    );
}

#[tokio::test(start_paused = true)]
async fn rounds_have_their_own_totals_and_a_cancellation_cuts_a_wait() {
    let (script, timeline) = (Script::new().succeed_after(ms(50), 7), Timeline::new());
    let chain = defer(|| script.call()).timeout_total(ms(100)).repeat(fixed(ms(200)));
    chain.cancel_on(tokio::time::sleep(ms(400))).observe("watch", timeline.clone()).count().await;
    assert_draws(&timeline, "
watch: cancelled after 2 attempts
  total              ├─────────┤                                0–100ms      not reached
  attempt 1          ━━━━━✓····················                 0–50ms       1 item, succeeded; wait 200ms
  total                                       ├─────────┤       250ms–350ms  not reached
  round 2 attempt 1                           ━━━━━✓··········  250ms–300ms  1 item, succeeded; wait 200ms
                     ┬─────────┬─────────┬─────────┬─────────┬
                     0         100ms     200ms     300ms     400ms");
}

#[tokio::test(start_paused = true)]
async fn an_outer_tier_cuts_the_wait_of_an_inner_one() {
    let (script, timeline) = (Script::new().fail_after(ms(20), 503), Timeline::new());
    let inner = defer(|| script.call()).timeout_each(ms(30)).retry_when(|_| true, fixed(ms(50)));
    let outer = inner.as_attempt().timeout_each(ms(120));
    let outer = outer.retry_when(|_| true, fixed(ms(160)).retries(1));
    let _ = outer.observe("tiers", timeline.clone()).await;
    assert_draws(
        &timeline,
        "
tiers: attempt deadline of 120ms passed after 4 attempts; last failure: 503
  outer limit  ├───────────┤                              0–120ms      deadline passed
  attempt 1    ━━✗┊····                                   0–20ms       failed: 503; wait 50ms
  attempt 2           ━━✗┊··                              70ms–90ms    failed: 503; wait 50ms
  wait                     ·················              120ms        between attempts; wait 160ms
  outer limit                              ├───────────┤  280ms–400ms  deadline passed
  attempt 3                                ━━✗┊····       280ms–300ms  failed: 503; wait 50ms
  attempt 4                                       ━━✗┊··  350ms–370ms  failed: 503; wait 50ms
               ┬─────────┬─────────┬─────────┬─────────┬
               0         100ms     200ms     300ms     400ms",
    );
}

#[tokio::test(start_paused = true)]
async fn an_inner_timeout_leaves_an_old_outer_limit_unreached() {
    let (script, timeline) = (Script::new().fail_after(ms(10), 503).hang(), Timeline::new());
    let outer = defer(|| script.call()).timeout_each(ms(30)).as_attempt().timeout_each(ms(50));
    let _ =
        outer.retry_when(|_| true, fixed(ms(100)).retries(1)).observe("", timeline.clone()).await;
    assert_says(&timeline.to_string(), &["0–50ms       not reached", "110ms–160ms  not reached"]);
}

#[tokio::test(start_paused = true)]
async fn an_item_belongs_to_the_attempt_that_won_and_not_to_the_newest() {
    let (script, timeline) = (Script::new().succeed_after(ms(20), 7), Timeline::new());
    let chain = defer(|| script.call()).hedge(ms(10), 1).repeat(never());
    chain.observe("", timeline.clone()).count().await;
    assert_says(&timeline.to_string(), &["0–20ms     1 item, succeeded", "10ms–20ms  dropped"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_cut_at_60_characters_and_one_with_no_words_has_no_colon() {
    for (error, outcome) in [
        (String::new(), "failed".to_owned()),
        ("e".repeat(52), format!("failed: {}", "e".repeat(52))),
        ("e".repeat(53), format!("failed: {}…", "e".repeat(51))),
    ] {
        let timeline = Timeline::new();
        let call = testing::Script::<u8, _>::new().fail_after(ms(1), error).call();
        let _ = call.timeout_each(secs(1)).observe("", timeline.clone()).await;
        assert_says(&timeline.to_string(), &[&format!("0–1ms  {outcome}\n")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_is_written_in_the_largest_unit_that_is_exact() {
    for (wait, words) in
        [(secs(90), "90s"), (secs(5400), "90min"), (secs(7200), "2h"), (Duration::MAX, "for ever")]
    {
        let (script, timeline) = (Script::new().fail_after(ms(0), 503), Timeline::new());
        let chain = defer(|| script.call()).retry_when(|_| true, fixed(wait));
        let _ = chain.timeout_total(secs(1)).observe("", timeline.clone()).await;
        assert_says(&timeline.to_string(), &[&format!("; wait {words}\n")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_and_a_fallback_have_rows() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    let (script, timeline) = (Script::new().fail_after(ms(100), 503), Timeline::new());
    let _ = defer(|| script.call())
        .circuit_breaker(&breaker)
        .retry_when(|error| !error.is_rejected(), fixed(ms(100)))
        .fallback(|_| true, |_| Script::new().succeed_after(ms(200), 7).call())
        .observe("guarded", timeline.clone())
        .await;
    let rows = [
        "\n  rejected                       ✗                      200ms        circuit ",
        "\n  fallback                       ━━━━━━━━━━━━━━━━━━━━✓  200ms–400ms  succeeded\n",
    ];
    assert_says(&timeline.to_string(), &rows);
}

#[tokio::test(start_paused = true)]
async fn each_name_has_a_section_and_a_running_chain_can_be_drawn() {
    let timeline = Timeline::new();
    assert_eq!(timeline.to_string(), "(no events)");
    assert!(timeline.to_svg().ends_with("</svg>\n"));

    let call = |script: Script, name| {
        script.call().timeout_each(Duration::MAX).observe(name, timeline.clone())
    };
    let mut slow = Box::pin(call(Script::new().hang(), "slow"));
    assert!(futures::poll!(slow.as_mut()).is_pending());
    let _ = call(Script::new().succeed_after(ms(40), 7), "quick").await;
    assert_draws(
        &timeline,
        "
slow: 1 attempt
  attempt 1  ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━  0–      running
quick: succeeded at 40ms, after 1 attempt
  attempt 1  ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━✓  0–40ms  succeeded
             ┬─────────┬─────────┬─────────┬─────────┬
             0         10ms      20ms      30ms      40ms",
    );
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_attempts_are_summarised() {
    let (script, timeline) = (Script::new().fail_after(ms(1), 503), Timeline::new());
    let chain = defer(|| script.call()).retry_when(|_| true, fixed(ms(1)).retries(9_999));
    let _ = chain.observe("storm", timeline.clone()).await;

    let text = timeline.to_string();
    let kept = ["after 10000 attempts", "attempt 10 ", "9980 more attempts", "attempt 9991 "];
    assert_says(&text, &kept);
    assert_eq!(text.lines().count(), 24, "{text}");
    let svg = timeline.to_svg();
    assert!(svg.len() < 20_000);
    assert!(svg.contains(">wait 1ms<") && !svg.contains(r#"<path class="wait""#));
}

#[tokio::test(start_paused = true)]
async fn a_summary_counts_rejections_apart_from_attempts() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(ms(10)).build();
    let (script, timeline) = (Script::new().fail_after(ms(1), 503), Timeline::new());
    let guarded = defer(|| script.call()).circuit_breaker(&breaker);
    let _ =
        guarded.retry_when(|_| true, fixed(ms(1)).retries(40)).observe("", timeline.clone()).await;
    assert_says(&timeline.to_string(), &["11 more attempts, 10 rejected"]);
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_items_are_counted_and_sampled_evenly() {
    let script = (0..10_000).fold(Script::new(), |script, _| script.item_after(ms(1), 1));
    let timeline = Timeline::new();
    let chain = script.end_after(ms(0)).stream().timeout_each(secs(1));
    chain.observe("feed", timeline.clone()).count().await;

    assert_says(&timeline.to_string(), &["10000 items, succeeded", &"●".repeat(35)]);
    assert!(timeline.to_svg().matches("<circle").count() <= 129);
}

#[tokio::test(start_paused = true)]
async fn names_and_errors_stay_text() {
    let error = format!("</text><script>&\"\n\u{1b}[2J\0\u{202e}\u{ffff}{}", "é".repeat(5000));
    let timeline = Timeline::new();
    let call = testing::Script::<u8, _>::new().fail_after(ms(1), error).call();
    let _ = call.timeout_each(secs(1)).observe("<b>\r", timeline.clone()).await;

    let (text, svg) = (timeline.to_string(), timeline.to_svg());
    assert_says(&text, &[r"<b>\r: ", r#"</text><script>&"\n\u{1b}[2J\u{0}\u{202e}\u{ffff}é"#]);
    assert_says(&svg, &["&lt;b&gt;", "&lt;/text&gt;&lt;script&gt;&amp;&quot;"]);
    assert!(!svg.contains("<script") && !svg.contains("<b>"));
    for drawing in [text, svg] {
        assert!(!drawing.contains(['\u{1b}', '\0', '\r', '\u{202e}', '\u{ffff}']));
        assert!(!drawing.contains(&"é".repeat(200)));
    }
}

#[tokio::test(start_paused = true)]
async fn every_run_of_a_chain_with_two_tiers_and_hedges_is_drawn_whole() {
    let explorer = testing::Explorer::new(|script: Script, timeline: Timeline| async move {
        let _ = defer(|| script.call())
            .timeout_each(ms(30))
            .retry_when(|_| true, fixed(ms(10)).retries(1))
            .hedge(ms(20), 1)
            .timeout_total(ms(60))
            .as_attempt()
            .retry_when(|_| true, fixed(ms(0)).retries(1))
            .fallback(|error| error.is_timeout(), |_| Script::new().hang().call())
            .timeout_total(ms(100))
            .observe("all", timeline.clone())
            .await;
        (timeline.to_string(), timeline.to_svg())
    });
    let explorer = explorer.succeed_after([ms(30)], 7).fail_after([ms(0), ms(20)], 503).hang();
    let explorer = explorer.never_longer_than(ms(100)).always("is drawn whole", |run| {
        let (text, svg) = run.output();
        let rows = [text.matches("\n  attempt ").count(), svg.matches(">attempt ").count()];
        rows == [run.attempts().len(); 2] && !text.contains("running") && !svg.contains("NaN")
    });
    assert!(explorer.depth(8).explore().await.unwrap().is_exhaustive());
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_guard_and_a_refusal_have_rows() {
    let (timeline, server) = (Timeline::new(), Script::new().fail_after(ms(100), 503));
    let limiter = persevere::RateLimiter::new(2, secs(1));
    limiter.try_acquire().unwrap();
    let attempt = defer(|| server.call()).rate_limit(&limiter);
    let call = attempt.retry_when(|_| true, fixed(ms(100))).timeout_total(secs(1));
    let _ = call.observe("GET", timeline.clone()).await;
    assert_draws(
&timeline,
"
GET: rate limiter refused the call: no slot is free before the deadline, at 2 in 1s; last failure: 503
  total      ├───────────────────────────────────────┤  0–1s         not reached
  queued     ·····················                      0–500ms      waited for a guard
  attempt 1                      ━━━━✗····              500ms–600ms  failed: 503; wait 100ms
  rejected                               ✗              700ms        rate limiter refused the call: no slot is free before the d…
             ┬───────┬───────┬───────┬───────┬───────┬
             0       200ms   400ms   600ms   800ms   1s");
}

#[tokio::test(start_paused = true)]
async fn a_connection_shows_its_connecting_and_its_items() {
    let (timeline, server) = (Timeline::new(), Script::new().hang().connect_after(ms(200)));
    let server = server.item_after(ms(200), 1).item_after(ms(100), 2).end_after(ms(100));
    let feed = defer_connect(|| server.connect()).timeout_connect(ms(300));
    feed.retry_when(|_| true, fixed(ms(100))).observe("feed", timeline.clone()).count().await;
    assert_eq!(timeline.to_svg().matches(r#"height="6""#).count(), 2);
    assert_draws(&timeline, "
feed: succeeded at 1s, after 2 attempts
  attempt 1  ╍╍╍╍╍╍╍╍╍╍╍╍!····                          0–300ms   not connected, timed out; wait 100ms
  attempt 2                  ╍╍╍╍╍╍╍╍╍━━━━━━━●━━━●━━━✓  400ms–1s  connected in 200ms, 2 items, succeeded
             ┬───────┬───────┬───────┬───────┬───────┬
             0       200ms   400ms   600ms   800ms   1s");
}

#[tokio::test(start_paused = true)]
async fn a_timeline_whose_first_event_ends_a_wait_for_a_guard_begins_with_that_wait() {
    let (timeline, server) = (Timeline::new(), Script::new().succeed_after(ms(500), 7));
    let limiter = persevere::RateLimiter::new(2, secs(1));
    limiter.try_acquire().unwrap();
    let _ = defer(|| server.call()).rate_limit(&limiter).observe("GET", timeline.clone()).await;
    assert_says(&timeline.to_string(), &[" 0–500ms ", " 500ms–1s "]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_round_a_woken_wait_and_a_batch_are_drawn_as_they_happened() {
    let timeline = Timeline::new();
    let script =
        Script::new().fail_after(ms(100), 503).fail_after(ms(100), 404).succeed_after(ms(100), 7);
    defer(|| script.call())
        .retry_when(|error| error.failure() == Some(&503), fixed(secs(9)))
        .wake_on(|| tokio::time::sleep(ms(200)))
        .repeat(fixed(ms(500)).retries(2))
        .fixed_rate()
        .continue_when(|_| true)
        .batch(9, ms(200))
        .observe("poll", timeline.clone())
        .count()
        .await;
    assert_draws(&timeline, "
poll: succeeded at 1.1s, after 4 attempts
  attempt 1          ━━━━✗···                                   0–100ms      failed: 503; wait 9s
  attempt 2                 ━━━━✗·······                        200ms–300ms  failed: 404; wait 200ms
  round 2 attempt 1                    ━━━━✓······●·······      500ms–600ms  1 item, succeeded; wait 400ms
  round 3 attempt 1                                      ━━━━✓  1s–1.1s      1 item, succeeded
                     ┬─────────────────┬─────────────────┬────
                     0                 500ms             1s");
}
