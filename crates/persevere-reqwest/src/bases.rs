//! Moves a request from one endpoint's base URL to another's.

use std::sync::Arc;

use http::header::HOST;
use persevere::Endpoints;
use reqwest::{Request, Url};

use crate::{credentials, failure::BoxError, privacy::Warnings};

pub(crate) struct Bases {
    /// In the order of the endpoints.
    urls: Box<[Url]>,
    pub(crate) warnings: Warnings,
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
            warnings: Warnings::default(),
            #[cfg(feature = "middleware")]
            attach: {
                let endpoints = endpoints.clone();
                Box::new(move |policy| policy.failover(&endpoints))
            },
        })
    }

    /// The base that `url` was written for, and its path below that.
    fn split<'a>(&self, url: &'a Url) -> Option<(&Url, &'a str)> {
        let rests = self.urls.iter().filter_map(|base| Some((base, path_below(base, url)?)));
        rests.min_by_key(|(_, rest)| rest.len())
    }

    /// The indices of the endpoints that `url` was not written for, if it is under any.
    pub(crate) fn others(&self, url: &Url) -> Vec<usize> {
        let Some((own, _)) = self.split(url) else { return Vec::new() };
        (0..self.urls.len()).filter(|&index| !is_same(own, &self.urls[index])).collect()
    }

    /// Makes `request` ask the `index`th endpoint for the same resource.
    pub(crate) fn rebase(&self, request: &mut Request, index: usize) -> Result<(), BoxError> {
        let (url, to) = (request.url(), &self.urls[index]);
        let (from, rest) =
            self.split(url).ok_or("the request's URL is under none of the endpoints' URLs")?;
        if is_same(from, to) {
            return Ok(());
        }
        let mut moved = to.clone();
        moved.set_path(&[prefix(to), rest].concat());
        moved.set_query(url.query());
        *request.url_mut() = moved;
        if from.origin() != to.origin() {
            request.headers_mut().remove(HOST);
        }
        Ok(())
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

fn is_same(base: &Url, other: &Url) -> bool {
    base.origin() == other.origin() && prefix(base) == prefix(other)
}

fn prefix(base: &Url) -> &str {
    base.path().trim_end_matches('/')
}

fn path_below<'a>(base: &Url, url: &'a Url) -> Option<&'a str> {
    let rest = url.path().strip_prefix(prefix(base))?;
    (base.origin() == url.origin() && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
}
