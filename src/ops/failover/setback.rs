//! A failure on its way from an endpoint to the filter that says whose fault it was.

use std::fmt::Display;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::time::Instant;

use super::tour::Tour;
use crate::base::{Error, Setback, Span, one_line};
use crate::breaker::{CircuitBreaker, Class, Ticket};
use crate::ops::Classifier;

pub(super) struct Failed {
    pub(super) tour: Arc<Tour>,
    pub(super) index: usize,
    pub(super) at: Instant,
    pub(super) charge: Option<Charge>,
}

impl Setback for Failed {
    fn excuse(&mut self) {
        self.charge.iter_mut().for_each(|charge| charge.counts = false);
    }

    fn blame(&mut self) {
        if let Some(mut charge) = self.charge.take() {
            charge.counts = true;
        }
    }

    fn pause(&mut self, demand: Option<Duration>) -> Option<Duration> {
        if let Some(wait) = demand.filter(|wait| !wait.is_zero()) {
            self.tour.pause(self.index, self.at, wait);
            // It has said when to come back, which its breaker could only guess.
            self.excuse();
            self.charge = None;
        }
        self.tour.all_out_for()
    }

    fn divert(&mut self, wait: Span) -> bool {
        let now = Instant::now();
        let is_diverted = self.tour.has_untried(now);
        if is_diverted {
            let wait = wait.min(Span::LONGEST_SLEEP).duration();
            self.tour.records()[self.index].rests_until = now.checked_add(wait);
        }
        is_diverted
    }
}

/// A failure that a breaker is told of when this is dropped, if it still counts then.
pub(super) struct Charge {
    breaker: CircuitBreaker,
    ticket: Ticket,
    text: Arc<str>,
    counts: bool,
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.counts && !thread::panicking() {
            self.breaker.record_failure(self.ticket, &self.text);
        } else {
            self.breaker.release(self.ticket);
        }
    }
}

/// The user's classifier. With none, the operation's own failures become a [`Charge`].
pub(super) struct Judge<'a, E> {
    classifier: &'a mut dyn Classifier<E>,
    charge: &'a mut Option<Charge>,
    waits_for_filter: bool,
}

impl<'a, E> Judge<'a, E> {
    pub(super) fn new(
        classifier: &'a mut dyn Classifier<E>,
        charge: &'a mut Option<Charge>,
    ) -> Self {
        Self { classifier, charge, waits_for_filter: false }
    }
}

impl<E> Classifier<E> for Judge<'_, E> {
    fn classify(&mut self, error: &Error<E>) -> Class {
        self.waits_for_filter = !self.classifier.is_given() && error.failure().is_some();
        self.classifier.classify(error)
    }

    fn record_failure(&mut self, breaker: &CircuitBreaker, ticket: Ticket, text: &dyn Display) {
        if !self.waits_for_filter {
            return breaker.record_failure(ticket, text);
        }
        // The ticket has its owner before the user's `Display` can panic.
        let charge =
            Charge { breaker: breaker.clone(), ticket, text: Arc::default(), counts: true };
        self.charge.insert(charge).text = one_line(text);
    }
}
