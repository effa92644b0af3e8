use std::marker::PhantomData;
use std::pin::Pin;

use super::source::HasCursor;
use crate::base::Error;
use crate::engine::{Cx, Layer, Operator, Same, Signal, Stopping, inherit};

pub struct RepairCursor<F, C>(F, PhantomData<fn(&mut C)>);

inherit!(RepairCursor[F, C]: Restart, NoTotal, SingleAttempt);

impl<F, C> Unpin for RepairCursor<F, C> {}

impl<F, C> RepairCursor<F, C> {
    pub(crate) fn new(repair: F) -> Self {
        Self(repair, PhantomData)
    }
}

impl<O: Operator + HasCursor<C>, F: FnMut(&mut C, &Error<O::Err>), C> Layer<O>
    for RepairCursor<F, C>
{
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let signal = inner.as_mut().poll_op(cx.reborrow());
        if let Signal::Failed = signal {
            let (repair, error) = (&mut self.get_mut().0, cx.error.get());
            cx.state.call_user(|| inner.with_cursor(|cursor| repair(cursor, error)));
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
