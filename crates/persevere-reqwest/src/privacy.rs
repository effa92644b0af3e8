//! Whether every endpoint may see a request.
//!
//! No list of credentials' names is whole, so this lists what is public. Nothing is ever removed:
//! without a header or a parameter, a request could be answered for another user or record.

use http::header::HOST;
use reqwest::{Client, Request};

use crate::default_headers;

/// `HttpPolicy::assume_public` documents both lists.
const HEADERS: &str = "accept accept-charset accept-encoding accept-language cache-control \
    connection content-digest content-disposition content-encoding content-language content-length \
    content-md5 content-range content-type date expect idempotency-key if-match if-modified-since \
    if-none-match if-range if-unmodified-since last-event-id origin pragma prefer priority range te \
    traceparent tracestate transfer-encoding user-agent x-correlation-id x-request-id";

const PARAMETERS: &str = "api-version count end fields filter format from id ids lang limit locale \
    name offset order order-by page page-size per-page q query search since size sort sort-by start \
    status to type until v version";

/// The first thing in `request`, or among its client's defaults, that may be a secret.
pub(crate) fn first_private(request: &Request, client: &Client, more: &[String]) -> Option<String> {
    let is_public = |name: &str, usual: &str| {
        let mut public = usual.split(' ').chain(more.iter().map(String::as_str));
        public.any(|public| letters(public).eq(letters(name)))
    };
    // A request's own `Host` does not go to another origin.
    for (name, value) in request.headers().iter().filter(|(name, _)| *name != HOST) {
        if value.is_sensitive() || !is_public(name.as_str(), HEADERS) {
            return Some(format!("the header `{name}`"));
        }
    }
    for (name, value) in request.url().query_pairs() {
        if !is_public(&name, PARAMETERS) {
            // Without a value, the name itself may be the secret.
            let is_bare = value.trim_matches('=').is_empty();
            return Some(if is_bare {
                "the query".into()
            } else {
                format!("the parameter `{name}`")
            });
        }
    }
    let text = format!("{client:?}");
    let defaults = text.split_once(default_headers::LABEL);
    let Some(defaults) = defaults.and_then(|(_, list)| default_headers::parse(list)) else {
        return Some("the client's list of headers, which cannot be read,".into());
    };
    let private = defaults.iter().find(|it| it.is_sensitive || !is_public(it.name, HEADERS))?;
    Some(format!("the client's header `{}`", private.name))
}

/// The same for `pageSize`, `page_size` and `Page-Size`.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}
