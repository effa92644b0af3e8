//! Real IO under a paused clock.

use std::{
    fmt,
    pin::Pin,
    sync::mpsc,
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project::pin_project;
use tokio::task::{JoinHandle, spawn_blocking};

const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

/// Keeps the paused clock still while `io` runs.
///
/// Whenever no task is awake, tokio moves a paused clock to the next timer. A task that waits for a
/// socket or a thread is not awake, so a deadline of any length fires before the answer can come.
/// Wrap each piece of real IO in this: it then takes no virtual time, and the waits around it take
/// no real time.
///
/// ```
/// use persevere::{prelude::*, testing::hold_clock};
/// use std::{thread, time::Duration};
///
/// async fn ask_a_thread() -> Result<u8, tokio::sync::oneshot::error::RecvError> {
///     let (send, receive) = tokio::sync::oneshot::channel();
///     thread::spawn(move || send.send(7));
///     receive.await
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let chain = defer(|| hold_clock(ask_a_thread())).timeout_each(Duration::from_millis(1));
/// assert_eq!(chain.await, Ok(7));
/// # }
/// ```
///
/// No timer of the runtime fires while the clock is held, so wrap the IO and not the chain, and
/// keep `sleep` out of a server on the same runtime. On a running clock, timers are not affected.
/// To move the clock only with `tokio::time::advance`, wrap the whole test in this.
///
/// # Panics
///
/// The future panics if `io` takes more than its [`real_limit`](HoldClock::real_limit), or has to
/// wait outside a tokio runtime.
pub fn hold_clock<F: IntoFuture>(io: F) -> HoldClock<F::IntoFuture> {
    HoldClock { io: io.into_future(), limit: DEFAULT_LIMIT, hold: None }
}

/// The future of [`hold_clock`]. The clock is released when it finishes or is dropped.
#[pin_project]
#[must_use = "the clock is not held until this is awaited"]
pub struct HoldClock<F> {
    #[pin]
    io: F,
    limit: Duration,
    hold: Option<Hold>,
}

/// Tokio does not move a paused clock while a blocking task runs.
struct Hold {
    task: JoinHandle<()>,
    /// Dropping it ends the task.
    _alive: mpsc::Sender<()>,
}

impl<F> HoldClock<F> {
    /// How long to hold the clock before panicking, in real time. The default is 30 s.
    pub fn real_limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }
}

impl<F: Future> Future for HoldClock<F> {
    type Output = F::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.io.poll(cx) {
            *this.hold = None;
            return Poll::Ready(output);
        }
        let limit = *this.limit;
        let hold = this.hold.get_or_insert_with(|| {
            let (alive, owner) = mpsc::channel();
            Hold { task: spawn_blocking(move || _ = owner.recv_timeout(limit)), _alive: alive }
        });
        if ready!(Pin::new(&mut hold.task).poll(cx)).is_err() {
            // The runtime is shutting down, which is not the test's fault.
            *this.hold = None;
            return Poll::Pending;
        }
        panic!(
            "`hold_clock` has held the clock for {limit:?} of real time. No timer fires meanwhile: \
             does the future, or the server that it calls, wait for one?"
        );
    }
}

impl<F> fmt::Debug for HoldClock<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HoldClock")
            .field("holding", &self.hold.is_some())
            .field("real_limit", &self.limit)
            .finish_non_exhaustive()
    }
}
