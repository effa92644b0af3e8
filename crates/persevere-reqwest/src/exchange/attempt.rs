//! One attempt: it sends, receives, and keeps its assessment up to date.

use std::{
    borrow::Cow,
    sync::{Mutex, MutexGuard, PoisonError},
};

use http::Method;
use reqwest::{Request, Response, Url};

use super::{
    history::History,
    settings::{Reading, Settings},
};
use crate::{
    answer::{Answer, Circumstances},
    assessment::Assessment,
    credentials,
    decision::Decision,
    drain::Drain,
    failure::Failure,
    incoming::{Incoming, Rest},
    outgoing::Outgoing,
    redirect::AnsweredBy,
    send_error::SendError,
    transport::Transport,
    write::Write,
};

/// What the attempts of one call share.
pub(super) struct Exchange<'a> {
    pub(super) outgoing: Outgoing,
    pub(super) settings: Settings<'a>,
    history: Mutex<History>,
}

/// What an attempt remembers of its request.
struct Sent<'a> {
    url: Cow<'a, Url>,
    is_head: bool,
    may_write: bool,
    is_idempotent: bool,
    key_may_be_in_use: bool,
}

/// What an attempt has made of a response's head.
struct Head {
    from: AnsweredBy,
    circumstances: Circumstances,
    classified: Classified,
}

enum Classified {
    As(Decision),
    /// The classifier is first to see this much of the body.
    AfterPeek(u32),
    /// As `Ok`, it would pass for a write that has been carried out.
    NotFollowed,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(request: Request, settings: Settings<'a>) -> Self {
        Self { outgoing: Outgoing::new(request), settings, history: Mutex::default() }
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn attempt(&self, transport: &impl Transport) -> Result<Response, Failure> {
        let (request, sent) = self.begin_attempt();
        if let Err(error) = credentials::check_restored(&sent.url) {
            self.history().assess(Assessment::NOT_STARTED);
            return Err(Failure::Foreign { origin: "the request", error: Box::new(error) });
        }
        let mut guard = WriteGuard { exchange: self, write: None };
        let result = if sent.may_write {
            let write = Write::new(transport, self.settings.policy);
            self.history().witness = write.witness();
            // Boxed, so that a read is no larger for it.
            Box::pin(guard.write.insert(write).send(transport, request, sent.is_idempotent)).await
        } else {
            transport.send(request).await
        };
        let write = guard.write.as_ref();
        let response = result.map_err(|failure| self.receive_failure(failure, &sent, write))?;
        let head = self.receive_head(&response, &sent, write);
        let response = credentials::conceal(response, &sent.url);
        if matches!(head.classified, Classified::As(decision) if decision.is_accepted)
            && !matches!(self.settings.reading, Reading::IntoMemory(_))
        {
            return Ok(response);
        }
        // Most responses are accepted by their head alone, so the rest is out of line.
        Box::pin(self.receive_body(Incoming::new(response, sent.is_head), head)).await
    }

    fn begin_attempt(&self) -> (Request, Sent<'_>) {
        let mut history = self.history();
        let (url, request) = match history.prepared.take() {
            Some(request) => (Cow::Owned(request.url().clone()), *request),
            None => (Cow::Borrowed(self.outgoing.request().url()), self.outgoing.copy()),
        };
        let idempotent = self.settings.idempotent;
        history.may_write |= !request.method().is_safe() || idempotent == Some(false);
        // A key means nothing to a server that has not seen it.
        let has_key = !history.fails_over && self.outgoing.keeps_its_key(&request);
        history.must_not_repeat |=
            !idempotent.unwrap_or_else(|| request.method().is_idempotent() || has_key);
        let sent = Sent {
            url,
            is_head: request.method() == Method::HEAD,
            may_write: history.may_write,
            is_idempotent: !history.must_not_repeat,
            key_may_be_in_use: history.deliveries().may_have_run()
                && self.outgoing.keeps_its_key(&request),
        };
        history.begin(Assessment::UNANSWERED);
        if let Some(response) = &mut history.last_response {
            response.hurry();
        }
        (request, sent)
    }

    fn receive_failure(&self, failure: Failure, sent: &Sent<'_>, write: Option<&Write>) -> Failure {
        let (kind, url) = match &failure {
            Failure::Send(error) => (SendError::of(error), error.url()),
            Failure::Foreign { .. } | Failure::TooManyRedirects => (SendError::Caller, None),
            _ => (SendError::Other, None),
        };
        // Another URL is a redirect's target, or a middleware's own request.
        let is_disproved = url == Some(&*sent.url)
            && write.is_some_and(|write| write.is_disproved_by(kind, &sent.url));
        let mut history = self.history();
        let assessment = Assessment::of_error(kind, !is_disproved, history.fails_over);
        history.assess(assessment);
        match failure {
            Failure::Send(error) => Failure::Send(error.without_url()),
            other => other,
        }
    }

    fn receive_head(&self, response: &Response, sent: &Sent<'_>, write: Option<&Write>) -> Head {
        let by_url = AnsweredBy::of(&sent.url, response.url());
        let from = write.map_or(by_url, |write| write.answered_by(by_url));
        {
            let mut history = self.history();
            history.last_response = None;
            history.assess(Assessment::UNANSWERED.answered_by(from));
        }
        let circumstances = Circumstances {
            key_may_be_in_use: sent.key_may_be_in_use,
            is_from_first_server: from == AnsweredBy::FirstServer,
        };
        let policy = self.settings.policy;
        let classified = match policy.peek_limit(response.status()) {
            _ if write.is_some_and(Write::stopped_at_redirect) => Classified::NotFollowed,
            Some(limit) => Classified::AfterPeek(limit),
            None => Classified::As(policy.decide(&Answer::of_head(response, circumstances))),
        };
        Head { from, circumstances, classified }
    }

    async fn receive_body(&self, response: Incoming, head: Head) -> Result<Response, Failure> {
        let status = response.status();
        let mut guard = ResponseGuard { exchange: self, response: None };
        let incoming = guard.response.insert(response);
        let decision = match head.classified {
            Classified::As(decision) => decision,
            Classified::NotFollowed => {
                self.history().assess(Assessment::of_response(Decision::Fail));
                return Err(Failure::NotFollowed { status });
            }
            Classified::AfterPeek(limit) => {
                incoming.read_ahead(limit).await;
                self.settings.policy.decide(&incoming.answer(Some(limit), head.circumstances))
            }
        };
        let assessment = Assessment::of_response(decision).answered_by(head.from);
        self.history().assess(assessment);
        if !decision.is_accepted {
            let requested = incoming.answer(None, head.circumstances).retry_after();
            return Err(Failure::Status { status, wait: decision.wait.max(requested) });
        }

        if let Reading::IntoMemory(limit) = self.settings.reading {
            // A declared length that is too long is refused without reading.
            if !incoming.is_longer_than(limit) {
                incoming.read_ahead(limit).await;
            }
            if incoming.is_longer_than(limit) {
                self.history().assess(assessment.with_body_too_long());
                return Err(Failure::TooLong { status, limit });
            }
            if let Rest::Broken(error) = incoming.rest() {
                return Err(Failure::Body { status, error: error.clone() });
            }
        }
        Ok(guard.response.take().expect("it was put there above").into_response(None))
    }
}

/// Records that a write never left, even if a deadline drops the attempt while it connects.
struct WriteGuard<'a> {
    exchange: &'a Exchange<'a>,
    write: Option<Write>,
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        let Some(write) = &self.write else { return };
        let mut history = self.exchange.history();
        history.witness = None;
        if write.never_left() {
            let latest = history.latest();
            history.assess(Assessment { may_have_run: false, ..latest });
        }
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
