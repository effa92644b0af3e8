//! Chains stay `Send` and infer without annotations in the code that people really write.

use std::{
    cell::Cell,
    future::pending,
    io,
    pin::{Pin, pin},
    rc::Rc,
    time::Duration,
};

use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::{self, BoxFuture},
    stream::{self, FuturesUnordered},
};
use persevere::{
    Chain, Error, ErrorKind,
    breaker::{CircuitBreaker, Class, Trip},
    observe::Event,
    op::*,
    prelude::*,
    schedule::{fixed, immediate},
};

const LIMIT: Duration = Duration::from_secs(1);

async fn with_boxed_error(key: &str) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    Ok(key.len())
}

async fn with_str_error(key: &str) -> Result<usize, &'static str> {
    Ok(key.len())
}

async fn with_anyhow(key: &str) -> anyhow::Result<usize> {
    Ok(key.len())
}

async fn borrowing(key: &str) -> io::Result<usize> {
    Ok(key.len())
}

async fn returning_a_borrow(key: &str) -> io::Result<&str> {
    Ok(key)
}

fn boxed(key: &str) -> BoxFuture<'_, io::Result<usize>> {
    borrowing(key).boxed()
}

fn house<T, E>(
    call: Chain<impl FutureOp<T, E> + Restart + NoTotal + SingleAttempt, T, E>,
) -> Chain<impl FutureOp<T, E>, T, E> {
    call.timeout_each(LIMIT)
        .retry_when(Error::is_timeout, immediate())
        .give_up_early()
        .timeout_total(LIMIT)
}

fn stream_house<T, E>(
    feed: Chain<impl StreamOp<T, E> + Restart + NoTotal + SingleAttempt, T, E, Many>,
) -> Chain<impl StreamOp<T, E>, T, E, Many> {
    feed.timeout_each(LIMIT).retry_when(Error::is_timeout, fixed(LIMIT)).reset_on_item()
}

async fn house_for_closures<T, E, F: Future<Output = Result<T, E>>>(
    make: impl FnMut() -> F,
) -> Result<T, Error<E>> {
    defer(make).timeout_each(LIMIT).retry_when(|e| e.is_timeout(), immediate()).await
}

macro_rules! spawned_with_a_borrowed_argument {
    ($($call:ident)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $call() {
            use super::$call as call;
            let task = tokio::spawn(async {
                let key = String::from("key");
                let chain = || defer(|| call(&key)).retry_when(|e| e.is_timeout(), immediate());

                let all = tokio::join!(chain(), call(&key).timeout_each(LIMIT), house(defer(|| call(&key))));
                assert!(all.0.is_ok() && all.1.is_ok() && all.2.is_ok());
                assert!(house_for_closures(|| call(&key)).await.is_ok());
                assert!(future::try_join_all([chain(), chain()]).await.is_ok());
                assert_eq!(stream::iter(0..3).map(|_| chain()).buffered(2).count().await, 3);
                assert_eq!(FuturesUnordered::from_iter([chain(), chain()]).count().await, 2);
                assert!(chain().boxed().await.is_ok());
                assert!(defer(chain).flatten_errors().timeout_total(LIMIT).await.is_ok());
                tokio::select! {
                    result = chain() => assert!(result.is_ok()),
                    () = pending() => unreachable!(),
                }

                let items = stream_house(defer_stream(|| stream::once(call(&key))));
                assert!(items.try_for_each(|_| async { Ok(()) }).await.is_ok());
                let items = defer_connect(|| async { call(&key).await.map(|_| stream::once(call(&key))) });
                assert_eq!(tokio::join!(items.timeout_each(LIMIT).count(), chain()).0, 1);
                let items = resume_stream(0, |_| async { Ok(stream::once(call(&key))) }, |at, _| *at += 1);
                assert_eq!(tokio::join!(items.count(), chain()).0, 1);

                let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
                let everything = defer_with(|_| call(&key))
                    .check(|_| Ok(()))
                    .map_failure(|failure| failure)
                    .timeout_each(LIMIT)
                    .circuit_breaker(&breaker)
                    .classify(|_| Class::Success)
                    .hedge(LIMIT, 1)
                    .retry_when(Error::is_rejected, immediate())
                    .or_when(|e| e.is_timeout(), fixed(LIMIT))
                    .budget(&Default::default())
                    .on_retry(|_, _| {})
                    .timeout_total(LIMIT)
                    .fallback(|_| true, |_| call(&key))
                    .repeat(immediate().retries(1))
                    .cancel_on(pending::<()>())
                    .observe(&key, |_: &str, _: &Event| {});
                assert_eq!(tokio::join!(everything.count(), chain()).0, 2);
            });
            task.await.unwrap();
        }
    )*};
}

mod spawned {
    use super::*;

    spawned_with_a_borrowed_argument!(
        with_boxed_error with_str_error with_anyhow borrowing returning_a_borrow boxed
    );
}

#[tokio::test(start_paused = true)]
async fn a_chain_fits_an_async_trait_method() {
    #[async_trait::async_trait]
    trait Store: Send + Sync {
        async fn get(&self, key: &str) -> io::Result<usize>;
    }

    struct Direct;
    struct Retrying(Box<dyn Store>);

    #[async_trait::async_trait]
    impl Store for Direct {
        async fn get(&self, key: &str) -> io::Result<usize> {
            borrowing(key).await
        }
    }

    #[async_trait::async_trait]
    impl Store for Retrying {
        async fn get(&self, key: &str) -> io::Result<usize> {
            house(defer(|| self.0.get(key))).await.map_err(Error::into_inner)
        }
    }

    assert_eq!(Retrying(Box::new(Direct)).get("key").await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_chain_fits_an_axum_handler() {
    use axum::{body::Body, extract::Request, handler::Handler, http::StatusCode};

    async fn handler(key: String) -> Result<String, StatusCode> {
        let length = house(defer(|| borrowing(&key))).await;
        length.map(|length| length.to_string()).map_err(|_| StatusCode::BAD_GATEWAY)
    }

    let response = handler.call(Request::new(Body::from("key")), ()).await;
    assert_eq!(axum::body::to_bytes(response.into_body(), 9).await.unwrap(), "3");
}

#[tokio::test(start_paused = true)]
async fn a_future_need_not_be_send_unpin_or_static() {
    let calls = Rc::new(Cell::new(0));
    let call = || async {
        let held = Rc::clone(&calls);
        held.set(held.get() + 1);
        tokio::time::sleep(2 * LIMIT).await;
    };
    let chain = defer(call)
        .timeout_each(LIMIT)
        .hedge(LIMIT / 2, 1)
        .retry_when(|_| true, immediate().retries(1));
    assert_eq!(chain.await.unwrap_err().kind(), ErrorKind::AttemptTimeout);
    assert_eq!(calls.get(), 4);
}

#[tokio::test(start_paused = true)]
async fn defer_takes_any_into_future() {
    struct Request(u8);

    impl IntoFuture for Request {
        type Output = io::Result<u8>;
        type IntoFuture = future::Ready<io::Result<u8>>;

        fn into_future(self) -> Self::IntoFuture {
            future::ok(self.0)
        }
    }

    assert_eq!(defer(|| Request(7)).await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn plain_values_pass_through() {
    use std::collections::{BTreeMap, HashSet};

    assert_eq!(async { 42 }.timeout_total(LIMIT).await.unwrap(), 42_u8);
    assert_eq!(async {}.timeout_each(LIMIT).await, Ok(()));
    assert_eq!(async { None::<u8> }.timeout_each(LIMIT).await, Ok(None));
    assert_eq!(async { (1.5, "text") }.timeout_each(LIMIT).await, Ok((1.5, "text")));
    assert_eq!(async { String::from("a") }.timeout_each(LIMIT).await.unwrap(), "a");
    assert_eq!(async { BTreeMap::from([(1, 2)]) }.timeout_each(LIMIT).await.unwrap()[&1], 2);
    assert_eq!(async { HashSet::from([1]) }.timeout_each(LIMIT).await.unwrap().len(), 1);
    assert_eq!(
        stream::iter(1..4).timeout_each(LIMIT).try_collect::<Vec<_>>().await,
        Ok(vec![1, 2, 3])
    );
}

#[tokio::test(start_paused = true)]
async fn any_other_type_passes_through_infallible() {
    #[derive(Debug, PartialEq)]
    struct Point;

    assert_eq!(async { Point }.infallible().timeout_each(LIMIT).await, Ok(Point));
    assert_eq!(defer(|| async { Point }.infallible()).await, Ok(Point));
    let points = stream::iter([Point]).infallible();
    assert_eq!(points.size_hint(), (1, Some(1)));
    assert_eq!(points.timeout_total(LIMIT).collect::<Vec<_>>().await, [Ok(Point)]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_can_be_boxed_and_a_future_selected_on() {
    let items: Pin<Box<dyn Stream<Item = _> + Send>> =
        Box::pin(stream::iter([1]).timeout_total(LIMIT));
    assert_eq!(items.collect::<Vec<_>>().await, [Ok(1)]);

    // `futures::select!` takes only fused futures, and skips those that are done.
    let mut quick = pin!(async { 1 }.timeout_each(LIMIT));
    let mut slow = pin!(pending::<i32>().timeout_each(LIMIT));
    let mut order = Vec::new();
    loop {
        futures::select! {
            result = quick => order.push(result.is_ok()),
            result = slow => order.push(result.is_ok()),
            complete => break,
        }
    }
    assert_eq!(order, [true, false]);
}

mod beside_tokio_stream {
    use futures::{FutureExt as _, TryFutureExt as _};
    use persevere::prelude::*;
    use tokio_stream::StreamExt as _;

    use super::LIMIT;

    #[tokio::test(start_paused = true)]
    async fn no_method_name_clashes() {
        let items =
            tokio_stream::iter([1, 2]).timeout(LIMIT).timeout_each(LIMIT).timeout_total(LIMIT);
        assert_eq!(items.map(Result::unwrap).collect::<Vec<_>>().await, [1, 2]);
        assert_eq!(async { 1 }.map(|n| n + 1).timeout_each(LIMIT).map_ok(|n| n + 1).await, Ok(3));
    }
}
