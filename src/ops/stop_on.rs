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

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let awaited = RefCell::new(self.project().0);
        let has_come = |task: &mut Context<'_>| has_come(awaited.borrow_mut().as_mut(), task);
        let finishes_connection = K::FINISHES_CONNECTION;
        let cuts = O::runs_streams() && !finishes_connection;
        // A connection that is cut is only drained once the signal has come.
        while !(cx.state.poll_user(has_come) && cuts) || inner.as_mut().drain() {
            let must_wait = &Cell::new(false);
            let request = cx.requests.prepend(Request::Shutdown {
                has_come: &has_come,
                must_wait,
                finishes_connection,
            });
            let report = cx.reports.prepend(Cell::default());
            let above = Cx { requests: request.list(), reports: report.list(), ..cx.reborrow() };
            let signal = inner.as_mut().poll_op(above);
            if !matches!(signal, Signal::Pending) || awaited.borrow().is_some() {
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

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
