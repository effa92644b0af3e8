//! The retry loop. There is no other: every way to retry in memory comes through here.

mod decide;
mod rules;
mod settings;
mod verdict;

use std::cell::Cell;
use std::pin::Pin;

pub(crate) use rules::*;
pub(crate) use settings::*;
pub use verdict::Verdict;

use crate::base::Tick;
use crate::engine::{
    Connection, Cx, Forkable, Layer, Limits, Operator, Shape, Signal, Stopping, inherit,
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

impl<E> Progress<E> {
    const IDLE: Self = Self { began: None, waiting_until: None, last_failure: None };

    /// Whether an attempt may run, because there is no wait or it is over.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_ready(&mut self, settings: &mut impl Settings<E>, mut cx: Cx<E>) -> bool {
        if self.began.is_none() {
            self.began = Some(cx.state.now());
            settings.begin();
            if let Some(account) = settings.account() {
                account.record_call(&cx);
            }
        } else if let Some(until) = self.waiting_until {
            if !cx.is_due(until) {
                cx.reports.update(|report| report.connection = Some(Connection::Down));
                return false;
            }
            self.waiting_until = None;
        }
        true
    }

    /// Takes the error and begins the wait before the next attempt. If there is to be none, it
    /// gives false, and leaves the error with the reason.
    #[inline(never)]
    fn retry(
        &mut self,
        rules: &mut dyn Rules<E>,
        settings: &mut impl Settings<E>,
        mut cx: Cx<E>,
    ) -> bool {
        // An error keeps the failure of an earlier attempt, unless it has a later one.
        match &mut cx.error.get().last_failure {
            Some(_) => self.last_failure = None,
            none => *none = self.last_failure.take(),
        }
        let began = self.began.expect("a retry that has failed has begun");
        match decide::next_wait(began, rules, settings, &mut cx) {
            Ok(wait) => {
                self.waiting_until = Some(cx.state.restart_after(wait));
                self.last_failure = cx.error.recover(cx.reports);
            }
            Err(reason) => cx.error.get().stop_reason = Some(reason),
        }
        self.waiting_until.is_some()
    }

    #[inline]
    fn become_idle(&mut self, rules: &mut (impl Rules<E> + ?Sized)) -> Option<E> {
        rules.reset();
        (self.began, self.waiting_until) = (None, None);
        self.last_failure.take()
    }
}

impl<O: Operator<Err = E>, A: Rules<E> + ?Sized, E, X: Settings<E>> Layer<O> for Retry<A, E, X> {
    type Err = E;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let Self { rules, settings, progress } = self.get_mut();
        while progress.is_ready(settings, cx.reborrow()) {
            let report = cx.reports.prepend(Cell::default());
            let counted = settings.account().map(|account| cx.budgets.prepend(&account.budget));
            let above = Cx {
                budgets: counted.as_ref().map_or(cx.budgets, |node| node.list()),
                reports: if X::READS_REPORT { report.list() } else { cx.reports },
                ..cx.reborrow()
            };
            let signal = inner.as_mut().poll_op(above);
            if settings.resets(&signal, report.value.get(), cx.state) {
                rules.reset();
                progress.began = Some(cx.state.now());
            }
            if let Signal::Failed = signal {
                // A wait would start any limit on a stream's item that is not running yet.
                let cutoff =
                    if O::Shape::MANY { cx.limits.cutoff_from(cx.state.now()) } else { cx.cutoff };
                // Without the list of limits, which then need not be built unless something else reads it.
                let below = Cx { limits: Limits::EMPTY, cutoff, ..cx.reborrow() };
                if progress.retry(rules.as_dyn(), settings, below) {
                    continue;
                }
            }
            if signal.is_last::<O::Shape>() {
                progress.become_idle(rules);
            }
            return signal;
        }
        Signal::Pending
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let this = self.get_mut();
        let earlier = this.progress.become_idle(&mut this.rules);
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
