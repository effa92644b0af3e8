//! The trait that every guard implements, and what the built-in limits share in doing so.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Claim;
use super::durations::End;
use crate::base::{ErrorKind, Outcome, Refusal};

/// Decides whether and when each attempt may start, and learns how it ended.
///
/// `E` is the operation's error type. A guard that does not look at it implements `Guard<E>` for
/// every `E`.
///
/// To make a caller wait, return a future that is not ready yet, such as a boxed `async` block. This
/// guard gives each tenant a daily quota, and charges only for calls that succeed:
///
/// ```
/// use persevere::{ErrorKind, Guard, Refusal, guard::Outcome, prelude::*};
/// use std::collections::HashMap;
/// use std::future::{Ready, ready};
/// use std::sync::Mutex;
/// use std::time::Duration;
/// use tokio::time::Instant;
///
/// const DAY: Duration = Duration::from_secs(24 * 60 * 60);
///
/// struct Quotas {
///     per_day: u32,
///     /// When each tenant's day ends, and the calls that it has used.
///     used: Mutex<HashMap<String, (Instant, u32)>>,
/// }
///
/// struct Quota<'a>(&'a Quotas, &'a str);
///
/// impl<E> Guard<E> for Quota<'_> {
///     /// The end of the day that the call was charged to.
///     type Permit = Instant;
///     type Admit = Ready<Result<Instant, Refusal>>;
///
///     fn admit(&self, _deadline: Option<Instant>) -> Self::Admit {
///         let (Self(quotas, tenant), now) = (self, Instant::now());
///         let mut all = quotas.used.lock().unwrap();
///         let (ends, used) = all.entry(tenant.to_string()).or_insert((now, 0));
///         if now >= *ends {
///             (*ends, *used) = (now + DAY, 0);
///         }
///         if *used == quotas.per_day {
///             let refusal = Refusal::new("quota", format!("{tenant} has used today's calls"));
///             return ready(Err(refusal.with_retry_after(*ends - now)));
///         }
///         *used += 1;
///         ready(Ok(*ends))
///     }
///
///     fn finish(&self, day: Instant, outcome: Outcome<'_, E>) {
///         let mut all = self.0.used.lock().unwrap();
///         let (ends, used) = all.get_mut(self.1).unwrap();
///         if *ends == day && !matches!(outcome, Outcome::Succeeded) {
///             *used -= 1;
///         }
///     }
/// }
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let quotas = Quotas { per_day: 1, used: Mutex::default() };
///     let call = |tenant, answer: Result<u8, u16>| defer(move || ready(answer)).guard(Quota(&quotas, tenant));
///
///     assert_eq!(call("north", Err(503)).await.unwrap_err().kind(), ErrorKind::Failed);
///     assert_eq!(call("north", Ok(1)).await, Ok(1));
///     let error = call("north", Ok(2)).await.unwrap_err();
///     assert_eq!(error.to_string(), "quota refused the call: north has used today's calls");
///     assert_eq!(error.retry_after(), Some(DAY));
///     assert_eq!(call("south", Ok(3)).await, Ok(3));
/// }
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not a guard for calls that fail with `{E}`")]
pub trait Guard<E> {
    /// What an admitted attempt holds until it ends.
    type Permit;

    /// The wait for a permit. For an `async` block, use `Pin<Box<dyn Future<..> + Send>>`.
    type Admit: Future<Output = Result<Self::Permit, Refusal>>;

    /// Asks for one attempt. `deadline` is the nearest that is written below the guard, or inherited.
    ///
    /// The chain drops the future if that deadline passes or the call is given up, so a guard need
    /// not watch the time. It can use `deadline` to refuse a wait that it knows to be too long.
    fn admit(&self, deadline: Option<Instant>) -> Self::Admit;

    /// Takes the place of [`admit`](Self::admit) where there is more to tell than a deadline, such as
    /// a key or a cost. A guard that uses any of that implements this, and writes `admit` as
    /// `self.admit_claim(&Claim::new(deadline))`.
    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        self.admit(claim.deadline())
    }

    /// Takes a permit back, after its attempt has been dropped. Each permit comes back exactly
    /// once, here or through [`give_back`](Self::give_back).
    ///
    /// If the attempt panics, it is called when the chain is dropped.
    fn finish(&self, permit: Self::Permit, outcome: Outcome<'_, E>);

    /// Takes back a permit under which no attempt has started, because another guard refused or
    /// the call ended while it waited. A quota refunds it here. By default this is `finish`.
    fn give_back(&self, permit: Self::Permit, outcome: Outcome<'_, E>) {
        self.finish(permit, outcome);
    }

    /// Says whether a permit is still good, if its attempt could not start at once and may start
    /// now, as after a wait for another guard. If not, it is given back and the guard is asked again.
    fn renew(&self, permit: &mut Self::Permit) -> bool {
        let _ = permit;
        true
    }

    /// Learns that a server has [demanded a wait](crate::Verdict) of a call with this key, whether
    /// or not the call retries. The same demand may come twice, and `wait` may be absurdly long.
    fn pause(&self, key: &str, wait: Duration) {
        let _ = (key, wait);
    }

    /// Whether it has to ask a server, and so is not ready at once even when it has room. Such a
    /// guard must honour [`Claim::may_wait`]: a hedge then waits for its answer, where it would
    /// otherwise leave the extra attempt out. The default is false.
    fn is_remote(&self) -> bool {
        false
    }
}

impl<E> Outcome<'_, E> {
    pub(super) fn end(self) -> End {
        match self {
            Self::Succeeded => End::Answered,
            Self::Failed(error) => match error.kind() {
                ErrorKind::Failed => End::Overloaded,
                ErrorKind::AttemptTimeout => End::TimedOut,
                ErrorKind::TotalTimeout => End::OutOfTime,
                _ => End::Abandoned,
            },
            Self::Interrupted(ErrorKind::TotalTimeout | ErrorKind::AttemptTimeout) => {
                End::OutOfTime
            }
            Self::Interrupted(_) | Self::Dropped => End::Abandoned,
        }
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<G: Guard<E> + ?Sized, E> Guard<E> for $pointer {
            type Permit = G::Permit;
            type Admit = G::Admit;

            fn admit(&self, deadline: Option<Instant>) -> G::Admit {
                (**self).admit(deadline)
            }

            fn finish(&self, permit: G::Permit, outcome: Outcome<'_, E>) {
                (**self).finish(permit, outcome);
            }

            fn admit_claim(&self, claim: &Claim) -> G::Admit {
                (**self).admit_claim(claim)
            }

            fn give_back(&self, permit: G::Permit, outcome: Outcome<'_, E>) {
                (**self).give_back(permit, outcome);
            }

            fn renew(&self, permit: &mut G::Permit) -> bool {
                (**self).renew(permit)
            }

            fn pause(&self, key: &str, wait: Duration) {
                (**self).pause(key, wait);
            }

            fn is_remote(&self) -> bool {
                (**self).is_remote()
            }
        }
    )*};
}

forward!(&G, Arc<G>);

/// What a limit is called in its refusals: `bulkhead`, or `bulkhead 'search'`.
pub(super) fn title(kind: &str, name: &str) -> String {
    if name.is_empty() { kind.to_owned() } else { format!("{kind} '{name}'") }
}
