use crate::base::Tick;

/// How many restarts in a row may follow each other with no real wait.
const MAX_INSTANT_RESTARTS: u8 = 32;

/// Keeps a chain from spinning. There is one for the whole chain, across retry layers and items.
///
/// A real wait has two parts: the chain returned `Pending`, and time moved. Either alone is not
/// enough, since blocking code starves other tasks and `yield_now` leaves paused time standing.
#[derive(Clone, Copy, Default)]
pub(super) struct SpinGuard {
    instant_restarts: u8,
    pending: Pending,
    /// The low bits of the timer tick of the last restart. A collision adds at most one 1 ms wait
    /// in 33 restarts.
    restarted_in: u16,
}

/// When the chain last returned `Pending`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Pending {
    #[default]
    NotSinceRestart = 0,
    SinceRestart = 1,
    LastPoll = 3,
}

impl SpinGuard {
    /// Counts a restart with no wait. False if it has to wait a timer tick after all.
    #[inline]
    pub(super) fn may_restart(&mut self, now: Tick) -> bool {
        let tick = now.since(Tick::ORIGIN).timer_ticks() as u16;
        if self.pending != Pending::NotSinceRestart && tick != self.restarted_in {
            self.instant_restarts = 0;
        }
        (self.pending, self.restarted_in) = (Pending::NotSinceRestart, tick);
        let may = self.instant_restarts < MAX_INSTANT_RESTARTS;
        self.instant_restarts = if may { self.instant_restarts + 1 } else { 0 };
        may
    }

    #[inline]
    pub(super) fn note_pending(&mut self) {
        self.pending = Pending::LastPoll;
    }

    #[inline]
    pub(super) fn note_item(&mut self) {
        // With these numbers, it is one instruction.
        self.pending = if self.pending as u8 & 1 == 0 {
            Pending::NotSinceRestart
        } else {
            Pending::SinceRestart
        };
    }

    #[inline]
    pub(super) fn was_pending(self) -> bool {
        self.pending == Pending::LastPoll
    }
}
