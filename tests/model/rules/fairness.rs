//! Whether a call that a deadline cuts has had a fair chance.

use persevere::{ErrorKind, breaker::Class};

use super::{Below, uptime::Uptime};
use crate::{
    case::{Case, MAPPED, Ms, NEVER, Op},
    stacks::classify,
};

#[derive(Clone, Copy)]
pub(super) enum Note {
    Started(Ms, Below),
    Failed(u32),
    Recovered(ErrorKind),
    Up,
    Down,
    /// For this long an attempt had been ready to go on, and was not polled.
    Unpolled(Ms),
    /// The consumer spent this long on a beat or an event.
    Consumer(Ms),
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
#[derive(Default)]
pub struct Call {
    pub(super) notes: Vec<Note>,
    pub slow_after: Option<Ms>,
    pub uptime: Uptime,
    /// How long a stream took to connect.
    pub connected_in: Option<Ms>,
    /// Whether its present connection has given an item, and whether any has.
    pub is_delivering: bool,
    pub had_item: bool,
    /// Whether it is up, and nothing limits the wait for its next item.
    pub may_be_quiet: bool,
}

impl Call {
    fn starts(&self) -> impl Iterator<Item = (usize, Ms, Below)> {
        self.notes.iter().enumerate().filter_map(|(index, note)| match *note {
            Note::Started(at, below) => Some((index, at, below)),
            _ => None,
        })
    }

    pub fn has_started(&self) -> bool {
        self.starts().next().is_some()
    }

    /// When the call would have begun if it had always been polled on time.
    fn began(&self) -> Option<Ms> {
        let unpolled = self.notes.iter().map(|note| match note {
            Note::Unpolled(ms) => *ms,
            _ => 0,
        });
        self.starts().next().map(|(_, at, _)| at + unpolled.sum::<Ms>())
    }

    /// When the latest attempt is cut, and how much of its time it has lost for want of polls.
    fn cutoff_and_loss(&self) -> Option<(Ms, Ms)> {
        let (last, _, below) = self.starts().last()?;
        Some(self.notes[last..].iter().fold(
            (below.if_idle, 0),
            |(cutoff, lost), note| match *note {
                Note::Unpolled(ms) => (cutoff, lost + ms),
                Note::Consumer(ms) if !below.idle_is_total => {
                    (cutoff.saturating_add(ms), Ms::saturating_sub(lost, ms))
                }
                _ => (cutoff, lost),
            },
        ))
    }

    /// Takes in the time since the previous poll. It has been ready since `ready_at`.
    pub fn resume(&mut self, ready_at: Ms, consumer_took: Ms, now: Ms) {
        let Some((cutoff, _)) = self.cutoff_and_loss().filter(|_| !self.had_item) else { return };
        if ready_at <= now {
            let mut latest =
                self.notes.iter().rev().take_while(|it| !matches!(it, Note::Started(..)));
            let has_ended = latest.any(|note| matches!(note, Note::Recovered(_)));
            let since = if has_ended { ready_at } else { ready_at.min(cutoff) };
            self.notes.push(Note::Unpolled(now - since));
        }
        self.notes.push(Note::Consumer(consumer_took));
    }

    pub fn note_connected(&mut self, now: Ms) {
        self.connected_in = self.connected_in.or(self.began().map(|at| now.saturating_sub(at)));
    }

    /// The class of a call that has ended as `class` says at `now`.
    pub fn ended(&self, class: Class, now: Ms) -> Class {
        let Some(began) = self.began() else { return Class::Ignored };
        let took = self.connected_in.unwrap_or(now.saturating_sub(began));
        let is_slow = class == Class::Success && took >= self.slow_after.unwrap_or(NEVER);
        if is_slow { Class::Failure } else { class }
    }

    /// The class of a call that its caller has ended.
    pub fn left(&self) -> Class {
        if self.is_delivering { self.ended(Class::Success, 0) } else { Class::Ignored }
    }

    pub fn is_well(&self) -> bool {
        self.is_delivering || self.may_be_quiet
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
        let (Some(first), Some((last, _, below)), Some((cutoff, lost))) =
            (self.began(), self.starts().last(), self.cutoff_and_loss())
        else {
            return Class::Ignored;
        };
        let recovered =
            self.notes.iter().enumerate().skip(last).find_map(|(index, note)| match note {
                Note::Recovered(kind) => Some((index, *kind)),
                _ => None,
            });
        let ran = cutoff.saturating_sub(first);
        let is_callers = below.if_idle < below.own;
        match recovered {
            Some((_, ErrorKind::Failed)) => self.ended(self.last_failure(), now.unwrap_or(cutoff)),
            Some((_, ErrorKind::CircuitOpen | ErrorKind::Refused)) => Class::Ignored,
            // What has happened since the attempt timed out does not change the chance that it had.
            Some((index, _)) if !self.is_delivering => {
                let (notes, slow_after) = (self.notes[..index].to_vec(), self.slow_after);
                Self { notes, slow_after, ..Self::default() }.cut(now)
            }
            _ if self.is_delivering => Class::Failure,
            _ if lost.saturating_mul(2) > below.own_limit => Class::Ignored,
            _ if ran.saturating_mul(2) >= below.own_limit => Class::Failure,
            _ if self.slow_after.or(is_callers.then_some(1000)).is_some_and(|it| ran >= it) => {
                Class::Failure
            }
            _ => Class::Ignored,
        }
    }
}
