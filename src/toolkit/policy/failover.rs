//! A policy's endpoints, and the limit that it puts on an attempt when none is set.
//!
//! An endpoint that hangs would use up the total, so an attempt has half of the time left. Cutting it
//! is harmful unless another follows, which only the retry below can tell. So the layer only notes
//! that the half is used up, and the policy, which has both, asks the retry and polls again.

use std::cell::Cell;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::layers::{Call, below};
use crate::base::{Deadline, Span, Tick};
use crate::engine::{
    Connection, Cx, Layer, Limit, LimitKind, Operator, Same, Shape, Signal, Stop, Stopping,
};
use crate::failover::Members;
use crate::guard::Cost;
use crate::ops::{Classifier, Route, expire};

/// A breaker counts a cut after half of an attempt's limit. A caller in a hurry must not bring that
/// below half of this, or a quarter of the total.
const FAIR_LIMIT: Span = Span::of(Duration::from_secs(2));

pub(super) struct Failover {
    route: Route,
    half: Half,
}

struct Half {
    /// `None` if the policy has an attempt timeout.
    total: Option<Span>,
    phase: Phase,
    /// The longest half that was cut since the call last had an answer.
    longest_cut: Span,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Running {
        length: Span,
        due: Tick,
    },
    UsedUp {
        length: Span,
        deadline: Deadline,
    },
    Cut(Deadline),
    /// Healthy endpoints may need more than the half.
    Spared,
    Unlimited,
}

impl Failover {
    pub(super) fn new(
        members: &Arc<Members>,
        total: Option<Span>,
        cost: Option<Cost>,
    ) -> Box<Self> {
        let mut route = Route::new(members.clone());
        route.cost = cost;
        let half = Half { total, phase: Phase::Idle, longest_cut: Span::ZERO };
        Box::new(Self { route, half })
    }

    /// Call after a pending poll. True if the attempt is to be cut, which takes another poll.
    pub(super) fn cuts_attempt(&mut self, would_retry: impl FnOnce(Deadline) -> bool) -> bool {
        let Self { route, half } = self;
        let Phase::UsedUp { length, deadline } = half.phase else { return false };
        half.phase = if route.members().slowest() >= length {
            Phase::Spared
        } else if route.has_untried() && would_retry(deadline) {
            half.longest_cut = half.longest_cut.max(length);
            Phase::Cut(deadline)
        } else {
            Phase::Unlimited
        };
        matches!(half.phase, Phase::Cut(_))
    }
}

/// The layer, with the classifier that the policy lends it.
pub(super) struct FailingOver<'a, C>(pub(super) &'a mut Failover, pub(super) C);

impl<'a, T, E: Display, S: Shape, C: Classifier<E> + Unpin> Layer<Call<'a, T, E, S>>
    for FailingOver<'_, C>
{
    type Values = Same;
    type Err = E;
    type Shape = S;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut Call<'a, T, E, S>>, cx: Cx<E>) -> Signal<T> {
        let Self(Failover { route, half }, classifier) = self.get_mut();
        let call: Call<T, E, S> = inner;
        below!(call, Some(half));
        route.poll(Pin::new(&mut { call }), classifier, cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut Call<'a, T, E, S>>, stop: Stopping) -> Option<E> {
        let Self(Failover { route, half }, classifier) = self.get_mut();
        if let Stop::TimedOut(Deadline::Total(_)) = stop.why {
            half.learn_from_total(route.members());
        }
        let call: Call<T, E, S> = inner;
        below!(call, Some(half));
        route.stop(Pin::new(&mut { call }), classifier, stop)
    }
}

impl Half {
    /// Without this, calls that need over half of the total would be cut for ever, and never be timed.
    fn learn_from_total(&self, members: &Members) {
        let (slowest, cut) = (members.slowest(), self.longest_cut);
        match self.phase {
            Phase::Idle => {}
            _ if cut != Span::ZERO => members.set_slowest(slowest.max(cut.plus(cut))),
            Phase::Spared => members.set_slowest(slowest.half().half()),
            _ => {}
        }
    }
}

impl<O: Operator> Layer<O> for Half {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(mut self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Some(total) = self.total else { return inner.poll_op(cx) };
        if let Phase::Idle = self.phase {
            let now = cx.state.now();
            self.phase = match cx.state.or_inherited(cx.cutoff).since(now) {
                Span::FOREVER => Phase::Unlimited,
                left => Phase::Running { length: left.half(), due: now.plus(left.half()) },
            };
        }
        let signal = match self.phase {
            Phase::Cut(deadline) => expire(inner, deadline, cx),
            Phase::Running { length, due } => {
                // Only for the breaker to judge by: the attempt's deadline stays the total.
                let kind = if O::Shape::MANY { LimitKind::Connect } else { LimitKind::Each };
                let fair = length.max(FAIR_LIMIT.min(total.half()));
                let limit = cx.limits.prepend(Limit { kind, length: fair, due });
                let report = cx.reports.prepend(Cell::default());
                let (limits, reports) = (limit.list(), report.list());
                let signal = inner.poll_op(Cx { limits, reports, ..cx.reborrow() });
                if O::Shape::MANY && report.get().connection == Some(Connection::Up) {
                    (self.phase, self.longest_cut) = (Phase::Unlimited, Span::ZERO);
                } else if matches!(signal, Signal::Pending) && cx.is_due(due) {
                    let deadline = Limit { kind, length: length.in_whole_millis(), due }.deadline();
                    self.phase = Phase::UsedUp { length, deadline };
                }
                signal
            }
            _ => inner.poll_op(cx),
        };
        if signal.is_last::<O::Shape>() {
            self.phase = Phase::Idle;
        }
        if let Signal::Value(_) = signal {
            self.longest_cut = Span::ZERO;
        }
        signal
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        self.phase = Phase::Idle;
        inner.stop(stop)
    }
}
