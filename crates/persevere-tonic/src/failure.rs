//! What a failed attempt's status says, in the codes that gRPC specifies rather than tonic's.

use std::{error::Error, fmt, io, iter, mem, sync::Arc};

use h2::Reason;
use tonic::{Code, ConnectError, Status, TimeoutExpired};

use crate::status::{chain_error, ended};

/// What happened to an attempt that the server did not answer with a status of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// The request was not sent, for a reason on the caller's side.
    NotSent,
    /// A deadline that the caller set has passed, and no timer of the chain stands for it.
    CallersDeadline,
    /// There was no connection, or the server refused the stream.
    Unreachable,
    /// The connection was being closed in good order, and the server did not process the request.
    GoAway,
    /// The connection closed before the request was written, in good order or not.
    Closed,
    /// The server reset the stream, as it does when a handler panics.
    Reset,
    /// The client reset the stream, as it does when a message is too large to send.
    Aborted,
    /// The connection broke.
    Lost,
    /// The connection broke after a unary response had begun, so the handler has run.
    LostAfterHeaders,
}

/// The source of a status that has a [`Cause`].
#[derive(Debug)]
struct Explained {
    cause: Cause,
    original: Status,
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.original.message())
    }
}

impl Error for Explained {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.original.source()
    }
}

impl Cause {
    pub(crate) fn of(status: &Status) -> Option<Self> {
        match chain_error(status) {
            // A call can be an attempt of an outer chain.
            Some(error) if error.is_rejected() => Some(Self::NotSent),
            Some(error) => Self::of(error.failure()?),
            None => status.source()?.downcast_ref::<Explained>().map(|it| it.cause),
        }
    }

    pub(crate) fn explain(self, code: Code, mut original: Status) -> Status {
        let metadata = mem::take(original.metadata_mut());
        let mut status = Status::with_metadata(code, original.message(), metadata);
        status.set_source(Arc::new(Explained { cause: self, original }));
        status
    }
}

/// Whether the status leaves open that the server carried the call out.
pub(crate) fn may_have_run(status: &Status) -> bool {
    if let Some(ended) = ended(status) {
        return ended.outcome_unknown;
    }
    match (Cause::of(status), status.code()) {
        (Some(Cause::NotSent | Cause::Unreachable | Cause::GoAway | Cause::Closed), _) => false,
        (Some(_), _) => true,
        // It may be the response that is too large. These are the words of tonic and of gRPC's core.
        (None, Code::OutOfRange | Code::ResourceExhausted) => {
            ["too large", "size limit", "larger than"]
                .iter()
                .any(|it| status.message().contains(it))
        }
        // A proxy or the transport can give these after the handler has done its work.
        (None, code) => matches!(
            code,
            Code::Unavailable
                | Code::DeadlineExceeded
                | Code::Cancelled
                | Code::Unknown
                | Code::Internal
                | Code::DataLoss
        ),
    }
}

/// What a method answers with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answer {
    Unary,
    Stream,
}

/// Corrects the codes that tonic gives for an expired timeout and for a connection that has failed.
pub(crate) fn normalize(status: Status, answer: Answer) -> Status {
    // A tonic server's timer leaves nothing but this text.
    if status.code() == Code::Cancelled && status.message() == TimeoutExpired(()).to_string() {
        return Status::with_metadata(
            Code::DeadlineExceeded,
            status.message(),
            status.metadata().clone(),
        );
    }
    // A channel wraps hyper's errors, and a response's body does not.
    let is_in_body = status.source().is_some_and(|source| source.is::<hyper::Error>());
    match transport_failure(&status) {
        Some(cause @ (Cause::Reset | Cause::Aborted)) => cause.explain(status.code(), status),
        Some(_) if is_in_body && answer == Answer::Unary => {
            Cause::LostAfterHeaders.explain(Code::Unavailable, status)
        }
        Some(_) if is_in_body => Cause::Lost.explain(Code::Unavailable, status),
        Some(cause) => cause.explain(Code::Unavailable, status),
        None => status,
    }
}

fn transport_failure(status: &Status) -> Option<Cause> {
    if find::<ConnectError>(status).is_some() {
        return Some(Cause::Unreachable);
    }
    if let Some(error) = find::<h2::Error>(status) {
        // RFC 9113, section 8.7. h2 gives a server's GOAWAY only to the streams above its last id.
        return Some(match (error.is_go_away(), error.is_remote(), error.reason()) {
            (true, true, Some(Reason::NO_ERROR)) => Cause::GoAway,
            (true, ..) => Cause::Lost,
            (_, true, Some(Reason::REFUSED_STREAM)) => Cause::Unreachable,
            _ if error.is_io() => Cause::Lost,
            _ if error.is_remote() || error.is_library() => Cause::Reset,
            _ => Cause::Aborted,
        });
    }
    let error = find::<hyper::Error>(status)?;
    if error.is_canceled() {
        // At most the headers have left, and no handler runs without its message.
        return Some(Cause::Closed);
    }
    (error.is_timeout() || error.is_closed() || find::<io::Error>(status).is_some())
        .then_some(Cause::Lost)
}

fn find<T: Error + 'static>(status: &Status) -> Option<&T> {
    iter::successors(status.source(), |error| (*error).source()).find_map(|it| it.downcast_ref())
}
