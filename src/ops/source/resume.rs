use std::pin::Pin;

use super::body::FromClosure;
use super::{Defer, Factory, Marks};
use crate::base::Tick;
use crate::engine::{Many, PollState, Progress, Stack, StopOnDrop};

/// Connects from a cursor that follows the delivered items.
pub struct Resume<C, F, A> {
    pub(crate) cursor: C,
    pub(crate) connect: F,
    pub(crate) advance: A,
    pub(crate) marks: Marks<C>,
}

impl<C, F, R, A, B> Factory<B, Many> for Resume<C, F, A>
where
    C: Clone,
    F: FnMut(C) -> R,
    A: FnMut(&mut C, &B::Ok),
    B: FromClosure<R, Many>,
{
    fn make(&mut self, state: &mut PollState, deadline: Tick) -> Option<B> {
        B::from_closure(|| (self.connect)(self.cursor.clone()), state, deadline)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note(&mut self, progress: Progress<B::Ok>) {
        match progress {
            Progress::Item(item, to) => {
                self.marks.pass_item(&self.cursor, to);
                (self.advance)(&mut self.cursor, item);
            }
            Progress::Passed(holder, to) => self.marks.hand_on(holder, to),
            Progress::Lost(holder) => self.marks.rewind(holder, &mut self.cursor),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "this chain has no cursor",
    note = "begin it with `resume_stream`"
)]
pub trait HasCursor<C> {
    fn with_cursor(self: Pin<&mut Self>, change: impl FnOnce(&mut C));
}

#[diagnostic::do_not_recommend]
impl<C, F, A, B> HasCursor<C> for Defer<Resume<C, F, A>, B, Many> {
    fn with_cursor(self: Pin<&mut Self>, change: impl FnOnce(&mut C)) {
        change(&mut self.project().factory.get().cursor);
    }
}

#[diagnostic::do_not_recommend]
impl<O: HasCursor<C>, L, C> HasCursor<C> for Stack<O, L> {
    fn with_cursor(self: Pin<&mut Self>, change: impl FnOnce(&mut C)) {
        self.project().inner.with_cursor(change);
    }
}

#[diagnostic::do_not_recommend]
impl<O: HasCursor<C>, C> HasCursor<C> for StopOnDrop<O> {
    fn with_cursor(self: Pin<&mut Self>, change: impl FnOnce(&mut C)) {
        self.project().inner.with_cursor(change);
    }
}
