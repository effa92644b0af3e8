//! Keeps what was meant for one provider from going to another, and out of a response's URL.

use http::{HeaderName, HeaderValue};
use reqwest::{Client, Request, Response, Url};

use crate::failure::BoxError;
use crate::incoming::with_url;

/// How the names of credentials end, in lower case and with letters only.
const ENDINGS: [&str; 13] = [
    "authorization",
    "cookie",
    "apikey",
    "accesskey",
    "subscriptionkey",
    "apitoken",
    "accesstoken",
    "authtoken",
    "privatetoken",
    "securitytoken",
    "secret",
    "secretkey",
    "password",
];

/// A query parameter of such a name is as often a credential as the name of a record or a page.
const DOUBTFUL: [&str; 2] = ["key", "token"];

/// The default headers to withhold where the client cannot be seen.
const USUAL: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// Stands for a credential's value in a response's URL.
const HIDDEN: &str = "hidden-by-persevere";

/// A request has lost its credentials on the way to another endpoint.
pub(crate) struct Removed {
    /// The doubtful parameters that it had.
    doubtful: Vec<&'static str>,
}

pub(crate) fn remove(request: &mut Request) -> Removed {
    let headers = request.headers_mut();
    let secret =
        headers.iter().filter(|(name, value)| value.is_sensitive() || is_secret(name.as_str()));
    for name in Vec::from_iter(secret.map(|(name, _)| name.clone())) {
        headers.remove(name);
    }
    let doubtful = DOUBTFUL.into_iter().filter(|name| has_parameter(request.url(), name)).collect();
    edit_pairs(request.url_mut(), |pair| (!may_be_secret(pair)).then(|| pair.to_owned()));
    Removed { doubtful }
}

impl Removed {
    /// Call it once the hook has given `request` the endpoint's own credentials.
    pub(crate) fn finish(
        self,
        request: &mut Request,
        client: Option<&Client>,
    ) -> Result<(), BoxError> {
        // Without its record's name, a request may ask for all records, or delete them.
        if let Some(name) = self.doubtful.iter().find(|name| !has_parameter(request.url(), name)) {
            return Err(format!(
                "the query's `{name}` may be a credential, so it does not go to another endpoint: \
                 set it in `before_attempt`, or add `assume_shared_credentials()`"
            )
            .into());
        }
        let usual = || USUAL.map(HeaderName::from_static).into();
        for name in client.and_then(secret_defaults).unwrap_or_else(usual) {
            // The client would put its default in the place of a header that is missing.
            request.headers_mut().entry(name).or_insert(HeaderValue::from_static(""));
        }
        Ok(())
    }
}

/// reqwest shows a client's default headers only in `Debug`, as `{"a": "text", "b": Sensitive}`.
fn secret_defaults(client: &Client) -> Option<Vec<HeaderName>> {
    // A quote within a value is escaped.
    let text = format!("{client:?}").replace("\\\"", "");
    let parts = Vec::from_iter(text.split_once("default_headers: {")?.1.split('"'));
    let secret = parts.windows(2).filter_map(|pair| {
        let (name, value) = (pair[0], pair[1].strip_prefix(": ")?);
        // What every request has in common names no record.
        let is_key = DOUBTFUL.iter().any(|ending| name.ends_with(ending));
        (value.starts_with("Sensitive") || is_key || is_secret(name)).then(|| name.parse().ok())?
    });
    Some(secret.collect())
}

/// Hides the credentials that were `sent` in the URL that reqwest shows in a response's errors.
/// Parameters that a redirect has given stay, since the caller has no other way to them.
///
/// The names stay too. Without its `key` or `token`, the URL would ask for another record or page.
#[inline]
pub(crate) fn conceal(response: Response, sent: &Url) -> Response {
    let query = sent.query().unwrap_or_default();
    if !has_userinfo(response.url()) && !query.split('&').any(may_be_secret) {
        return response;
    }
    let mut url = response.url().clone();
    // That fails only for a URL which can have neither.
    let _ = url.set_username("").and(url.set_password(None));
    let own = Vec::from_iter(query.split('&').filter(|pair| may_be_secret(pair)));
    edit_pairs(&mut url, |pair| match pair.split_once('=') {
        Some((name, value)) if !value.is_empty() && own.contains(&pair) => {
            Some(format!("{name}={HIDDEN}"))
        }
        _ => Some(pair.to_owned()),
    });
    with_url(response, url)
}

/// Refuses a URL that was taken from a response, and still lacks a value that [`conceal`] hid.
pub(crate) fn check_restored(url: &Url) -> Result<(), BoxError> {
    let mut pairs = url.query().unwrap_or_default().split('&');
    let Some(name) = pairs.find_map(|pair| pair.strip_suffix(HIDDEN)?.strip_suffix('=')) else {
        return Ok(());
    };
    Err(format!("a response's URL hides the value of `{name}`: set it again").into())
}

pub(crate) fn has_userinfo(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// It works on the pairs' bytes, which decoding and encoding them would change.
fn edit_pairs(url: &mut Url, edit: impl Fn(&str) -> Option<String>) {
    let Some(query) = url.query() else { return };
    let kept = Vec::from_iter(query.split('&').filter_map(edit));
    let query = (!kept.is_empty()).then(|| kept.join("&"));
    url.set_query(query.as_deref());
}

fn has_parameter(url: &Url, name: &str) -> bool {
    let pairs = url.query().unwrap_or_default().split('&');
    pairs.filter_map(|pair| pair.split_once('=')).any(|(own, _)| own.eq_ignore_ascii_case(name))
}

fn may_be_secret(pair: &str) -> bool {
    pair.split_once('=').is_some_and(|(name, _)| {
        is_secret(name) || DOUBTFUL.iter().any(|it| name.eq_ignore_ascii_case(it))
    })
}

fn is_secret(name: &str) -> bool {
    let backwards = name.bytes().rev().filter(u8::is_ascii_alphabetic);
    let backwards = backwards.map(|letter| letter.to_ascii_lowercase());
    ENDINGS.iter().any(|ending| backwards.clone().take(ending.len()).eq(ending.bytes().rev()))
}
