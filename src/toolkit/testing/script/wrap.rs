//! A script around a real call.

use std::{
    future::{pending, poll_fn},
    time::Duration,
};

use super::{Action, Fate, Script};

impl<T, E> Script<T, E> {
    /// The next attempt, as a future around the real call that `real` makes.
    ///
    /// An attempt calls `real` only if it has a [`forward_after`](Self::forward_after) or a
    /// [`reply_after`](Self::reply_after). Any other stands in for it, as with [`call`](Self::call).
    ///
    /// ```
    /// use persevere::{prelude::*, schedule::fixed, testing::Script};
    /// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    ///
    /// let rows = std::cell::Cell::new(0);
    /// let insert = async || Ok(rows.set(rows.get() + 1));
    ///
    /// let script = Script::new()
    ///     .fail_after(ms(5), "refused") // the write never happens
    ///     .forward_after(ms(5)).fail_after(ms(5), "reset") // it happens, and the answer is lost
    ///     .reply_after(ms(0)); // it happens, and the answer arrives
    ///
    /// defer(|| script.wrap(insert)).retry_when(|_| true, fixed(ms(50))).await.unwrap();
    /// assert_eq!(rows.get(), 2);
    /// # }
    /// ```
    ///
    /// Dropping the attempt drops a real call that is still running. If that call does IO under a
    /// paused clock, put it in [`hold_clock`](crate::testing::hold_clock).
    ///
    /// # Panics
    ///
    /// If the script is empty, or this attempt is written as a stream.
    #[track_caller]
    #[must_use = "an attempt does not start until it is polled"]
    pub fn wrap<C, F>(&self, real: C) -> impl Future<Output = Result<T, E>> + use<T, E, C, F>
    where
        C: FnOnce() -> F,
        F: IntoFuture<Output = Result<T, E>>,
    {
        let mut attempt = self.next_attempt();
        attempt.assert_is_no_stream("wrap");
        async move {
            attempt.start();
            let mut action = poll_fn(|cx| attempt.poll_step(cx)).await;
            let mut real_answer = None;
            if let Action::Forward = action {
                real_answer = Some(real().await);
                action = poll_fn(|cx| attempt.poll_step(cx)).await;
            }
            let answer = match (action, real_answer) {
                (Action::Succeed(value), _) => Ok(value),
                (Action::Fail(error), _) => Err(error),
                (Action::Reply, Some(answer)) => answer,
                _ => pending().await,
            };
            attempt.end(if answer.is_ok() { Fate::Succeeded } else { Fate::Failed });
            answer
        }
    }

    /// The attempt, made with [`wrap`](Self::wrap), makes the real call after `delay`, awaits it
    /// and goes on. Unless [`reply_after`](Self::reply_after) follows, the real answer is lost.
    ///
    /// # Panics
    ///
    /// If the attempt has made the real call already.
    #[track_caller]
    pub fn forward_after(self, delay: Duration) -> Self {
        assert!(
            !self.has_forwarded(),
            "an attempt makes the real call once: end it before the next `forward_after`"
        );
        self.with(delay, Action::Forward)
    }

    /// The attempt, made with [`wrap`](Self::wrap), gives the real call's answer `delay` after that
    /// came. Without a [`forward_after`](Self::forward_after), it makes the call at once.
    pub fn reply_after(self, delay: Duration) -> Self {
        let forwarded =
            if self.has_forwarded() { self } else { self.forward_after(Duration::ZERO) };
        forwarded.with(delay, Action::Reply)
    }

    fn has_forwarded(&self) -> bool {
        self.steps.last().is_some_and(|step| matches!(step.action, Action::Forward))
    }
}
