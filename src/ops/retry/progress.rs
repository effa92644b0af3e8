//! How far a retry has come. This part does not depend on the user's closures.

use std::task::Poll;

use super::{Postponed, Rules, Settings, Turn, decide, wake_on};
use crate::base::{Cause, Span, StopReason, Tick};
use crate::engine::{Connection, Cx, ErrorSlot, Limits, PollState, Shape, Signal};

pub(super) struct Progress<E> {
    /// When the first attempt began; `None` while idle.
    pub(super) began: Option<Tick>,
    pub(super) waiting_until: Option<Tick>,
    last_failure: Option<E>,
}

impl<E> Progress<E> {
    pub(super) const IDLE: Self = Self { began: None, waiting_until: None, last_failure: None };

    /// Whether an attempt may run, because there is no wait or it is over.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_ready(&mut self, settings: &mut impl Settings<E>, mut cx: Cx<E>) -> bool {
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
    pub(super) fn poll_turn<T>(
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
    pub(super) fn retry<S: Shape, X: Settings<E>>(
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
    pub(super) fn poll_hooks<T, S: Shape>(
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
        // Asked before any wait, so that a deadline that the attempt has overrun ends the call at once.
        let may_start = cx.may_start();
        let until = cx.state.restart_after(wait);
        if !cx.requests.is_empty() && cx.error.get().retry_after.is_some() {
            wake_on::note_demand(until, cx.requests);
        }
        let is_over = may_start && until == Tick::ORIGIN && cx.requests.is_empty();
        self.waiting_until = (!is_over).then_some(until);
        self.last_failure = cx.error.recover(cx.reports);
        true
    }

    #[inline]
    pub(super) fn become_idle(&mut self, rules: &mut (impl Rules<E> + ?Sized)) -> Option<E> {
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
