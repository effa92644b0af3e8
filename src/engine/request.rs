//! What single operators ask of those above them. A chain without them has an empty list.

use std::cell::Cell;
use std::task::{Context, Waker};

use super::list::List;
use super::{Cx, PollState, Propagation, Signal};

/// Nearest first.
pub type Requests<'a> = List<'a, Request<'a>>;

pub enum Request<'a> {
    /// A breaker wants attempts to be polled with this in place of the task's waker.
    Waker(&'a Waker),
    /// Attempts are to make their deadline visible to what they poll.
    Propagate(&'a Propagation),
    /// A `stop_on` lets running work finish, and keeps new work from starting.
    Shutdown {
        /// Polls the signal. It is asked before each start, since an attempt may itself send it.
        has_come: &'a dyn Fn(&mut Context<'_>) -> bool,
        /// Set if this poll has left work running that must not be cut.
        must_wait: &'a Cell<bool>,
    },
    /// Whether a `timeout_first` stands in for `timeout_each`.
    AwaitsFirstItem(bool),
}

impl<'a> Requests<'a> {
    /// What `part` takes from the nearest request that it matches.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn nearest<R>(self, part: impl Fn(&'a Request<'a>) -> Option<R>) -> Option<R> {
        if self.is_empty() { None } else { self.iter().find_map(part) }
    }

    /// The waker for an attempt, a hook or a fallback.
    #[inline]
    pub(crate) fn waker(self, task: &'a Waker) -> &'a Waker {
        self.nearest(|it| if let Request::Waker(waker) = *it { Some(waker) } else { None })
            .unwrap_or(task)
    }

    #[inline]
    pub(super) fn propagation(self) -> Option<&'a Propagation> {
        self.nearest(|it| if let Request::Propagate(scope) = *it { Some(scope) } else { None })
    }

    #[inline]
    pub(crate) fn awaits_first_item(self) -> bool {
        self.nearest(|it| if let Request::AwaitsFirstItem(does) = *it { Some(does) } else { None })
            == Some(true)
    }

    #[inline(never)]
    fn note_running(self) {
        for request in self.iter() {
            if let Request::Shutdown { must_wait, .. } = request {
                must_wait.set(true);
            }
        }
    }
}

impl<E> Cx<'_, '_, '_, E> {
    /// Whether the signal of a `stop_on` below has come.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_stopping(&mut self) -> bool {
        #[inline(never)]
        fn any_has_come(requests: Requests, state: &mut PollState) -> bool {
            requests.iter().any(
                |it| matches!(it, Request::Shutdown { has_come, .. } if state.poll_user(has_come)),
            )
        }
        !self.requests.is_empty() && any_has_come(self.requests, self.state)
    }

    /// `Pending` for a future of the user's, which a `stop_on` waits for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn running<T>(&self) -> Signal<T> {
        if !self.requests.is_empty() {
            self.requests.note_running();
        }
        Signal::Pending
    }
}
