//! A script in the hands of an explorer, whatever its types.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Action, AttemptRecord, Log, Record, Script, Step, record::Direction};
use crate::base::lock;

pub(in crate::toolkit::testing) struct Role {
    pub name: String,
    pub behaviours: Vec<Behaviour>,
    record: Arc<Mutex<Record>>,
}

/// How a report shows one of the things that an attempt may do.
pub(in crate::toolkit::testing) struct Behaviour {
    /// The calls that add it to a script.
    pub code: String,
    pub error: Option<String>,
}

impl Role {
    pub fn new<T: Debug, E: Debug>(name: String, script: &Script<T, E>) -> Self {
        let behaviours = script.steps.split_inclusive(Step::ends_attempt).map(Behaviour::of);
        Self { name, behaviours: behaviours.collect(), record: Arc::clone(&script.record) }
    }

    /// Gives `script` a record of its own, which clones from earlier runs cannot reach.
    pub fn recast<T, E>(&mut self, script: &Script<T, E>) -> Script<T, E> {
        self.record = Arc::default();
        Script { steps: Arc::clone(&script.steps), record: Arc::clone(&self.record) }
    }

    pub fn has_same_script(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.record, &other.record)
    }

    /// Starts the script afresh, to play these `behaviours` and then hang.
    pub fn direct(&self, script: usize, behaviours: Vec<usize>, log: Log) {
        lock(&self.record).restart(Some(Direction { script, behaviours, log }));
    }

    pub fn attempts(&self) -> Vec<AttemptRecord> {
        lock(&self.record).attempts.clone()
    }
}

/// The script is the user's again, as new.
impl Drop for Role {
    fn drop(&mut self) {
        lock(&self.record).restart(None);
    }
}

impl Behaviour {
    fn of<T: Debug, E: Debug>(steps: &[Step<T, E>]) -> Self {
        let last = steps.last().expect("an attempt has a step");
        let mut code: String = steps.iter().map(|step| format!("\n    .{}", code(step))).collect();
        if !last.ends_attempt() {
            code.push_str("\n    .hang()");
        }
        let error = match &last.action {
            Action::Fail(error) => Some(format!("{error:?}")),
            _ => None,
        };
        Self { code, error }
    }
}

fn code<T: Debug, E: Debug>(Step { after, action }: &Step<T, E>) -> String {
    let after = duration_code(*after);
    match action {
        Action::Succeed(value) => format!("succeed_after({after}, {value:?})"),
        Action::Fail(error) => format!("fail_after({after}, {error:?})"),
        Action::Connect => format!("connect_after({after})"),
        Action::Item(item) => format!("item_after({after}, {item:?})"),
        Action::End => format!("end_after({after})"),
        Action::Forward => format!("forward_after({after})"),
        Action::Reply => format!("reply_after({after})"),
        Action::Hang => "hang()".to_owned(),
    }
}

fn duration_code(time: Duration) -> String {
    match u64::try_from(time.as_millis()) {
        Ok(millis) if Duration::from_millis(millis) == time => {
            format!("Duration::from_millis({millis})")
        }
        _ => format!("Duration::new({}, {})", time.as_secs(), time.subsec_nanos()),
    }
}
