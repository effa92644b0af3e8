//! Keeps a request's credentials out of its response's URL.

use reqwest::{Response, Url};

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

/// Stands for a credential's value in a response's URL.
const HIDDEN: &str = "hidden-by-persevere";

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
            format!("{name}={HIDDEN}")
        }
        _ => pair.to_owned(),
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
fn edit_pairs(url: &mut Url, edit: impl Fn(&str) -> String) {
    let query = url.query().map(|query| Vec::from_iter(query.split('&').map(edit)).join("&"));
    url.set_query(query.as_deref());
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
