//! What a user can see of one poll. The chain and the model each give one, and they must be equal.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use persevere::{Error, ErrorKind, StopReason};

use crate::case::{Ms, millis};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    Pending,
    Value(u32),
    Failed(Failure),
    End,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Failure {
    pub kind: ErrorKind,
    pub attempts: u32,
    pub elapsed: Ms,
    pub stop: Option<StopReason>,
    pub retry_after: Option<Ms>,
    pub last: Option<u32>,
}

impl From<&Error<u32>> for Failure {
    fn from(error: &Error<u32>) -> Self {
        Self {
            kind: error.kind(),
            attempts: error.attempts(),
            elapsed: millis(error.elapsed()),
            stop: error.stop_reason(),
            retry_after: error.retry_after().map(millis),
            last: error.last_failure().copied(),
        }
    }
}

/// A call from the chain into the user's code.
#[derive(Debug, Clone, PartialEq)]
pub enum Call {
    /// `told` is the attempt's number and deadline, for the sources that are told them.
    Start {
        id: u32,
        told: Option<(u32, Ms)>,
        beside: usize,
    },
    OnRetry {
        kind: ErrorKind,
        attempts: u32,
        elapsed: Ms,
        wait: Ms,
    },
    BeforeRetry {
        kind: ErrorKind,
    },
    Fallback {
        kind: ErrorKind,
    },
    Admit {
        place: usize,
        deadline: Ms,
    },
    /// `result` is `None` if the attempt was stopped from below.
    Finish {
        place: usize,
        result: Option<Result<(), ErrorKind>>,
        /// False for `give_back`.
        was_used: bool,
    },
}

/// What has happened to the user's code.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Effects {
    /// Since the last poll.
    pub calls: Vec<Call>,
    /// The longest wait that the guard at each place has been told of since the last poll.
    pub paused: BTreeMap<usize, Ms>,
    /// The attempts that have started and are not yet dropped.
    pub alive: BTreeSet<u32>,
    pub started: u32,
}

impl Effects {
    pub fn start(&mut self, told: Option<(u32, Ms)>) -> u32 {
        let id = self.started;
        self.started += 1;
        self.calls.push(Call::Start { id, told, beside: self.alive.len() });
        self.alive.insert(id);
        id
    }

    pub fn drop_attempt(&mut self, id: u32) {
        assert!(self.alive.remove(&id), "attempt {id} was dropped twice");
    }

    pub fn pause(&mut self, place: usize, wait: Ms) {
        let longest = self.paused.entry(place).or_default();
        *longest = wait.max(*longest);
    }

    pub fn take(&mut self) -> Self {
        let (calls, paused) = (mem::take(&mut self.calls), mem::take(&mut self.paused));
        Self { calls, paused, alive: self.alive.clone(), ..*self }
    }
}
