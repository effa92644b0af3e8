//! The order and the times of what happened in one run.

use std::time::Duration;

use crate::{
    schedule::Options,
    testing::script::{Call, Event},
};

#[derive(Debug)]
pub(super) struct Trace {
    pub(super) events: Vec<Event>,
    /// One for each event.
    pub(super) times: Vec<Duration>,
    pub(super) draws: Vec<Drawn>,
    /// Its timers are not among the events, and a wait may race with them.
    pub(super) has_unseen_task: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Drawn {
    pub(super) options: Options,
    pub(super) value: u128,
}

impl Trace {
    /// Whether chance could have made this run. Where one wait limits the next, a zone also holds
    /// pairs that cannot occur.
    pub(super) fn is_possible(&self) -> bool {
        self.draws.iter().all(|it| (it.options.low..=it.options.high).contains(&it.value))
    }

    pub(super) fn values(&self) -> Vec<u128> {
        self.draws.iter().map(|draw| draw.value).collect()
    }

    pub(super) fn starts(&self) -> impl Iterator<Item = (Call, Duration)> {
        self.events.iter().zip(&self.times).filter_map(|(event, &time)| match event {
            Event::Start(call) => Some((*call, time)),
            _ => None,
        })
    }

    /// The events that depend on the first `draws` draws alone, up to the next draw, and their times.
    pub(super) fn decided_by(&self, draws: usize) -> (&[Event], &[Duration]) {
        let next = (0..self.events.len()).filter(|&at| self.events[at] == Event::Draw).nth(draws);
        let end = next.map_or(self.events.len(), |next| next + 1);
        (&self.events[..end], &self.times[..end])
    }

    pub(super) fn longest_silence(&self) -> Duration {
        let (mut since, mut longest) = (Duration::ZERO, Duration::ZERO);
        for (event, &time) in self.events.iter().zip(&self.times) {
            if let Event::Delivery | Event::Over = event {
                (since, longest) = (time, longest.max(time - since));
            }
        }
        longest
    }
}

impl Drawn {
    /// The shortest decimal with which `replay` makes this draw.
    pub(super) fn share(self) -> f64 {
        let Self { options: options @ Options { low, high, .. }, value } = self;
        if value == high {
            return 1.0;
        }
        let (place, count) = (value.saturating_sub(low) as f64, (high - low + 1) as f64);
        let rounded = (0..16).map(|digits| 10f64.powi(digits));
        let mut rounded = rounded.map(|scale| (place / count * scale).ceil() / scale);
        rounded.find(|&share| options.at(share) == value).unwrap_or(place / count)
    }
}
