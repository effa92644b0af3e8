//! Making one plan of two: what a reload leaves, and what a changed clone sees of it.

use std::sync::Arc;

use super::{Budget, Parts, Plan, ReloadError, Shared};
use crate::breaker::{CircuitBreaker, CircuitBreakers};
use crate::guard::{
    Bulkhead, BulkheadBuilder, Bulkheads, RateLimiter, RateLimiterBuilder, RateLimiters,
};

/// A guard that takes new settings and keeps its state.
trait Reloadable: Clone {
    fn take_settings(&mut self, from: &Self);

    /// Another guard with the same settings.
    fn build_again(&self) -> Self;
}

impl Reloadable for CircuitBreaker {
    fn take_settings(&mut self, from: &Self) {
        self.set_settings(from.settings());
    }

    fn build_again(&self) -> Self {
        self.settings().build()
    }
}

impl Reloadable for CircuitBreakers<String> {
    fn take_settings(&mut self, from: &Self) {
        // Its listeners stay, for the keys to come too.
        let mut settings = self.settings();
        settings.copy_rules(&from.settings());
        self.set_settings(settings);
    }

    fn build_again(&self) -> Self {
        Self::new(self.settings())
    }
}

macro_rules! reloadable {
    ($($limit:ty: $build:expr),*) => {$(
        impl Reloadable for $limit {
            fn take_settings(&mut self, from: &Self) {
                self.set_settings(from.settings());
            }

            fn build_again(&self) -> Self {
                $build(self.settings())
            }
        }
    )*};
}

reloadable!(Bulkhead: BulkheadBuilder::build, Bulkheads<String>: Self::new);
reloadable!(RateLimiter: RateLimiterBuilder::build, RateLimiters<String>: Self::new);

/// What is taken of another plan's guards.
#[derive(Clone, Copy)]
enum Take {
    Handles,
    /// `read` has the parts that the other plan has read from text.
    Settings {
        read: Parts,
    },
}

impl Take {
    fn guard<G: Reloadable>(self, part: Parts, ours: &mut Option<G>, theirs: &Option<G>) {
        match (self, &mut *ours, theirs) {
            (Self::Settings { .. }, Some(ours), Some(theirs)) => ours.take_settings(theirs),
            // Were it shared, the next reload would change the settings that it has come from.
            (Self::Settings { read }, None, Some(theirs)) if read.has(part) => {
                *ours = Some(theirs.build_again());
            }
            _ => ours.clone_from(theirs),
        }
    }

    /// Pairs them in order.
    fn guards<G: Reloadable>(self, part: Parts, ours: &mut Vec<G>, theirs: &[G]) {
        // Text has room for one, so it says nothing of the others, unless it switches all off.
        let is_text = matches!(self, Self::Settings { read } if read.has(part));
        let mut old = std::mem::take(ours).into_iter();
        ours.extend(theirs.iter().filter_map(|theirs| {
            let mut next = old.next();
            self.guard(part, &mut next, &Some(theirs.clone()));
            next
        }));
        ours.extend(old.filter(|_| is_text && !theirs.is_empty()));
    }
}

impl Shared {
    /// These guards and observers, but for the `parts` that are taken from `other`.
    fn taking(&self, other: &Self, parts: Parts, take: Take) -> Option<Arc<Self>> {
        let mut next = self.clone();
        macro_rules! take {
            ($method:ident, $($field:ident: $part:ident),*) => {$(
                if parts.has(Parts::$part) {
                    take.$method(Parts::$part, &mut next.$field, &other.$field);
                }
            )*};
        }
        take!(guard, breaker: BREAKER, breakers: BREAKERS, bulkhead: BULKHEAD, bulkheads: BULKHEADS);
        take!(guards, rate_limiters: RATE_LIMIT, rate_limiters_by_key: RATE_LIMITS);
        (!next.is_empty()).then(|| Arc::new(next))
    }
}

impl Plan {
    /// What takes this plan's place in a reload. The guards that stay have their new settings at once.
    pub(super) fn reloaded(&self, new: &Self) -> Result<Self, ReloadError> {
        // What code has changed in settings that were read, it would change again at the next start.
        let kept = if self.read == Parts::NONE { Parts::NONE } else { new.read - self.read };
        self.check_whole(new, kept)?;
        let take = Take::Settings { read: new.read };
        let shared = self.shared().taking(new.shared(), Parts::ALL - kept, take);
        shared.iter().for_each(|next| next.update_endpoints(self.shared.as_deref()));
        let budget = match kept.has(Parts::BUDGET) {
            true => self.budget.clone(),
            false => self.budget.reloaded(&new.budget, new.read.has(Parts::BUDGET)),
        };
        Ok(self.with_values_of(new, kept, budget, shared))
    }

    /// A file that is being written reads as one with fewer fields, or as `Policy::default()` under
    /// `#[serde(default)]`. Only code that follows code is certain to mean what it leaves out.
    fn check_whole(&self, new: &Self, kept: Parts) -> Result<(), ReloadError> {
        if self.read | new.read == Parts::NONE {
            return Ok(());
        }
        if new.is_blank() && !self.is_blank() {
            return Err(ReloadError::EMPTY);
        }
        let lost = self.shared().parts() - kept - new.shared().parts() - new.stated;
        let first_lost = Parts::GUARDS.into_iter().find(|&(_, part)| lost.has(part));
        first_lost.map_or(Ok(()), |(field, _)| Err(ReloadError::missing(field)))
    }

    /// Whether its text states nothing, or its code if it has no text.
    fn is_blank(&self) -> bool {
        let source = if self.read == Parts::NONE { Parts::ALL - Parts::CODE } else { self.read };
        !self.stated.has(source)
    }

    /// The guards of `origin`, but for those that were `changed` here, beside this plan's observers.
    pub(super) fn guards_following(&self, origin: &Self, changed: Parts) -> Option<Arc<Shared>> {
        self.shared().taking(origin.shared(), Parts::ALL - changed, Take::Handles)
    }

    /// The settings of `origin`, but for those that were `changed` here. It allocates nothing.
    pub(super) fn following(
        &self,
        origin: &Self,
        changed: Parts,
        shared: Option<Arc<Shared>>,
    ) -> Self {
        let budget = if changed.has(Parts::BUDGET) { &self.budget } else { &origin.budget };
        self.with_values_of(origin, changed, budget.clone(), shared)
    }

    fn with_values_of(
        &self,
        other: &Self,
        kept: Parts,
        budget: Budget,
        shared: Option<Arc<Shared>>,
    ) -> Self {
        let source = |part| if kept.has(part) { self } else { other };
        let mut plan = Self {
            total: source(Parts::TOTAL).total,
            attempt_timeout: source(Parts::ATTEMPT_TIMEOUT).attempt_timeout,
            idle_timeout: source(Parts::IDLE_TIMEOUT).idle_timeout,
            first_item_timeout: source(Parts::FIRST_ITEM_TIMEOUT).first_item_timeout,
            schedule: source(Parts::SCHEDULE).schedule.clone(),
            retries: source(Parts::RETRIES).retries,
            propagates_deadline: source(Parts::PROPAGATION).propagates_deadline,
            budget,
            shared,
            read: other.read - kept,
            stated: (other.stated - kept) | (self.stated & kept),
            times: self.times,
        };
        plan.update_times();
        plan
    }
}
