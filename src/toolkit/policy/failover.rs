//! A policy's endpoints, and the limit that it puts on an attempt when none is set.
//!
//! An endpoint that hangs would use up the total, so some time is kept in reserve for the next. A slow
//! call looks the same, so that is little unless the endpoint has shown signs of a hang. A cut is harmful
//! unless another attempt follows, which only the retry below can tell. So the layer only notes that a
//! time has come, and the policy, which has both, asks the retry and polls again.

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
use crate::failover::{Members, Symptom};
use crate::guard::Cost;
use crate::ops::{Classifier, LeftOut, Route, expire};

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
    Running(Watch),
    Due(Watch, LimitKind),
    Cut(Deadline),
    /// The endpoint has just hung, but healthy ones may need more than the half.
    Spared,
    Unlimited,
}

/// When to look at a running attempt: at half of its time, and again when only the reserve is left.
#[derive(Clone, Copy)]
struct Watch {
    began: Tick,
    half: Span,
    /// The time that is left at the next look.
    reserve: Span,
}

impl Watch {
    fn length(self) -> Span {
        self.half.plus(self.half).minus(self.reserve)
    }
}

impl Failover {
    pub(super) fn new(
        members: &Arc<Members>,
        total: Option<Span>,
        cost: Option<Cost>,
        left_out: LeftOut,
    ) -> Self {
        let mut route = Route::new(members.clone());
        route.cost = cost;
        route.leave_out(left_out);
        let half = Half { total, phase: Phase::Idle, longest_cut: Span::ZERO };
        Self { route, half }
    }

    /// Call after a pending poll. True if it takes another, to cut the attempt or to look at it later.
    pub(super) fn cuts_attempt(&mut self, would_retry: impl FnOnce(Deadline) -> bool) -> bool {
        let Self { route, half } = self;
        let Phase::Due(watch, kind) = half.phase else { return false };
        let (slowest, symptom) = (route.members().slowest(), route.symptom(watch.half));
        let tenth = Span::from_nanos(watch.half.nanos() / 5);
        let reserve = match symptom {
            Symptom::None => tenth,
            Symptom::Silence => slowest.plus(slowest).max(tenth),
            Symptom::Timeout => watch.half,
        };
        let length = watch.length();
        let limit = Limit { kind, length: length.in_whole_millis(), due: watch.began.plus(length) };
        half.phase = if reserve < watch.reserve && route.has_untried() {
            Phase::Running(Watch { reserve, ..watch })
        } else if slowest >= watch.reserve {
            if symptom == Symptom::Timeout { Phase::Spared } else { Phase::Unlimited }
        } else if route.has_untried() && would_retry(limit.deadline()) {
            half.longest_cut = half.longest_cut.max(watch.half);
            Phase::Cut(limit.deadline())
        } else {
            Phase::Unlimited
        };
        matches!(half.phase, Phase::Cut(_) | Phase::Running(_))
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
    /// Without this, calls that need nearly all of the total would be cut for ever, and never be timed.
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
                left => {
                    Phase::Running(Watch { began: now, half: left.half(), reserve: left.half() })
                }
            };
        }
        let signal = match self.phase {
            Phase::Cut(deadline) => expire(inner, deadline, cx),
            Phase::Running(watch) => {
                let due = watch.began.plus(watch.length());
                // Only for the breaker to judge by: the attempt's deadline stays the total.
                let kind = if O::Shape::MANY { LimitKind::Connect } else { LimitKind::Each };
                let fair = watch.half.max(FAIR_LIMIT.min(total.half()));
                let limit = cx.limits.prepend(Limit { kind, length: fair, due });
                let report = cx.reports.prepend(Cell::default());
                let (limits, reports) = (limit.list(), report.list());
                let signal = inner.poll_op(Cx { limits, reports, ..cx.reborrow() });
                if O::Shape::MANY && report.get().connection == Some(Connection::Up) {
                    (self.phase, self.longest_cut) = (Phase::Unlimited, Span::ZERO);
                } else if matches!(signal, Signal::Pending) && cx.is_due(due) {
                    self.phase = Phase::Due(watch, kind);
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
