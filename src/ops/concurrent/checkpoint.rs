//! Up to which item everything has been yielded.

use std::collections::BTreeMap;

/// What is added to the outputs `U` of items `T`.
pub trait Tag<T, U> {
    type Tagged;

    const HAS_POSITIONS: bool = false;

    fn read(&mut self, number: u64, item: &T);

    fn tag(&mut self, number: u64, output: U) -> Self::Tagged;
}

pub struct Untagged;

impl<T, U> Tag<T, U> for Untagged {
    type Tagged = U;

    #[inline]
    fn read(&mut self, _: u64, _: &T) {}

    #[inline]
    fn tag(&mut self, _: u64, output: U) -> U {
        output
    }
}

pub struct Checkpoints<G, P> {
    position_of: G,
    /// For each item that has not been yielded, the position of the last before the next such
    /// item. So the items that overtake a stuck one take no room.
    open: BTreeMap<u64, P>,
}

impl<G, P> Checkpoints<G, P> {
    pub(crate) const fn new(position_of: G) -> Self {
        Self { position_of, open: BTreeMap::new() }
    }
}

impl<G: FnMut(&T) -> P, P, T, U> Tag<T, U> for Checkpoints<G, P> {
    type Tagged = (U, Option<P>);

    const HAS_POSITIONS: bool = true;

    fn read(&mut self, number: u64, item: &T) {
        self.open.insert(number, (self.position_of)(item));
    }

    fn tag(&mut self, number: u64, output: U) -> Self::Tagged {
        let position = self.open.remove(&number).expect("each item is yielded once");
        let Some((_, earlier)) = self.open.range_mut(..number).next_back() else {
            return (output, Some(position));
        };
        *earlier = position;
        (output, None)
    }
}
