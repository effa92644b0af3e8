//! Tells the errors and timeouts that come from overload from those that a service has anyway.

use std::mem;
use std::ops::AddAssign;

/// The fewest attempts to judge by.
pub(super) const FEWEST: f64 = 20.0;
/// The share of losses that means overload, on top of the usual share.
const TOLERATED: f64 = 0.1;
/// The least share that becomes usual once half the limit has not ended the cuts, and otherwise.
const NOTICEABLE: f64 = TOLERATED / 4.0;
const OBVIOUS: f64 = TOLERATED * 1.5;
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
    /// In the rounds that ended in a cut before the limit was halved, and in the others.
    before: Losses,
    after: Losses,
}

/// Cuts from this `limit` have cured nothing.
pub(super) struct Undo {
    pub(super) limit: f64,
    pub(super) has_timeouts: bool,
}

impl Losses {
    fn share(self) -> f64 {
        self.lost / self.ended
    }

    fn has_timeouts(self) -> bool {
        self.errors < self.lost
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
        let stray = if is_falling || losses.has_timeouts() { 0.0 } else { self.stray };
        // Without a bound, an overload that grew slowly would become usual step by step.
        let usual = attempts * stray.clamp(self.share, self.share + 2.0 * TOLERATED);
        losses.lost > usual + 2.0 * usual.sqrt() + attempts * TOLERATED
    }

    fn note_errors(&mut self, losses: Losses) {
        self.stray = self.stray * ALIKE + losses.errors / losses.ended * (1.0 - ALIKE);
    }

    pub(super) fn after_calm_round(
        &mut self,
        losses: Losses,
        limit: f64,
        min: f64,
    ) -> Option<Undo> {
        if losses.ended >= FEWEST && losses.share() < self.share / 2.0 {
            self.share *= ALIKE;
        }
        self.note_errors(losses);
        self.at_lowest += losses;
        if limit > min {
            self.at_lowest = Losses::default();
        }
        self.trouble.take_if(|trouble| limit > trouble.limit);
        self.trouble.as_mut()?.after += losses;
        self.judge_cuts(OBVIOUS)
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

    pub(super) fn after_overload(&mut self, losses: Losses, limit: f64, min: f64) -> Option<Undo> {
        // Losing nearly everything is an outage or a collapse, and shows nothing that is usual.
        if losses.share() > ALIKE {
            self.trouble = Some(Trouble { limit, before: losses, ..Trouble::default() });
            return None;
        }
        self.note_errors(losses);
        // Old rounds must not drown new losses, nor keep the limit where no cut is left.
        self.trouble.take_if(|Trouble { after, .. }| {
            after.ended >= FEWEST && (after.share() < self.share + NOTICEABLE || limit <= min)
        });
        let trouble = self.trouble.get_or_insert(Trouble { limit, ..Trouble::default() });
        // Half the limit cures any overload that loses no more than half of the attempts.
        if limit <= (trouble.limit / 2.0).max(min) {
            trouble.after += losses;
            self.judge_cuts(NOTICEABLE)
        } else {
            trouble.before += losses;
            self.judge_cuts(OBVIOUS)
        }
    }

    /// If the cuts have not helped, and left at `least` this share of new losses, those are usual.
    ///
    /// Every round asks, since chance can end a fall at any point.
    fn judge_cuts(&mut self, least: f64) -> Option<Undo> {
        let Trouble { limit, before, after } = self.trouble.take_if(|trouble| {
            let Trouble { before, after, .. } = *trouble;
            let has_helped = after.share() * before.ended < before.lost / 2.0;
            after.ended >= FEWEST
                && (self.share + least..=0.5).contains(&after.share())
                && !has_helped
        })?;
        self.share = after.share();
        Some(Undo { limit, has_timeouts: before.has_timeouts() || after.has_timeouts() })
    }
}
