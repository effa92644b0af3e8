//! What is known of a call's attempts so far, including those that timed out.

use persevere::delivery::Deliveries;
use reqwest::Request;

use crate::{assessment::Assessment, drain::Drain, redact::Target};

#[derive(Default)]
pub(super) struct History {
    /// Of the latest attempt, kept up to date while it runs, because a deadline may cut it.
    latest: Assessment,
    deliveries: Deliveries,
    pub(super) may_write: bool,
    pub(super) must_not_repeat: bool,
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
