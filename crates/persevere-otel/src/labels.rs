//! The fixed values of attributes. Dashboards are written against them, so they never change.

use persevere::observe::Outcome;

pub(crate) fn outcome(outcome: &Outcome<'_>) -> &'static str {
    match outcome {
        Outcome::Succeeded => "success",
        Outcome::Failed(failure) => failure.kind().label(),
        Outcome::Interrupted(kind) => kind.label(),
        Outcome::Dropped => "dropped",
        // A variant that a later release of persevere adds.
        _ => "other",
    }
}

/// The value of `error.type`. A dropped call has none: it gave no error, and dropping is the usual
/// way to stop reading a stream.
pub(crate) fn error_type(outcome: &Outcome<'_>) -> Option<&'static str> {
    match outcome {
        Outcome::Succeeded | Outcome::Dropped => None,
        Outcome::Failed(failure) => Some(failure.kind().label()),
        Outcome::Interrupted(kind) => Some(kind.label()),
        // OpenTelemetry's value for an error that has no name of its own.
        _ => Some("_OTHER"),
    }
}
