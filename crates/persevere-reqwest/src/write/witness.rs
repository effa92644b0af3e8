//! Learns how far a request got, from what the client does with its body and its waker.
//!
//! reqwest's errors do not tell. The same GOAWAY comes for a request that the server left out and
//! for one whose headers it has accepted, and the same failure to connect comes for the first
//! server and for a redirect's target. But a connection must look at a body before it can write the
//! request's head, and a redirect takes a second answer.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Wake, Waker},
    thread::{self, ThreadId},
};

use bytes::Bytes;
use http::Version;
use http_body::{Body as HttpBody, Frame, SizeHint};
use reqwest::{Body, Request};
use tokio::task::{self, coop::unconstrained};

#[derive(Default)]
pub(crate) struct Witness(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    progress: Progress,
    /// Each answer to the request wakes the caller. So may other things, which only cost a proof.
    wakes: u32,
    was_redirected: bool,
    is_sealed: bool,
    /// The task that awaits the response. A connection has a task of its own.
    caller: Option<task::Id>,
    waker: Option<Waker>,
    polling_on: Option<ThreadId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    #[default]
    Waiting,
    /// The body is gone, and no connection has looked at it.
    Abandoned,
    /// A connection has looked at the body, so it may have written the head.
    Taken,
    /// A connection has asked for the body's bytes.
    Read,
}

impl Witness {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn advance(&self, progress: Progress) {
        let mut seen = self.seen();
        seen.progress = seen.progress.max(progress);
    }

    fn is_in_caller(&self) -> bool {
        self.seen().caller == task::try_id()
    }

    pub(super) fn progress(&self) -> Progress {
        self.seen().progress
    }

    /// Whether the request is still waiting for a connection. That is no proof: it may leave at once.
    pub(crate) fn is_unsent(&self) -> bool {
        let seen = self.seen();
        seen.is_sealed && seen.progress == Progress::Waiting
    }

    /// Whether the client has followed one by itself.
    pub(super) fn saw_redirect(&self) -> bool {
        self.seen().was_redirected
    }

    /// Whether the request reached a connection, and only one answer has come since.
    pub(super) fn rules_out_redirect(&self) -> bool {
        let seen = self.seen();
        seen.progress >= Progress::Taken && seen.wakes <= 1 && !seen.was_redirected
    }

    /// Turns the body into a stream that reports here. reqwest cannot copy a stream, so it cannot
    /// send the request again by itself, as it would after any graceful GOAWAY.
    ///
    /// It still follows any redirect with an empty body, unless `stops_at_redirect`.
    pub(super) fn seal(self: &Arc<Self>, request: &mut Request, stops_at_redirect: bool) {
        self.seen().is_sealed = true;
        if request.version() == Version::HTTP_3 {
            // That client writes the head without the look at the body.
            self.advance(Progress::Taken);
        }
        let body = request.body_mut().take().unwrap_or_default();
        *request.body_mut() = Some(Body::wrap(Sealed {
            hides_length: stops_at_redirect && body.is_end_stream(),
            // Servers expect no body with the other methods.
            must_be_read: !request.method().is_idempotent(),
            body,
            witness: Arc::clone(self),
        }));
    }

    /// Awaits the response to a sealed request.
    pub(super) async fn watch<T>(self: &Arc<Self>, sending: impl Future<Output = T>) -> T {
        // A task that has used up its cooperative budget wakes itself, as a redirect does.
        let mut sending = pin!(unconstrained(sending));
        let waker = Waker::from(Arc::clone(self));
        poll_fn(|cx| {
            {
                let mut seen = self.seen();
                (seen.caller, seen.polling_on) = (task::try_id(), Some(thread::current().id()));
                seen.waker = Some(cx.waker().clone());
            }
            let poll = sending.as_mut().poll(&mut Context::from_waker(&waker));
            self.seen().polling_on = None;
            poll
        })
        .await
    }
}

impl Wake for Witness {
    fn wake(self: Arc<Self>) {
        let mut seen = self.seen();
        if seen.progress >= Progress::Taken {
            // An answer comes from a connection's task, and not from a socket or a timer.
            seen.wakes = seen.wakes.saturating_add(task::try_id().is_some().into());
            // The client wakes itself to start on a redirect, even if the answer needed no wake.
            seen.was_redirected |= seen.polling_on.is_some_and(|it| it == thread::current().id());
        }
        let waker = seen.waker.take();
        drop(seen);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

struct Sealed {
    body: Body,
    witness: Arc<Witness>,
    /// From the code that follows redirects, which runs in the caller's task.
    hides_length: bool,
    /// A connection does not read a body that says it is over, and only that read is proof.
    must_be_read: bool,
}

impl HttpBody for Sealed {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        // In the caller's task, the reader is a middleware.
        if !self.witness.is_in_caller() {
            self.witness.advance(Progress::Read);
        }
        self.must_be_read = false;
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.witness.advance(Progress::Taken);
        !self.must_be_read && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if !self.witness.is_in_caller() {
            self.witness.advance(Progress::Taken);
        } else if self.hides_length {
            return SizeHint::new();
        }
        self.body.size_hint()
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        self.witness.advance(Progress::Abandoned);
    }
}
