//! Sends a request that may change something, and gathers proof of what became of it.

mod body_watch;
mod witness;

use std::sync::Arc;

use http::Method;
use reqwest::{Request, Response, Url};
use witness::Progress;
pub(crate) use witness::Witness;

use crate::{
    failure::Failure,
    policy::HttpPolicy,
    redirect::{self, AnsweredBy, Follower, Redirects},
    send_error::SendError,
    transport::Transport,
};

/// One attempt at a write.
pub(crate) struct Write {
    witness: Arc<Witness>,
    redirects: Redirects,
    /// By the client's setting or the caller's promise.
    is_never_redirected: bool,
    /// No middleware can have put another body in the place of ours.
    goes_straight_to_client: bool,
    /// By the caller's promise, reqwest sends nothing again by itself.
    is_never_resent: bool,
    client_kept_body: bool,
    followed_redirect: bool,
    stopped_at_redirect: bool,
}

impl Write {
    pub(crate) fn new(transport: &impl Transport, policy: &HttpPolicy) -> Self {
        let redirects = transport.client().map_or(Redirects::Hidden, Redirects::of);
        Self {
            witness: Arc::default(),
            is_never_redirected: policy.assume_no_redirects || matches!(redirects, Redirects::Off),
            redirects,
            goes_straight_to_client: transport.client().is_some(),
            is_never_resent: policy.assume_no_client_retries,
            client_kept_body: false,
            followed_redirect: false,
            stopped_at_redirect: false,
        }
    }

    pub(crate) async fn send(
        &mut self,
        transport: &impl Transport,
        request: Request,
        is_idempotent: bool,
    ) -> Result<Response, Failure> {
        let bytes = request.body().map_or(Some(&[][..]), |body| body.as_bytes());
        // A middleware may sign or copy the bytes, and a policy that we cannot ask may send them on.
        // But reqwest can send bytes again by itself, so they stay only where that does no harm.
        let keeps_bytes = matches!(self.redirects, Redirects::Custom | Redirects::Hidden)
            && bytes.is_some_and(|it| is_idempotent || (self.is_never_resent && !it.is_empty()));
        if !keeps_bytes {
            let witness = Arc::clone(&self.witness);
            return witness.watch(self.send_sealed(transport, request)).await;
        }
        if request.method() != Method::POST {
            return transport.send(request).await;
        }
        let (result, is_kept) = body_watch::keeps_body(request, |it| transport.send(it)).await;
        self.client_kept_body = is_kept;
        result
    }

    async fn send_sealed(
        &mut self,
        transport: &impl Transport,
        mut request: Request,
    ) -> Result<Response, Failure> {
        let follower = match &self.redirects {
            Redirects::Limited(follower) => follower,
            Redirects::Custom | Redirects::Hidden
                if !self.is_never_redirected && !self.is_never_resent =>
            {
                Follower::USUAL
            }
            _ => {
                self.witness.seal(&mut request, false);
                return transport.send(request).await;
            }
        };
        for _ in 0..=follower.limit {
            let copy = request.try_clone();
            self.witness.seal(&mut request, copy.is_some());
            let response = transport.send(request).await?;
            // Once the client has turned the write into a GET, no redirect is meant for the write.
            let copy = copy.filter(|_| !self.witness.saw_redirect());
            let Some(copy) = copy else { return Ok(response) };
            let Some(target) = redirect::target(&copy, &response) else { return Ok(response) };
            self.stopped_at_redirect = match self.redirects {
                Redirects::Limited(_) => false,
                // That origin has been given the body and the credentials already.
                Redirects::Hidden => target.origin() != copy.url().origin(),
                Redirects::Custom | Redirects::Off => true,
            };
            if self.stopped_at_redirect {
                return Ok(response);
            }
            request = follower.follow(copy, target);
            self.followed_redirect = true;
        }
        Err(Failure::TooManyRedirects)
    }

    /// Whether the response is a redirect that the client's policy could not be asked about.
    pub(crate) fn stopped_at_redirect(&self) -> bool {
        self.stopped_at_redirect
    }

    /// `None` if a middleware could send the request without its knowing.
    pub(crate) fn witness(&self) -> Option<Arc<Witness>> {
        self.goes_straight_to_client.then(|| Arc::clone(&self.witness))
    }

    /// Whether the request is gone without having reached any connection.
    pub(crate) fn never_left(&self) -> bool {
        self.goes_straight_to_client && self.witness.progress() == Progress::Abandoned
    }

    fn saw_redirect(&self) -> bool {
        self.followed_redirect || self.witness.saw_redirect()
    }

    fn rules_out_redirect(&self) -> bool {
        !self.saw_redirect()
            && (self.is_never_redirected
                || self.client_kept_body
                || self.witness.rules_out_redirect())
    }

    /// Settles what the URLs leave open.
    pub(crate) fn answered_by(&self, by_url: AnsweredBy) -> AnsweredBy {
        match by_url {
            AnsweredBy::SameUrl if self.saw_redirect() => AnsweredBy::SameHost,
            AnsweredBy::SameUrl if self.rules_out_redirect() => AnsweredBy::FirstServer,
            other => other,
        }
    }

    /// Whether an error that names the request's `url` proves that the server did not act on it.
    pub(crate) fn is_disproved_by(&self, error: SendError, url: &Url) -> bool {
        let progress = self.witness.progress();
        match error {
            SendError::BadRequest if !matches!(url.scheme(), "http" | "https") => true,
            SendError::BadRequest | SendError::Connect | SendError::CannotConnect => {
                self.is_never_redirected && progress < Progress::Taken
            }
            SendError::Unprocessed => self.rules_out_redirect(),
            // hyper reads the body once it has left the stream to h2, which gives a GOAWAY only to
            // those above its last id. Before that, hyper reports any GOAWAY, whatever that id is.
            SendError::GoAway { .. } => progress == Progress::Read && self.rules_out_redirect(),
            SendError::Caller
            | SendError::RejectedCertificate
            | SendError::Closing
            | SendError::Other => false,
        }
    }
}
