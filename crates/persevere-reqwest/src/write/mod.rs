//! Sends a request that may change something, and gathers proof of what became of it.

mod body_watch;
mod witness;

use std::sync::Arc;

use http::Method;
use reqwest::{Request, Response, Url};
use witness::{Progress, Witness};

use crate::{
    failure::Failure,
    redirect::{AnsweredBy, Redirects},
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
    client_kept_body: bool,
}

impl Write {
    pub(crate) fn new(transport: &impl Transport, assume_no_redirects: bool) -> Self {
        let redirects = transport.client().map_or(Redirects::Unknown, Redirects::of);
        Self {
            witness: Arc::default(),
            is_never_redirected: assume_no_redirects || matches!(redirects, Redirects::Off),
            redirects,
            goes_straight_to_client: transport.client().is_some(),
            client_kept_body: false,
        }
    }

    pub(crate) async fn send(
        &mut self,
        transport: &impl Transport,
        request: Request,
        is_idempotent: bool,
    ) -> Result<Response, Failure> {
        // A middleware may sign or copy the bytes, and an unknown redirect policy may send them on.
        let needs_bytes = match request.body().map_or(Some(&[][..]), |body| body.as_bytes()) {
            Some([]) => is_idempotent,
            bytes => bytes.is_some(),
        };
        if !needs_bytes || !matches!(self.redirects, Redirects::Unknown) {
            return self.witness.watch(self.send_sealed(transport, request)).await;
        }
        if request.method() != Method::POST {
            return transport.send(request).await;
        }
        let (result, is_kept) = body_watch::keeps_body(request, |it| transport.send(it)).await;
        self.client_kept_body = is_kept;
        result
    }

    async fn send_sealed(
        &self,
        transport: &impl Transport,
        mut request: Request,
    ) -> Result<Response, Failure> {
        let Redirects::Limited(follower) = &self.redirects else {
            self.witness.seal(&mut request, false);
            return transport.send(request).await;
        };
        for _ in 0..=follower.limit {
            let copy = request.try_clone();
            self.witness.seal(&mut request, copy.is_some());
            let response = transport.send(request).await?;
            match copy.and_then(|copy| follower.next(copy, &response)) {
                Some(next) => request = next,
                None => return Ok(response),
            }
            self.witness.note_redirect();
        }
        Err(Failure::TooManyRedirects)
    }

    /// Whether the request is gone without having reached any connection.
    pub(crate) fn never_left(&self) -> bool {
        self.goes_straight_to_client && self.witness.progress() == Progress::Abandoned
    }

    fn rules_out_redirect(&self) -> bool {
        !self.witness.saw_redirect()
            && (self.is_never_redirected
                || self.client_kept_body
                || self.witness.rules_out_redirect())
    }

    /// Settles what the URLs leave open.
    pub(crate) fn answered_by(&self, by_url: AnsweredBy) -> AnsweredBy {
        match by_url {
            AnsweredBy::SameUrl if self.witness.saw_redirect() => AnsweredBy::SameHost,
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
