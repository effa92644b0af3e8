//! What a simulation found, and the assertions on it.

use std::{fmt, ops::RangeBounds, sync::Arc, time::Duration};

use super::{
    pace::{Period, period},
    record::{self, Call, Record},
    recovery::{Health, Recovery},
    series::Chart,
    server::Server,
    svg::Svg,
    text,
};

/// What happened in a [`Simulation`](super::Simulation).
///
/// `Display` gives a chart for a terminal, and [`to_svg`](Self::to_svg) a picture. Both show the
/// calls by the time at which they began, and their latency is that of failed calls too.
///
/// ```
/// use persevere::testing::simulation::{Load, Server, Simulation};
/// use std::time::Duration;
///
/// let (ms, secs) = (Duration::from_millis, Duration::from_secs);
/// let server = Server::new(ms(20)).outage(secs(2)..secs(3));
/// let report = Simulation::new(Load::even(100), secs(10)).run(async |_| server.call().await);
///
/// println!("{report}");
/// assert_eq!(report.during(secs(2)..secs(4)).success_rate(), 0.5);
/// assert_eq!(report.latency(0.99), Some(ms(20)));
/// assert_eq!(report.recovery(), Some(Duration::ZERO));
/// ```
#[derive(Clone)]
pub struct Report {
    record: Arc<Record>,
    recovery: Option<Recovery>,
    period: Period,
}

impl Report {
    pub(super) fn new(record: Record, health: Health) -> Self {
        Self {
            recovery: Recovery::of(&record, health),
            record: Arc::new(record),
            period: period(..),
        }
    }

    /// The same report, for only the calls and requests that began in this time.
    ///
    /// The recovery and the chart's curves remain those of the whole run.
    #[must_use]
    #[track_caller]
    pub fn during(&self, during: impl RangeBounds<Duration>) -> Self {
        let Period { start, end } = period(during);
        let clamp = |time: Duration| time.clamp(self.period.start, self.period.end);
        Self { period: clamp(start)..clamp(end), ..self.clone() }
    }

    /// The calls, in order of their start.
    pub fn calls(&self) -> &[Call] {
        self.record.calls_in(&self.period)
    }

    /// When each request reached `server`, also those that it refused.
    pub fn requests(&self, server: &Server) -> &[Duration] {
        self.record.servers.get(&server.id).map_or(&[], |all| record::times_in(all, &self.period))
    }

    /// The share of the calls that succeeded, from 0 to 1. It is NaN if there were none.
    pub fn success_rate(&self) -> f64 {
        record::success_rate(self.calls())
    }

    /// The time within which the share `quantile` of the successful calls ended, such as 0.5 for
    /// the median. It is `None` if none succeeded.
    ///
    /// # Panics
    /// Unless `quantile` is from 0 to 1.
    #[track_caller]
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        assert!((0.0..=1.0).contains(&quantile), "a quantile must be 0 to 1, not {quantile}");
        record::percentile(self.calls().iter().filter(|call| call.succeeded), quantile)
    }

    /// The requests that servers got for each call. At 1.2, retries and hedges added a fifth.
    ///
    /// Where servers call other servers, it is that of the layer that got the most.
    pub fn amplification(&self) -> f64 {
        self.record.requests_in(&self.period) as f64 / self.calls().len() as f64
    }

    /// The time from the end of the last fault or spike until the calls were healthy for good.
    ///
    /// It is `None` if they never were, if a call never ended, if the run was too short to tell, or
    /// if it had no fault or spike. One that lasts to the end of the run counts from its start.
    ///
    /// Calls are judged in stretches of at least a second and 100 calls, or a tenth of the calls if
    /// there are few. A stretch is healthy if 95% of its calls succeed in time. That is within a
    /// second, or within twice the 99th percentile of the successes before the first fault if that
    /// is longer. [`Simulation::healthy`](super::Simulation::healthy) sets both numbers.
    ///
    /// The calls have recovered when the first good call begins after the bad ones of the last
    /// unhealthy stretch, or when those have all ended, if that is sooner. Under a closed load, 95% of
    /// the callers must also be out of their bad calls. Two healthy stretches and a tenth of the
    /// judged time must follow. The very last calls can count only against a recovery, since the end
    /// of the load helps them.
    pub fn recovery(&self) -> Option<Duration> {
        self.recovery?.time()
    }

    /// Panics with the chart and the seed, unless the [`recovery`](Self::recovery) took at most
    /// `limit`.
    #[track_caller]
    pub fn assert_recovers_within(&self, limit: Duration) {
        assert!(
            self.recovers_within(limit),
            "the calls did not recover within {limit:?}\n\n{self}"
        );
    }

    #[track_caller]
    pub(super) fn recovers_within(&self, limit: Duration) -> bool {
        assert!(
            self.recovery.is_some(),
            "there is nothing to recover from: no spike, mark, or fault of a server that was \
             called began during the run\n\n{self}"
        );
        self.recovery().is_some_and(|time| time <= limit)
    }

    /// Panics with the chart and the seed, unless servers were called and the
    /// [`amplification`](Self::amplification) is at most `most`.
    ///
    /// A long healthy run hides a short storm, so ask [`during`](Self::during) the fault.
    #[track_caller]
    pub fn assert_amplification_at_most(&self, most: f64) {
        let found = self.amplification();
        assert!(!self.record.layers.is_empty(), "no call reached a `Server`\n\n{self}");
        assert!(!self.calls().is_empty(), "no call began in this time\n\n{self}");
        assert!(found <= most, "servers got {found:.3} requests a call, over {most}\n\n{self}");
    }

    /// The chart as an SVG image, for light and dark pages. Save it with [`std::fs::write`].
    pub fn to_svg(&self) -> String {
        Self::side_by_side([("Simulation", self)])
    }

    /// An SVG image with a column for each named report, all on the same scales.
    pub fn side_by_side<'a>(reports: impl IntoIterator<Item = (&'a str, &'a Self)>) -> String {
        let charts = reports.into_iter().map(|(name, report)| (name, report.chart()));
        Svg(&Vec::from_iter(charts)).to_string()
    }

    fn chart(&self) -> Chart<'_> {
        Chart::new(&self.record, &self.period, self.recovery)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write(f, &self.chart())
    }
}

/// The chart, since a list of all calls would help nobody.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
