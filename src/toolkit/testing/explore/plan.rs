//! What an explorer is asked to check.

use std::{fmt::Debug, time::Duration};

use super::{ExploreError, Run, property::Property, run::Unfinished};
use crate::testing::{
    clock,
    script::{Action, Role, Step},
};

pub(super) struct Plan<'a, T, E, R> {
    /// Each is the steps of one attempt of the first script.
    pub(super) behaviours: Vec<Vec<Step<T, E>>>,
    pub(super) others: Vec<Role>,
    pub(super) properties: Vec<Property<'a, T, E, R>>,
    pub(super) depth: u32,
    pub(super) max_runs: u32,
    pub(super) virtual_limit: Option<Duration>,
    pub(super) real_limit: Duration,
}

impl<T, E: Debug, R> Plan<'_, T, E, R> {
    pub(super) fn misuse(&self) -> Option<String> {
        if self.behaviours.is_empty() && self.others.is_empty() {
            return Some(
                "it has no behaviours; add `succeed_after`, `fail_after` or `hang`".into(),
            );
        }
        for (index, role) in self.others.iter().enumerate() {
            let name = &role.name;
            if role.behaviours.is_empty() {
                return Some(format!("the script {name:?} has no attempts"));
            } else if self.others[..index].iter().any(|other| other.has_same_script(role)) {
                return Some(format!("the script {name:?} was given to `also` before"));
            }
        }
        let cannot_fail = self.properties.iter().find(|property| {
            let Property::NeverRetries(error, equal) = property else { return false };
            !self
                .behaviours
                .iter()
                .flatten()
                .any(|step| matches!(&step.action, Action::Fail(it) if equal(it, error)))
        });
        match cannot_fail {
            Some(it) => Some(format!("\"{it}\" cannot fail, as no `fail_after` gives that error")),
            None => clock::misuse(true).map(str::to_owned),
        }
    }

    pub(super) fn check_size(&self) -> Result<(), ExploreError> {
        let Self { depth, max_runs, .. } = *self;
        let others = self.others.iter().map(|role| role.behaviours.len());
        let behaviours = others.fold(self.behaviours.len().max(1), usize::saturating_mul);
        let behaviours = u32::try_from(behaviours).unwrap_or(u32::MAX);
        match behaviours.checked_pow(depth) {
            Some(size) if size <= max_runs => Ok(()),
            _ => Err(ExploreError::TooLarge { behaviours, depth, max_runs }),
        }
    }

    pub(super) fn virtual_limit(&self) -> Duration {
        let named = self.properties.iter().filter_map(|property| match property {
            Property::NeverLongerThan(limit) | Property::NeverSilentFor(limit) => Some(*limit),
            _ => None,
        });
        clock::virtual_limit(self.virtual_limit, named.max().unwrap_or_default())
    }

    pub(super) fn has_own_property(&self) -> bool {
        self.properties.iter().any(|property| matches!(property, Property::Always(..)))
    }

    /// The first property that `run` breaks, and how.
    pub(super) fn broken_by(&self, run: &Run<T, E, R>) -> Option<(String, String)> {
        let mut stated = self.properties.iter();
        stated.find_map(|it| it.broken_by(run).map(|how| (it.to_string(), how))).or_else(|| {
            let limit = match run.output.as_ref().err()? {
                Unfinished::PastDepth => return None,
                Unfinished::VirtualLimit(limit) => format!("virtual-time limit of {limit:?}"),
                Unfinished::RealLimit(limit) => format!("real-time limit of {limit:?}"),
            };
            Some(("every run finishes".to_owned(), format!("it passed the {limit}")))
        })
    }
}
