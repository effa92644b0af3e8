//! How a layer's values stand to those above it, and how a stream's cursor follows them.

use std::marker::PhantomData;
use std::ptr;

/// The values that a layer makes of `T`s.
pub trait Values<T> {
    type Ok;

    /// Whether the `T`s are gone by the time that their values are delivered.
    const ARE_NEW: bool = false;

    /// The `T` that a value still contains.
    fn original(value: &Self::Ok) -> Option<&T>;
}

/// The values above are passed on as they are.
pub struct Same;

impl<T> Values<T> for Same {
    type Ok = T;

    #[inline]
    fn original(value: &T) -> Option<&T> {
        Some(value)
    }
}

/// The values above are used up, to make `U`s.
pub struct New<U>(PhantomData<fn() -> U>);

impl<T, U> Values<T> for New<U> {
    type Ok = U;
    const ARE_NEW: bool = true;

    #[inline]
    fn original(_: &U) -> Option<&T> {
        None
    }
}

/// A layer that has used up items, and has not yet delivered what it makes of them.
///
/// The cursor is past those items, so that a reconnect above the layer does not repeat them. The
/// source keeps a mark of where it was before, in case the layer is stopped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder {
    layer: usize,
    item: u64,
}

impl Holder {
    /// The layer that is deciding what to do with an item. Only one can be at a time.
    pub(crate) const LATEST: Self = Self { layer: 0, item: 0 };

    /// A pinned layer is known by its address.
    #[inline]
    pub(crate) fn of<L>(layer: &L) -> Self {
        Self { layer: ptr::from_ref(layer).addr(), item: 0 }
    }

    /// The same layer, as the holder of one of the items that it delivers in any order.
    #[inline]
    pub(crate) fn item(self, item: u64) -> Self {
        Self { item, ..self }
    }
}

/// What the source's cursor is told. Items go to a holder, or with `None` for good.
pub enum Progress<'a, T> {
    /// The latest item has passed every operator on its way there.
    Item(&'a T, Option<Holder>),
    /// So has what this holder made of its items.
    Passed(Holder, Option<Holder>),
    /// The items of this holder's layer have come to nothing, and must be read again.
    Lost(Holder),
}
