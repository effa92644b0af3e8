//! Whether a call that a deadline cuts has had a fair chance.

use persevere::{ErrorKind, breaker::Class};

use super::Below;
use crate::{
    case::{Case, MAPPED, Ms, NEVER, Op},
    stacks::classify,
};

#[derive(Clone, Copy)]
pub(super) enum Note {
    Started(Ms, Below),
    Failed(u32),
    Recovered(ErrorKind),
}

/// Whether the limit at `place` is the chain's own, and not one that a caller has added.
pub fn is_own(case: &Case, place: usize) -> bool {
    let limits =
        |op: &&Op| matches!(op, Op::Each(ms) | Op::Total(ms) | Op::TotalAt(ms) if *ms != NEVER);
    match case.ops[place] {
        Op::Each(_) | Op::EachFrom(..) | Op::First(_) | Op::Connect(_) => true,
        Op::Total(_) => !case.ops[..place].iter().any(|op| matches!(op, Op::Total(_))),
        Op::TotalAt(_) => case.ops.iter().filter(limits).count() == 1,
        _ => false,
    }
}

/// What has happened under one permit.
pub struct Call {
    pub(super) notes: Vec<Note>,
    pub slow_after: Option<Ms>,
}

impl Call {
    fn starts(&self) -> impl Iterator<Item = (usize, Ms, Below)> {
        self.notes.iter().enumerate().filter_map(|(index, note)| match *note {
            Note::Started(at, below) => Some((index, at, below)),
            _ => None,
        })
    }

    /// The class of a call that has ended as `class` says at `now`.
    pub fn ended(&self, class: Class, now: Ms) -> Class {
        match self.starts().next() {
            None => Class::Ignored,
            Some((_, first, _)) if class == Class::Success => {
                if now - first >= self.slow_after.unwrap_or(NEVER) { Class::Failure } else { class }
            }
            Some(_) => class,
        }
    }

    pub fn limits_items(&self) -> bool {
        self.starts().last().is_some_and(|(.., below)| below.limits_items)
    }

    pub fn last_failure(&self) -> Class {
        let failure = self.notes.iter().rev().find_map(|note| match note {
            Note::Failed(failure) => Some(failure % MAPPED),
            _ => None,
        });
        failure.map_or(Class::Ignored, |failure| classify(&failure))
    }

    /// The class of a call that a deadline has cut. `now` is `None` if that is below the breaker.
    pub fn cut(&self, now: Option<Ms>) -> Class {
        let (Some((_, first, _)), Some((last, _, below))) =
            (self.starts().next(), self.starts().last())
        else {
            return Class::Ignored;
        };
        let recovered = self.notes[last..].iter().find_map(|note| match note {
            Note::Recovered(kind) => Some(*kind),
            _ => None,
        });
        let ran = below.if_idle - first;
        let is_callers = below.if_idle < below.own;
        match recovered {
            Some(ErrorKind::Failed) => {
                self.ended(self.last_failure(), now.unwrap_or(below.if_idle))
            }
            Some(ErrorKind::CircuitOpen | ErrorKind::Refused) => Class::Ignored,
            _ if ran.saturating_mul(2) >= below.own_limit => Class::Failure,
            _ if self.slow_after.or(is_callers.then_some(1000)).is_some_and(|it| ran >= it) => {
                Class::Failure
            }
            _ => Class::Ignored,
        }
    }
}
