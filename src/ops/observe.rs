use std::cell::Cell;
use std::fmt::Display;
use std::pin::Pin;

use tokio::time::Instant;

use super::maybe_shared::MaybeShared;
use crate::engine::{
    Cx, Forkable, Layer, NamedObserver, Operator, Same, Signal, Stopping, inherit,
};
use crate::observe::{Event, Failure, Observer, Outcome};

/// It belongs in a [`StopOnDrop`](crate::engine::StopOnDrop), to report a chain that is dropped.
pub struct Observe<N, B> {
    observer: MaybeShared<(N, B)>,
    /// `None` once the run has been reported as finished.
    run: Option<Run>,
}

inherit!(Observe[N, B]: Restart, NoTotal, SingleAttempt);

impl<N, B> Unpin for Observe<N, B> {}

struct Run {
    began: Instant,
    attempts: u32,
}

impl Run {
    fn finished(self, outcome: Outcome<'_>) -> Event<'_> {
        Event::Finished { outcome, attempts: self.attempts, elapsed: self.began.elapsed() }
    }
}

impl<N, B> Observe<N, B> {
    pub(crate) fn new(name: N, observer: B) -> Self {
        Self { observer: MaybeShared::Owned((name, observer)), run: None }
    }
}

impl<O: Operator<Err: Display>, N: AsRef<str>, B: Observer> Layer<O> for Observe<N, B> {
    type Values = Same;
    type Err = O::Err;
    type Shape = O::Shape;

    fn poll(self: Pin<&mut Self>, inner: Pin<&mut O>, mut cx: Cx<O::Err>) -> Signal<O::Ok> {
        let Self { observer, run } = self.get_mut();
        cx.error.display.get_or_insert(Failure::of);
        observer.with(|(name, observer)| {
            let name = name.as_ref();
            let so_far = run.get_or_insert_with(|| Run { began: Instant::now(), attempts: 0 });
            let attempts = Cell::from_mut(&mut so_far.attempts);
            let node = cx.observers.prepend(NamedObserver { name, observer, attempts });
            let signal = inner.poll_op(Cx { observers: node.list(), ..cx.reborrow() });

            // Only to this observer: one further down reports its own items and its own end.
            if !matches!(signal, Signal::Pending) {
                let run = run.take_if(|_| signal.is_last::<O::Shape>());
                let error = run.as_ref().and_then(|_| cx.error.view_if_failed());
                let event = match run {
                    Some(run) => run.finished(Outcome::of(error.as_ref())),
                    None => Event::Item {},
                };
                cx.state.call_user(|| observer.on_event(name, &event));
            }
            signal
        })
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<O::Err> {
        let Self { observer, run } = self.get_mut();
        observer.with(|(name, observer)| {
            let (name, attempts) = (name.as_ref(), &Cell::new(0));
            let node = stop.observers.prepend(NamedObserver { name, observer, attempts });
            let last_failure = inner.stop(Stopping { observers: node.list(), ..stop });
            if let Some(run) = run.take() {
                observer.on_event(name, &run.finished(stop.why.outcome()));
            }
            last_failure
        })
    }
}

impl<N, B> Forkable for Observe<N, B> {
    fn fork(mut self: Pin<&mut Self>) -> Self {
        Self { observer: self.observer.fork(), run: None }
    }
}
