//! A chain's two ends of a propagated deadline: the one it inherits, and the one it passes on.

use std::cell::Cell;
use std::time::Duration;

use super::{Cut, Cx, ErrorSlot, Limit, PollState, Reports, Shape, Signal, Stop, Stopping};
use crate::base::{Cause, Span, Tick, saturate};
use crate::deadline::{self, Effect, Effects, Scope};

/// The latest deadline that any poller has had, in whole milliseconds to keep a chain small.
///
/// Several callers may await one chain, as through `shared()`. Each is cut by its own deadline, so
/// the chain must last for the most patient.
#[derive(Clone, Copy, Default)]
pub(super) struct LatestInherited(u32);

impl LatestInherited {
    pub(super) const NEVER: Self = Self(u32::MAX);

    /// Gives the later of `due` and those before it.
    fn raise_to(&mut self, due: Tick) -> Tick {
        let millis = saturate(due.since(Tick::ORIGIN).in_whole_millis().timer_ticks());
        match self.0 {
            u32::MAX => Tick::NEVER,
            latest if latest > millis => {
                Tick::ORIGIN.plus(Span::of(Duration::from_millis(latest.into())))
            }
            _ => {
                self.0 = millis.min(u32::MAX - 1);
                due
            }
        }
    }
}

/// Holds the scope of the attempt that is being polled. It belongs to `propagate_deadline`, so that
/// no source needs a destructor to restore the outer deadline after a panic.
pub(crate) type Propagation = Cell<Option<Scope>>;

impl PollState<'_, '_> {
    /// Takes on the current deadline, unless one of the chain's earlier pollers had a later one.
    /// False if the operators must not be polled.
    #[inline]
    pub(crate) fn inherit<S: Shape>(&mut self) -> bool {
        !deadline::may_be_set() || self.read_inherited(S::MANY) || !S::MANY
    }

    #[cold]
    fn read_inherited(&mut self, is_stream: bool) -> bool {
        let current = deadline::current().map_or(Tick::NEVER, |at| self.origin().tick_at(at));
        let due = self.driver.as_mut().project().latest_inherited.raise_to(current);
        (self.inherited, self.seen) = (due, deadline::effects());
        // As under a total of its own, a stream's item may come late only if it was awaited.
        !is_stream || self.was_pending() || self.may_start(Tick::NEVER)
    }

    /// The inherited deadline as a total, which never ends if there is none.
    #[inline]
    pub(crate) fn inherited_limit(&self) -> Limit {
        Limit::until(self.inherited, Tick::ORIGIN)
    }

    /// Tells the enclosing attempt that its deadline has ended this chain.
    #[cold]
    fn blame_inherited(&mut self) {
        deadline::note(Effect::EndedChain);
        self.catch_up();
    }

    /// Gives the effect that the inherited deadline has had since it was last asked for.
    fn catch_up(&mut self) -> Effect {
        if self.inherited == Tick::NEVER {
            return Effect::None;
        }
        let effects = deadline::effects();
        effects.since(std::mem::replace(&mut self.seen, effects))
    }

    /// Ends a chain whose inherited deadline has passed. `stop` stops its operators.
    #[cold]
    #[inline(never)]
    pub(crate) fn expire<E>(
        &mut self,
        error: &mut ErrorSlot<E>,
        stop: &mut dyn FnMut(Stopping) -> Option<E>,
    ) {
        let deadline = self.inherited_limit().deadline();
        let trail = Some(&error.trail);
        let last = stop(Stopping { trail, ..Stopping::from_outside(Stop::TimedOut(deadline)) });
        error.raise_interruption(
            Cause::Timeout(deadline),
            last,
            self,
            Tick::ORIGIN,
            Reports::EMPTY,
        );
        self.blame_inherited();
        self.end_finished();
    }

    #[inline(never)]
    fn publish(&mut self, own: Tick, propagation: &Propagation) {
        propagation.set(Scope::enter(self.origin().instant_of(self.or_inherited(own))));
    }

    #[cold]
    fn withdraw(&mut self, propagation: Option<&Propagation>, effect: &mut Effect) {
        *effect = (*effect).max(match propagation.and_then(Cell::take) {
            Some(_scope) => deadline::effects().since(Effects::default()),
            None => self.catch_up(),
        });
    }
}

impl<E> Cx<'_, '_, '_, E> {
    /// Whether a wait from now ends before every deadline. If only the inherited one is in the way,
    /// that is noted as the reason for giving up.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn fits(&mut self, wait: Span) -> bool {
        let over_at = self.state.now().plus(wait);
        let fits = over_at < self.state.or_inherited(self.cutoff);
        if !fits && over_at < self.cutoff {
            self.state.blame_inherited();
        }
        fits
    }

    /// Runs the operation's code, a hook or a fallback under the deadline that is propagated, and
    /// adds what that deadline has done to the attempt's `effect`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn run_attempt<R>(
        &mut self,
        effect: &mut Effect,
        run: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let propagation = self.requests.propagation();
        if let Some(propagation) = propagation {
            self.state.publish(self.deadline.due, propagation);
        }
        let answer = self.call_user(run);
        if propagation.is_some() || self.state.inherited != Tick::NEVER {
            self.state.withdraw(propagation, effect);
        }
        answer
    }

    /// [`fail`](Self::fail), but with the timeout of a propagated deadline if that is the cause.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn fail_after<T>(&mut self, effect: Effect, failure: E) -> Signal<T> {
        let signal = self.fail(failure);
        if effect != Effect::None {
            time_out(effect, self.error, self.state, self.deadline, self.reports);
        }
        signal
    }
}

#[cold]
#[inline(never)]
fn time_out<E>(
    effect: Effect,
    error: &mut ErrorSlot<E>,
    state: &mut PollState,
    own: Limit,
    reports: Reports,
) {
    // It is the limit that would have cut the attempt, even if only a later one was propagated.
    let limit = own.nearer(state.inherited_limit());
    if limit.due != Tick::NEVER && (effect == Effect::EndedChain || state.now() >= limit.due) {
        error.change_cause(Cause::Timeout(limit.deadline()));
        state.timed_out_by = Some(limit.due);
        let cut = if state.blamed.replace(limit.due) == Some(limit.due) {
            Cut::Again
        } else {
            Cut::First
        };
        reports.update(|report| report.cut = Some(cut));
    }
}
