//! Tells the errors and timeouts that come from overload from those that a service has anyway.

use std::mem;
use std::ops::AddAssign;

/// The fewest attempts to judge by.
pub(super) const FEWEST: f64 = 20.0;
/// The share of losses that means overload, on top of the usual share.
const TOLERATED: f64 = 0.1;
/// Two shares are alike unless one is less than this part of the other.
const ALIKE: f64 = 0.75;

/// How many attempts have ended, and how many of them in an error or a timeout.
#[derive(Clone, Copy, Default)]
pub(super) struct Losses {
    pub(super) ended: f64,
    pub(super) lost: f64,
    /// The losses that were not timeouts.
    pub(super) errors: f64,
}

/// The share of losses that has nothing to do with the load.
#[derive(Default)]
pub(super) struct UsualLosses {
    share: f64,
    trouble: Option<Trouble>,
    /// A moving average of the share of errors, outages aside.
    stray: f64,
    /// The latest rounds at the lowest limit.
    at_lowest: Losses,
}

/// The time since a cut from a `limit` that has not been passed again.
#[derive(Default)]
struct Trouble {
    limit: f64,
    /// In the rounds that ended in a cut, and in the others.
    overloaded: Losses,
    calm: Losses,
}

impl Losses {
    fn share(self) -> f64 {
        self.lost / self.ended
    }
}

impl AddAssign for Losses {
    fn add_assign(&mut self, other: Self) {
        self.ended += other.ended;
        self.lost += other.lost;
        self.errors += other.errors;
    }
}

impl UsualLosses {
    /// True as soon as a round of this `size` has too many losses, however its other attempts end.
    pub(super) fn are_exceeded(&self, losses: Losses, size: f64, is_falling: bool) -> bool {
        let attempts = size.max(losses.ended).max(FEWEST);
        // A fall goes on until it has cured the errors, or shown that it cannot.
        let stray = if is_falling || losses.errors < losses.lost { 0.0 } else { self.stray };
        // Without a bound, an overload that grew slowly would become usual step by step.
        let usual = attempts * stray.clamp(self.share, self.share + 2.0 * TOLERATED);
        losses.lost > usual + 2.0 * usual.sqrt() + attempts * TOLERATED
    }

    fn note_errors(&mut self, losses: Losses) {
        self.stray = self.stray * ALIKE + losses.errors / losses.ended * (1.0 - ALIKE);
    }

    pub(super) fn after_calm_round(&mut self, losses: Losses, limit: f64, min: f64) {
        if losses.ended >= FEWEST && losses.share() < self.share / 2.0 {
            self.share *= ALIKE;
        }
        self.note_errors(losses);
        self.at_lowest += losses;
        if limit > min {
            self.at_lowest = Losses::default();
        }
        self.trouble.take_if(|trouble| limit > trouble.limit);
        if let Some(trouble) = &mut self.trouble {
            trouble.calm += losses;
        }
    }

    /// Whether the service still mixes errors with answers at the lowest limit, where no cut is left
    /// to cure them. They are usual from then on.
    pub(super) fn persist_at_lowest(&mut self, losses: Losses) -> bool {
        self.at_lowest += losses;
        if self.at_lowest.ended < FEWEST {
            return false;
        }
        let Losses { ended, lost, errors } = mem::take(&mut self.at_lowest);
        let is_news = lost < ended && errors / ended > self.share.max(TOLERATED);
        if is_news {
            (self.share, self.trouble) = (errors / ended, None);
        }
        is_news
    }

    /// Gives the limit to go back to if the cuts have not helped. Their losses are usual from then on.
    ///
    /// Half the limit cures any overload that loses no more than half of the attempts.
    pub(super) fn after_overload(&mut self, losses: Losses, limit: f64, min: f64) -> Option<f64> {
        let fresh = || Trouble { limit, ..Trouble::default() };
        // Losing nearly everything is an outage or a collapse, and shows nothing that is usual.
        if losses.share() > ALIKE {
            self.trouble = Some(fresh());
            return None;
        }
        self.note_errors(losses);
        self.trouble.get_or_insert_with(fresh).overloaded += losses;
        let Trouble { limit, overloaded, calm } = self.trouble.take_if(|it| {
            limit <= (it.limit / 2.0).max(min) && it.overloaded.ended + it.calm.ended >= FEWEST
        })?;
        // Losses from overload come in bursts, so the rounds between show what is left without it.
        let share = if calm.ended > 0.0 { calm.share() } else { overloaded.share() };
        let is_news = share >= self.share + TOLERATED / 4.0;
        (is_news && share <= 0.5 && losses.share() >= share * ALIKE).then(|| {
            self.share = share;
            limit
        })
    }
}
