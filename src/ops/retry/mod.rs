//! The retry loop. There is no other: every way to retry in memory comes through here.

mod before_retry;
mod decide;
mod rules;
mod settings;
mod turn;
mod verdict;
mod wake_on;

use std::cell::Cell;
use std::pin::Pin;
use std::task::Poll;

pub(crate) use before_retry::*;
pub(crate) use rules::*;
pub(crate) use settings::*;
pub(crate) use turn::Turn;
pub use verdict::Verdict;
pub(crate) use wake_on::WakeOn;

use crate::base::{Cause, Error, Span, StopReason, Tick};
use crate::engine::{
    Connection, Cx, ErrorSlot, Forkable, Layer, Limits, Operator, PollState, Same, Shape, Signal,
    Stop, Stopping, inherit,
};

pub struct Retry<A: ?Sized, E, X = ()> {
    pub(crate) settings: X,
    progress: Progress<E>,
    rules: A,
}

inherit!(Retry[A, E, X]: Restart, NoTotal);

impl<A: ?Sized, E, X> Unpin for Retry<A, E, X> {}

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

    pub(crate) fn or<B>(self, rule: B) -> Retry<(A, B), E, X> {
        Retry::new((self.rules, rule), self.settings)
    }

    pub(crate) fn with<Y>(self, setting: Y) -> Retry<A, E, (X, Y)> {
        Retry::new(self.rules, (self.settings, setting))
    }
}

impl<A: ?Sized, E, X> Retry<A, E, X> {
    pub(crate) fn start_at(&mut self, time: Tick) {
        self.progress.began = Some(time);
    }

    /// Whether the first rule would retry `error`, if the running attempt ended with it now.
    pub(crate) fn would_retry(&mut self, mut error: Error<E>, state: &mut PollState) -> bool
    where
        A: Rules<E>,
    {
        let began = self.progress.began.unwrap_or(Tick::ORIGIN);
        self.rules.as_dyn().cursor_of(0).has_next(began, state)
            && matches!(self.rules.next_wait(&mut error, None, state), Some(Ok(_)))
    }
}

impl<E> Progress<E> {
    const IDLE: Self = Self { began: None, waiting_until: None, last_failure: None };

    /// Whether an attempt may run, because there is no wait or it is over.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_ready(&mut self, settings: &mut impl Settings<E>, mut cx: Cx<E>) -> bool {
        if self.began.is_none() {
            self.began = Some(cx.state.now());
            if let Some(reset) = settings.reset() {
                reset.begin();
            }
            if let Some(account) = settings.account() {
                account.record_call(&cx);
            }
        } else if let Some(until) = self.waiting_until {
            let is_over = cx.is_due(until)
                || (!cx.requests.is_empty()
                    && wake_on::is_woken(until, settings.breaker(), cx.reborrow()));
            if !is_over || cx.is_stopping() {
                let end = (!cx.is_stopping()).then_some(until);
                cx.reports.update(|report| {
                    report.connection = Some(Connection::Down);
                    report.wait_ends_at = report.wait_ends_at.into_iter().chain(end).min();
                });
                return false;
            }
            self.waiting_until = None;
            if !cx.requests.is_empty() {
                wake_on::spend_signals(cx.requests, cx.state);
                settings.turn().into_iter().for_each(|turn| turn.start_by(cx.state.now()));
            }
        }
        true
    }

    /// Waits until the budget allows the retry that is due. Gives the signal to return if it does not.
    fn poll_turn<T>(
        &mut self,
        turn: &mut Turn,
        rules: &mut dyn Rules<E>,
        mut cx: Cx<E>,
    ) -> Option<Signal<T>> {
        let Poll::Ready(turn_came) = turn.poll(rules, self.began?, cx.reborrow()) else {
            return Some(Signal::Pending);
        };
        let reason = turn_came.err()?;
        let (cause, last_failure) = match self.become_idle(rules) {
            None => (Cause::Timeout(turn.last_timeout()), None),
            last_failure => (Cause::Failed, last_failure),
        };
        turn.end(false);
        let signal = cx.interrupt(cause, last_failure);
        cx.error.get().stop_reason = Some(reason);
        Some(signal)
    }

    /// Takes the error and begins the wait before the next attempt. If there is to be none, it
    /// gives false, and leaves the error with the reason.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn retry<S: Shape, X: Settings<E>>(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut X,
        mut cx: Cx<E>,
    ) -> bool {
        // Both are compiled once for all call sites, and in the first most of the work folds away.
        if !S::MANY && cx.is_plain() {
            self.retry_plainly(rules, cx.state, cx.error, cx.cutoff, settings)
        } else {
            self.retry_in_full(rules, settings, for_wait::<S, E>(&mut cx))
        }
    }

    #[inline(never)]
    fn retry_plainly(
        &mut self,
        rules: &mut dyn Rules<E>,
        state: &mut PollState,
        error: &mut ErrorSlot<E>,
        due: Tick,
        settings: &mut impl Settings<E>,
    ) -> bool {
        self.decide(rules, settings, Cx::plain(state, error, due))
    }

    #[inline(never)]
    fn retry_in_full(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut impl Settings<E>,
        cx: Cx<E>,
    ) -> bool {
        self.decide(rules, settings, cx)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn decide<X: Settings<E>>(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut X,
        mut cx: Cx<E>,
    ) -> bool {
        // An error keeps the failure of an earlier attempt, unless it has a later one.
        match &mut cx.error.get().last_failure {
            Some(_) => self.last_failure = None,
            none => *none = self.last_failure.take(),
        }
        let began = self.began.expect("a retry that has failed has begun");
        let ended = cx.error.get().kind();
        let mut decided = decide::next_wait(began, rules, settings, &mut cx);
        let is_stream = settings.reset().is_some();
        if let Some(turn) = settings.turn() {
            decided = turn.failed(ended, is_stream, decided, &mut cx);
        }
        let wait = match decided {
            Ok(wait) if X::HAS_HOOKS && decide::leads_to_retry(wait, &mut cx) => {
                let place = settings.postponed().expect("a hook has a place for it");
                *place = Some(Postponed { error: cx.error.set_aside(cx.reports), wait });
                return true;
            }
            Ok(wait) => decide::announce(wait, began, rules, settings, &mut cx),
            Err(reason) => Err(reason),
        };
        self.begin_wait(wait, cx)
    }

    /// Runs the hooks of a postponed retry, and then begins its wait. Gives the signal to return if
    /// that is not reached.
    fn poll_hooks<T, S: Shape>(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut impl Settings<E>,
        mut cx: Cx<E>,
    ) -> Option<Signal<T>> {
        let began = self.began?;
        let postponed = settings.postponed()?.take()?;
        cx.reports.update(|report| report.connection = Some(Connection::Down));
        let signal = settings.poll_hooks(&postponed.error, cx.reborrow());
        if let Signal::Pending = signal {
            *settings.postponed()? = Some(postponed);
            return Some(Signal::Pending);
        }
        settings.reset_hooks();
        if let Signal::Failed = signal {
            return Some(Signal::Failed);
        }
        let Postponed { error, wait } = postponed;
        cx.error.set(error);
        let mut cx = for_wait::<S, E>(&mut cx);
        let wait = decide::check_again(wait, began, rules, &mut cx)
            .and_then(|()| decide::announce(wait, began, rules, settings, &mut cx));
        (!self.begin_wait(wait, cx)).then_some(Signal::Failed)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin_wait(&mut self, wait: Result<Span, StopReason>, mut cx: Cx<E>) -> bool {
        let wait = match wait {
            Ok(wait) => wait,
            Err(reason) => {
                cx.error.get().stop_reason = Some(reason);
                return false;
            }
        };
        let may_skip = cx.requests.is_empty() && cx.may_start();
        let until = cx.state.restart_after(wait);
        self.waiting_until = (until != Tick::ORIGIN || !may_skip).then_some(until);
        if !cx.requests.is_empty() && cx.error.get().retry_after.is_some() {
            wake_on::note_demand(until, cx.requests);
        }
        self.last_failure = cx.error.recover(cx.reports);
        true
    }

    #[inline]
    fn become_idle(&mut self, rules: &mut (impl Rules<E> + ?Sized)) -> Option<E> {
        rules.reset();
        (self.began, self.waiting_until) = (None, None);
        self.last_failure.take()
    }
}

/// The context in which a wait is decided. It has no list of limits, which then need not be built
/// unless something else reads it.
#[cfg_attr(not(debug_assertions), inline(always))]
fn for_wait<'s, 'b, 'c, S: Shape, E>(cx: &'s mut Cx<'_, 'b, 'c, E>) -> Cx<'s, 'b, 'c, E> {
    // A wait would start any limit on a stream's item that is not running yet.
    let cutoff = if S::MANY { cx.limits.cutoff_from(cx.state.now()) } else { cx.cutoff };
    Cx { limits: Limits::EMPTY, cutoff, ..cx.reborrow() }
}

impl<O: Operator<Err = E>, A: Rules<E> + ?Sized, E, X: Settings<E>> Layer<O> for Retry<A, E, X> {
    type Values = Same;
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let Self { rules, settings, progress } = self.get_mut();
        loop {
            if X::HAS_HOOKS
                && let Some(signal) =
                    progress.poll_hooks::<_, O::Shape>(rules.as_dyn(), settings, cx.reborrow())
            {
                if signal.is_last::<O::Shape>() {
                    progress.become_idle(rules);
                }
                return signal;
            }
            if !progress.is_ready(settings, cx.reborrow()) {
                return Signal::Pending;
            }
            if let Some(turn) = settings.turn()
                && turn.is_retrying()
                && let Some(signal) = progress.poll_turn(turn, rules.as_dyn(), cx.reborrow())
            {
                if let Signal::Failed = signal {
                    // Nothing is running, but a failover has its endpoints' reasons to add.
                    inner.stop(cx.interrupting(Stop::Dropped));
                    cx.error.attach_trail();
                }
                return signal;
            }
            let report = cx.reports.prepend(Cell::default());
            let counted = cx.budgets.prepend_any(settings.budget());
            let above = Cx {
                budgets: cx.budgets.or_longer(&counted),
                reports: if O::Shape::MANY { report.list() } else { cx.reports },
                ..cx.reborrow()
            };
            let signal = inner.as_mut().poll_op(above);
            if O::Shape::MANY
                && let Some(reset) = settings.reset()
            {
                reset.follow(&signal, &report, cx.reborrow());
                // Only now, so that the connection's own time counts towards no `within`.
                if matches!(signal, Signal::Failed) && reset.take() {
                    rules.reset();
                    progress.began = Some(cx.state.now());
                }
            }
            if let Signal::Failed = signal {
                let goes_on =
                    progress.retry::<O::Shape, X>(rules.as_dyn(), settings, cx.reborrow());
                cx.state.pass_demand_to(inner.as_mut());
                if goes_on {
                    continue;
                }
            }
            if signal.is_last::<O::Shape>() {
                progress.become_idle(rules);
                match (settings.turn(), &signal) {
                    (Some(turn), Signal::Failed) => turn.end(true),
                    (Some(turn), _) => turn.answered(&mut cx),
                    (None, _) => {}
                }
            }
            return signal;
        }
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let this = self.get_mut();
        if let Some(turn) = this.settings.turn() {
            turn.end(this.progress.waiting_until.is_none());
        }
        let mut earlier = this.progress.become_idle(&mut this.rules);
        if X::HAS_HOOKS
            && let Some(postponed) = this.settings.postponed().and_then(Option::take)
        {
            this.settings.reset_hooks();
            earlier = postponed.error.last_failure;
        }
        inner.stop(stop).or(earlier)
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
