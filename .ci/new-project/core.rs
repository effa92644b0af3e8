//! A first program, on the real clock and with no feature of persevere or tokio's `test-util`.

use std::{future::pending, time::Duration};

use persevere::{ErrorKind, prelude::*, schedule::fixed};

const SHORT: Duration = Duration::from_millis(10);
const LONG: Duration = Duration::from_secs(60);

async fn call(attempt: u32) -> Result<u32, u16> {
    match attempt {
        1 => pending().await,
        2 => Err(503),
        _ => Ok(attempt),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let answered = defer_with(|attempt| call(attempt.number()))
        .timeout_each(SHORT)
        .retry_when(|_| true, fixed(SHORT).retries(2))
        .timeout_total(LONG)
        .await;
    assert_eq!(answered, Ok(3));

    let never_answered = defer(pending::<Result<u32, u16>>)
        .timeout_each(SHORT)
        .retry_when(|error| error.is_timeout(), fixed(SHORT))
        .timeout_total(SHORT * 5)
        .await;
    assert_eq!(never_answered.unwrap_err().kind(), ErrorKind::TotalTimeout);

    let jittered = fixed(LONG).full_jitter().retries(20);
    let waits = Vec::from_iter(jittered.preview());
    assert!(waits.iter().all(|&wait| wait <= LONG) && waits.iter().any(|&wait| wait != waits[0]));
    assert!(jittered.seed(1).preview().eq(jittered.seed(1).preview()));
}
