//! The random addition to a demanded wait, which keeps callers from returning together.

use std::time::Duration;

use super::draw::Draw;
use crate::base::saturating_from_millis;

/// What a schedule, or a part of one, adds to a demanded wait.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    /// The most that is added. It is never above `limit`.
    most: Duration,
    /// The most that the time limits allow, which also binds the jitter of an enclosing schedule.
    limit: Duration,
    /// The draw of the part that set `most`, so that the seed of that part holds.
    draw: Draw,
}

impl Spread {
    pub(crate) const NONE: Self =
        Self { most: Duration::ZERO, limit: Duration::MAX, draw: Draw::Pinned(0) };

    pub(super) fn up_to(most: Duration, draw: Draw) -> Self {
        Self { most, draw, ..Self::NONE }
    }

    /// Takes at most half of what `time_left` leaves after `demand`, so the attempt keeps the rest.
    ///
    /// A limit that the demand alone passes is lost whatever is added, so it narrows nothing.
    pub(super) fn narrowed(self, demand: Duration, time_left: Duration) -> Self {
        time_left.checked_sub(demand).map_or(self, |rest| self.limited(self.limit.min(rest / 2)))
    }

    /// The wider of two spreads, under the limits of both.
    pub(super) fn and(self, other: Self) -> Self {
        self.wider(other).limited(self.limit.min(other.limit))
    }

    /// The wider of two spreads, each under its own limit.
    pub(super) fn or(self, other: Self) -> Self {
        self.wider(other).limited(self.limit.max(other.limit))
    }

    /// The addition, in whole milliseconds.
    pub(super) fn draw(self) -> Duration {
        saturating_from_millis(self.draw.millis_between(0, self.most.as_millis()))
    }

    fn wider(self, other: Self) -> Self {
        if other.most > self.most { other } else { self }
    }

    fn limited(self, limit: Duration) -> Self {
        Self { most: self.most.min(limit), limit, ..self }
    }
}
