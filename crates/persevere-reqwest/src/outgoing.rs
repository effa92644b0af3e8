//! A request that is kept for all the attempts of a call.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use reqwest::{Body, Request};

use crate::failure::BoxError;

pub(crate) struct Outgoing {
    /// Without its body if that is one-shot, so that it can always be cloned.
    request: Request,
    one_shot: Option<OneShot>,
}

impl Outgoing {
    pub(crate) fn new(mut request: Request) -> Self {
        let one_shot = request.body_mut().take_if(|body| body.as_bytes().is_none());
        Self { request, one_shot: one_shot.map(OneShot::new) }
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    /// The request for one attempt.
    pub(crate) fn copy(&self) -> Request {
        let mut request = self.request.try_clone().expect("a one-shot body is kept apart");
        if let Some(body) = &self.one_shot {
            let loan = OneShot { shared: Arc::clone(&body.shared), loan: body.lock().loan };
            *request.body_mut() = Some(Body::wrap(loan));
        }
        request
    }

    /// A key that a hook sets may differ in each attempt, so only the caller's own counts.
    pub(crate) fn keeps_its_key(&self, sent: &Request) -> bool {
        let [own, sent] = [&self.request, sent].map(|it| it.headers().get("idempotency-key"));
        own == sent && own.is_some_and(|key| !key.as_bytes().trim_ascii().is_empty())
    }

    /// Whether the whole body is there to send again. An unread one-shot body is taken away from
    /// the last attempt, whose connection might otherwise still read it.
    pub(crate) fn reclaim_body(&self) -> bool {
        self.one_shot.as_ref().is_none_or(|body| {
            let mut tracked = body.lock();
            tracked.loan += u64::from(!tracked.polled);
            !tracked.polled
        })
    }
}

/// A streaming body that outlives an attempt which does not read it.
struct OneShot {
    shared: Arc<Mutex<TrackedBody>>,
    loan: u64,
}

struct TrackedBody {
    body: Body,
    polled: bool,
    /// The only loan that may read it.
    loan: u64,
}

impl OneShot {
    fn new(body: Body) -> Self {
        let tracked = TrackedBody { body, polled: false, loan: 0 };
        Self { shared: Arc::new(Mutex::new(tracked)), loan: 0 }
    }

    fn lock(&self) -> MutexGuard<'_, TrackedBody> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HttpBody for OneShot {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let mut tracked = self.lock();
        if tracked.loan != self.loan {
            return Poll::Ready(Some(Err("the body has gone to a later attempt".into())));
        }
        tracked.polled = true;
        Pin::new(&mut tracked.body).poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.lock().body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.lock().body.size_hint()
    }
}
