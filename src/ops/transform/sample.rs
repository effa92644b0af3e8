use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Alarm, Transform};
use crate::base::Span;

pub struct Sample<T> {
    period: Span,
    /// The first poll, which a reconnect does not move.
    origin: Option<Instant>,
    /// When the alarm last went off, counted from the origin.
    sampled: Span,
    latest: Option<T>,
}

impl<T> Sample<T> {
    pub(crate) fn new(period: Duration) -> Self {
        Self { period: Span::of(period), origin: None, sampled: Span::ZERO, latest: None }
    }

    fn since_origin(&mut self, now: Instant) -> Span {
        Span::between(*self.origin.get_or_insert(now), now)
    }
}

impl<T, E> Transform<T, E> for Sample<T> {
    type Output = T;

    fn on_start(&mut self, _: &mut Alarm) {
        self.origin.get_or_insert_with(Instant::now);
    }

    fn on_value(&mut self, item: T, alarm: &mut Alarm) -> Action<T, E> {
        if self.latest.replace(item).is_none() {
            let now = Instant::now();
            let elapsed = self.since_origin(now);
            let past_tick = elapsed.modulo(self.period);
            if self.period == Span::ZERO || (past_tick == Span::ZERO && elapsed > self.sampled) {
                // The tick is now, but a later item may be ready too.
                alarm.set_after_waiting(Duration::ZERO);
            } else if self.period != Span::FOREVER {
                alarm.set_at(now.checked_add(self.period.minus(past_tick).duration()));
            }
        }
        Action::Hold
    }

    fn on_alarm(&mut self, _: &mut Alarm) -> Action<T, E> {
        self.sampled = self.since_origin(Instant::now());
        self.latest.take().map_or(Action::Skip, Action::Emit)
    }

    fn flush(&mut self) -> Option<T> {
        self.latest.take()
    }
}
