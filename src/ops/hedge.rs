use std::{pin::Pin, task::Context};

use pin_project::pin_project;

use crate::{
    base::{Span, Tick},
    budget::RetryBudget,
    engine::{Audience, Fault, Fork, Forkable, One, Operator, Run, Scope, Signal, Stop, inherit},
    observe::Event,
};

#[pin_project]
pub struct Hedge<O, E> {
    /// The first attempt runs in place, so nothing is allocated until a hedge fires.
    #[pin]
    inner: O,
    delay: Span,
    extra: u32,
    pub(crate) budget: Option<RetryBudget>,
    race: Option<Race<O, E>>,
}

inherit!(Hedge[O, E]: Restart, NoTotal, SingleAttempt, Fork);

struct Race<O, E> {
    first_is_running: bool,
    /// The running hedges, oldest first.
    hedges: Vec<Pin<Box<O>>>,
    /// How many of the extra attempts have fallen due.
    turns: u32,
    next_turn: Option<Tick>,
    last_failure: Option<E>,
    /// The running attempt that holds a later failure than that, in a retry or a hedge of its own.
    failed_last: Option<usize>,
}

impl<O: Fork, E> Hedge<O, E> {
    pub(crate) fn new(mut inner: O, delay: Span, extra: u32) -> Self {
        inner.expect_restarts();
        Self { inner, delay, extra, budget: None, race: None }
    }
}

impl<O: Operator<Err = E>, E> Race<O, E> {
    fn new() -> Self {
        Self {
            first_is_running: true,
            hedges: Vec::new(),
            turns: 0,
            next_turn: None,
            last_failure: None,
            failed_last: None,
        }
    }

    /// The `index`th oldest attempt that is still running.
    fn runner<'a>(&'a mut self, first: Pin<&'a mut O>, index: usize) -> Option<Pin<&'a mut O>> {
        match index.checked_sub(self.first_is_running.into()) {
            None => Some(first),
            Some(hedge) => self.hedges.get_mut(hedge).map(Pin::as_mut),
        }
    }

    /// Keeps the later of the race's last failure and that of the `index`th attempt.
    fn keep_later(&mut self, index: usize, failure: Option<E>) {
        if failure.is_some() && (self.failed_last == Some(index) || self.last_failure.is_none()) {
            self.last_failure = failure;
        }
    }

    /// Takes a finished attempt out of the race, and tells whether any is left.
    fn retire(&mut self, index: usize) -> bool {
        match index.checked_sub(self.first_is_running.into()) {
            None => self.first_is_running = false,
            Some(hedge) => drop(self.hedges.remove(hedge)),
        }
        self.failed_last = self
            .failed_last
            .filter(|&last| last != index)
            .map(|last| last - usize::from(last > index));
        self.first_is_running || !self.hedges.is_empty()
    }

    fn stop(
        mut self,
        mut first: Pin<&mut O>,
        mut why: Stop,
        audience: Audience<'_, E>,
    ) -> Option<E> {
        let mut index = 0;
        while let Some(runner) = self.runner(first.as_mut(), index) {
            let failure = runner.stop(why, audience);
            self.keep_later(index, failure);
            // Only the oldest has had the whole of the time.
            (why, index) = (why.excused(), index + 1);
        }
        self.last_failure
    }
}

impl<O: Operator<Err = E, Shape = One> + Fork, E> Operator for Hedge<O, E> {
    type Ok = O::Ok;
    type Err = E;
    type Shape = One;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, E>,
        fault: &mut Fault<E>,
    ) -> Signal<O::Ok> {
        let mut this = self.project();
        let budget = this.budget.as_ref();
        let race = this.race.get_or_insert_with(|| {
            scope.record_call(budget, run);
            Race::new()
        });
        let credit = scope.credit(budget);
        let mut index = 0;
        let last = loop {
            if let Some(runner) = race.runner(this.inner.as_mut(), index) {
                let failures = run.failures;
                let signal = runner.poll_op(cx, run, scope.with_credit(&credit), fault);
                if run.failures != failures {
                    race.failed_last = Some(index);
                }
                match signal {
                    Signal::Pending => index += 1,
                    Signal::Failed => {
                        race.keep_later(index, fault.error().last_failure.take());
                        if !race.retire(index) {
                            fault.error().last_failure = race.last_failure.take();
                            break Signal::Failed;
                        }
                        fault.recover();
                    }
                    won => {
                        race.retire(index);
                        break won;
                    }
                }
                continue;
            }

            if race.turns == *this.extra {
                return Signal::Pending;
            }
            let turn = *race.next_turn.get_or_insert_with(|| run.restart_after(*this.delay));
            if !run.is_turn(turn, scope) {
                return Signal::Pending;
            }
            (race.turns, race.next_turn) = (race.turns + 1, None);
            if budget.is_none_or(RetryBudget::try_retry) {
                run.tell(scope.audience, || Event::Hedged { hedge: race.turns });
                race.hedges.push(Box::pin(this.inner.as_mut().fork()));
            }
        };
        if let Some(race) = this.race.take() {
            race.stop(this.inner, Stop::Dropped, scope.audience);
            run.user_code_ran();
        }
        last
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, E>) -> Option<E> {
        let this = self.project();
        this.race.take()?.stop(this.inner, why, audience)
    }
}

impl<O: Fork, E> Forkable for Hedge<O, E> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        let (delay, extra, budget) = (*this.delay, *this.extra, this.budget.clone());
        Self { inner: this.inner.fork(), delay, extra, budget, race: None }
    }
}
