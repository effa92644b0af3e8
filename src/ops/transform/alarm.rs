use std::time::Duration;

use tokio::time::Instant;

use crate::base::{Span, Tick};
use crate::engine::{Cx, PollState};

/// The one time at which a [`Transform`](super::Transform) wants
/// [`on_alarm`](super::Transform::on_alarm) to be called.
///
/// Setting it replaces the time before. It goes off only while the chain is polled, and items
/// that were being waited for win a tie.
///
/// This operator fails a connection that gives fewer than `n` items in a period:
///
/// ```
/// use futures::StreamExt;
/// use persevere::{op::{Action, Alarm, Transform}, prelude::*, schedule::immediate, testing::Script};
/// use std::time::Duration;
///
/// struct AtLeast { n: u32, period: Duration, seen: u32 }
///
/// impl<T> Transform<T, &'static str> for AtLeast {
///     type Output = T;
///
///     fn on_start(&mut self, alarm: &mut Alarm) {
///         self.seen = 0;
///         alarm.set_after_waiting(self.period);
///     }
///
///     fn on_value(&mut self, item: T, _: &mut Alarm) -> Action<T, &'static str> {
///         self.seen += 1;
///         Action::Emit(item)
///     }
///
///     fn on_alarm(&mut self, alarm: &mut Alarm) -> Action<T, &'static str> {
///         alarm.set_after_waiting(self.period);
///         if std::mem::take(&mut self.seen) < self.n { Action::Fail("too slow") } else { Action::Skip }
///     }
/// }
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let secs = Duration::from_secs;
///     let server = Script::<_, &str>::new().item_after(secs(7), "price").hang();
///
///     let feed = defer_stream(|| server.stream())
///         .transform(AtLeast { n: 2, period: secs(10), seen: 0 })
///         .retry_when(|_| true, immediate().retries(1));
///
///     let last = feed.collect::<Vec<_>>().await.pop().unwrap();
///     assert_eq!(last.unwrap_err().to_string(), "failed after 2 attempts: too slow");
///     assert_eq!(server.starts(), [secs(0), secs(10)]);
/// }
/// ```
#[derive(Debug)]
pub struct Alarm(Setting);

#[derive(Debug, Clone, Copy)]
enum Setting {
    Off,
    At(Instant),
    /// Nobody is waiting for the operators above.
    Paused {
        left: Span,
    },
    Running {
        due: Tick,
    },
}

impl Alarm {
    pub(super) const OFF: Self = Self(Setting::Off);

    /// Sets it to a time on the clock, or with `None` turns it off.
    #[inline]
    pub fn set_at(&mut self, time: impl Into<Option<Instant>>) {
        self.0 = time.into().map_or(Setting::Off, Setting::At);
    }

    /// Sets it to go off once the chain has waited this long, in all, for the operators above. The
    /// consumer's own time does not count, so a slow one cannot make a source look slow.
    #[inline]
    pub fn set_after_waiting(&mut self, time: Duration) {
        self.0 = Setting::Paused { left: Span::of(time) };
    }

    /// Call on a poll that has found nothing, or that `gives_way` to other tasks. If it is not due,
    /// the chain is woken when it is.
    #[inline]
    pub(super) fn is_due<E>(&mut self, gives_way: bool, mut cx: Cx<E>) -> bool {
        // Not even a wait of zero is over before the operators above have been asked again.
        let is_too_soon = gives_way && matches!(self.0, Setting::Paused { .. });
        let due = match self.0 {
            Setting::Off => return false,
            Setting::At(time) => {
                let due = cx.state.origin().tick_at(time);
                return cx.is_due(due);
            }
            Setting::Paused { left } => cx.state.now().plus(left),
            Setting::Running { due } => due,
        };
        self.0 = Setting::Running { due };
        cx.is_due(due) && !is_too_soon
    }

    /// Asks the clock, since a source that is always ready leaves the timer unarmed.
    #[inline]
    pub(super) fn is_past(&self) -> bool {
        matches!(self.0, Setting::At(time) if time <= Instant::now())
    }

    /// Leaves out time that the consumer has taken.
    #[inline]
    pub(super) fn postpone(&mut self, by: Span) {
        if let Setting::Running { due } = &mut self.0 {
            *due = due.plus(by);
        }
    }

    /// Call when the consumer gets a value.
    #[inline]
    pub(super) fn pause(&mut self, state: &mut PollState) {
        if let Setting::Running { due } = self.0 {
            self.0 = Setting::Paused { left: due.since(state.now()) };
        }
    }
}
