//! What must hold for every run.

use std::{
    fmt::{self, Debug, Display},
    time::Duration,
};

use super::Run;
use crate::testing::counted;

type Test<'a, T, E, R> = Box<dyn Fn(&Run<T, E, R>) -> bool + Send + 'a>;

pub(super) enum Property<'a, T, E, R> {
    NeverLongerThan(Duration),
    NeverSilentFor(Duration),
    AtMostAttempts(u32),
    NeverRetries(E, fn(&E, &E) -> bool),
    Always(String, Test<'a, T, E, R>),
}

impl<T, E, R> Property<'_, T, E, R> {
    /// How `run` breaks it. What an unfinished run has broken stays broken, however it would go on.
    pub(super) fn broken_by(&self, run: &Run<T, E, R>) -> Option<String> {
        match self {
            Self::NeverLongerThan(limit) => (run.elapsed > *limit).then(|| match run.output {
                Ok(_) => format!("it took {:?}", run.elapsed),
                Err(_) => format!("it was still running after {:?}", run.elapsed),
            }),
            Self::NeverSilentFor(limit) => (run.longest_silence > *limit)
                .then(|| format!("its consumer waited for {:?}", run.longest_silence)),
            Self::AtMostAttempts(most) => (run.attempt_count > *most)
                .then(|| format!("it started {}", counted(run.attempt_count, "attempt"))),
            Self::NeverRetries(error, equal) => (0..run.attempts.len()).find_map(|failed| {
                run.error_of(failed).filter(|given| equal(given, error))?;
                let starts_after =
                    |next: &usize| Some(run.attempts[*next].start) >= run.attempts[failed].end;
                let next = (failed + 1..run.attempts.len()).find(starts_after)?;
                Some(format!("attempt {} started after attempt {} gave it", next + 1, failed + 1))
            }),
            Self::Always(_, test) => {
                (run.output.is_ok() && !test(run)).then(|| "its test gave `false`".to_owned())
            }
        }
    }
}

impl<T, E: Debug, R> Display for Property<'_, T, E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverLongerThan(limit) => write!(f, "never longer than {limit:?}"),
            Self::NeverSilentFor(limit) => write!(f, "never silent for longer than {limit:?}"),
            Self::AtMostAttempts(most) => write!(f, "at most {}", counted(*most, "attempt")),
            Self::NeverRetries(error, _) => write!(f, "never retries {error:?}"),
            Self::Always(name, _) => f.write_str(name),
        }
    }
}
