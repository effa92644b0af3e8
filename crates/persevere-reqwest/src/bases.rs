//! Moves a request from one endpoint's base URL to another's.

use std::sync::Arc;

use http::header::HOST;
use persevere::Endpoints;
use reqwest::{Request, Url};

use crate::{credentials, failure::BoxError};

pub(crate) struct Bases {
    /// In the order of the endpoints.
    urls: Box<[Url]>,
    /// Gives the same endpoints to a policy that replaces the first.
    #[cfg(feature = "middleware")]
    pub(crate) attach: Box<dyn Fn(persevere::Policy) -> persevere::Policy + Send + Sync>,
}

impl Bases {
    #[track_caller]
    pub(crate) fn of<T: AsRef<str> + Send + Sync + 'static>(endpoints: &Endpoints<T>) -> Arc<Self> {
        let mut urls = Vec::new();
        for endpoint in endpoints.iter() {
            match parse(endpoint.value().as_ref()) {
                Ok(url) => urls.push(url),
                Err(problem) => panic!("the URL of endpoint '{}' {problem}", endpoint.name()),
            }
        }
        Arc::new(Self {
            urls: urls.into(),
            #[cfg(feature = "middleware")]
            attach: {
                let endpoints = endpoints.clone();
                Box::new(move |policy| policy.failover(&endpoints))
            },
        })
    }

    /// Makes `request` ask the `index`th endpoint for the same resource. False if it did already.
    pub(crate) fn rebase(&self, request: &mut Request, index: usize) -> Result<bool, BoxError> {
        let (url, to) = (request.url(), &self.urls[index]);
        let rests = self.urls.iter().filter_map(|base| Some((base, path_below(base, url)?)));
        let nearest = rests.min_by_key(|(_, rest)| rest.len());
        let (from, rest) =
            nearest.ok_or("the request's URL is under none of the endpoints' URLs")?;
        let is_same_origin = from.origin() == to.origin();
        if is_same_origin && prefix(from) == prefix(to) {
            return Ok(false);
        }
        let mut moved = to.clone();
        moved.set_path(&[prefix(to), rest].concat());
        moved.set_query(url.query());
        *request.url_mut() = moved;
        if !is_same_origin {
            request.headers_mut().remove(HOST);
        }
        Ok(true)
    }
}

/// The problem never quotes the text, which may hold a secret.
fn parse(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("is not a valid URL that begins with http:// or https://")?;
    if credentials::has_userinfo(&url) || url.query().is_some() {
        // A request written for this endpoint would take them along to the others.
        return Err("has credentials or a query: add those in `before_attempt`");
    }
    Ok(url)
}

fn prefix(base: &Url) -> &str {
    base.path().trim_end_matches('/')
}

fn path_below<'a>(base: &Url, url: &'a Url) -> Option<&'a str> {
    let rest = url.path().strip_prefix(prefix(base))?;
    (base.origin() == url.origin() && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
}
