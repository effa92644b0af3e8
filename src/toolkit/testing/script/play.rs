//! One attempt of a script, being played.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use tokio::time::{Sleep, sleep};

use super::{Act, Cue, Fate, Record};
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
    cues: VecDeque<Cue<T, E>>,
    timer: Option<Pin<Box<Sleep>>>,
    stage: Stage,
    record: Arc<Mutex<Record>>,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Unpolled { first_cue: usize },
    Playing { index: usize },
    Over,
}

impl<T, E> ScriptStream<T, E> {
    pub(super) fn new(first_cue: usize, cues: Vec<Cue<T, E>>, record: Arc<Mutex<Record>>) -> Self {
        Self { cues: cues.into(), timer: None, stage: Stage::Unpolled { first_cue }, record }
    }

    pub(super) fn is_for_streams_only(&self) -> bool {
        self.cues.iter().any(|cue| matches!(cue.act, Act::Item(_) | Act::End))
    }

    fn end(&mut self, fate: Fate) {
        if let Stage::Playing { index } = std::mem::replace(&mut self.stage, Stage::Over) {
            lock(&self.record).end(index, fate);
        }
    }
}

/// The values are never pinned.
impl<T, E> Unpin for ScriptStream<T, E> {}

impl<T, E> Stream for ScriptStream<T, E> {
    type Item = Result<T, E>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        match this.stage {
            Stage::Unpolled { first_cue } => {
                this.stage = Stage::Playing { index: lock(&this.record).start(first_cue) };
            }
            Stage::Playing { .. } => {}
            Stage::Over => return Poll::Ready(None),
        }
        if let Some(cue) = this.cues.front().filter(|cue| !cue.after.is_zero()) {
            ready!(this.timer.get_or_insert_with(|| Box::pin(sleep(cue.after))).as_mut().poll(cx));
            this.timer = None;
        }
        let (last, fate) = match this.cues.pop_front().map(|cue| cue.act) {
            None | Some(Act::Hang) => return Poll::Pending,
            Some(Act::Item(item)) => return Poll::Ready(Some(Ok(item))),
            Some(Act::Succeed(value)) => (Some(Ok(value)), Fate::Succeeded),
            Some(Act::Fail(error)) => (Some(Err(error)), Fate::Failed),
            Some(Act::End) => (None, Fate::Succeeded),
        };
        this.end(fate);
        Poll::Ready(last)
    }
}

impl<T, E> Drop for ScriptStream<T, E> {
    fn drop(&mut self) {
        self.end(Fate::Dropped);
    }
}
