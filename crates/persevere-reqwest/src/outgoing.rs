//! A request that is kept for all the attempts of a call.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use reqwest::{Body, Client, Request, Response};

pub(crate) struct Outgoing {
    client: Client,
    /// Without its body if that is one-shot, so that it can always be cloned.
    request: Request,
    one_shot: Option<OneShot>,
}

impl Outgoing {
    pub(crate) fn new(client: Client, mut request: Request) -> Self {
        let one_shot = request.body_mut().take_if(|body| body.as_bytes().is_none());
        Self { client, request, one_shot: one_shot.map(OneShot::new) }
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    pub(crate) async fn send(&self) -> reqwest::Result<Response> {
        let mut request = self.request.try_clone().expect("a one-shot body is kept apart");
        if let Some(body) = &self.one_shot {
            *request.body_mut() = Some(Body::wrap(body.clone()));
        }
        self.client.execute(request).await
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        let key = self.request.headers().get("idempotency-key");
        self.request.method().is_idempotent()
            || key.is_some_and(|key| !key.as_bytes().trim_ascii().is_empty())
    }

    /// Whether the whole body can be sent again. A one-shot body can only if it never reached a
    /// connection, because that connection may still read it.
    pub(crate) fn can_resend(&self, failed_to_connect: bool) -> bool {
        self.one_shot.as_ref().is_none_or(|body| failed_to_connect && !body.lock().polled)
    }

    /// reqwest shows its redirect policy only in `Debug`. Should that text change, this says no,
    /// which costs a retry and never repeats a request.
    pub(crate) fn client_ignores_redirects(&self) -> bool {
        let description = format!("{:?}", self.client);
        description
            .split_once("default_headers:")
            .is_some_and(|(settings, _)| settings.contains(r#"redirect_policy: "Policy(None)""#))
    }
}

/// A streaming body that outlives an attempt which fails to connect.
#[derive(Clone)]
struct OneShot(Arc<Mutex<TrackedBody>>);

struct TrackedBody {
    body: Body,
    polled: bool,
}

impl OneShot {
    fn new(body: Body) -> Self {
        Self(Arc::new(Mutex::new(TrackedBody { body, polled: false })))
    }

    fn lock(&self) -> MutexGuard<'_, TrackedBody> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HttpBody for OneShot {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let mut tracked = self.lock();
        tracked.polled = true;
        Pin::new(&mut tracked.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.lock().body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.lock().body.size_hint()
    }
}
