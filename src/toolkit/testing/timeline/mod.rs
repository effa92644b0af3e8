//! A picture of what a run did.

mod row;
mod svg;
mod text;
mod track;

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub(super) use row::Ending;
use tokio::time::Instant;
use track::Track;

use crate::{
    base::lock,
    observe::{Event, Observer},
};

/// Draws a chain's attempts, waits, items and deadlines on one time axis.
///
/// It is an [`Observer`]: give a clone to [`observe`](crate::Chain::observe), written last.
/// `Display` gives text for a terminal, and [`to_svg`](Self::to_svg) a picture.
///
/// ```
/// use persevere::{prelude::*, schedule::fixed, testing::{Script, Timeline}};
/// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
///
/// let (script, timeline) = (Script::<u8, u16>::new().hang(), Timeline::new());
/// let _ = defer(|| script.call())
///     .timeout_each(ms(400))
///     .retry_when(|_| true, fixed(ms(300)))
///     .timeout_total(ms(1000))
///     .observe("prices", timeline.clone())
///     .await;
///
/// println!("{timeline}");
/// assert!(timeline.to_string().contains("700ms–1s"));
/// # }
/// ```
///
/// | In text | Means |
/// |---|---|
/// | `━━━` | An attempt runs, until `✓` a success, `✗` a failure, `!` a deadline or `/` a drop |
/// | `●` | An item |
/// | `···` | A wait |
/// | `┊` | Where the attempt's limit would have passed |
/// | `├───┤` | A deadline over many attempts; `→` if it lies beyond the axis |
///
/// Each name gets a section of its own, so chains that run at the same time need different names.
/// Of a long run, the first and last 10 rows are kept and the rest are counted.
#[doc(alias = "marbles")]
#[derive(Clone, Default)]
pub struct Timeline(Arc<Mutex<Recording>>);

#[derive(Default)]
struct Recording {
    /// The time of the first event.
    origin: Option<Instant>,
    tracks: Vec<Track>,
}

impl Timeline {
    /// An empty timeline. Its axis begins at the first event.
    pub fn new() -> Self {
        Self::default()
    }

    /// A self-contained SVG image, for light and dark pages. Text from errors and names is escaped.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let timeline = persevere::testing::Timeline::new();
    /// defer(|| tokio::time::sleep(ms(100))).observe("prices", timeline.clone()).await.unwrap();
    ///
    /// let image = timeline.to_svg();
    /// assert!(image.starts_with("<svg") && image.contains("prices"));
    /// # }
    /// ```
    #[must_use]
    pub fn to_svg(&self) -> String {
        svg::Svg(&lock(&self.0).tracks).to_string()
    }

    /// Draws attempts that were not observed, each from its start to its end.
    pub(super) fn of_attempts(
        name: &str,
        attempts: impl Iterator<Item = (Duration, Option<Duration>, Ending)>,
    ) -> Self {
        let mut track = Track::new(name);
        for (number, (start, end, ending)) in (1..).zip(attempts) {
            track.start_attempt(start, number);
            if let Some(end) = end {
                track.end_attempt(end, number, ending);
            }
        }
        Self(Arc::new(Mutex::new(Recording { origin: None, tracks: vec![track] })))
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.0).tracks.is_empty()
    }

    /// The sum of the waits that were announced, whether or not they ran to their end.
    pub(super) fn waits_planned(&self) -> Duration {
        let recording = lock(&self.0);
        recording.tracks.iter().fold(Duration::ZERO, |sum, it| sum.saturating_add(it.waits_planned))
    }
}

impl Observer for Timeline {
    fn on_event(&self, name: &str, event: &Event<'_>) {
        let Recording { origin, tracks } = &mut *lock(&self.0);
        let now = Instant::now();
        let index = tracks.iter().position(|track| track.name == name).unwrap_or_else(|| {
            tracks.push(Track::new(name));
            tracks.len() - 1
        });
        // A wait for a guard is told only at its end.
        let began = if let Event::Queued { waited } = event { now - *waited } else { now };
        tracks[index].record(now - *origin.get_or_insert(began), event);
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write(f, &lock(&self.0).tracks)
    }
}

/// The same as `Display`, so that a failed assertion shows the picture.
impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
