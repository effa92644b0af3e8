//! Takes what was meant for one provider out of a request that goes to another.

use reqwest::Request;

/// How the names of credentials end, in lower case and with letters only. A bare `key` or `token`
/// is left out, since it may as well name a record or a page.
const ENDINGS: [&str; 10] = [
    "authorization",
    "cookie",
    "apikey",
    "subscriptionkey",
    "apitoken",
    "accesstoken",
    "authtoken",
    "securitytoken",
    "secret",
    "password",
];

pub(crate) fn remove(request: &mut Request) {
    let headers = request.headers_mut();
    let secret =
        headers.iter().filter(|(name, value)| value.is_sensitive() || is_secret(name.as_str()));
    for name in Vec::from_iter(secret.map(|(name, _)| name.clone())) {
        headers.remove(name);
    }

    // The other pairs keep their bytes, which decoding and encoding them would change.
    let Some(query) = request.url().query() else { return };
    let is_kept = |pair: &&str| !pair.split_once('=').is_some_and(|(name, _)| is_secret(name));
    let kept = Vec::from_iter(query.split('&').filter(is_kept));
    let query = (!kept.is_empty()).then(|| kept.join("&"));
    request.url_mut().set_query(query.as_deref());
}

fn is_secret(name: &str) -> bool {
    let letters = name.replace(|it: char| !it.is_ascii_alphabetic(), "").to_ascii_lowercase();
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
}
