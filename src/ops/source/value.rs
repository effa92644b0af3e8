//! How an output or an item splits into a value and a failure.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::fs::{DirEntry, File, Metadata};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::NonZero;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus, Output};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// An output or an item that a chain can take as it is.
///
/// A `Result` is split into its value and its failure, and a [`PlainValue`] cannot fail. Any other
/// type takes [`infallible`](crate::PersevereExt::infallible) first.
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Error, op::IntoResult};
///
/// async fn in_time<R: IntoResult>(work: impl Future<Output = R>) -> Result<R::Ok, Error<R::Err>> {
///     work.timeout_total(secs(1)).await
/// }
///
/// assert_eq!(in_time(async { 7 }).await, Ok(7));
/// assert_eq!(in_time(async { "7".parse::<u8>() }).await, Ok(7));
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Result`: if it cannot fail, write `.infallible()` on the future or stream first",
    note = "for a type of your own, `impl persevere::PlainValue for {Self} {{}}` does that once and for all"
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

/// A type that is plainly not a failure, so that a chain takes it as a value.
///
/// Most of std's data types are plain values. A type of your own becomes one with a line:
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// struct Reading(f64);
///
/// impl persevere::PlainValue for Reading {}
///
/// let reading = async { Reading(21.5) }.timeout_total(secs(1)).await;
/// assert_eq!(reading.unwrap().0, 21.5);
/// # }
/// ```
pub trait PlainValue {}

impl<T, E> Sealed for Result<T, E> {}

impl<V: PlainValue> Sealed for V {}

#[diagnostic::do_not_recommend]
impl<T, E> IntoResult for Result<T, E> {
    type Ok = T;
    type Err = E;

    fn into_result(self) -> Self {
        self
    }
}

impl<V: PlainValue> IntoResult for V {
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

impl<V: PlainValue, E> Item<E> for V {
    type Ok = V;

    fn into_result(self) -> Result<V, E> {
        Ok(self)
    }
}

macro_rules! values {
    ($($name:ident $(<$($param:ident),*>)?),*) => {
        $(impl$(<$($param),*>)? PlainValue for $name$(<$($param),*>)? {})*
    };
}

values!(bool, char, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
values!(String, Option<T>, Vec<T>, VecDeque<T>, LinkedList<T>, BinaryHeap<T>);
values!(BTreeSet<T>, BTreeMap<K, V>, HashSet<T, S>, HashMap<K, V, S>);
values!(Duration, Instant, SystemTime, Range<T>, RangeInclusive<T>, Infallible);
values!(PathBuf, OsString, CString, File, DirEntry, Metadata, ExitCode, ExitStatus, Output);
values!(IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6);

macro_rules! non_zero {
    ($($integer:ty),*) => { $(impl PlainValue for NonZero<$integer> {})* };
}

non_zero!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

macro_rules! tuples {
    () => { impl PlainValue for () {} };
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> PlainValue for ($first, $($rest),*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

impl<T: ?Sized> PlainValue for &T {}
impl<T: ?Sized> PlainValue for &mut T {}
impl<T, const N: usize> PlainValue for [T; N] {}
impl<T: ?Sized> PlainValue for Box<T> {}
impl<T: ?Sized> PlainValue for Rc<T> {}
impl<T: ?Sized> PlainValue for Arc<T> {}
// No other `Cow`: a second impl would end the inference of `Cow::Owned(string)`.
impl PlainValue for Cow<'_, str> {}
impl PlainValue for tokio::time::Instant {}
