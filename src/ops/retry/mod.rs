//! The retry loop. There is no other: every way to retry in memory comes through here.

mod rules;
mod settings;
mod verdict;

use std::{cell::Cell, pin::Pin};

pub(crate) use rules::{Rule, Rules};
pub(crate) use settings::{GiveUpEarly, OnRetry, ResetAfter, ResetOnItem, Settings};
pub use verdict::Verdict;

use crate::{
    base::{Cause, Span, StopReason, Tick},
    engine::{
        Connection, ErrorSlot, Forkable, Layer, Observers, Operator, PollState, Scope, Signal,
        Stop, inherit,
    },
    observe::Event,
};

pub struct Retry<A, E, X = ()> {
    rules: A,
    settings: X,
    progress: Progress<E>,
}

inherit!(Retry[A, E, X]: Restart, NoTotal);

impl<A, E, X> Unpin for Retry<A, E, X> {}

/// The part of a retry that does not depend on the user's closures.
struct Progress<E> {
    /// When the first attempt began; `None` while idle.
    began: Option<Tick>,
    waiting_until: Option<Tick>,
    last_failure: Option<E>,
}

impl<A, E, X> Retry<A, E, X> {
    #[inline]
    pub(crate) fn new(rules: A, settings: X) -> Self {
        Self { rules, settings, progress: Progress::IDLE }
    }

    #[inline]
    pub(crate) fn or<B>(self, rule: B) -> Retry<(A, B), E, X> {
        Retry::new((self.rules, rule), self.settings)
    }

    #[inline]
    pub(crate) fn with<Y>(self, setting: Y) -> Retry<A, E, (X, Y)> {
        Retry::new(self.rules, (self.settings, setting))
    }
}

impl<E> Progress<E> {
    const IDLE: Self = Self { began: None, waiting_until: None, last_failure: None };

    /// Whether an attempt may run, because there is no wait or it is over.
    #[inline]
    fn is_ready(
        &mut self,
        settings: &impl Settings<E>,
        state: &mut PollState,
        scope: Scope,
    ) -> bool {
        if self.began.is_none() {
            self.began = Some(state.now());
            settings.budget().inspect(|budget| scope.record_call(budget, *state.attempts()));
        } else if self.waiting_until.is_some_and(|until| wait_is_over(until, state, scope)) {
            self.waiting_until = None;
        }
        self.waiting_until.is_none()
    }

    /// Takes the error and begins the wait before the next attempt. If there is to be none, it
    /// gives false, and leaves the error with the reason.
    #[inline(never)]
    fn retry(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut impl Settings<E>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<E>,
    ) -> bool {
        // An error keeps the failure of an earlier attempt, unless it has a later one.
        match &mut error.get().last_failure {
            Some(_) => self.last_failure = None,
            none => *none = self.last_failure.take(),
        }
        let began = self.began.expect("a retry that has failed has begun");
        match next_wait(began, rules, settings, state, scope, error) {
            Ok(wait) => {
                self.waiting_until = Some(state.restart_after(wait));
                self.last_failure = error.recover();
            }
            Err(reason) => error.get().stop_reason = Some(reason),
        }
        self.waiting_until.is_some()
    }

    #[inline]
    fn become_idle(&mut self) -> Option<E> {
        (self.began, self.waiting_until) = (None, None);
        self.last_failure.take()
    }
}

#[inline]
fn wait_is_over(until: Tick, state: &mut PollState, scope: Scope) -> bool {
    let over = state.is_due(until, scope.cutoff);
    if !over {
        scope.report(|report| report.connection = Some(Connection::Down));
    }
    over
}

#[inline]
fn next_wait<E>(
    began: Tick,
    rules: &mut dyn Rules<E>,
    settings: &mut impl Settings<E>,
    state: &mut PollState,
    scope: Scope,
    error: &mut ErrorSlot<E>,
) -> Result<Span, StopReason> {
    // A cancellation can reach a retry from a chain within the chain.
    if matches!(error.get().cause, Cause::Cancelled) {
        return Err(StopReason::NotRetryable);
    }
    let wait = rules.next_wait(error.get(), began, state)?;

    let must_fit =
        if settings.gives_up_early() { Some(wait) } else { error.get().retry_after.map(Span::of) };
    let fits = |wait, state: &mut PollState| state.now().plus(wait) < scope.cutoff;
    let in_time = |state: &mut PollState| {
        must_fit.is_none_or(|wait| fits(wait, state)).then_some(()).ok_or(StopReason::NoTimeLeft)
    };
    in_time(state)?;
    // A wait that the deadline will cut leads to no retry, so it costs the budget nothing.
    if settings.budget().is_some_and(|budget| fits(wait, state) && !budget.try_retry()) {
        return Err(StopReason::BudgetSpent);
    }
    // Past the deadline there is no coming wait to announce.
    if state.may_start(scope) {
        settings.before_wait(error.get(), wait, state);
        // A hook may have blocked.
        in_time(state)?;
        state.emit(scope.observers, || Event::RetryScheduled {
            wait: wait.duration(),
            cause: error.view(),
        });
    }
    Ok(wait)
}

impl<O: Operator<Err = E>, A: Rules<E>, E, X: Settings<E>> Layer<O> for Retry<A, E, X> {
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(
        self: Pin<&mut Self>,
        mut inner: Pin<&mut O>,
        state: &mut PollState,
        scope: Scope,
        error: &mut ErrorSlot<E>,
    ) -> Signal<O::Ok> {
        let Self { rules, settings, progress } = self.get_mut();
        while progress.is_ready(settings, state, scope) {
            let (counted, report) = (settings.budget(), scope.reports.prepend(Cell::default()));
            let counted = counted.map(|budget| scope.budgets.prepend(budget));
            let above = Scope {
                budgets: counted.as_ref().map_or(scope.budgets, |node| node.list()),
                reports: if X::READS_REPORT { report.list() } else { scope.reports },
                ..scope
            };
            let signal = inner.as_mut().poll_op(state, above, error);
            if settings.resets(&signal, report.value.get(), state) {
                rules.reset();
                progress.began = Some(state.now());
            }
            if matches!(signal, Signal::Failed)
                && progress.retry(rules, settings, state, scope, error)
            {
                continue;
            }
            if signal.is_last::<O::Shape>() {
                rules.reset();
                progress.become_idle();
            }
            return signal;
        }
        Signal::Pending
    }

    fn stop(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        why: Stop,
        observers: Observers,
    ) -> Option<E> {
        let this = self.get_mut();
        this.rules.reset();
        let earlier = this.progress.become_idle();
        inner.stop(why, observers).or(earlier)
    }
}

impl<A: Forkable + Unpin, E, X: Forkable + Unpin> Forkable for Retry<A, E, X> {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        Self::new(Pin::new(&mut self.rules).fork(), Pin::new(&mut self.settings).fork())
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        Pin::new(&mut self.rules).swap_closures(Pin::new(&mut other.rules));
        Pin::new(&mut self.settings).swap_closures(Pin::new(&mut other.settings));
    }
}
