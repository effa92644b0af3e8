use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Alarm, Transform};

pub struct Batch<T> {
    max: usize,
    within: Duration,
    items: Vec<T>,
    /// The length of the batch before. `max` may be far more than ever comes.
    expected: usize,
}

impl<T> Batch<T> {
    #[track_caller]
    pub(crate) fn new(max: usize, within: Duration) -> Self {
        assert!(max > 0, "the `max` of a batch must be at least 1");
        Self { max, within, items: Vec::new(), expected: 1 }
    }

    fn take(&mut self) -> Option<Vec<T>> {
        (!self.items.is_empty()).then(|| {
            self.expected = self.items.len();
            mem::take(&mut self.items)
        })
    }
}

impl<T, E> Transform<T, E> for Batch<T> {
    type Output = Vec<T>;

    fn on_value(&mut self, item: T, alarm: &mut Alarm) -> Action<Vec<T>, E> {
        if self.items.is_empty() {
            self.items.reserve_exact(self.expected);
            match self.within {
                // The items that are ready still join it.
                Duration::ZERO => alarm.set_after_waiting(Duration::ZERO),
                within => alarm.set_at(Instant::now().checked_add(within)),
            }
        }
        self.items.push(item);
        if self.items.len() < self.max { Action::Hold } else { self.on_alarm(alarm) }
    }

    fn on_alarm(&mut self, alarm: &mut Alarm) -> Action<Vec<T>, E> {
        alarm.set_at(None);
        self.take().map_or(Action::Skip, Action::Emit)
    }

    fn flush(&mut self) -> Option<Vec<T>> {
        self.take()
    }
}
