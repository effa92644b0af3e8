//! Where a cursor was before the items that layers hold.

use std::collections::VecDeque;

use crate::engine::Holder;

pub struct Marks<C> {
    /// Sorted by holder, since one layer may have thousands.
    marks: VecDeque<Mark<C>>,
    /// How many items the cursor has passed.
    position: u64,
}

struct Mark<C> {
    holder: Holder,
    position: u64,
    cursor: C,
}

impl<C: Clone> Marks<C> {
    pub(crate) const fn new() -> Self {
        Self { marks: VecDeque::new(), position: 0 }
    }

    #[inline]
    fn find(&self, holder: Holder) -> Result<usize, usize> {
        self.marks.binary_search_by_key(&holder, |mark| mark.holder)
    }

    /// Call before the cursor passes an item, which goes `to` a holder or for good.
    #[inline]
    pub(super) fn pass_item(&mut self, cursor: &C, to: Option<Holder>) {
        if let Some(holder) = to
            && let Err(place) = self.find(holder)
        {
            let mark = Mark { holder, position: self.position, cursor: cursor.clone() };
            self.marks.insert(place, mark);
        }
        self.position += 1;
    }

    /// Items may overtake each other, so their new holder keeps the earliest mark.
    #[inline]
    pub(super) fn hand_on(&mut self, from: Holder, to: Option<Holder>) {
        let mark = self.find(from).ok().and_then(|place| self.marks.remove(place));
        let (Some(mark), Some(holder)) = (mark, to) else { return };
        let mark = Mark { holder, ..mark };
        match self.find(holder) {
            Ok(place) if mark.position < self.marks[place].position => self.marks[place] = mark,
            Ok(_) => {}
            Err(place) => self.marks.insert(place, mark),
        }
    }

    /// Moves the cursor back before all that the layer of `holder` has.
    pub(super) fn rewind(&mut self, holder: Holder, cursor: &mut C) {
        let from = self.marks.partition_point(|mark| mark.holder < holder.item(0));
        let to = self.marks.partition_point(|mark| mark.holder <= holder.item(u64::MAX));
        for mark in self.marks.drain(from..to) {
            if mark.position < self.position {
                (self.position, *cursor) = (mark.position, mark.cursor);
            }
        }
    }
}
