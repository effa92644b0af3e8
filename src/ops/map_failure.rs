use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::engine::{
    Audience, Fault, Fork, Forkable, Operator, Run, Scope, Share, Signal, Stop, inherit,
};

#[pin_project]
pub struct MapFailure<O, F> {
    #[pin]
    inner: O,
    map: Share<F>,
}

inherit!(MapFailure[O, F]: Restart, NoTotal, SingleAttempt, Fork);

impl<O, F> MapFailure<O, F> {
    pub(crate) fn new(inner: O, map: F) -> Self {
        Self { inner, map: Share::Owned(map) }
    }
}

impl<O: Operator, F: FnMut(O::Err) -> E, E> Operator for MapFailure<O, F> {
    type Ok = O::Ok;
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, E>,
        fault: &mut Fault<E>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        let mut unmapped = Fault::none();
        match this.inner.poll_op(cx, run, scope.retyped(), &mut unmapped) {
            Signal::Failed => {
                run.user_code_ran();
                fault.raise(
                    unmapped.take().map_last(|failure| Some(this.map.with(|map| map(failure)))),
                )
            }
            signal => signal,
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, E>) -> Option<E> {
        let this = self.project();
        this.inner.stop(why, audience.retyped()).map(|failure| this.map.with(|map| map(failure)))
    }
}

impl<O: Fork, F> Forkable for MapFailure<O, F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), map: this.map.fork() }
    }
}
