//! The public trait for operators, and those that are written with it.

mod alarm;
mod batch;
mod builtin;
mod debounce;
mod layer;
mod relay;
mod sample;
mod state;

pub use alarm::Alarm;
pub(crate) use batch::Batch;
pub(crate) use builtin::*;
pub(crate) use debounce::Debounce;
pub(crate) use layer::{Holding, Transformed};
pub(crate) use sample::Sample;
pub(crate) use state::{Skipping, Stateful, Stateless};

use crate::base::Error;

/// An operator of your own, for values `T` and failures `E`. Add it to a chain with
/// [`transform`](crate::Chain::transform).
///
/// It is a plain state machine. The chain polls, keeps the timer and is cancel safe. A future
/// counts as a stream of one value, and ends with the first value that is emitted.
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
/// use persevere::op::{Alarm, Action, Transform};
///
/// /// Adds up the items that come without a pause.
/// struct Bursts(Option<u32>);
///
/// impl<E> Transform<u32, E> for Bursts {
///     type Output = u32;
///
///     fn on_value(&mut self, item: u32, alarm: &mut Alarm) -> Action<u32, E> {
///         *self.0.get_or_insert(0) += item;
///         alarm.set_after_waiting(Duration::from_secs(1));
///         Action::Hold
///     }
///
///     fn on_alarm(&mut self, _: &mut Alarm) -> Action<u32, E> {
///         self.0.take().map_or(Action::Skip, Action::Emit)
///     }
///
///     fn flush(&mut self) -> Option<u32> {
///         self.0.take()
///     }
/// }
///
/// let sums = defer_stream(|| stream::iter([Ok(1), Ok(2), Err("reset")])).transform(Bursts(None));
/// assert_eq!(sums.map(Result::ok).collect::<Vec<_>>().await, [Some(3), None]);
/// # }
/// ```
pub trait Transform<T, E> {
    /// The values that it emits.
    type Output;

    /// A value has come from the operators above.
    fn on_value(&mut self, value: T, alarm: &mut Alarm) -> Action<Self::Output, E>;

    /// The operators above are about to start: at the first poll, and whenever a retry or a
    /// `repeat` below starts them again. The alarm is not set.
    fn on_start(&mut self, _alarm: &mut Alarm) {}

    /// The alarm has gone off, and is no longer set.
    fn on_alarm(&mut self, _alarm: &mut Alarm) -> Action<Self::Output, E> {
        Action::Skip
    }

    /// The operators above have ended cleanly.
    ///
    /// # Errors
    ///
    /// A failure takes the place of that end.
    fn on_end(&mut self) -> Result<(), E> {
        Ok(())
    }

    /// The operators above have failed. The error goes on down the chain.
    fn on_failure(&mut self, _error: &Error<E>) {}

    /// Gives up a value that it holds. It is called until it gives `None`, and those values are
    /// yielded before a stream ends or fails, or an operator below ends it.
    ///
    /// If an operator below refuses one of its values, the rest are dropped with the connection. A
    /// [`resume_stream`](crate::resume_stream) then reads again the items that came after the last
    /// value that was delivered, so an operator that makes several values of the same items belongs
    /// below any `check`.
    fn flush(&mut self) -> Option<Self::Output> {
        None
    }
}

/// What a [`Transform`] does next, and so what becomes of the cursor of a
/// [`resume_stream`](crate::resume_stream). The trait has an example.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action<U, E> {
    /// Passes on a value, which stands for all the items so far.
    Emit(U),
    /// Keeps the item, for a value that it will emit or [flush](Transform::flush). If that is never
    /// delivered, the cursor goes back.
    Hold,
    /// Emits nothing, and drops the item for good.
    Skip,
    /// Ends the attempt with this failure. The cursor stays before the item.
    Fail(E),
}
