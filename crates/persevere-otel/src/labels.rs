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
