//! What the two timeouts have in common.

use std::pin::Pin;

use crate::{
    base::{Cause, Deadline, ErrorKind, StopReason, Tick},
    engine::{ErrorSlot, Observers, Operator, PollState, Scope, Signal, Stop},
    observe::Event,
};

/// Tells observers of a deadline that begins to run, and gives it back.
#[inline]
pub(super) fn announce(due: Tick, kind: ErrorKind, state: &mut PollState, scope: Scope) -> Tick {
    #[cold]
    fn emit(due: Tick, kind: ErrorKind, state: &mut PollState, observers: Observers) {
        if due != Tick::NEVER {
            let remaining = due.since(state.now()).duration();
            state.emit(observers, || Event::DeadlineSet { kind, remaining });
        }
    }
    if !scope.observers.is_empty() {
        emit(due, kind, state, scope.observers);
    }
    due
}

/// Ends `inner` for a deadline that has passed.
#[inline]
pub(super) fn expire<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    state: &mut PollState,
    scope: Scope,
    error: &mut ErrorSlot<O::Err>,
) -> Signal<O::Ok> {
    state.emit(scope.observers, || Event::DeadlinePassed { kind: deadline.kind() });
    let last_failure = inner.stop(Stop::TimedOut(deadline), scope.observers);
    raise(deadline, last_failure, state, scope.began, error);
    Signal::Failed
}

#[cold]
#[inline(never)]
fn raise<E>(
    deadline: Deadline,
    last_failure: Option<E>,
    state: &mut PollState,
    began: Tick,
    error: &mut ErrorSlot<E>,
) {
    error.raise(Cause::Timeout(deadline), last_failure, state, began).stop_reason =
        matches!(deadline, Deadline::Total(_)).then_some(StopReason::NoTimeLeft);
}
