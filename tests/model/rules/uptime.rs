//! Uptime: how long the consumer has waited on one connection, without a silence that timed out.
//! At every hundredth item it is all the time since the connection was made.

use persevere::ErrorKind;

use super::{Below, World, fairness::Note};
use crate::{case::Ms, seen::Answer};

/// What one operator has seen of the connections above it.
#[derive(Default)]
pub struct Uptime {
    /// The silences of the present connection that are over. `None` while there is no connection.
    silences: Option<Vec<Ms>>,
    /// How long the present silence had lasted at the previous poll, and when that was.
    silent: Option<(Ms, Ms)>,
    connected_at: Ms,
    items: u32,
    /// The most that any connection has had.
    best: Option<Ms>,
}

fn is_timeout(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::AttemptTimeout | ErrorKind::TotalTimeout)
}

impl Uptime {
    /// Takes in a poll that has added the notes from `first_note` on.
    pub(super) fn follow(
        &mut self,
        world: &World,
        below: Below,
        first_note: usize,
        answer: Answer,
    ) {
        let notes = &world.notes[first_note..];
        let timed_out = matches!(answer, Answer::Failed(failure) if is_timeout(failure.kind))
            || notes.iter().any(|note| matches!(note, Note::Recovered(kind) if is_timeout(*kind)));
        let is_up = notes.iter().fold(None, |is_up, note| match note {
            Note::Up => Some(true),
            Note::Down | Note::Recovered(_) => Some(false),
            Note::Started(..) if world.runs_streams() => Some(false),
            // A future is up once it runs, and its rounds add up.
            Note::Started(..) if is_up.is_some() || self.silences.is_none() => Some(true),
            _ => is_up,
        });

        let silence = self.silent.take();
        let silence = silence.map(|(so_far, at)| so_far + world.now - at - below.consumer_took);
        if answer == Answer::Pending && is_up.is_none() {
            self.silent = self.silences.as_ref().map(|_| (silence.unwrap_or(0), world.now));
            return;
        }
        if timed_out {
            self.silences = None;
        }
        self.silences.iter_mut().for_each(|silences| silences.extend(silence));
        self.best = self.best.max(self.total());
        if let Some(is_up) = is_up {
            self.silences = is_up.then(Vec::new);
            self.best = self.best.max(self.total());
            self.silent = (is_up && answer == Answer::Pending).then_some((0, world.now));
            (self.connected_at, self.items) = (world.now, 0);
        }
        if let (Answer::Value(_), Some(silences)) = (answer, &mut self.silences) {
            self.items += 1;
            if self.items.is_multiple_of(100) {
                *silences = vec![world.now - self.connected_at];
                self.best = self.best.max(self.total());
            }
        }
    }

    fn total(&self) -> Option<Ms> {
        self.silences.as_ref().map(|silences| silences.iter().sum())
    }

    pub fn is_up(&self) -> bool {
        self.silences.is_some()
    }

    pub fn has_reached(&self, enough: Ms) -> bool {
        self.best >= Some(enough)
    }

    /// When it would be `enough` if the present silence went on.
    pub fn reached_at(&self, enough: Ms) -> Option<Ms> {
        let ((so_far, now), total) = self.silent.zip(self.total())?;
        Some(now.saturating_add(enough.saturating_sub(total + so_far)).max(enough))
    }
}
