use std::fmt::Display;

use super::Chain;
use crate::base::Error;
use crate::breaker::Class;
use crate::engine::{Operator, Stack};
use crate::failover::Endpoints;
use crate::guard::Cost;
use crate::ops::{AllFailures, ByError, Failover, Route};

/// # Failover
impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E: Display, S> Chain<O, T, E, S> {
    /// Chooses one of `endpoints` each time that everything above starts. The operation finds it by
    /// indexing the list with its [`Attempt`](crate::Attempt).
    ///
    /// Write it below the limits on one attempt, and above a retry or a hedge. It starts no attempt
    /// by itself.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{Endpoint, Endpoints};
    ///
    /// let statuses = Endpoints::new([Endpoint::new("west", 503), Endpoint::new("east", 502)]);
    /// let error = defer_with(|attempt| std::future::ready(Err::<(), _>(statuses[attempt])))
    ///     .timeout_each(secs(1))
    ///     .failover(&statuses)
    ///     .retry_when(|_| true, fixed(secs(10)).retries(1))
    ///     .await
    ///     .unwrap_err();
    ///
    /// assert_eq!(error.to_string(), "failed after 2 attempts: 502 [west: 503; east: 502]");
    /// assert_eq!(error.elapsed(), secs(0));
    /// # }
    /// ```
    ///
    /// # The choice
    ///
    /// An attempt takes the first endpoint whose breaker and limits all admit it at once, beginning
    /// with those that this call has tried least. It spends nothing at the others. A hedge takes only
    /// one at which the call is not running, and is left out if there is none.
    ///
    /// An endpoint that has stopped answering gets only one attempt in 5 s, while another is well.
    /// That begins once five attempts in a row have had no answer for four times as long as the list's
    /// recent answers took, and at least 1 s. Before the list's first answer it takes 10 s.
    ///
    /// If no endpoint admits the attempt, it waits for the first that does. If it is plain that none
    /// will before the deadline, it fails at once: with [`CircuitOpen`](crate::ErrorKind::CircuitOpen)
    /// if only circuits are in the way, and else with [`Refused`](crate::ErrorKind::Refused).
    ///
    /// # After a failure
    ///
    /// | The filter below says | The endpoint | The call |
    /// |---|---|---|
    /// | No retry | is not blamed for an error of the operation's own | ends |
    /// | Retry | has a failure counted by its breaker | goes on |
    /// | [`RetryAfter`](crate::Verdict::RetryAfter) | gets no attempt of any call for that long, at most an hour | goes on |
    ///
    /// A retry that has an untried endpoint to go to starts at once and takes nothing from a budget.
    /// It still counts as one of the schedule's retries, whose wait then holds only for the endpoint
    /// that failed. Any other retry waits as usual. After a stream has been up for 10 s, all other
    /// endpoints count as untried again.
    ///
    /// Timeouts and streams are judged as by [`circuit_breaker`](Self::circuit_breaker), with a
    /// [`healthy_after`](Self::healthy_after) of 10 s. So a stream that breaks off sooner counts against
    /// its endpoint, even after items. While no endpoint's circuit is closed, an item is enough.
    #[doc(alias("endpoints", "fail_over"))]
    pub fn failover<V>(self, endpoints: &Endpoints<V>) -> Chain<Stack<O, Failover>, T, E, S> {
        self.layer(Failover::new(Route::new(endpoints.members.clone()), AllFailures))
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = S>, T, E: Display, S> Chain<Stack<O, Failover>, T, E, S> {
    /// Says which of the operation's errors count against an endpoint of the
    /// [`failover`](Self::failover) directly above, whatever the filter below says. Use it for a
    /// write, which is not retried after errors that are the endpoint's fault all the same.
    pub fn classify<C: FnMut(&E) -> Class>(
        self,
        classifier: C,
    ) -> Chain<Stack<O, Failover<C>>, T, E, S> {
        self.map_layer(|failover| failover.with_classifier(classifier))
    }

    /// `classify` with the whole [`Error`], so that a timeout can be classed too.
    pub fn classify_by_error<C: FnMut(&Error<E>) -> Class>(
        self,
        classifier: C,
    ) -> Chain<Stack<O, Failover<ByError<C>>>, T, E, S> {
        self.map_layer(|failover| failover.with_classifier(ByError(classifier)))
    }
}

impl<O, C, T, E, S> Chain<Stack<O, Failover<C>>, T, E, S> {
    /// Sets how much each attempt takes from the rate limiters of the endpoint that the
    /// [`failover`](Self::failover) directly above chooses.
    pub fn cost(mut self, cost: impl Into<Cost>) -> Self {
        self.op.layer.route.cost = Some(cost.into());
        self
    }
}
