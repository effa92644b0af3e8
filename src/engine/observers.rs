use std::cell::Cell;

use super::list::List;
use crate::observe::{Event, Observer};

/// The observers below an operator, nearest first.
pub type Observers<'a> = List<'a, NamedObserver<'a>>;

pub struct NamedObserver<'a> {
    pub(crate) name: &'a str,
    pub(crate) observer: &'a dyn Observer,
    /// Counted with each event, so that it is right even if the attempt then panics.
    pub(crate) attempts: &'a Cell<u32>,
}

impl Observers<'_> {
    #[cold]
    pub(crate) fn emit(self, event: &Event<'_>) {
        for NamedObserver { name, observer, attempts } in self.iter() {
            if let Event::AttemptStarted { .. } = event {
                attempts.set(attempts.get().saturating_add(1));
            }
            observer.on_event(name, event);
        }
    }
}
