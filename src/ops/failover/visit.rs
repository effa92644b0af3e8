//! One attempt at the endpoint that has admitted it.

use std::cell::RefCell;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;

use tokio::time::Instant;

use super::choice::Choice;
use super::setback::{Charge, Judge};
use crate::base::{Error, Outcome, Span, Tick};
use crate::engine::{Cx, Layer, Operator, Shape, Signal, Stopping};
use crate::failover::{Limits, Member, Permit};
use crate::guard::Guard;
use crate::ops::{Admission, AllFailures, Breaker, ByError, Classified, Classifier};

pub(super) struct Visit {
    pub(super) index: usize,
    pub(super) began: Tick,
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
        began: Tick,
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

    /// Whether it is a healthy stream that has run for `uptime`.
    pub(super) fn has_lasted(&self, uptime: Span, now: impl FnOnce() -> Tick) -> bool {
        self.breaker.health.is_judged() && now().since(self.began) >= uptime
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
