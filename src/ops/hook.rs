use std::mem;
use std::pin::Pin;
use std::task::Poll;

use crate::deadline::Effect;
use crate::engine::{Cx, Signal};

/// One run of an async hook of the user's.
pub enum HookRun<R> {
    Idle,
    /// Boxed, so that a call that does not run it has no room to pay for.
    Running(Pin<Box<R>>, Effect),
    Done,
}

impl<R: Future<Output = Result<T, E>>, T, E> HookRun<R> {
    /// Polls the future that `make` gives the first time. After its value there is only `End`.
    pub(crate) fn poll(&mut self, mut cx: Cx<E>, make: impl FnOnce(&mut Cx<E>) -> R) -> Signal<T> {
        let mut effect = match *self {
            Self::Idle if !cx.may_start() => return Signal::Pending,
            Self::Idle => Effect::None,
            Self::Running(_, effect) => effect,
            Self::Done => return Signal::End,
        };
        let (polled, hook) = cx.run_attempt(&mut effect, |cx| {
            let mut hook = match mem::replace(self, Self::Done) {
                Self::Running(hook, _) => hook,
                _ => Box::pin(make(cx)),
            };
            (cx.poll_attempt(|task| hook.as_mut().poll(task)), hook)
        });
        let Poll::Ready(result) = polled else {
            *self = Self::Running(hook, effect);
            return cx.running();
        };
        drop(hook);
        result.map_or_else(|failure| cx.fail_after(effect, failure), Signal::Value)
    }
}
