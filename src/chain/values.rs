use super::Chain;
use crate::engine::{Many, New, Operator, Stack};
use crate::ops::{FilterValue, MapValue, Skipping, Stateful, Stateless, Transform, Transformed};

/// # Values
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E, S> Chain<O, T, E, S> {
    /// Changes each value. Unlike `map` and `map_ok` it gives a chain, so it can stand between any
    /// two operators.
    ///
    /// ```
    /// # use persevere::{prelude::*, schedule::*};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut pages = [Err(503), Ok("a b c")].into_iter();
    ///
    /// let words = defer(|| std::future::ready(pages.next().unwrap()))
    ///     .map_value(|page| page.split(' ').count())
    ///     .retry_when(|_| true, immediate().retries(1));
    ///
    /// assert_eq!(words.await, Ok(3));
    /// # }
    /// ```
    #[doc(alias("map", "map_ok"))]
    pub fn map_value<F: FnMut(T) -> U, U>(
        self,
        map: F,
    ) -> Chain<Stack<O, Transformed<MapValue<F>, New<U>, Stateless>>, U, E, S> {
        self.layer(Transformed::new(MapValue(map)))
    }

    /// Adds an operator of your own. [`Transform`] has an example.
    ///
    /// A future that gets no value out of it fails with
    /// [`NotAccepted`](crate::ErrorKind::NotAccepted). Above a [`hedge`](Self::hedge) it must be
    /// `Clone`, and each extra attempt starts with a clone.
    #[doc(alias("lift", "operator", "scan"))]
    pub fn transform<M: Transform<T, E, Output = U>, U>(
        self,
        machine: M,
    ) -> Chain<Stack<O, Transformed<M, New<U>, Stateful<E>>>, U, E, S> {
        self.layer(Transformed::new(machine))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E> Chain<O, T, E, Many> {
    /// Drops the items for which `test` is false. They move the cursor of a
    /// [`resume_stream`](crate::resume_stream).
    ///
    /// The operators above still see them, and those below do not. So a `timeout_each` above limits
    /// the wait for any item, and one below the wait for an item that passes.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use futures::{TryStreamExt, stream};
    ///
    /// let news = defer_stream(|| stream::iter(["ping", "rain", "ping"]))
    ///     .timeout_each(Duration::from_secs(30))
    ///     .filter_value(|&message| message != "ping");
    ///
    /// assert_eq!(news.try_collect::<Vec<_>>().await, Ok(vec!["rain"]));
    /// # }
    /// ```
    #[doc(alias("filter", "try_filter"))]
    pub fn filter_value<F: FnMut(&T) -> bool>(
        self,
        test: F,
    ) -> Chain<Stack<O, Transformed<FilterValue<F>, New<T>, Skipping>>, T, E, Many> {
        self.layer(Transformed::new(FilterValue(test)))
    }
}
