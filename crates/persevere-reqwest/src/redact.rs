//! Keeps all of a URL but its origin out of text. A path can hold a token, as a query can.

use std::{error::Error, fmt, iter};

use reqwest::{Method, Request, Url};

/// `error` and each of its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// Where a request went. It displays as the method and the origin.
pub(crate) struct Target {
    method: Method,
    pub(crate) url: Url,
}

impl Target {
    pub(crate) fn of(request: &Request) -> Self {
        Self { method: request.method().clone(), url: request.url().clone() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.url.origin() {
            origin if origin.is_tuple() => {
                write!(f, "{} {}", self.method, origin.ascii_serialization())
            }
            // Such as `user:password@host/`, which parses as a scheme and a path.
            _ => write!(f, "{}", self.method),
        }
    }
}

/// `error` with its causes on one line, each said once.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<_> = causes(error).map(without_secrets).collect();
    parts.dedup();
    parts.join(": ")
}

/// Whether `error` can be shown as it is. reqwest lets us remove its own URL, but not one inside a
/// cause: a redirect that it refused, or the download that a request's body was piped from.
pub(crate) fn has_no_secrets(error: &(dyn Error + 'static)) -> bool {
    causes(error).all(|cause| {
        let debug = format!("{cause:?}");
        // `Url`'s `Debug` shows the parts one by one.
        without_secrets(cause) == cause.to_string()
            && text(&debug) == debug
            && !debug.contains("cannot_be_a_base")
    })
}

fn without_secrets(error: &(dyn Error + 'static)) -> String {
    let shown = error.to_string();
    // A mistyped URL, such as `user:password@host/`, cannot be found by its look.
    match error.downcast_ref().and_then(reqwest::Error::url).filter(|url| !url.has_authority()) {
        Some(url) => text(&shown.replace(url.as_str(), "")),
        None => text(&shown),
    }
}

/// `text` with each URL in it cut down to its origin.
fn text(text: &str) -> String {
    text.split_inclusive(char::is_whitespace).map(word).collect()
}

fn word(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let url = rest.trim_end_matches(|c: char| c.is_whitespace() || matches!(c, ')' | '"' | ','));
    let punctuation = &rest[url.len()..];
    let authority = url.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    let host = &authority[authority.rfind('@').map_or(0, |at| at + 1)..];
    // What is no host and port may be the start of a password that has a slash in it.
    let host = if Url::parse(&format!("http://{host}")).is_ok() { host } else { "" };
    format!("{scheme}://{host}{punctuation}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_origin_of_a_url_stays() {
        for (given, shown) in [
            ("is it down? ask me@example.org", "is it down? ask me@example.org"),
            ("http://host/@name/x", "http://host"),
            ("for url (http://u:p@host:1/a?k=(v)&r=http://b#f) x", "for url (http://host:1) x"),
            ("\"http://[::1]?k=a@b\", https://u@é/#t\n", "\"http://[::1]\", https://é\n"),
            ("bad URL http://user:pass/word@host/", "bad URL http://"),
        ] {
            assert_eq!(super::text(given), shown);
        }
    }
}
