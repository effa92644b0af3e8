//! A feed that drops, stalls and refuses, consumed as if it never did. It runs in virtual time.
//!
//! ```text
//! cargo run --example reconnecting_stream
//! ```

use std::{future::pending, io, pin::pin, time::Duration};

use async_stream::try_stream;
use persevere::{prelude::*, schedule::exponential};
use tokio::time::{Instant, sleep};
use tokio_stream::{Stream, StreamExt};

const ENTRIES: u32 = 8;

/// The server's side: a log from entry `from` on. The first three connections go wrong.
async fn subscribe(connection: u32, from: u32) -> io::Result<impl Stream<Item = io::Result<u32>>> {
    if connection == 2 {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(try_stream! {
        for entry in from..ENTRIES {
            sleep(Duration::from_millis(200)).await;
            match (connection, entry - from) {
                (1, 3) => Err(io::Error::from(io::ErrorKind::ConnectionReset))?,
                (3, 2) => pending().await,
                _ => yield entry,
            }
        }
    })
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> io::Result<()> {
    let began = Instant::now();
    let say = |line: String| println!("{:>5} ms  {line}", began.elapsed().as_millis());

    let mut connections = 0;
    let connect = |from| {
        connections += 1;
        say(format!("connection {connections}, from entry {from}"));
        subscribe(connections, from)
    };
    let mut log = pin!(
        resume_stream(0, connect, |cursor, entry| *cursor = entry + 1)
            .timeout_each(Duration::from_secs(1))
            .retry_when(|_| true, exponential(Duration::from_millis(100)).retries(2))
            .reset_on_item()
            .on_retry(|error, wait| say(format!("{error}; reconnecting in {wait:?}")))
            .timeout_total(Duration::from_secs(60))
    );

    let mut received = Vec::new();
    while let Some(entry) = log.try_next().await.map_err(persevere::Error::into_inner)? {
        say(format!("  entry {entry}"));
        received.push(entry);
    }
    assert!(received.into_iter().eq(0..ENTRIES), "every entry comes once, in order");
    Ok(())
}

#[test]
fn every_entry_comes_once() -> io::Result<()> {
    main()
}
