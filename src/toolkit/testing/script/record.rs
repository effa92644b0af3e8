//! What a script remembers.

use std::time::Duration;

use tokio::time::Instant;

use super::{Call, Event, Log};

/// One attempt of a [`Script`](super::Script). Times count from the start of the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// When it was first polled.
    pub start: Duration,
    /// When it finished or was dropped; `None` while it runs.
    pub end: Option<Duration>,
    /// What became of it.
    #[doc(alias = "outcome")]
    pub fate: Fate,
}

/// What became of an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "outcome", alias = "status")]
#[non_exhaustive]
pub enum Fate {
    /// Nothing yet.
    Running,
    /// It gave its value, or reached its clean end.
    Succeeded,
    /// It gave its error.
    Failed,
    /// It was dropped unfinished, as by a deadline.
    Dropped,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    /// Where the next attempt's part of the script begins, unless it is directed.
    pub(super) next_step: usize,
    pub(super) attempts: Vec<AttemptRecord>,
    pub(super) direction: Option<Direction>,
    next_ticket: Ticket,
    origin: Option<Instant>,
}

/// What an explorer wants of a script in one run.
#[derive(Debug)]
pub(super) struct Direction {
    pub(super) script: usize,
    /// For each call, which of the script's attempts it plays.
    pub(super) behaviours: Vec<usize>,
    pub(super) log: Log,
}

/// Identifies a call, so that one left over from an earlier run is not recorded.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Ticket {
    run: u64,
    pub(super) number: usize,
}

impl Record {
    pub(super) fn restart(&mut self, direction: Option<Direction>) {
        let next_ticket = Ticket { run: self.next_ticket.run + 1, number: 0 };
        *self = Self { direction, next_ticket, ..Self::default() };
    }

    pub(super) fn ticket(&mut self) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket.number += 1;
        ticket
    }

    /// Gives the new attempt's index.
    pub(super) fn start(&mut self, ticket: Ticket) -> usize {
        let index = self.attempts.len();
        if ticket.run == self.next_ticket.run {
            let start = self.now();
            self.attempts.push(AttemptRecord { start, end: None, fate: Fate::Running });
            self.log(ticket, Event::Start);
        }
        index
    }

    pub(super) fn end(&mut self, ticket: Ticket, index: usize, fate: Fate) {
        if ticket.run == self.next_ticket.run {
            let end = Some(self.now());
            self.attempts[index] = AttemptRecord { end, fate, ..self.attempts[index] };
            self.log(ticket, |call| Event::End(call, fate));
        }
    }

    fn log(&self, Ticket { number, .. }: Ticket, event: impl FnOnce(Call) -> Event) {
        if let Some(Direction { script, log, .. }) = &self.direction {
            log.note(event(Call { script: *script, number }));
        }
    }

    fn now(&mut self) -> Duration {
        let now = Instant::now();
        now - *self.origin.get_or_insert(now)
    }
}
