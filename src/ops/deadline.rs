//! What the two timeouts have in common.

use std::pin::Pin;

use crate::{
    base::{Cause, Deadline, Error, ErrorKind, StopReason, Tick},
    engine::{Audience, Operator, Run, Scope, Stop},
    observe::Event,
};

/// Tells observers of a deadline that begins to run, and gives it back.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn announce<E>(due: Tick, kind: ErrorKind, run: &mut Run, scope: Scope<'_, E>) -> Tick {
    if scope.audience.listeners.is_some() && due != Tick::NEVER {
        let remaining = due.since(run.now()).duration();
        run.tell(scope.audience, || Event::DeadlineSet { kind, remaining });
    }
    due
}

/// Ends `inner` for a deadline that has passed.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn expire<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    run: &mut Run,
    scope: Scope<'_, O::Err>,
) -> Error<O::Err> {
    let last_failure = cut(inner, deadline, scope.audience);
    let stop_reason = matches!(deadline, Deadline::Total(_)).then_some(StopReason::NoTimeLeft);
    Error { stop_reason, ..run.interruption(scope, Cause::Timeout(deadline), last_failure) }
}

#[cold]
fn cut<O: Operator>(
    inner: Pin<&mut O>,
    deadline: Deadline,
    audience: Audience<'_, O::Err>,
) -> Option<O::Err> {
    audience.tell(|| Event::DeadlinePassed { kind: deadline.kind() });
    inner.stop(Stop::Overdue(deadline), audience)
}
