//! What is known of a call's attempts so far, including those that timed out.

use std::sync::Arc;

use persevere::delivery::Deliveries;
use reqwest::Request;

use crate::{assessment::Assessment, drain::Drain, redact::Target, write::Witness};

#[derive(Default)]
pub(super) struct History {
    /// Of the latest attempt, kept up to date while it runs, because a deadline may cut it.
    latest: Assessment,
    deliveries: Deliveries,
    pub(super) may_write: bool,
    pub(super) must_not_repeat: bool,
    /// Whether each attempt may go to another server.
    pub(super) fails_over: bool,
    /// Whether the request may hold a secret, which keeps it from the other endpoints.
    pub(super) stays_at_its_endpoint: bool,
    /// Of the write that is running.
    pub(super) witness: Option<Arc<Witness>>,
    /// What the hook has made for the next attempt.
    pub(super) prepared: Option<Box<Request>>,
    /// Where the hook has sent the latest one.
    pub(super) target: Option<Box<Target>>,
    pub(super) last_response: Option<Box<Drain>>,
}

impl History {
    pub(super) fn latest(&self) -> Assessment {
        self.latest
    }

    /// A policy with endpoints asks about a timeout before it cuts the attempt, and again afterwards.
    pub(super) fn if_cut_now(&self) -> Assessment {
        let is_unsent = self.witness.as_ref().is_some_and(|witness| witness.is_unsent());
        Assessment { may_have_run: self.latest.may_have_run && !is_unsent, ..self.latest }
    }

    pub(super) fn deliveries(&self) -> Deliveries {
        self.deliveries
    }

    /// Turns to the next attempt.
    pub(super) fn begin(&mut self, assessment: Assessment) {
        self.latest = Assessment::NOT_STARTED;
        self.assess(assessment);
    }

    /// Revises what is known of the latest attempt.
    pub(super) fn assess(&mut self, assessment: Assessment) {
        match (self.latest.may_have_run, assessment.may_have_run) {
            (false, true) => self.deliveries.sent(),
            (true, false) => self.deliveries.rule_out(),
            _ => {}
        }
        self.latest = assessment;
    }
}
