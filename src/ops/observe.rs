use std::{
    cell::Cell,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::Context,
    thread,
};

use pin_project::{pin_project, pinned_drop};
use tokio::time::Instant;

use crate::{
    engine::{
        Audience, Fault, Fork, Forkable, Listener, Operator, Run, Scope, Share, Signal, Stop,
        inherit, is_last,
    },
    observe::{Event, Observer, Outcome},
};

#[pin_project(PinnedDrop)]
pub struct Observe<O, N, B> {
    #[pin]
    inner: O,
    observer: Share<(N, B)>,
    watched: Option<Watched<Self>>,
}

inherit!(Observe[O, N, B]: Restart, NoTotal, SingleAttempt, Fork);

/// A run that has begun and not yet been reported as finished.
struct Watched<S> {
    began: Instant,
    attempts: u32,
    /// A destructor cannot ask for the bounds that `stop` needs, so it gets the function.
    on_drop: fn(Pin<&mut S>),
}

impl<S> Watched<S> {
    fn finished(self, outcome: Outcome<'_>) -> Event<'_> {
        Event::Finished { outcome, attempts: self.attempts, elapsed: self.began.elapsed() }
    }
}

impl<O, N, B> Observe<O, N, B> {
    #[inline]
    pub(crate) fn new(inner: O, name: N, observer: B) -> Self {
        Self { inner, observer: Share::Owned((name, observer)), watched: None }
    }

    /// What is above, for a policy that has no observer.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn unobserved(self: Pin<&mut Self>) -> Pin<&mut O> {
        self.project().inner
    }
}

impl<O: Operator<Err: Display>, N: AsRef<str>, B: Observer> Operator for Observe<O, N, B> {
    type Ok = O::Ok;
    type Err = O::Err;
    type Shape = O::Shape;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_op(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        run: &mut Run,
        scope: Scope<'_, O::Err>,
        fault: &mut Fault<O::Err>,
    ) -> Signal<O::Ok> {
        let this = self.project();
        let watched = this.watched;
        this.observer.with(|(name, observer)| {
            let name = (*name).as_ref();

            let so_far = watched.get_or_insert_with(|| Watched {
                began: Instant::now(),
                attempts: 0,
                on_drop: |this| drop(this.stop(Stop::Dropped, Audience::NOBODY)),
            });
            let attempts = Cell::from_mut(&mut so_far.attempts);
            let listener = Listener { name, observer, attempts, next: scope.audience.listeners };
            let audience = Audience::new(&listener);
            let signal = this.inner.poll_op(cx, run, Scope { audience, ..scope }, fault);

            // Only to this observer: one further down reports its own items and its own end.
            if !matches!(signal, Signal::Pending) {
                let outcome = audience.outcome(&signal, fault);
                let event = match watched.take_if(|_| is_last::<O>(&signal)) {
                    Some(watched) => watched.finished(outcome),
                    None => Event::Item {},
                };
                observer.on_event(name, &event);
                run.user_code_ran();
            }
            signal
        })
    }

    fn stop(self: Pin<&mut Self>, why: Stop, audience: Audience<'_, O::Err>) -> Option<O::Err> {
        let this = self.project();
        this.observer.with(|(name, observer)| {
            let name = (*name).as_ref();
            let listener =
                Listener { name, observer, attempts: &Cell::new(0), next: audience.listeners };
            let last_failure = this.inner.stop(why, Audience::new(&listener));
            if let Some(watched) = this.watched.take() {
                observer.on_event(name, &watched.finished(why.outcome()));
            }
            last_failure
        })
    }
}

#[pinned_drop]
impl<O, N, B> PinnedDrop for Observe<O, N, B> {
    fn drop(self: Pin<&mut Self>) {
        let Some(on_drop) = self.watched.as_ref().map(|watched| watched.on_drop) else { return };
        if thread::panicking() {
            // The observer may be what panicked. If it does so again, that must not abort.
            drop(catch_unwind(AssertUnwindSafe(|| on_drop(self))));
        } else {
            on_drop(self);
        }
    }
}

impl<O: Fork, N, B> Forkable for Observe<O, N, B> {
    fn fork(self: Pin<&mut Self>) -> Self {
        let this = self.project();
        Self { inner: this.inner.fork(), observer: this.observer.fork(), watched: None }
    }
}
