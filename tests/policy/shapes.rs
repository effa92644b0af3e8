//! A policy's chains stay `Send` and infer without annotations.

use std::{future::pending, io, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use persevere::{
    Error, Policy, Verdict, breaker::Class, observe::Event, prelude::*, schedule::immediate,
};

async fn with_boxed_error(key: &str) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    Ok(key.len())
}

async fn with_str_error(key: &str) -> Result<usize, &'static str> {
    Ok(key.len())
}

async fn returning_a_borrow(key: &str) -> anyhow::Result<&str> {
    Ok(key)
}

fn boxed(key: &str) -> BoxFuture<'_, io::Result<usize>> {
    async { Ok(key.len()) }.boxed()
}

macro_rules! spawned_with_a_borrowed_argument {
    ($($call:ident)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $call() {
            use super::$call as call;
            let task = tokio::spawn(async {
                let key = String::from("key");
                let policy = Policy::default().observe(&key, |_: &str, _: &Event| {});
                let all = tokio::join!(
                    policy.run(|| call(&key)),
                    policy.apply(defer(|| call(&key)), Error::is_timeout).cancel_on(pending::<()>()),
                    policy.apply(defer_with(|_| call(&key)), |_| Verdict::Retry).classify(|_| Class::Ignored),
                    policy.clone().no_retry().run(|| call(&key)).boxed(),
                    policy.run(|| call(&key)).repeat(immediate().retries(1)).count(),
                );
                assert!(all.0.is_ok() && all.1.is_ok() && all.2.is_ok() && all.3.is_ok());
                assert_eq!(all.4, 2);
            });
            task.await.unwrap();
        }
    )*};
}

mod spawned {
    use super::*;

    spawned_with_a_borrowed_argument!(with_boxed_error with_str_error returning_a_borrow boxed);
}

#[tokio::test(start_paused = true)]
async fn a_chain_outlives_its_policy() {
    static HOUSE: Policy = Policy::new(Duration::from_secs(1));
    let policy = HOUSE.clone();
    let call = policy.run(|| async { 7 });
    drop(policy);
    assert_eq!(tokio::spawn(call).await.unwrap(), Ok(7));
}
