//! How a `stop_on` lets running work finish, and keeps new work from starting.

use std::cell::Cell;
use std::task::Context;

use super::list::List;
use super::{Cx, PollState, Signal};

/// One for each `stop_on` below an operator.
pub type Shutdowns<'a> = List<'a, Shutdown<'a>>;

pub struct Shutdown<'a> {
    /// Polls the signal. It is asked before each start, since an attempt may itself send it.
    pub(crate) has_come: &'a dyn Fn(&mut Context<'_>) -> bool,
    /// Set if this poll has left work running that must not be cut.
    pub(crate) must_wait: Cell<bool>,
}

impl<E> Cx<'_, '_, '_, E> {
    /// Whether the signal of a `stop_on` below has come.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_stopping(&mut self) -> bool {
        #[cold]
        #[inline(never)]
        fn any_has_come(shutdowns: Shutdowns, state: &mut PollState) -> bool {
            state.user_code_ran();
            shutdowns.iter().any(|shutdown| (shutdown.has_come)(state.cx))
        }
        !self.shutdowns.is_empty() && any_has_come(self.shutdowns, self.state)
    }

    /// `Pending` for a future of the user's, which a `stop_on` waits for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn running<T>(&self) -> Signal<T> {
        #[cold]
        #[inline(never)]
        fn note(shutdowns: Shutdowns) {
            shutdowns.iter().for_each(|shutdown| shutdown.must_wait.set(true));
        }
        if !self.shutdowns.is_empty() {
            note(self.shutdowns);
        }
        Signal::Pending
    }
}
