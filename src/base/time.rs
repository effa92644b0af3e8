//! Time arithmetic that saturates instead of panicking or wrapping.
//!
//! Running code counts nanoseconds in 64 bits, which is cheaper and smaller than `Duration` and
//! `Instant`. Whatever does not fit, from about 584 years on, is "for ever".

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use tokio::time::Instant;

const NANOS_PER_SEC: u32 = 1_000_000_000;
pub(crate) const NANOS_PER_MILLI: u32 = 1_000_000;

/// A length of time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u64);

impl Span {
    pub(crate) const ZERO: Self = Self(0);
    /// The resolution of tokio's timer.
    pub(crate) const TIMER_TICK: Self = Self(NANOS_PER_MILLI as u64);
    /// Before tokio 1.54, a timer that is over two years away can hide nearer ones.
    pub(crate) const LONGEST_SLEEP: Self = Self::of(Duration::from_secs(365 * 24 * 60 * 60));
    pub(crate) const FOREVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) const fn of(duration: Duration) -> Self {
        let whole = duration.as_secs().saturating_mul(NANOS_PER_SEC as u64);
        Self(whole.saturating_add(duration.subsec_nanos() as u64))
    }

    /// Zero if `later` is not later.
    #[inline]
    pub(crate) fn between(earlier: Instant, later: Instant) -> Self {
        // Through std, since each of tokio's methods is one more call that cannot be inlined.
        Self::of(later.into_std().duration_since(earlier.into_std()))
    }

    /// `None` is no limit.
    #[inline]
    pub(crate) fn limit(limit: Option<Duration>) -> Self {
        limit.map_or(Self::FOREVER, Self::of)
    }

    #[inline]
    pub(crate) const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    #[inline]
    pub(crate) const fn nanos(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) const fn timer_ticks(self) -> u64 {
        self.0 / Self::TIMER_TICK.0
    }

    /// Rounds up, as the timer does.
    pub(crate) const fn in_whole_millis(self) -> Self {
        Self(self.0.div_ceil(Self::TIMER_TICK.0).saturating_mul(Self::TIMER_TICK.0))
    }

    pub(crate) const fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Zero if `other` is longer.
    pub(crate) const fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// What is left over after whole `period`s; zero if they have no length.
    pub(crate) fn modulo(self, period: Self) -> Self {
        Self(self.0.checked_rem(period.0).unwrap_or(0))
    }

    pub(crate) const fn half(self) -> Self {
        Self(self.0 / 2)
    }

    #[inline]
    pub(crate) const fn duration(self) -> Duration {
        match self {
            Self::FOREVER => Duration::MAX,
            Self(nanos) => Duration::from_nanos(nanos),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::FOREVER { f.write_str("forever") } else { self.duration().fmt(f) }
    }
}

/// A point in time, counted from a chain's first poll.
///
/// It is never zero, so that an `Option<Tick>` takes no more room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(NonZeroU64);

impl Tick {
    pub(crate) const ORIGIN: Self = Self(NonZeroU64::MIN);
    pub(crate) const NEVER: Self = Self(NonZeroU64::MAX);

    #[inline]
    pub(crate) const fn plus(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }

    /// Zero if `earlier` is not earlier.
    #[inline]
    pub(crate) const fn since(self, earlier: Self) -> Span {
        match self {
            Self::NEVER => Span::FOREVER,
            Self(nanos) => Span(nanos.get().saturating_sub(earlier.0.get())),
        }
    }
}

/// The instant of [`Tick::ORIGIN`], by which ticks and instants follow from each other.
#[derive(Clone, Copy)]
pub(crate) struct Origin(pub(crate) Instant);

impl Origin {
    /// An instant before the origin counts as the origin.
    #[inline]
    pub(crate) fn tick_at(self, instant: Instant) -> Tick {
        let since = instant.into_std().duration_since(self.0.into_std());
        // With this known, nothing below can saturate, and the result is there sooner.
        if since.as_secs() >= u64::MAX / u64::from(NANOS_PER_SEC) {
            return Tick::NEVER;
        }
        Tick::ORIGIN.plus(Span::of(since))
    }

    /// `None` if `tick` never comes, or lies beyond what this platform's `Instant` can hold.
    #[inline]
    pub(crate) fn instant_of(self, tick: Tick) -> Option<Instant> {
        /// Or the compiler hoists its division onto the path of a call that needs none.
        #[inline(never)]
        fn out_of_line(origin: Instant, tick: Tick) -> Option<Instant> {
            let span = (tick != Tick::NEVER).then(|| tick.since(Tick::ORIGIN))?;
            origin.into_std().checked_add(span.duration()).map(Instant::from_std)
        }
        if tick == Tick::ORIGIN { Some(self.0) } else { out_of_line(self.0, tick) }
    }

    /// [`instant_of`](Self::instant_of) without its checks, for a tick within a year from now.
    #[inline]
    pub(crate) fn plus(self, tick: Tick) -> Instant {
        Instant::from_std(self.0.into_std() + Duration::from_nanos(tick.0.get() - 1))
    }
}

/// A `Duration` without its padding, for settings that must stay exact at any size.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub(crate) struct PackedDuration {
    secs: u64,
    nanos: u32,
}

impl PackedDuration {
    pub(crate) const ZERO: Self = Self::new(Duration::ZERO);
    pub(crate) const MAX: Self = Self::new(Duration::MAX);

    #[inline]
    pub(crate) const fn new(duration: Duration) -> Self {
        Self { secs: duration.as_secs(), nanos: duration.subsec_nanos() }
    }

    #[inline]
    pub(crate) const fn get(self) -> Duration {
        Duration::new(self.secs, self.nanos)
    }

    #[inline]
    pub(crate) const fn is_zero(self) -> bool {
        self.secs | self.nanos as u64 == 0
    }

    #[inline]
    pub(crate) const fn min(self, other: Duration) -> Self {
        if other.as_nanos() < self.get().as_nanos() { Self::new(other) } else { self }
    }

    #[inline]
    pub(crate) const fn max(self, other: Duration) -> Self {
        if other.as_nanos() > self.get().as_nanos() { Self::new(other) } else { self }
    }
}

impl fmt::Debug for PackedDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::MAX { f.write_str("forever") } else { self.get().fmt(f) }
    }
}

/// `Duration::MAX` if the nanoseconds do not fit.
fn saturating_from_nanos(nanos: u128) -> Duration {
    let per_sec = u128::from(NANOS_PER_SEC);
    u64::try_from(nanos / per_sec)
        .map_or(Duration::MAX, |secs| Duration::new(secs, (nanos % per_sec) as u32))
}

pub(crate) fn saturating_from_millis(millis: u128) -> Duration {
    saturating_from_nanos(millis.saturating_mul(NANOS_PER_MILLI.into()))
}

/// Multiplies by a factor that is not negative, to the nearest nanosecond.
pub(crate) fn saturating_scale(duration: Duration, factor: f64) -> Duration {
    if factor == 1.0 {
        // A float cannot hold every duration.
        return duration;
    }
    // The cast saturates, and turns the NaN of zero times infinity into zero.
    saturating_from_nanos((duration.as_nanos() as f64 * factor).round() as u128)
}

/// Rounds up, as the timer does.
pub(crate) fn millis_rounded_up(duration: Duration) -> u128 {
    duration.as_nanos().div_ceil(NANOS_PER_MILLI.into())
}
