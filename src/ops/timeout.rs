//! What the two timeouts have in common.

use std::pin::Pin;

use crate::base::{Cause, Deadline, ErrorKind, Tick};
use crate::engine::{Cx, Observers, Operator, PollState, Signal, Stop};
use crate::observe::Event;

/// Tells observers of a deadline that begins to run, and gives it back.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn announce<E>(due: Tick, kind: ErrorKind, cx: Cx<E>) -> Tick {
    #[cold]
    #[inline(never)]
    fn emit(due: Tick, kind: ErrorKind, state: &mut PollState, observers: Observers) {
        let remaining = due.since(state.now()).duration();
        state.emit(observers, &Event::DeadlineSet { kind, remaining });
    }
    if !cx.observers.is_empty() && due != Tick::NEVER {
        emit(due, kind, cx.state, cx.observers);
    }
    due
}

/// Ends `inner` for a deadline that has passed.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn expire<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    mut cx: Cx<O::Err>,
) -> Signal<O::Ok> {
    announce_passing(deadline, cx.reborrow());
    let last_failure = inner.stop(cx.interrupting(Stop::TimedOut(deadline)));
    cx.interrupt(Cause::Timeout(deadline), last_failure)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn announce_passing<E>(deadline: Deadline, cx: Cx<E>) {
    #[cold]
    #[inline(never)]
    fn emit(deadline: Deadline, state: &mut PollState, observers: Observers) {
        state.emit(observers, &Event::DeadlinePassed { kind: deadline.kind() });
    }
    if !cx.observers.is_empty() {
        emit(deadline, cx.state, cx.observers);
    }
}
