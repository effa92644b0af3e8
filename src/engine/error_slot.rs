use std::cell::Cell;
use std::mem;

use super::{Cut, Ending, PollState, Reports};
use crate::base::{Cause, Elapsed, Error, Tick, Trail};
use crate::observe::Failure;

/// Where an error stays while its signal travels down the chain.
///
/// An error is large. Inside the signal it would be copied by every operator, also on success.
#[repr(C)] // The fields that start as zero are set together.
pub struct ErrorSlot<E> {
    error: Option<Error<E>>,
    /// Left by a failover that is stopped, for the error that is about to be raised.
    pub(crate) trail: Cell<Option<Box<Trail>>>,
    /// Set by `observe`, so that no other operator needs `E: Display`.
    pub(crate) display: Option<fn(&E) -> Failure<'_>>,
    /// Set by `flatten_errors`, above which a failure is the error of a chain.
    pub(crate) attempts_of: Option<fn(&E) -> u32>,
    /// The errors of the hedged attempts that failed before it, which may have demanded a wait.
    pub(crate) earlier: Option<Box<[Error<E>]>>,
}

impl<E> ErrorSlot<E> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            error: None,
            earlier: None,
            trail: Cell::new(None),
            display: None,
            attempts_of: None,
        }
    }

    #[inline(never)]
    pub(super) fn raise_failure(
        &mut self,
        failure: E,
        state: &mut PollState,
        began: Tick,
        reports: Reports,
    ) {
        // The usual case calls nothing, and so saves no registers.
        if began == Tick::ORIGIN
            && reports.is_empty()
            && self.attempts_of.is_none()
            && *state.nested_attempts() == 0
            && !self.is_set()
        {
            self.raise(|| Cause::Failed, Some(failure), state, began);
        } else {
            self.report_failure(failure, state, began, reports);
        }
    }

    #[inline(never)]
    fn report_failure(&mut self, failure: E, state: &mut PollState, began: Tick, reports: Reports) {
        reports.update(|report| report.failed = true);
        if let Some(attempts_of) = self.attempts_of {
            let nested = state.nested_attempts();
            *nested = nested.saturating_add_unsigned(attempts_of(&failure)).saturating_sub(1);
        }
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
        reports: Reports,
    ) {
        if let Cause::Timeout(_) = cause {
            reports.update(|report| report.cut = Some(Cut::First));
        }
        self.raise(|| cause, last, state, began);
        self.attach_trail();
    }

    pub(crate) fn attach_trail(&mut self) {
        self.get().trail = self.trail.take();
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
        let attempts = { *state.attempts() }.saturating_add_signed(*state.nested_attempts());
        // User code has led to every error, if only a destructor.
        state.user_code_ran();
        state.timed_out_by = None;
        let origin = state.origin();
        let began = origin.instant_of(began).unwrap_or(origin.0);
        // With nothing left that can unwind, the error is written straight into its place.
        self.error = None;
        self.set(Error::new(cause(), attempts, Elapsed::RunningSince(began), last_failure));
    }

    pub(crate) fn change_cause(&mut self, cause: Cause) {
        let Error { attempts, elapsed, last_failure, .. } = self.take();
        self.set(Error::new(cause, attempts, elapsed, last_failure));
    }

    /// Moves everything from the slot above an operator that changes the failure type.
    pub(crate) fn convert_from<F>(
        &mut self,
        other: ErrorSlot<F>,
        mut convert: impl FnMut(Error<F>) -> Error<E>,
    ) {
        if let Some(earlier) = other.earlier {
            self.earlier = Some(earlier.into_iter().map(&mut convert).collect());
        }
        self.error = other.error.map(convert);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.error.is_none() && self.earlier.is_none()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.error.is_some()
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn recover(&mut self, reports: Reports) -> Option<E> {
        self.report_recovery(reports);
        if let Some(Error { cause: Cause::Failed, trail: None, last_failure, .. }) = &mut self.error
        {
            let last_failure = last_failure.take();
            // It owns nothing more, and its destructor would be a call.
            mem::forget(self.error.take());
            return last_failure;
        }
        self.take().last_failure
    }

    /// [`recover`](Self::recover) for an operator that still needs the whole error.
    pub(crate) fn set_aside(&mut self, reports: Reports) -> Error<E> {
        self.report_recovery(reports);
        self.take()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn report_recovery(&mut self, reports: Reports) {
        if !reports.is_empty() {
            let error = self.get();
            reports.update(|report| {
                report.recovered_from_timeout |= error.is_timeout();
                report.recovered_from.get_or_insert(match error.cause {
                    Cause::Failed => Ending::Failure,
                    Cause::Timeout(deadline) => Ending::Timeout(deadline),
                    _ => Ending::Other,
                });
            });
        }
        self.clear_earlier();
    }

    /// The error as observers see it.
    pub(crate) fn view(&mut self) -> Error<Failure<'_>> {
        let display = self.display;
        self.get().as_ref().map_last(|failure| Some(display?(failure)))
    }

    /// The outcome that an operator's last signal stands for.
    pub(crate) fn view_if_failed(&mut self) -> Option<Error<Failure<'_>>> {
        self.error.is_some().then(|| self.view())
    }

    /// Gives `answer` back, and spares the caller a destructor that has nothing to do.
    #[inline]
    pub(crate) fn unused<T>(self, answer: T) -> T {
        debug_assert!(self.is_empty(), "an error was raised, and its signal lost");
        mem::forget(self);
        answer
    }

    /// Call on `Pending`, when a hedge may have expected a cut that did not come.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn clear_earlier(&mut self) {
        if self.earlier.is_some() {
            self.drop_earlier();
        }
    }

    #[cold]
    #[inline(never)]
    fn drop_earlier(&mut self) {
        self.earlier = None;
    }

    /// The error as the user gets it, if there is one.
    #[cold]
    #[inline(never)]
    pub(crate) fn take_for_user(&mut self) -> Option<Error<E>> {
        self.earlier = None;
        if let Some(trail) = self.error.as_mut().and_then(|error| error.trail.as_mut()) {
            trail.setback = None;
        }
        self.error.take().map(|error| Error { elapsed: error.elapsed.fixed(), ..error })
    }
}
