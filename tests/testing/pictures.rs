//! Timelines as SVG. After a change to the drawing, redraw the stored pictures and look at them.

use std::{env, fs};

use futures::{StreamExt, TryFutureExt};
use persevere::{
    prelude::*,
    schedule::{delays, fixed},
    testing::{self, Timeline},
};
use tokio::time::sleep;

use crate::{support::*, timeline::nested_deadlines};

#[track_caller]
fn assert_is_stored(timeline: &Timeline, file: &str) {
    let (path, picture) = (format!("{}/{file}", env!("CARGO_MANIFEST_DIR")), timeline.to_svg());
    if env::var_os("REDRAW").is_some() {
        fs::write(&path, &picture).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap().lines().eq(picture.lines()),
        "{file} is stale: run `REDRAW=1 cargo test --test testing pictures`"
    );
}

#[tokio::test(start_paused = true)]
async fn the_readme_picture_is_current() {
    assert_is_stored(&nested_deadlines().await, "docs/deadlines.svg");
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_row_is_drawn_with_its_words_inside_the_picture() {
    let timeline = Timeline::new();

    let feed = Script::new().item_after(ms(40), 1).item_after(ms(60), 2).hang();
    let feed = feed.item_after(ms(20), 3).end_after(ms(60));
    let stream = defer_stream(|| feed.stream())
        .timeout_each(ms(100))
        .retry_when(|_| true, fixed(ms(100)))
        .observe("items", timeline.clone());

    let slow = Script::new().succeed_after(ms(50), 7);
    let rounds = defer(|| slow.call())
        .timeout_total(ms(100))
        .repeat(delays([10, 260].map(ms)))
        .cancel_on(sleep(ms(400)))
        .observe("a total for each round", timeline.clone());

    let down = Script::new().fail_after(ms(20), 503);
    let tiers = defer(|| down.call())
        .timeout_each(ms(30))
        .retry_when(|_| true, fixed(ms(60)))
        .as_attempt()
        .timeout_each(ms(120))
        .retry_when(|_| true, fixed(ms(250)))
        .timeout_total(ms(400))
        .observe("two tiers", timeline.clone());

    let instant = Script::new().fail_after(ms(0), 503).fail_after(ms(0), 503).hang();
    let wordy = defer(|| instant.call().map_err(|_| "an error of many words, ".repeat(5)))
        .retry_when(|_| true, delays([5, 100].map(ms)))
        .timeout_total(ms(300))
        .observe("a name that is too long to leave room for the summary", timeline.clone());

    let hung = Script::new().hang();
    let cut = defer(|| hung.call()).timeout_total(ms(200)).observe("cut", timeline.clone());

    let _ = futures::join!(stream.count(), rounds.count(), tiers, wordy, cut);

    sleep(ms(60)).await;
    let _ = hung.call().timeout_each(ms(20)).observe("late", timeline.clone()).await;
    assert_is_stored(&timeline, "tests/testing/gallery.svg");
}

#[tokio::test(start_paused = true)]
async fn the_picture_cuts_text_by_its_width_and_not_by_its_length() {
    for (letter, kept) in [("e", 12), ("E", 8), ("W", 6), ("库", 6)] {
        let timeline = Timeline::new();
        let call = testing::Script::<u8, _>::new().fail_after(ms(1), letter.repeat(15)).call();
        let _ = call.timeout_each(secs(1)).observe("wide", timeline.clone()).await;
        assert_says(&timeline.to_svg(), &[&format!(">failed: {}…</text>", letter.repeat(kept))]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_words_of_a_wait_may_touch_the_outcomes_but_not_overlap_them() {
    // On this axis a millisecond is a tenth of a pixel, and from 5,708 ms the words just fit.
    for (fails_at, drawn) in [(5708, true), (5709, false)] {
        let (timeline, script) = (Timeline::new(), Script::new().fail_after(ms(fails_at), 503));
        let call = defer(|| script.call()).retry_when(|_| true, fixed(secs(1)));
        let _ = call.cancel_on(sleep(ms(5846))).observe("late", timeline.clone()).await;
        assert_eq!(timeline.to_svg().contains(">wait 1s</text>"), drawn);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bar_is_thin_while_its_stream_connects_and_thick_from_then_on() {
    /// The height and the width of each part of a bar that is 5,846 ms long, at ten to a pixel.
    async fn parts(connects_at: u64) -> Vec<(f64, f64)> {
        let (timeline, script) = (Timeline::new(), Script::new().connect_after(ms(connects_at)));
        let script = script.end_after(ms(5846 - connects_at));
        defer_connect(|| script.connect()).observe("feed", timeline.clone()).count().await;
        let number = |line: &str, name: &str| {
            let (_, rest) = line.split_once(&format!(" {name}=\"")).unwrap();
            rest.split('"').next().unwrap().parse().unwrap()
        };
        let picture = timeline.to_svg();
        let bars = picture.lines().filter(|line| line.starts_with(r#"<rect class="succeeded""#));
        let mut parts =
            Vec::from_iter(bars.map(|bar| (number(bar, "height"), number(bar, "width"))));
        parts.pop().expect("the legend has one too");
        parts
    }
    assert_eq!(parts(1000).await, [(6.0, 100.0), (14.0, 484.6)]);
    assert_eq!(parts(0).await, [(14.0, 584.6)]);
    assert_eq!(parts(5846).await, [(6.0, 584.6)]);
}
