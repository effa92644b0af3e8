//! What an exploration found.

use std::{
    fmt::{self, Debug, Display},
    time::Duration,
};

use super::{Counterexample, Run, draws::Doubt, run::Unfinished};
use crate::testing::counted;

/// The figures of an exploration in which every property held.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "the search may not have been exhaustive: check `is_exhaustive()`, or print this"]
pub struct Report {
    pub(super) runs: u32,
    worst_case: Duration,
    longest_silence: Duration,
    most_attempts: u32,
    cut_short: u32,
    depth: u32,
    pub(super) is_sample: bool,
    pub(super) doubt: Option<Doubt>,
}

impl Report {
    /// How many runs were made: one for each sequence of behaviours, or several if it has jitter.
    pub fn runs(&self) -> u32 {
        self.runs
    }

    /// The time of the longest run.
    pub fn worst_case(&self) -> Duration {
        self.worst_case
    }

    /// The longest that the consumer of a stream waited for an item or the end. For a future it is
    /// the [`worst_case`](Self::worst_case).
    pub fn longest_silence(&self) -> Duration {
        self.longest_silence
    }

    /// The most attempts of one script that a run started.
    pub fn most_attempts(&self) -> u32 {
        self.most_attempts
    }

    /// Whether the properties are proved for these behaviours and every value of the jitter.
    ///
    /// They are not if a run went on past the [`depth`](super::Explorer::depth), if the
    /// [jitter](super::Explorer#jitter) could not be settled, or if the code has randomness or
    /// lasting state of its own. To find those, runs that begin alike are compared, and the busiest
    /// is repeated 32 times. The report's text gives the reason.
    pub fn is_exhaustive(&self) -> bool {
        self.cut_short == 0 && !self.is_sample && self.doubt.is_none()
    }

    /// Whether no figure of `other` is worse.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.worst_case >= other.worst_case
            && self.longest_silence >= other.longest_silence
            && self.most_attempts >= other.most_attempts
    }

    pub(super) fn new(depth: u32) -> Self {
        let (worst_case, longest_silence) = (Duration::ZERO, Duration::ZERO);
        Self {
            runs: 0,
            worst_case,
            longest_silence,
            most_attempts: 0,
            cut_short: 0,
            depth,
            is_sample: false,
            doubt: None,
        }
    }

    pub(super) fn count<T, E, R>(&mut self, run: &Run<T, E, R>) {
        self.runs = self.runs.saturating_add(1);
        self.cut_short += u32::from(matches!(run.output, Err(Unfinished::PastDepth)));
        self.note_extremes(run);
    }

    pub(super) fn note_extremes<T, E, R>(&mut self, run: &Run<T, E, R>) {
        self.worst_case = self.worst_case.max(run.elapsed);
        self.longest_silence = self.longest_silence.max(run.longest_silence);
        self.most_attempts = self.most_attempts.max(run.attempt_count);
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { runs, worst_case, most_attempts, cut_short, depth, is_sample, .. } = *self;
        let runs = counted(runs, "run");
        write!(f, "{runs}; worst case {worst_case:?}; most attempts {most_attempts}")?;
        if self.is_exhaustive() {
            f.write_str("; exhaustive")?;
        }
        if cut_short > 0 {
            let cut = counted(cut_short, "run");
            write!(f, "\nnot exhaustive: depth {depth} cut {cut} short, so worse may lie deeper")?;
        }
        if is_sample {
            f.write_str(
                "\nonly a sample: the same behaviours gave different times; \
                 let runs share no state or task, and use no randomness but the schedules'",
            )?;
        }
        if let Some(doubt) = self.doubt {
            f.write_str(match doubt {
                Doubt::OwnProperty => "\nno proof: an `always` may fail between the jitter's extremes",
                Doubt::OwnDraw => "\nno proof: a schedule that calls `Step::random` may do anything between its extremes",
                Doubt::UnseenTask => "\nno proof: the jitter may race with a spawned task that uses no script; `join!` it instead",
                Doubt::Irregular => "\nno proof: the jitter can change a run in more ways than were tried",
            })?;
        }
        Ok(())
    }
}

/// Why an exploration gave no [`Report`]. `Debug` is the same as `Display`, for `unwrap`.
#[derive(Clone)]
#[non_exhaustive]
pub enum ExploreError {
    /// A run broke a property, or did not finish.
    Violated(Counterexample),
    /// Nothing was run, because `behaviours` to the power of `depth` is more than `max_runs`.
    #[non_exhaustive]
    TooLarge {
        /// How many behaviours an attempt may have, multiplied over the scripts.
        behaviours: u32,
        /// See [`Explorer::depth`](super::Explorer::depth).
        depth: u32,
        /// See [`Explorer::max_runs`](super::Explorer::max_runs).
        max_runs: u32,
    },
}

impl Display for ExploreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Violated(ref counterexample) => Display::fmt(counterexample, f),
            Self::TooLarge { behaviours, depth, max_runs } => {
                let size = u128::from(behaviours).checked_pow(depth);
                let size =
                    size.map_or_else(|| format!("{behaviours}^{depth}"), |it| it.to_string());
                write!(
                    f,
                    "{behaviours} behaviours to depth {depth} make up to {size} runs, past the \
                     limit of {max_runs}; lower `depth`, drop behaviours or raise `max_runs`"
                )
            }
        }
    }
}

impl Debug for ExploreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for ExploreError {}
