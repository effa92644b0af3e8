//! How a hedge gets more attempts out of one set of closures.
//!
//! A clone of a closure would copy its state, so that every attempt picked the same replica. A
//! lock around it would be compiled for every chain, hedged or not. So a fork has no closures, and
//! the hedge, which polls one attempt at a time, lends it the original's.

use std::pin::Pin;

/// An operator, or a part of one, that can be copied for a hedge.
pub trait Forkable {
    /// An idle copy with the same settings, and without the user's closures.
    #[doc(hidden)]
    fn fork(self: Pin<&mut Self>) -> Self;

    #[doc(hidden)]
    fn swap_closures(self: Pin<&mut Self>, _: Pin<&mut Self>) {}
}

impl Forkable for () {
    fn fork(self: Pin<&mut Self>) {}
}

impl<A: Forkable + Unpin, B: Forkable + Unpin> Forkable for (A, B) {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        (Pin::new(&mut self.0).fork(), Pin::new(&mut self.1).fork())
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        Pin::new(&mut self.0).swap_closures(Pin::new(&mut other.0));
        Pin::new(&mut self.1).swap_closures(Pin::new(&mut other.1));
    }
}

/// A closure or a schedule of the user's. It is `None` in a fork, except while the hedge lends it.
pub struct Closure<F>(pub(crate) Option<F>);

impl<F> Unpin for Closure<F> {}

impl<F> Closure<F> {
    pub(crate) fn get(&mut self) -> &mut F {
        let Some(closure) = &mut self.0 else { not_lent() };
        closure
    }
}

impl<F> Forkable for Closure<F> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self(None)
    }

    fn swap_closures(self: Pin<&mut Self>, other: Pin<&mut Self>) {
        std::mem::swap(self.get_mut(), other.get_mut());
    }
}

#[cold]
fn not_lent() -> ! {
    unreachable!("a hedge lends the closures to the attempt that it polls")
}
