use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::engine::{
    Audience, Fault, Fork, Forkable, Operator, Run, Scope, Share, Signal, Stop, inherit,
};

#[pin_project]
pub struct Check<O, F> {
    #[pin]
    inner: O,
    test: Share<F>,
}

inherit!(Check[O, F]: Restart, NoTotal, SingleAttempt, Fork);

impl<O, F> Check<O, F> {
    pub(crate) fn new(inner: O, test: F) -> Self {
        Self { inner, test: Share::Owned(test) }
    }
}

impl<O: Operator, F: FnMut(&O::Ok) -> Result<(), O::Err>> Operator for Check<O, F> {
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
        let mut this = self.project();
        let signal = this.inner.as_mut().poll_op(cx, run, scope, fault);
        let Signal::Value(value) = &signal else { return signal };
        run.user_code_ran();
        let Err(failure) = this.test.with(|test| test(value)) else { return signal };
        drop(signal);
        this.inner.stop(Stop::Dropped, scope.audience);
        fault.raise(run.failure(scope, failure))
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        self.project().inner.stop(why, audience)
    }
}

impl<O: Fork, F> Forkable for Check<O, F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), test: this.test.fork() }
    }
}
