//! Where a policy finds its present plan, so that a reload reaches every clone.
//!
//! Clones share one [`Live`]. A builder method gives a clone a [`Draft`] of its own, which
//! remembers that `Live` as its [`Origin`]. Until there is a reload, nothing here takes a lock.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use super::lent::LentBreakers;
use super::{Parts, Plan, ReloadError, Shared};
use crate::base::lock;

#[expect(clippy::large_enum_variant, reason = "a `const fn` cannot box")]
pub(super) enum Lineage {
    /// The first clone or reload makes the `Live`, since a `const fn` cannot allocate. The draft is
    /// not used after that.
    Drafted(Draft, OnceLock<Arc<Live>>),
    Sharing(Arc<Live>),
}

/// What the clones of a policy share.
pub(super) struct Live {
    /// Not used once there is a `reloaded`.
    draft: Draft,
    reloaded: OnceLock<RwLock<Plan>>,
    /// Held throughout a reload, so that two of them do not mix their guards' settings.
    reloading: Mutex<()>,
    lent: LentBreakers,
}

/// A plan as the builder methods have left it.
pub(super) struct Draft {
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
        Self::Drafted(Draft { plan, origin: None }, OnceLock::new())
    }

    /// Allocates now what the first clone would.
    pub(super) fn ready(plan: Plan) -> Self {
        Self::Sharing(Live::new(Draft { plan, origin: None }))
    }

    /// Shows the present plan to `look`, which may run under a lock and so must run no user code.
    #[inline(always)]
    pub(super) fn read<T>(&self, look: impl FnOnce(&Plan) -> T) -> T {
        let live = match self {
            Self::Sharing(live) => live,
            Self::Drafted(draft, live) => match live.get() {
                Some(live) => live,
                None => return draft.read(look),
            },
        };
        match live.reloaded.get() {
            Some(reloaded) => read_locked(reloaded, look),
            None => live.draft.read(look),
        }
    }

    /// The plan, for a change to `part` that no other clone sees.
    pub(super) fn edit(&mut self, part: Parts) -> &mut Plan {
        if let Some(live) = self.live_if_made()
            && (!is_last_handle(live) || live.is_reloaded())
        {
            let origin = Some(Origin::new(live.clone(), Parts::NONE));
            *self = Self::Drafted(Draft { plan: live.present(), origin }, OnceLock::new());
        }
        let Draft { plan, origin } = match self {
            Self::Sharing(live) => Live::draft_mut(live),
            Self::Drafted(draft, live) => live.get_mut().map_or(draft, Live::draft_mut),
        };
        if let Some(origin) = origin {
            (origin.changed, origin.merged) = (origin.changed | part, Mutex::new(None));
        }
        (plan.read, plan.stated) = (plan.read - part, plan.stated | part);
        plan
    }

    pub(super) fn reload(&self, new: &Plan) -> Result<(), ReloadError> {
        let live = self.live();
        let reloading = lock(&live.reloading);
        let old = self.read(Plan::clone);
        let next = old.reloaded(new)?;
        let current = live.reloaded.get_or_init(|| RwLock::new(next.clone()));
        *current.write().unwrap_or_else(PoisonError::into_inner) = next;
        // Before `old` is dropped, since it may own listeners and a user's schedule.
        drop(reloading);
        Ok(())
    }

    pub(super) fn lent(&self) -> &LentBreakers {
        &self.live().lent
    }

    fn live_if_made(&self) -> Option<&Arc<Live>> {
        match self {
            Self::Sharing(live) => Some(live),
            Self::Drafted(_, live) => live.get(),
        }
    }

    #[inline]
    fn live(&self) -> &Arc<Live> {
        match self {
            Self::Sharing(live) => live,
            Self::Drafted(draft, live) => live.get_or_init(|| {
                let origin = draft.origin.as_ref().and_then(Origin::nearest_in_use);
                Live::new(Draft { plan: draft.read(Plan::clone), origin })
            }),
        }
    }
}

impl Clone for Lineage {
    #[inline]
    fn clone(&self) -> Self {
        Self::Sharing(self.live().clone())
    }
}

#[cold]
#[inline(never)]
fn read_locked<T>(plan: &RwLock<Plan>, look: impl FnOnce(&Plan) -> T) -> T {
    look(&plan.read().unwrap_or_else(PoisonError::into_inner))
}

/// If it is, any reload through the other handles can be seen.
fn is_last_handle(live: &Arc<Live>) -> bool {
    let is_last = Arc::strong_count(live) == 1;
    fence(Acquire);
    is_last
}

impl Live {
    fn new(draft: Draft) -> Arc<Self> {
        let (reloaded, reloading, lent) = Default::default();
        Arc::new(Self { draft, reloaded, reloading, lent })
    }

    fn draft_mut(live: &mut Arc<Self>) -> &mut Draft {
        &mut Arc::get_mut(live).expect("nobody can clone a last handle that is borrowed").draft
    }

    fn is_reloaded(&self) -> bool {
        self.reloaded.get().is_some()
            || self.draft.origin.as_ref().is_some_and(|origin| origin.live.is_reloaded())
    }

    fn present(&self) -> Plan {
        match self.reloaded.get() {
            Some(reloaded) => read_locked(reloaded, Plan::clone),
            None => self.draft.read(Plan::clone),
        }
    }
}

impl Draft {
    #[inline(always)]
    fn read<T>(&self, look: impl FnOnce(&Plan) -> T) -> T {
        match &self.origin {
            Some(origin) if origin.live.is_reloaded() => origin.read(&self.plan, look),
            _ => look(&self.plan),
        }
    }
}

impl Origin {
    fn new(live: Arc<Live>, changed: Parts) -> Self {
        Self { live, changed, merged: Mutex::new(None) }
    }

    #[cold]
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
        let merge = || {
            let result = own.guards_following(origin, self.changed);
            let before = stale.as_ref().map_or(&own.shared, |stale| &stale.result);
            result.iter().for_each(|next| next.update_endpoints(before.as_deref()));
            Merged { of_origin: origin.shared.clone(), result }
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
        while is_last_handle(&origin.live) {
            if origin.live.reloaded.get().is_some() {
                return None;
            }
            origin = origin.live.draft.origin.as_ref()?;
            changed = changed | origin.changed;
        }
        Some(Self::new(origin.live.clone(), changed))
    }
}
