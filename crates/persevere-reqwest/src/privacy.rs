//! Whether every endpoint may see a request.
//!
//! No list of credentials' names is whole, so this lists what is public. Nothing is ever removed:
//! without a header or a parameter, a request could be answered for another user or record.

use std::sync::{Mutex, PoisonError};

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

/// What the user has said of the requests and their client.
pub(crate) struct Promises<'a> {
    pub(crate) public_names: &'a [String],
    pub(crate) no_client_credentials: bool,
}

/// The first thing in the caller's request, or among its client's defaults, that may be a secret
/// and would go out with `sent`. A hook may have made that of the `written` one.
pub(crate) fn first_private(
    written: &Request,
    sent: &Request,
    client: Option<&Client>,
    promises: Promises<'_>,
) -> Option<String> {
    let is_public = |name: &str, usual: &str| {
        let mut public = usual.split(' ').chain(promises.public_names.iter().map(String::as_str));
        public.any(|public| letters(public).eq(letters(name)))
    };
    // A request's own `Host` does not go to another origin.
    for (name, value) in written.headers().iter().filter(|(name, _)| *name != HOST) {
        if (value.is_sensitive() || !is_public(name.as_str(), HEADERS))
            && sent.headers().get_all(name).iter().any(|it| holds(it.as_bytes(), value.as_bytes()))
        {
            return Some(format!("the header `{name}`"));
        }
    }
    for (name, value) in written.url().query_pairs() {
        if !is_public(&name, PARAMETERS)
            && sent.url().query_pairs().any(|it| it.0 == name && it.1.contains(&*value))
        {
            // Without a value, the name itself may be the secret.
            let is_bare = value.trim_matches('=').is_empty();
            return Some(if is_bare {
                "the query".into()
            } else {
                format!("the parameter `{name}`")
            });
        }
    }
    let text = client.map(|client| format!("{client:?}")).unwrap_or_default();
    let defaults = text.split_once(default_headers::LABEL);
    let Some(defaults) = defaults.and_then(|(_, list)| default_headers::parse(list)) else {
        let unknown = "the client's list of headers, which cannot be read,";
        return (!promises.no_client_credentials).then(|| unknown.into());
    };
    // The client adds only the headers that a request lacks.
    let mut added =
        defaults.iter().filter(|it| HOST == it.name || !sent.headers().contains_key(it.name));
    let private = added.find(|it| it.is_sensitive || !is_public(it.name, HEADERS))?;
    Some(format!("the client's header `{}`", private.name))
}

/// A hook that adds to a value, such as a list of cookies, has not replaced it.
fn holds(text: &[u8], part: &[u8]) -> bool {
    part.is_empty() || text.windows(part.len()).any(|window| window == part)
}

/// Why a request that has the `private` thing does not go to an endpoint.
pub(crate) fn reason(private: &str) -> String {
    format!(
        "{private} may be secret, so replace it in `before_attempt`, or add `assume_public` or \
         `assume_shared_credentials`"
    )
}

/// Tells the log of each thing that keeps requests from failing over, before an outage shows it.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    /// A gateway's callers may choose the names.
    const MOST: usize = 16;

    pub(crate) fn add(&self, private: &str, has_hook: bool) {
        let mut told = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() == Self::MOST || told.iter().any(|it| it == private) {
            return;
        }
        told.push(private.to_owned());
        drop(told);
        let unless = if has_hook { ", unless its hook replaces this for the others" } else { "" };
        tracing::warn!(reason = reason(private), "a request stays at its own endpoint{unless}");
    }
}

/// The same for `pageSize`, `page_size` and `Page-Size`.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}
