//! What the client knows of a failed attempt, kept in the source of its status.

use std::{error::Error, fmt, mem, sync::Arc};

use tonic::{Code, Status};

/// What happened to an attempt that the server did not answer with a status of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// The request was not sent, for a reason on the caller's side.
    NotSent,
    /// A deadline that the caller set has passed, and no timer of the chain stands for it.
    CallersDeadline,
    /// There was no connection, or the server turned the stream away.
    Unreachable,
    /// The server was closing the connection in good order.
    GoAway,
    /// The connection closed before the request's body was written, in good order or not.
    Closed,
    /// The server reset the stream, as it does when a handler panics.
    Reset,
    /// The client reset the stream, as it does when a message is too large to send.
    Aborted,
    /// The connection or the stream broke.
    Lost,
    /// It broke after a unary response had begun, so the handler has run.
    LostAfterHeaders,
}

impl Cause {
    /// For an attempt that the server may have carried out.
    pub(crate) fn unproven(self) -> Finding {
        Finding { cause: self, may_have_run: true, unseen_attempts: 0 }
    }

    /// For an attempt that no handler can have seen.
    pub(crate) fn ruled_out(self) -> Finding {
        Finding { cause: self, may_have_run: false, unseen_attempts: 1 }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Finding {
    pub(crate) cause: Cause,
    /// Of this attempt alone.
    pub(crate) may_have_run: bool,
    /// How many attempts the call has made, if no handler can have seen any. Otherwise 0.
    pub(crate) unseen_attempts: u32,
}

impl Finding {
    /// A source is never sent, so no server can forge a finding.
    pub(crate) fn of(status: &Status) -> Option<Self> {
        status.source()?.downcast_ref::<Explained>().map(|it| it.finding)
    }

    pub(crate) fn attach(self, code: Code, mut original: Status) -> Status {
        let mut status = restate(code, original.message().to_owned(), &mut original);
        status.set_source(Arc::new(Explained { finding: self, original }));
        status
    }
}

/// A status that has the details of `original`, and takes its metadata.
pub(crate) fn restate(code: Code, message: String, original: &mut Status) -> Status {
    let (metadata, details) = (mem::take(original.metadata_mut()), original.details().to_vec());
    Status::with_details_and_metadata(code, message, details.into(), metadata)
}

struct Explained {
    finding: Finding,
    original: Status,
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.original.message())
    }
}

/// The `Display` of a `Status` prints this, so it leaves out the details.
impl fmt::Debug for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.finding.cause)?;
        self.source().map_or(Ok(()), |source| write!(f, ": {source:?}"))
    }
}

impl Error for Explained {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.original.source()
    }
}
