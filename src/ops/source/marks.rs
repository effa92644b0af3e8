//! Where a cursor was before the items that layers hold.

use std::collections::VecDeque;

use crate::engine::Holder;

/// Empty until a layer first holds an item, which in many chains none does.
pub struct Marks<C>(Option<Box<Held<C>>>);

struct Held<C> {
    /// That of [`Holder::LATEST`], through which each item goes on its way to a layer.
    latest: Option<Mark<C>>,
    /// At most one for each layer.
    of_layers: Vec<(Holder, Mark<C>)>,
    /// Sorted, since a `map_concurrent` may have thousands.
    of_items: VecDeque<(Holder, Mark<C>)>,
    /// How many items the cursor has passed since the first mark.
    position: u64,
}

struct Mark<C> {
    position: u64,
    cursor: C,
}

impl<C> Held<C> {
    #[cold]
    fn new() -> Box<Self> {
        let (of_layers, of_items) = Default::default();
        Box::new(Self { latest: None, of_layers, of_items, position: 0 })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take(&mut self, holder: Holder) -> Option<Mark<C>> {
        if holder == Holder::LATEST {
            self.latest.take()
        } else if holder == holder.item(0) {
            let place = self.of_layers.iter().position(|held| held.0 == holder)?;
            Some(self.of_layers.swap_remove(place).1)
        } else {
            let place = self.of_items.binary_search_by_key(&holder, |held| held.0).ok()?;
            Some(self.of_items.remove(place)?.1)
        }
    }

    /// `holder` must have no mark.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, holder: Holder, mark: Mark<C>) {
        if holder == Holder::LATEST {
            self.latest = Some(mark);
        } else if holder == holder.item(0) {
            self.of_layers.push((holder, mark));
        } else {
            let place = self.of_items.partition_point(|held| held.0 < holder);
            self.of_items.insert(place, (holder, mark));
        }
    }
}

impl<C: Clone> Marks<C> {
    pub(crate) const fn new() -> Self {
        Self(None)
    }

    /// Call before the cursor passes an item, which goes `to` a holder or for good.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn pass_item(&mut self, cursor: &C, to: Option<Holder>) {
        if let Some(holder) = to {
            let held = self.0.get_or_insert_with(Held::new);
            let earlier = held.take(holder);
            let new = || Mark { position: held.position, cursor: cursor.clone() };
            held.put(holder, earlier.unwrap_or_else(new));
        }
        if let Some(held) = &mut self.0 {
            held.position += 1;
        }
    }

    /// Items may overtake each other, so their new holder keeps the earliest mark.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn hand_on(&mut self, from: Holder, to: Option<Holder>) {
        let Some(held) = &mut self.0 else { return };
        let (Some(mark), Some(holder)) = (held.take(from), to) else { return };
        let earlier = held.take(holder).filter(|other| other.position <= mark.position);
        held.put(holder, earlier.unwrap_or(mark));
    }

    /// Moves the cursor back before all that the layer of `holder` has.
    pub(super) fn rewind(&mut self, holder: Holder, cursor: &mut C) {
        let Some(held) = &mut self.0 else { return };
        let first = held.take(holder.item(0));
        let from = held.of_items.partition_point(|held| held.0 < holder.item(0));
        let to = held.of_items.partition_point(|held| held.0 <= holder.item(u64::MAX));
        for mark in held.of_items.drain(from..to).map(|held| held.1).chain(first) {
            if mark.position < held.position {
                (held.position, *cursor) = (mark.position, mark.cursor);
            }
        }
    }
}
