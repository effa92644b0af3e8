use std::fmt::Display;
use std::mem;

use super::{PollState, Reports};
use crate::base::{Cause, Deadline, Elapsed, Error, StopReason, Tick};
use crate::observe::{Failure, Outcome};

/// Where an error stays while its signal travels down the chain.
///
/// An error is large. Inside the signal it would be copied by every operator, also on success.
pub struct ErrorSlot<E> {
    error: Option<Error<E>>,
    /// Set by `observe`, so that no other operator needs `E: Display`.
    pub(crate) display: Option<fn(&E) -> &dyn Display>,
}

impl<E> ErrorSlot<E> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { error: None, display: None }
    }

    #[inline(never)]
    pub(super) fn raise_failure(
        &mut self,
        failure: E,
        state: &mut PollState,
        began: Tick,
        reports: Reports,
    ) {
        reports.update(|report| report.failed = true);
        self.raise(|| Cause::Failed, Some(failure), state, began);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn raise_interruption(
        &mut self,
        cause: Cause,
        last: Option<E>,
        state: &mut PollState,
        began: Tick,
    ) {
        self.raise(|| cause, last, state, began);
    }

    /// Sets an error that happens now, and whose elapsed time counts from `began`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn raise(
        &mut self,
        cause: impl FnOnce() -> Cause,
        last_failure: Option<E>,
        state: &mut PollState,
        began: Tick,
    ) {
        // User code has led to every error, if only a destructor.
        state.user_code_ran();
        let anchor = state.anchor();
        let began = anchor.instant_of(began).unwrap_or(anchor.instant);
        // With nothing left that can unwind, the error is written straight into its place.
        self.error = None;
        let cause = cause();
        let (stop_reason, retry_after) = match &cause {
            Cause::Timeout(Deadline::Total(_)) => (Some(StopReason::NoTimeLeft), None),
            Cause::Rejected(rejection) => (None, Some(rejection.retry_after())),
            _ => (None, None),
        };
        let (attempts, elapsed) = (*state.attempts(), Elapsed::RunningSince(began));
        self.set(Error { cause, attempts, elapsed, stop_reason, retry_after, last_failure });
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn set(&mut self, error: Error<E>) {
        self.error = Some(error);
    }

    #[inline]
    pub(crate) fn get(&mut self) -> &mut Error<E> {
        self.error.as_mut().expect("a signal has said that there is an error")
    }

    pub(crate) fn take(&mut self) -> Error<E> {
        self.error.take().expect("a signal has said that there is an error")
    }

    /// Drops the error but for its last failure, which is to outlive a recovery.
    #[inline]
    pub(crate) fn recover(&mut self) -> Option<E> {
        let last_failure = self.get().last_failure.take();
        self.error = None;
        last_failure
    }

    /// The error as observers see it.
    pub(crate) fn view(&mut self) -> Failure<'_> {
        let display = self.display;
        Failure(self.get().as_ref().map_last(|failure| Some(display?(failure))))
    }

    /// The outcome that an operator's last signal stands for.
    pub(crate) fn outcome(&mut self) -> Outcome<'_> {
        if self.error.is_some() { Outcome::Failed(self.view()) } else { Outcome::Succeeded }
    }

    /// Gives `answer` back, and spares the caller a destructor that has nothing to do.
    #[inline]
    pub(crate) fn unused<T>(self, answer: T) -> T {
        debug_assert!(self.error.is_none(), "an error was raised, and its signal lost");
        mem::forget(self);
        answer
    }

    /// The error as the user gets it, if there is one.
    #[cold]
    pub(crate) fn into_error(self) -> Option<Error<E>> {
        self.error.map(|error| Error { elapsed: error.elapsed.fixed(), ..error })
    }
}
