//! Reads tonic's errors: the code that gRPC specifies for each, and what it proves.

use std::{error::Error, io, iter};

use h2::Reason;
use tonic::{Code, ConnectError, Status, TimeoutExpired};

use crate::cause::{Cause, Finding, restate};
use crate::headers;
use crate::status::chain_error;

/// What a call sends and receives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// One message each way.
    Unary,
    /// A stream of requests, and one response.
    ClientStream,
    /// A stream of responses, and perhaps one of requests.
    Resumed,
}

/// Gives a failed attempt's status the code that gRPC specifies, and a [`Finding`] if it is not
/// the server's answer.
pub(crate) fn normalize(mut status: Status, shape: Shape) -> Status {
    headers::tidy_failure(status.metadata_mut().as_mut());
    // A method of the user's may make a call of its own, which knows more than its last error does.
    if chain_error(&status).is_some() {
        return status;
    }
    if let Some(inner) = Finding::of(&status) {
        return conclude(inner.cause, inner.unseen_attempts > 0).attach(status.code(), status);
    }
    if let Some((code, message)) = misreported(&status) {
        return restate(code, message, &mut status);
    }
    let Some(cause) = transport_failure(&status) else { return status };
    let cause = match (cause, shape) {
        (Cause::LostAfterHeaders, Shape::Resumed) => Cause::Lost,
        _ => cause,
    };
    let code = match (cause, shape) {
        (Cause::Aborted, _) | (Cause::Reset, Shape::Unary | Shape::ClientStream) => status.code(),
        _ => Code::Unavailable,
    };
    conclude(cause, proves_unseen(&status, cause, shape)).attach(code, status)
}

fn conclude(cause: Cause, is_unseen: bool) -> Finding {
    if is_unseen { cause.ruled_out() } else { cause.unproven() }
}

fn proves_unseen(status: &Status, cause: Cause, shape: Shape) -> bool {
    let is_go_away = find::<h2::Error>(status).is_some_and(h2::Error::is_go_away);
    match cause {
        Cause::Unreachable if !is_go_away => true,
        // hyper gives these errors also when the headers have left, though never the body. A unary
        // handler waits for its message, but one that takes a stream starts at the headers.
        Cause::Unreachable | Cause::GoAway | Cause::Closed => shape == Shape::Unary,
        _ => false,
    }
}

/// tonic leaves nothing but its text of an expired timeout, or of a response that is not gRPC.
fn misreported(status: &Status) -> Option<(Code, String)> {
    match status.code() {
        Code::Cancelled if status.message() == TimeoutExpired(()).to_string() => {
            Some((Code::DeadlineExceeded, status.message().to_owned()))
        }
        Code::Internal if !headers::is_grpc(status.metadata().as_ref()) => {
            let (_, http) = status.message().split_once("receiving response with status: ")?;
            let http = Some(http).filter(|it| !it.starts_with("200"))?;
            Some((code_of_http(http.get(..3)?), format!("the response is not gRPC: HTTP {http}")))
        }
        _ => None,
    }
}

/// gRPC's mapping for a response with no `grpc-status`, such as a proxy's error page.
fn code_of_http(status: &str) -> Code {
    match status {
        "400" => Code::Internal,
        "401" => Code::Unauthenticated,
        "403" => Code::PermissionDenied,
        "404" => Code::Unimplemented,
        "429" | "502" | "503" | "504" => Code::Unavailable,
        _ => Code::Unknown,
    }
}

fn transport_failure(status: &Status) -> Option<Cause> {
    let Some(source) = status.source() else { return cut_response(status) };
    let cause = connection_failure(status)?;
    // A channel wraps hyper's errors, and a response's body does not.
    let is_in_body = source.is::<hyper::Error>();
    Some(match cause {
        Cause::Reset | Cause::Aborted => cause,
        _ if is_in_body => Cause::LostAfterHeaders,
        _ => cause,
    })
}

/// A response that ends in half a message or with no trailers, as when a proxy loses its upstream.
fn cut_response(status: &Status) -> Option<Cause> {
    let is_cut = match status.code() {
        Code::Internal => status.message().starts_with("Unexpected EOF decoding stream"),
        Code::Unknown => status.message().starts_with("protocol error: missing grpc-status"),
        _ => false,
    };
    // A proxy's page of a few bytes reads as half a message, and is no sign of a handler.
    let is_page = headers::is_page(status.metadata().as_ref());
    is_cut.then_some(if is_page { Cause::Lost } else { Cause::LostAfterHeaders })
}

fn connection_failure(status: &Status) -> Option<Cause> {
    if find::<ConnectError>(status).is_some() {
        return Some(Cause::Unreachable);
    }
    if let Some(error) = find::<h2::Error>(status) {
        // RFC 9113, section 8.7. h2 gives a server's GOAWAY to no stream that may be processed and
        // has sent its body.
        return Some(match (error.is_remote(), error.reason()) {
            (true, Some(Reason::NO_ERROR)) if error.is_go_away() => Cause::GoAway,
            (true, _) if error.is_go_away() => Cause::Unreachable,
            (true, Some(Reason::REFUSED_STREAM)) => Cause::Unreachable,
            _ if !error.is_reset() => Cause::Lost,
            _ if error.is_remote() || error.is_library() => Cause::Reset,
            _ => Cause::Aborted,
        });
    }
    let error = find::<hyper::Error>(status)?;
    if error.is_canceled() {
        return Some(Cause::Closed);
    }
    (error.is_timeout() || error.is_closed() || find::<io::Error>(status).is_some())
        .then_some(Cause::Lost)
}

/// Stops at another status, which is about another call or about only one attempt of several.
fn find<T: Error + 'static>(status: &Status) -> Option<&T> {
    iter::successors(status.source(), |error| (*error).source())
        .take_while(|error| !error.is::<Status>())
        .find_map(|error| error.downcast_ref())
}
