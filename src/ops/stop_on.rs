use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::Context;

use pin_project::pin_project;

use super::cancel_on::has_come;
use crate::base::{Cause, ErrorKind};
use crate::engine::{Cx, Layer, Operator, Request, Same, Shape, Signal, Stop, Stopping, inherit};

/// The signal, until it has come, and what then becomes of a running stream.
#[pin_project]
pub struct StopOn<C, K = Cuts>(#[pin] pub(crate) Option<C>, pub(crate) K);

pub trait Manner {
    const FINISHES_CONNECTION: bool;
}

pub struct Cuts;

impl Manner for Cuts {
    const FINISHES_CONNECTION: bool = false;
}

pub struct Finishes;

impl Manner for Finishes {
    const FINISHES_CONNECTION: bool = true;
}

// Not `Restart`: the signal is a future, and comes only once.
inherit!(StopOn[C, K]: NoTotal, SingleAttempt);

impl<O: Operator, C: Future, K: Manner> Layer<O> for StopOn<C, K> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        let awaited = RefCell::new(self.project().0);
        let poll_signal = |task: &mut Context<'_>| has_come(awaited.borrow_mut().as_mut(), task);
        poll_until(poll_signal, K::FINISHES_CONNECTION, inner, cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}

/// Polls the source of a `map_concurrent` as if each `stop_on` below were written directly on it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn poll_source<O: Operator>(source: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
    let requests = cx.requests;
    if requests.has_shutdown() {
        poll_until(|task| requests.poll_shutdown(task), !cx.cuts_connections(), source, cx)
    } else {
        source.poll_op(cx)
    }
}

fn poll_until<O: Operator>(
    poll_signal: impl Fn(&mut Context<'_>) -> bool,
    finishes_connection: bool,
    mut inner: Pin<&mut O>,
    mut cx: Cx<O::Err>,
) -> Signal<O::Ok> {
    let is_signalled = Cell::new(false);
    let has_come = &|task: &mut Context<'_>| {
        is_signalled.set(poll_signal(task));
        is_signalled.get()
    };
    let cuts = O::runs_streams() && !finishes_connection;
    // A connection that is cut is only drained once the signal has come.
    while !(cx.state.poll_user(has_come) && cuts) || inner.runs_calls() || inner.as_mut().drain() {
        let must_wait = &Cell::new(false);
        let request =
            cx.requests.prepend(Request::Shutdown { has_come, must_wait, finishes_connection });
        let report = cx.reports.prepend(Cell::default());
        let above = Cx { requests: request.list(), reports: report.list(), ..cx.reborrow() };
        let signal = inner.as_mut().poll_op(above);
        if !matches!(signal, Signal::Pending) || !is_signalled.get() || inner.runs_calls() {
            return signal;
        }
        // What was running may have been dropped later in the same poll. Another poll tells.
        let report = report.get();
        if !cuts && must_wait.get() {
            if report.cut.is_none() && !report.race_ended {
                return signal;
            }
        } else if !(O::Shape::MANY && inner.as_mut().drain()) {
            break;
        }
    }
    let last_failure = inner.stop(cx.stopping(Stop::Aborted(ErrorKind::Cancelled)));
    cx.interrupt(Cause::Cancelled, last_failure)
}
