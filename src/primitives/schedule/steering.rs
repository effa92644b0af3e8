//! Lets the test kit decide the random draws of a thread.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    sync::atomic::{AtomicU64, Ordering},
};

use super::random;

/// The whole numbers that a draw may give.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub(crate) low: u128,
    pub(crate) high: u128,
    /// They are milliseconds. Otherwise a user's schedule makes of them what it likes.
    pub(crate) are_millis: bool,
}

impl Options {
    /// The option that lies `share` of the way from the lowest to the highest.
    pub(crate) fn at(self, share: f64) -> u128 {
        if share == 1.0 { self.high } else { random::between(self.low, self.high, share) }
    }
}

/// Decides one draw, or leaves it to chance.
type Choose = Box<dyn FnMut(Options) -> Option<u128>>;

struct Chooser {
    id: u64,
    choose: Choose,
    /// A step that is asked again must give the same draw.
    chosen: HashMap<(u64, Options), u128>,
}

thread_local! {
    /// The last one decides.
    static CHOOSERS: RefCell<Vec<Chooser>> = const { RefCell::new(Vec::new()) };
}

/// Decides the draws of the thread that made it, until it is dropped there.
#[derive(Debug)]
pub(crate) struct Steering(u64);

impl Steering {
    pub(crate) fn new(choose: impl FnMut(Options) -> Option<u128> + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let chooser = Chooser { id, choose: Box::new(choose), chosen: HashMap::new() };
        CHOOSERS.with_borrow_mut(|choosers| choosers.push(chooser));
        Self(id)
    }

    /// Takes over from those that were made later.
    pub(crate) fn resume(&self) {
        CHOOSERS.with_borrow_mut(|choosers| choosers.sort_by_key(|it| it.id == self.0));
    }
}

impl Drop for Steering {
    fn drop(&mut self) {
        let _ = CHOOSERS.try_with(|choosers| choosers.borrow_mut().retain(|it| it.id != self.0));
    }
}

pub(crate) fn is_steered() -> bool {
    CHOOSERS.try_with(|choosers| !choosers.borrow().is_empty()).unwrap_or(false)
}

/// What the test wants in place of the draw that would come from `bits`.
pub(super) fn choose(bits: u64, options: Options) -> Option<u128> {
    let choose = |choosers: &RefCell<Vec<Chooser>>| {
        let mut choosers = choosers.borrow_mut();
        let Chooser { choose, chosen, .. } = choosers.last_mut()?;
        match chosen.entry((bits, options)) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(new) => Some(*new.insert(choose(options)?)),
        }
    };
    CHOOSERS.try_with(choose).ok()?
}
