//! The retry loop. There is no other: every way to retry in memory comes through here.

mod arm;
mod settings;
mod verdict;

use std::{pin::Pin, task::Context};

pub(crate) use arm::{Arm, Arms};
use pin_project::pin_project;
pub(crate) use settings::{GiveUpEarly, OnRetry, ResetAfter, ResetOnItem, Settings};
pub use verdict::Verdict;

use crate::{
    base::{Cause, Error, Span, StopReason, Tick},
    engine::{
        Audience, Fault, Fork, Forkable, Operator, Restart, Run, Scope, Signal, Stop, inherit,
        is_last,
    },
    observe::Event,
};

#[pin_project]
pub struct Retry<O, A, E, X = ()> {
    #[pin]
    inner: O,
    tier: Tier<A, E, X>,
}

inherit!(Retry[O, A, E, X]: Restart, NoTotal);

/// All of a retry that is not pinned.
struct Tier<A, E, X> {
    arms: A,
    settings: X,
    /// When the first attempt began; `None` while idle.
    began: Option<Tick>,
    waiting_until: Option<Tick>,
    last_failure: Option<E>,
}

impl<O: Restart, A, E> Retry<O, A, E> {
    #[inline]
    pub(crate) fn new(mut inner: O, arm: A) -> Self {
        inner.expect_restarts();
        Self::idle(inner, arm, ())
    }
}

impl<O, A, E, X> Retry<O, A, E, X> {
    #[inline]
    fn idle(inner: O, arms: A, settings: X) -> Self {
        let tier = Tier { arms, settings, began: None, waiting_until: None, last_failure: None };
        Self { inner, tier }
    }

    #[inline]
    pub(crate) fn or<B>(self, arm: B) -> Retry<O, (A, B), E, X> {
        Retry::idle(self.inner, (self.tier.arms, arm), self.tier.settings)
    }

    #[inline]
    pub(crate) fn with<Y>(self, setting: Y) -> Retry<O, A, E, (X, Y)> {
        Retry::idle(self.inner, self.tier.arms, (self.tier.settings, setting))
    }
}

impl<A: Arms<E>, E, X: Settings<E>> Tier<A, E, X> {
    /// Begins the wait before the next attempt, or says why there is none.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn retry(
        &mut self,
        error: &mut Error<E>,
        run: &mut Run,
        scope: Scope<'_, E>,
    ) -> Result<(), StopReason> {
        error.remember(self.last_failure.take());
        // A cancellation can reach a retry from a chain within the chain.
        if matches!(error.cause, Cause::Cancelled) {
            return Err(StopReason::NotRetryable);
        }
        let began = self.began.expect("a tier that has failed has begun");
        let wait = self.arms.next_wait(error, began, run)?;

        let must_fit = if self.settings.gives_up_early() {
            Some(wait)
        } else {
            error.retry_after.map(Span::of)
        };
        let fits = |wait, run: &mut Run| run.now().plus(wait) < scope.cutoff;
        let in_time = |run: &mut Run| {
            must_fit.is_none_or(|wait| fits(wait, run)).then_some(()).ok_or(StopReason::NoTimeLeft)
        };
        in_time(run)?;
        // A wait that the deadline will cut leads to no retry, so it costs the budget nothing.
        if self.settings.budget().is_some_and(|budget| fits(wait, run) && !budget.try_retry()) {
            return Err(StopReason::BudgetSpent);
        }
        // Past the deadline there is no coming wait to announce.
        if run.may_start(scope) {
            self.settings.before_wait(error, wait, run);
            // A hook may have blocked.
            in_time(run)?;
            let audience = scope.audience;
            run.tell(audience, || Event::RetryScheduled {
                wait: wait.duration(),
                cause: audience.view(error),
            });
        }
        self.waiting_until = Some(run.restart_after(wait));
        Ok(())
    }

    #[inline]
    fn become_idle(&mut self) -> Option<E> {
        self.arms.reset();
        (self.began, self.waiting_until) = (None, None);
        self.last_failure.take()
    }
}

impl<O: Operator<Err = E>, A: Arms<E>, E, X: Settings<E>> Operator for Retry<O, A, E, X> {
    type Ok = O::Ok;
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, E>,
        fault: &mut Fault<E>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        let (mut inner, tier) = (this.inner, this.tier);
        if tier.began.is_none() {
            tier.began = Some(run.now());
            scope.record_call(tier.settings.budget(), run);
        }
        loop {
            if let Some(until) = tier.waiting_until {
                if !run.is_turn(until, scope) {
                    run.connecting = true;
                    return Signal::Pending;
                }
                tier.waiting_until = None;
            }
            let credit = scope.credit(tier.settings.budget());
            let signal = inner.as_mut().poll_op(cx, run, scope.with_credit(&credit), fault);
            if tier.settings.resets(&signal, run) {
                tier.arms.reset();
                tier.began = Some(run.now());
            }
            if let Signal::Failed = signal {
                let Err(reason) = tier.retry(fault.error(), run, scope) else {
                    tier.last_failure = fault.recover();
                    continue;
                };
                fault.error().stop_reason = Some(reason);
            }
            if is_last::<O>(&signal) {
                tier.become_idle();
            }
            return signal;
        }
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, E>) -> Option<E> {
        let this = self.project();
        let earlier = this.tier.become_idle();
        this.inner.stop(why, audience).or(earlier)
    }
}

/// A part of a retry that a hedge can make an idle twin of.
pub trait Twin {
    fn twin(&mut self) -> Self;
}

impl Twin for () {
    fn twin(&mut self) {}
}

impl<A: Twin, B: Twin> Twin for (A, B) {
    fn twin(&mut self) -> Self {
        (self.0.twin(), self.1.twin())
    }
}

#[diagnostic::do_not_recommend]
impl<O: Fork, A: Twin, E, X: Twin> Fork for Retry<O, A, E, X> {}

impl<O: Fork, A: Twin, E, X: Twin> Forkable for Retry<O, A, E, X> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self::idle(this.inner.fork(), this.tier.arms.twin(), this.tier.settings.twin())
    }
}
