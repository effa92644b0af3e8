//! A response whose body cannot be waited for without end.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use reqwest::Body;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::failure::BoxError;

#[derive(Clone, Copy)]
pub(crate) enum TimeLimit {
    /// When the call's total ends.
    Total(Instant),
    /// How long the reader may wait for each piece.
    Silence(Duration),
}

/// `None` beyond a year, which is as good as never. Such a timer can hide nearer ones in tokio.
pub(crate) fn from_now(span: Duration) -> Option<Instant> {
    (span.as_secs() < 365 * 24 * 60 * 60).then(|| Instant::now() + span)
}

impl TimeLimit {
    pub(crate) fn apply(self, body: Body) -> Body {
        let due = match self {
            Self::Total(due) => Some(due),
            Self::Silence(limit) => from_now(limit),
        };
        let Some(due) = due else { return body };
        // Made here, where there is a runtime. It is armed only if the body has to wait.
        let timer = Box::pin(sleep_until(due));
        Body::wrap(Limited { body, limit: self, timer, is_waiting: false })
    }

    pub(crate) fn error(self) -> io::Error {
        let text = match self {
            Self::Total(_) => "the call's total ran out before the end of the body".to_owned(),
            Self::Silence(limit) => format!("the server was silent for {limit:?}"),
        };
        io::Error::new(io::ErrorKind::TimedOut, text)
    }
}

struct Limited {
    body: Body,
    limit: TimeLimit,
    timer: Pin<Box<Sleep>>,
    /// Silence counts from when the reader finds nothing, so that a slow reader is never blamed.
    is_waiting: bool,
}

impl Limited {
    fn time_out(&mut self) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        // This frees the connection, even if the caller keeps the response.
        self.body = Body::default();
        Poll::Ready(Some(Err(self.limit.error().into())))
    }
}

impl HttpBody for Limited {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        // A body that always has more would never get as far as the timer.
        if matches!(this.limit, TimeLimit::Total(due) if due <= Instant::now())
            && !this.body.is_end_stream()
        {
            return this.time_out();
        }
        if let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) {
            this.is_waiting = false;
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        if let TimeLimit::Silence(limit) = this.limit
            && !std::mem::replace(&mut this.is_waiting, true)
        {
            this.timer.as_mut().reset(Instant::now() + limit);
        }
        std::task::ready!(this.timer.as_mut().poll(cx));
        this.time_out()
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
