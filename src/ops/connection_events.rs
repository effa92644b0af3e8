use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::Display;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use crate::base::{Error, Tick};
use crate::engine::{
    Cx, ErrorSlot, Layer, Many, NamedObserver, Operator, Reports, Signal, Stopping, Values, inherit,
};
use crate::observe::{Event, Failure, Observer};

/// What a stream yields under [`connection_events`](crate::Chain::connection_events). `F` stands
/// for the operation's error: it is text, unless [`lost_as`](crate::Chain::lost_as) follows.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use futures::{StreamExt, stream};
/// use persevere::ConnectionEvent;
///
/// let feed = defer_stream(|| stream::iter([Ok("a"), Ok("b"), Err("reset")]))
///     .retry_when(|_| true, fixed(secs(1)).retries(1))
///     .connection_events();
///
/// // Each connection sends the whole list, so forget the old one first.
/// let (mut feed, mut list) = (std::pin::pin!(feed), Vec::new());
/// while let Some(Ok(event)) = feed.next().await {
///     match event {
///         ConnectionEvent::Connected { .. } => list.clear(),
///         ConnectionEvent::Item(entry) => list.push(entry),
///         _ => {}
///     }
/// }
/// assert_eq!(list, ["a", "b"]);
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionEvent<T, F = String> {
    /// A connection is up, or a fallback has started. The items that follow come from it.
    #[non_exhaustive]
    Connected {},
    /// One of the stream's own items.
    Item(T),
    /// A connection has ended or could not be made, and another will be tried.
    #[non_exhaustive]
    Lost {
        /// Why. It is `None` after a clean end.
        error: Option<Error<F>>,
        /// The time until the next try.
        wait: Duration,
    },
}

/// Makes the `F` that an event has of an `E`. The error itself stays with the retry.
pub trait Describe<E, F> {
    /// Says how the operators above are to show their failures.
    fn prepare(slot: &mut ErrorSlot<E>);

    fn describe(&mut self, failure: Failure) -> Option<F>;
}

pub struct AsText;

impl<E: Display> Describe<E, String> for AsText {
    fn prepare(slot: &mut ErrorSlot<E>) {
        slot.display.get_or_insert(Failure::of);
    }

    fn describe(&mut self, failure: Failure) -> Option<String> {
        Some(failure.to_string())
    }
}

impl<E: Display + Any, F, D: FnMut(&E) -> F> Describe<E, F> for D {
    fn prepare(slot: &mut ErrorSlot<E>) {
        slot.display = Some(Failure::typed);
    }

    fn describe(&mut self, failure: Failure) -> Option<F> {
        failure.downcast().map(self)
    }
}

pub struct ConnectionEvents<T, E, F = String, D = AsText> {
    describer: D,
    /// What the latest poll of `inner` gave, in order. The spin guard bounds it.
    queue: VecDeque<ConnectionEvent<T, F>>,
    /// What follows the queue.
    next: Next<E>,
}

enum Next<E> {
    Poll,
    /// `inner` has been waiting for something since then.
    PollSince(Tick),
    Fail(Error<E>),
    End,
}

// Neither `SingleAttempt` nor `Restart`: a limit or a reset below would take an event for an item.
inherit!(ConnectionEvents[T, E, F, D]: NoTotal);

impl<T, E, F, D> Unpin for ConnectionEvents<T, E, F, D> {}

impl<T, E, F, D> ConnectionEvents<T, E, F, D> {
    pub(crate) fn new(describer: D) -> Self {
        Self { describer, queue: VecDeque::new(), next: Next::Poll }
    }
}

impl<T, E, F, D> Values<T> for ConnectionEvents<T, E, F, D> {
    type Ok = ConnectionEvent<T, F>;

    fn original(event: &Self::Ok) -> Option<&T> {
        if let ConnectionEvent::Item(item) = event { Some(item) } else { None }
    }
}

fn yield_event<T, F>(
    event: ConnectionEvent<T, F>,
    reports: Reports,
) -> Signal<ConnectionEvent<T, F>> {
    reports.update(|report| report.is_made_up |= !matches!(event, ConnectionEvent::Item(_)));
    Signal::Value(event)
}

type Describing<'a, F> = &'a mut dyn FnMut(Failure) -> Option<F>;

struct Collector<'a, T, F> {
    queue: RefCell<&'a mut VecDeque<ConnectionEvent<T, F>>>,
    describe: RefCell<Describing<'a, F>>,
}

impl<T, F> Observer for Collector<'_, T, F> {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        let push = |event| self.queue.borrow_mut().push_back(event);
        let lost = |cause: Option<&crate::Error<Failure>>, wait| {
            let describe = |failure: Failure| self.describe.borrow_mut()(failure);
            push(ConnectionEvent::Lost {
                error: cause.map(|it| it.clone().map_last(describe)),
                wait,
            });
        };
        match event {
            Event::AttemptStarted { is_connecting: false, .. } | Event::Connected { .. } => {
                push(ConnectionEvent::Connected {});
            }
            Event::RetryScheduled { wait, cause, .. } => lost(Some(cause), *wait),
            Event::RepeatScheduled { wait, cause } => lost(cause.as_ref(), *wait),
            Event::FallbackStarted { cause } => {
                lost(Some(cause), Duration::ZERO);
                push(ConnectionEvent::Connected {});
            }
            _ => {}
        }
    }
}

impl<O: Operator<Ok = T, Err = E, Shape = Many>, T, E, F, D: Describe<E, F>> Layer<O>
    for ConnectionEvents<T, E, F, D>
{
    type Values = Self;
    type Err = E;
    type Shape = Many;

    fn poll(
        self: Pin<&mut Self>,
        inner: Pin<&mut O>,
        mut cx: Cx<E>,
    ) -> Signal<ConnectionEvent<T, F>> {
        let this = self.get_mut();
        if let Some(event) = this.queue.pop_front() {
            return yield_event(event, cx.reports);
        }
        match mem::replace(&mut this.next, Next::Poll) {
            Next::Poll => {}
            Next::PollSince(time) => cx.note_consumer_since(time),
            Next::End => return Signal::End,
            Next::Fail(error) => {
                cx.error.set(error);
                return Signal::Failed;
            }
        }
        D::prepare(cx.error);
        let mut describe = |failure: Failure| this.describer.describe(failure);
        let (queue, attempts) = (RefCell::new(&mut this.queue), &Cell::new(0));
        let observer = &Collector { queue, describe: RefCell::new(&mut describe) };
        let node = cx.observers.prepend(NamedObserver { name: "", observer, attempts });
        let signal = inner.poll_op(Cx { observers: node.list(), ..cx.reborrow() });

        let first = this.queue.pop_front();
        match (signal, first.is_some()) {
            (Signal::Value(item), false) => return Signal::Value(ConnectionEvent::Item(item)),
            (Signal::Pending, false) => return Signal::Pending,
            (Signal::Failed, false) => return Signal::Failed,
            (Signal::End, false) => {}
            (Signal::Value(item), true) => this.queue.push_back(ConnectionEvent::Item(item)),
            (Signal::Pending, true) => this.next = Next::PollSince(cx.state.now()),
            (Signal::Failed, true) => {
                this.next = cx.error.take_for_user().map_or(Next::End, Next::Fail)
            }
            (Signal::End, true) => this.next = Next::End,
        }
        first.map_or(Signal::End, |event| yield_event(event, cx.reports))
    }

    fn stop(self: Pin<&mut Self>, inner: Pin<&mut O>, stop: Stopping) -> Option<E> {
        let this = self.get_mut();
        this.queue.clear();
        match mem::replace(&mut this.next, Next::Poll) {
            Next::Fail(error) => error.last_failure,
            _ => inner.stop(stop),
        }
    }

    fn drain(self: Pin<&mut Self>) -> bool {
        matches!(self.queue.back(), Some(ConnectionEvent::Item(_)))
    }
}
