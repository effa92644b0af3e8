//! How an output or an item splits into a value and a failure.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::convert::Infallible;

/// An output or an item that a chain can take as it is.
///
/// A `Result` is split into its value and its failure. `()`, `bool`, `char`, numbers, `Option`,
/// strings, references, tuples, arrays and std's collections are values that cannot fail. Any
/// other type takes [`infallible`](crate::PersevereFutureExt::infallible) first.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Result`: if it cannot fail, write `.infallible()` on the future or stream first"
)]
pub trait IntoResult: Sealed {
    /// The value.
    type Ok;
    /// The failure.
    type Err;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Ok, Self::Err>;
}

/// An item of a stream whose connection fails with `E`: a `Result` with that error, or a value.
#[diagnostic::on_unimplemented(
    message = "a stream of `{Self}` does not fail with `{E}`, as its connection does: write `.map_err(..)` or `.map(Ok)` on the stream"
)]
pub trait Item<E> {
    type Ok;

    fn into_result(self) -> Result<Self::Ok, E>;
}

pub trait Sealed {}

/// A type that is plainly not a failure.
pub trait Value {}

impl<T, E> Sealed for Result<T, E> {}

impl<V: Value> Sealed for V {}

#[diagnostic::do_not_recommend]
impl<T, E> IntoResult for Result<T, E> {
    type Ok = T;
    type Err = E;

    fn into_result(self) -> Self {
        self
    }
}

impl<V: Value> IntoResult for V {
    type Ok = V;
    type Err = Infallible;

    fn into_result(self) -> Result<V, Infallible> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Item<E> for Result<T, E> {
    type Ok = T;

    fn into_result(self) -> Self {
        self
    }
}

impl<V: Value, E> Item<E> for V {
    type Ok = V;

    fn into_result(self) -> Result<V, E> {
        Ok(self)
    }
}

macro_rules! values {
    ($($name:ident $(<$($param:ident),*>)?),*) => {
        $(impl$(<$($param),*>)? Value for $name$(<$($param),*>)? {})*
    };
}

values!(bool, char, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
values!(String, Option<T>, Vec<T>, VecDeque<T>, LinkedList<T>, BinaryHeap<T>);
values!(BTreeSet<T>, BTreeMap<K, V>, HashSet<T, S>, HashMap<K, V, S>);

macro_rules! tuples {
    () => { impl Value for () {} };
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Value for ($first, $($rest),*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

impl<T: ?Sized> Value for &T {}
impl<T: ?Sized> Value for &mut T {}
impl<T, const N: usize> Value for [T; N] {}
impl<T> Value for Box<[T]> {}
impl Value for Box<str> {}
impl Value for Cow<'_, str> {}
