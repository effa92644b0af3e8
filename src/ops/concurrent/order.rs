//! When an item's call may start, and when its output may be yielded.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// Items are numbered as they are read, from 0 after each `clear`.
pub trait Order<T, U> {
    const KEEPS_ORDER: bool = false;

    /// Gives the item back, unless its call must wait.
    #[inline]
    fn admit(&mut self, _number: u64, item: T) -> Option<T> {
        Some(item)
    }

    /// An item whose wait is over.
    #[inline]
    fn next_item(&mut self) -> Option<(u64, T)> {
        None
    }

    /// Gives the output back, unless it must wait.
    #[inline]
    fn finish(&mut self, _number: u64, output: U) -> Option<U> {
        Some(output)
    }

    /// An output whose wait is over.
    #[inline]
    fn next_output(&mut self) -> Option<(u64, U)> {
        None
    }

    /// Whether there is an output to yield once these calls are finished.
    fn would_yield(&self, mut ended: impl Iterator<Item = u64>) -> bool {
        ended.next().is_some()
    }

    fn clear(&mut self) {}
}

/// The order that is written, and that of the items too once the pipeline has checkpoints.
pub(super) struct Ordered<S, U> {
    written: S,
    of_checkpoints: Option<Box<InOrderFrom<U>>>,
    /// For a stage below that is added once the source is over.
    pub(super) has_checkpoints_above: bool,
}

impl<S, U> Ordered<S, U> {
    pub(super) const fn new(written: S) -> Self {
        Self { written, of_checkpoints: None, has_checkpoints_above: false }
    }

    /// Keeps the order from item `number` on, behind the `earlier` items that are still held.
    #[cold]
    pub(super) fn keep_from(&mut self, number: u64, earlier: usize) {
        self.of_checkpoints.get_or_insert_with(|| Box::new(InOrderFrom::new(number, earlier)));
    }
}

impl<S: Order<T, U>, T, U> Order<T, U> for Ordered<S, U> {
    #[inline]
    fn admit(&mut self, number: u64, item: T) -> Option<T> {
        self.written.admit(number, item)
    }

    #[inline]
    fn next_item(&mut self) -> Option<(u64, T)> {
        self.written.next_item()
    }

    #[inline]
    fn finish(&mut self, number: u64, output: U) -> Option<U> {
        let output = self.written.finish(number, output)?;
        match self.of_checkpoints.as_deref_mut() {
            Some(order) => order.finish(number, output),
            None => Some(output),
        }
    }

    #[inline]
    fn next_output(&mut self) -> Option<(u64, U)> {
        match self.of_checkpoints.as_deref_mut() {
            Some(order) => order.next_output(),
            None => self.written.next_output(),
        }
    }

    fn would_yield(&self, ended: impl Iterator<Item = u64>) -> bool {
        match self.of_checkpoints.as_deref() {
            Some(order) => order.would_yield(ended),
            None => self.written.would_yield(ended),
        }
    }

    fn clear(&mut self) {
        self.written.clear();
        self.of_checkpoints.iter_mut().for_each(|order| **order = InOrderFrom::new(0, 0));
    }
}

/// An order that may begin in the middle of a stream.
struct InOrderFrom<U> {
    /// How many items from before that are still held. They go first, as their calls end.
    earlier: usize,
    later: InOrder<U>,
}

impl<U> InOrderFrom<U> {
    const fn new(next: u64, earlier: usize) -> Self {
        Self { earlier, later: InOrder { next, outputs: VecDeque::new() } }
    }
}

impl<U> Order<(), U> for InOrderFrom<U> {
    fn finish(&mut self, number: u64, output: U) -> Option<U> {
        if self.earlier == 0 {
            Order::<(), U>::finish(&mut self.later, number, output)
        } else if number < self.later.next {
            self.earlier -= 1;
            Some(output)
        } else {
            self.later.hold(number, output);
            None
        }
    }

    fn next_output(&mut self) -> Option<(u64, U)> {
        (self.earlier == 0).then(|| Order::<(), U>::next_output(&mut self.later))?
    }

    fn would_yield(&self, mut ended: impl Iterator<Item = u64>) -> bool {
        match self.earlier {
            0 => Order::<(), U>::would_yield(&self.later, ended),
            _ => ended.any(|number| number < self.later.next),
        }
    }
}

pub struct Unordered;

impl<T, U> Order<T, U> for Unordered {}

pub struct InOrder<U> {
    next: u64,
    /// The outputs from `next` on.
    outputs: VecDeque<Option<U>>,
}

impl<U> InOrder<U> {
    pub(crate) const fn new() -> Self {
        Self { next: 0, outputs: VecDeque::new() }
    }

    fn hold(&mut self, number: u64, output: U) {
        let place = (number - self.next) as usize;
        if self.outputs.len() <= place {
            self.outputs.resize_with(place + 1, || None);
        }
        self.outputs[place] = Some(output);
    }
}

impl<T, U> Order<T, U> for InOrder<U> {
    const KEEPS_ORDER: bool = true;

    fn finish(&mut self, number: u64, output: U) -> Option<U> {
        if number == self.next {
            self.next += 1;
            self.outputs.pop_front();
            return Some(output);
        }
        self.hold(number, output);
        None
    }

    fn next_output(&mut self) -> Option<(u64, U)> {
        let (number, output) = (self.next, self.outputs.front_mut()?.take()?);
        self.outputs.pop_front();
        self.next += 1;
        Some((number, output))
    }

    fn would_yield(&self, mut ended: impl Iterator<Item = u64>) -> bool {
        matches!(self.outputs.front(), Some(Some(_))) || ended.any(|number| number == self.next)
    }

    fn clear(&mut self) {
        *self = Self::new();
    }
}

pub struct ByKey<G, K, T> {
    key_of: G,
    /// The items behind the call of each key that has one.
    queues: HashMap<K, VecDeque<(u64, T)>>,
    keys_of_calls: HashMap<u64, K>,
    /// Each takes the place of a call that has ended, so there is always room for them.
    released: VecDeque<(u64, T)>,
}

impl<G, K, T> ByKey<G, K, T> {
    pub(crate) fn new(key_of: G) -> Self {
        let (queues, keys_of_calls) = (HashMap::new(), HashMap::new());
        Self { key_of, queues, keys_of_calls, released: VecDeque::new() }
    }
}

impl<G: FnMut(&T) -> K, K: Hash + Eq + Clone, T, U> Order<T, U> for ByKey<G, K, T> {
    fn admit(&mut self, number: u64, item: T) -> Option<T> {
        match self.queues.entry((self.key_of)(&item)) {
            Entry::Occupied(mut queue) => {
                queue.get_mut().push_back((number, item));
                None
            }
            Entry::Vacant(free) => {
                self.keys_of_calls.insert(number, free.key().clone());
                free.insert(VecDeque::new());
                Some(item)
            }
        }
    }

    fn next_item(&mut self) -> Option<(u64, T)> {
        self.released.pop_front()
    }

    fn finish(&mut self, number: u64, output: U) -> Option<U> {
        let key = self.keys_of_calls.remove(&number).expect("each call has a key");
        match self.queues.get_mut(&key).and_then(VecDeque::pop_front) {
            Some(next) => {
                self.keys_of_calls.insert(next.0, key);
                self.released.push_back(next);
            }
            None => drop(self.queues.remove(&key)),
        }
        Some(output)
    }

    fn clear(&mut self) {
        self.queues.clear();
        self.keys_of_calls.clear();
        self.released.clear();
    }
}
