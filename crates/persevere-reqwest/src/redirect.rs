//! What a client does about redirects, and where a response came from.

use http::{HeaderName, HeaderValue, header};
use reqwest::{Client, Request, Response, Url};

use crate::default_headers;

/// That of reqwest's default policy.
const USUAL_LIMIT: usize = 10;

/// Where a response came from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AnsweredBy {
    /// It is proved that no redirect came first.
    FirstServer,
    /// Nothing shows a redirect, but one could have led back to the same URL.
    SameUrl,
    /// A redirect's target.
    SameHost,
    /// A redirect's target that has a breaker of its own.
    OtherHost,
}

impl AnsweredBy {
    /// As far as the URLs show.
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

/// A client's redirect policy.
pub(crate) enum Redirects {
    Off,
    Limited(Follower),
    /// Only the client can ask it.
    Custom,
    /// The client is behind middleware.
    Hidden,
}

impl Redirects {
    /// reqwest shows these settings only in `Debug`. Should that text change, they are `Custom`.
    pub(crate) fn of(client: &Client) -> Self {
        let text = format!("{client:?}");
        let Some((settings, default_headers)) = text.split_once(default_headers::LABEL) else {
            return Self::Custom;
        };
        let limit = match settings.split_once("redirect").map(|(_, policy)| policy) {
            None => Some(USUAL_LIMIT),
            Some(policy) if policy.starts_with(r#"_policy: "Policy(None)""#) => return Self::Off,
            Some(policy) => (policy.strip_prefix(r#"_policy: "Policy(Limit("#))
                .and_then(|rest| rest.split_once(')')?.0.parse().ok()),
        };
        limit.map_or(Self::Custom, |limit| {
            Self::Limited(Follower {
                limit,
                sends_referer: settings.contains("referer: true"),
                default_headers: default_headers.to_owned(),
            })
        })
    }
}

/// Follows the redirects that keep a request's body, as its client would if it had a copy of that.
pub(crate) struct Follower {
    pub(crate) limit: usize,
    sends_referer: bool,
    /// As `Debug` shows them.
    default_headers: String,
}

/// The URL to which `response` sends `request` on with its body, if it does.
pub(crate) fn target(request: &Request, response: &Response) -> Option<Url> {
    match response.status().as_u16() {
        307 | 308 => {}
        301 | 302 if request.method() != http::Method::POST => {}
        _ => return None,
    }
    let location = response.headers().get(header::LOCATION)?;
    request.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

impl Follower {
    /// With reqwest's defaults.
    pub(crate) const USUAL: &Self =
        &Self { limit: USUAL_LIMIT, sends_referer: true, default_headers: String::new() };

    pub(crate) fn follow(&self, mut request: Request, target: Url) -> Request {
        let previous = std::mem::replace(request.url_mut(), target);
        if request.url().origin() != previous.origin() {
            self.withhold_credentials(&mut request);
        }
        if let Some(referer) = referer(previous, request.url()).filter(|_| self.sends_referer) {
            request.headers_mut().insert(header::REFERER, referer);
        }
        request
    }

    fn withhold_credentials(&self, request: &mut Request) {
        let defaults = default_headers::parse(&self.default_headers);
        for name in
            ["authorization", "cookie", "cookie2", "proxy-authorization", "www-authenticate"]
        {
            if defaults.as_ref().is_none_or(|all| all.iter().any(|header| header.name == name)) {
                // The client would put its default in the place of a header that is missing.
                let blank = HeaderValue::from_static("");
                request.headers_mut().insert(HeaderName::from_static(name), blank);
            } else {
                request.headers_mut().remove(name);
            }
        }
    }
}

fn referer(mut previous: Url, target: &Url) -> Option<HeaderValue> {
    if (previous.scheme(), target.scheme()) == ("https", "http") {
        return None;
    }
    previous.set_username("").and(previous.set_password(None)).ok()?;
    previous.set_fragment(None);
    previous.as_str().parse().ok()
}
