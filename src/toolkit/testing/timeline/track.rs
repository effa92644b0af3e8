//! Turns the events of one name into rows, in bounded memory.

use std::time::Duration;

use super::row::{Ending, Interval, Kind, Row, Wait};
use crate::{
    ErrorKind,
    observe::{Event, Outcome},
    testing::{
        clock::TICK,
        counted,
        drawing::{Axis, plain, time},
    },
};

/// How many rows are kept from the start, and how many from the end.
const KEPT: usize = 10;

#[derive(Default)]
pub(super) struct Track {
    pub(super) name: String,
    pub(super) rows: Vec<Row>,
    /// The time of the latest event.
    pub(super) now: Duration,
    pub(super) waits_planned: Duration,
    attempts: u64,
    rounds_done: u32,
    next_is_hedge: bool,
    next_endpoint: Option<String>,
    /// A future's limit is set just before its attempt starts, and a stream's some time after.
    /// Which it is shows at the next event.
    pending_limit: Option<Interval>,
    /// The attempt that the next wait follows.
    last_ended: Option<u32>,
    result: Option<String>,
}

impl Track {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// How the latest run ended.
    pub(super) fn summary(&self) -> String {
        self.result.clone().unwrap_or_else(|| counted(self.attempts, "attempt"))
    }

    /// A row's limit, which for a stream that is waiting now has not been assigned to it yet.
    pub(super) fn limit_of(&self, row: &Row) -> Option<Interval> {
        row.limit.or(self.pending_limit.filter(|_| row.to.is_none()))
    }

    pub(super) fn record(&mut self, now: Duration, event: &Event<'_>) {
        self.now = now;
        self.assign_limit(event);
        match event {
            Event::AttemptStarted { attempt, is_connecting } => {
                self.start_attempt(now, *attempt);
                if let Some(row) = self.rows.last_mut() {
                    row.connected = is_connecting.then_some(Duration::MAX);
                }
            }
            Event::Connected {} => {
                if let Some(row) = self.newest(|row| row.connected.is_some()) {
                    row.connected = Some(now);
                }
            }
            Event::AttemptEnded { attempt, outcome } => {
                self.end_attempt(now, *attempt, Ending::of(outcome));
            }
            Event::Item {} => self.item(),
            Event::Woken {} => self.cut_waits(),
            Event::RetryScheduled { wait, cause, .. } => {
                self.end_fallback(|| Ending::of(&Outcome::Failed(cause)));
                self.wait(*wait);
            }
            Event::RepeatScheduled { wait, cause } => {
                self.end_fallback(|| Ending::of(&Outcome::of(cause.as_ref())));
                self.rounds_done = self.rounds_done.saturating_add(1);
                self.wait(*wait);
            }
            Event::DeadlineSet { kind: ErrorKind::AttemptTimeout, remaining } => {
                self.pending_limit = Some(Interval::new(now, *remaining));
            }
            Event::DeadlineSet { kind, remaining } => {
                self.deadline(*kind, Interval::new(now, *remaining));
            }
            Event::DeadlinePassed { kind } => self.pass_deadline(*kind),
            Event::Rejected { rejection } => self.reject(Ending::failed(rejection)),
            Event::Refused { refusal } => self.reject(Ending::failed(refusal)),
            Event::Queued { waited } | Event::BudgetWaited { waited } => {
                self.push(Row::new(Kind::Queued, now.saturating_sub(*waited), Some(now)));
            }
            Event::EndpointChosen { endpoint, .. } => self.next_endpoint = Some(plain(endpoint)),
            Event::Hedged { .. } => self.next_is_hedge = true,
            Event::FallbackStarted { .. } => {
                self.last_ended = None;
                self.push(Row::new(Kind::Fallback, now, None));
            }
            Event::Finished { outcome, attempts, elapsed } => {
                self.finish(outcome, *attempts, *elapsed);
            }
        }
    }

    pub(super) fn start_attempt(&mut self, now: Duration, number: u32) {
        let (round, is_hedge) = (self.rounds_done.saturating_add(1), self.next_is_hedge);
        let row = Row::new(Kind::Attempt { number, round, is_hedge }, now, None);
        let limit = self.pending_limit.take();
        let endpoint = self.next_endpoint.take();
        self.push(Row { limit, endpoint, ..row });
        (self.now, self.next_is_hedge, self.result) = (self.now.max(now), false, None);
        self.attempts += 1;
    }

    pub(super) fn end_attempt(&mut self, now: Duration, number: u32, ending: Ending) {
        (self.now, self.last_ended) = (self.now.max(now), Some(number));
        if let Some(row) = self.newest(|row| row.to.is_none() && is_attempt(row, number)) {
            (row.to, row.ending) = (Some(now), Some(ending));
        }
    }

    fn reject(&mut self, why: Ending) {
        (self.last_ended, self.next_is_hedge) = (None, false);
        self.push(Row { ending: Some(why), ..Row::new(Kind::Rejected, self.now, Some(self.now)) });
    }

    fn assign_limit(&mut self, next: &Event<'_>) {
        if matches!(next, Event::AttemptStarted { .. }) {
            return;
        }
        let Some(limit) = self.pending_limit.take() else { return };
        match (next, self.newest(|row| row.to.is_none())) {
            (Event::Rejected { .. }, _) => {}
            (Event::DeadlineSet { .. }, _) | (_, None) => {
                self.deadline(ErrorKind::AttemptTimeout, limit);
            }
            (_, Some(running)) => running.limit = Some(limit),
        }
    }

    fn item(&mut self) {
        let now = self.now;
        self.end_fallback(|| Ending::Succeeded);
        // The value of a repeated future comes after its attempt has ended.
        let gave_it = |row: &Row| matches!(row.ending, None | Some(Ending::Succeeded));
        let is_source = |row: &Row| matches!(row.kind, Kind::Attempt { .. } | Kind::Fallback);
        // An item that an operator has held may come after its connection has failed.
        let is_known = self.rows.iter().any(|row| is_source(row) && gave_it(row));
        if let Some(row) = self.newest(|row| is_source(row) && (gave_it(row) || !is_known)) {
            row.items.add(now);
            row.limit = row.limit.filter(|_| row.to.is_some());
        }
    }

    fn wait(&mut self, planned: Duration) {
        self.waits_planned = self.waits_planned.saturating_add(planned);
        let (now, after) = (self.now, self.last_ended);
        let wait = Some(Wait { planned, taken: Interval::new(now, planned) });
        match self.newest(|row| after.is_none_or(|number| is_attempt(row, number))) {
            Some(row) if row.wait.is_none() && !row.is_deadline() => row.wait = wait,
            // An outer retry layer has given up on what the inner one was waiting for.
            _ => {
                self.cut_waits();
                self.push(Row { wait, ..Row::new(Kind::Wait, now, Some(now)) });
            }
        }
    }

    fn deadline(&mut self, kind: ErrorKind, Interval { from, to }: Interval) {
        self.push(Row::new(Kind::Deadline { kind, passed: false }, from, Some(to)));
    }

    fn pass_deadline(&mut self, kind: ErrorKind) {
        let now = self.now;
        // Most attempt limits have no row, so an old one that was never reached must not be taken.
        let earliest = match kind {
            ErrorKind::AttemptTimeout => now.saturating_sub(TICK),
            _ => Duration::ZERO,
        };
        let is_due = |row: &&mut Row| {
            row.kind == Kind::Deadline { kind, passed: false }
                && row.to.is_some_and(|due| (earliest..=now + TICK).contains(&due))
        };
        // Of two that are due together the outer one wins, and it was set first.
        if let Some(row) = self.rows.iter_mut().rev().filter(is_due).max_by_key(|row| row.to) {
            row.kind = Kind::Deadline { kind, passed: true };
        }
        self.end_fallback(|| Ending::Interrupted(kind));
    }

    fn finish(&mut self, outcome: &Outcome<'_>, attempts: u32, elapsed: Duration) {
        self.end_fallback(|| Ending::of(outcome));
        self.cut_waits();
        let (attempts, elapsed) = (counted(attempts, "attempt"), time(elapsed));
        self.result = Some(match outcome {
            Outcome::Failed(failure) => {
                let reason = failure.stop_reason().filter(|_| failure.kind() == ErrorKind::Failed);
                let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                format!("{}{reason}", plain(failure))
            }
            _ => format!("{} at {elapsed}, after {attempts}", Ending::of(outcome).describe()),
        });
        (self.rounds_done, self.last_ended) = (0, None);
    }

    fn end_fallback(&mut self, ending: impl FnOnce() -> Ending) {
        let now = self.now;
        if let Some(row) = self.newest(|row| row.kind == Kind::Fallback && row.to.is_none()) {
            (row.to, row.ending) = (Some(now), Some(ending()));
        }
    }

    fn cut_waits(&mut self) {
        for wait in self.rows.iter_mut().filter_map(|row| row.wait.as_mut()) {
            wait.taken.to = wait.taken.to.min(self.now).max(wait.taken.from);
        }
    }

    fn newest(&mut self, test: impl Fn(&Row) -> bool) -> Option<&mut Row> {
        self.rows.iter_mut().rev().find(|row| test(row))
    }

    /// Once there are too many rows, the one after the first few stands for all in the middle.
    fn push(&mut self, row: Row) {
        self.rows.push(row);
        if self.rows.len() > 2 * KEPT + 1 {
            let (middle, next) = (self.rows.remove(KEPT), &mut self.rows[KEPT]);
            let (one, other) = (calls(&middle), calls(next));
            let kind = Kind::Omitted { attempts: one.0 + other.0, rejections: one.1 + other.1 };
            *next = Row::new(kind, middle.from, Some(next.interval(self.now).to.min(self.now)));
        }
    }
}

/// How many attempts and rejections a row stands for.
fn calls(row: &Row) -> (u64, u64) {
    match row.kind {
        Kind::Attempt { .. } => (1, 0),
        Kind::Rejected => (0, 1),
        Kind::Omitted { attempts, rejections } => (attempts, rejections),
        Kind::Queued | Kind::Fallback | Kind::Deadline { .. } | Kind::Wait => (0, 0),
    }
}

fn is_attempt(row: &Row, wanted: u32) -> bool {
    matches!(row.kind, Kind::Attempt { number, .. } if number == wanted)
}

/// Covers all that happened, and those deadlines and waits that do not end much later.
pub(super) fn axis_of(tracks: &[Track]) -> Axis {
    let now = tracks.iter().map(|track| track.now).max().unwrap_or_default();
    let planned = tracks.iter().flat_map(|track| {
        track.rows.iter().flat_map(|row| {
            [row.to, track.limit_of(row).map(|it| it.to), row.wait.map(|it| it.taken.to)]
        })
    });
    let visible = planned.flatten().filter(|time| *time <= now.saturating_mul(3) / 2);
    Axis { now, end: visible.fold(now.max(TICK), Duration::max) }
}
