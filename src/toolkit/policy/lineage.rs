//! Where a policy finds its present plan, so that a reload reaches every clone.
//!
//! Clones share one [`Live`]. A builder method gives a clone a [`Draft`] of its own, which
//! remembers that `Live` as its [`Origin`]. Until there is a reload, nothing here takes a lock.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use super::{Parts, Plan, Shared};
use crate::base::lock;

pub(super) struct Lineage {
    /// Not used once there is a `live`.
    draft: Draft,
    /// Made by the first clone or reload, since a `const fn` cannot allocate.
    live: OnceLock<Arc<Live>>,
}

/// What the clones of a policy share.
struct Live {
    /// Not used once there is a `reloaded`.
    draft: Draft,
    reloaded: OnceLock<RwLock<Plan>>,
    /// Held throughout a reload, so that two of them do not mix their guards' settings.
    reloading: Mutex<()>,
}

/// A plan as the builder methods have left it.
struct Draft {
    plan: Plan,
    origin: Option<Origin>,
}

/// The policy whose reloads a draft follows.
struct Origin {
    live: Arc<Live>,
    /// The parts in which it does not follow them.
    changed: Parts,
    /// Kept so that only the first call after a reload allocates.
    merged: Mutex<Option<Merged>>,
}

/// A draft's own guards and observers, merged with those that its origin had at some time.
struct Merged {
    of_origin: Option<Arc<Shared>>,
    result: Option<Arc<Shared>>,
}

impl Lineage {
    pub(super) const fn new(plan: Plan) -> Self {
        Self { draft: Draft { plan, origin: None }, live: OnceLock::new() }
    }

    /// Allocates now what the first clone would.
    pub(super) fn ready(plan: Plan) -> Self {
        Self::sharing(Live::new(Draft { plan, origin: None }))
    }

    #[inline]
    fn sharing(live: Arc<Live>) -> Self {
        Self { draft: Draft { plan: Plan::new(Duration::ZERO), origin: None }, live: live.into() }
    }

    /// Shows the present plan to `look`, which may run under a lock and so must run no user code.
    #[inline(always)]
    pub(super) fn read<T>(&self, look: impl FnOnce(&Plan) -> T) -> T {
        let draft = match self.live.get() {
            Some(live) => match live.reloaded.get() {
                Some(reloaded) => return read_locked(reloaded, look),
                None => &live.draft,
            },
            None => &self.draft,
        };
        match &draft.origin {
            Some(origin) if origin.live.is_reloaded() => origin.read(&draft.plan, look),
            _ => look(&draft.plan),
        }
    }

    /// The plan, for a change to `part` that no other clone sees.
    pub(super) fn edit(&mut self, part: Parts) -> &mut Plan {
        let is_shared = |live: &mut Arc<Live>| live.is_reloaded() || Arc::get_mut(live).is_none();
        if self.live.get_mut().is_some_and(is_shared) {
            let plan = self.read(Plan::clone);
            let origin = self.live.take().map(|live| Origin::new(live, Parts::NONE));
            self.draft = Draft { plan, origin };
        }
        let Draft { plan, origin } = match self.live.get_mut().and_then(Arc::get_mut) {
            Some(live) => &mut live.draft,
            None => &mut self.draft,
        };
        if let Some(origin) = origin {
            (origin.changed, origin.merged) = (origin.changed | part, Mutex::new(None));
        }
        plan.read = plan.read - part;
        plan
    }

    pub(super) fn reload(&self, new: &Plan) {
        let live = self.live();
        let reloading = lock(&live.reloading);
        let old = self.read(Plan::clone);
        let next = old.reloaded(new);
        let current = live.reloaded.get_or_init(|| RwLock::new(next.clone()));
        *current.write().unwrap_or_else(PoisonError::into_inner) = next;
        // Before `old` is dropped, since it may own listeners and a user's schedule.
        drop(reloading);
    }

    #[inline]
    fn live(&self) -> &Arc<Live> {
        self.live.get_or_init(|| {
            let origin = self.draft.origin.as_ref().and_then(Origin::nearest_in_use);
            Live::new(Draft { plan: self.draft.present(), origin })
        })
    }
}

impl Clone for Lineage {
    #[inline]
    fn clone(&self) -> Self {
        Self::sharing(self.live().clone())
    }
}

#[inline(never)]
fn read_locked<T>(plan: &RwLock<Plan>, look: impl FnOnce(&Plan) -> T) -> T {
    look(&plan.read().unwrap_or_else(PoisonError::into_inner))
}

impl Live {
    fn new(draft: Draft) -> Arc<Self> {
        Arc::new(Self { draft, reloaded: OnceLock::new(), reloading: Mutex::new(()) })
    }

    fn is_reloaded(&self) -> bool {
        self.reloaded.get().is_some()
            || self.draft.origin.as_ref().is_some_and(|origin| origin.live.is_reloaded())
    }

    fn present(&self) -> Plan {
        match self.reloaded.get() {
            Some(reloaded) => read_locked(reloaded, Plan::clone),
            None => self.draft.present(),
        }
    }
}

impl Draft {
    fn present(&self) -> Plan {
        match &self.origin {
            Some(origin) if origin.live.is_reloaded() => origin.followed_by(&self.plan),
            _ => self.plan.clone(),
        }
    }
}

impl Origin {
    fn new(live: Arc<Live>, changed: Parts) -> Self {
        Self { live, changed, merged: Mutex::new(None) }
    }

    #[inline(never)]
    fn read<T>(&self, own: &Plan, look: impl FnOnce(&Plan) -> T) -> T {
        look(&self.followed_by(own))
    }

    fn followed_by(&self, own: &Plan) -> Plan {
        let origin = self.live.present();
        let shared = match self.changed.has(Parts::SHARED) {
            true => self.merged_guards(own, &origin),
            false => origin.shared.clone(),
        };
        own.following(&origin, self.changed, shared)
    }

    fn merged_guards(&self, own: &Plan, origin: &Plan) -> Option<Arc<Shared>> {
        let address = |shared: &Option<Arc<Shared>>| shared.as_ref().map(Arc::as_ptr);
        let mut merged = lock(&self.merged);
        let stale = merged.take_if(|it| address(&it.of_origin) != address(&origin.shared));
        let merge = || Merged {
            of_origin: origin.shared.clone(),
            result: own.guards_following(origin, self.changed),
        };
        let result = merged.get_or_insert_with(merge).result.clone();
        // In this order, since a guard may own listeners.
        drop((merged, stale));
        result
    }

    /// Passes over the origins that nobody can reload any more, so that a policy that is replaced
    /// with a changed clone of itself, again and again, leaves no growing trail.
    fn nearest_in_use(&self) -> Option<Self> {
        let (mut origin, mut changed) = (self, self.changed);
        while Arc::strong_count(&origin.live) == 1 {
            // To see a last reload by whoever has just let go of it.
            fence(Acquire);
            if origin.live.reloaded.get().is_some() {
                return None;
            }
            origin = origin.live.draft.origin.as_ref()?;
            changed = changed | origin.changed;
        }
        Some(Self::new(origin.live.clone(), changed))
    }
}
