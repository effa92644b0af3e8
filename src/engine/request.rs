//! What single operators ask of those above them. A chain without them has an empty list.

use std::cell::Cell;
use std::task::{Context, Waker};

use super::list::List;
use super::{Cx, PollState, Propagation, Signal};
use crate::base::Tick;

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
        /// Whether a running stream is such work.
        finishes_connection: bool,
    },
    /// Whether a `timeout_first` stands in for `timeout_each`.
    AwaitsFirstItem(bool),
    /// A `wake_on` may end the waits of retries.
    Wake(&'a dyn Waking),
}

/// What the operators above tell and ask a `wake_on`.
pub trait Waking {
    /// The wait that ends at `until` was demanded, and must not end sooner.
    fn keep(&self, until: Tick);

    /// Whether the wait that ends at `until` is to end now.
    fn ends(&self, until: Tick, task: &mut Context<'_>) -> bool;

    /// The signals up to now are spent, as when a wait is over.
    fn renew(&self, task: &mut Context<'_>);

    /// Whether the attempt that starts now follows a signal.
    fn has_woken(&self) -> bool;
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

    #[inline]
    pub(crate) fn wakings(self) -> impl Iterator<Item = &'a dyn Waking> {
        self.iter().filter_map(|it| if let Request::Wake(it) = *it { Some(it) } else { None })
    }

    #[inline]
    pub(crate) fn has_shutdown(self) -> bool {
        self.nearest(|it| matches!(it, Request::Shutdown { .. }).then_some(())).is_some()
    }

    /// Whether the signal of any `stop_on` has come.
    pub(crate) fn poll_shutdown(self, task: &mut Context<'_>) -> bool {
        self.iter().any(|it| matches!(it, Request::Shutdown { has_come, .. } if has_come(task)))
    }

    #[inline(never)]
    fn note_connection(self) {
        for request in self.iter() {
            if let Request::Shutdown { must_wait, finishes_connection: true, .. } = request {
                must_wait.set(true);
            }
        }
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
            requests.has_shutdown() && state.poll_user(|task| requests.poll_shutdown(task))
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

    /// `Pending` for a stream of the user's, which a `stop_on` waits for if it finishes connections.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn streaming<T>(&self) -> Signal<T> {
        if !self.requests.is_empty() {
            self.requests.note_connection();
        }
        Signal::Pending
    }

    /// Whether the signal has come of a `stop_on` below that does not finish connections.
    pub(crate) fn cuts_connections(&mut self) -> bool {
        self.requests.iter().any(|it| {
            matches!(it, Request::Shutdown { has_come, finishes_connection: false, .. } if self.state.poll_user(has_come))
        })
    }
}
