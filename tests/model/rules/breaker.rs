//! A consecutive-failures circuit breaker.

use persevere::breaker::{Class, State};

use crate::case::{Circuit, Ms, NEVER};

#[derive(Clone, Copy)]
enum Phase {
    Closed { failures: u32 },
    Open { until: Ms },
    HalfOpen { out: u32, successes: u32 },
}

pub struct Breaker {
    settings: Circuit,
    phase: Phase,
    /// How often the state has changed. A permit is the era that it was given in.
    era: u32,
}

impl Breaker {
    pub fn new(settings: Circuit) -> Self {
        let open = Phase::Open { until: settings.open_for };
        let phase = if settings.tripped { open } else { Phase::Closed { failures: 0 } };
        Self { settings, phase, era: 0 }
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.era) = (phase, self.era + 1);
    }

    pub fn state(&mut self, now: Ms) -> State {
        match self.phase {
            Phase::Closed { .. } => State::Closed,
            Phase::Open { until } if now < until => State::Open,
            Phase::Open { .. } => {
                self.enter(Phase::HalfOpen { out: 0, successes: 0 });
                State::HalfOpen
            }
            Phase::HalfOpen { .. } => State::HalfOpen,
        }
    }

    pub fn is_in(&self, era: u32) -> bool {
        self.era == era
    }

    /// The failures in a row, while it is closed.
    pub fn failures(&self) -> Option<u32> {
        if let Phase::Closed { failures } = self.phase { Some(failures) } else { None }
    }

    /// A permit, or how long to stay away.
    pub fn acquire(&mut self, now: Ms) -> Result<u32, Ms> {
        self.state(now);
        match &mut self.phase {
            Phase::Closed { .. } => {}
            Phase::Open { until: NEVER } => return Err(NEVER),
            Phase::Open { until } => return Err(*until - now),
            Phase::HalfOpen { out, .. } if *out == self.settings.probes => return Err(0),
            Phase::HalfOpen { out, .. } => *out += 1,
        }
        Ok(self.era)
    }

    pub fn record(&mut self, permit: u32, class: Class, now: Ms) {
        use Phase::*;
        let Circuit { trip, open_for, probes, .. } = self.settings;
        match (self.phase, class) {
            _ if permit != self.era => {}
            (Closed { .. }, Class::Success) => self.phase = Closed { failures: 0 },
            (Closed { failures }, Class::Failure) if failures + 1 < trip => {
                self.phase = Closed { failures: failures + 1 };
            }
            (_, Class::Failure) => self.enter(Open { until: now.saturating_add(open_for) }),
            (HalfOpen { successes, .. }, Class::Success) if successes + 1 == probes => {
                self.enter(Closed { failures: 0 });
            }
            (HalfOpen { out, successes }, _) => {
                let successes = successes + u32::from(class == Class::Success);
                self.phase = HalfOpen { out: out - 1, successes };
            }
            _ => {}
        }
    }
}
