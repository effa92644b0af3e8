//! Keeps query strings and credentials out of text.

use std::{error::Error, iter};

use reqwest::Request;

/// `error` and each of its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The method, origin and path of `request`.
pub(crate) fn target(request: &Request) -> String {
    let (method, url) = (request.method(), request.url());
    match url.origin() {
        origin if origin.is_tuple() => {
            format!("{method} {}{}", origin.ascii_serialization(), url.path())
        }
        // Such as `user:password@host/`, which parses as a scheme and a path.
        _ => method.to_string(),
    }
}

/// `error` with its causes on one line, each said once.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<_> = causes(error).map(|cause| text(&cause.to_string())).collect();
    parts.dedup();
    parts.join(": ")
}

/// Whether `error` can be shown as it is. reqwest lets us remove its own URL, but not one inside a
/// cause: a redirect that it refused, or the download that a request's body was piped from.
pub(crate) fn has_no_secrets(error: &(dyn Error + 'static)) -> bool {
    causes(error)
        .flat_map(|cause| [cause.to_string(), format!("{cause:?}")])
        .all(|shown| text(&shown) == shown)
}

/// `text` without the credentials, query and fragment of each URL in it.
fn text(text: &str) -> String {
    text.split_inclusive(char::is_whitespace).map(word).collect()
}

fn word(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let url = rest.trim_end_matches(|c: char| c.is_whitespace() || matches!(c, ')' | '"' | ','));
    let punctuation = &rest[url.len()..];
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let authority = url.split('/').next().unwrap_or_default();
    let from_host = &url[authority.rfind('@').map_or(0, |at| at + 1)..];
    format!("{scheme}://{from_host}{punctuation}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_secret_parts_of_a_url_go() {
        for (given, shown) in [
            ("is it down? ask me@example.org", "is it down? ask me@example.org"),
            ("http://host/@name/x", "http://host/@name/x"),
            ("for url (http://u:p@host:1/a?k=(v)&r=http://b#f) x", "for url (http://host:1/a) x"),
            ("\"http://[::1]?k=a@b\", https://u@é/#t\n", "\"http://[::1]\", https://é/\n"),
        ] {
            assert_eq!(super::text(given), shown);
        }
    }
}
