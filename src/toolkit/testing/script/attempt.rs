//! One attempt of a script, as a future or a stream.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use tokio::time::{Sleep, sleep};

use super::{Action, Fate, Record, Step, record::Ticket};
use crate::base::lock;

/// The future of [`Script::call`](super::Script::call).
#[derive(Debug)]
#[must_use = "an attempt does not start until it is polled"]
pub struct ScriptCall<T, E>(pub(super) ScriptStream<T, E>);

impl<T, E> Future for ScriptCall<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(Pin::new(&mut self.0).poll_next(cx));
        Poll::Ready(answer.expect("a scripted call was polled after it finished"))
    }
}

/// The stream of [`Script::stream`](super::Script::stream).
#[derive(Debug)]
#[must_use = "an attempt does not start until it is polled"]
pub struct ScriptStream<T, E> {
    steps: VecDeque<Step<T, E>>,
    timer: Option<Pin<Box<Sleep>>>,
    stage: Stage,
    ticket: Ticket,
    record: Arc<Mutex<Record>>,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    NotStarted,
    Running { index: usize },
    Finished,
}

impl<T, E> ScriptStream<T, E> {
    pub(super) fn new(ticket: Ticket, steps: Vec<Step<T, E>>, record: Arc<Mutex<Record>>) -> Self {
        Self { steps: steps.into(), timer: None, stage: Stage::NotStarted, ticket, record }
    }

    #[track_caller]
    pub(super) fn assert_is_no_stream(&self, method: &str) {
        let of_stream = |step: &Step<_, _>| {
            matches!(step.action, Action::Connect | Action::Item(_) | Action::End)
        };
        assert!(
            !self.steps.iter().any(of_stream),
            "this attempt of the script is a stream: use `stream()` in place of `{method}()`"
        );
    }

    pub(super) fn needs_real_call(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Forward))
    }

    pub(super) fn end(&mut self, fate: Fate) {
        if let Stage::Running { index } = std::mem::replace(&mut self.stage, Stage::Finished) {
            lock(&self.record).end(self.ticket, index, fate);
        }
    }
}

/// The values are never pinned.
impl<T, E> Unpin for ScriptStream<T, E> {}

impl<T, E> ScriptStream<T, E> {
    pub(super) fn start(&mut self) {
        if let Stage::NotStarted = self.stage {
            self.stage = Stage::Running { index: lock(&self.record).start(self.ticket) };
        }
    }

    /// Takes the next step once its time has come.
    pub(super) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Action<T, E>> {
        if let Some(step) = self.steps.front().filter(|step| !step.after.is_zero()) {
            ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(step.after))).as_mut().poll(cx));
            self.timer = None;
        }
        Poll::Ready(self.steps.pop_front().map_or(Action::Hang, |step| step.action))
    }
}

impl<T, E> Stream for ScriptStream<T, E> {
    type Item = Result<T, E>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if let Stage::Finished = this.stage {
            return Poll::Ready(None);
        }
        this.start();
        let (last, fate) = loop {
            break match ready!(this.poll_step(cx)) {
                Action::Connect => continue,
                Action::Hang => return Poll::Pending,
                Action::Forward | Action::Reply => unreachable!("only `wrap` takes these"),
                Action::Item(item) => return Poll::Ready(Some(Ok(item))),
                Action::Succeed(value) => (Some(Ok(value)), Fate::Succeeded),
                Action::Fail(error) => (Some(Err(error)), Fate::Failed),
                Action::End => (None, Fate::Succeeded),
            };
        };
        this.end(fate);
        Poll::Ready(last)
    }
}

/// The future of [`Script::connect`](super::Script::connect).
#[derive(Debug)]
#[must_use = "an attempt does not start until it is polled"]
pub struct ScriptConnect<T, E>(pub(super) Option<ScriptStream<T, E>>);

impl<T, E> Future for ScriptConnect<T, E> {
    type Output = Result<ScriptStream<T, E>, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let stream = self.0.as_mut().expect("a scripted connection was polled after it finished");
        stream.start();
        match stream.steps.front().map(|step| &step.action) {
            None | Some(Action::Hang) => return Poll::Pending,
            Some(Action::Connect | Action::Fail(_)) => {
                if let Action::Fail(error) = ready!(stream.poll_step(cx)) {
                    stream.end(Fate::Failed);
                    self.0 = None;
                    return Poll::Ready(Err(error));
                }
            }
            _ => {}
        }
        Poll::Ready(Ok(self.0.take().expect("it was there above")))
    }
}

impl<T, E> Drop for ScriptStream<T, E> {
    fn drop(&mut self) {
        self.end(Fate::Dropped);
    }
}
