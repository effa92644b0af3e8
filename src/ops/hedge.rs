use std::cell::Cell;
use std::mem;
use std::pin::Pin;

use super::{BudgetAccount, Verdict};
use crate::base::{Error, Span, Tick};
use crate::engine::{
    Closure, Cx, ErrorSlot, Fork, Forkable, Layer, One, Operator, Report, Same, Signal, Stop,
    Stopping, inherit,
};
use crate::observe::Event;

/// The first attempt is the stack's own `inner`, so nothing is allocated until a hedge fires.
pub struct Hedge<O, E, F = NoFilter, N = NoFilter> {
    delay: Span,
    extra: u32,
    pub(crate) account: Option<BudgetAccount>,
    race: Option<Race<O, E>>,
    fatal: F,
    next: N,
}

/// The filter of `fatal_when` or `next_when`.
pub trait Filter<E> {
    fn ask(&mut self, error: &Error<E>) -> Option<Verdict>;
}

pub struct NoFilter;

impl<E> Filter<E> for NoFilter {
    fn ask(&mut self, _: &Error<E>) -> Option<Verdict> {
        None
    }
}

impl Forkable for NoFilter {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self
    }
}

impl<F: FnMut(&Error<E>) -> V, V: Into<Verdict>, E> Filter<E> for Closure<F> {
    fn ask(&mut self, error: &Error<E>) -> Option<Verdict> {
        Some(self.get()(error).into())
    }
}

inherit!(Hedge[I, E, F, N]: Restart, NoTotal, SingleAttempt);

impl<O, E, F, N> Unpin for Hedge<O, E, F, N> {}

struct Race<O, E> {
    first_is_running: bool,
    /// The running hedges, oldest first.
    hedges: Vec<Pin<Box<O>>>,
    /// How many of the extra attempts have fallen due.
    fallen_due: u32,
    next_due: Option<Tick>,
    /// How many failures have called for an attempt that has not started yet.
    owed: u32,
    /// The end of the waits that they have demanded.
    not_before: Tick,
    /// False while the first attempt waits for a guard, since the delay counts from its start.
    has_started: bool,
    /// Whether the newest hedge waits for a remote guard to say if it can start at once.
    is_asking: bool,
    last_failure: Option<E>,
    /// The running attempt that holds a later failure than that, in a retry or a hedge of its own.
    failed_last: Option<usize>,
    /// The errors of attempts that failed while others ran on. A retry below asks its filter about them.
    earlier: Vec<Error<E>>,
}

impl<O, E> Hedge<O, E> {
    pub(crate) fn new(delay: Span, extra: u32, account: Option<BudgetAccount>) -> Self {
        Self { delay, extra, account, race: None, fatal: NoFilter, next: NoFilter }
    }
}

impl<O, E, F, N> Hedge<O, E, F, N> {
    pub(crate) fn fatal_when<G>(self, filter: G) -> Hedge<O, E, Closure<G>, N> {
        let Self { delay, extra, account, race, next, fatal: _ } = self;
        Hedge { delay, extra, account, race, next, fatal: Closure(Some(filter)) }
    }

    pub(crate) fn next_when<G>(self, filter: G) -> Hedge<O, E, F, Closure<G>> {
        let Self { delay, extra, account, race, fatal, next: _ } = self;
        Hedge { delay, extra, account, race, fatal, next: Closure(Some(filter)) }
    }
}

/// A hedge that has the first attempt's closures. It gives them back on a panic too.
struct Borrower<'a, O: Forkable> {
    first: Pin<&'a mut O>,
    hedge: Pin<&'a mut O>,
}

impl<O: Forkable> Drop for Borrower<'_, O> {
    fn drop(&mut self) {
        self.first.as_mut().swap_closures(self.hedge.as_mut());
    }
}

impl<O: Operator<Err = E> + Fork, E> Race<O, E> {
    const NEW: Self = Self {
        first_is_running: true,
        hedges: Vec::new(),
        fallen_due: 0,
        next_due: None,
        owed: 0,
        not_before: Tick::ORIGIN,
        has_started: false,
        is_asking: false,
        last_failure: None,
        failed_last: None,
        earlier: Vec::new(),
    };

    /// Calls `call` with the `index`th oldest attempt that is still running, if there is one.
    fn with_attempt<R>(
        &mut self,
        mut first: Pin<&mut O>,
        index: usize,
        call: impl FnOnce(Pin<&mut O>) -> R,
    ) -> Option<R> {
        let Some(index) = index.checked_sub(self.first_is_running.into()) else {
            return Some(call(first));
        };
        let mut hedge = self.hedges.get_mut(index)?.as_mut();
        first.as_mut().swap_closures(hedge.as_mut());
        Some(call(Borrower { first, hedge }.hedge.as_mut()))
    }

    /// Keeps the later of the race's last failure and that of the `index`th attempt.
    fn keep_later(&mut self, index: usize, failure: Option<E>) {
        if failure.is_some() && (self.failed_last == Some(index) || self.last_failure.is_none()) {
            let replaced = mem::replace(&mut self.last_failure, failure);
            if let Some(owner) = self.earlier.iter_mut().find(|error| error.lacks_failure()) {
                owner.last_failure = replaced;
            }
        }
    }

    fn take_earlier(&mut self) -> Option<Box<[Error<E>]>> {
        self.drop_rejections();
        (!self.earlier.is_empty()).then(|| mem::take(&mut self.earlier).into())
    }

    /// A breaker will say again how long it stays open.
    fn drop_rejections(&mut self) {
        self.earlier.pop_if(|error| error.is_rejected());
    }

    /// Takes the `index`th attempt out of the race, and its error from the slot.
    fn note_failure(&mut self, index: usize, slot: &mut ErrorSlot<E>) {
        let mut error = slot.take();
        self.keep_later(index, error.last_failure.take());
        self.remove(index);
        self.drop_rejections();
        self.earlier.push(error);
    }

    /// Takes in what `next_when` says of the error in the slot, in a race with `extra` attempts.
    fn follow(&mut self, verdict: Verdict, extra: u32, cx: &mut Cx<E>) {
        let is_final = cx.error_is_final();
        let error = cx.error.get();
        verdict.note_demand(error, cx.state);
        match verdict {
            Verdict::Retry => error.note_match(None),
            Verdict::RetryAfter(wait) | Verdict::RetryExactly(wait) => error.note_match(Some(wait)),
            Verdict::Pass | Verdict::NotBefore(_) => return error.note_mismatch(),
            Verdict::Stop => {
                self.fallen_due = extra;
                return error.note_mismatch();
            }
        }
        let wait = error.retry_after.map_or(Span::ZERO, Span::of);
        if is_final || !cx.fits(wait) {
            self.fallen_due = extra;
        } else if wait != Span::ZERO {
            self.not_before = self.not_before.max(cx.state.now().plus(wait));
        }
        (self.owed, self.next_due) = (self.owed.saturating_add(1), None);
    }

    /// Puts the race's own error into the slot.
    fn fail<T>(&mut self, is_fatal: bool, slot: &mut ErrorSlot<E>) -> Signal<T> {
        let mut error = self.earlier.pop().expect("an attempt has failed");
        // An attempt that never started must not hide how a real one ended.
        if error.kind() == crate::ErrorKind::Refused && !is_fatal {
            error = self.earlier.pop().unwrap_or(error);
        }
        let demands = self.earlier.iter().map(|earlier| earlier.retry_after);
        error.retry_after = demands.fold(error.retry_after, Option::max);
        error.last_failure = self.last_failure.take();
        slot.set(error);
        slot.earlier = self.take_earlier();
        Signal::Failed
    }

    fn running(&self) -> usize {
        usize::from(self.first_is_running) + self.hedges.len()
    }

    /// Leaves the race running. If a deadline is about to cut it, the earlier errors go with that.
    fn wait<T>(&mut self, cx: Cx<E>) -> Signal<T> {
        if !self.earlier.is_empty() && self.running() > 0 && cx.state.has_reached(cx.cutoff) {
            cx.error.earlier = self.take_earlier();
        }
        Signal::Pending
    }

    /// Takes a finished attempt out of the race.
    fn remove(&mut self, index: usize) {
        match index.checked_sub(self.first_is_running.into()) {
            None => self.first_is_running = false,
            Some(hedge) => drop(self.hedges.remove(hedge)),
        }
        self.failed_last = self
            .failed_last
            .filter(|&last| last != index)
            .map(|last| last - usize::from(last > index));
    }

    fn stop(mut self, mut first: Pin<&mut O>, mut stop: Stopping) -> Option<E> {
        let mut index = 0;
        while let Some(failure) =
            self.with_attempt(first.as_mut(), index, |attempt| attempt.stop(stop))
        {
            self.keep_later(index, failure);
            // Only the oldest has had the whole of the time.
            (stop.why, index) = (stop.why.aborted(), index + 1);
        }
        self.last_failure
    }
}

impl<O: Operator<Err = E, Shape = One> + Fork, E, F, N> Layer<O> for Hedge<O, E, F, N>
where
    F: Filter<E>,
    N: Filter<E>,
{
    type Values = Same;
    type Err = E;
    type Shape = One;

    fn poll(self: Pin<&mut Self>, mut inner: Pin<&mut O>, mut cx: Cx<E>) -> Signal<O::Ok> {
        let this = self.get_mut();
        if let Some(account) = &mut this.account {
            account.record_call(&cx);
        }
        let budget = this.account.as_ref().map(|account| &account.budget);
        let race = this.race.get_or_insert(Race::NEW);
        let counted = budget.map(|budget| cx.budgets.prepend(budget));
        let budgets = counted.as_ref().map_or(cx.budgets, |node| node.list());
        let (mut index, mut is_new) = (0, false);
        let last = loop {
            let was_asking = index + 1 == race.running() && mem::take(&mut race.is_asking);
            let is_extra = was_asking || (is_new && race.running() > 1);
            let blank = is_extra.then(|| Report { is_extra, ..Report::default() });
            let report = cx.reports.prepend(Cell::new(blank));
            let above = Cx { budgets, reports: report.list(), ..cx.reborrow() };
            let poll = |attempt: Pin<&mut O>| attempt.poll_op(above);
            if let Some(signal) = race.with_attempt(inner.as_mut(), index, poll) {
                if report.get().failed {
                    race.failed_last = Some(index);
                }
                if let Some(earlier) = cx.error.earlier.take() {
                    race.drop_rejections();
                    race.earlier.extend(earlier);
                }
                let has_started = report.get().started > 0;
                race.has_started |= has_started;
                let is_pending = matches!(signal, Signal::Pending);
                let is_asking = is_extra && is_pending && !has_started && report.get().is_asking;
                race.is_asking |= is_asking;
                let is_held_back =
                    (mem::take(&mut is_new) || is_extra) && !has_started && !is_asking;
                // With nothing else running it is no second copy, so it may queue as the first did.
                let may_queue = !is_extra && is_pending;
                race.has_started &= !(is_held_back && may_queue);
                let is_left_out = is_held_back && !may_queue;
                if let Some(budget) = budget.filter(|_| is_left_out) {
                    budget.cancel_retry();
                }
                match signal {
                    // A callee that has a queue has no room for a second copy of a call.
                    Signal::Pending if is_left_out => {
                        let stop = cx.stopping(Stop::Dropped);
                        race.with_attempt(inner.as_mut(), index, |attempt| attempt.stop(stop));
                        race.remove(index);
                    }
                    Signal::Pending => index += 1,
                    Signal::Failed => {
                        let error = cx.error.get();
                        let fatal = cx.state.call_user(|| this.fatal.ask(error));
                        if fatal == Some(Verdict::Retry) {
                            error.note_mismatch();
                            race.note_failure(index, cx.error);
                            break race.fail(true, cx.error);
                        }
                        if let Some(verdict) = cx.state.call_user(|| this.next.ask(error)) {
                            race.follow(verdict, this.extra, &mut cx);
                            cx.state.pass_demand_to(inner.as_mut());
                        }
                        race.note_failure(index, cx.error);
                    }
                    won => {
                        race.remove(index);
                        break won;
                    }
                }
                continue;
            }

            let is_spent = race.fallen_due == this.extra;
            if race.running() == 0 && (is_spent || race.owed == 0 || cx.is_stopping()) {
                break race.fail(false, cx.error);
            }
            if is_spent || race.is_asking || (!race.has_started && race.running() > 0) {
                return race.wait(cx);
            }
            let delay = if race.owed > 0 { Span::ZERO } else { this.delay };
            let due = *race.next_due.get_or_insert_with(|| cx.state.restart_after(delay));
            let due = due.max(race.not_before);
            if cx.is_stopping() || !cx.is_due(due) {
                return race.wait(cx);
            }
            (race.fallen_due, race.next_due) = (race.fallen_due + 1, None);
            (race.owed, race.not_before) = (race.owed.saturating_sub(1), Tick::ORIGIN);
            if budget.is_none_or(|budget| budget.try_retry()) {
                cx.emit(|_| Event::Hedged { hedge: race.fallen_due });
                race.hedges.push(Box::pin(inner.as_mut().fork()));
                is_new = true;
            }
        };
        if let Some(race) = this.race.take() {
            if let Some(budget) = budget.filter(|_| race.is_asking) {
                budget.cancel_retry();
            }
            race.stop(inner, cx.stopping(Stop::Dropped));
            cx.reports.update(|report| report.race_ended = true);
        }
        last
    }

    fn stop(mut self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        self.race.take()?.stop(inner, stop)
    }
}

impl<O, E, F: Forkable + Unpin, N: Forkable + Unpin> Forkable for Hedge<O, E, F, N> {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        let (account, fatal) = (self.account.clone(), Pin::new(&mut self.fatal).fork());
        let next = Pin::new(&mut self.next).fork();
        Self { delay: self.delay, extra: self.extra, account, race: None, fatal, next }
    }

    fn swap_closures(mut self: Pin<&mut Self>, mut other: Pin<&mut Self>) {
        Pin::new(&mut self.fatal).swap_closures(Pin::new(&mut other.fatal));
        Pin::new(&mut self.next).swap_closures(Pin::new(&mut other.next));
    }
}
