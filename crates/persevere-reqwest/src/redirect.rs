//! The signs that the client has followed a redirect within an attempt.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use reqwest::{Body, Request, Url};

/// Where a response came from, as far as its URL shows.
#[derive(Clone, Copy)]
pub(crate) enum AnsweredBy {
    SameUrl,
    SameHost,
    /// One with a breaker of its own.
    OtherHost,
}

impl AnsweredBy {
    pub(crate) fn of(request: &Url, response: &Url) -> Self {
        // A fragment is never sent, so the response's URL has none.
        let asked = request.as_str();
        let asked = request.fragment().map_or(asked, |it| &asked[..asked.len() - it.len() - 1]);
        // A middleware that makes a response itself leaves reqwest's stand-in for the URL.
        if asked == response.as_str()
            || request == response
            || response.host_str() == Some("no.url.provided.local")
        {
            Self::SameUrl
        } else if (request.host(), request.port()) == (response.host(), response.port()) {
            Self::SameHost
        } else {
            Self::OtherHost
        }
    }
}

/// Tells whether the client still has a request's body.
///
/// An error names the first URL even if it is about a redirect's target. But the client keeps the
/// body in case of a 307, and drops it when a redirect turns the request into a GET. If it dropped
/// the body at any other time, that would cost a retry and never repeat a request.
pub(crate) struct BodyWatch(Weak<()>);

struct Watched {
    body: Body,
    _alive: Arc<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes().unwrap_or_default()
    }
}

impl BodyWatch {
    /// `None` for a streaming body, of which the client keeps no copy.
    pub(crate) fn attach(request: &mut Request) -> Option<Self> {
        if request.body().is_some_and(|body| body.as_bytes().is_none()) {
            return None;
        }
        let alive = Arc::new(());
        let watch = Self(Arc::downgrade(&alive));
        let body = request.body_mut().take().unwrap_or_default();
        *request.body_mut() = Some(Bytes::from_owner(Watched { body, _alive: alive }).into());
        Some(watch)
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.0.strong_count() > 0
    }
}
