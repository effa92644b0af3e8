//! The column `message`, which also keeps the time of a late first deferral.
//!
//! Format 2 has no column for that time. This is the one that a claim leaves alone, and on which no
//! release bases a decision.

use std::borrow::Cow;

use crate::lifecycle::{Phase, State};
use crate::time::Time;

const NOTE: &str = " [deferred since ";

pub(super) fn stored(job: &State) -> Option<Cow<'_, str>> {
    let message = job.message.as_deref()?;
    // A reason that ends like a note must not be read as one, so it gets one that postpones nothing.
    let blank = || split(message).map(|_| Time::from_millis(0));
    Some(match job.deferred_since.or_else(blank).filter(|_| is_deferring(job)) {
        Some(since) => format!("{message}{NOTE}{}]", since.millis()).into(),
        None => message.into(),
    })
}

/// Takes the note out of the message of a job that has just been read.
pub(super) fn take_note(mut job: State) -> State {
    if let Some((reason, since)) = job.message.as_deref().and_then(split)
        && is_deferring(&job)
    {
        (job.message, job.deferred_since) = (Some(reason.to_owned()), Some(since));
    }
    job
}

fn is_deferring(job: &State) -> bool {
    job.deferrals > 0 && matches!(job.phase, Phase::Deferred { .. } | Phase::Running(_))
}

fn split(message: &str) -> Option<(&str, Time)> {
    let (reason, since) = message.strip_suffix(']')?.rsplit_once(NOTE)?;
    Some((reason, Time::from_millis(since.parse().ok()?)))
}
