//! The classifier and the hook of one call.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::pin::Pin;

use super::layers::{Layers, erase};
use crate::base::{Cause, Error, Refusal, Span};
use crate::breaker::Class;
use crate::engine::{Cx, Layer, Operator, Same, Signal, Stack, StopOnDrop, Stopping, inherit};
use crate::ops::source::Attempt;
use crate::ops::{AllFailures, Classifier, HookRun, Rules};

pub struct Callbacks<C, H> {
    pub(super) classifier: C,
    pub(super) hook: H,
}

impl<C> Callbacks<C, ()> {
    #[inline]
    pub(crate) fn new(classifier: C) -> Self {
        Self { classifier, hook: () }
    }
}

inherit!(Callbacks[C, H]: Restart);

impl<C, H> Unpin for Callbacks<C, H> {}

impl Default for Callbacks<AllFailures, ()> {
    fn default() -> Self {
        Self { classifier: AllFailures, hook: () }
    }
}

/// [`Callbacks`] without their types.
pub(super) trait DynCallbacks<E> {
    fn has_classifier(&self) -> bool;

    fn classify(&mut self, error: &Error<E>) -> Class;

    fn hook(&mut self) -> &mut dyn Hook<E>;
}

impl<C: Classifier<E>, H: Hook<E>, E> DynCallbacks<E> for Callbacks<C, H> {
    fn has_classifier(&self) -> bool {
        self.classifier.is_given()
    }

    fn classify(&mut self, error: &Error<E>) -> Class {
        self.classifier.classify(error)
    }

    fn hook(&mut self) -> &mut dyn Hook<E> {
        &mut self.hook
    }
}

impl<O, R, C, H, E> Layer<StopOnDrop<Stack<O, Layers<R, E>>>> for Callbacks<C, H>
where
    O: Operator<Err = E>,
    R: Rules<E>,
    C: Classifier<E>,
    H: Hook<E>,
    E: Display,
{
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut StopOnDrop<Stack<O, Layers<R, E>>>>,
        mut cx: Cx<E>,
    ) -> Signal<O::Ok> {
        inner.poll_with(|stack| {
            let mut stack = stack.project();
            let layers = stack.layer.get_mut();
            match layers.poll_directly(stack.inner.as_mut(), cx.reborrow()) {
                Ok(signal) => signal,
                Err(replay) => {
                    let (call, cx) = (erase(stack.inner), cx.reborrow());
                    Layers::<dyn Rules<E>, E>::poll(layers, call, replay, self.get_mut(), cx)
                }
            }
        })
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut StopOnDrop<Stack<O, Layers<R, E>>>>,
        stop: Stopping,
    ) -> Option<E> {
        let stack = inner.project().inner.project();
        Layers::<dyn Rules<E>, E>::stop(
            stack.layer.get_mut(),
            erase(stack.inner),
            self.get_mut(),
            stop,
        )
    }
}

/// What runs before each attempt. `()` is no hook.
pub trait Hook<E> {
    fn chooses_key(&self) -> bool {
        false
    }

    /// Gives the key that it has chosen, if any, and then `End` until it is reset.
    fn poll(&mut self, _attempt_limit: Span, _: Cx<E>) -> Signal<String> {
        Signal::End
    }

    fn reset(&mut self) {}
}

impl<E> Hook<E> for () {}

#[diagnostic::on_unimplemented(
    message = "a `before_attempt` hook cannot give `{Self}`",
    note = "give `Ok(())`, or `Ok(key)` with a `String` to choose the attempt's breaker"
)]
pub trait Choice {
    const IS_KEY: bool;

    fn into_signal<E>(self, cx: Cx<E>) -> Signal<String>;
}

impl Choice for () {
    const IS_KEY: bool = false;

    fn into_signal<E>(self, _: Cx<E>) -> Signal<String> {
        Signal::End
    }
}

impl Choice for String {
    const IS_KEY: bool = true;

    fn into_signal<E>(self, _: Cx<E>) -> Signal<String> {
        Signal::Value(self)
    }
}

/// For `persevere-reqwest`, like `without_endpoint`. `Break` has the reason for leaving out the
/// endpoint that was chosen, and `Continue` the key.
impl Choice for ControlFlow<String, String> {
    const IS_KEY: bool = true;

    fn into_signal<E>(self, mut cx: Cx<E>) -> Signal<String> {
        match self {
            Self::Continue(key) => Signal::Value(key),
            Self::Break(why) => cx.interrupt(Cause::Refused(Refusal::of_endpoint(&why)), None),
        }
    }
}

pub struct BeforeAttempt<F, R> {
    pub(super) hook: F,
    pub(super) run: HookRun<R>,
}

impl<F, R, K: Choice, E> Hook<E> for BeforeAttempt<F, R>
where
    F: FnMut(Attempt) -> R,
    R: Future<Output = Result<K, E>>,
{
    fn chooses_key(&self) -> bool {
        K::IS_KEY
    }

    fn poll(&mut self, attempt_limit: Span, mut cx: Cx<E>) -> Signal<String> {
        let signal = self.run.poll(cx.reborrow(), |cx| {
            let deadline = cx.deadline.due.min(cx.state.now().plus(attempt_limit));
            (self.hook)(Attempt::upcoming(cx.state, deadline))
        });
        match signal {
            Signal::Value(choice) => choice.into_signal(cx),
            Signal::Pending => Signal::Pending,
            Signal::Failed => Signal::Failed,
            Signal::End => Signal::End,
        }
    }

    fn reset(&mut self) {
        self.run = HookRun::Idle;
    }
}
