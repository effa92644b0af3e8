use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::{
    base::{Cause, ErrorKind},
    engine::{Audience, Fault, Operator, Run, Scope, Signal, Stop, inherit},
};

#[pin_project]
pub struct CancelOn<O, C> {
    #[pin]
    pub(crate) inner: O,
    #[pin]
    pub(crate) signal: C,
}

// Not `Restart`: the signal is a future, and comes only once.
inherit!(CancelOn[O, C]: NoTotal, SingleAttempt);

impl<O: Operator, C: Future> Operator for CancelOn<O, C> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        // The signal goes first, or a stream that is always ready could never be cancelled.
        let cancelled = this.signal.poll(cx).is_ready();
        run.user_code_ran();
        if !cancelled {
            return this.inner.poll_op(cx, run, scope, fault);
        }
        let last_failure = this.inner.stop(Stop::Excused(ErrorKind::Cancelled), scope.audience);
        fault.raise(run.interruption(scope, Cause::Cancelled, last_failure))
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        self.project().inner.stop(why, audience)
    }
}
