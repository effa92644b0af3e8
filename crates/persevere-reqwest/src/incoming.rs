//! A response whose body can be read ahead and still be handed on whole.

use std::{
    error::Error,
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, Version, response::Parts};
use http_body::{Body as HttpBody, Frame, SizeHint};
use reqwest::{Body, Response, ResponseBuilderExt, Url};

use crate::{
    answer::{Answer, Circumstances},
    time_limit::TimeLimit,
};

const CUT_SHORT: &str = "the body was cut short, to free its stream while the call waited to retry";

pub(crate) struct Incoming {
    url: Url,
    head: Parts,
    body: ReadAhead,
    /// By the protocol there is no body, whatever length the headers declare.
    is_bodiless: bool,
}

struct ReadAhead {
    start: BytesMut,
    rest: Rest,
}

/// What follows the bytes that have been read.
pub(crate) enum Rest {
    Unread(Body),
    /// The end, with any trailers.
    End(Option<HeaderMap>),
    Broken(Arc<reqwest::Error>),
    /// It was dropped unread, to free its stream.
    CutShort,
}

impl Incoming {
    pub(crate) fn new(response: Response, answers_head: bool) -> Self {
        let url = response.url().clone();
        let (head, body) = http::Response::from(response).into_parts();
        let is_bodiless = answers_head || matches!(head.status.as_u16(), 100..=199 | 204 | 304);
        let body = ReadAhead { start: BytesMut::new(), rest: Rest::Unread(body) };
        Self { url, head, body, is_bodiless }
    }

    /// Whether an unread body holds a stream and a flow window that other requests need.
    pub(crate) fn shares_its_connection(&self) -> bool {
        self.head.version >= Version::HTTP_2
    }

    /// Drops what has not been read of the body.
    pub(crate) fn cut_short(&mut self) {
        if let Rest::Unread(body) = &self.body.rest {
            let is_over = self.is_bodiless || body.is_end_stream();
            self.body.rest = if is_over { Rest::End(None) } else { Rest::CutShort };
        }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.head.status
    }

    pub(crate) fn rest(&self) -> &Rest {
        &self.body.rest
    }

    /// Whether the bytes so far, or the length that the server declared, pass `limit`.
    pub(crate) fn is_longer_than(&self, limit: u32) -> bool {
        let read = self.body.start.len() as u64;
        (if self.is_bodiless { read } else { self.body.size_hint().lower() }) > u64::from(limit)
    }

    /// The classifier's view, with at most `peek` bytes of the body.
    pub(crate) fn answer(&self, peek: Option<u32>, circumstances: Circumstances) -> Answer<'_> {
        let read = &self.body.start[..];
        let body = read.get(..peek.unwrap_or(0) as usize).unwrap_or(read);
        let body_is_whole =
            peek.is_some() && body.len() == read.len() && matches!(self.rest(), Rest::End(_));
        Answer {
            status: self.status(),
            headers: &self.head.headers,
            body,
            body_is_whole,
            circumstances,
        }
    }

    /// Reads until the body is over or more than `limit` bytes are in memory.
    pub(crate) async fn read_ahead(&mut self, limit: u32) {
        poll_fn(|cx| self.poll_read_ahead(cx, limit)).await;
    }

    pub(crate) fn poll_read_ahead(&mut self, cx: &mut Context<'_>, limit: u32) -> Poll<()> {
        let ReadAhead { start, rest } = &mut self.body;
        while let Rest::Unread(body) = rest
            && start.len() <= limit as usize
        {
            match ready!(Pin::new(body).poll_frame(cx)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => start.extend_from_slice(&data),
                Some(Ok(Err(last))) => *rest = Rest::End(last.into_trailers().ok()),
                Some(Err(error)) => *rest = Rest::Broken(Arc::new(error)),
                None => *rest = Rest::End(None),
            }
        }
        Poll::Ready(())
    }

    /// The `limit` holds for what is not yet in memory.
    pub(crate) fn into_response(self, limit: Option<TimeLimit>) -> Response {
        let Self { url, head, body: ReadAhead { start, rest }, .. } = self;
        let rest = match (rest, limit) {
            (Rest::Unread(body), Some(limit)) => Rest::Unread(limit.apply(body)),
            (rest, _) => rest,
        };
        let body = match rest {
            Rest::Unread(body) if start.is_empty() => body,
            rest => Body::wrap(ReadAhead { start, rest }),
        };
        assemble(url, head, body)
    }
}

/// `response` with another body, and all else as it is.
pub(crate) fn map_body(response: Response, map: impl FnOnce(Body) -> Body) -> Response {
    let url = response.url().clone();
    let (head, body) = http::Response::from(response).into_parts();
    assemble(url, head, map(body))
}

pub(crate) fn with_url(response: Response, url: Url) -> Response {
    let (head, body) = http::Response::from(response).into_parts();
    assemble(url, head, body)
}

fn assemble(url: Url, mut head: Parts, body: Body) -> Response {
    // reqwest takes the URL from an extension that only its builder method can make.
    let mut with_url = http::Response::builder().url(url);
    head.extensions.extend(with_url.extensions_mut().map(mem::take).unwrap_or_default());
    http::Response::from_parts(head, body).into()
}

impl HttpBody for ReadAhead {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { start, rest } = self.get_mut();
        if !start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(start).freeze()))));
        }
        match rest {
            Rest::Unread(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Rest::End(trailers) => Poll::Ready(trailers.take().map(Frame::trailers).map(Ok)),
            Rest::Broken(error) => {
                let error = Arc::clone(error);
                *rest = Rest::End(None);
                Poll::Ready(Some(Err(error.into())))
            }
            Rest::CutShort => {
                *rest = Rest::End(None);
                Poll::Ready(Some(Err(CUT_SHORT.into())))
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Unread(body) => body.size_hint(),
            Rest::End(_) => SizeHint::with_exact(0),
            Rest::Broken(_) | Rest::CutShort => SizeHint::new(),
        };
        let read = self.start.len() as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(read));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(read));
        }
        hint
    }
}
