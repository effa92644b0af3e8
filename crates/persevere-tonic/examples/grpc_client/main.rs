//! gRPC calls through a crash, a restart, a pushback and a cut stream, and one deadline across three services.
//! Every server is on loopback.

mod servers;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use persevere::{Policy, schedule::exponential};
use persevere_tonic::{
    PossibleRepeat, call_with, into_status, outcome_unknown, resume_call, retry_on,
};
use prices::{PricesClient, Query, Shop};
use tonic::{Code, Status};

#[tokio::main]
async fn main() -> Result<(), Status> {
    let policy = Policy::new(Duration::from_secs(30));

    println!("A write to a server that crashes during the call");
    let client = servers::crashing();
    let status =
        call_with(&policy, &client, PricesClient::get, Query::of("tea")).await.unwrap_err();
    println!("  {:?}; the call may have run: {}", status.code(), outcome_unknown(&status));
    assert!(outcome_unknown(&status));

    println!("The next write waits for the restart");
    let response = call_with(&policy, &client, PricesClient::get, Query::of("tea")).await?;
    println!("  {:?}", response.get_ref());

    println!("A read from a server that crashes during the call");
    let client = servers::crashing();
    let response =
        call_with(&policy, &client, PricesClient::get, Query::of("tea")).idempotent(true).await?;
    let may_have_run_twice = response.extensions().get::<PossibleRepeat>().is_some();
    println!("  {:?}; the call may have run twice: {may_have_run_twice}", response.get_ref());
    assert!(may_have_run_twice);

    println!("A server that asks for a pause");
    let client = servers::pushing_back();
    let response =
        call_with(&policy, &client, PricesClient::get, Query::of("tea")).idempotent(true).await?;
    println!("  {:?}", response.get_ref());

    println!("A stream that is cut after every third quote");
    let client = Shop::default().serve();
    let request = |from| Query { from, ..Query::of("tea") };
    let quotes = resume_call(&client, PricesClient::watch, 0, request, |from, quote| {
        *from = quote.cents + 1
    })
    .timeout_each(Duration::from_secs(30))
    .retry_when(
        retry_on([Code::Unavailable, Code::DeadlineExceeded]),
        exponential(Duration::from_millis(50)).retries(5),
    )
    .on_retry(|_, wait| println!("  reconnecting in {wait:?}"))
    .reset_on_item();
    let cents: Vec<_> =
        quotes.map_ok(|it| it.cents).map_err(into_status).take(8).try_collect().await?;
    println!("  {cents:?}");
    assert_eq!(cents, [0, 1, 2, 3, 4, 5, 6, 7]);

    println!("Three services in a row, and a caller that waits for two seconds");
    let (third, work_stopped) = servers::working_for_ever();
    let first = servers::forwarding("first", servers::forwarding("second", third));
    let hurried = Policy::new(Duration::from_secs(2));
    let status =
        call_with(&hurried, &first, PricesClient::get, Query::of("tea")).await.unwrap_err();
    println!("  the caller got {:?}", status.code());
    assert_eq!(status.code(), Code::DeadlineExceeded);
    println!("  the third stopped its work after {} steps", work_stopped.await);
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
