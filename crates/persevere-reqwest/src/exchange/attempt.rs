//! One attempt: it sends, receives, and keeps its assessment up to date.

use std::{borrow::Cow, future::poll_fn, pin::pin};

use http::Method;
use reqwest::{Request, Response, Url};

use super::Exchange;
use crate::{
    Answer, Decision,
    assessment::Assessment,
    drain::Drain,
    failure::Failure,
    incoming::{Incoming, Rest},
    redirect::{AnsweredBy, BodyWatch},
    send_error::SendError,
    transport::Transport,
};

/// What an attempt remembers of its request.
struct Sent<'a> {
    url: Cow<'a, Url>,
    is_head: bool,
    key_may_be_in_use: bool,
}

#[derive(PartialEq)]
enum Classified {
    As(Decision),
    /// The classifier is first to see this much of the body.
    AfterPeek(u32),
}

impl Exchange<'_> {
    pub(super) async fn attempt(&self, transport: &impl Transport) -> Result<Response, Failure> {
        let (mut request, sent, may_write) = self.begin_attempt();
        let has_body = request.body().is_some_and(|body| body.as_bytes() != Some(b""));
        let watch = may_write.then(|| BodyWatch::attach(&mut request)).flatten();
        let mut kept_body = false;
        let result = {
            let mut sending = pin!(transport.send(request));
            poll_fn(|cx| {
                // Before the poll, since the one that ends the attempt drops the body anyway.
                kept_body = watch.as_ref().is_some_and(BodyWatch::is_kept);
                sending.as_mut().poll(cx)
            })
            .await
        };
        let never_redirected =
            || self.settings.policy.assume_no_redirects || transport.ignores_redirects();
        match result {
            Ok(response) => {
                let head = self.receive_head(&response, &sent);
                if head.1 == Classified::As(Decision::Accept) && self.settings.body_limit.is_none()
                {
                    return Ok(response);
                }
                // Most responses are accepted by their head alone, so the rest is out of line.
                Box::pin(self.receive_body(response, sent, head, never_redirected)).await
            }
            Err(Failure::Send(error)) => {
                let kind = SendError::of(&error, has_body);
                // Another URL is a redirect's target, or a middleware's own request.
                let is_first_request = error.url() == Some(&*sent.url)
                    && (error.is_builder()
                        || (kind.is_unprocessed() && kept_body)
                        || never_redirected());
                self.history().latest = Assessment::of_error(kind, is_first_request);
                Err(Failure::Send(error.without_url()))
            }
            Err(failure) => {
                self.history().latest = Assessment::of_error(SendError::Caller, false);
                Err(failure)
            }
        }
    }

    /// Gives the request, and whether it may change anything on the server.
    fn begin_attempt(&self) -> (Request, Sent<'_>, bool) {
        let mut history = self.history();
        let (url, request) = match history.prepared.take() {
            Some(request) => (Cow::Owned(request.url().clone()), *request),
            None => (Cow::Borrowed(self.outgoing.request().url()), self.outgoing.copy()),
        };
        let idempotent = self.settings.idempotent;
        history.may_write |= !request.method().is_safe() || idempotent == Some(false);
        history.must_not_repeat |=
            !idempotent.unwrap_or_else(|| self.outgoing.is_idempotent(&request));
        history.begin(Assessment::UNANSWERED);
        if let Some(response) = &mut history.last_response {
            response.hurry();
        }
        let sent = Sent {
            url,
            is_head: request.method() == Method::HEAD,
            key_may_be_in_use: history.applied_earlier && self.outgoing.keeps_its_key(&request),
        };
        (request, sent, history.may_write)
    }

    fn receive_head(&self, response: &Response, sent: &Sent<'_>) -> (AnsweredBy, Classified) {
        let from = AnsweredBy::of(&sent.url, response.url());
        {
            let mut history = self.history();
            history.last_response = None;
            history.latest = Assessment::UNANSWERED.answered_by(from);
        }
        let policy = self.settings.policy;
        let answer = Answer::of_head(response, sent.key_may_be_in_use);
        match policy.peek_limit(response.status()) {
            Some(limit) => (from, Classified::AfterPeek(limit)),
            None => (from, Classified::As(policy.decide(&answer))),
        }
    }

    async fn receive_body(
        &self,
        response: Response,
        sent: Sent<'_>,
        (from, classified): (AnsweredBy, Classified),
        never_redirected: impl FnOnce() -> bool,
    ) -> Result<Response, Failure> {
        let status = response.status();
        let mut guard = ResponseGuard { exchange: self, response: None };
        let incoming = guard.response.insert(Incoming::new(response, sent.is_head));
        let decision = match classified {
            Classified::As(decision) => decision,
            Classified::AfterPeek(limit) => {
                incoming.read_ahead(limit).await;
                self.settings.policy.decide(&incoming.answer(Some(limit), sent.key_may_be_in_use))
            }
        };
        let assessment = Assessment::of_response(status, decision, never_redirected);
        self.history().latest = assessment.answered_by(from);
        if decision != Decision::Accept {
            return Err(Failure::Status {
                status,
                wait: decision.wait().max(incoming.answer(None, false).retry_after()),
            });
        }

        if let Some(limit) = self.settings.body_limit {
            // A declared length that is too long is refused without reading.
            if !incoming.is_longer_than(limit) {
                incoming.read_ahead(limit).await;
            }
            if incoming.is_longer_than(limit) {
                self.history().latest = assessment.with_body_too_long();
                return Err(Failure::TooLong { status, limit });
            }
            if let Rest::Broken(error) = incoming.rest() {
                return Err(Failure::Body { status, error: error.clone() });
            }
        }
        Ok(guard.response.take().expect("it was put there above").into_response())
    }
}

/// Saves the response as `last_response` when an attempt fails or is dropped.
struct ResponseGuard<'a> {
    exchange: &'a Exchange<'a>,
    response: Option<Incoming>,
}

impl Drop for ResponseGuard<'_> {
    fn drop(&mut self) {
        self.exchange.history().last_response = self.response.take().map(Drain::new).map(Box::new);
    }
}
