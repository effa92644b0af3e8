//! Charges the payments of a feed, in order for each account, and records the results in batches.
//! It is shut down in the middle, and starts again from its committed offset. It runs in virtual time.
//!
//! ```text
//! cargo run --example pipeline
//! ```

mod world;

use std::{future::pending, pin::pin, time::Duration};

use futures::TryStreamExt;
use persevere::{Error, ErrorKind, prelude::*, schedule::exponential};
use tokio::time::{Instant, sleep};
use world::{Fault, PAYMENTS, Payment};

const MS: Duration = Duration::from_millis(1);

/// What outlives a run.
#[derive(Default)]
struct Database {
    /// The first offset that is not done.
    committed: u64,
    /// Those with an error are the dead letters.
    rows: Vec<(Payment, Result<(), Error<Fault>>)>,
}

/// Gives the payment back with its result, so that a failure can become a dead letter.
async fn handle(payment: Payment) -> (Payment, Result<(), Error<Fault>>) {
    let charged = defer_with(|attempt| world::charge(payment, attempt.number()))
        .timeout_each(300 * MS)
        .retry_when(
            |error| error.failure() != Some(&Fault::Invalid),
            exponential(50 * MS).retries(2),
        );
    (payment, charged.await)
}

async fn run(
    database: &mut Database,
    shutdown: impl Future,
    say: impl Fn(String),
) -> Result<(), Error<Fault>> {
    say(format!("starting at offset {}", database.committed));
    let advance = |next: &mut u64, payment: &Payment| *next = payment.offset + 1;
    let mut batches = pin!(
        resume_stream(database.committed, world::subscribe, advance)
            .timeout_each(1000 * MS)
            .retry_when(|_| true, exponential(100 * MS).retries(5))
            .on_retry(|error, wait| say(format!("the feed {error}; reconnecting in {wait:?}")))
            .map_concurrent(4, handle)
            .in_order_by_key(|payment| payment.account)
            .with_checkpoint(|payment| payment.offset + 1)
            .batch(6, 200 * MS)
            .stop_on(shutdown)
    );
    while let Some(batch) = batches.try_next().await? {
        // The write is one transaction. The running calls go on meanwhile.
        sleep(80 * MS).await;
        let offsets: Vec<_> = batch.iter().map(|((payment, _), _)| payment.offset).collect();
        for (row, checkpoint) in batch {
            database.rows.push(row);
            database.committed = checkpoint.unwrap_or(database.committed);
        }
        say(format!("wrote {offsets:?}; all before {} are done", database.committed));
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Error<Fault>> {
    let began = Instant::now();
    let say = |line: String| println!("{:>5} ms  {line}", began.elapsed().as_millis());
    let mut database = Database::default();

    let shutdown = async {
        sleep(900 * MS).await;
        say("shutting down".to_owned());
    };
    let stopped = run(&mut database, shutdown, say).await;
    assert_eq!(stopped.map_err(|error| error.kind()), Err(ErrorKind::Cancelled));
    assert!((1..PAYMENTS).contains(&database.committed), "it has stopped in the middle");
    run(&mut database, pending::<()>(), say).await?;

    let mut dead_letters = Vec::new();
    for (payment, result) in &database.rows {
        if let Err(error) = result {
            println!("dead letter: payment {} {error}", payment.offset);
            dead_letters.push(payment.offset);
        }
    }
    assert_eq!(dead_letters, [9, 17, 31]);

    let mut payments: Vec<_> = database.rows.iter().map(|(payment, _)| *payment).collect();
    payments.sort_by_key(|payment| payment.account);
    let is_in_order = payments.is_sorted_by_key(|payment| (payment.account, payment.offset));
    assert!(is_in_order, "each account's payments are in order");
    payments.sort_by_key(|payment| payment.offset);
    assert!(payments.iter().map(|payment| payment.offset).eq(0..PAYMENTS), "each has one row");
    println!("{PAYMENTS} payments, each recorded once");
    Ok(())
}

#[test]
fn every_payment_is_accounted_for_exactly_once() -> Result<(), Error<Fault>> {
    main()
}
