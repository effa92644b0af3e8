//! A GET's body that goes on from where it broke off.

mod place;
mod source;

use std::{
    fmt, io, mem,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use place::Place;
use reqwest::{Body, Response};
pub(crate) use source::{Resend, Source};

use crate::{error::Error, failure::BoxError, incoming::map_body, policy::BoxFuture};

pub(crate) fn resumable(response: Response, source: Option<Box<Source>>) -> Response {
    let Some(source) = source else { return response };
    let Some(place) = Place::at_start_of(&response) else { return response };
    map_body(response, |body| {
        Body::wrap(Download { state: State::Reading { body, resumed_at: None }, place, source })
    })
}

struct Download {
    state: State,
    place: Place,
    source: Box<Source>,
}

enum State {
    Reading {
        body: Body,
        resumed_at: Option<u64>,
    },
    /// The lock only makes the future `Sync`, as a body must be.
    Resuming(Mutex<BoxFuture<'static, Result<Response, Error>>>),
    Over,
}

impl Download {
    /// Decides what follows a response's body that has ended, or has broken off with `error`.
    fn part_ended(&mut self, error: Option<reqwest::Error>) -> Result<(), BoxError> {
        let part = mem::replace(&mut self.state, State::Over);
        match (self.place.remaining(), &error) {
            (Some(0), _) | (None, None) => return Ok(()),
            _ => {}
        }
        let offset = self.place.offset();
        if matches!(part, State::Reading { resumed_at, .. } if resumed_at == Some(offset)) {
            return Err(self.not_resumed("the server sent an empty range".into()));
        }
        let Some(rest) = self.source.rest(&self.place) else {
            return Err(error.map_or("the body ended early".into(), Into::into));
        };
        self.state = State::Resuming(Mutex::new(rest));
        Ok(())
    }

    fn rest_came(&mut self, result: Result<Response, Error>) -> Result<(), BoxError> {
        let response = result.map_err(|error| self.not_resumed(error.into()))?;
        self.place.continue_with(&response).map_err(|why| self.not_resumed(why.into()))?;
        self.state =
            State::Reading { body: response.into(), resumed_at: Some(self.place.offset()) };
        Ok(())
    }

    fn not_resumed(&mut self, cause: BoxError) -> BoxError {
        self.state = State::Over;
        // reqwest's `is_timeout` looks for this kind.
        let is_timeout = cause.downcast_ref().is_some_and(Error::is_timeout);
        let kind = if is_timeout { io::ErrorKind::TimedOut } else { io::ErrorKind::Other };
        io::Error::new(kind, NotResumed { offset: self.place.offset(), cause }).into()
    }

    fn deliver(&mut self, frame: Frame<Bytes>) -> Result<Frame<Bytes>, BoxError> {
        let length = frame.data_ref().map_or(0, |data| data.len() as u64);
        if self.place.remaining().is_some_and(|remaining| length > remaining) {
            return Err(self.not_resumed("the server sent more than the range".into()));
        }
        self.place.advance(length);
        Ok(frame)
    }
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        loop {
            match &mut this.state {
                State::Reading { body, .. } => match ready!(Pin::new(body).poll_frame(cx)) {
                    Some(Ok(frame)) => return Poll::Ready(Some(this.deliver(frame))),
                    end => this.part_ended(end.and_then(Result::err))?,
                },
                State::Resuming(call) => {
                    let call = call.get_mut().unwrap_or_else(PoisonError::into_inner);
                    let result = ready!(call.as_mut().poll(cx));
                    this.rest_came(result)?;
                }
                State::Over => return Poll::Ready(None),
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.place.remaining().map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

#[derive(Debug)]
struct NotResumed {
    offset: u64,
    cause: BoxError,
}

impl fmt::Display for NotResumed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the body broke off at byte {}, and could not be resumed", self.offset)
    }
}

impl std::error::Error for NotResumed {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.cause)
    }
}
