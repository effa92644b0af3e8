//! Keeps the breakers that a policy has lent out, since a reload may remove one that is borrowed.

use std::sync::OnceLock;

use crate::breaker::CircuitBreaker;

/// A list that only grows. A reload changes a breaker in place, so a second entry takes one that
/// was switched off and on again.
#[derive(Default)]
pub(super) struct LentBreakers(OnceLock<Box<(CircuitBreaker, LentBreakers)>>);

impl LentBreakers {
    pub(super) fn lend(&self, breaker: &CircuitBreaker) -> &CircuitBreaker {
        let mut list = self;
        loop {
            let (kept, rest) =
                &**list.0.get_or_init(|| Box::new((breaker.clone(), Self::default())));
            if kept.is_same(breaker) {
                return kept;
            }
            list = rest;
        }
    }
}

/// In a loop, so that no length of the list overflows the stack.
impl Drop for LentBreakers {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut node) = next {
            next = node.1.0.take();
        }
    }
}
