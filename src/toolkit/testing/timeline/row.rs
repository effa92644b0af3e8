//! One line of a timeline. Times count from the timeline's first event.

use std::time::Duration;

use crate::testing::drawing::{plain, time};
use crate::{ErrorKind, base::shortened, observe::Outcome, testing::counted};

/// How many of a row's items are drawn.
const MAX_MARKS: usize = 128;

pub(super) struct Row {
    pub(super) kind: Kind,
    pub(super) from: Duration,
    /// `None` while it runs. For a deadline, when it is due.
    pub(super) to: Option<Duration>,
    pub(super) ending: Option<Ending>,
    /// Where a failover has sent the attempt.
    pub(super) endpoint: Option<String>,
    /// The attempt's limit; on a stream, the one for the item that is awaited.
    pub(super) limit: Option<Interval>,
    /// When a stream that had to connect did so, or `Duration::MAX` until then.
    pub(super) connected: Option<Duration>,
    pub(super) items: Items,
    /// The wait that follows.
    pub(super) wait: Option<Wait>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Attempt {
        number: u32,
        round: u32,
        is_hedge: bool,
    },
    Rejected,
    /// A wait for a guard.
    Queued,
    Fallback,
    /// A deadline over many attempts.
    Deadline {
        kind: ErrorKind,
        passed: bool,
    },
    /// A wait that follows no row of its own.
    Wait,
    /// Stands for the middle of a long run.
    Omitted {
        attempts: u64,
        rejections: u64,
    },
}

#[derive(Clone, PartialEq)]
pub(in crate::toolkit::testing) enum Ending {
    Succeeded,
    Failed(String),
    Interrupted(ErrorKind),
    Dropped,
}

#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub(super) from: Duration,
    pub(super) to: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) planned: Duration,
    /// Shorter than planned if something cut it.
    pub(super) taken: Interval,
}

/// A count, and the times of an even sample.
#[derive(Default)]
pub(super) struct Items {
    count: u64,
    pub(super) marks: Vec<Duration>,
    halvings: u32,
}

impl Interval {
    pub(super) fn new(from: Duration, length: Duration) -> Self {
        Self { from, to: from.saturating_add(length) }
    }

    pub(super) fn length(self) -> Duration {
        self.to - self.from
    }
}

impl Items {
    pub(super) fn add(&mut self, at: Duration) {
        if self.marks.len() == MAX_MARKS {
            self.marks = self.marks.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
        if self.count.trailing_zeros() >= self.halvings {
            self.marks.push(at);
        }
        self.count += 1;
    }
}

impl Ending {
    pub(in crate::toolkit::testing) fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(plain(cause))
    }

    pub(super) fn of(outcome: &Outcome<'_>) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed(failure) => {
                failure.last_failure().map_or(Self::Failed(String::new()), Self::failed)
            }
            Outcome::Interrupted(kind) => Self::Interrupted(*kind),
            Outcome::Dropped => Self::Dropped,
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed(cause) if cause.is_empty() => "failed",
            Self::Failed(cause) => return format!("failed: {cause}"),
            Self::Interrupted(ErrorKind::AttemptTimeout) => "timed out",
            Self::Interrupted(ErrorKind::TotalTimeout) => "cut by the total",
            Self::Interrupted(_) => "cancelled",
            Self::Dropped => "dropped",
        }
        .to_owned()
    }
}

impl Row {
    pub(super) fn new(kind: Kind, from: Duration, to: Option<Duration>) -> Self {
        Self {
            kind,
            from,
            to,
            ending: None,
            endpoint: None,
            limit: None,
            connected: None,
            items: Items::default(),
            wait: None,
        }
    }

    /// Up to `now` if it still runs.
    pub(super) fn interval(&self, now: Duration) -> Interval {
        Interval { from: self.from, to: self.to.unwrap_or(now).max(self.from) }
    }

    /// The part of it that was spent connecting.
    pub(super) fn connecting(&self, now: Duration) -> Option<Interval> {
        let Interval { from, to } = self.interval(now);
        Some(Interval { from, to: self.connected?.min(to) }).filter(|it| it.to > from)
    }

    pub(super) fn is_deadline(&self) -> bool {
        matches!(self.kind, Kind::Deadline { .. })
    }

    pub(super) fn label(&self) -> String {
        match self.kind {
            Kind::Attempt { number, round, is_hedge } => {
                let round = if round > 1 { format!("round {round} ") } else { String::new() };
                let at = self
                    .endpoint
                    .as_ref()
                    .map_or(String::new(), |name| format!(" at {}", shortened(name, 20)));
                format!("{round}attempt {number}{at}{}", if is_hedge { " (hedge)" } else { "" })
            }
            Kind::Rejected => "rejected".to_owned(),
            Kind::Queued => "queued".to_owned(),
            Kind::Fallback => "fallback".to_owned(),
            Kind::Deadline { kind: ErrorKind::TotalTimeout, .. } => "total".to_owned(),
            Kind::Deadline { .. } => "outer limit".to_owned(),
            Kind::Wait => "wait".to_owned(),
            Kind::Omitted { .. } => "…".to_owned(),
        }
    }

    /// When it ran.
    pub(super) fn times(&self) -> String {
        match self.to {
            Some(to) if to == self.from => time(to),
            Some(to) => format!("{}–{}", time(self.from), time(to)),
            None => format!("{}–", time(self.from)),
        }
    }

    /// What became of it.
    pub(super) fn outcome(&self) -> String {
        let ending = match (self.kind, &self.ending) {
            (Kind::Deadline { passed: true, .. }, _) => "deadline passed".to_owned(),
            (Kind::Deadline { passed: false, .. }, _) => "not reached".to_owned(),
            (Kind::Omitted { attempts, rejections: 0 }, _) => counted(attempts, "more attempt"),
            (Kind::Omitted { attempts, rejections }, _) => {
                format!("{}, {rejections} rejected", counted(attempts, "more attempt"))
            }
            (Kind::Queued, _) => "waited for a guard".to_owned(),
            (Kind::Wait, _) => "between attempts".to_owned(),
            (Kind::Rejected, Some(Ending::Failed(why))) => why.clone(),
            (_, Some(ending)) => ending.describe(),
            (_, None) => "running".to_owned(),
        };
        let ending = match self.items.count {
            0 => ending,
            items => format!("{}, {ending}", counted(items, "item")),
        };
        match self.connected {
            None => ending,
            Some(Duration::MAX) => format!("not connected, {ending}"),
            Some(at) => format!("connected in {}, {ending}", time(at - self.from)),
        }
    }
}
