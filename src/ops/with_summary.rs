use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use crate::engine::{Cx, Layer, Operator, Signal, Stopping, Values, inherit};

/// The attempts and the time that it took to get a value, from
/// [`with_summary`](crate::Chain::with_summary).
///
/// It prints as `3 attempts in 1.2s`, to the millisecond.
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

pub struct WithSummary;

inherit!(WithSummary[]: Restart, NoTotal);

impl<T> Values<T> for WithSummary {
    type Ok = (T, CallSummary);

    #[inline]
    fn original(value: &Self::Ok) -> Option<&T> {
        Some(&value.0)
    }
}

impl<O: Operator> Layer<O> for WithSummary {
    type Values = Self;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        mut cx: Cx<O::Err>,
    ) -> Signal<(O::Ok, CallSummary)> {
        inner.poll_op(cx.reborrow()).map(|value| {
            let elapsed = cx.state.now().since(cx.began).duration();
            (value, CallSummary { attempts: *cx.state.attempts(), elapsed })
        })
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        inner.stop(stop)
    }
}
