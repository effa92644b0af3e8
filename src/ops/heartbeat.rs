use std::pin::Pin;

use crate::base::{Span, Tick};
use crate::engine::{Cx, Layer, Many, Operator, Signal, Stopping, inherit};

pub struct Heartbeat<F> {
    silence: Span,
    due: Option<Tick>,
    make: F,
}

// Neither `SingleAttempt` nor `Restart`: a limit or a reset below would take a beat for an item.
inherit!(Heartbeat[F]: NoTotal);

impl<F> Unpin for Heartbeat<F> {}

impl<F> Heartbeat<F> {
    pub(crate) fn new(silence: Span, make: F) -> Self {
        Self { silence: silence.max(Span::TIMER_TICK), due: None, make }
    }
}

impl<O: Operator<Shape = Many>, F: FnMut() -> O::Ok> Layer<O> for Heartbeat<F> {
    type Err = O::Err;
    type Shape = Many;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { silence, due, make } = self.get_mut();
        let mut signal = inner.poll_op(cx.reborrow());
        if let Signal::Pending = signal {
            let time = *due.get_or_insert_with(|| cx.state.now().plus(*silence));
            if !cx.is_due(time) {
                return signal;
            }
            signal = Signal::Value(make());
            cx.state.user_code_ran();
        }
        *due = None;
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.due = None;
        inner.stop(stop)
    }
}
