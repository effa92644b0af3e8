//! What a classifier says of a response.

use std::time::Duration;

/// What a [classifier](crate::HttpPolicy::classify) makes of a response.
///
/// [`Accept`](Self::Accept) hands the response to the caller. Any other decision makes the attempt a
/// failure, and answers four questions, each of which can be changed alone:
///
/// | Question | Unless it is changed | To change it |
/// |---|---|---|
/// | Is the request sent again? | [`Retry`](Self::Retry): if that is safe. [`Fail`](Self::Fail): no. | [`even_if_carried_out`](Self::even_if_carried_out) |
/// | After how long? | The schedule's wait, or the response's `Retry-After` | [`after`](Self::after) |
/// | Did the server carry it out? | Perhaps | [`not_carried_out`](Self::not_carried_out) |
/// | Does it count against the breaker? | `Retry`: yes. `Fail`: no. | [`counted`](Self::counted) |
///
/// If no retry follows, the response comes back inside the [`Error`](crate::Error).
///
/// ```
/// # use persevere::schedule::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::{Decision, HttpPolicy, SendWith};
///
/// // This server answers 503 only before it has done anything, so even a POST can be sent again.
/// let policy = HttpPolicy::new(persevere::Policy::default().schedule(immediate()).retries(2))
///     .classify(|answer| match answer.status().as_u16() {
///         503 => Decision::Retry.not_carried_out(),
///         _ => answer.default_decision(),
///     });
///
/// let error = client.post(url).send_with(&policy).await.unwrap_err();
/// assert_eq!((error.attempts(), error.outcome_unknown()), (3, false));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Decision {
    pub(crate) is_accepted: bool,
    pub(crate) resend: Resend,
    pub(crate) wait: Option<Duration>,
    pub(crate) may_have_run: bool,
    pub(crate) counts: bool,
}

/// Whether a request may be sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Resend {
    Never,
    /// If it is idempotent, or was not carried out.
    IfSafe,
    Always,
}

#[expect(non_upper_case_globals, non_snake_case, reason = "a classifier uses them as variants")]
impl Decision {
    /// Hands the response to the caller, whatever its status. The methods do not change that.
    pub const Accept: Self = Self { is_accepted: true, ..Self::Fail };

    /// Sends the request again if that is safe: if it is idempotent, or was not carried out.
    pub const Retry: Self = Self { resend: Resend::IfSafe, counts: true, ..Self::Fail };

    /// `Retry.not_carried_out()`, which sends even a POST again.
    pub const Refused: Self = Self::Retry.not_carried_out();

    /// Ends the call, because no retry can help.
    pub const Fail: Self = Self {
        is_accepted: false,
        resend: Resend::Never,
        wait: None,
        may_have_run: true,
        counts: false,
    };

    /// `Retry.after(wait)`.
    pub const fn RetryAfter(wait: Duration) -> Self {
        Self::Retry.after(wait)
    }
}

impl Decision {
    /// Demands at least this wait, for a server that states one in a way of its own. A longer
    /// `Retry-After` still holds.
    pub const fn after(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    /// Vouches that the server did nothing. Any request is then safe to send again, and this attempt
    /// does not make the [outcome unknown](crate::Error::outcome_unknown).
    pub const fn not_carried_out(self) -> Self {
        Self { may_have_run: false, ..self }
    }

    /// Lets a retry repeat a request that is not idempotent and may have been carried out. The
    /// outcome stays unknown, and a timeout still ends the call.
    ///
    /// ```
    /// use persevere_reqwest::HttpPolicy;
    ///
    /// // A second copy of a message does little harm, but two at once would.
    /// let policy = HttpPolicy::default().classify(|answer| answer.default_decision().even_if_carried_out());
    /// ```
    pub const fn even_if_carried_out(self) -> Self {
        match self.resend {
            Resend::Never => self,
            Resend::IfSafe | Resend::Always => Self { resend: Resend::Always, ..self },
        }
    }

    /// Says whether the attempt counts against the breaker. Pass `false` where the trouble is this
    /// caller's and not the host's, such as one account's quota.
    #[doc(alias("uncounted", "throttled"))]
    pub const fn counted(self, counts: bool) -> Self {
        Self { counts, ..self }
    }
}
