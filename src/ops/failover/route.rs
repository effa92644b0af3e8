//! One call's way through the endpoints: from a choice to a visit, and on to the next.

use std::fmt::Display;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::choice::{Choice, LOOK_AGAIN, Prospect, Search, Seat};
use super::setback::Failed;
use super::tour::{LeftOut, Tour};
use super::visit::Visit;
use crate::base::{Cause, Outcome, Refusal, Setback, Span, one_line};
use crate::engine::{Cx, Observers, Operator, Shape, Signal, Stop, Stopping};
use crate::failover::{Members, Symptom};
use crate::guard::{Claim, Cost};
use crate::observe::Event;
use crate::ops::Classifier;
use crate::ops::guard::{announce_wait, claim_of, refuse};

/// A connection that lasts this long is a success, and every other endpoint is untried again. If an item
/// were enough, endpoints that greet and drop would keep their circuits closed, and be tried in turn
/// with no wait.
const HEALTHY_AFTER: Span = Span::of(Duration::from_secs(10));

pub struct Route {
    members: Arc<Members>,
    /// `None` for a call that has needed only one attempt so far.
    tour: Option<Arc<Tour>>,
    /// The round of a `repeat` that the tour is of.
    round: u32,
    pub(crate) cost: Option<Cost>,
    state: State,
}

#[expect(clippy::large_enum_variant, reason = "a call that succeeds allocates nothing")]
enum State {
    Idle,
    /// Idle, and about to run beside other attempts of the same call.
    Forked,
    Waiting {
        seats: Box<[Seat]>,
        since: Option<Instant>,
    },
    Visiting(Visit),
}

impl Route {
    pub(crate) fn new(members: Arc<Members>) -> Self {
        Self { members, tour: None, round: 0, cost: None, state: State::Idle }
    }

    /// Call it before the first poll.
    pub(crate) fn leave_out(&mut self, endpoints: LeftOut) {
        for (index, reason) in endpoints {
            self.tour().leave_out(index, reason);
        }
    }

    pub(super) fn fork(&mut self) -> Self {
        let (members, tour) = (self.members.clone(), Some(self.tour().clone()));
        Self { members, tour, round: self.round, cost: self.cost.clone(), state: State::Forked }
    }

    pub(crate) fn members(&self) -> &Members {
        &self.members
    }

    /// Whether the running attempt could be followed by one at an endpoint that is still untried.
    pub(crate) fn has_untried(&mut self) -> bool {
        self.tour().has_untried(Instant::now())
    }

    /// Of the endpoint at which the running attempt has `waited`.
    pub(crate) fn symptom(&self, waited: Span) -> Symptom {
        let State::Visiting(visit) = &self.state else { return Symptom::None };
        self.members.symptom(&self.members.list[visit.index], waited, Instant::now())
    }

    fn tour(&mut self) -> &Arc<Tour> {
        self.tour.get_or_insert_with(|| {
            let tour = Tour::new(&self.members);
            if let State::Visiting(visit) = &self.state {
                let record = &mut tour.records()[visit.index];
                (record.tries, record.running) = (1, 1);
            }
            tour
        })
    }

    pub(crate) fn poll<O: Operator<Err: Display>>(
        &mut self,
        mut inner: Pin<&mut O>,
        classifier: &mut dyn Classifier<O::Err>,
        mut cx: Cx<O::Err>,
    ) -> Signal<O::Ok> {
        loop {
            let was_visiting = matches!(self.state, State::Visiting(_));
            if !was_visiting && let Some(signal) = self.poll_choice(cx.reborrow()) {
                return signal;
            }
            let State::Visiting(visit) = &mut self.state else { unreachable!("one was chosen") };
            // With no circuit closed, all other calls wait for this probe, so an item must do.
            if O::Shape::MANY && !was_visiting && self.members.has_closed_circuit() {
                visit.require(HEALTHY_AFTER);
            }
            let was_working = O::Shape::MANY && visit.is_working();
            let signal = visit.poll(
                inner.as_mut(),
                &self.members.list[visit.index],
                classifier,
                cx.reborrow(),
            );
            if matches!(signal, Signal::Failed)
                && !visit.has_started()
                && let Cause::Refused(refusal) = &cx.error.get().cause
                && let Some(reason) = refusal.reason_against_endpoint()
            {
                self.turn_down(reason, was_visiting, classifier, cx.reborrow());
                continue;
            }
            if !was_visiting {
                self.members.list[visit.index].note_start(visit.began);
            }
            if visit.take_connection::<O::Shape>() {
                self.members.note_answer(visit.index, visit.age());
            }
            if !signal.is_last::<O::Shape>() {
                return signal;
            }
            if !matches!(signal, Signal::Failed) {
                self.succeed(classifier, cx);
                return signal;
            }
            // The circuit has opened while something above held the attempt back.
            let is_stale = was_visiting
                && !visit.has_started()
                && matches!(cx.error.get().cause, Cause::Rejected(_));
            let has_lasted = was_working && visit.age() >= HEALTHY_AFTER;
            self.fail(has_lasted, classifier, cx.reborrow());
            if !is_stale {
                return signal;
            }
            cx.error.take();
        }
    }

    pub(crate) fn stop<O: Operator<Err: Display>>(
        &mut self,
        inner: Pin<&mut O>,
        classifier: &mut dyn Classifier<O::Err>,
        stop: Stopping,
    ) -> Option<O::Err> {
        let last_failure = match &mut self.state {
            State::Visiting(visit) => visit.stop(inner, classifier, stop),
            _ => inner.stop(stop),
        };
        self.leave(classifier, stop);
        last_failure
    }

    /// Begins a visit, or gives the signal to return.
    fn poll_choice<T, E>(&mut self, mut cx: Cx<E>) -> Option<Signal<T>> {
        if !cx.may_start() {
            return Some(Signal::Pending);
        }
        if mem::replace(&mut self.round, cx.round) != cx.round {
            self.tour = self.tour.as_ref().and_then(|tour| tour.next_round());
        }
        if let Some(tour) = &self.tour
            && cx.requests.wakings().any(|waking| waking.has_woken())
        {
            tour.end_rests();
        }
        let (claim, now) =
            (&Claim { cost: self.cost.clone(), ..claim_of(&mut cx) }, Instant::now());
        let is_hedge = matches!(self.state, State::Forked)
            && self.tour().records().iter().any(|record| record.running > 0);
        if !matches!(self.state, State::Waiting { .. }) {
            let search = Search { members: &self.members, tour: self.tour.as_deref(), now, claim };
            // A breaker may call its listeners.
            match cx.state.call_user(|| search.now(is_hedge)) {
                Some(choice) => return self.visit(choice, now, cx),
                // The hedge leaves out an attempt that does not start at once.
                None if is_hedge => return Some(Signal::Pending),
                None => {}
            }
            let seats = self.members.list.iter().map(Seat::new).collect();
            self.state = State::Waiting { seats, since: None };
        }
        let tour = self.tour().clone();
        let State::Waiting { seats, since } = &mut self.state else { unreachable!("it was set") };
        let search = Search { members: &self.members, tour: Some(&tour), now, claim };
        match cx.state.poll_user(|task| search.wait(&tour, seats, task)) {
            Ok(choice) => self.visit(choice, now, cx),
            Err(it) if it.is_queued || it.is_probing || cx.fits(it.soonest.in_whole_millis()) => {
                since.get_or_insert(now);
                let wait = if it.is_probing || it.has_stall {
                    it.soonest.min(LOOK_AGAIN)
                } else {
                    it.soonest
                };
                let due = cx.state.now().plus(wait);
                cx.state.has_reached(due);
                Some(Signal::Pending)
            }
            Err(prospect) => Some(self.give_up(&prospect, cx)),
        }
    }

    fn visit<T, E>(&mut self, choice: Choice, now: Instant, mut cx: Cx<E>) -> Option<Signal<T>> {
        let index = choice.index;
        let visit = Visit::new(choice, &self.members.list[index], now);
        self.enter(State::Visiting(visit), cx.observers);
        if let Some(tour) = &self.tour {
            let record = &mut tour.records()[index];
            (record.tries, record.running) = (record.tries.saturating_add(1), record.running + 1);
        }
        let member = &self.members.list[index];
        cx.emit(|_| Event::EndpointChosen { endpoint: &member.name, index });
        None
    }

    #[cold]
    fn give_up<T, E>(&mut self, prospect: &Prospect, mut cx: Cx<E>) -> Signal<T> {
        self.enter(State::Idle, cx.observers);
        let mut refusal = Refusal::new("failover", "no endpoint can take it in time");
        let wait = prospect.soonest.min(prospect.refused_for);
        if wait != Span::FOREVER || prospect.only_circuits {
            refusal = refusal.with_retry_after(wait.duration());
        }
        let signal = if prospect.only_circuits {
            cx.emit(|_| Event::Rejected { rejection: &refusal });
            cx.interrupt(Cause::Rejected(refusal), None)
        } else {
            refuse(refusal, cx.reborrow())
        };
        cx.error.get().trail = Some(self.tour().trail(None));
        signal
    }

    /// Leaves the queues or the endpoint, and gives the visit that has ended, if any.
    fn enter(&mut self, state: State, observers: Observers) -> Option<Visit> {
        match mem::replace(&mut self.state, state) {
            State::Visiting(visit) => {
                self.tour.iter().for_each(|tour| tour.records()[visit.index].running -= 1);
                self.cost.iter().for_each(Cost::end_attempt);
                return Some(visit);
            }
            State::Waiting { since, .. } => announce_wait(since, observers),
            State::Idle | State::Forked => {}
        }
        None
    }

    fn succeed<E>(&mut self, classifier: &mut dyn Classifier<E>, cx: Cx<E>) {
        let Some(mut visit) = self.enter(State::Idle, cx.observers) else { return };
        let member = &self.members.list[visit.index];
        if !visit.is_answered {
            self.members.note_answer(visit.index, visit.age());
        }
        visit.finish(member, classifier, Outcome::Succeeded);
        self.tour.iter().for_each(|tour| tour.forget());
    }

    /// Ends a visit that the hook has refused, and keeps the call from that endpoint.
    #[cold]
    fn turn_down<E>(
        &mut self,
        reason: Arc<str>,
        has_noted_start: bool,
        classifier: &mut dyn Classifier<E>,
        mut cx: Cx<E>,
    ) {
        let tour = self.tour().clone();
        let Some(mut visit) = self.enter(State::Idle, cx.observers) else { return };
        let member = &self.members.list[visit.index];
        tour.leave_out(visit.index, reason);
        // It must not pass for an unanswered attempt, and if it can be helped, not for an answer.
        if has_noted_start {
            member.note_end(Duration::ZERO);
        }
        cx.call_user(|cx| visit.finish(member, classifier, Outcome::Failed(cx.error.get())));
        cx.error.take();
    }

    fn fail<E: Display>(
        &mut self,
        has_lasted: bool,
        classifier: &mut dyn Classifier<E>,
        mut cx: Cx<E>,
    ) {
        let tour = self.tour().clone();
        let Some(mut visit) = self.enter(State::Idle, cx.observers) else { return };
        let (index, member) = (visit.index, &self.members.list[visit.index]);
        let is_timeout = cx.error.get().is_timeout();
        member.note_end(if is_timeout { visit.unanswered_for() } else { Duration::ZERO });
        if has_lasted {
            tour.forget();
            tour.records()[index].tries = 1;
        }
        cx.call_user(|cx| {
            let error = cx.error.get();
            visit.finish(member, classifier, Outcome::Failed(error));
            if error.is_rejected() && !visit.has_started() {
                // A guard above has refused, so the endpoint has not seen the call.
                tour.undo_try(index);
                error.trail = Some(tour.trail(None));
                return;
            }
            let reason = match (&error.cause, error.failure()) {
                (_, Some(failure)) => one_line(failure),
                (Cause::Timeout(deadline), _) => one_line(deadline),
                (Cause::Rejected(refusal) | Cause::Refused(refusal), _) => one_line(refusal),
                _ => one_line(&error.kind()),
            };
            let mut setback = set_back(&tour, visit, reason);
            if error.retry_after.is_some() {
                error.retry_after = setback.pause(error.retry_after);
            }
            error.trail = Some(tour.trail(Some(setback)));
        });
    }

    fn leave<E>(&mut self, classifier: &mut dyn Classifier<E>, stop: Stopping) {
        if let (Stop::TimedOut(_), State::Visiting(_)) = (stop.why, &self.state) {
            self.tour();
        }
        let mut setback = None;
        if let Some(mut visit) = self.enter(State::Idle, stop.observers) {
            let member = &self.members.list[visit.index];
            visit.finish(member, classifier, stop.why.outcome());
            if let (Stop::TimedOut(deadline), Some(tour)) = (stop.why, &self.tour) {
                member.note_end(visit.unanswered_for());
                setback = Some(set_back(tour, visit, one_line(&deadline)));
            }
        }
        if let Some((place, tour)) = stop.trail.zip(self.tour.as_ref()) {
            // Of a hedge's attempts, the oldest is to blame, and the last knows most.
            let earlier = place.take().and_then(|trail| trail.setback).map(|setback| setback.0);
            place.set(Some(tour.trail(earlier.or(setback))));
        }
    }
}

fn set_back(tour: &Arc<Tour>, visit: Visit, reason: Arc<str>) -> Box<dyn Setback> {
    let Visit { index, charge, .. } = visit;
    tour.records()[index].reason = Some(reason);
    Box::new(Failed { tour: tour.clone(), index, at: Instant::now(), charge })
}
