//! What the two timeouts have in common.

use std::{pin::Pin, task::Poll};

use crate::{
    engine::{Operator, Run, Scope, Signal, Stop},
    error::{Cause, Deadline, ErrorKind, StopReason},
    observe::Event,
    time::Tick,
};

/// Tells observers of a deadline that begins to run, and gives it back.
#[inline]
pub(super) fn announce<E>(due: Tick, kind: ErrorKind, run: &mut Run, scope: Scope<'_, E>) -> Tick {
    if scope.audience.listeners.is_some() && due != Tick::NEVER {
        let remaining = due.since(run.now()).duration();
        run.tell(scope.audience, || Event::DeadlineSet { kind, remaining });
    }
    due
}

/// Ends `inner` for a deadline that has passed.
///
/// If a deadline further down has passed too, that one wins: this gives `Pending` and leaves it.
pub(super) fn expire<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    run: &mut Run,
    scope: Scope<'_, O::Err>,
) -> Signal<O::Ok, O::Err> {
    if !run.may_start(scope) {
        return Poll::Pending;
    }
    run.tell(scope.audience, || Event::DeadlinePassed { kind: deadline.kind() });
    let last_failure = inner.stop(Stop::Overdue(deadline), scope.audience);
    let mut error = run.error(scope, Cause::Timeout(deadline), last_failure);
    error.stop_reason = matches!(deadline, Deadline::Total(_)).then_some(StopReason::NoTimeLeft);
    Poll::Ready(Some(Err(error)))
}
