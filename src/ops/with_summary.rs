use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use pin_project::pin_project;

use crate::engine::{Cx, NoTotal, Operator, Restart, Restartable, Sealed, Signal, Stopping};

/// The attempts and the time that it took to get a value, from
/// [`with_summary`](crate::Chain::with_summary).
///
/// It prints as `3 attempts in 1.2s`, to the millisecond.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let mut answers = [Err(503), Ok("ok")].into_iter();
/// let call =
///     defer(|| std::future::ready(answers.next().unwrap())).retry_when(|_| true, fixed(secs(2)));
///
/// let (_, summary) = call.with_summary().await.unwrap();
/// assert_eq!((summary.attempts(), summary.elapsed()), (2, secs(2)));
/// # }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallSummary {
    attempts: u32,
    elapsed: Duration,
}

impl CallSummary {
    /// How often the operation started, the successful attempt included.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The time that all attempts and waits took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl fmt::Display for CallSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.attempts == 1 { "" } else { "s" };
        let elapsed =
            Duration::new(self.elapsed.as_secs(), self.elapsed.subsec_millis() * 1_000_000);
        write!(f, "{} attempt{plural} in {elapsed:?}", self.attempts)
    }
}

/// It changes the type of the values, which no [`Layer`](crate::engine::Layer) can.
#[pin_project]
pub struct WithSummary<O>(#[pin] pub(crate) O);

impl<O: Operator> Operator for WithSummary<O> {
    type Ok = (O::Ok, CallSummary);
    type Err = O::Err;
    type Shape = O::Shape;

    fn runs_streams() -> bool {
        O::runs_streams()
    }

    fn poll_op(self: Pin<&mut Self>, mut cx: Cx<O::Err>) -> Signal<Self::Ok> {
        match self.project().0.poll_op(cx.reborrow()) {
            Signal::Value(value) => {
                let elapsed = cx.state.now().since(cx.began).duration();
                Signal::Value((value, CallSummary { attempts: *cx.state.attempts(), elapsed }))
            }
            Signal::Pending => Signal::Pending,
            Signal::Failed => Signal::Failed,
            Signal::End => Signal::End,
        }
    }

    fn stop(self: Pin<&mut Self>, stop: Stopping) -> Option<O::Err> {
        self.project().0.stop(stop)
    }

    #[inline]
    fn delivered(self: Pin<&mut Self>, item: &Self::Ok) {
        self.project().0.delivered(&item.0);
    }

    #[inline]
    fn holds_item(&self) -> bool {
        self.0.holds_item()
    }
}

impl<O> Sealed for WithSummary<O> {}
#[diagnostic::do_not_recommend]
impl<O: NoTotal> NoTotal for WithSummary<O> {}
#[diagnostic::do_not_recommend]
impl<O: Restart> Restart for WithSummary<O> {}

impl<O: Restartable> Restartable for WithSummary<O> {
    fn expect_restarts(&mut self) {
        self.0.expect_restarts();
    }
}
