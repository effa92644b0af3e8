//! Events from a running chain, for logs, metrics and tests.
//!
//! Attach an [`Observer`] with [`Chain::observe`](crate::Chain::observe). It is called as things
//! happen, inside the chain's poll, so it should be quick. An event carries no timestamp: the time
//! of the call is the time of the event.
//!
//! ```
//! # use persevere::{prelude::*, schedule::*};
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! use persevere::observe::Event;
//!
//! let retries = std::cell::Cell::new(0);
//! let count = |_: &str, event: &Event| {
//!     if let Event::RetryScheduled { .. } = event {
//!         retries.set(retries.get() + 1);
//!     }
//! };
//!
//! let call = defer(|| async { Err::<(), _>(503) }).retry_when(|_| true, immediate().retries(2));
//! let _ = call.observe("prices", count).await;
//! assert_eq!(retries.get(), 2);
//! # }
//! ```

use std::{sync::Arc, time::Duration};

use crate::base::{Error, ErrorKind, Refusal};
pub use crate::base::{Failure, Outcome};

/// Receives the events of a chain, with the name given to [`observe`](crate::Chain::observe).
///
/// A closure is an observer once its argument types are written out:
/// `|name: &str, event: &Event| println!("{name}: {event:?}")`.
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::observe::{Event, Observer};
/// use std::sync::{Arc, Mutex};
///
/// #[derive(Default)]
/// struct SlowCalls(Mutex<Vec<String>>);
///
/// impl Observer for SlowCalls {
///     fn on_event(&self, name: &str, event: &Event<'_>) {
///         if matches!(event, Event::Finished { elapsed, .. } if *elapsed > secs(1)) {
///             self.0.lock().unwrap().push(name.to_owned());
///         }
///     }
/// }
///
/// let slow = Arc::new(SlowCalls::default());
/// defer(|| tokio::time::sleep(secs(3))).observe("search", slow.clone()).await.unwrap();
/// assert_eq!(*slow.0.lock().unwrap(), ["search"]);
/// # }
/// ```
#[doc(alias("TelemetryListener", "listener"))]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an observer",
    note = "implement `Observer`, or write a closure with its types: `|name: &str, event: &Event| ..`"
)]
pub trait Observer {
    /// Called once for each event, in order.
    fn on_event(&self, name: &str, event: &Event<'_>);
}

impl<F: Fn(&str, &Event<'_>)> Observer for F {
    fn on_event(&self, name: &str, event: &Event<'_>) {
        self(name, event);
    }
}

impl<O: Observer + ?Sized> Observer for Arc<O> {
    fn on_event(&self, name: &str, event: &Event<'_>) {
        (**self).on_event(name, event);
    }
}

/// Something that happened above an [`observe`](crate::Chain::observe).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The operation is about to start. The time that observers take is part of the attempt.
    #[non_exhaustive]
    AttemptStarted {
        /// Its number, from 1. Each round of a `repeat` counts afresh.
        attempt: u32,
        /// Whether it is a stream that has to connect first. If it does, `Connected` follows.
        is_connecting: bool,
    },
    /// An attempt is over. Each one that starts ends exactly once.
    #[non_exhaustive]
    AttemptEnded {
        /// The number that it started with.
        attempt: u32,
        /// How it ended.
        outcome: Outcome<'a>,
    },
    /// A stream delivered an item.
    #[non_exhaustive]
    Item {},
    /// A failure will be retried after a wait, unless a deadline comes first.
    #[non_exhaustive]
    RetryScheduled {
        /// The coming wait.
        wait: Duration,
        /// What is being retried.
        cause: Error<Failure<'a>>,
        /// How many retries the retry budget has left, if there is one.
        budget_left: Option<u32>,
    },
    /// A policy's retry found the retry budget empty, and has now got its turn or given up.
    #[non_exhaustive]
    BudgetWaited {
        /// How long it waited, after the schedule's own wait.
        waited: Duration,
    },
    /// A round of `repeat` is over, and another follows after a wait.
    #[non_exhaustive]
    RepeatScheduled {
        /// The coming wait.
        wait: Duration,
        /// The error of a round that [`continue_when`](crate::Chain::continue_when) goes on after.
        cause: Option<Error<Failure<'a>>>,
    },
    /// A time limit began to run.
    #[non_exhaustive]
    DeadlineSet {
        /// `AttemptTimeout` or `TotalTimeout`.
        kind: ErrorKind,
        /// The time until it passes.
        remaining: Duration,
    },
    /// A deadline passed and ends what is above it.
    #[non_exhaustive]
    DeadlinePassed {
        /// `AttemptTimeout` or `TotalTimeout`.
        kind: ErrorKind,
    },
    /// A circuit breaker refused a call.
    #[non_exhaustive]
    Rejected {
        /// Which circuit, and for how long.
        rejection: &'a Refusal,
    },
    /// One more attempt is about to start beside those that are running.
    #[non_exhaustive]
    Hedged {
        /// Which extra attempt of this call it is, from 1.
        hedge: u32,
    },
    /// A fallback is about to answer instead.
    #[non_exhaustive]
    FallbackStarted {
        /// The error that it replaces.
        cause: Error<Failure<'a>>,
    },
    /// Everything above the `observe` is over, or was dropped. It is the last event of a run.
    #[non_exhaustive]
    Finished {
        /// How it ended. An error has the stop reason.
        outcome: Outcome<'a>,
        /// How often the operation started.
        attempts: u32,
        /// The time since the run's first poll.
        elapsed: Duration,
    },
    /// A wait for a guard is over: the call was admitted, refused or stopped.
    #[non_exhaustive]
    Queued {
        /// How long it waited.
        waited: Duration,
    },
    /// A guard other than a circuit breaker refused a call.
    #[non_exhaustive]
    Refused {
        /// Which guard, and why.
        refusal: &'a Refusal,
    },
    /// The running attempt, a stream, has connected.
    #[non_exhaustive]
    Connected {},
    /// The signal of a [`wake_on`](crate::Chain::wake_on) has ended a retry's wait early.
    #[non_exhaustive]
    Woken {},
    /// A failover has chosen the endpoint of the attempt that is about to start.
    #[non_exhaustive]
    EndpointChosen {
        /// Its name.
        endpoint: &'a str,
        /// Its position in the list, from 0.
        index: usize,
    },
}
