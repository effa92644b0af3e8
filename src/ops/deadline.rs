//! What the two timeouts have in common.

use std::pin::Pin;

use crate::{
    engine::{Operator, Run, Scope, Stop},
    error::{Cause, Deadline, Error, ErrorKind, StopReason},
    observe::Event,
    time::Tick,
};

/// Tells observers of a deadline that begins to run, and gives it back.
#[inline(always)]
pub(super) fn announce<E>(due: Tick, kind: ErrorKind, run: &mut Run, scope: Scope<'_, E>) -> Tick {
    if scope.audience.listeners.is_some() && due != Tick::NEVER {
        let remaining = due.since(run.now()).duration();
        run.tell(scope.audience, || Event::DeadlineSet { kind, remaining });
    }
    due
}

/// Ends `inner` for a deadline that has passed.
#[cold]
pub(super) fn expire<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    run: &mut Run,
    scope: Scope<'_, O::Err>,
) -> Error<O::Err> {
    run.tell(scope.audience, || Event::DeadlinePassed { kind: deadline.kind() });
    let last_failure = inner.stop(Stop::Overdue(deadline), scope.audience);
    let stop_reason = matches!(deadline, Deadline::Total(_)).then_some(StopReason::NoTimeLeft);
    Error { stop_reason, ..run.error(scope, Cause::Timeout(deadline), last_failure) }
}
