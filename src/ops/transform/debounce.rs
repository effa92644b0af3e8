use std::time::Duration;

use super::{Action, Alarm, Transform};

pub struct Debounce<T> {
    quiet: Duration,
    latest: Option<T>,
}

impl<T> Debounce<T> {
    pub(crate) fn new(quiet: Duration) -> Self {
        Self { quiet, latest: None }
    }
}

impl<T, E> Transform<T, E> for Debounce<T> {
    type Output = T;

    fn on_value(&mut self, item: T, alarm: &mut Alarm) -> Action<T, E> {
        self.latest = Some(item);
        // Not by the clock: a source that has not been asked has not been quiet.
        alarm.set_after_waiting(self.quiet);
        Action::Hold
    }

    fn on_alarm(&mut self, _: &mut Alarm) -> Action<T, E> {
        self.latest.take().map_or(Action::Skip, Action::Emit)
    }

    fn flush(&mut self) -> Option<T> {
        self.latest.take()
    }
}
