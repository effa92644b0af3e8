//! How a run that breaks a property is shown.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use super::{Run, path::Path};
use crate::testing::{Fate, Timeline, script::Role, timeline::Ending};

/// A run that breaks a property. No run that was tried and breaks one has fewer attempts.
///
/// It displays as the property, a timeline, and Rust code that repeats the run: a
/// [`replay`](crate::testing::replay) of its jitter, if it had any, and each
/// [`Script`](crate::testing::Script). Values and errors are written there as `Debug` prints them.
#[derive(Debug, Clone)]
pub struct Counterexample {
    /// Of all scripts together.
    pub(super) attempts: usize,
    text: String,
}

impl Counterexample {
    pub(super) fn new<T, E, R>(
        (property, finding): (String, String),
        run: &Run<T, E, R>,
        roles: &[Role],
        path: &Path,
    ) -> Self {
        let mut text = format!("a run breaks \"{property}\": {finding}\n\n");
        let mut code = Vec::new();
        if !run.trace.draws.is_empty() {
            let shares = Vec::from_iter(run.trace.draws.iter().map(|draw| draw.share()));
            code.push(format!("let _jitter = persevere::testing::replay({shares:?});"));
        }
        if !run.timeline.is_empty() {
            text += &format!("{}\n\n", run.timeline);
        }
        for (script, role) in roles.iter().enumerate() {
            if role.behaviours.is_empty() {
                continue;
            }
            let starts = run.trace.starts().filter(|(call, _)| call.script == script);
            let starts = Vec::from_iter(starts.map(|(call, time)| (call.number, time)));
            let played = Played { role, behaviours: path.behaviours(script), starts };
            if if script == 0 { run.timeline.is_empty() } else { !played.starts.is_empty() } {
                text += &format!("{}\n\n", played.timeline());
            }
            code.push(played.code());
        }
        Self { attempts: run.trace.starts().count(), text: text + &code.join("\n") }
    }
}

impl Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// One script's part in the run.
struct Played<'a> {
    role: &'a Role,
    behaviours: Vec<usize>,
    /// Which call each attempt was, and when in the run it started.
    starts: Vec<(usize, Duration)>,
}

impl Played<'_> {
    fn timeline(&self) -> Timeline {
        let origin = self.starts.first().map_or(Duration::ZERO, |&(_, time)| time);
        let attempts = self.role.attempts().into_iter().zip(&self.starts);
        let attempts = attempts.map(|(attempt, &(call, start))| {
            let ending = match attempt.fate {
                Fate::Failed => {
                    let error = &self.role.behaviours[self.behaviours[call]].error;
                    Ending::failed(error.as_deref().unwrap_or_default())
                }
                Fate::Succeeded => Ending::Succeeded,
                _ => Ending::Dropped,
            };
            (start, attempt.end.map(|end| origin + end), ending)
        });
        Timeline::of_attempts(&self.role.name, attempts)
    }

    fn code(&self) -> String {
        let last = self.starts.iter().map(|&(call, _)| call).max().unwrap_or(0);
        let attempts = (0..=last).map(|call| match self.behaviours.get(call) {
            Some(&behaviour) => self.role.behaviours[behaviour].code.as_str(),
            None => "\n    .hang()",
        });
        format!("let {} = Script::new(){};", self.role.name, attempts.collect::<String>())
    }
}
