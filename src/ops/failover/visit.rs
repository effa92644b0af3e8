//! One attempt at the endpoint that has admitted it.

use std::cell::RefCell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::choice::Choice;
use super::setback::{Charge, Judge};
use crate::base::{Error, Outcome, Span};
use crate::engine::{Cx, Layer, Operator, Shape, Signal, Stopping};
use crate::failover::{Limits, Member, Permit};
use crate::guard::Guard;
use crate::ops::{Admission, AllFailures, Breaker, ByError, Classified, Classifier};

pub(super) struct Visit {
    pub(super) index: usize,
    pub(super) began: Instant,
    /// Whether a stream has connected.
    pub(super) is_answered: bool,
    pub(super) charge: Option<Charge>,
    breaker: Breaker,
    /// `None` once it has gone back.
    permit: Option<Permit>,
}

impl Visit {
    pub(super) fn new(
        Choice { index, ticket, permit }: Choice,
        member: &Member,
        began: Instant,
    ) -> Self {
        let breaker = Breaker::new(Admission::holding(member.breaker.clone(), ticket), AllFailures);
        Self { index, began, is_answered: false, charge: None, breaker, permit: Some(permit) }
    }

    pub(super) fn poll<O: Operator<Err: Display>>(
        &mut self,
        inner: Pin<&mut O>,
        member: &Member,
        classifier: &mut dyn Classifier<O::Err>,
        mut cx: Cx<O::Err>,
    ) -> Signal<O::Ok> {
        let outer = cx.state.endpoint.replace(self.index as u32);
        let demanded = mem::take(&mut cx.state.demanded);
        let mut breaker = self.breaker.lend(Judge::new(classifier, &mut self.charge));
        let signal = Pin::new(&mut breaker).poll(inner, cx.reborrow());
        cx.state.endpoint = outer;
        // What a retry above has heard came from this endpoint, so the guards below must not hear it.
        let wait = mem::replace(&mut cx.state.demanded, demanded);
        if wait != Span::ZERO {
            member.pause(Instant::now(), wait.duration());
        }
        signal
    }

    pub(super) fn stop<O: Operator<Err: Display>>(
        &mut self,
        inner: Pin<&mut O>,
        classifier: &mut dyn Classifier<O::Err>,
        stop: Stopping,
    ) -> Option<O::Err> {
        Pin::new(&mut self.breaker.lend(Judge::new(classifier, &mut self.charge))).stop(inner, stop)
    }

    /// False while a hook or a guard above holds the attempt back.
    pub(super) fn has_started(&self) -> bool {
        self.breaker.admission.has_started()
    }

    /// Whether a stream has just connected.
    pub(super) fn take_connection<S: Shape>(&mut self) -> bool {
        let is_new = S::MANY && !self.is_answered && self.breaker.admission.has_connected();
        self.is_answered |= is_new;
        is_new
    }

    /// Makes a stream that breaks off before `uptime` a failure, whatever items it has given.
    pub(super) fn require(&mut self, uptime: Span) {
        self.breaker.health.healthy_after = Some(uptime);
    }

    /// Whether it is a stream that has given an item, or has been up for long enough.
    pub(super) fn is_working(&self) -> bool {
        self.breaker.health.is_judged() || self.breaker.admission.is_delivering()
    }

    pub(super) fn age(&self) -> Span {
        Span::between(self.began, Instant::now())
    }

    /// How long the endpoint has left it without an answer.
    pub(super) fn unanswered_for(&self) -> Duration {
        if self.has_started() && !self.is_answered { self.age().duration() } else { Duration::ZERO }
    }

    /// Tells the endpoint's limits how the attempt has ended.
    pub(super) fn finish<E>(
        &mut self,
        member: &Member,
        classifier: &mut dyn Classifier<E>,
        outcome: Outcome<'_, E>,
    ) {
        let Some((slot, place)) = self.permit.take() else { return };
        let Limits { rates, bulkhead } = &member.limits;
        if !self.has_started() {
            return slot.give_back(rates);
        }
        slot.finish(rates, outcome);
        if let Some((bulkhead, place)) = bulkhead.as_ref().zip(place) {
            let classifier = RefCell::new(classifier);
            let classifier = ByError(|error: &Error<E>| classifier.borrow_mut().classify(error));
            Classified { bulkhead, classifier }.finish(place, outcome);
        }
    }
}
