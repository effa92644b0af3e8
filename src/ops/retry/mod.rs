//! The retry loop. There is no other: every way to retry in memory comes through here.

mod before_retry;
mod decide;
mod progress;
mod rules;
mod settings;
mod turn;
mod verdict;
mod wake_on;

use std::cell::Cell;
use std::pin::Pin;

pub(crate) use before_retry::*;
use progress::Progress;
pub(crate) use rules::*;
pub(crate) use settings::*;
pub(crate) use turn::Turn;
pub use verdict::Verdict;
pub(crate) use wake_on::WakeOn;

use crate::base::{Error, Tick};
use crate::engine::{
    Cx, Forkable, Layer, Operator, PollState, Same, Shape, Signal, Stop, Stopping, inherit,
};

pub struct Retry<A: ?Sized, E, X = ()> {
    pub(crate) settings: X,
    progress: Progress<E>,
    rules: A,
}

inherit!(Retry[A, E, X]: Restart, NoTotal);

impl<A: ?Sized, E, X> Unpin for Retry<A, E, X> {}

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
