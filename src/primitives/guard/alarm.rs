use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::base::Span;

/// The timer of a waiting caller. It is on the heap, so that a caller who never waits has none.
#[derive(Default)]
pub(super) struct Alarm(Option<Pin<Box<Sleep>>>);

/// Waits for the timer's next tick, before a refusal that no setting has asked for.
///
/// A caller who tries again at once would otherwise never yield, and a paused clock never advance.
pub(super) fn next_tick() -> Sleep {
    sleep_until(Instant::now() + Span::TIMER_TICK.duration())
}

impl Alarm {
    /// Ready once `time` has come. `None` never comes.
    pub(super) fn poll_until(&mut self, time: Option<Instant>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(time) = time else { return Poll::Pending };
        loop {
            let next = time.min(Instant::now() + Span::LONGEST_SLEEP.duration());
            let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(next)));
            if sleep.deadline() != next {
                sleep.as_mut().reset(next);
            }
            ready!(sleep.as_mut().poll(cx));
            if next == time {
                return Poll::Ready(());
            }
        }
    }
}
