//! A schedule of one's own: written, combined with the built-in ones, previewed, and checked in
//! virtual time.
//!
//! ```text
//! cargo run --example custom_schedule
//! ```

use std::{future::ready, time::Duration};

use persevere::{
    prelude::*,
    schedule::{Backoff, Step, Then, fixed},
};
use tokio::time::{Instant, advance};
use tokio_test::{assert_pending, assert_ready_err, task};

/// Waits for the next whole period since the first attempt, as a quota that refills on a beat
/// requires. It keeps no state: the step has all that it needs.
#[derive(Debug, Clone, Copy)]
struct OnTheBeat(Duration);

impl Schedule for OnTheBeat {
    fn delay(&self, step: &Step) -> Option<Duration> {
        let into_period = step.elapsed().as_millis().checked_rem(self.0.as_millis())?;
        Some(self.0 - Duration::from_millis(into_period.try_into().ok()?))
    }
}

/// Two quick retries in case it was a blip, then one on each beat for up to 35 s.
static QUOTA: Backoff<Then<Backoff, Backoff<OnTheBeat>>> = fixed(Duration::from_millis(250))
    .then(2, Backoff::new(OnTheBeat(Duration::from_secs(10))).within(Duration::from_secs(35)));

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    let waits: Vec<_> = QUOTA.preview().collect();
    println!("preview: {waits:?}");

    let began = Instant::now();
    let mut starts = Vec::new();
    let mut call = task::spawn(
        defer(|| {
            starts.push(began.elapsed());
            ready(Err::<(), _>("quota exceeded"))
        })
        .retry_when(|_| true, &QUOTA),
    );

    // The chain sleeps through each previewed wait, and wakes exactly at its end.
    let tick = Duration::from_millis(1);
    for wait in waits {
        assert_pending!(call.poll());
        advance(wait - tick).await;
        assert!(!call.is_woken());
        advance(tick).await;
        assert!(call.is_woken());
    }
    let error = assert_ready_err!(call.poll());
    drop(call);

    println!("attempts at: {starts:?}");
    println!("outcome: {error}");
    assert_eq!(starts, [0, 250, 500, 10_000, 20_000, 30_000].map(Duration::from_millis));
}

#[test]
fn the_chain_keeps_to_the_preview() {
    main();
}
