use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call on a store, a queue or a scheduler failed.
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<BoxError>,
    /// A newer worker may have saved it, so `?` defers the job.
    pub(crate) is_unreadable_progress: bool,
    /// The database refused, but may not do so on another connection.
    pub(crate) is_bad_connection: bool,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The database cannot be reached, has stopped taking connections, or is busy or full. The same
    /// call may work later.
    Unavailable,
    /// The database refused for a reason that waiting will not cure, such as a missing table.
    Database,
    /// A newer version of this crate has migrated the database. It was left untouched.
    NewerFormat,
    /// A name, an id, a location, a setting, a payload or the version of SQLite cannot be used.
    Invalid,
    /// The payload or the progress is past the queue's [limit](crate::Queue::max_payload).
    TooLarge,
    /// The queue has no job with this id.
    NotFound,
    /// Another worker has taken the job over, or it was cancelled, so the write changed nothing.
    LeaseLost,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
            is_unreadable_progress: false,
            is_bad_connection: false,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// The message names the cause as well as `source()`, because most logs print one line.
    pub(crate) fn caused_by(kind: ErrorKind, what: &str, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        let error = Self::new(kind, format!("{what}: {cause}"));
        Self { source: Some(cause), ..error }
    }

    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    pub(crate) fn of_unreadable_progress(self) -> Self {
        Self { is_unreadable_progress: true, ..self }
    }

    pub(crate) fn of_bad_connection(self) -> Self {
        Self { is_bad_connection: true, ..self }
    }

    pub(crate) fn is_unavailable(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    /// What went wrong, for a program to act on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("kind", &self.kind).field("message", &self.message).finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
