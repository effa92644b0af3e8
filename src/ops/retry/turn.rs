//! The setting through which a policy's call takes its retries from a budget.

use std::task::Poll;
use std::time::Duration;

use super::decide::Wait;
use super::{Rules, Settings};
use crate::base::{Cause, Deadline, ErrorKind, Span, StopReason, Tick};
use crate::budget::{Answered, Failed, Member, News, Place, RetryBudget, Standing, Terms};
use crate::engine::Cx;
use crate::observe::Event;

/// A call whose schedule has run out looks for news after this long, and then at doubling intervals.
const FIRST_LOOK: Span = Span::of(Duration::from_millis(500));

/// A shorter demand does too little to slow callers down.
const SHORTEST_FREE_DEMAND: Duration = Duration::from_secs(1);

pub struct Turn {
    pub(crate) budget: RetryBudget,
    attempt_limit: Span,
    /// Boxed, so that a call that needs no retry has no room to pay for.
    retrying: Option<Box<Retrying>>,
}

struct Retrying {
    member: Member,
    /// The limit that the latest attempt passed, for a call that gives up with no failure to show.
    timeout: Option<Deadline>,
    state: State,
}

enum State {
    /// The next attempt, or the running one, costs nothing.
    Free,
    /// It must be paid for once this wait is over. A callee that has demanded the wait and is
    /// answering others since this news is managing its own load, so that is free.
    Due {
        wait: Wait,
        excused_after: Option<News>,
    },
    Queued(Queued),
    /// It is paid for, and starts at `at`.
    Paid {
        at: Tick,
        seen: News,
    },
}

struct Queued {
    place: Place,
    wait: Wait,
    since: Tick,
    /// When the call would have spent its schedule, had each of its retries been made and failed.
    schedule_ends: Tick,
    /// The news at its last look since then. Earlier failures say nothing about its last retry.
    seen: Option<News>,
}

impl<E> Settings<E> for Option<Turn> {
    #[inline]
    fn turn(&mut self) -> Option<&mut Turn> {
        self.as_mut()
    }
}

impl Turn {
    #[inline]
    pub(crate) fn new(budget: RetryBudget, attempt_limit: Span) -> Self {
        Self { budget, attempt_limit, retrying: None }
    }

    #[inline]
    pub(super) fn is_retrying(&self) -> bool {
        self.retrying.is_some()
    }

    pub(super) fn last_timeout(&self) -> Deadline {
        let timeout = self.retrying.as_ref().and_then(|retrying| retrying.timeout);
        timeout.unwrap_or(Deadline::Attempt(self.attempt_limit))
    }

    /// A wait may end early. Timed from its planned end, the retry would seem to take no time.
    pub(super) fn start_by(&mut self, now: Tick) {
        if let Some(Retrying { state: State::Paid { at, .. }, .. }) = self.retrying.as_deref_mut() {
            *at = now.min(*at);
        }
    }

    /// Ends a call that the callee has answered.
    #[inline]
    pub(crate) fn answered<E>(&mut self, cx: &mut Cx<E>) {
        let retry = match self.retrying.take().as_deref() {
            Some(&Retrying { state: State::Paid { at, seen }, .. }) => {
                let limit = self.attempt_limit.min(cx.state.or_inherited(cx.cutoff).since(at));
                Some(Answered { took: cx.state.now().since(at), limit, seen })
            }
            _ => None,
        };
        match retry {
            Some(_) => self.budget.note_answer(retry),
            None => self.answered_unpaid(cx),
        }
    }

    /// Counts an answer that has cost no retry, unless a layer below has the same budget.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn answered_unpaid<E>(&self, cx: &Cx<E>) {
        if !cx.budgets.iter().any(|below| below.is_same(&self.budget)) {
            self.budget.note_answer(None);
        }
    }

    /// Tells the budget how an attempt has `ended`, and books the retry that was decided, if any.
    /// The error in the slot may since have become the rejection that the retry would meet.
    pub(super) fn failed<E>(
        &mut self,
        ended: ErrorKind,
        is_stream: bool,
        decided: Result<Wait, StopReason>,
        cx: &mut Cx<E>,
    ) -> Result<Wait, StopReason> {
        let is_timeout = match (ended, decided) {
            (_, Ok(Wait { is_diverted: true, .. })) => {
                self.retrying.iter_mut().for_each(|retrying| retrying.state = State::Free);
                return decided;
            }
            (ErrorKind::Failed, Err(StopReason::NotRetryable)) if !cx.error.get().is_rejected() => {
                self.answered(cx);
                return decided;
            }
            (ErrorKind::Failed | ErrorKind::NotAccepted, _) => false,
            // A closed connection leaves the callee no work, and a feed must outlive a crowd's timeouts.
            (ErrorKind::AttemptTimeout | ErrorKind::TotalTimeout, _) => !is_stream,
            // The callee saw nothing, so this attempt cost nothing, and the next costs what it did.
            _ => {
                if let Some(Retrying { state: state @ State::Paid { .. }, .. }) =
                    self.retrying.as_deref_mut()
                {
                    *state = decided
                        .map_or(State::Free, |wait| State::Due { wait, excused_after: None });
                    self.budget.give_back();
                }
                return decided;
            }
        };
        let timeout = is_timeout.then_some(self.attempt_limit);
        let wait = decided.map_or(Span::ZERO, |wait| wait.length);
        let retry_at = cx.state.now().plus(wait).since(cx.began);
        let member = self.retrying.as_ref().map(|retrying| &retrying.member);
        let (terms, news) = self.budget.note_failure(Failed { timeout, retry_at }, member);
        let is_demanded = cx.error.get().retry_after >= Some(SHORTEST_FREE_DEMAND);
        let wait = decided?;
        let state = match terms {
            Terms::Free => State::Free,
            Terms::PayLater => State::Due { wait, excused_after: is_demanded.then_some(news) },
            Terms::PayNow => State::Paid {
                seen: self.budget.take(is_timeout).ok_or(StopReason::BudgetSpent)?,
                at: cx.state.now().plus(wait.length),
            },
        };
        let timeout = if let Cause::Timeout(it) = cx.error.get().cause { Some(it) } else { None };
        match &mut self.retrying {
            Some(retrying) => (retrying.state, retrying.timeout) = (state, timeout),
            none => {
                *none = Some(Box::new(Retrying { member: self.budget.enrol(), timeout, state }))
            }
        }
        decided
    }

    /// Pays for a retry whose wait is over, in a call that `began`.
    #[inline(never)]
    pub(super) fn poll<E>(
        &mut self,
        rules: &mut dyn Rules<E>,
        began: Tick,
        mut cx: Cx<E>,
    ) -> Poll<Result<(), StopReason>> {
        let Some(Retrying { state, .. }) = self.retrying.as_deref_mut() else {
            return Poll::Ready(Ok(()));
        };
        if let State::Due { excused_after: Some(seen), .. } = *state
            && self.budget.news().answers > seen.answers
        {
            *state = State::Free;
        }
        if let State::Due { wait, .. } = *state {
            let since = cx.state.now();
            *state = match self.budget.take(false) {
                Some(seen) => State::Paid { at: since, seen },
                None => {
                    let schedule_ends = rules.cursor_of(wait.rule).ends(began, cx.cutoff, cx.state);
                    let place = self.budget.join_queue(cx.state.waker());
                    State::Queued(Queued { place, wait, since, schedule_ends, seen: None })
                }
            };
        }
        let State::Queued(queued) = state else { return Poll::Ready(Ok(())) };
        let Poll::Ready(turn) = queued.poll(&mut cx) else { return Poll::Pending };
        let (Wait { rule, previous, .. }, at) = (queued.wait, cx.state.now());
        let waited = at.since(queued.since).duration();
        *state = turn.map_or(State::Free, |seen| State::Paid { at, seen });
        cx.emit(|_| Event::BudgetWaited { waited });
        let is_allowed =
            turn.is_some() && rules.cursor_of(rule).allows(Span::ZERO, previous, began, cx.state);
        Poll::Ready(if is_allowed { Ok(()) } else { Err(StopReason::BudgetSpent) })
    }

    /// Leaves the queue, and returns a retry that was paid for and has not `started`.
    #[inline]
    pub(super) fn end(&mut self, started: bool) {
        if let Some(retrying) = self.retrying.take()
            && matches!(retrying.state, State::Paid { .. })
            && !started
        {
            self.budget.give_back();
        }
    }
}

impl Queued {
    /// Gives `None` if the call is to give up.
    fn poll<E>(&mut self, cx: &mut Cx<E>) -> Poll<Option<News>> {
        // It ends here and not in the deadline's own operator, so that the caller gets the failure.
        let cutoff = cx.state.or_inherited(cx.cutoff);
        if !cx.state.is_before(cutoff) && !cx.fits(Span::ZERO) {
            return Poll::Ready(None);
        }
        if cx.is_stopping() {
            return Poll::Pending;
        }
        let (standing, news) = self.place.poll(cx.state.waker());
        let Standing::Waiting { look_again_in } = standing else { return Poll::Ready(Some(news)) };
        let now = cx.state.now();
        // The retries of others stand in for those that this call was not allowed to make.
        if now >= self.schedule_ends
            && let Some(seen) = self.seen.replace(news)
            && news.answers == seen.answers
            && news.failed_retries > seen.failed_retries
        {
            return Poll::Ready(None);
        }
        let overdue = now.since(self.schedule_ends).max(FIRST_LOOK);
        let next_look =
            if now < self.schedule_ends { self.schedule_ends } else { now.plus(overdue) };
        cx.state.has_reached(now.plus(Span::of(look_again_in)).min(next_look).min(cutoff));
        Poll::Pending
    }
}
