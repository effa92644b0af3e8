//! The state transitions of a job.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use persevere::schedule::Step;

use super::{Lease, Phase, Run, State};
use crate::setback::Kind;
use crate::settings::Settings;
use crate::time::{self, Time};
use crate::{AttemptOutcome, Setback, Status, text};

/// A job's next state, and the rows to write in the same transaction.
#[derive(Debug)]
pub(crate) struct Change {
    pub job: State,
    pub attempt: Option<AttemptRow>,
    /// The job as it ended, for the hook. A replay may have moved `job` on already.
    pub notice: Option<State>,
    pub now: Time,
}

#[derive(Debug)]
pub(crate) struct AttemptRow {
    pub lease: Lease,
    pub run: u32,
    pub outcome: AttemptOutcome,
    pub error: Option<String>,
}

impl Change {
    pub(super) fn record(&mut self, lease: &Lease, outcome: AttemptOutcome, error: Option<&str>) {
        let job = &mut self.job;
        job.attempts = job.attempts.saturating_add(1);
        job.run.first_attempt_at.get_or_insert(lease.started_at);
        job.message = error.map(str::to_owned);
        let (run, error) = (job.run.number, job.message.clone());
        self.attempt = Some(AttemptRow { lease: lease.clone(), run, outcome, error });
    }

    pub(super) fn finish(&mut self, status: Status, message: Option<String>) {
        self.job.phase = Phase::Final { status, at: self.now };
        self.job.message = message;
        self.job.deferred_since = None;
        self.notice = self.job.hooked.then(|| self.job.clone());
    }

    /// Ends the job for `reason`, and appends its last failure to the message.
    fn finish_because(&mut self, status: Status, reason: impl Display) {
        let message = match &self.job.message {
            Some(last) => text::message(format_args!("{reason}; last failure: {last}")),
            None => text::message(reason),
        };
        self.finish(status, Some(message));
    }

    pub(super) fn give_up(&mut self, reason: impl Display) {
        let attempts = self.job.attempts_in_run();
        let plural = if attempts == 1 { "" } else { "s" };
        self.finish_because(Status::Failed, format!("{reason} after {attempts} attempt{plural}"));
    }

    pub(super) fn reject(&mut self) {
        self.finish_because(Status::Rejected, "still deferred at its deadline");
    }

    pub(super) fn fall_back(&mut self) {
        self.finish(Status::Unconfirmed, Some("no confirmation came in time".to_owned()));
    }

    pub(super) fn succeed(&mut self, lease: &Lease, settings: &Settings) {
        self.record(lease, AttemptOutcome::Done, None);
        let until = self.job.deadlines_from() + settings.confirm_within;
        match self.job.run.confirmation.clone() {
            _ if !self.job.needs_confirmation => self.finish(Status::Done, None),
            Some(note) => self.finish(Status::Confirmed, Some(note)),
            None if self.now >= until => self.fall_back(),
            None => self.job.phase = Phase::AwaitingConfirmation { until },
        }
    }

    pub(super) fn apply_setback(
        &mut self,
        setback: &Setback,
        lease: &Lease,
        deferrals: (u32, Option<Time>),
        settings: &Settings,
    ) {
        let (now, deadlines_from) = (self.now, self.job.deadlines_from());
        let min_wait = setback.wait_from(now);
        let free_until = deadlines_from + settings.free_rejections_for;
        self.job.message = Some(setback.message.clone());
        let outcome = match setback.kind {
            Kind::Defer | Kind::Unreadable => return self.defer(deferrals, settings),
            Kind::CircuitOpen if now < free_until => {
                // A breaker that stays open until it is reset gives no time, so poll it.
                let wait = if min_wait.is_zero() || now + min_wait == Time::NEVER {
                    Duration::ZERO
                } else {
                    self.wait_after_free_rejection(min_wait, settings)
                };
                let wait = wait.max(settings.interval);
                let due = now + wait + self.fit_pacing(setback.pacing, wait, settings);
                self.job.phase = Phase::Waiting { due };
                return;
            }
            Kind::CircuitOpen => AttemptOutcome::CircuitOpen,
            Kind::Retry => AttemptOutcome::Retry,
            Kind::Panic => AttemptOutcome::Panicked,
            Kind::Timeout => AttemptOutcome::TimedOut,
            Kind::Fail => AttemptOutcome::Failed,
        };
        self.record(lease, outcome, Some(&setback.message));
        if setback.kind == Kind::Fail {
            self.finish(Status::Failed, Some(setback.message.clone()));
        } else {
            self.retry(settings, min_wait, |wait| now + wait);
        }
    }

    /// Follows this many `deferrals` in a row, which began at `since` if that was worth keeping.
    fn defer(&mut self, (deferrals, since): (u32, Option<Time>), settings: &Settings) {
        let since = if deferrals == 0 { Some(self.now) } else { since };
        let deadline = self.job.rejected_at(since, settings);
        if self.now >= deadline {
            return self.reject();
        }
        self.job.deferrals = deferrals.saturating_add(1);
        self.job.deferred_since = since.filter(|_| deadline > self.job.rejected_at(None, settings));
        self.job.phase = Phase::Deferred { due: deadline.min(self.now + settings.defer_every) };
    }

    /// The time that a circuit stays `open`, spread out by the schedule's jitter.
    fn wait_after_free_rejection(&self, open: Duration, settings: &Settings) -> Duration {
        // The count of attempts stands still, so the revision gives each rejection a new draw.
        let retry = self.job.attempts_in_run().saturating_add(1);
        let step = self.step(retry, self.job.revision, settings).waiting_at_least(open);
        let spread = || step.spread_wait(&settings.schedule(), self.time_left(open, settings));
        // A free rejection never ends a job, even if the schedule panics.
        catch_unwind(AssertUnwindSafe(spread)).unwrap_or(open)
    }

    /// Wraps `pacing` into half of the time that `wait` leaves before the job's next deadline.
    fn fit_pacing(&self, pacing: Duration, wait: Duration, settings: &Settings) -> Duration {
        let room = self.time_left(wait, settings).saturating_sub(wait) / 2;
        time::duration(time::millis(pacing) % (time::millis(room) + 1))
    }

    /// The time until the first of the job's deadlines that a wait of `demand` does not reach.
    fn time_left(&self, demand: Duration, settings: &Settings) -> Duration {
        let job = &self.job;
        let unconfirmed = job.needs_confirmation && job.run.confirmation.is_none();
        [settings.defer_within, settings.free_rejections_for]
            .into_iter()
            .chain(unconfirmed.then_some(settings.confirm_within))
            .map(|limit| job.deadlines_from() + limit)
            .filter(|&deadline| self.now + demand < deadline)
            .fold(Time::NEVER, Time::min)
            - self.now
    }

    /// What the schedule is told about retry number `retry`. Another `salt` gives other draws.
    fn step(&self, retry: u32, salt: impl Hash, settings: &Settings) -> Step {
        let job = &self.job;
        // Each job has its own seed, so jobs that failed together do not retry together.
        let mut seed = DefaultHasher::new();
        (settings.seed(), job.seq, job.run.number, salt).hash(&mut seed);
        let elapsed = self.now - job.run.first_attempt_at.unwrap_or(self.now);
        Step::new(retry, elapsed, job.run.last_wait, seed.finish())
    }

    /// Schedules the next attempt after a wait of at least `min_wait`, which `due` turns into a
    /// time. Fails the job if no retry is left.
    pub(super) fn retry(
        &mut self,
        settings: &Settings,
        min_wait: Duration,
        due: impl FnOnce(Duration) -> Time,
    ) {
        let job = &self.job;
        if job.attempts_in_run() > settings.retries() {
            return self.give_up("no attempts left");
        }
        let step = self.step(job.attempts_in_run(), (), settings);
        let demanding = step.waiting_at_least(min_wait);
        let schedule = settings.schedule();
        let next_wait = || match schedule.delay(&demanding) {
            Some(wait) if wait > min_wait || min_wait.is_zero() => Ok(wait),
            Some(_) => Ok(demanding.spread_wait(&schedule, self.time_left(min_wait, settings))),
            None if !min_wait.is_zero() && schedule.delay(&step).is_some() => Err("no time left"),
            None => Err("no attempts left"),
        };
        // A schedule that panicked would do so at every takeover, and the job would never end.
        let wait = match catch_unwind(AssertUnwindSafe(next_wait)) {
            Ok(Ok(wait)) => wait,
            Ok(Err(reason)) => return self.give_up(reason),
            Err(panic) => return self.give_up(text::panic_message("schedule", &*panic)),
        };
        match due(wait) {
            Time::NEVER => self.give_up("the next wait would never end"),
            due => {
                self.job.run.last_wait = wait.max(due - self.now);
                self.job.phase = Phase::Waiting { due };
            }
        }
    }

    pub(super) fn cancel(&mut self, note: &str) {
        if let Phase::Running(lease) = self.job.phase.clone() {
            self.now = self.now.max(lease.started_at);
            self.record(&lease, AttemptOutcome::Cancelled, Some(note));
        }
        self.finish(Status::Cancelled, Some(note.to_owned()));
        // No scheduler may have seen the job yet, so `hooked` cannot be relied on.
        self.notice = Some(self.job.clone());
    }

    pub(super) fn replay(&mut self) {
        let (job, now) = (&mut self.job, self.now);
        match &mut job.phase {
            // The lease allows only one run at a time.
            Phase::Running(lease) => return lease.replay_asked = true,
            Phase::Waiting { due } | Phase::Deferred { due } => {
                job.phase = Phase::Waiting { due: now.min(*due) };
            }
            Phase::AwaitingConfirmation { .. } | Phase::Final { .. } => {
                job.phase = Phase::Waiting { due: now };
                job.message = None;
                job.run = Run {
                    number: job.run.number.saturating_add(1),
                    began_at: Some(now),
                    earlier_attempts: job.attempts,
                    ..Run::default()
                };
            }
        }
        (job.deferrals, job.deferred_since) = (0, None);
    }
}
