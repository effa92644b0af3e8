use std::mem;
use std::pin::Pin;

use crate::base::{Span, Tick};
use crate::engine::{Cx, Layer, Many, Operator, Same, Signal, Stopping, inherit};

pub struct Heartbeat<F> {
    silence: Span,
    phase: Phase,
    make: F,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Silent {
        due: Tick,
    },
    /// The consumer has had a beat since then, and has not polled for the source.
    Beat {
        at: Tick,
    },
}

// Neither `SingleAttempt` nor `Restart`: a limit or a reset below would take a beat for an item.
inherit!(Heartbeat[F]: NoTotal);

impl<F> Unpin for Heartbeat<F> {}

impl<F> Heartbeat<F> {
    pub(crate) fn new(silence: Span, make: F) -> Self {
        Self { silence: silence.max(Span::TIMER_TICK), phase: Phase::Idle, make }
    }
}

impl<O: Operator<Shape = Many>, F: FnMut() -> O::Ok> Layer<O> for Heartbeat<F> {
    type Values = Same;
    type Err = O::Err;
    type Shape = Many;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { silence, phase, make } = self.get_mut();
        let before = mem::replace(phase, Phase::Idle);
        if let Phase::Beat { at } = before {
            cx.note_consumer_since(at);
        }
        let signal = inner.poll_op(cx.reborrow());
        let Signal::Pending = signal else { return signal };
        let due = match before {
            Phase::Silent { due } => due.plus(cx.consumer_took),
            _ => cx.state.now().plus(*silence),
        };
        if !cx.is_due(due) {
            *phase = Phase::Silent { due };
            return signal;
        }
        *phase = Phase::Beat { at: cx.state.now() };
        cx.reports.update(|report| report.is_made_up = true);
        let beat = make();
        cx.state.user_code_ran();
        Signal::Value(beat)
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.phase = Phase::Idle;
        inner.stop(stop)
    }

    fn made_item(&self) -> bool {
        matches!(self.phase, Phase::Beat { .. })
    }
}
