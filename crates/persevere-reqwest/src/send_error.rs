//! What an error of reqwest says about the request.

use std::{error::Error, io, iter};

use h2::Reason;

use crate::{answer::by_status, decision::Decision, redact::causes};

/// An error may be about a redirect's target, so none of these is proof by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendError {
    /// The client refuses the URL.
    BadRequest,
    /// A redirect that the client will not follow, a request body that failed, and the like.
    Caller,
    /// No connection, for a reason that will last: a certificate, a scheme, a proxy's 407.
    CannotConnect,
    /// In TLS 1.3 a server rejects the client's certificate after the client's handshake.
    RejectedCertificate,
    /// No connection, for now.
    Connect,
    /// The server refused the stream, or a new connection closed before anything was written.
    Unprocessed,
    /// The server is closing the connection. It may or may not have left the request out.
    GoAway {
        is_graceful: bool,
    },
    /// The connection closed while the request waited for a stream. Its headers may have left.
    Closing,
    Other,
}

impl SendError {
    pub(crate) fn of(error: &reqwest::Error) -> Self {
        // This comes first, because a streaming body can fail with any error of its own source.
        let is_callers = |error: &reqwest::Error| {
            // A middleware further in may have called `error_for_status`.
            let is_final = |status| by_status(status) != Decision::Retry;
            error.is_builder()
                || error.is_redirect()
                || error.is_body()
                || error.status().is_some_and(is_final)
        };
        if error.is_builder() {
            Self::BadRequest
        } else if causes(error).filter_map(|cause| cause.downcast_ref()).any(is_callers) {
            Self::Caller
        } else if error.is_connect() {
            if will_last(error) { Self::CannotConnect } else { Self::Connect }
        } else if let Some(error) = find::<h2::Error>(error).filter(|error| error.is_remote()) {
            // RFC 9113, section 8.7.
            match error.reason() {
                reason if error.is_go_away() => {
                    Self::GoAway { is_graceful: reason == Some(Reason::NO_ERROR) }
                }
                Some(Reason::REFUSED_STREAM) => Self::Unprocessed,
                _ => Self::Other,
            }
        } else if texts(error).any(|text| text.contains("alert") && is_about_certificate(&text)) {
            Self::RejectedCertificate
        } else if find::<hyper::Error>(error).is_some_and(hyper::Error::is_canceled) {
            // hyper-util says so when hyper has handed the whole request back.
            let is_handed_back = texts(error).any(|text| text == "client error (canceled)");
            if is_handed_back { Self::Unprocessed } else { Self::Closing }
        } else {
            Self::Other
        }
    }
}

/// Only rustls's failures have a type to go by. hyper-util keeps its own private, and those of
/// native-tls could be named only by linking it.
fn will_last(error: &reqwest::Error) -> bool {
    const LASTING: [&str; 2] =
        ["invalid url, scheme is not http", "tunnel error: proxy authorization required"];
    // A resolver's error can be of any kind and hold any host's name.
    if texts(error).any(|text| text == "dns error" || text.ends_with("alert: internalerror")) {
        return false;
    }
    let is_tls_refusal = |error: &io::Error| {
        // `source` skips the error that an `io::Error` wraps.
        iter::successors(Some(error), |error| error.get_ref()?.downcast_ref())
            .any(|error| error.kind() == io::ErrorKind::InvalidData)
    };
    find(error).is_some_and(is_tls_refusal)
        || texts(error).any(|text| LASTING.contains(&&*text) || is_about_certificate(&text))
}

fn is_about_certificate(text: &str) -> bool {
    ["certificate", "unknownca", "unknown ca"].iter().any(|word| text.contains(word))
}

fn find<T: Error + 'static>(error: &reqwest::Error) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// In lower case, and without the first error, whose text holds the URL.
fn texts(error: &reqwest::Error) -> impl Iterator<Item = String> {
    causes(error).skip(1).map(|cause| cause.to_string().to_lowercase())
}
