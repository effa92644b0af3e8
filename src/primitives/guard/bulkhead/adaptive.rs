//! Finds a bulkhead's limit from how its attempts end.
//!
//! As in TCP, the limit rises while it is in use and falls on losses, in steps that grow while
//! their direction stays. Two checks keep that from going wrong, and both ask what a change of the
//! limit has done. Growth that only made calls slower is taken back. Losses that cuts did
//! not cure count as usual. No latency is too high in itself, so a slow service is not held back.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::hangs::Hangs;
use super::losses::{FEWEST, Losses, Undo, UsualLosses};
use super::round::{Level, Round, Start};
use crate::guard::durations::End;

/// Each cut in a row is twice the one before, up to a half.
const FIRST_CUT: f64 = 0.1;
/// Each rise in a row is `ACCELERATION` times the one before, up to a doubling.
const FIRST_RISE: f64 = 0.02;
const ACCELERATION: f64 = 1.3;
/// Latencies are compared over growth of about this factor.
const STRIDE: f64 = 1.5;
/// A smaller change of a logarithm, about a tenth, is not acted on.
const SLIGHT: f64 = 0.1;

pub(super) struct Attempt {
    pub(super) start: Start,
    pub(super) started: Instant,
    pub(super) waited: Duration,
    pub(super) took: Duration,
    pub(super) end: End,
}

pub(super) struct Controller {
    min: f64,
    max: f64,
    /// Not rounded, so that small steps add up.
    limit: f64,
    trend: Trend,
    /// Up to here the limit doubles, like TCP's slow start.
    threshold: f64,
    round: Round,
    /// The first round since the latest cut.
    after_cut: Option<u64>,
    /// What growth is compared with.
    reference: Option<Level>,
    usual_losses: UsualLosses,
    hangs: Hangs,
    /// A moving average of the answers' latencies, in seconds.
    latency: Option<f64>,
}

/// With the share by which the limit changes.
#[derive(Clone, Copy)]
enum Trend {
    Rising(f64),
    Falling(f64),
    /// A rise by this `step` has been taken back, `from` a level at which calls were slow.
    TakenBack {
        from: Level,
        step: f64,
    },
}

impl Controller {
    pub(super) fn new(limit: u32, min: u32, max: u32) -> Self {
        Self {
            min: min.into(),
            max: max.into(),
            limit: limit.into(),
            trend: Trend::Rising(1.0),
            threshold: 0.0,
            round: Round::default(),
            after_cut: None,
            reference: None,
            usual_losses: UsualLosses::default(),
            hangs: Hangs::default(),
            latency: None,
        }
    }

    pub(super) fn round(&self) -> u64 {
        self.round.number
    }

    /// Gives the next limit if this attempt ends a round.
    pub(super) fn record(&mut self, attempt: &Attempt, in_use: u32) -> Option<u32> {
        let is_loss = self.judge(attempt)?;
        // The cut has answered for the attempts that were running then.
        if Some(attempt.start.round) < self.after_cut {
            // Errors can come sooner than answers, and would look like all that there is.
            self.round.losses.ended += f64::from(!is_loss && self.round.losses.errors > 0.0);
            return None;
        }
        self.round.add(attempt.start, attempt.took, attempt.end, in_use);

        let limit = self.limit.round();
        let size = self.round.most_in_use.min(limit);
        let is_falling = matches!(self.trend, Trend::Falling(_));
        if self.usual_losses.are_exceeded(self.round.losses, size, is_falling) {
            let losses = self.next_round().losses;
            self.after_cut = Some(self.round.number);
            self.fall(losses);
        } else {
            let fewest = if self.limit < self.threshold { 0.0 } else { FEWEST };
            let level = self.round.level(size.max(fewest), limit)?;
            let round = self.next_round();
            self.rise(level, round.losses);
            // It saw only the quick ones of its attempts, so any later round would look slower.
            if Some(round.number) == self.after_cut {
                self.reference = None;
            }
        }
        self.limit = self.limit.clamp(self.min, self.max);
        Some(self.limit.round() as u32)
    }

    /// Whether the attempt is a loss. `None` if it says nothing of the service.
    fn judge(&mut self, attempt: &Attempt) -> Option<bool> {
        let took = attempt.took.as_secs_f64();
        match attempt.end {
            End::Answered => {
                let latency = self.latency.get_or_insert(took);
                *latency += (took - *latency) / FEWEST;
                self.hangs.note_answer(attempt.started, attempt.took);
                Some(false)
            }
            End::TimedOut | End::OutOfTime
                if self.hangs.is_stray(attempt.started, attempt.took) =>
            {
                None
            }
            End::Overloaded | End::TimedOut => Some(true),
            // Unless its caller was in a hurry, or the queue had used up much of its time.
            End::OutOfTime => {
                (Some(took) > self.latency && attempt.waited <= attempt.took / 4).then_some(true)
            }
            End::Abandoned => None,
        }
    }

    fn next_round(&mut self) -> Round {
        let next = self.round.next();
        mem::replace(&mut self.round, next)
    }

    fn fall(&mut self, losses: Losses) {
        self.reference = None;
        if self.limit.round() <= self.min && self.usual_losses.persist_at_lowest(losses) {
            self.trend = Trend::Rising(1.0);
            return;
        }
        if let Some(undo) = self.usual_losses.after_overload(losses, self.limit.round(), self.min) {
            self.undo_cuts(undo);
            return;
        }
        let step = match self.trend {
            Trend::Falling(step) => (step * 2.0).min(0.5),
            Trend::Rising(_) | Trend::TakenBack { .. } => {
                self.threshold = self.limit / 2.0;
                FIRST_CUT
            }
        };
        self.trend = Trend::Falling(step);
        self.limit *= 1.0 - step;
    }

    fn undo_cuts(&mut self, undo: Undo) {
        self.threshold = self.threshold.max(undo.limit);
        // Overshooting costs more where calls time out than where they are turned away.
        self.trend = Trend::Rising(if undo.has_timeouts { FIRST_RISE } else { 1.0 });
    }

    fn rise(&mut self, level: Level, losses: Losses) {
        let limit = self.limit.round();
        if let Some(undo) = self.usual_losses.after_calm_round(losses, limit, self.min) {
            self.undo_cuts(undo);
        }
        let step = match self.trend {
            Trend::Rising(step) => step,
            // Calls are no quicker for it, so it was the service that had changed.
            Trend::TakenBack { from, step } if !level.is_quicker_than(from) => {
                self.limit = self.limit.max(from.in_use);
                step
            }
            Trend::Falling(_) | Trend::TakenBack { .. } => FIRST_RISE,
        };
        self.trend = Trend::Rising((step * ACCELERATION).min(1.0));
        if level.in_use * 2.0 <= limit {
            // A limit that is hardly used has not been shown to be safe.
            self.reference = None;
        } else if let Some(useful) = self.useful_part(level) {
            // Calls that have all fitted the limit go on fitting it.
            if level.is_full || self.reference.is_some_and(|before| before.is_full) {
                self.limit = useful * (1.0 - FIRST_CUT);
                (self.reference, self.threshold) = (None, 0.0);
                self.trend = Trend::TakenBack { from: level, step };
            }
        } else {
            self.limit = (self.limit * (1.0 + step)).max(self.threshold.min(self.limit * 2.0));
        }
    }

    /// If more attempts at once have mostly made each slower, how many would get as much done.
    fn useful_part(&mut self, level: Level) -> Option<f64> {
        let before = *self.reference.get_or_insert(level);
        // Both are logarithms. They are equal if the service did no more than before.
        let (more, slower) = (level.load - before.load, level.latency - before.latency);
        let noise = 3.0 * level.error_beside(before);
        // Growth cannot slow calls by twice its own factor.
        let has_other_cause = more < -SLIGHT || slower > more + 2f64.ln() + noise;
        if !has_other_cause && slower > (more / 2.0).max(SLIGHT).max(noise) {
            return Some(before.in_use.max(level.in_use / slower.exp()));
        }
        if has_other_cause || (more >= STRIDE.ln() && slower < more / 2.0) {
            self.reference = Some(level);
        }
        None
    }
}
