use std::pin::Pin;

use tokio::time::Instant;

use super::timeout;
use crate::base::{ErrorKind, Span, Tick};
use crate::engine::{
    Cx, Forkable, Layer, Limit, LimitKind, Operator, PollState, Same, Shape, Signal, Stopping,
    inherit,
};

pub struct TimeoutTotal<L = Span> {
    setting: L,
    due: Option<Tick>,
}

inherit!(TimeoutTotal[L]: Restart);

/// A length of time, or a point in it.
pub trait Setting: Copy + Unpin {
    fn due(self, state: &mut PollState) -> Tick;

    fn limit(self, began: Tick, due: Tick) -> Limit;
}

impl Setting for Span {
    #[inline]
    fn due(self, state: &mut PollState) -> Tick {
        state.now().plus(self)
    }

    #[inline]
    fn limit(self, _: Tick, due: Tick) -> Limit {
        Limit { kind: LimitKind::Total, length: self, due }
    }
}

impl Setting for Option<Instant> {
    fn due(self, state: &mut PollState) -> Tick {
        self.map_or(Tick::NEVER, |instant| state.origin().tick_at(instant))
    }

    #[inline]
    fn limit(self, began: Tick, due: Tick) -> Limit {
        Limit::until(due, began)
    }
}

impl TimeoutTotal {
    #[inline]
    pub(crate) fn limit(&self) -> Span {
        self.setting
    }

    pub(crate) fn start_at(&mut self, time: Tick) {
        self.due = Some(time.plus(self.setting));
    }
}

impl<L: Setting> TimeoutTotal<L> {
    #[inline]
    pub(crate) fn new(setting: L) -> Self {
        Self { setting, due: None }
    }

    /// Starts the limit, unless it is running.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn due<E>(&mut self, cx: Cx<E>) -> Tick {
        if let Some(due) = self.due {
            return due;
        }
        *self.due.insert(timeout::announce(self.setting.due(cx.state), ErrorKind::TotalTimeout, cx))
    }
}

impl<O: Operator, L: Setting> Layer<O> for TimeoutTotal<L> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let this = self.get_mut();
        let due = this.due(cx.reborrow());
        let limit = cx.limits.prepend(this.setting.limit(cx.began, due));
        // A stream that is always ready would outlive its deadline. Only an item that was already
        // being waited for, or that an operator holds, may still come out.
        let is_awaited = !O::Shape::MANY || cx.state.was_pending();
        let mut may_poll = is_awaited || cx.state.is_before(due) || inner.as_mut().drain();
        loop {
            if may_poll {
                let signal = inner.as_mut().poll_op(cx.within(&limit));
                if !matches!(signal, Signal::Pending) {
                    if signal.is_last::<O::Shape>() {
                        this.due = None;
                    }
                    return signal;
                }
            }
            if !cx.is_due(due) {
                return Signal::Pending;
            }
            may_poll = O::Shape::MANY && inner.as_mut().drain();
            if !may_poll {
                break;
            }
        }
        this.due = None;
        timeout::expire(inner, limit.value.deadline(), cx)
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.due = None;
        inner.stop(stop)
    }
}

impl<L: Setting> Forkable for TimeoutTotal<L> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self::new(self.setting)
    }
}
