//! `map_concurrent`, which makes a call for each item of a stream.
//!
//! It is an operator and no layer, because it holds many items at once: the cursor needs a mark
//! for each, and a `drain` must not wait for what is above.

mod call;
mod checkpoint;
mod neighbours;
mod order;
mod scoped;
mod spawned;
mod state;
mod surroundings;

use std::mem;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::Poll;

pub(crate) use call::Runner;
use call::{Call, Ended};
pub(crate) use checkpoint::{Checkpoints, Tag, Untagged};
use neighbours::Neighbours;
use order::Ordered;
pub(crate) use order::{ByKey, InOrder, Order, Unordered};
use pin_project::pin_project;
pub(crate) use scoped::{InScope, Scope};
pub(crate) use spawned::Spawned;
use state::{Phase, Reads, State};
use tokio::task::coop;

use super::source::{Connects, HasCursor};
use super::stop_on;
use crate::base::{Cause, Error, ErrorKind, Span, lock};
use crate::deadline::Effect;
use crate::engine::{
    Cx, Holder, Many, NoTotal, Operator, Progress, Restart, Restartable, Sealed, Signal,
    SingleAttempt, Stop, Stopping,
};

/// More lanes than this are freed when the stream has nothing to do.
const MOST_IDLE_LANES: usize = 256;

/// `F` makes the calls, `R` runs them, `S` is their order, and `G` tags their outputs `U`.
#[pin_project(project = Projection)]
pub struct MapConcurrent<O, F, R, U, E, S = Unordered, G = Untagged> {
    // First, so that the calls are dropped before the closure that made them.
    runner: R,
    #[pin]
    inner: O,
    make: F,
    order: Ordered<S, U>,
    tag: G,
    pub(crate) window: Window,
    state: State<U, E>,
}

pub(crate) struct Window {
    /// On the calls that run at once.
    limit: usize,
    /// How many more items than that may be held. `None` until a setting says so.
    pub(crate) read_ahead: Option<usize>,
}

impl<O: Operator, F, R, U, E> MapConcurrent<O, F, R, U, E> {
    #[track_caller]
    pub(crate) fn new(inner: O, limit: usize, make: F, runner: R) -> Self {
        assert!(limit > 0, "the `limit` of `map_concurrent` must be at least 1");
        let (window, state) = (Window { limit, read_ahead: None }, State::new());
        Self { runner, inner, make, order: Ordered::new(Unordered), tag: Untagged, window, state }
    }
}

impl<O, F, R, U, E, S, G> MapConcurrent<O, F, R, U, E, S, G> {
    pub(crate) fn with_order<N>(self, new: N) -> MapConcurrent<O, F, R, U, E, N, G> {
        let Self { runner, inner, make, tag, window, state, .. } = self;
        MapConcurrent { runner, inner, make, order: Ordered::new(new), tag, window, state }
    }

    pub(crate) fn with_tag<N>(self, tag: N) -> MapConcurrent<O, F, R, U, E, S, N> {
        let Self { runner, inner, make, order, window, state, .. } = self;
        MapConcurrent { runner, inner, make, order, tag, window, state }
    }
}

impl<O, F, R, U, E, S, G> Projection<'_, O, F, R, U, E, S, G>
where
    O: Operator<Err = E, Shape = Many>,
    F: FnMut(O::Ok) -> R::Future,
    R: Runner<Output = U>,
    S: Order<O::Ok, U>,
    G: Tag<O::Ok, U>,
{
    fn holder(&self) -> Holder {
        Holder::of(&*self.state)
    }

    /// How many items this poll may read. While outputs wait for the consumer, more calls would
    /// only lengthen that queue, so under a high limit each output makes room for just one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn reads(&mut self, cx: Cx<E>) -> Reads {
        if self.state.calls < Reads::IN_A_TURN || !self.collect(cx) {
            Reads::Left(Reads::IN_A_TURN)
        } else {
            Reads::Left(1)
        }
    }

    /// Whether a call has ended. If none has, the next to do so wakes the stream.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn collect(&mut self, mut cx: Cx<E>) -> bool {
        let ended = &mut self.state.ended;
        if self.state.calls > 0 && ended.is_empty() {
            cx.poll_attempt(|task| self.runner.collect(ended, task.waker()));
        }
        !ended.is_empty()
    }

    /// Starts calls while there is room, with at most `reads` more items.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fill(&mut self, reads: &mut Reads, neighbours: &mut Neighbours, mut cx: Cx<E>) {
        let Window { limit, read_ahead } = *self.window;
        let most_held = limit.saturating_add(read_ahead.unwrap_or(0));
        // This is `may_start`, except that an item which has been read outlasts a `stop_on`.
        let cutoff = cx.state.or_inherited(cx.cutoff);
        while self.state.calls < limit && cx.state.is_before(cutoff) {
            let (number, item) = match self.order.next_item() {
                Some(released) => released,
                None if self.state.held < most_held && reads.take() => {
                    let Some(item) = self.read(neighbours, cx.reborrow()) else {
                        return *reads = Reads::NoItem;
                    };
                    cx.consumer_took = Span::ZERO;
                    let Some(admitted) = self.admit(item, cx.reborrow()) else { continue };
                    admitted
                }
                None => return,
            };
            let total = self.state.total;
            cx.run_attempt(&mut Effect::None, |_| {
                let future = (self.make)(item);
                self.runner.start(Call { number, future, total }, &mut self.state.ended);
            });
            self.state.calls += 1;
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(&mut self, neighbours: &mut Neighbours, mut cx: Cx<E>) -> Option<O::Ok> {
        match self.state.phase {
            // The chain has not been waiting for the source, so a total above must ask the clock.
            Phase::Idle | Phase::Reading => cx.state.note_item(),
            Phase::Waiting => {}
            Phase::Ahead { since } => cx.note_consumer_since(since),
            Phase::Finishing(_) | Phase::Cut(_) => return None,
        }
        neighbours.ask(G::HAS_POSITIONS);
        let signal = stop_on::poll_source(self.inner.as_mut(), cx.reborrow());
        if let Some(are_above) = neighbours.hear() {
            self.order.has_checkpoints_above |= are_above;
            if !S::KEEPS_ORDER {
                self.order.keep_from(self.state.read, self.state.held);
            }
        }
        match signal {
            Signal::Value(item) => {
                self.state.phase = Phase::Reading;
                cx.reports.update(|report| report.is_made_up = false);
                return Some(item);
            }
            Signal::Pending => self.state.phase = Phase::Waiting,
            Signal::Failed | Signal::End => {
                self.runner.wind_down();
                self.state.postpone_end(cx);
            }
        }
        None
    }

    /// Numbers an item, and gives it back unless its call must wait.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn admit(&mut self, item: O::Ok, cx: Cx<E>) -> Option<(u64, O::Ok)> {
        let (number, holder) = (self.state.read, self.holder());
        self.state.read += 1;
        self.state.held += 1;
        cx.state.call_user(|| {
            self.inner.as_mut().note(Progress::Item(&item, Some(holder.item(number))));
            self.tag.read(number, &item);
            Some((number, self.order.admit(number, item)?))
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deliver(&mut self, number: u64, output: U, cx: Cx<E>) -> Signal<G::Tagged> {
        if let Phase::Waiting = self.state.phase {
            self.state.phase = Phase::Ahead { since: cx.state.now() };
        }
        self.state.held -= 1;
        self.state.yielded = number;
        Signal::Value(self.tag.tag(number, output))
    }

    /// The answer if there is no output to yield.
    fn wait_or_end(&mut self, reads: Reads, mut cx: Cx<E>) -> Signal<G::Tagged> {
        match self.state.phase {
            Phase::Finishing(_) if self.state.held == 0 => {
                if cx.poll_attempt(|task| self.runner.poll_gone(task)).is_pending() {
                    return Signal::Pending;
                }
                let Some(error) = self.become_idle() else { return Signal::End };
                cx.error.set(*error);
                return Signal::Failed;
            }
            Phase::Waiting if self.state.held == 0 && self.runner.lanes() > MOST_IDLE_LANES => {
                self.runner.clear(&mut self.state.ended);
            }
            _ if reads == Reads::UsedUp => cx.poll_attempt(|task| task.waker().wake_by_ref()),
            Phase::Reading => cx.reports.update(|report| report.is_backed_up = true),
            _ => {}
        }
        Signal::Pending
    }

    /// Drops all items, and gives the source's error.
    fn become_idle(&mut self) -> Option<Box<Error<E>>> {
        self.runner.clear(&mut self.state.ended);
        self.order.clear();
        let holder = self.holder();
        self.inner.as_mut().note(Progress::Lost(holder));
        mem::replace(self.state, State::new()).take_error()
    }

    fn stop(&mut self, stop: Stopping) -> Option<E> {
        let postponed = self.become_idle().and_then(|error| error.last_failure);
        self.inner.as_mut().stop(stop).or(postponed)
    }

    /// Ends the stream for a call that has no output, with its panic if it had one.
    #[cold]
    fn abort(&mut self, call: Ended<U>, mut cx: Cx<E>) -> Signal<G::Tagged> {
        let last_failure = self.stop(cx.stopping(Stop::Aborted(ErrorKind::Cancelled)));
        let signal = cx.interrupt(Cause::Cancelled, last_failure);
        let Ended::Panicked(panic) = call else { return signal };
        // Whoever catches the panic and polls again must not be given a stream with a gap.
        self.state.postpone_end(cx);
        let panic = mem::replace(&mut *lock(&panic), Box::new(()));
        resume_unwind(panic)
    }
}

impl<O, F, R, U, E, S, G> Operator for MapConcurrent<O, F, R, U, E, S, G>
where
    O: Operator<Err = E, Shape = Many>,
    F: FnMut(O::Ok) -> R::Future,
    R: Runner<Output = U>,
    S: Order<O::Ok, U>,
    G: Tag<O::Ok, U>,
{
    type Ok = G::Tagged;
    type Err = E;
    type Shape = Many;

    fn runs_streams() -> bool {
        O::runs_streams()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<E>) -> Signal<G::Tagged> {
        let mut this = self.project();
        let mut neighbours = Neighbours::meet(G::HAS_POSITIONS || this.order.has_checkpoints_above);
        match this.state.phase {
            Phase::Idle => this.state.begin(cx.reborrow()),
            // Calls that are ready at once must not keep those that wait from being polled.
            Phase::Reading => match cx.poll_attempt(coop::poll_proceed) {
                Poll::Ready(budget) => budget.made_progress(),
                Poll::Pending => return Signal::Pending,
            },
            _ => {}
        }
        let mut reads = this.reads(cx.reborrow());
        loop {
            if !matches!(this.state.phase, Phase::Cut(_)) {
                this.fill(&mut reads, &mut neighbours, cx.reborrow());
            }
            if let Some((number, output)) = this.order.next_output() {
                return this.deliver(number, output, cx);
            }
            this.collect(cx.reborrow());
            match this.state.ended.pop_front() {
                Some(Ended::Returned { number, output, .. }) => {
                    this.state.calls -= 1;
                    if let Some(output) = cx.state.call_user(|| this.order.finish(number, output)) {
                        return this.deliver(number, output, cx);
                    }
                }
                Some(call) => return this.abort(call, cx),
                None => return this.wait_or_end(reads, cx),
            }
        }
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<E> {
        self.project().stop(stop)
    }

    #[inline]
    fn note(self: Pin<&mut Self>, progress: Progress<Self::Ok>) {
        let this = self.project();
        let latest = this.holder().item(this.state.yielded);
        this.inner.note(match progress {
            Progress::Item(_, to) => Progress::Passed(latest, to),
            Progress::Passed(holder, to) => Progress::Passed(holder, to),
            Progress::Lost(holder) => Progress::Lost(holder),
        });
    }

    fn drain(self: Pin<&mut Self>) -> bool {
        let Projection { runner, inner, order, state, .. } = self.project();
        if !matches!(state.phase, Phase::Idle | Phase::Cut(_)) {
            runner.clear(&mut state.ended);
            state.phase = Phase::Cut(state.take_error());
            // That drops any calls above. There is no time for calls on what is held there.
            inner.drain();
        }
        let number = |call: &Ended<U>| match call {
            Ended::Returned { number, .. } => Some(*number),
            _ => None,
        };
        // A panic is not to be swallowed.
        order.would_yield(state.ended.iter().map_while(number))
            || state.ended.iter().any(|call| matches!(call, Ended::Panicked(_)))
    }

    fn runs_calls(&self) -> bool {
        !matches!(self.state.phase, Phase::Idle | Phase::Cut(_))
    }
}

impl<O, F, R, U, E, S, G> Sealed for MapConcurrent<O, F, R, U, E, S, G> {}
#[diagnostic::do_not_recommend]
impl<O: NoTotal, F, R, U, E, S, G> NoTotal for MapConcurrent<O, F, R, U, E, S, G> {}
#[diagnostic::do_not_recommend]
impl<O: SingleAttempt, F, R, U, E, S, G> SingleAttempt for MapConcurrent<O, F, R, U, E, S, G> {}

// Not with checkpoints: they would pass the items that were dropped before a restart.
#[diagnostic::do_not_recommend]
impl<O: Restart, F, R, U, E, S> Restart for MapConcurrent<O, F, R, U, E, S> {}

impl<O: Restartable, F, R, U, E, S, G> Restartable for MapConcurrent<O, F, R, U, E, S, G> {
    fn expect_restarts(&mut self) {
        self.inner.expect_restarts();
    }
}

#[diagnostic::do_not_recommend]
impl<O: Connects<C>, F, R, U, E, S, G, C> Connects<C> for MapConcurrent<O, F, R, U, E, S, G> {
    fn connection(self: Pin<&mut Self>) -> Option<Pin<&mut C>> {
        self.project().inner.connection()
    }
}

#[diagnostic::do_not_recommend]
impl<O: HasCursor<C>, F, R, U, E, S, G, C> HasCursor<C> for MapConcurrent<O, F, R, U, E, S, G> {
    fn with_cursor(self: Pin<&mut Self>, change: impl FnOnce(&mut C)) {
        self.project().inner.with_cursor(change);
    }
}
