use std::pin::Pin;

use super::body::FromClosure;
use super::{Defer, Factory};
use crate::base::Tick;
use crate::engine::{Holder, Many, PollState, Progress, Stack, StopOnDrop};

/// Connects from a cursor that follows the delivered items.
pub struct Resume<C, F, A> {
    pub(crate) cursor: C,
    pub(crate) connect: F,
    pub(crate) advance: A,
    /// Where the cursor was before the first of the items that each holder has.
    pub(crate) marks: Vec<(Holder, C)>,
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

    #[inline]
    fn note(&mut self, progress: Progress<B::Ok>) {
        let Self { cursor, advance, marks, .. } = self;
        let find = |marks: &[(Holder, C)], holder| marks.iter().position(|mark| mark.0 == holder);
        let mut take = |holder| find(marks, holder).map(|index| marks.swap_remove(index).1);
        match progress {
            Progress::Item(item, to) => {
                if let Some(to) = to.filter(|&to| find(marks, to).is_none()) {
                    marks.push((to, cursor.clone()));
                }
                advance(cursor, item);
            }
            Progress::Passed(holder, to) => {
                let mark = take(holder);
                marks.extend(to.filter(|&to| find(marks, to).is_none()).zip(mark));
            }
            Progress::Lost(holder) => take(holder).into_iter().for_each(|mark| *cursor = mark),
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
