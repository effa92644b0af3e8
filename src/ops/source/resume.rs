use super::Factory;
use super::body::FromClosure;
use crate::base::Tick;
use crate::engine::{Many, PollState};

/// Connects from a cursor that follows the delivered items.
pub struct Resume<C, F, A> {
    pub(crate) cursor: C,
    pub(crate) connect: F,
    pub(crate) advance: A,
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

    fn delivered(&mut self, item: &B::Ok) {
        (self.advance)(&mut self.cursor, item);
    }
}
