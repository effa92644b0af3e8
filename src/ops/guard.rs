use std::pin::Pin;
use std::task::Poll;

use pin_project::{pin_project, pinned_drop};
use tokio::time::Instant;

use crate::base::{Cause, ErrorKind, Refusal, Span};
use crate::engine::{
    Cx, Forkable, Layer, Observers, Operator, Same, Signal, Stop, Stopping, inherit,
    run_in_destructor,
};
use crate::guard::{Claim, Guard, Outcome};
use crate::observe::Event;

/// The guard's future `A` and permit `P` are parameters, so that `Send` needs no bound proved.
#[pin_project(PinnedDrop)]
pub struct Guarded<G, A, P> {
    #[pin]
    state: GuardState<A, P>,
    pub(crate) guard: G,
    /// A destructor cannot ask for `G: Guard`, so it gets the function.
    on_drop: fn(&G, Held<P>),
}

pub(crate) type GuardedBy<G, E> = Guarded<G, <G as Guard<E>>::Admit, <G as Guard<E>>::Permit>;

// Not `SingleAttempt`: a `timeout_each` below would count the wait for the guard.
inherit!(Guarded[G, A, P]: Restart, NoTotal);

#[pin_project(project = StateProjection, project_replace = StateParts)]
pub enum GuardState<A, P> {
    Idle,
    Admitting {
        #[pin]
        admit: A,
        /// `None` until it has had to wait.
        since: Option<Instant>,
        /// Whether it has had a permit, so that the operators above may be waiting too.
        is_returning: bool,
    },
    /// No attempt has started under the permit yet.
    Admitted(P),
    Running(P),
}

/// A permit on its way back to its guard.
struct Held<P> {
    permit: P,
    was_used: bool,
}

impl<P> Held<P> {
    #[inline]
    fn return_to<E>(self, guard: &impl Guard<E, Permit = P>, outcome: Outcome<'_, E>) {
        match self.was_used {
            true => guard.finish(self.permit, outcome),
            false => guard.give_back(self.permit, outcome),
        }
    }
}

/// A guard with the state that it works on, for the length of a poll.
pub(crate) struct Asking<'a, G, A, P> {
    pub(crate) guard: G,
    pub(crate) state: Pin<&'a mut GuardState<A, P>>,
}

impl<G, A, P> Unpin for Asking<'_, G, A, P> {}

impl<A: Future<Output = Result<P, Refusal>>, P> GuardState<A, P> {
    /// Gives the signal to return if the attempt is not to start.
    fn poll_permit<G, T, E>(mut self: Pin<&mut Self>, guard: &G, mut cx: Cx<E>) -> Option<Signal<T>>
    where
        G: Guard<E, Admit = A, Permit = P>,
    {
        if let Self::Admitted(_) | Self::Running(_) = *self {
            return None;
        }
        if !cx.may_start() {
            return Some(Signal::Pending);
        }
        let is_asking = guard.is_remote() && cx.reports.is_extra();
        if let Self::Idle = *self {
            let admit = if is_asking {
                guard.admit_claim(&claim_of(&mut cx).at_once())
            } else if cx.cutoff < cx.deadline.due {
                guard.admit_claim(&claim_of(&mut cx))
            } else {
                guard.admit(deadline_of(&mut cx))
            };
            self.set(Self::Admitting { admit, since: None, is_returning: false });
        }
        let StateProjection::Admitting { admit, since, .. } = self.as_mut().project() else {
            unreachable!("it was set above")
        };
        let polled = cx.state.poll_user(|task| admit.poll(task));
        let Poll::Ready(answer) = polled else {
            since.get_or_insert_with(Instant::now);
            if is_asking {
                cx.reports.update(|report| report.is_asking = true);
            }
            return Some(Signal::Pending);
        };
        let since = *since;
        let refusal = answer.map(|permit| self.set(Self::Admitted(permit))).err();
        announce_wait(since, cx.observers);
        let refusal = refusal?;
        self.set(Self::Idle);
        // The hedge leaves it out, as it does one that would have to queue.
        Some(if is_asking { Signal::Pending } else { refuse(refusal, cx) })
    }

    /// Asks again if an unused permit is no longer good. Says whether that is under way.
    #[cold]
    fn renew<G, E>(mut self: Pin<&mut Self>, guard: &G, mut cx: Cx<E>) -> bool
    where
        G: Guard<E, Admit = A, Permit = P>,
    {
        if let StateProjection::Admitted(permit) = self.as_mut().project()
            && cx.may_start()
            && !cx.state.call_user(|| guard.renew(permit))
            && let Some(permit) = self.as_mut().reset(cx.observers)
        {
            let claim = Claim { is_returning: true, ..claim_of(&mut cx) };
            cx.state.call_user(|| permit.return_to(guard, Outcome::Dropped));
            let admit = cx.state.call_user(|| guard.admit_claim(&claim));
            self.set(Self::Admitting { admit, since: None, is_returning: true });
        }
        matches!(*self, Self::Admitting { .. })
    }
}

#[inline]
fn deadline_of<E>(cx: &mut Cx<E>) -> Option<Instant> {
    cx.state.origin().instant_of(cx.state.or_inherited(cx.deadline.due))
}

/// A claim with the times of `cx`.
pub(super) fn claim_of<E>(cx: &mut Cx<E>) -> Claim {
    let start_by = cx.state.origin().instant_of(cx.state.or_inherited(cx.cutoff));
    Claim { start_by, ..Claim::new(deadline_of(cx)) }
}

impl<A, P> GuardState<A, P> {
    /// Leaves the queue, or gives the permit up.
    fn reset(self: Pin<&mut Self>, observers: Observers) -> Option<Held<P>> {
        match self.project_replace(Self::Idle) {
            StateParts::Idle => {}
            StateParts::Admitting { since, .. } => announce_wait(since, observers),
            StateParts::Admitted(permit) => return Some(Held { permit, was_used: false }),
            StateParts::Running(permit) => return Some(Held { permit, was_used: true }),
        }
        None
    }

    #[inline]
    fn set_used(mut self: Pin<&mut Self>, is_used: bool) {
        if let Some(Held { permit, .. }) = self.as_mut().reset(Observers::EMPTY) {
            self.set(if is_used { Self::Running(permit) } else { Self::Admitted(permit) });
        }
    }
}

#[inline]
pub(super) fn announce_wait(since: Option<Instant>, observers: Observers) {
    if let Some(since) = since.filter(|_| !observers.is_empty()) {
        observers.emit(&Event::Queued { waited: since.elapsed() });
    }
}

#[cold]
pub(super) fn refuse<T, E>(refusal: Refusal, mut cx: Cx<E>) -> Signal<T> {
    if refusal.is_for_deadline() {
        // A timer would end the wait on a whole tick. A guard that names none needs all that is left.
        let wait = refusal.retry_after().map(|wait| Span::of(wait).in_whole_millis());
        let left = cx.state.or_inherited(cx.deadline.due).since(cx.state.now());
        // Called for its note on an inherited deadline.
        cx.fits(wait.unwrap_or(left));
    }
    cx.emit(|_| Event::Refused { refusal: &refusal });
    cx.interrupt(Cause::Refused(refusal), None)
}

impl<O: Operator, G: Guard<O::Err>> Layer<O> for Asking<'_, G, G::Admit, G::Permit> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { guard, state } = self.get_mut();
        let mut is_returning = matches!(
            **state,
            GuardState::Admitted(_) | GuardState::Admitting { is_returning: true, .. }
        ) && state.as_mut().renew(guard, cx.reborrow());
        // Its permit may have been granted long before this poll.
        let mut is_in_doubt = cx.was_held_up && matches!(**state, GuardState::Admitting { .. });
        let refusal_or_wait = loop {
            let signal = state.as_mut().poll_permit(guard, cx.reborrow());
            if signal.is_some() || !is_in_doubt || !state.as_mut().renew(guard, cx.reborrow()) {
                break signal;
            }
            (is_in_doubt, is_returning) = (false, true);
        };
        if let Some(signal) = refusal_or_wait {
            if is_returning && matches!(signal, Signal::Failed) {
                let stop = cx.stopping(Stop::Aborted(ErrorKind::Refused));
                cx.error.get().last_failure = inner.stop(stop);
            }
            return signal;
        }
        // It counts as used meanwhile, in case the attempt panics.
        let before = matches!(**state, GuardState::Admitted(_)).then(|| {
            state.as_mut().set_used(true);
            *cx.state.attempts()
        });
        let was_held_up = cx.was_held_up || is_returning;
        let signal = inner.poll_op(Cx { was_held_up, ..cx.reborrow() });
        if before.is_some_and(|before| before == *cx.state.attempts() && before < u32::MAX) {
            state.as_mut().set_used(false);
        }
        // From a retry that is written above.
        if cx.state.demanded != Span::ZERO {
            let wait = cx.state.demanded.duration();
            cx.state.call_user(|| guard.pause("", wait));
        }
        if signal.is_last::<O::Shape>()
            && let Some(permit) = state.as_mut().reset(cx.observers)
        {
            let failed = matches!(signal, Signal::Failed);
            let outcome = if failed { Outcome::Failed(cx.error.get()) } else { Outcome::Succeeded };
            cx.state.call_user(|| permit.return_to(guard, outcome));
        }
        signal
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let Self { guard, state } = self.get_mut();
        let last_failure = inner.stop(stop);
        if let Some(permit) = state.as_mut().reset(stop.observers) {
            permit.return_to(guard, stop.why.outcome());
        }
        last_failure
    }

    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        self.guard.pause("", wait.duration());
    }
}

impl<G, A, P> Guarded<G, A, P> {
    #[inline]
    pub(crate) fn new<E>(guard: G) -> Self
    where
        G: Guard<E, Admit = A, Permit = P>,
    {
        let on_drop = |guard: &G, permit: Held<P>| permit.return_to(guard, Outcome::Dropped);
        Self { state: GuardState::Idle, guard, on_drop }
    }

    fn asking(self: Pin<&mut Self>) -> Asking<'_, &G, A, P> {
        let this = self.project();
        Asking { guard: this.guard, state: this.state }
    }
}

impl<O: Operator, G, A, P> Layer<O> for Guarded<G, A, P>
where
    G: Guard<O::Err, Admit = A, Permit = P>,
{
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, cx: Cx<O::Err>) -> Signal<O::Ok> {
        Pin::new(&mut self.asking()).poll(inner, cx)
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        Pin::new(&mut self.asking()).stop(inner, stop)
    }

    fn pause_guards(self: Pin<&mut Self>, wait: Span) {
        self.guard.pause("", wait.duration());
    }
}

#[pinned_drop]
impl<G, A, P> PinnedDrop for Guarded<G, A, P> {
    fn drop(self: Pin<&mut Self>) {
        let this = self.project();
        if let mut permit @ Some(_) = this.state.reset(Observers::EMPTY) {
            run_in_destructor(&mut || {
                permit.take().into_iter().for_each(|it| (this.on_drop)(this.guard, it))
            });
        }
    }
}

impl<G: Clone, A, P> Forkable for Guarded<G, A, P> {
    fn fork(self: Pin<&mut Self>) -> Self {
        Self { state: GuardState::Idle, guard: self.guard.clone(), on_drop: self.on_drop }
    }
}
