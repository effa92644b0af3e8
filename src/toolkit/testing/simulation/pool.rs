//! A server's workers, and the queue for them.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::time::Duration;

/// Each request has a ticket, and those that wait are served in the order of their tickets.
#[derive(Default)]
pub(super) struct Pool {
    tickets: u64,
    busy: u32,
    waiting: BTreeMap<u64, Option<Waker>>,
    /// Those that were given a worker and have not seen it yet.
    granted: BTreeMap<u64, Turn>,
}

/// From when a request has its worker, and how many are then busy.
pub(super) struct Turn {
    pub(super) from: Duration,
    pub(super) running: u32,
}

impl Pool {
    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn join(&mut self) -> u64 {
        self.tickets += 1;
        self.waiting.insert(self.tickets, None);
        self.tickets
    }

    /// Gives those of `workers` that are idle to the first in the queue.
    pub(super) fn grant(&mut self, workers: u32, from: Duration) {
        while self.busy < workers {
            let Some((ticket, waker)) = self.waiting.pop_first() else { return };
            self.busy += 1;
            self.granted.insert(ticket, Turn { from, running: self.busy });
            waker.into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn poll_turn(&mut self, ticket: u64, waker: &Waker) -> Poll<Turn> {
        if let Some(turn) = self.granted.remove(&ticket) {
            return Poll::Ready(turn);
        }
        self.waiting.insert(ticket, Some(waker.clone()));
        Poll::Pending
    }

    /// Leaves the queue, or gives the worker back.
    pub(super) fn leave(&mut self, ticket: u64) {
        if self.waiting.remove(&ticket).is_none() {
            self.granted.remove(&ticket);
            self.busy -= 1;
        }
    }
}
