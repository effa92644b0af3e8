use std::pin::Pin;

use pin_project::pin_project;

use super::{
    Cx, Forkable, Holder, Operator, Progress, Restartable, Same, Sealed, Shape, Signal, Stopping,
    Values,
};
use crate::base::Span;

/// What one method of a chain adds to the operator `O` that is written above it.
///
/// `poll` and `stop` are compiled again for each call site, so they should only call `inner` and
/// the user's closures. The rest belongs in functions that do not depend on `O`.
pub trait Layer<O: Operator> {
    type Values: Values<O::Ok>;
    type Err;
    type Shape: Shape;

    /// See [`Operator::poll_op`].
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        cx: Cx<Self::Err>,
    ) -> Signal<<Self::Values as Values<O::Ok>>::Ok>;

    /// See [`Operator::stop`].
    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<Self::Err>;

    /// Whether the latest item was its own, and not one of `inner`.
    #[inline]
    fn made_item(&self) -> bool {
        false
    }

    /// See [`Operator::pause_guards`].
    #[inline]
    fn pause_guards(self: Pin<&mut Self>, _: Span) {}

    /// See [`Operator::drain`]. It is asked once `inner` holds nothing.
    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        false
    }
}

/// The operator that is `inner` with `layer` below it.
#[pin_project]
pub struct Stack<O, L> {
    #[pin]
    pub(crate) inner: O,
    #[pin]
    pub(crate) layer: L,
}

impl<O: Operator, L: Layer<O>> Operator for Stack<O, L> {
    type Ok = <L::Values as Values<O::Ok>>::Ok;
    type Err = L::Err;
    type Shape = L::Shape;

    fn runs_streams() -> bool {
        O::runs_streams()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, cx: Cx<L::Err>) -> Signal<Self::Ok> {
        let this = self.project();
        this.layer.poll(this.inner, cx)
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<L::Err> {
        let this = self.project();
        this.layer.stop(this.inner, stop)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note(self: Pin<&mut Self>, progress: Progress<Self::Ok>) {
        let this = self.project();
        this.inner.note(match progress {
            Progress::Item(..) if this.layer.made_item() => return,
            Progress::Item(item, to) => match L::Values::original(item) {
                Some(item) => Progress::Item(item, to),
                None => Progress::Passed(Holder::of(&*this.layer), to),
            },
            Progress::Passed(holder, to) => Progress::Passed(holder, to),
            Progress::Lost(holder) => Progress::Lost(holder),
        });
    }

    #[inline]
    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        let this = self.project();
        this.layer.pause_guards(wait);
        this.inner.pause_guards(wait);
    }

    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        let this = self.project();
        this.inner.drain() || this.layer.drain()
    }

    #[inline]
    fn runs_calls(&self) -> bool {
        self.inner.runs_calls()
    }
}

impl<O, L> Sealed for Stack<O, L> {}

impl<O: Restartable, L> Restartable for Stack<O, L> {
    fn expect_restarts(&mut self) {
        self.inner.expect_restarts();
    }
}

impl<O: Forkable, L: Forkable> Forkable for Stack<O, L> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), layer: this.layer.fork() }
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        let (this, other) = (self.project(), other.project());
        this.inner.swap_closures(other.inner);
        this.layer.swap_closures(other.layer);
    }
}

impl<O: Operator + ?Sized> Operator for Pin<&mut O> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        self.get_mut().as_mut().poll_op(cx)
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<O::Err> {
        self.get_mut().as_mut().stop(stop)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note(self: Pin<&mut Self>, progress: Progress<O::Ok>) {
        self.get_mut().as_mut().note(progress);
    }

    #[inline]
    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        self.get_mut().as_mut().pause_guards(wait);
    }

    #[inline]
    fn drain(self: Pin<&mut Self>) -> bool {
        self.get_mut().as_mut().drain()
    }

    #[inline]
    fn runs_calls(&self) -> bool {
        (**self).runs_calls()
    }
}

/// This and the next are for a policy's layers, which neither make items nor hold them.
impl<O: Operator, L: Layer<O, Values = Same> + Unpin + ?Sized> Layer<O> for &mut L {
    type Values = Same;
    type Err = L::Err;
    type Shape = L::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<L::Err>) -> Signal<O::Ok> {
        Pin::new(&mut **self.get_mut()).poll(inner, cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<L::Err> {
        Pin::new(&mut **self.get_mut()).stop(inner, stop)
    }
}

impl<O: Operator, L: Layer<O, Values = Same, Err = O::Err>> Layer<O> for Option<L> {
    type Values = Same;
    type Err = O::Err;
    type Shape = L::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        match self.as_pin_mut() {
            Some(layer) => layer.poll(inner, cx),
            None => inner.poll_op(cx),
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        match self.as_pin_mut() {
            Some(layer) => layer.stop(inner, stop),
            None => inner.stop(stop),
        }
    }
}
